"""The three processes, from a scenario to an ending, for the launcher and the commands alike.

The plant and the controller import their parts as they start, so that the others load neither.
"""

import gc
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lossyloop.channel.node import ChannelNode
from lossyloop.channel.process import run_channel
from lossyloop.channel.switchboard import Switchboard
from lossyloop.core import transport
from lossyloop.core.errors import InputError, Tripped
from lossyloop.core.messages import Hello, PlantInfo
from lossyloop.core.record import Part, Recorder
from lossyloop.core.session import Session
from lossyloop.core.stopping import Ending, Stop
from lossyloop.core.transport.keys import Keys
from lossyloop.results.folder import (
    claim_folder,
    default_folder,
    new_run_id,
    open_part,
    record_channel,
    release_folder,
    store_scenario,
)
from lossyloop.scenario import Scenario


@dataclass
class Job:
    """What a process is started with."""

    scenario: Scenario
    address: str
    folder: Path | None = None  # None: named after the run, once that is known
    run: str = field(default_factory=new_run_id)  # the plant's word is final
    rig: Any = None  # the class of the user's own plant; for the launcher, FILE.py:Class will do
    saved: dict[str, Any] | None = None  # a controller to resume
    keys: Keys | None = None
    apart: bool = True  # False under the launcher, where all three have one scenario
    interrupt_run: Callable[[], None] = lambda: None  # asks the launcher to act as on Ctrl-C
    # Gets the saved controller and the plant's description, before anything moves.
    announce: Callable[[dict[str, Any] | None, PlantInfo], None] = lambda saved, plant: None

    def claim(self, run: str, role: str) -> Path:
        self.folder = self.folder or default_folder(run)
        claim_folder(self.folder, self.scenario, run, shared=True)
        if self.apart and role != "plant":
            store_scenario(self.folder, self.scenario, role)
        return self.folder


def serve_plant(job: Job, stop: Stop) -> Ending:
    from lossyloop.plant.devices import open_device
    from lossyloop.plant.node import PlantNode, describe_plant, plant_columns
    from lossyloop.plant.process import run_plant

    scenario = job.scenario
    if job.address.startswith("udp://") and not scenario.plant.real_time:
        raise InputError("lock-step cannot survive a real loss; use tcp://, or set a --rate")
    with (
        closing(transport.connect(job.address, job.keys)) as link,
        closing(open_device(scenario.plant, scenario.seed, job.rig, stop)) as device,
    ):
        info = describe_plant(job.run, scenario.plant, device.switch_offset, scenario.setpoints)
        node = PlantNode(info, scenario.plant, scenario.setpoints, Recorder())
        folder = job.claim(job.run, "plant")
        node.record = open_part(folder, "plant", job.run, plant_columns(info))
        gc.freeze()  # so that no collection of all that was imported falls within a tick
        session = Session(link, Hello("plant", job.run, info), stop)
        try:
            return run_plant(session, node, device, scenario.steps)
        except InputError:
            if job.apart:
                node.record.close()  # Windows removes no file that is open.
                release_folder(folder, remove=False)
            raise


def serve_channel(job: Job, stop: Stop) -> Ending:
    def open_record(plant: PlantInfo) -> Recorder:
        folder = job.claim(plant.run, "channel")
        if adjusted := Part(folder, "channel").last_event("adjust"):  # before a restart
            node.set_drop_rate(adjusted["drop_rate"])
        return record_channel(folder, plant.run)

    with closing(transport.listen(job.address, job.keys)) as hub:
        node = ChannelNode(job.scenario.channel, job.scenario.seed, Recorder())
        gc.freeze()
        return run_channel(hub, Switchboard(node), open_record, stop)


def serve_controller(job: Job, stop: Stop) -> Ending:
    from lossyloop.controller.runtime.checkpoint import FILE_NAME, load_checkpoint
    from lossyloop.controller.runtime.process import run_controller
    from lossyloop.loop.assembly import make_controller_node, record_controller

    with closing(transport.connect(job.address, job.keys)) as link:
        session = Session(link, Hello("controller"), stop)
        welcome = session.join()
        try:
            folder = job.claim(welcome.plant.run, "controller")
            checkpoint = folder / FILE_NAME
            saved = load_checkpoint(checkpoint) if checkpoint.exists() else job.saved
            if checkpoint.exists() and saved and saved.get("mode") == "fault":
                raise Tripped("the controller had found a fault before it was restarted")
            node = make_controller_node(job.scenario, welcome, saved)
            record_controller(folder, node, welcome, saved)
            job.announce(saved, welcome.plant)
        except (InputError, Tripped) as error:
            session.leave(Ending.of(error))
            raise
        gc.freeze()
        return run_controller(session, node, checkpoint)


ROLES: dict[str, Callable[[Job, Stop], Ending]] = {
    "channel": serve_channel,
    "controller": serve_controller,
    "plant": serve_plant,
}
