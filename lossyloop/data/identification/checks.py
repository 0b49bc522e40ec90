"""Whether a log can give a model, and the reasons to doubt the one that it gave."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from lossyloop.controller.estimation.screening import find_spikes
from lossyloop.core.arrays import Vector
from lossyloop.core.errors import InputError
from lossyloop.data.identification.feedback import reactions
from lossyloop.data.identification.gaps import LogRecord
from lossyloop.data.identification.log import Log, listed
from lossyloop.data.identification.validation import Trial
from lossyloop.theory.dynamics import standard_errors

if TYPE_CHECKING:
    from lossyloop.data.identification.fit import Fit

# The least share of a column's spread that the columns before it must leave unexplained.
_STATE_SHARE, _INPUT_SHARE = 1e-9, 2e-2
_POOR_FIT = 50.0  # percent
_DITHER = "log again with steps or a separate random dither added to each input"


def wild_readings(column: Vector) -> NDArray[np.bool_]:
    """The loop's test for spikes, with a run of equal readings as one, as of an error code."""
    is_new = np.diff(column, prepend=np.nan) != 0
    runs = np.cumsum(is_new) - 1
    is_short = np.bincount(runs) <= max(len(column) // 10, 1)
    return np.asarray((find_spikes(column[is_new, None])[:, 0] & is_short)[runs])


def require_excitation(log: Log, spread: Vector) -> None:
    """Refuse data from which any of many models would follow equally well."""
    n, names = len(log.states), log.states + log.inputs
    if (rows := int(np.isfinite(log.values).sum(axis=1).min())) < (needed := 2 * len(names) + 12):
        raise InputError(
            f"{log.source}: a column has {rows} numbers; a fit needs at least {needed}"
        )
    for j in np.flatnonzero(spread <= 1e-13 * np.nanmax(np.abs(log.values), axis=1)).tolist():
        fix = "leave it out" if j < n else "step it, with a row before the step, or add a dither"
        raise InputError(f"{log.source}: {names[j]} never changes, so its effect is unknown; {fix}")
    sample = log.values[:, :: len(log.ticks) // 20_000 | 1].T
    if len(sample := sample[np.isfinite(sample).all(axis=1)]) < needed:
        return
    factor = np.asarray(np.linalg.qr(sample - sample.mean(axis=0), "r"))
    for j, column in enumerate(factor.T):
        share = _STATE_SHARE if j < n else _INPUT_SHARE
        if not j or abs(column[j]) >= share * np.linalg.norm(column):
            continue
        weights = np.linalg.lstsq(factor[:j, :j], column[:j], rcond=None)[0]
        left = log.values[j] - weights @ log.values[:j]  # a few steps among many rows still count
        if np.nanmax(left) - np.nanmin(left) < 10 * share * spread[j]:
            cause = f"{log.source}: {names[j]} is a fixed combination of {', '.join(names[:j])}"
            if j < n:
                raise InputError(f"{cause}, so their effects cannot be told apart; leave one out")
            raise InputError(
                f"{cause}, as under feedback u = Gx or when inputs move together, so the data "
                f"cannot tell A from B; {_DITHER}"
            )


def doubts(fit: "Fit", log: Log, trial: Trial) -> Iterator[str]:
    if fit.outliers:
        yield f"Set aside as wild readings: {listed(log.place, fit.outliers)}."
    reacts = reactions(fit.predictor.model, LogRecord(trial.y, trial.u)).any(axis=0)
    if names := ", ".join(np.compress(reacts, fit.inputs)):
        yield (
            f"{names} moves with the latest readings. Feedback does that, and with noisy "
            f"sensors it can hide the plant's response and bias the fit: to be sure, {_DITHER}. "
            "If there was no feedback, the input may be logged a row late."
        )
    for j, name in enumerate(fit.inputs):
        gain, std = np.abs(fit.dc_gain[:, j]), fit.dc_gain_std[:, j]
        columns = np.eye(fit.layout.columns)[:, fit.layout.first_input + j :: len(fit.inputs)]
        if (
            abs(fit.model @ columns) <= 3 * standard_errors(fit.predictor.model, columns)
        ).all() and (abs(fit.B) <= 3 * fit.B_std)[:, j].all():
            yield f"The effect of {name} is lost in the noise: move it more, or log for longer."
        elif (std > 0.2 * gain)[gain != 0].all():
            yield f"{name} moves too little to fix its gain: make its steps larger or longer."
    yield from _free_run_doubts(fit)


def _free_run_doubts(fit: "Fit") -> Iterator[str]:
    held, spread = fit.held_out, fit.spread[: len(fit.states)]
    poor = ~(held.free_run_percent >= _POOR_FIT)
    if poor.any() and (np.isnan(fit.dc_gain).any() or (fit.time_constants_s < 0).any()):
        yield (
            "The model integrates or is unstable, so its free run drifts however good it is. "
            f"Judge it by its error {held.horizon} ticks ahead."
        )
        return
    quiet = poor & (held.free_run_error < 0.2 * spread)
    if names := ", ".join(np.compress(quiet, fit.states)):
        yield f"{names} moves little in the held-back rows, so judge by the error, not the percent."
    if names := ", ".join(np.compress(poor & ~quiet, fit.states)):
        yield (
            f"The inputs explain little of {names} in the held-back rows. Look for a disturbance, "
            "an input that is not logged or a nonlinearity, or move the inputs more."
        )
