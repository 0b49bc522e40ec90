"""Whether a log was made under feedback."""

import numpy as np

from lossyloop.controller.estimation.model import Model
from lossyloop.core.arrays import Matrix
from lossyloop.data.identification.gaps import LogRecord
from lossyloop.theory.dynamics import modes

FEEDBACK = 0.3  # how much more often than not an input follows the latest surprise


def reactions(model: Model, record: LogRecord) -> Matrix:
    """Outputs × inputs: 1 or −1 where an input moves with or against a prediction error.

    It may do so at once or a tick later. In an open loop none can, unless the plant responds within
    the tick.
    """
    errors = record.filtered(model)[0] + record.readings - record.y
    has_changed = np.diff(record.readings, axis=0) != 0  # A law has nothing else to react to.
    surprises = np.nan_to_num(np.sign(errors[1:])) * has_changed
    moves = np.sign(np.diff(record.u[record.start :], axis=0))
    at_once = _agreement(surprises, moves)
    return np.where(at_once.any(axis=0), at_once, _agreement(surprises[:-1], moves[1:]))


def _agreement(surprises: Matrix, moves: Matrix) -> Matrix:
    counts = np.abs(surprises).T @ np.abs(moves) + 1
    agreement = (surprises - surprises.mean(axis=0)).T @ moves / counts
    return np.asarray(np.sign(agreement) * (abs(agreement) > np.maximum(FEEDBACK, 5 / counts**0.5)))


def is_closed_loop(model: Model, record: LogRecord) -> bool:
    """Feedback opposes an error, and a response within the tick does not.

    For a plant that never settles, the sign that opposes is not plain, so any reaction counts.
    """
    found, lasting = reactions(model, record), modes(model).time_constants[:1]
    if not ((lasting < 0) | (lasting > model.samples / 4)).any():
        found = found * model.input_lags.sum(axis=0) < 0
    return bool(found.any(axis=0).mean() >= 0.5)
