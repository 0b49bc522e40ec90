"""Which rows of a log are fitted."""

from typing import NamedTuple

import numpy as np

from lossyloop.controller.estimation.model import Model
from lossyloop.core.arrays import Matrix
from lossyloop.data.identification.feedback import is_closed_loop
from lossyloop.data.identification.gaps import LogRecord
from lossyloop.data.identification.log import Log
from lossyloop.data.identification.plain import inputs_act
from lossyloop.data.identification.prediction import Predictor
from lossyloop.data.identification.selection import select
from lossyloop.theory.dynamics import modes

GLANCES = (1_000, 2_500)  # rows
WINDOW = 10_000  # rows; more would seldom change a figure that is shown
LEAST_ROWS = 10
REST_STRIDE = 5  # ticks between the readings that stand for a rest


class Fitted(NamedTuple):
    predictor: Predictor
    own: Model  # the controller's choice
    rows: range  # of the log


def fit_rows(log: Log, stop: int, earlier: Fitted | None = None) -> Fitted | None:
    """To the rows before `stop`, or to the liveliest stretch of them that is long enough.

    In a long log, the model's form is that of `earlier`, or is searched for in a shorter stretch.
    None where no input has shown an effect.
    """
    earlier = (
        earlier if earlier and stop > WINDOW and inputs_act(earlier.own) else _search(log, stop)
    )
    if earlier is None:
        return None
    rows = _liveliest(log, stop, max(WINDOW, len(earlier.rows)))
    return earlier if len(rows) == len(earlier.rows) else _fit(log, rows, earlier.own)


def _search(log: Log, stop: int) -> Fitted | None:
    """In ever longer stretches, until one outlasts every mode.

    A glance is enough only if it shows each input's effect, and in open loop.
    """
    for length in GLANCES * (stop > WINDOW) + (WINDOW, 8 * WINDOW, 64 * WINDOW):
        found = _fit(log, rows := _liveliest(log, stop, length), None)
        if length >= stop:
            break
        if found and (abs(modes(found.predictor.model).time_constants) < length / 20).all():
            record = LogRecord(*log.stretch(rows.start, rows.stop))
            if length >= WINDOW or (
                inputs_act(found.own) and not is_closed_loop(found.own, record)
            ):
                break
    return found


def rows_at_rest(y: Matrix, u: Matrix) -> int:
    """Those before the step, if the log is a step test that starts with steady readings; else 0."""
    moves = np.abs(np.diff(u, axis=0)) > 0
    if not moves.any() or not (moves.sum(axis=0) == 1).any():
        return 0
    before = y[: moves.any(axis=1).argmax() + 1]
    if not np.isfinite(before).any(axis=0).all():
        return 0
    return len(before) * bool((np.nanstd(before, axis=0) < 0.1 * np.nanstd(y, axis=0)).all())


def _liveliest(log: Log, stop: int, length: int) -> range:
    """Where the input that moves least moves most."""
    if stop <= length:
        return range(stop)
    starts = np.linspace(0, stop - length, min(2 * stop // length, 200)).astype(int)
    inputs = log.values[len(log.states) :]
    samples = np.array([inputs[:, start : start + length : length // 500] for start in starts])
    moves = np.nansum(np.abs(np.diff(samples)), axis=2)
    best = int(starts[(moves / (moves.max(axis=0) + 1e-300)).min(axis=1).argmax()])
    return range(best, best + length)


def _fit(log: Log, stretch: range, own: Model | None) -> Fitted | None:
    y, u = log.stretch(stretch.start, stretch.stop)
    if min(np.isfinite(each).sum(axis=0).min() for each in (y, u)) < LEAST_ROWS:
        return None
    if rows := rows_at_rest(y, u):
        # One step gives the gain only if the plant was at rest, so say that it had long been.
        rest = np.full((len(y) // 2, y.shape[1]), np.nan)
        rest[::REST_STRIDE] = np.nanmean(y[:rows], axis=0)
        y, u = np.vstack([rest, y]), np.pad(u, [(len(rest), 0), (0, 0)], "edge")
    found = select(y, u, own)
    return Fitted(*found, stretch) if found else None
