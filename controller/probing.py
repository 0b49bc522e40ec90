"""Steps of the input, for as long as the data cannot say what holds the setpoint.

A learner dithers only as much as its gain needs, and in proportion to the noise. A rig that sits
still, or whose input is dear, would never show it the way to a setpoint.
"""

import numpy as np

from lossyloop.controller.fit import Givens
from lossyloop.controller.learner import Situation
from lossyloop.core.arrays import Matrix, Vector
from lossyloop.core.seeds import stream

START = 1e-4  # the first step costs this share of what the error does
MAX_STEP = 0.25  # of an input's span
MAX_DOUBLINGS, MAX_ROUNDS = 24, 48
TRIED, MAX_TRIES, PATIENCE = 12, 24, 40  # ticks of a full step; laws that try; ticks before any
LOUD = 4.0  # a step is large enough once its effect has this many times the noise's variance


class Probe:
    def __init__(self, givens: Givens) -> None:
        actuators, self._Q, self._R = givens.actuators, givens.Q, givens.R.diagonal()
        self._largest = MAX_STEP * np.subtract(actuators.input_max, actuators.input_min)
        self._random = stream(givens.seed, "probe")
        self._size = self._push = np.zeros(len(self._R))
        self._rounds = self._round_ends = self._step_ends = 0
        self._quiet = 0.0  # the cost of the noise before probing
        self._limits = np.array([actuators.input_min, actuators.input_max])
        self._drawn_in, self._tries = np.zeros(self._limits.shape, bool), 0

    @property
    def is_on(self) -> bool:
        return 0 < self._rounds <= MAX_ROUNDS or bool(self._drawn_in.any())

    @property
    def report(self) -> str | None:
        if self._rounds <= MAX_ROUNDS:
            return None
        return (
            "The setpoint seems unreachable: no input has shown a lasting effect on some output "
            "that has one. Check the wiring and the limits, or give that output no weight in Q."
        )

    def renew(self) -> None:
        """A new setpoint is worth another try."""
        self._rounds, self._tries = min(self._rounds, MAX_ROUNDS // 2), 0

    def push(self, now: Situation, steady: Matrix, sure: bool) -> Vector:
        """What to add to the input until the next call."""
        if sure:
            self._rounds = 0
        elif now.tick >= self._round_ends or not self._rounds:
            self._resize(now, steady)
            self._rounds += 1
            self._round_ends = now.tick + min(4 + self._rounds, 24)
        if now.tick >= self._step_ends:
            self._push = np.copysign(1.0, self._random.standard_normal(len(self._R)))
            self._step_ends = now.tick + 1 + self._rounds // 4
        return self._push * self._size * (0 < self._rounds <= MAX_ROUNDS)

    def narrow(self, now: Situation, point: Vector, error: Vector) -> Matrix:
        """The input limits, drawn in for an input that sits at one and has hardly been tried.

        It shows nothing there, so a model that has its effect wrong would never be put right.
        """
        n, m = len(error), len(self._R)
        missed = (error**2 > 25 * now.belief.noise_variance) & (self._Q.diagonal() > 0)
        untried = (now.belief.root[:, -m:] ** 2).sum(axis=0) < TRIED * self._largest**2
        untried &= np.isfinite(self._largest) & (now.tick > PATIENCE) & missed.any()
        at_limit = np.abs(point[-n - m : -n] - self._limits) < self._largest / 4
        self._drawn_in = (self._drawn_in | at_limit) & untried & (self._tries < MAX_TRIES)
        self._tries += bool(self._drawn_in.any())
        inwards = np.where(self._drawn_in, [self._largest, -self._largest], 0.0)
        limits: Matrix = self._limits + inwards
        return limits

    def _resize(self, now: Situation, steady: Matrix) -> None:
        n, variance = len(self._Q), now.belief.noise_variance
        error = float(now.state[:n] @ self._Q @ now.state[:n])
        noise = float(self._Q.diagonal() @ variance)
        if not self._rounds or now.belief.freedom < 8:
            self._quiet = noise
        if not self._rounds:
            self._size = np.sqrt(START * max(error, noise) / self._R)
        effect = (now.belief.mean @ steady[:, n:] * self._size) ** 2
        loudness = (effect / variance[:, None]).max(axis=0) / LOUD
        # Residuals that swell with the steps are an effect that the model has no lag for yet.
        calm = noise < max(0.01 * error, LOUD * self._quiet)
        self._quiet *= 1.0 if calm else 1.5  # It may have been small by luck.
        if calm and 0 < self._rounds <= MAX_DOUBLINGS:
            self._size = self._size * np.where(loudness < 1, 2.0, 1.0)
        if now.belief.freedom:  # Where R says little of the units, a step may be far too large.
            excess = np.minimum(loudness, self._Q.diagonal() @ effect / (0.01 * error + 1e-300))
            self._size = self._size / np.sqrt(np.maximum(excess, 1.0))
        self._size = np.minimum(self._size, self._largest)
