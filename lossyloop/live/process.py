"""The live view's process."""

import os
import queue
import sys
import threading
from contextlib import closing
from typing import Any

from lossyloop.core import transport
from lossyloop.core.arrays import as_vector
from lossyloop.core.messages import Adjust, encode
from lossyloop.core.section import Section
from lossyloop.core.stopping import Ending, Stop
from lossyloop.live.feed import Feed
from lossyloop.live.publisher import Publisher
from lossyloop.live.server import LiveServer
from lossyloop.loop.roles import Job
from lossyloop.scenario import Scenario


def read_adjustment(request: Any, run: str, scenario: Scenario) -> Adjust:
    section = Section("", request, ("setpoint", "drop_rate", "stop"))
    setpoint = None
    if "setpoint" in section:
        if not scenario.setpoints.starts:
            raise section.error(
                "setpoint", "this run has none; put one under [run] in the scenario"
            )
        plant = scenario.plant
        wanted = as_vector(section.get("setpoint"), "setpoint", len(plant.sensors))
        if ((wanted < plant.state_min) | (wanted > plant.state_max) | (abs(wanted) > 1e99)).any():
            raise section.expected("setpoint", "values within the plant's state limits")
        setpoint = wanted.tolist()
    drop_rate = section.probability("drop_rate") if "drop_rate" in section else None
    return Adjust(run, setpoint, drop_rate, section.flag("stop"))


def serve_live_view(job: Job, stop: Stop) -> Ending:
    assert job.folder is not None
    if sys.platform != "win32":
        os.nice(10)
    adjustments: queue.Queue[Adjust] = queue.Queue()
    server = LiveServer(
        Feed(job.folder, job.scenario).latest,
        lambda request: adjustments.put(read_adjustment(request, job.run, job.scenario)),
    )
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with (
        closing(transport.connect(job.address)) as link,
        closing(Publisher(job.folder, job.scenario.plant)) as publisher,
    ):
        print(
            f"Live view: {server.url}\nPlotJuggler: {publisher.address}",
            file=sys.stderr,
            flush=True,
        )
        while not stop.error:
            try:
                link.send(encode(adjustments.get(timeout=0.1)))
            except queue.Empty:
                publisher.publish()
        publisher.publish()
    return Ending()
