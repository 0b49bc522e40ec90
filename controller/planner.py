"""Asks the learner for its gain, in terms of whichever model is in use."""

import math
from typing import Any, NamedTuple

import numpy as np

from lossyloop.controller.estimation.history import History
from lossyloop.controller.estimation.posterior import Belief
from lossyloop.controller.estimation.recursive import no_prior, widen_prior
from lossyloop.controller.laws.feedback import Design
from lossyloop.controller.learner import Plan, Setup, Situation
from lossyloop.controller.settings import Configuration
from lossyloop.controller.state import Records
from lossyloop.core.arrays import Matrix, Vector
from lossyloop.core.errors import InputError
from lossyloop.core.layout import Layout
from lossyloop.core.numerics.riccati import gain_cost
from lossyloop.core.problem import Problem
from lossyloop.core.seeds import stream

TOLERATED = 1.2  # times the optimal cost on an identified model: the most that a gain may cost


class Task(NamedTuple):
    """The controller at one tick. In real time it is worked on in a thread, so all are copies."""

    status: Any
    estimate: Vector
    belief: Belief | None  # the recursive posterior, until a model has been identified
    chain: tuple[float, float]  # of the link's losses
    has_ramps: bool = False
    history: History | None = None  # these two only for a review
    sensors: Records | None = None


class Planner:
    def __init__(self, config: Configuration, layout: Layout, stream_name: str) -> None:
        self._config, self._random = config, stream(config.seed, stream_name)
        self._problem = layout.problem(config.Q, config.R, (0.0, 0.0))
        self._design: Design | None = None
        self.start(layout, None)

    def start(self, layout: Layout, fallback: Matrix | None, identified: bool = False) -> None:
        """Make a new learner. `fallback` takes the place of the user's initial gain."""
        config, settings = self._config, self._config.settings
        if fallback is None and settings.initial_gain is not None:
            fallback = layout.widen(settings.initial_gain)
        prior = no_prior(layout) if identified else widen_prior(settings.prior, layout)
        self.gain = np.zeros((layout.inputs, layout.states)) if fallback is None else fallback
        self.learner = settings.learner(Setup(
            layout, prior, fallback, config.span / 2, settings.warmup_steps, settings.warmup_std,
            settings.options, self._random, settings.paper,
        ))  # fmt: skip

    def plan(self, task: Task, design: Design | None, centre: Vector | float = 0.0) -> Plan:
        """`centre` is the steady state, from which the learner measures."""
        status, belief = task.status, task.belief
        if design and design.is_long and self._config.settings.supervised:
            self.gain = design.gain
            return Plan(design.gain)
        if design is None:
            if task.chain != self._problem[-2:]:
                self._problem = Problem(*self._problem[:-2], *task.chain)
            state, problem = task.estimate[: len(self._problem.Q)], self._problem
        else:
            state, problem = design.predictor @ task.estimate - centre, design.problem
        checked = False
        if design is not None and design.model.is_identified:
            belief, checked = design.belief, self._config.settings.supervised
            if design is not self._design:
                self.start(design.layout, design.gain if checked else None, identified=True)
        self._design = design
        assert belief is not None
        now = Situation(
            status.seen - 1, state, belief, problem, self.gain.copy(), status.episode_ticks
        )
        plan = _checked(self.learner.plan(now), self.gain.shape)
        if design and checked:
            # The belief stands still until the next model, so the episodes double in length.
            plan = plan._replace(max_ticks=max(plan.max_ticks, 2 * status.episode_ticks))
            if not _is_near_optimal(design, plan.gain):
                plan = plan._replace(gain=design.gain)
        self.gain = plan.gain
        return plan


def _is_near_optimal(design: Design, gain: Matrix) -> bool:
    theta, _, variance, _, _ = design.belief
    best, cost = (gain_cost(theta, design.problem, variance, G) for G in (design.gain, gain))
    return cost <= TOLERATED * best < np.inf


def _checked(plan: Plan, shape: tuple[int, ...]) -> Plan:
    """In arrays that are safe for kernels, which check no bounds."""
    gain = np.ascontiguousarray(plan.gain, float)
    dither = None if plan.dither is None else np.ascontiguousarray(plan.dither, float)
    if gain.shape != shape or not (dither is None or dither.shape[1:] == shape[:1]):
        m, N = shape
        raise InputError(f"a plan needs a {m}×{N} gain, and rows of {m} for its dither")
    if not math.isfinite(np.vdot(gain, gain) + (0 if dither is None else np.vdot(dither, dither))):
        raise InputError("a plan needs a finite gain and dither")
    return plan if gain is plan.gain and dither is plan.dither else Plan(gain, *plan[1:4], dither)
