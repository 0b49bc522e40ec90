"""Doing jobs on this machine. Each way of doing them yields how many are done."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Generator
from multiprocessing.connection import wait
from multiprocessing.queues import SimpleQueue
from typing import Any

import numpy as np
from numpy.typing import NDArray
from setproctitle import setproctitle

from lossyloop.core.errors import InputError, RunCutShort
from lossyloop.core.plugins import pickle_whole
from lossyloop.study.jobs import Jobs, unpack
from lossyloop.study.journal import Journal, entry

# A fork shares the loaded kernels, and does not run the user's script again.
START_METHOD = "fork" if sys.platform == "linux" else "spawn"


def run_here(jobs: Jobs, todo: NDArray[np.intp], journal: Journal) -> Generator[int]:
    jobs.prepare()
    for done, job in enumerate(map(int, todo)):
        yield done
        journal.append(entry(job, jobs.run(job)))


def run_in_workers(
    jobs: Jobs, todo: NDArray[np.intp], journal: Journal, count: int
) -> Generator[int]:
    """Each worker takes the next job and writes its result itself, so none waits for another."""
    jobs.prepare()
    context: Any = multiprocessing.get_context(START_METHOD)
    taken, errors = context.Value("q", 0), context.SimpleQueue()
    study = jobs if START_METHOD == "fork" else pickle_whole(jobs)
    running = {}
    try:
        for _ in range(count):
            worker = context.Process(
                target=_work, args=(study, todo, journal, taken, errors), daemon=True
            )
            worker.start()
            running[worker.sentinel] = worker
        while running:
            # Read without the lock, which a worker that was killed may hold for ever.
            yield max(taken.get_obj().value - count, 0)
            for sentinel in wait(list(running), 0.1):
                (worker := running.pop(sentinel)).join()
                if not errors.empty():
                    raise errors.get()
                if worker.exitcode:
                    raise RunCutShort(
                        f"a worker died (exit status {worker.exitcode}); finished runs are kept"
                    )
    finally:
        for worker in running.values():
            worker.kill()
            worker.join()


def _work(
    study: Jobs | bytes,
    todo: NDArray[np.intp],
    journal: Journal,
    taken: Any,
    errors: "SimpleQueue[Any]",
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which ends us.
    setproctitle("lossyloop worker")
    threading.Thread(target=_follow_parent, daemon=True).start()
    finished = b""
    try:
        jobs = unpack(study) if isinstance(study, bytes) else study
        while True:
            with taken.get_lock():
                journal.append(finished)
                taken.value = (place := taken.value) + 1
            if place >= len(todo):
                return
            finished = entry(job := int(todo[place]), jobs.run(job))
    except (InputError, OSError) as error:
        errors.put(error)


def _follow_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
