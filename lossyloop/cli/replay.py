"""`lossyloop replay`."""

import typer

from lossyloop.cli import options
from lossyloop.cli.terminal import JsonFlag, print_json, say
from lossyloop.core.version import __version__

app = typer.Typer()


@app.command(rich_help_panel="Look at a run")
def replay(
    folder: options.RunFolder, learner: options.Learner = None, json: JsonFlag = False
) -> None:
    """Run the controller again on the recorded input. Exit with 1 if its commands differ."""
    from lossyloop.loop.replay import replay
    from lossyloop.results.runs import Run

    result = replay(folder, options.load_learner(learner))
    if json:
        print_json(result)
    elif result.identical:
        print(f"All {result.commands:,} commands are the same as the recorded ones.")
    else:
        print(f"The commands first differ at tick {result.first_difference}.")
    if not result.identical and (release := Run(folder).about.version) != __version__:
        say(f"note: this run was recorded by lossyloop {release}, so replay it with that release")
    raise typer.Exit(0 if result.identical else 1)
