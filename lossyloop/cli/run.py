"""`lossyloop run`."""

from typing import Annotated

import typer

from lossyloop.cli import options
from lossyloop.cli.outcome import conclude, warn_past_limit
from lossyloop.cli.terminal import JsonFlag, progress_bar, say

app = typer.Typer()


@app.command(rich_help_panel="Run a loop")
def run(
    scenario: options.ScenarioArgument = "demo",
    learner: options.Learner = None,
    drop_rate: options.DropRate = None,
    steps: options.Steps = None,
    seed: options.Seed = None,
    rate: options.Rate = None,
    port: options.Port = None,
    plant_class: options.PlantClass = None,
    resume: options.Resume = None,
    out: options.Out = None,
    in_process: Annotated[bool, typer.Option("--in-process", help="Use one process.")] = False,
    no_report: options.NoReport = False,
    json: JsonFlag = False,
) -> None:
    """Start and supervise the plant, the channel and the controller."""
    from lossyloop.controller.checkpoint import load_checkpoint
    from lossyloop.core.plugins import load_class
    from lossyloop.loop.running import run_in_process, run_in_processes
    from lossyloop.runs import default_folder, new_run_id

    loaded = options.prepare(
        scenario, learner, drop_rate=drop_rate, steps=steps, seed=seed, rate_hz=rate, port=port
    )
    rig = load_class(plant_class) if plant_class else None
    saved = load_checkpoint(resume) if resume else None
    warn_past_limit(loaded)
    run_id = new_run_id()
    folder = out or default_folder(run_id)
    start = run_in_process if in_process else run_in_processes
    with progress_bar(loaded.name, loaded.steps) as progress:
        summary = start(loaded, folder, run_id, progress, rig=rig, saved=saved)
    report = None
    if not no_report and summary.status in ("completed", "diverged", "tripped") and summary.steps:
        from lossyloop.report import write_report

        try:
            report = write_report(folder)
        except OSError as error:
            say(f"warning: the report could not be written: {error}")
    conclude(summary, folder, json, report)
