"""A recorded run from start to summary, in three processes or one."""

import contextlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from lossyloop.channel.node import ChannelNode
from lossyloop.core.errors import InputError
from lossyloop.core.messages import Welcome
from lossyloop.core.record import Recorder
from lossyloop.core.stopping import Ending, Stop
from lossyloop.core.transport.keys import one_time_keys
from lossyloop.loop.assembly import make_controller_node
from lossyloop.loop.launcher import Role, launch, private_address
from lossyloop.loop.local import LocalLoop
from lossyloop.loop.roles import Job
from lossyloop.plant.devices import open_device
from lossyloop.plant.node import PlantNode, describe_plant, plant_columns
from lossyloop.results.folder import claim_folder, release_folder
from lossyloop.results.runs import Run
from lossyloop.results.scores import ScoreAccumulator
from lossyloop.results.summary import Summary
from lossyloop.scenario import Scenario

Progress = Callable[[int], None]


def run_in_processes(
    scenario: Scenario, folder: Path, run: str, progress: Progress, *,
    rig: Any = None, saved: dict[str, Any] | None = None, extras: Mapping[str, Role] = {},
) -> Summary:  # fmt: skip
    if scenario.plant.model and not scenario.plant.port:  # A bad port is refused before any wait.
        _load_kernels(scenario, saved)
    existed = folder.exists()
    claim_folder(folder, scenario, run)
    with Stop().on_signals() as stop, private_address() as address:
        # Every user of this computer can reach a loopback port.
        keys = None if address.startswith("ipc://") else one_time_keys()
        job = Job(scenario, address, folder, run, rig, saved, keys, apart=False)
        try:
            ending = launch(job, stop, progress, extras)
        except InputError:
            release_folder(folder, remove=not existed)
            raise
    record = Run(folder)
    record.scenario = scenario
    summary = record.summarise(ending)
    with contextlib.suppress(OSError):  # A full disk is in the summary already.
        record.save_summary(summary)
    return summary


def run_in_process(
    scenario: Scenario, folder: Path, run: str, progress: Progress, *,
    rig: Any = None, saved: dict[str, Any] | None = None,
) -> Summary:  # fmt: skip
    stop = Stop()
    loop = LocalLoop(scenario, folder, run=run, rig=rig, saved=saved, stop=stop)
    with stop.on_signals():
        try:
            loop.advance_until(stop, progress)
        except BaseException as error:  # of a user's class: it ends as it would in three processes
            return loop.finish(Ending.of(error))
        return loop.finish()


def _load_kernels(scenario: Scenario, saved: dict[str, Any] | None) -> None:
    """Build each node once before the fork, so that they share one load or one compilation."""
    plant = scenario.plant
    channel = ChannelNode(scenario.channel, scenario.seed, Recorder())
    open_device(plant, scenario.seed)
    info = describe_plant("rehearsal", plant, 0.0, scenario.setpoints)
    PlantNode(info, plant, scenario.setpoints, Recorder())
    make_controller_node(scenario, Welcome(info, len(channel.links), channel.has_signals), saved)
    ScoreAccumulator(scenario).add_rows(np.zeros(0, plant_columns(info)))
