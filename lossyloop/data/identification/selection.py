"""The model for a log: the controller's own choice, unless another is clearly better in free run.

The controller corrects its model at every tick, so it wants few parameters and lets a drifting
load explain what is slow. A model that must run free may need more lags, and may not lean on the
load. Under feedback a free run favours the wrong model, so there the controller's choice stands.
"""

from dataclasses import replace

import numpy as np

from lossyloop.controller.estimation import identification as estimator
from lossyloop.controller.estimation.model import Model, Noise
from lossyloop.controller.estimation.structure import DRIFT, Equation, Search
from lossyloop.core.arrays import Matrix
from lossyloop.data.identification.estimating import (
    HORIZON,
    TIE,
    estimate,
    record_for,
    refitted,
    surprise,
)
from lossyloop.data.identification.feedback import is_closed_loop
from lossyloop.data.identification.free_run import FreeRun, FreeRuns
from lossyloop.data.identification.gaps import LogRecord
from lossyloop.data.identification.plain import explains_all, plain_fit, with_exact_sensors
from lossyloop.data.identification.prediction import Predictor

TERM_PRICE = 0.01  # by how much each term must lower the logarithm of the error's variance
NEGLIGIBLE = 0.06  # of an output's spread; in a smaller error, more terms chase what is not linear
CLOSE = 0.3  # free runs that differ by less are also judged by their predictions,
JUDGED = 2_000  # in so many ticks


@np.errstate(all="ignore")  # a candidate that overflows loses
def select(y: Matrix, u: Matrix, own: Model | None) -> tuple[Predictor, Model] | None:
    """The best model and the controller's choice. None where no input has shown an effect.

    `own` is the controller's choice from some of these ticks, and saves searching again.
    """
    record = LogRecord(y, u)
    if (plain := plain_fit(record, 1, [0] * u.shape[1])) and explains_all(plain, record):
        plain = with_exact_sensors(plain, record)
        return Predictor.of(plain, record), plain
    if (model := own or estimate(y, u)) is None:
        return None
    record = record_for(model, y, u)
    is_closed = is_closed_loop(model, record)
    if not is_closed and (better := _better(model, record)):
        best = _as_model(better, record)
        return Predictor(best, best.steady_load(*record.rest) + better.load, record.size), model
    model = refitted(model, record) if own else model
    if is_closed:
        return Predictor.of(model, record), model
    offset = model.steady_load(*record.rest) + FreeRuns(record, model.delays).of_model(model).load
    return Predictor(model, offset, record.size), model


def _better(model: Model, record: LogRecord) -> FreeRun | None:
    """The run that errs least, with a price on each term. None if that is this model's own.

    The error a few ticks ahead counts too, as a free run alone would fit the disturbances.
    """
    runs = FreeRuns(record, model.delays)
    found = [runs.of_model(model), *runs.fitted()]
    terms = np.array([0, *(run.A.shape[1] + run.B.shape[1] for run in found[1:])])
    scores = np.array([run.misfit(NEGLIGIBLE) for run in found])
    scores += (TERM_PRICE + found[scores.argmin()].chance) * terms
    if len(close := np.flatnonzero(scores < scores.min() + CLOSE)) > 1:
        first = record.first(JUDGED)
        for k in close:
            rival = _as_model(found[k], first) if k else model
            scores[k] += np.log(first.prediction_errors(rival, HORIZON)).mean() / 2
    best = close[scores[close].argmin()]
    if not best:
        return None
    run = runs.refined(found[best].A)
    if any(run.delays) and run.A.shape[1] > model.layout.first_input:
        # A dead time may have stood in for the lag that the lower order lacked.
        prompt = FreeRuns(record, [0] * len(run.delays)).refined(run.A)
        return prompt if prompt.misfit() < run.misfit() + TIE else run
    return run


def _as_model(run: FreeRun, record: LogRecord) -> Model:
    """The noises and standard errors are those of least squares, with the likeliest prefilter."""
    n, search = len(run.A), Search(record.signals._replace(drift=len(record.y)), range(1))
    order, taps = run.A.shape[1] // n, run.B.shape[1] // len(run.delays)
    delays = dict(enumerate(run.delays))
    tried = list[tuple[float, Model]]()
    for smoothing in (1.0, 3.0, 9.0, 27.0):
        terms = Equation(list(range(n)), order, True, delays, taps, smoothing)
        model = estimator.least_squares(record, search, [terms], estimator.Scope())
        model.theta[:, model.rows[0].columns] = np.hstack([run.A, run.B])
        # The estimator takes a large model's readings as exact, but a free run must start well.
        variance = model.innovation_variance
        process = variance / smoothing ** (2 * order)
        drift = process / (DRIFT * smoothing) ** 2
        noise = Noise(variance - 0.7 * process, np.diag(0.7 * process), np.diag(drift))
        model = replace(model, noise=noise, smoothing=smoothing)
        tried.append((surprise(model, record), model))
        if tried[-1][0] > min(cost for cost, _ in tried):
            break
    return min(tried, key=lambda each: each[0])[1]
