"""PID loops for a fit, by Åström and Hägglund's criterion.

Each loop gets the most integral action, and so the least error under a load, that a bound on its
peak sensitivity allows. Loops that interact are then detuned together until each keeps its margins.
"""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from lossyloop.controller.laws.response import Response, polynomials
from lossyloop.core.arrays import Matrix
from lossyloop.core.encoding import Keyed
from lossyloop.theory.closed_loop import ClosedLoop, StateSpace
from lossyloop.theory.margins import Margins, Sensitivity

if TYPE_CHECKING:
    from lossyloop.data.identification.fit import Fit

# Bounds on the peaks of S and T. Integrating and unstable plants need the later ones.
PEAKS = ((1.5, 1.1), (1.6, 1.5), (2.0, 2.0), (3.0, 3.0))
BOLDER = 6.0  # how much more integral action looser bounds must allow, to be taken
Peaks = tuple[float, float]
Pairs = list[tuple[int, int]]  # of a sensor and an input
CROSSOVER = 0.1  # radians a tick, for a loop that is sampled as usual
INTERACTION = 1.3  # by this factor, closing the other loops may raise a loop's peak
NOISE_SHARE = 0.03  # of the input's range, by which the sensor's noise may move it
FILTER = 8.0  # the derivative's time over that of its filter
RATIOS = (0, 1 / 16, 1 / 8, 1 / 4)  # of the derivative's time to the integral's
DERIVATIVE = 1.5  # how much more integral action a derivative must allow, to be worth its noise
MAX_LOOPS = 8
_OMEGA = np.union1d(np.geomspace(1e-5, math.pi, 240), np.linspace(0.01, math.pi, 60))


@dataclass(frozen=True)
class TunedLoop(Keyed):
    """The keys of `[[controller.pid]]`, and the margins on the model with no drops."""

    sensor: str
    actuator: str
    kp: float
    ki: float
    kd: float
    filter_s: float
    setpoint_weight: float
    margins: Margins


class _Gains(NamedTuple):
    """Times are in ticks."""

    sensor: int
    actuator: int
    kp: float
    ti: float
    td: float


def tune(fit: "Fit") -> list[TunedLoop]:
    """Empty where no loops were found that hold the model."""
    model = fit.predictor.model
    if min(model.layout[:2]) > MAX_LOOPS:
        return []
    G = np.asarray(np.linalg.solve(*polynomials(model, np.exp(1j * _OMEGA))), complex)
    plant = StateSpace.of_arx(model.theta, model.layout)
    return next(filter(None, (_loops(fit, plant, G, pairs) for pairs in _pairings(fit, G))), [])


def _loops(fit: "Fit", plant: StateSpace, G: Response, pairs: Pairs) -> list[TunedLoop]:
    best, integral_action, tick = list[TunedLoop](), 0.0, fit.period_s or 1.0
    for peaks in PEAKS:
        found = [_best_gains(fit, plant, G[:, i, j], (i, j), peaks) for i, j in pairs]
        loops, margins = _detuned(plant, found, INTERACTION * peaks[0], tick)
        action = math.prod(abs(gains.kp) / gains.ti for gains in loops) ** (1 / len(pairs))
        if loops and action > BOLDER * integral_action:
            weight, integral_action = 1.0 if peaks == PEAKS[0] else 0.5, action
            best = [
                TunedLoop(
                    fit.states[i], fit.inputs[j], kp, kp / (ti * tick), kp * td * tick + 0.0,
                    td * tick / FILTER, weight, margins[j],
                )
                for i, j, kp, ti, td in loops
            ]  # fmt: skip
        elif best:
            break
    return best


def _detuned(
    plant: StateSpace, found: list[_Gains | None], peak: float, tick: float
) -> tuple[list[_Gains], list[Margins]]:
    """By the least common factor that keeps every loop's sensitivity within `peak`."""
    for slower in (1.4**k for k in range(8 if len(found) > 1 else 1) if all(found)):
        loops = [
            gains._replace(kp=gains.kp / slower, ti=gains.ti * slower) for gains in found if gains
        ]
        margins = Sensitivity(_closed(plant, loops)).margins(tick)
        if max(each.peak_sensitivity or math.inf for each in margins) <= peak:
            return loops, margins
    return [], []


def _pairings(fit: "Fit", G: Response) -> list[Pairs]:
    """By the relative gain array: where loops cross over, and then where they come to rest.

    The second is less sure, above all if the plant integrates, but the first may not be stable.
    """
    n, found = len(fit.states), list[Pairs]()
    for omega in (CROSSOVER, 1 / fit.predictor.model.samples):
        scaled = G[np.searchsorted(_OMEGA, omega)] * fit.spread[n:] / fit.spread[:n, None]
        relative = (scaled * np.linalg.pinv(scaled).T).real
        best = zip(*linear_sum_assignment(np.abs(np.log(relative.clip(1e-9)))), strict=True)
        if (pairs := [(int(i), int(j)) for i, j in best if scaled[i, j]]) and pairs not in found:
            found.append(pairs)
    return found


def _best_gains(
    fit: "Fit", plant: StateSpace, G: Response, pair: tuple[int, int], peaks: Peaks
) -> _Gains | None:
    """By a search over a grid, with S and T bounded even if the link adds half a tick of delay."""
    (i, j), z = pair, np.exp(1j * _OMEGA)
    ti, ratio = (grid.reshape(-1, 1) for grid in np.meshgrid(2 * 1.5 ** np.arange(22), RATIOS))
    td, move = ti * ratio, 1 - 1 / z
    shapes = G / np.sqrt(z) * (1 + 1 / ti / (z - 1) + td * move / (1 + td / FILTER * move))
    # Neither the noise nor a swing like those in the log may drive the input far out of its range.
    noise = fit.noise_std[i] * (1 + td / (1 + td / FILTER))
    largest = (fit.input_max - fit.input_min)[j] * np.minimum(
        NOISE_SHARE / noise, 1 / fit.spread[i]
    )
    kp = (peaks[0] / PEAKS[0][0]) ** 4 * largest * 1.15 ** -np.arange(70)
    candidates = []
    for sign in (1, -1):
        allowed = _within_bound(sign * shapes, kp, peaks)
        # A gain cannot change the loop's stability without passing the bound: try each range's top.
        for k, top in np.argwhere(allowed & ~np.pad(allowed, [(0, 0), (1, 0)])[:, :-1]):
            gains = _Gains(i, j, *map(float, (sign * kp[k, top], ti[k, 0], td[k, 0])))
            candidates.append((abs(gains.kp) / gains.ti / (DERIVATIVE if gains.td else 1), gains))
    for _, gains in sorted(candidates, reverse=True):
        loop = _closed(plant, [gains])
        if np.abs(np.linalg.eigvals(loop.A + loop.B @ loop.K)).max() < 1:
            return gains
    return None


def _within_bound(L: Response, gains: Matrix, peaks: Peaks) -> NDArray[np.bool_]:
    """For each row of L and each of its gains k: whether S and T stay within their `peaks`."""
    k, real, square = gains[:, :, None], L.real[:, None], (np.abs(L) ** 2)[:, None]
    size = k * k * square
    least = np.maximum(peaks[0] ** -2, size / peaks[1] ** 2)  # of |1 + kL|²
    return np.asarray((1 + 2 * k * real + size >= least).all(axis=2))


def _closed(plant: StateSpace, loops: list[_Gains]) -> ClosedLoop:
    """The state is the plant's, and then each loop's integral and its filtered measurement."""
    (size, m), count = plant.B.shape, len(loops)
    A, K = np.eye(size + 2 * count), np.zeros((m, size + 2 * count))
    A[:size, :size] = plant.A
    for index, (i, j, kp, ti, td) in enumerate(loops):
        integral, filtered = size + 2 * index, size + 2 * index + 1
        rate = 1 / (1 + td / FILTER)
        A[integral, :size] = -kp / ti * plant.C[i]
        A[filtered, :size], A[filtered, filtered] = rate * plant.C[i], 1 - rate
        K[j, :size] = -kp * (1 + td * rate) * plant.C[i]
        K[j, integral], K[j, filtered] = 1.0, kp * td * rate
    B = np.pad(plant.B, [(0, 2 * count), (0, 0)])
    return ClosedLoop(A, B, B, K)
