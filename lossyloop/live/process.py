"""The live view's process."""

import math
import os
import queue
import sys
import threading
import time
from contextlib import closing, suppress
from typing import Any

from lossyloop.core import transport
from lossyloop.core.errors import InputError, RunCutShort, Terminated
from lossyloop.core.messages import Adjust, encode
from lossyloop.core.stopping import Ending, Stop
from lossyloop.core.transport.base import Link
from lossyloop.live.changes import read_change
from lossyloop.live.feed import latest, setpoint_in_force
from lossyloop.live.follower import Follower
from lossyloop.live.publisher import Publisher
from lossyloop.live.server import LiveServer
from lossyloop.loop.roles import Job

STOP_PATIENCE_S = 1.0  # for a Stop to get through the channel
LAST_WORD_S = 3.0  # for the plant to record how it ended


class LiveView:
    """What the server's threads and the main loop share."""

    def __init__(self, job: Job) -> None:
        assert job.folder is not None
        self.run, self._id = Follower(job.folder, job.scenario), job.run
        self.changes: queue.Queue[Adjust] = queue.Queue()
        self.closing, self._lock = False, threading.Lock()
        self._setpoint: list[float] | None = None  # the last sent; the record may lack it yet

    @property
    def has_ended(self) -> bool:
        return ("plant", "end") in self.run.last

    def update(self) -> None:
        with self._lock:
            self.run.update()

    def latest(self) -> dict[str, Any]:
        with self._lock:
            return latest(self.run, self.closing)

    def adjust(self, request: Any) -> None:
        with self._lock:
            if self.has_ended or self.closing:
                raise InputError("The run has ended.")
            in_force = self._setpoint or setpoint_in_force(self.run)
            self.changes.put(change := read_change(request, self._id, self.run.scenario, in_force))
            self._setpoint = change.setpoint or self._setpoint


def serve_live_view(job: Job, stop: Stop) -> Ending:
    if sys.platform != "win32":
        os.nice(10)
    view = LiveView(job)
    server = LiveServer(view.latest, view.adjust)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with (
        closing(transport.connect(job.address, job.keys)) as link,
        closing(Publisher(view.run.folder, job.scenario.plant)) as publisher,
    ):
        print(
            f"Live view: {server.url}\nPlotJuggler: {publisher.address}",
            file=sys.stderr,
            flush=True,
        )
        with suppress(RunCutShort):  # which a stop raises if it is not noticed in time
            _relay(view, job, link, publisher, stop)
            stop.settle()
        if not isinstance(stop.error, Terminated):  # which ends this process alone
            _tell_the_ending(view, server)
        publisher.publish()
    return Ending()


def _relay(view: LiveView, job: Job, link: Link, publisher: Publisher, stop: Stop) -> None:
    stop_due = math.inf
    while not stop.error:
        try:
            link.send(encode(change := view.changes.get(timeout=0.1)))
            if change.stop:
                stop_due = min(stop_due, time.perf_counter() + STOP_PATIENCE_S)
        except queue.Empty:
            publisher.publish()
        view.update()
        if time.perf_counter() > stop_due:
            job.interrupt_run()  # since the channel has stalled
            stop_due = math.inf


def _tell_the_ending(view: LiveView, server: LiveServer) -> None:
    deadline = time.perf_counter() + LAST_WORD_S
    while server.is_watched:
        is_late = time.perf_counter() > deadline
        view.update()
        view.closing = is_late
        time.sleep(0.02)
