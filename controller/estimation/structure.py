"""The search for a model's structure: its order, and each input's dead time.

Each candidate is a linear regression on signals that have passed through the same band-pass
filter (the state-variable filter method). The filter takes out sensor noise and drifting loads,
and its time constant is searched too, so that the sampling rate does not matter. Candidates are
compared by the Bayesian information criterion.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from lossyloop.core.arrays import Matrix, Vector
from lossyloop.core.jit import kernel

MAX_DELAY = 200  # ticks
DRIFT = 8.0  # the filter takes for a load whatever is this many times slower than itself
SIGNIFICANT = 10.0  # by how much an input must lower the criterion, before it counts as acting


class Equation(NamedTuple):
    """The structure that some of the outputs share."""

    outputs: list[int]
    order: int  # lags of the outputs
    coupled: bool  # whether other outputs enter
    delays: dict[int, int]  # for each input that acts
    taps: int  # lags of each input, from its dead time on
    smoothing: float  # the filter's time constant in ticks
    criterion: float = math.inf


class Signals(NamedTuple):
    """A record with no gaps, as deviations from a rest before its first tick."""

    y: Matrix  # outputs × ticks
    u: Matrix  # inputs × ticks: applied after the y of the same tick
    start: int  # earlier ticks only supply past inputs
    floor: Vector  # the least variance of each output's noise: that of its rounding
    weight: float  # the share of readings that are real, and not interpolated
    breaks: list[int]  # ticks from `start` at which the load may have jumped
    drift: float = DRIFT


class Filtered:
    """The signals through (1 − q⁻¹) / (1 − μq⁻¹)(1 − λq⁻¹)^order, and regressions on them."""

    def __init__(self, signals: Signals, order: int, smoothing: float) -> None:
        y, u, start, self.floor, self._weight, breaks, drift = signals
        self.order, self.smoothing, n = order, smoothing, len(y)
        self._pad, self.ticks = MAX_DELAY + order + 2, y.shape[1] - start - 1
        series = np.zeros((n + len(u) + 1, self._pad + self.ticks + 1))
        series[:n, self._pad :] = y[:, start:]
        series[n:-1, max(self._pad - start, 0) :] = u[:, max(start - self._pad, 0) :]
        series[-1, self._pad + 1 :] = 1.0
        _band_pass(series, 1 - 1 / smoothing, 1 - 1 / (drift * smoothing), order)
        self._y, self._u = series[:n], series[n:-1]
        # These absorb the state and the load, which are unknown at the start and after a break.
        step = np.append(np.zeros(self.ticks + order), series[-1, self._pad + 1 :])
        lags = {tick + lag for tick in (0, *breaks) for lag in range(order + 1)}
        self.transients = [
            step[self.ticks + order - lag :][: self.ticks]
            for lag in sorted(lags)
            if lag < self.ticks
        ]

    def _lagged(self, series: Vector, lag: int) -> Vector:
        return series[self._pad - lag : self._pad - lag + self.ticks]

    def columns(self, equation: Equation) -> tuple[Matrix, Matrix]:
        """The regressors (transients, outputs by lag, inputs by input) and the targets."""
        sources = range(len(self._y)) if equation.coupled else equation.outputs
        z = self.transients + [
            self._lagged(self._y[i], lag) for lag in range(self.order) for i in sources
        ]
        for j, delay in equation.delays.items():
            z += [self._lagged(self._u[j], delay + tap) for tap in range(equation.taps)]
        return np.array(z).T, self._y[equation.outputs, self._pad + 1 :].T

    def criterion(self, outputs: list[int], squares: Matrix, parameters: int) -> Vector:
        """For sums of squared residuals with an entry for each output on the last axis."""
        count = self.ticks * self._weight
        if (freedom := count - parameters) < 2:
            return np.full(squares.shape[:-1], math.inf)
        variance = np.maximum(squares * self._weight / freedom, self.floor[outputs])
        price = (math.log(count) + 2 * parameters / freedom) * parameters * len(outputs)
        return np.array((count - 2) * np.log(variance).sum(axis=-1) + price)

    def project(self, equation: Equation) -> tuple[Matrix, Matrix]:
        """An orthonormal basis of the regressors, and the residuals."""
        z, targets = self.columns(equation)
        basis = np.linalg.qr(z)[0]
        return basis, targets - basis @ (basis.T @ targets)

    def scored(self, equation: Equation) -> Equation:
        basis, residuals = self.project(equation)
        criterion = self.criterion(equation.outputs, (residuals**2).sum(axis=0), basis.shape[1])
        price = sum(self._delay_price(delay) for delay in equation.delays.values())
        return equation._replace(criterion=float(criterion + price), smoothing=self.smoothing)

    def scan(self, equation: Equation, j: int, delays: range) -> tuple[Equation, Equation]:
        """The equation without input j, and with it at the best of these dead times."""
        others = {k: delay for k, delay in equation.delays.items() if k != j}
        without = equation._replace(delays=others, smoothing=self.smoothing)
        (basis, residuals), taps = self.project(without), equation.taps
        squares, (count, known) = (residuals**2).sum(axis=0), basis.shape
        price = sum(self._delay_price(delay) for delay in others.values())
        score = float(self.criterion(equation.outputs, squares, known) + price)
        last = delays[-1] + taps - 1
        span = self._u[j, self._pad - last : self._pad - delays[0] + count]
        products = np.array([np.correlate(span, c) for c in (*basis.T, *residuals.T)])[:, ::-1]
        # For each dead time: the Gram matrix of its taps, less what the other regressors explain.
        index = np.arange(len(delays))[:, None] + np.arange(taps)
        shared, cross = products[:known].T[index], products[known:].T[index]
        gram = -shared @ shared.transpose(0, 2, 1)
        for gap in range(taps):
            sums = np.append(0.0, np.cumsum(span[gap:] * span[: len(span) - gap]))
            by_lag = (sums[count:] - sums[: len(sums) - count])[::-1] * (1 + 1e-11 * (gap == 0))
            for tap in range(taps - gap):
                gram[:, tap, tap + gap] += by_lag[tap : tap + len(delays)]
                gram[:, tap + gap, tap] = gram[:, tap, tap + gap]
        gram += np.eye(taps) * (1e-13 * (span @ span) + 1e-300)
        left = squares - (cross * np.linalg.solve(gram, cross)).sum(axis=1)
        scores = self.criterion(equation.outputs, left, known + taps) + price
        scores = np.nan_to_num(scores + self._delay_price(np.array(delays)), nan=math.inf)
        best = int(scores.argmin())
        found = without._replace(delays=others | {j: delays[best]}, criterion=float(scores[best]))
        return without._replace(criterion=score), found

    def _delay_price(self, delay: Vector | int) -> Vector:
        """Some long dead time will always fit a nonlinearity a little. It must do clearly more."""
        return (4 + min(self.ticks, 400) / 25) * np.log1p(delay)


@kernel
def _band_pass(series: Matrix, pole: float, slow_pole: float, order: int) -> None:
    for row in series:
        before, out = 0.0, 0.0
        for t in range(len(row)):
            out = slow_pole * out + row[t] - before
            before, row[t] = row[t], out
        for _ in range(order):
            for t in range(1, len(row)):
                row[t] += pole * row[t - 1]


class Search:
    """The best equation of each order, for each group of outputs."""

    def __init__(self, signals: Signals, delays: range) -> None:
        n, self._inputs = len(signals.y), range(len(signals.u))
        self._signals, self._delays = signals, delays
        self._filtered: dict[tuple[int, float], Filtered] = {}
        # A few outputs each get dead times of their own. Many are a measured state, and share them.
        self.groups = [[i] for i in range(n)] if n <= 3 else [list(range(n))]
        self._without = np.full((len(self.groups), len(self._inputs)), math.inf)
        self._with = self._without.copy()

    def filtered(self, order: int, smoothing: float) -> Filtered:
        if (order, smoothing) not in self._filtered:
            self._filtered[order, smoothing] = Filtered(self._signals, order, smoothing)
        return self._filtered[order, smoothing]

    def best(self, order: int) -> list[Equation]:
        return [self._best(group, order) for group in range(len(self.groups))]

    def _best(self, group: int, order: int) -> Equation:
        outputs, ticks = self.groups[group], self._signals.y.shape[1] - self._signals.start
        best = trial = Equation(outputs, order, len(outputs) > 1, {}, order, 1.0)
        smoothing, misses = 1.0, 0
        while misses < 2 and smoothing <= max(ticks / 8, 1):
            trial = self._improved(group, trial._replace(smoothing=smoothing))
            best, misses = (trial, 0) if trial.criterion < best.criterion else (best, misses + 1)
            smoothing *= 3
        # Another tap suits a dead time that is not a whole number of ticks; fewer, a lack of zeros.
        for _ in range(2 if best.delays else 0):
            start, others = (
                best,
                [best._replace(taps=taps) for taps in (best.taps - 1, best.taps + 1)],
            )
            others += [best._replace(smoothing=best.smoothing * step) for step in (0.6, 1.7)]
            for trial in others:
                if 0 < trial.taps <= order + 1 and trial.smoothing >= 1:
                    trial = self._improved(group, trial, near=True)
                    best = min(best, trial, key=lambda equation: equation.criterion)
            if best is start:
                break
        return best

    def _improved(self, group: int, equation: Equation, near: bool = False) -> Equation:
        """One round of coordinate descent: each input's dead time, and then the coupling."""
        data = self.filtered(equation.order, equation.smoothing)
        first = self._delays[0]
        last = max(min(self._delays[-1], self._signals.start + data.ticks - 3), first)
        for j in list(equation.delays) if near else self._inputs:
            delays = range(first, last + 1)
            if near:
                delays = range(
                    max(equation.delays[j] - 2, first), min(equation.delays[j] + 1, last) + 1
                )
            without, found = data.scan(equation, j, delays)
            self._without[group, j] = min(self._without[group, j], without.criterion)
            self._with[group, j] = min(self._with[group, j], found.criterion)
            equation = found if found.criterion < without.criterion else without
        if len(self.groups) > 1 and not near:
            other = data.scored(equation._replace(coupled=not equation.coupled))
            equation = min(equation, other, key=lambda equation: equation.criterion)
        return equation

    def pruned(self, equations: list[Equation], shown: Mapping[int, int]) -> list[Equation]:
        """Without the inputs whose effect, in every structure so far, could have been chance.

        One that has `shown` its effect before is kept, at that dead time, if any other acts.
        """
        with np.errstate(invalid="ignore"):
            evidence = (self._without - self._with) / (1 + 12 / self._signals.y.shape[1])
        acts = (evidence > SIGNIFICANT).any(axis=0) & (evidence > SIGNIFICANT / 2)
        found = [{j: d for j, d in e.delays.items() if acts[g, j]} for g, e in enumerate(equations)]
        # An input that acts on one output may act weakly on the others that move. To fit that as
        # zero would bias the rest, and would hide how unsure it is.
        first = {j: min(d[j] for d in found if j in d) for delays in found for j in delays}
        first = {**shown, **first} if first else first
        return [
            equation._replace(delays=first | delays if delays or equation.coupled else delays)
            for equation, delays in zip(equations, found, strict=True)
        ]
