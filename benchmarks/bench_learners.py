"""What planning costs: in a user's own loop, and for one plan."""

import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import solve_discrete_are

from benchmarks import baselines
from benchmarks.harness import Row, best_times
from benchmarks.plants import Plant, published
from lossyloop import Controller, Situation
from lossyloop.controller.learners.rbmle import RBMLE

TICKS, DROP_RATE = 10_000, 0.2


def initial_gain(plant: Plant) -> Any:
    return baselines.riccati(plant.A, plant.B, plant.Q, 100 * plant.R, DROP_RATE)[1]


class Recording:
    """Notes what a controller is fed, so that it can be timed again with no plant in the loop."""

    def __init__(self, controller: Any) -> None:
        self.controller, self.calls = controller, list[Any]()

    def step(self, *arguments: Any) -> Any:
        self.calls.append(arguments)
        return self.controller.step(*arguments)


def steps_alone(make: Any, plant: Plant) -> Any:
    """A call that makes a seeded controller, and repeats its steps of one closed-loop run."""
    recording = Recording(make())
    baselines.excess_cost(recording, *plant, DROP_RATE, TICKS, 0)

    def repeat() -> None:
        step = make().step
        for x, applied in recording.calls:
            step(x, applied)

    return repeat


def step_row(start: str, at_most: float, **told: Any) -> Row:
    plant = published()["laplacian"]
    Q, R, gain = plant.Q, plant.R, initial_gain(plant)
    told |= {"drop_rate": DROP_RATE, "noise_std": 1.0, "initial_gain": gain}
    ours = partial(Controller, Q, R, "tsde", **told)
    theirs = partial(baselines.Learner, Q, R, DROP_RATE, gain, 0)
    times = best_times(steps_alone(ours, plant), steps_alone(theirs, plant))
    what = f"Controller.step with planning, {TICKS:,} ticks, {start}"
    return Row(what, *times, "numpy learner", at_most)


def observer_row() -> Row:
    """The median tick, which leaves out the supervisor's reviews. Neither controller learns."""
    random, told = np.random.default_rng(0), {"Q": 1, "R": 1, "setpoint": 1.0, "on_drop": "hold"}

    def run(controller: Any, ticks: int) -> Any:
        x, u = np.zeros(2), None
        for _ in range(ticks):
            u = controller.step(x[:1] + random.normal(0, 0.02), u)
            x = [[0.9, 0.1], [0, 0.8]] @ x + [0, 0.2] * u
        return controller

    def frozen() -> Controller:
        (controller := Controller(freeze=True, **told)).restore(learned)
        return controller

    def median_tick(make: Any) -> float:
        calls, step, stamps = run(Recording(make()), TICKS).calls, make().step, []
        for first in range(0, TICKS, 20):
            stamps.append(time.perf_counter())
            for call in calls[first : first + 20]:
                step(*call)
        return float(np.median(np.diff(stamps))) / 20

    learned = run(Controller(**told), 1000).state()
    plain = partial(Controller, 1, 1, "fixed", initial_gain=-0.5, adapt=False)
    times = np.min([[median_tick(make) for make in (frozen, plain)] for _ in range(5)], axis=0)
    what = "Controller.step with screening and the observer: median tick"
    return Row(what, *times, "a fixed gain", 1.3)


def plan_row() -> Row:
    """The mean over every plan of a run, the hard early ones too."""
    plant, plans = published()["uav"], list[Any]()

    class Noting(RBMLE):
        def plan(self, now: Situation) -> Any:
            plans.append((super().plan, now))
            return super().plan(now)

    told = {"drop_rate": DROP_RATE, "noise_std": 1.0, "warmup_steps": 50}
    controller = Controller(plant.Q, plant.R, Noting, initial_gain=initial_gain(plant), **told)
    baselines.excess_cost(controller, *plant, DROP_RATE, 2000, 0)
    ours, theirs = best_times(
        lambda: [plan(now) for plan, now in plans[1:]], partial(solve_discrete_are, *plant)
    )
    what = "one RBMLE plan, 4 states, 2 inputs"
    return Row(what, ours / len(plans[1:]), theirs, "scipy solve_discrete_are", 1.0)


def rows() -> Iterator[Row]:
    yield step_row("with the same warm-up", 1 / 8, warmup_steps=50)
    yield step_row("supervised", 1 / 5)
    yield observer_row()
    yield plan_row()
