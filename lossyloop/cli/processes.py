"""`lossyloop plant`, `channel` and `controller`: one process each, started in any order."""

import signal
import sys
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lossyloop.cli import options
from lossyloop.cli.outcome import announce_tests, conclude, warn_past_limit
from lossyloop.cli.terminal import EXIT_STATUS, JsonFlag, exit_at_once_on_ctrl_c, say

if TYPE_CHECKING:
    from lossyloop.core.stopping import Ending
    from lossyloop.loop.roles import Job

app = typer.Typer()

PANEL = "Run one process of a loop"
DEFAULT_ADDRESS = "tcp://127.0.0.1:5570"

Address = Annotated[
    str,
    typer.Option(
        "--address", "--connect", "--listen", metavar="ADDRESS", help="The channel's address."
    ),
]
KeyFolder = Annotated[
    Path | None, typer.Option(metavar="DIR", help="The keys that an address on a network needs.")
]


@app.command(rich_help_panel=PANEL)
def plant(
    scenario: options.ScenarioArgument = "demo",
    address: Address = DEFAULT_ADDRESS,
    keys: KeyFolder = None,
    steps: options.Steps = None,
    seed: options.Seed = None,
    rate: options.Rate = None,
    drop_rate: options.DropRate = None,
    port: options.Port = None,
    plant_class: options.PlantClass = None,
    out: options.Out = None,
    json: JsonFlag = False,
) -> None:
    """The plant, simulated or real. It keeps the clock, and prints the summary."""
    exit_at_once_on_ctrl_c()
    from lossyloop.core.jit import announce_compilation
    from lossyloop.loop.roles import Job
    from lossyloop.scenario import load_without_controller

    announce_compilation(say)
    loaded = load_without_controller(
        scenario, steps=steps, seed=seed, rate_hz=rate, port=port, drop_rate=drop_rate
    )
    if loaded.plant.model:
        warn_past_limit(loaded)
    job = Job(loaded, address, out, rig=options.load_user_class(plant_class))
    ending = _serve("plant", job, keys)
    from lossyloop.results.runs import Run

    assert job.folder is not None
    record = Run(job.folder)
    record.save_summary(summary := record.summarise(ending))
    conclude(summary, job.folder, json)


@app.command(rich_help_panel=PANEL)
def channel(
    scenario: options.ScenarioArgument = "demo",
    address: Address = DEFAULT_ADDRESS,
    keys: KeyFolder = None,
    drop_rate: options.DropRate = None,
    seed: options.Seed = None,
    rate: options.Rate = None,
    out: options.Out = None,
) -> None:
    """The channel, which the other two connect to."""
    from lossyloop.loop.roles import Job
    from lossyloop.scenario import load_without_controller

    loaded = load_without_controller(scenario, drop_rate=drop_rate, seed=seed, rate_hz=rate)
    _exit(_serve("channel", Job(loaded, address, out), keys))


@app.command(rich_help_panel=PANEL)
def controller(
    scenario: options.ScenarioArgument = "demo",
    address: Address = DEFAULT_ADDRESS,
    keys: KeyFolder = None,
    learner: options.Learner = None,
    drop_rate: options.DropRate = None,
    seed: options.Seed = None,
    rate: options.Rate = None,
    resume: options.Resume = None,
    freeze: options.Freeze = False,
    out: options.Out = None,
) -> None:
    """The controller. Restarted within a run, it carries on from its checkpoint."""
    from lossyloop.controller.runtime.checkpoint import load_checkpoint
    from lossyloop.loop.roles import Job

    loaded = options.prepare(
        scenario, learner, drop_rate=drop_rate, seed=seed, rate_hz=rate, freeze=freeze
    )
    saved = load_checkpoint(resume) if resume else None
    job = Job(loaded, address, out, saved=saved, announce=partial(announce_tests, loaded))
    _exit(_serve("controller", job, keys))


def _serve(role: str, job: "Job", keys: Path | None) -> "Ending":
    from lossyloop.core.stopping import Stop
    from lossyloop.core.transport.keys import load_keys
    from lossyloop.loop.roles import ROLES

    job.keys = load_keys(keys, role) if keys else None
    # Once the run is over, a supervisor that stops all three must not cost it its summary.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    with Stop().on_signals() as stop, redirect_stdout(sys.stderr):
        say(f"The {role} is waiting for the others at {job.address}")
        return ROLES[role](job, stop)


def _exit(ending: "Ending") -> None:
    say(": ".join(filter(None, ending)))
    raise typer.Exit(EXIT_STATUS[ending.status])
