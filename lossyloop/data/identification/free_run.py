"""Models that are fitted by their free run, for a log that was made in open loop.

Their poles are found by a subspace method, Verhaegen's PO-MOESP. Given those, the free run is
linear in the inputs' coefficients, the offset and the first state, so least squares finds them.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lossyloop.controller.estimation.model import Model
from lossyloop.core.arrays import Matrix, Vector
from lossyloop.core.jit import kernel
from lossyloop.data.identification.gaps import LogRecord

HORIZON = 12  # ticks of the past and of the future, between which the state stands
ORDERS = (1, 2, 3, 4, 6, 8)  # lags of each output
MAX_STATES = 12
ITERATIONS = 4


class FreeRun(NamedTuple):
    A: Matrix  # outputs × (lags × outputs)
    B: Matrix  # outputs × (inputs × taps), from each input's dead time on
    delays: list[int]
    load: Vector  # measured from the record's rest
    errors: Matrix  # in units of each output's spread; 0 where there is no reading

    def misfit(self, negligible: float = 1e-9) -> float:
        """The logarithm of the error's variance, in the mean over the outputs."""
        variances = np.mean(self.errors**2, axis=0) + negligible**2
        return float(np.log(np.fmin(variances, 10)).mean())  # One runaway is as bad as another.

    @property
    def chance(self) -> float:
        """By how much a needless term lowers `misfit`: more, where the error wanders slowly."""
        power = abs(np.fft.rfft(self.errors, axis=0)) ** 2
        return float(np.nan_to_num(np.mean((power**2).sum(axis=0) / power.sum(axis=0) ** 2)) / 4)


class FreeRuns:
    """Of one record, with one dead time for each input."""

    def __init__(self, record: LogRecord, delays: list[int]) -> None:
        y, self._record, self._delays = record.signals.y.T[record.start :], record, delays
        self._unit = y.std(axis=0) + np.sqrt(record.signals.floor)
        self._y = y / self._unit
        self._u = np.column_stack([*map(_delayed, record.u.T, delays)])[record.start :]

    def of_model(self, model: Model) -> FreeRun:
        """As it is, but for the offset and the first state."""
        layout, theta = model.layout, model.theta
        A = theta[:, : layout.first_input]
        drive = _delayed(self._record.drive(layout, theta), 1) / self._unit
        _respond(A * self._ratio(A), drive[:, :, None])
        return self._fit(A, self._y - drive, [])

    def fitted(self) -> Iterator[FreeRun]:
        """One of each order, lowest first."""
        for poles in _poles(self._y, self._u / (self._u.std(axis=0) + 1e-300)):
            yield self._fit(poles / self._ratio(poles), self._y, self._inputs(poles))

    def refined(self, A: Matrix) -> FreeRun:
        """With these poles moved by the Gauss-Newton method, while that gains more than chance."""
        (n, size), inputs = A.shape, self._inputs(A)
        run = self._fit(A, self._y, inputs)
        for _ in range(ITERATIONS):
            # A change in A acts as the free run's own past would, as a further input.
            free = (self._y - run.errors) * self._unit
            past = [_delayed(each, 1 + lag) for lag in range(size // n) for each in free.T]
            A = run.A + self._fit(run.A, self._y, past + inputs).B[:, :size]
            better = self._fit(A, self._y, inputs) if _is_stable(A) else run
            if not better.misfit() < run.misfit() - 4 * size * run.chance:
                break
            run = better
        return run

    def _inputs(self, A: Matrix) -> list[Vector]:
        taps = range(max(A.shape[1] // len(A), 2))
        return [_delayed(each, 1 + tap) for each in self._u.T for tap in taps]

    def _ratio(self, A: Matrix) -> Matrix:
        """Takes A from the log's units to those of each output's spread."""
        return np.outer(1 / self._unit, np.tile(self._unit, A.shape[1] // len(A)))

    def _fit(self, A: Matrix, y: Matrix, inputs: list[Vector]) -> FreeRun:
        record, (ticks, n) = self._record, y.shape
        kicks = [  # These set the state at the start, and after each pause.
            np.arange(ticks) == max(tick - record.start, 0) + lag
            for tick in (0, *record.pauses)
            for lag in range(A.shape[1] // n)
        ]
        signals = np.array([np.ones(ticks), *inputs, *kicks]).T
        z = np.zeros((ticks, n, n, signals.shape[1]))
        z[:, range(n), range(n)] = signals[:, None]
        _respond(A * self._ratio(A), z := z.reshape(ticks, n, -1))
        z[~record.seen] = 0.0
        z, y = z.reshape(ticks * n, -1), np.where(record.seen, y, 0.0)
        weights = np.linalg.solve(_ridged(z.T @ z, 1e-12), z.T @ y.ravel())
        errors = y - (z @ weights).reshape(ticks, n)
        weights = weights.reshape(n, -1) * self._unit[:, None]
        return FreeRun(A, weights[:, 1 : 1 + len(inputs)], self._delays, weights[:, 0], errors)


def _is_stable(A: Matrix) -> bool:
    companion = np.vstack([A, np.eye(A.shape[1] - len(A), A.shape[1])])
    return bool(np.isfinite(A).all() and abs(np.linalg.eigvals(companion)).max() <= 1)


def _poles(y: Matrix, u: Matrix) -> Iterator[Matrix]:
    """A stable A of each order."""
    (ticks, n), m = y.shape, u.shape[1]
    if (horizon := min(HORIZON, ticks // (4 * (n + m)))) < 2:
        return
    of_y, of_u = (sliding_window_view(s - s.mean(0), 2 * horizon, 0).mT for s in (y, u))
    blocks = of_u[:, horizon:], of_u[:, :horizon], of_y
    z = np.hstack([np.ones((len(of_y), 1)), *(each.reshape(len(each), -1) for each in blocks)])
    # What the past says of the future outputs, beyond what the future inputs do.
    factor = np.linalg.cholesky(_ridged(z.T @ z, 1e-9))
    shared = factor[-horizon * n :, 1 + horizon * m : -horizon * n]
    observability = np.linalg.svd(shared, full_matrices=False)[0]
    for order in ORDERS:
        if order >= horizon or (order > 2 and order * n > MAX_STATES):
            return
        basis = observability[:, : order * n]
        poles, modes = np.linalg.eig(np.linalg.lstsq(basis[:-n], basis[n:])[0])
        poles = poles / np.maximum(abs(poles), 1) ** 2
        lags = np.vstack([basis[:n] @ modes * poles**k for k in range(order, -1, -1)])
        yield np.linalg.lstsq(lags[n:].T, lags[:n].T)[0].T.real


def _ridged(gram: Matrix, share: float) -> Matrix:
    return np.asarray(gram + np.diag(share * gram.diagonal() + 1e-100))


def _delayed(signal: Matrix, ticks: int) -> Matrix:
    moved = np.zeros(signal.shape)
    moved[ticks:] = signal[: max(len(signal) - ticks, 0)]
    return moved


@kernel
def _respond(A: Matrix, y: Matrix) -> None:
    """y[t] += A (y[t − 1], y[t − 2], …), for ticks × outputs × any number of runs."""
    n = len(A)
    for t in range(1, len(y)):
        for i in range(n):
            for lag in range(min(A.shape[1] // n, t)):
                for k in range(n):
                    weight = A[i, lag * n + k]
                    for run in range(y.shape[2]):
                        total = y[t, i, run] + weight * y[t - 1 - lag, k, run]
                        y[t, i, run] = total if abs(total) > 1e-100 else 0.0  # no slow subnormals
