"""Whether a log was made under feedback."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from lossyloop.controller.estimation.model import Model
from lossyloop.core.arrays import Matrix
from lossyloop.data.identification.gaps import LogRecord
from lossyloop.theory.dynamics import modes

FEEDBACK = 0.3  # how much more often than not an input follows the latest surprise


def reactions(model: Model, record: LogRecord) -> Matrix:
    """Outputs × inputs: 1 or −1 where an input moves with or against the latest prediction error.

    In an open loop none can, unless the plant responds within the tick.
    """
    errors = record.filtered(model)[0] + record.readings - record.y
    has_changed = np.diff(record.readings, axis=0) != 0  # A law has nothing else to react to.
    surprises = np.nan_to_num(np.sign(errors[1:])) * has_changed
    moves = np.sign(np.diff(record.u[record.start :], axis=0))
    counts = np.abs(surprises).T @ np.abs(moves) + 1
    agreement = (surprises - surprises.mean(axis=0)).T @ moves / counts
    return np.asarray(np.sign(agreement) * (abs(agreement) > np.maximum(FEEDBACK, 5 / counts**0.5)))


def is_closed_loop(model: Model, record: LogRecord) -> bool:
    """Feedback opposes an error, and a response within the tick does not. A plant that never
    settles is seldom logged without it, but a model that never settles may just be wrong.
    """
    opposes = (reactions(model, record) * model.input_lags.sum(axis=0) < 0).any(axis=0)
    lasting = modes(model).time_constants[:1]
    drifts = ((lasting < 0) | (lasting > model.samples / 4)).any()
    return bool(opposes.mean() >= 0.5 or (drifts and _follow_sensors(record).mean() > 0.5))


def _follow_sensors(record: LogRecord) -> NDArray[np.bool_]:
    """For each input: whether the readings tell much more about it than its own past does."""
    signals = np.vstack([record.signals.u, record.signals.y]).T
    lags = sliding_window_view(signals, 3, axis=0)
    inputs, m = lags[:, : record.u.shape[1]], record.u.shape[1]
    own = np.hstack([np.ones((len(lags), 1)), inputs[:, :, :2].reshape(len(lags), -1)])
    bases = (
        np.linalg.qr(z)[0] for z in (own, np.hstack([own, lags[:, m:].reshape(len(lags), -1)]))
    )
    alone, helped = (np.abs(inputs[:, :, 2] - Q @ (Q.T @ inputs[:, :, 2])).mean(0) for Q in bases)
    return np.asarray(helped < 0.85 * alone)
