"""State feedback on a model: a predictor for its dead time, a target, and an observer's tuning."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lossyloop.controller.estimation.model import Model, Noise, input_columns
from lossyloop.controller.estimation.observer import riccati_by_doubling, steady_gain
from lossyloop.controller.estimation.posterior import CERTAIN, Belief
from lossyloop.controller.estimation.tracking import LOAD_RATE
from lossyloop.controller.laws.response import ClosedLoop, OpenLoop
from lossyloop.controller.laws.target import Target, free_target, priorities
from lossyloop.controller.settings import Configuration
from lossyloop.core.arrays import Matrix, Vector
from lossyloop.core.numerics.riccati import solve

MAX_ANALYSED = 12  # outputs; a larger loop's frequency response takes too long
MAX_PLANNED = 50  # entries of a state that is mostly past inputs; see `Design.is_long`
MAX_DROP_RATE = 0.9  # a law for a dead link would be no use once it is back
NOISE_SHARE, NOISE_COST = 0.04, 0.06**2  # what load rejection may add to the cost: a share, a sum
LOAD_TICKS = 10.0  # the least time constant of the load's estimate


class Law(NamedTuple):
    """u = gain @ (the layout's state, the load) + reference @ setpoint + bias."""

    gain: Matrix
    reference: Matrix
    bias: Vector


class Design:
    """Certainty-equivalent LQG for a model, into which a learner's gain can be put.

    Dead time that all inputs share is taken out by predicting across it. Gains are therefore
    planned on `layout` and `theta`, which have none, and cost the same however long it is.
    """

    def __init__(
        self, model: Model, config: Configuration, chain: tuple[float, float], caution: float = 1.0
    ) -> None:
        """`caution` multiplies R."""
        self.model, self._config, self.caution, full = model, config, caution, model.layout
        predicts = model.is_identified and config.settings.supervised
        acting = [d for d, acts in zip(model.delays, model.responds, strict=True) if acts]
        self.dead_time = min(acting, default=0) if predicts else 0
        self.layout = layout = full._replace(memory=full.memory - self.dead_time)
        self._columns = np.arange(layout.columns)
        lags = input_columns(full)[self.dead_time :]
        self._columns[input_columns(layout)[: len(lags)]] = lags
        self._is_used = np.ones(layout.columns, bool)
        self._is_used[input_columns(layout)[len(lags) :]] = False
        self.theta = np.ascontiguousarray(model.theta[:, self._columns] * self._is_used)
        chain = min(chain[0], MAX_DROP_RATE), min(chain[1], 0.99 if chain[0] < chain[1] else 0.9)
        self.problem = layout.problem(config.Q, config.R * caution, chain)
        self.delivery = 1.0 if full.holds else 1 - self.problem.drop_rate
        self._targets: dict[bytes, Target] = {}

    @property
    def is_long(self) -> bool:
        """Whether dead times differ so much that planning for drops would take minutes.

        The gain is then that for a link without drops, which a plant so slow hardly notices.
        """
        return self.layout.states > max(MAX_PLANNED, 2 * self.layout.first_input)

    @cached_property
    def gain(self) -> Matrix:
        """The optimal one. Where none stabilises the model, that for a horizon short enough."""
        layout, problem = self.layout, self.problem
        if self.is_long:
            A, B = np.hsplit(np.vstack([self.theta, problem.known]), [layout.states])
            S = riccati_by_doubling(A, B @ np.linalg.solve(problem.R, B.T), problem.Q, 14)
            return np.array(
                -np.linalg.solve(problem.R + B.T @ S @ B, B.T @ S @ A), float, order="C"
            )
        gain, S = np.zeros((layout.inputs, layout.states)), np.empty(problem.Q.shape)
        for discount in (1.0, 0.999, 0.99, 0.95, 0.8, 0.5, 0.2):
            near = problem._replace(known=discount * problem.known)
            if solve(discount * self.theta, near, gain, S):
                break
        return gain

    @cached_property
    def belief(self) -> Belief:
        """For a learner. Its rows share what any of them knows, so it errs towards certainty."""
        model, variance = self.model, self.model.noise.process.diagonal().copy()
        stacked = []
        for row, level in zip(model.rows[:MAX_ANALYSED], variance, strict=False):
            root = np.zeros((len(row.root), model.layout.columns))
            root[:, row.columns] = (
                row.root / row.std * math.sqrt(level / min(len(variance), MAX_ANALYSED))
            )
            stacked.append(root[:, self._columns] * self._is_used)
        known = np.diag(math.sqrt(CERTAIN) * ~np.vstack(stacked).any(axis=0))
        root = np.array(np.linalg.qr(np.vstack([known, *stacked]), "r"))
        root = np.ascontiguousarray(root * np.copysign(1.0, root.diagonal())[:, None])
        return Belief(self.theta, root, variance, model.samples, model.samples)

    @cached_property
    def predictor(self) -> Matrix:
        """From the model's state and the load, to the state of `layout` after the dead time."""
        full, model = self.model.layout, self.model
        (n, m), lags, select = full[:2], full.first_input, np.eye(full.states + full.outputs)
        of_inputs = model.input_lags[self.dead_time :].transpose(1, 0, 2).reshape(n, -1)
        outputs = select[:lags]
        for ahead in range(self.dead_time):
            y = model.theta[:, :lags] @ outputs + select[-n:]
            first = lags + m * (self.dead_time - ahead - 1)
            width = min(of_inputs.shape[1], full.states - first)
            y[:, first : first + width] += of_inputs[:, :width]
            outputs = np.vstack([y, outputs[:-n]])
        return np.vstack([outputs, select[lags : self.layout.states]])

    def target(self, setpoint: Vector) -> Target:
        weights = priorities(setpoint)
        if (key := weights.tobytes()) not in self._targets:
            self._targets[key] = free_target(self.model, self._config, weights, {})
        return self._targets[key]

    def law(self, gain: Matrix, target: Target) -> Law:
        """The gain acts on the distance from the target, whose input is fed forward."""
        n, safe = self.layout.outputs, self._config.safe_input
        steady = self.layout.steady()[: self.layout.states]
        forward = target.map[n:] / self.delivery - gain @ steady @ target.map
        whole = gain @ self.predictor
        whole[:, -n:] += forward[:, :n]
        return Law(whole, forward[:, n:-1], forward[:, -1] + safe * (1 - 1 / self.delivery))

    @property
    def noise(self) -> Noise:
        """What the observer is tuned for."""
        return self._tuning[0]

    @property
    def observer_gain(self) -> Matrix:
        return self._tuning[1]

    @property
    def covariance(self) -> Matrix:
        """The Kalman filter's, once it has settled."""
        return self._tuning[2]

    @property
    def loop(self) -> ClosedLoop | None:
        """Under the optimal gain. None for a very large plant."""
        return self._tuning[3]

    @property
    def uncertainty(self) -> float:
        """See `ClosedLoop`. A very large plant's model is taken on trust."""
        return self.loop.uncertainty if self.loop else 0.0

    @cached_property
    def is_unstable(self) -> bool:
        """Whether, left alone, the plant would double in the loop's time to recover."""
        return self.model.grows_by(0.7 / self.recovery_ticks)

    @property
    def response_ticks(self) -> int:
        """About how long it takes before an input has shown what it does."""
        memory = self.model.layout.memory
        return memory + (self.recovery_ticks - memory) // 5

    @cached_property
    def recovery_ticks(self) -> int:
        """About how long the loop takes to get over a step of the load."""
        weights = 1 / self._config.tolerance
        ticks = self.loop.recovery_ticks(weights) if self.loop else 1 / LOAD_RATE
        return int(min(4 * ticks, 1e6)) + self.model.layout.memory + 8 if ticks >= 0 else 8

    @cached_property
    def _tuning(self) -> tuple[Noise, Matrix, Matrix, ClosedLoop | None]:
        """Add noise and drift at the inputs, as much as the cost of the real noise allows.

        The data seldom show a load change before one has to be rejected. This is the integral
        action, and it also recovers the margins of the state feedback.
        """
        model, config, n = self.model, self._config, self.layout.outputs
        lags = self.layout.first_input
        exact = np.vstack([np.eye(lags, n), LOAD_RATE * np.eye(n)])
        if n > MAX_ANALYSED:
            return model.noise, exact, np.zeros((0, 0)), None
        plant = OpenLoop(model, self.problem.drop_rate)
        gain = self.law(self.gain, self.target(np.zeros(n))).gain
        if not model.smoothing:
            return model.noise, exact, np.zeros((0, 0)), ClosedLoop(plant, exact, gain)
        effect = model.input_lags.sum(axis=0) * config.effort
        shape = effect @ effect.T
        shape = shape + np.diag(0.01 * shape.diagonal())
        shape /= max((shape.diagonal() / model.innovation_variance).max(), 1e-300)
        weights = np.append(config.Q.diagonal(), config.R.diagonal())

        def tuned(level: float) -> tuple[Noise, Matrix, Matrix, ClosedLoop]:
            sensor, process, drift = model.noise
            added = 10**level * shape
            noise = Noise(
                sensor, process + added, drift + added / max(LOAD_TICKS, self.dead_time / 5) ** 2
            )
            L, P = steady_gain(model, noise)
            return noise, L, P, ClosedLoop(plant, L, gain)

        low, high = -16.0, 1.0
        best = tuned(low)
        cost = (1 + NOISE_SHARE) * weights @ best[3].variances + NOISE_COST
        for _ in range(6):
            trial = tuned(level := (low + high) / 2)
            if weights @ trial[3].variances <= cost:
                best, low = trial, level
            else:
                high = level
        return best
