"""The controller's estimator, on a log, whose past and whose changes of load are unknown."""

import numpy as np

from lossyloop.controller.estimation import identification as estimator
from lossyloop.controller.estimation.model import Model
from lossyloop.controller.estimation.structure import MAX_DELAY
from lossyloop.core.arrays import Matrix
from lossyloop.data.identification.feedback import is_closed_loop
from lossyloop.data.identification.gaps import LogRecord
from lossyloop.data.identification.plain import plain_fit, with_exact_sensors

HORIZON = 6  # ticks; under feedback, the inputs of a longer prediction give its answer away
TIE = 0.02  # a difference in `surprise` that means nothing
SETTLING = 6  # ticks in which the filter finds the state
JUMP = 15.0  # the cumulative sum of innovations, in standard deviations, that shows a new load


def estimate(y: Matrix, u: Matrix) -> Model | None:
    """None where no input has shown an effect."""
    scope = estimator.Scope(delays=range(min(len(y) // 4, MAX_DELAY) + 1))
    record = LogRecord(y, u)
    model = estimator.identify(record, scope, HORIZON)
    if jumps := _load_jumps(model, record) if model else []:
        record = LogRecord(y, u, jumps=jumps)
        model = estimator.identify(record, scope, HORIZON)
    # A log that starts at rest may start as the rig is switched on, and so show the dead time.
    off = np.clip(0.0, np.nanmin(u, axis=0), np.nanmax(u, axis=0))
    rests = (np.ptp(record.signals.y[:, :4], axis=1) < 0.02 * record.size).all()
    moves = np.sum(np.diff(record.u, axis=0) ** 2, axis=0)
    if rests and ((off - record.rest[1]) ** 2 > 0.01 * moves).any():  # Else later moves show it.
        rival = estimator.identify(LogRecord(y, u, before=off, jumps=jumps), scope, HORIZON)
        model = _likelier(record, model, rival)
    if model and (start := _start(model)):
        record = LogRecord(y, u, start, jumps=jumps)
        model = estimator.identify(record, scope, HORIZON)
    if model is None:  # A single slow step can pass for a drifting load.
        record.signals = record.signals._replace(drift=len(y))
        model = estimator.identify(record, scope, HORIZON)
    return model and _simplest(model, record, scope)


def record_for(model: Model, y: Matrix, u: Matrix) -> LogRecord:
    record = LogRecord(y, u, start := _start(model))
    jumps = [start + tick for tick in _load_jumps(model, record)]
    return LogRecord(y, u, start, jumps=jumps) if jumps else record


def _start(model: Model) -> int:
    """Until the first logged input acts, unknown ones do."""
    return max(model.delays) if max(model.delays) > 2 else 0


def refitted(model: Model, record: LogRecord) -> Model:
    """A model of the same form, on a longer record."""
    if model.smoothing:
        return refined(model, record) or model
    plain = plain_fit(record, model.layout.history + 1, model.delays)
    return _likelier(record, plain and with_exact_sensors(plain, record), model) or model


def _likelier(record: LogRecord, model: Model | None, rival: Model | None) -> Model | None:
    if model and rival:
        return rival if surprise(rival, record) < surprise(model, record) - TIE else model
    return model or rival


def refined(model: Model, record: LogRecord) -> Model | None:
    """By prediction error. None if the model is too large for that, or the record too poor."""
    if sum(len(row.columns) for row in model.rows) > estimator.MAX_PARAMETERS:
        return None
    record.doubt_inputs(model)
    return estimator.refine(record, model)


def _load_jumps(model: Model, record: LogRecord) -> list[int]:
    """The onset of the largest burst of innovations, by Page's CUSUM, unless an input caused it."""
    errors, variances, _ = record.filtered(model)
    z = errors / np.sqrt(variances)
    z /= np.maximum(1.48 * np.median(np.abs(z), axis=0), 1)
    sums = np.cumsum(np.hstack([z, -z]) - 1, axis=0)
    rises = sums - np.minimum.accumulate(sums)
    peak, column = np.unravel_index(rises.argmax(), rises.shape)
    onset = int(sums[: peak + 1, column].argmin())
    moves = np.abs(np.diff(record.u, axis=0, prepend=0))
    lately = moves[max(onset - max(model.delays) - 4, 0) : onset + 1]
    is_caused = (lately.max(axis=0) > 0.2 * moves.max(axis=0)).any()
    return [onset] if rises[peak, column] > JUMP and onset > SETTLING and not is_caused else []


def _simplest(model: Model, record: LogRecord, scope: estimator.Scope) -> Model:
    """A plain fit, if it predicts as well. Missing inputs mislead the search, but not that."""
    has_gaps = bool(record.unknown.any())
    model = (has_gaps and refined(model, record)) or model
    # Under feedback a model of too low an order predicts well, by learning the loop.
    price = 0.0 if is_closed_loop(model, record) else estimator.PARSIMONY
    best, least = model, surprise(model, record) + price * model.layout.history + TIE
    for order in range(1 if price else model.layout.history + 1, 2 + has_gaps):
        plain = plain_fit(record, order, model.delays)
        candidates = [plain and with_exact_sensors(plain, record)]
        if price and order <= best.layout.history:
            start = plain or estimator.identify(record, scope._replace(orders=range(1, order + 1)))
            candidates.append(start and refined(start, record))
        for candidate in filter(None, candidates):
            if (found := surprise(candidate, record) + price * (order - 1)) < least:
                best, least = candidate, found - TIE
    return best


def surprise(model: Model, record: LogRecord) -> float:
    """−2 log likelihood of a reading, with each output's scale at its best."""
    errors, variances = (each[SETTLING:] for each in record.filtered(model)[:2])
    seen = record.seen[SETTLING:]
    scales = np.mean(errors**2 / variances, 0, where=seen)
    typical = np.exp(np.mean(np.log(variances), 0, where=seen)) * scales
    return float(np.nan_to_num(np.log(typical + record.signals.floor).mean(), nan=np.inf))
