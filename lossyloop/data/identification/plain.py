"""The estimator's least squares with no prefilter, on the ticks at which nothing is missing.

For a plant whose sensors are exact, that is the best fit there is, however many rows are lost.
"""

from dataclasses import replace

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft

from lossyloop.controller.estimation import identification as estimator
from lossyloop.controller.estimation.model import Model, Noise, input_columns
from lossyloop.controller.estimation.structure import MAX_DELAY, Equation, Filtered, Search
from lossyloop.core.arrays import Matrix
from lossyloop.data.identification.gaps import LogRecord
from lossyloop.theory.dynamics import standard_errors

CHANCE = 4.5  # standard deviations, which none of a few thousand correlations passes by chance
FIRST_LAG = 2.5  # the same for an error's correlation with the one before, as sensor noise makes


def plain_fit(record: LogRecord, order: int, delays: list[int]) -> Model | None:
    """With every term. None if too few ticks are complete."""
    outputs, search = list(range(record.y.shape[1])), _CompleteRows(record)
    equation = Equation(outputs, order, True, dict(enumerate(delays)), order, 1.0)
    rows, columns = search.filtered(order, 1.0).columns(equation)[0].shape
    if rows < 2 * columns:
        return None
    return estimator.least_squares(record, search, [equation], estimator.Scope())


def with_exact_sensors(model: Model, record: LogRecord) -> Model:
    variance = model.innovation_variance
    noise = Noise(record.signals.floor, np.diag(variance), np.diag(1e-12 * variance))
    return replace(model, noise=noise, smoothing=0.0)


def inputs_act(model: Model) -> bool:
    """Whether each input has an effect that is beyond doubt."""
    std = standard_errors(model, np.eye(model.layout.columns))
    return bool((abs(model.theta) > CHANCE * std)[:, input_columns(model.layout)].any((0, 1)).all())


def explains_all(model: Model, record: LogRecord) -> bool:
    """For a model with no lags: whether its inputs clearly act, and its errors are white.

    That is, no earlier error or move of an input predicts them.
    """
    n, y, u = model.layout.outputs, record.y, record.u
    if not inputs_act(model):
        return False
    errors = y[1:] - np.hstack([y, np.where(record.unknown, np.nan, u)])[:-1] @ model.theta.T
    errors = np.nan_to_num(errors - np.nanmean(errors, axis=0))
    if (errors.var(axis=0) <= record.signals.floor).all():
        return True
    moves, size = np.diff(u, axis=0, prepend=u[:1])[:-1], next_fast_len(len(y) + MAX_DELAY)
    past = np.hstack([errors, moves])
    spectra = rfft(past / (np.linalg.norm(past, axis=0) + 1e-300), size, axis=0)
    scale = np.sqrt(np.count_nonzero(errors[:, 0]))
    for i in range(n):
        scores = scale * abs(irfft(spectra[:, [i]] * spectra.conj(), size, axis=0)[: MAX_DELAY + 1])
        if max(scores[1:9, :n].max(), scores[:, n:].max()) > CHANCE or scores[1, i] > FIRST_LAG:
            return False
    return True


class _CompleteRows(Search):
    def __init__(self, record: LogRecord) -> None:
        super().__init__(record.signals, range(1))
        self._record = record

    def filtered(self, order: int, smoothing: float) -> Filtered:
        return _Unfiltered(self._record, order)


class _Unfiltered(Filtered):
    def __init__(self, record: LogRecord, order: int) -> None:
        signals = record.signals._replace(drift=np.inf, breaks=[])
        super().__init__(signals, order, 1.0)
        lost = np.pad(~record.seen, [(record.start, 0), (0, 0)])
        self._lost = Filtered(
            signals._replace(y=lost.T.astype(float), u=record.unknown.T.astype(float)), order, 1.0
        )

    def columns(self, equation: Equation) -> tuple[Matrix, Matrix]:
        z, targets = super().columns(equation)
        complete = ~np.hstack(self._lost.columns(equation))[:, len(self.transients) :].any(axis=1)
        return z[complete], targets[complete]
