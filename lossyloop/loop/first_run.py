"""Shortens a first run, by compiling on a second core the kernels that it needs last."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from lossyloop.controller import tick
from lossyloop.controller.controller import Controller
from lossyloop.core.jit import awaits_cache
from lossyloop.core.numerics.lyapunov import DIRECT_STATES
from lossyloop.core.numerics.riccati import evaluate
from lossyloop.core.problem import plain_problem


@contextmanager
def compile_on_second_core() -> Iterator[None]:
    """The run never waits for this: it finds a kernel in the cache, or compiles it itself."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    if cores == 1 or not awaits_cache(tick.step):
        yield
        return
    context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    process = context.Process(target=_compile)
    process.start()
    try:
        yield
    finally:
        process.kill()
        process.join()


def _compile() -> None:
    """The tick, while the run compiles its planning; then the summary's test of stability."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    Controller(1.0, 1.0, "fixed", initial_gain=0.0)
    Q, R = np.eye(states := DIRECT_STATES + 1), np.eye(1)
    theta, gain = np.zeros((states, states + 1)), np.zeros((1, states))
    evaluate(theta, plain_problem(Q, R, 0.0), gain, np.empty(Q.shape))
