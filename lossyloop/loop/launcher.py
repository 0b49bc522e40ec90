"""Starts the three processes, restarts them in real time, and leaves none behind."""

import contextlib
import json
import multiprocessing
import os
import shutil
import signal
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from setproctitle import setproctitle

from lossyloop.core.errors import InputError, Terminated
from lossyloop.core.record import Part
from lossyloop.core.stopping import PATIENCE_S, Ending, Stop
from lossyloop.loop.roles import ROLES, Job

Role = Callable[[Job, Stop], Ending]

# A fork shares the imports and kernels that the launcher has loaded, so a start takes milliseconds.
_CONTEXT: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
_RESTARTED = ("channel", "controller")
MAX_RESTARTS = 20  # within ten seconds


class Child:
    def __init__(self, name: str, role: Role, job: Job, core: int | None) -> None:
        self._results, theirs = _CONTEXT.Pipe(duplex=False)
        self.process = _CONTEXT.Process(
            target=_run_child, args=(name, role, job, core, theirs, os.getpid())
        )
        self.process.start()
        theirs.close()

    def result(self) -> Ending | InputError | None:
        """Of a process that has ended. None if it was killed."""
        with self._results, contextlib.suppress(EOFError):
            return self._results.recv() if self._results.poll() else None
        return None

    def interrupt(self) -> None:
        if self.process.pid and self.process.is_alive():
            os.kill(self.process.pid, signal.SIGINT)


def launch(
    job: Job,
    stop: Stop,
    progress: Callable[[int], None] = lambda steps: None,
    extras: Mapping[str, Role] = {},
) -> Ending:
    """Run a job whose folder is claimed. `extras` run beside the loop, and cannot end it."""
    assert job.folder is not None
    roles, children, restarts = {**ROLES, **extras}, {}, list[float]()

    core = _shared_core(job)

    def start(name: str) -> None:
        children[name] = Child(name, roles[name], job, core if name in ROLES else None)
        pids = {name: child.process.pid for name, child in children.items()}
        with contextlib.suppress(OSError):
            Path(job.folder or "", "processes.json").write_text(json.dumps(pids))

    try:
        for name in roles:
            start(name)
        while not stop.error:
            wait([children[name].process.sentinel for name in ROLES], 0.1)
            progress(len(Part(job.folder, "plant")))
            for name in reversed(ROLES):
                if (process := children[name].process).is_alive():
                    continue
                result, now = children[name].result(), time.monotonic()
                restarts = [moment for moment in restarts if now - moment < 10] + [now]
                can_restart = job.scenario.plant.real_time and len(restarts) <= MAX_RESTARTS
                if result is None and can_restart and name in _RESTARTED:
                    start(name)
                    continue
                if isinstance(result, InputError):
                    raise result
                killed = f"the {name} process died (exit status {process.exitcode})"
                return _conclude(children, name, result or Ending("peer_lost", killed))
        return Ending("interrupted", "stopped by the user")
    finally:
        _end_all(list(children.values()))
        (job.folder / "processes.json").unlink(missing_ok=True)
        progress(len(Part(job.folder, "plant")))


def _shared_core(job: Job) -> int | None:
    """In lock-step one process works at a time, and waking another core costs more than a tick.

    So a simulation keeps to one core: the one that the system has chosen for the launcher.
    """
    if sys.platform != "linux" or job.scenario.plant.real_time or job.rig:
        return None
    return int(Path("/proc/self/stat").read_text().rpartition(")")[2].split()[36])


def _conclude(children: dict[str, Child], first: str, ending: Ending) -> Ending:
    """One process has ended. The others get a moment to notice, and to say why."""
    deadline = time.monotonic() + PATIENCE_S
    for name in reversed(ROLES):
        children[name].process.join(max(deadline - time.monotonic(), 0))
        if name != first and not children[name].process.is_alive():
            result = children[name].result()
            if isinstance(result, InputError):
                raise result
            if name == "plant" and result and result.status != "peer_lost":
                ending = result
    return ending


def _end_all(children: list[Child]) -> None:
    """Ask, then ask again, which breaks into a call that hangs, and then kill."""
    for _ in range(2):
        for child in children:
            child.interrupt()
        deadline = time.monotonic() + PATIENCE_S + 0.1
        for child in children:
            child.process.join(max(deadline - time.monotonic(), 0))
    for child in children:
        child.process.kill()
        child.process.join()


def _run_child(
    name: str, role: Role, job: Job, core: int | None, results: Connection, launcher: int
) -> None:
    if sys.platform == "linux" and core is not None:
        os.sched_setaffinity(0, {core})
    setproctitle(f"lossyloop {name}")
    os.dup2(2, 1)  # what a user's class prints must not spoil the launcher's --json
    threading.Thread(target=_follow_launcher, args=(launcher, job.address), daemon=True).start()
    result: Ending | InputError
    with Stop().on_signals() as stop:
        try:
            result = role(job, stop)
        except InputError as error:
            result = error
        except Exception as error:
            result = Ending.of(error)
        if not isinstance(stop.error, Terminated):
            with contextlib.suppress(OSError):
                results.send(result)
        sys.stdout.flush()
        os._exit(0)  # without waiting for a plan that is under way


def _follow_launcher(launcher: int, address: str) -> None:
    """End this process if the launcher dies without having ended it."""
    while os.getppid() == launcher:
        time.sleep(0.1)
    if address.startswith("ipc://"):
        shutil.rmtree(Path(address.removeprefix("ipc://")).parent, ignore_errors=True)
    for _ in range(2):
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(PATIENCE_S + 0.2)
    os._exit(1)


@contextlib.contextmanager
def private_address() -> Iterator[str]:
    """This run's own address: where it can be, ipc in a folder that only this user can enter."""
    with tempfile.TemporaryDirectory(prefix="lossyloop-", ignore_cleanup_errors=True) as folder:
        if sys.platform != "win32" and len(os.fsencode(folder)) < 90:
            yield f"ipc://{folder}/channel"
            return
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        yield f"tcp://127.0.0.1:{port}"
