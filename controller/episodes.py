"""`EpisodicLearner`: the start, the episodes and the guard that the published learners share."""

from typing import ClassVar

import numpy as np

from lossyloop.controller import guard
from lossyloop.controller.learner import Learner, Plan, Setup, Situation
from lossyloop.controller.sampling import confine
from lossyloop.core.arrays import Matrix
from lossyloop.core.errors import InputError
from lossyloop.core.riccati import solve

MAX_DITHER = 4096  # rows in a plan
K = dict(limit=0.5, patience=20.0, careful=1.0, caution=1.0, k1=0.01, k2=1.0, size=1.0, size2=1.0)


class EpisodicLearner(Learner):
    """Plays one gain an episode. A subclass overrides `model`, or else `gain`."""

    ATTEMPTS: ClassVar[int] = 1
    """How often to ask for a `model`, while the answer cannot be stabilised."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.boxed = bool(np.isfinite([setup.prior.low, setup.prior.high]).any())
        self.min_ticks = 1
        self._S = np.empty((setup.layout.states, setup.layout.states))

    def model(self, now: Situation) -> Matrix:
        """The θ = [A B] to act on in this episode."""
        return now.belief.mean

    def gain(self, now: Situation) -> Matrix | None:
        """The gain for this episode, or None for want of one: the optimal gain of `model`."""
        gain, prior = now.gain.copy(), self.setup.prior
        for _ in range(self.ATTEMPTS):
            theta = _checked(self.model(now), "model", prior.mean.shape)
            if self.boxed:
                confine(theta, now.belief.root, prior.low, prior.high)
            if solve(theta, now.problem, gain, self._S):
                return gain
        return None

    def dither(self, now: Situation, ticks: int) -> Matrix | None:
        """What to add to the input: a row for each tick of the episode."""
        return None

    def noise(self, now: Situation, ticks: int, size: float) -> Matrix:
        """Rows of Gaussian dither. At `size` 1 it weighs about as much as the plant's own noise."""
        unit = guard.probe_size(*now.belief[:3], now.problem, now.state, 0.0, K["k2"])
        std = np.minimum(size * unit, self.setup.input_reach / 4)
        return std * self.setup.random.standard_normal((ticks, len(std)))

    def plan(self, now: Situation) -> Plan:
        warmup = self.setup.warmup_steps
        since = now.tick - (warmup or 0)
        if since < 0:
            return self._warm_up(now, min(-since, MAX_DITHER))
        ticks = max(min(now.episode_ticks, since + 1) + 1, self.min_ticks)
        gain = self.gain(now)
        if gain is not None:
            gain = _checked(gain, "gain", now.gain.shape)
        if warmup is None and not self._is_credible(now, gain):
            return self._fall_back(now, ticks)
        gain = now.gain if gain is None else gain
        return Plan(gain, ticks, 2.0, self.min_ticks, self.dither(now, ticks))

    def _warm_up(self, now: Situation, ticks: int) -> Plan:
        setup = self.setup
        std = np.minimum(setup.input_reach / 2, 1) if setup.warmup_std is None else setup.warmup_std
        gain = now.gain if setup.initial_gain is None else setup.initial_gain
        return Plan(gain, ticks, dither=std * setup.random.standard_normal((ticks, len(gain))))

    def _limit(self, now: Situation) -> float:
        belief = now.belief
        return (
            K["limit"]
            * (1 + belief.samples / (K["patience"] * len(belief.root)))
            * (1 - 2 / max(belief.freedom, 2))
        )

    def _is_credible(self, now: Situation, gain: Matrix | None) -> bool:
        if gain is None:
            return False
        belief = now.belief
        return guard.doubt(
            belief.mean, belief.root, belief.noise_variance, now.problem, gain
        ) < self._limit(now)

    def _fall_back(self, now: Situation, ticks: int) -> Plan:
        setup, gain = self.setup, now.gain.copy()
        guard.careful_gain(*now.belief[:3], now.problem, gain, K["caution"])
        std = guard.probe_size(*now.belief[:3], now.problem, now.state, K["k1"], K["k2"])
        if setup.initial_gain is not None and not self._is_credible(now, gain):
            gain = setup.initial_gain
        std = np.minimum(K["size"] * std, setup.input_reach / 4)
        dither = np.copysign(std, setup.random.standard_normal((ticks, len(gain))))
        return Plan(gain, ticks, 2.0, dither=dither)


def _checked(value: Matrix, method: str, shape: tuple[int, ...]) -> Matrix:
    """A copy that is safe to hand to a kernel, which checks no bounds."""
    matrix = np.array(value, float, order="C")
    if matrix.shape != shape:
        raise InputError(f"a learner's {method} must have shape {shape}, got {matrix.shape}")
    return matrix
