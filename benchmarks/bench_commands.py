"""Whole commands and `simulate`, from small to large, with their memory and growth."""

import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import lossyloop
from benchmarks import baselines
from benchmarks.commands import LOSSYLOOP, Timed, random_scenario, run, timed
from benchmarks.harness import Row, best_times
from lossyloop.core.encoding import to_toml

IMPORTS = "importing numba, scipy.linalg and zmq"


def numpy_tick(states: int, inputs: int, ticks: int = 10_000) -> float:
    """Seconds a tick for the numpy learner, on the plant of `random_scenario`."""
    plant = random_scenario(states, inputs, ticks)["plant"]
    Q, R = np.eye(states), np.eye(inputs)
    learner, started = (
        baselines.Learner(Q, R, 0.2, np.zeros((inputs, states)), 0),
        time.perf_counter(),
    )
    baselines.excess_cost(learner, plant["A"], plant["B"], Q, R, 0.2, ticks, 0)
    return (time.perf_counter() - started) / learner.t


def quickest(measure, rounds: int = 4) -> Timed:
    return min(measure() for _ in range(rounds))


def start_up() -> Iterator[Row]:
    imports = quickest(
        lambda: timed(sys.executable, "-c", "import numba, scipy.linalg, zmq")
    ).seconds

    def row(what: str, result: Timed, at_most: float | None = None) -> Row:
        return Row(what, result.seconds, imports, IMPORTS, at_most, peak_mb=result.peak_mb)

    small = random_scenario(4, 2, 1000)
    yield row("`--help`", quickest(lambda: timed(*LOSSYLOOP, "--help")))
    yield row("`analyze uav`", quickest(lambda: timed(*LOSSYLOOP, "analyze", "uav")))
    for learner in ("tsde", "auto"):
        warm = quickest(partial(run, small, "--learner", learner))
        yield row(f"`run`, 1,000 ticks of `{learner}`, warm", warm, 3)
    with tempfile.TemporaryDirectory() as scratch:
        motor = (*LOSSYLOOP, "run", "motor", "--out")
        for when, at_most in ("first ever", 35), ("warm", None):
            result = timed(*motor, Path(scratch, when), NUMBA_CACHE_DIR=scratch)
            yield row(f"`run motor` with its report, {when}", result, at_most)
    with tempfile.TemporaryDirectory() as scratch:
        run(small, "--out", folder := Path(scratch, "run"))
        yield row("`run --resume`, 1,000 ticks", quickest(lambda: run(small, "--resume", folder)))


def sizes() -> Iterator[Row]:
    for states, inputs in ((1, 1), (4, 2), (12, 4), (50, 10)):
        scenario = lossyloop.load_scenario(random_scenario(states, inputs, 10_000))
        calls = (
            lambda steps=steps, s=scenario: lossyloop.simulate(s, steps=steps)
            for steps in (10**4, 10**5)
        )
        short, long = best_times(*calls, rounds=2)
        baseline = 10_000 * numpy_tick(states, inputs)
        yield Row(
            f"`simulate`, n = {states}, 10,000 ticks",
            short,
            baseline,
            "numpy learner",
            growth=long / short,
        )


def large_plant() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "large.toml")
        file.write_text(to_toml(random_scenario(200, 20, 300)))
        for name in "warm-up", "timed":
            result = timed(*LOSSYLOOP, "run", file, "--out", folder := Path(scratch, name))
        whole, ticks = (
            sum(path.stat().st_size for path in folder.glob(names)) / 1e6
            for names in ("*", "*.ticks")
        )
    what = "`run` with its report, 200 states, 20 inputs, 300 ticks"
    yield Row(what, result.seconds, 15.0, "the limit", 1, peak_mb=result.peak_mb)
    yield Row("the same: its folder", whole, ticks, "its ticks", 4, unit="MB")


def long_runs() -> Iterator[Row]:
    tick = numpy_tick(4, 2, 100_000)
    for what, ticks in (("run --in-process", 10**6), ("replay", 10**5)):
        results = []
        for steps in (ticks, 10 * ticks):
            with tempfile.TemporaryDirectory() as scratch:
                result = run(
                    random_scenario(4, 2, steps),
                    "--in-process",
                    "--out",
                    folder := Path(scratch, "run"),
                )
                results.append(timed(*LOSSYLOOP, "replay", folder) if what == "replay" else result)
        short, long = results
        yield Row(
            f"`{what}`, {ticks:,} ticks", short.seconds, tick * ticks, "numpy learner",
            peak_mb=long.peak_mb, growth=long.seconds / short.seconds,
        )  # fmt: skip


def rows() -> Iterator[Row]:
    yield from start_up()
    yield from sizes()
    yield from large_plant()
    yield from long_runs()
