"""`lossyloop run`."""

import sys
from contextlib import redirect_stdout
from functools import partial
from typing import Annotated

import typer

from lossyloop.cli import options
from lossyloop.cli.outcome import announce_tests, conclude, warn_past_limit
from lossyloop.cli.terminal import JsonFlag, exit_at_once_on_ctrl_c, progress_bar, say
from lossyloop.core.errors import InputError

app = typer.Typer()


@app.command(rich_help_panel="Run a loop")
def run(
    context: typer.Context,
    scenario: options.ScenarioArgument = "demo",
    learner: options.Learner = None,
    paper: options.Paper = False,
    drop_rate: options.DropRate = None,
    steps: options.Steps = None,
    seed: options.Seed = None,
    rate: options.Rate = None,
    port: options.Port = None,
    plant_class: options.PlantClass = None,
    resume: options.Resume = None,
    freeze: options.Freeze = False,
    out: options.Out = None,
    in_process: Annotated[bool, typer.Option("--in-process", help="Use one process.")] = False,
    live: Annotated[
        bool, typer.Option("--live", help="Serve a page to watch and steer it.")
    ] = False,
    no_report: options.NoReport = False,
    json: JsonFlag = False,
) -> None:
    """Start and supervise the plant, the channel and the controller."""
    exit_at_once_on_ctrl_c()
    from lossyloop.controller.runtime.checkpoint import load_checkpoint
    from lossyloop.loop.first_run import compile_on_second_core
    from lossyloop.loop.running import run_in_process, run_in_processes
    from lossyloop.results.folder import default_folder, new_run_id

    context.with_resource(compile_on_second_core())
    extras = {}
    if live:
        from lossyloop.live.process import serve_live_view

        if in_process:
            raise InputError("--live needs the three processes; leave out --in-process")
        extras["live"] = serve_live_view
    loaded = options.prepare(
        scenario, learner, drop_rate=drop_rate, steps=steps, seed=seed, rate_hz=rate, port=port,
        paper=paper,
        freeze=freeze,
    )  # fmt: skip
    rig = options.load_user_class(plant_class) if in_process else plant_class
    saved = load_checkpoint(resume) if resume else None
    warn_past_limit(loaded)
    announce_tests(loaded, saved)
    if live and not loaded.plant.real_time:
        say("note: this run goes as fast as it can; add --rate 50 to watch it in real time")
    run_id = new_run_id()
    folder = out or default_folder(run_id)
    start = run_in_process if in_process else partial(run_in_processes, extras=extras)
    with progress_bar(loaded.name, loaded.steps) as progress, redirect_stdout(sys.stderr):
        summary = start(loaded, folder, run_id, progress, rig=rig, saved=saved)
    conclude(summary, folder, json, report=not no_report)
