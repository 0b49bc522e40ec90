"""Builds the limit filter's quadratic programme from a law and its model."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lossyloop.controller.laws.limit_margins import likely_run, model_error, noise_spread
from lossyloop.controller.laws.limits import Limits
from lossyloop.controller.laws.prediction import Prediction, convolve, thinned
from lossyloop.core.actuators import Actuators
from lossyloop.core.arrays import Matrix, Vector

MOVES = 20  # the ticks at which a correction is free; between them it is interpolated
CHECKS = 24  # the ticks at which an output is checked
TRIP_SIGMAS, SOFT_SIGMAS = 5.0, 3.0  # the margins, in standard deviations
MAX_STRETCH = 4.0  # the most that is added to a predicted change, as a multiple of it
WIDEST_MARGIN = 0.25  # of the distance between a sensor's two limits
RELUCTANCE = 1e3  # how much more a reluctant filter weighs the correction of this tick
# A limit that cannot be kept is a spring. These are the compliances: inputs give way last.
SOFT_GIVE, TRIP_GIVE, INPUT_GIVE = 1e-5, 1e-7, 1e-9


class Rows(NamedTuple):
    """low ≤ matrix @ (p, v) ≤ high. Passing a bound by s adds s² / give to the cost."""

    matrix: Matrix
    low: Vector
    high: Vector
    give: Vector


class Programme(NamedTuple):
    """Minimise v'v within the `rows`.

    The parameters p are (the state estimate, the setpoint, 1, the last input, the wanted input).
    The variables v are the corrections at the `knots`, scaled so that v'v is what they cost.
    """

    rows: Rows
    plan: Matrix  # the commands from this tick on are plan @ (p, v)
    knots: NDArray[np.intp]
    scaling: Matrix  # from the corrections to v
    allowed: Matrix  # rows: the lowest and highest steady value of each output


def build_programme(
    loop: Prediction, limits: Limits, actuators: Actuators, chain: tuple[float, float],
    lookahead: int = 0, covariances: Matrix | None = None, reluctant: bool = False,
) -> Programme:  # fmt: skip
    """`chain` is the chance of a drop after a delivery and after a drop.

    A `reluctant` filter changes this tick's input only if the later ones cannot keep the limits.
    """
    holds, first_weight = actuators.on_drop == "hold", RELUCTANCE if reluctant else 1.0
    forecast = _Forecast(loop, holds, likely_run(*chain), lookahead, first_weight)
    bands = _bands(loop, limits, forecast.last, reluctant)
    groups = [
        *_input_rows(forecast, actuators, limits.move),
        *_output_rows(forecast, limits, bands, covariances),
    ]
    allowed = np.array(
        [np.maximum(*(b.low[-1] for b in bands)), np.minimum(*(b.high[-1] for b in bands))]
    )
    empty = Rows(np.zeros((0, forecast.width)), *np.zeros((3, 0)))
    rows = Rows(*map(np.concatenate, zip(empty, *groups, strict=True)))
    ahead = np.minimum(np.arange(lookahead + 1), forecast.last)
    plan = forecast.signals(ahead)[0][:, len(loop.law.C) :]
    return Programme(rows, plan, forecast.knots, forecast.scaling, allowed)


class _Forecast:
    """The signals as linear maps of (p, v), if the commands arrive and if a run of them is lost."""

    def __init__(
        self, loop: Prediction, holds: bool, run: int, lookahead: int, first_weight: float
    ) -> None:
        self.loop, (_, self._m, self._known) = loop, loop.free[:, len(loop.law.C) :].shape
        self.last = min(max(2 * loop.settling_ticks, 2 * MOVES), len(loop.free) - 1)
        self.knots = thinned(0, max(loop.settling_ticks, MOVES - 1), MOVES)
        # Each knot has a hat function. The last one stays, to move the steady state.
        ticks = np.arange(self.last + 1)
        self._hats = np.array([np.interp(ticks, self.knots, e) for e in np.eye(len(self.knots))]).T
        overlap = self._hats.T @ self._hats
        overlap[0, 0] *= first_weight
        self.scaling = np.linalg.cholesky(np.kron(overlap, loop.H)).T
        self._unscaling = np.linalg.inv(self.scaling)
        self.parameters = self._known + 2 * self._m
        self.width = self.parameters + len(self.scaling)
        self.last_input = np.eye(self._m, self.width, self._known)
        run = min(run, self.last)
        arrivals = [run, lookahead] if lookahead < run else [run]
        self._departures = [self._departure(run, arrive, holds) for arrive in arrivals]

    def signals(self, ticks: NDArray[np.intp]) -> list[Matrix]:
        """ticks × signals × columns, for each case."""
        mean = self._mean(ticks)
        lags = ticks[:, None] - np.arange(len(self._departures[0]))
        response = self.loop.by_applied[np.maximum(lags, 0)]
        return [mean + np.tensordot(response, d, ((1, 3), (0, 1))) for d in self._departures]

    def _mean(self, ticks: NDArray[np.intp]) -> Matrix:
        loop, m = self.loop, self._m
        by_knots = convolve(loop.forced, self._hats, ticks).swapaxes(2, 3)
        by_knots = by_knots.reshape(*by_knots.shape[:2], -1)
        # Whatever the wanted input differs from the law's by is a correction for one tick.
        by_wanted = loop.forced[ticks]
        free = loop.free[ticks] - by_wanted @ loop.free[0, -m:]
        return np.concatenate([free, 0 * by_wanted, by_wanted, by_knots @ self._unscaling], axis=2)

    def _departure(self, run: int, last_arrival: int, holds: bool) -> Matrix:
        """The applied inputs less their mean, up to tick `run`, if the later commands are lost."""
        loop, m = self.loop, self._m
        commands = self._mean(np.arange(run + 1))[:, -m:]
        departure = np.zeros_like(commands)
        applied = safe = np.outer(loop.safe, np.eye(1, self.width, self._known - 1))
        for j, command in enumerate(commands):
            applied = command if j <= last_arrival else applied if holds else safe
            departure[j] = applied - safe - loop.delivery * (command - safe)
            commands[j + 1 :] += loop.by_applied[1 : run + 1 - j, -m:] @ departure[j]
        return departure


def _input_rows(forecast: _Forecast, actuators: Actuators, move: Vector) -> Iterator[Rows]:
    # Only at the knots: past the last, a saturated plant needs a correction that goes on changing.
    ticks, m = forecast.knots, len(move)
    commands = forecast.signals(ticks)[0][:, -m:]
    for i, (low, high) in enumerate(zip(actuators.input_min, actuators.input_max, strict=True)):
        yield from _rows(forecast, commands[:, i], low, high, INPUT_GIVE)
    if np.isfinite(move).any():
        before = forecast.signals(ticks[1:] - 1)[0][:, -m:]
        moves = commands - np.concatenate([forecast.last_input[None], before])
        for i, most in enumerate(move):
            yield from _rows(forecast, moves[:, i], -most, most, INPUT_GIVE)


class _Band(NamedTuple):
    """One kind of limit, drawn in by the noise that adds up until each tick: ticks × outputs."""

    low: Matrix
    high: Matrix
    sigmas: float
    give: float


def _bands(loop: Prediction, limits: Limits, last: int, reluctant: bool) -> list[_Band]:
    spread = noise_spread(loop)[: last + 1]
    if reluctant:  # Such a model's innovations are mostly its own error, which does not add up so.
        spread = np.minimum(spread, spread[1])

    def band(low: Vector, high: Vector, sigmas: float, give: float) -> _Band:
        margin = np.minimum(sigmas * spread, WIDEST_MARGIN * (high - low))
        return _Band(low + margin, high - margin, sigmas, give)

    return [
        band(limits.state_min, limits.state_max, TRIP_SIGMAS, TRIP_GIVE),
        band(limits.soft_min, limits.soft_max, SOFT_SIGMAS, SOFT_GIVE),
    ]


def _output_rows(
    forecast: _Forecast, limits: Limits, bands: list[_Band], covariances: Matrix | None
) -> Iterator[Rows]:
    loop, error = forecast.loop, np.zeros(len(limits.state_min))
    if covariances is not None and limits.of_outputs.any():
        error = model_error(loop, covariances, thinned(1, forecast.last, 8))
    now = forecast.signals(np.zeros(1, np.intp))[0][0]
    for i in np.flatnonzero(limits.of_outputs):
        dead_time = int(loop.forced[:, i].any(axis=1).argmax())
        ticks = thinned(max(dead_time, 1), forecast.last, CHECKS)
        cases = forecast.signals(ticks)
        outputs, ticks = np.concatenate([case[:, i] for case in cases]), np.tile(ticks, len(cases))
        for low, high, sigmas, give in bands:
            # The model's error grows with the distance that it predicts, so that is exaggerated.
            stretched = outputs + min(sigmas * error[i], MAX_STRETCH) * (outputs - now[i])
            yield from _rows(forecast, stretched, low[ticks, i], high[ticks, i], give)


def _rows(
    forecast: _Forecast, matrix: Matrix, low: Vector | float, high: Vector | float, give: float
) -> Iterator[Rows]:
    """One signal's rows, in units of what a correction of unit cost can do to it at most."""
    scale = np.linalg.norm(matrix[:, forecast.parameters :], axis=1).max()
    if scale > 0 and np.isfinite(np.append(low, high)).any():
        ones = np.ones(len(matrix))
        yield Rows(matrix / scale, ones * low / scale, ones * high / scale, ones * give)
