"""`identify`: a linear model from a log."""

import os
from dataclasses import InitVar, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from lossyloop.core.arrays import Matrix, Vector
from lossyloop.core.errors import InputError
from lossyloop.core.layout import Layout
from lossyloop.data.identification import checks
from lossyloop.data.identification.fitting import WINDOW, fit_rows, rows_at_rest
from lossyloop.data.identification.log import Data, Log, Names, read_log
from lossyloop.data.identification.prediction import FIRST_ROWS, Predictor
from lossyloop.data.identification.validation import HeldOut, Trial
from lossyloop.theory import dynamics

if TYPE_CHECKING:
    from lossyloop.data.identification.tuning import TunedLoop

HELD_OUT_SHARE = 0.2


@dataclass
class Fit:
    """y⁺ = model @ z + offset + noise, in the log's own units. `layout` says what z holds.

    Times are in ticks where the period is unknown. The fields are the keys of `--json`.
    """

    states: list[str]
    inputs: list[str]
    A: Matrix  # with a history of outputs, a block for each, newest first
    B: Matrix  # summed over this tick's input and the earlier ones
    model: Matrix
    layout: Layout
    offset: Vector
    noise_std: Vector  # of the error in predicting a tick ahead
    A_std: Matrix  # standard errors
    B_std: Matrix
    offset_std: Vector
    delay_steps: list[int]  # each input's dead time
    dc_gain: Matrix  # outputs × inputs; NaN where the plant integrates
    dc_gain_std: Matrix
    time_constants_s: Vector  # slowest first; negative where the mode grows
    oscillation_periods_s: Vector  # of the same modes; NaN where one does not oscillate
    mean: Vector  # of each state and then each input
    spread: Vector  # their standard deviations
    input_min: Vector
    input_max: Vector
    wrap: Vector  # a full turn of each state that was unwrapped, and 0 for the others
    period_s: float | None
    time_columns: list[str]
    samples: int  # pairs of complete rows that are one tick apart
    skipped: int  # pairs that span a gap in time or a missing cell
    messages: int  # lines that hold no data
    outliers: list[int]  # the lines of wild readings
    held_out: HeldOut  # the last rows, as predicted by a fit to the others alone
    notes: list[str]
    evidence: InitVar[tuple[Predictor, Trial]]

    def __post_init__(self, evidence: tuple[Predictor, Trial]) -> None:
        self.predictor, self.trial = evidence

    def __getitem__(self, key: str) -> Any:
        return getattr(self, key)

    @cached_property
    def pid(self) -> list["TunedLoop"]:
        """A loop for each input, with its margins. Empty where no such loops hold the model."""
        from lossyloop.data.identification.tuning import tune

        return tune(self)

    def simulate(self, inputs: ArrayLike, first_outputs: ArrayLike) -> Matrix:
        """The outputs, rows × states, for these inputs. Only the first rows' outputs are given."""
        u = _as_rows(inputs, "inputs", self.inputs)
        first = _as_rows(first_outputs, "first_outputs", self.states)
        if len(first) > len(u):
            raise InputError(f"first_outputs: expected at most the {len(u)} rows of inputs")
        y = np.vstack([first, np.full((len(u) - len(first), len(self.states)), np.nan)])
        for i in np.flatnonzero(self.wrap):
            seen = np.isfinite(y[:, i])
            y[seen, i] = np.unwrap(y[seen, i], period=self.wrap[i])
        return self.predictor.simulate(y, u, len(first))

    def plot(self, path: str | os.PathLike[str] | None = None, ax: Any = None) -> Any:
        """The model against the data: in a PNG, SVG or PDF file, or else on matplotlib axes."""
        from lossyloop.data.identification.plotting import plot

        return plot(self, path, ax)

    def _repr_html_(self) -> str:
        from lossyloop.data.identification.plotting import html

        return html(self)


def identify(
    data: Data, states: Names = None, inputs: Names = None, *,
    time: str | None = None, period_s: float | None = None, decimal: str | None = None,
) -> Fit:  # fmt: skip
    """Fit a file, a run's folder, a DataFrame or a dict of columns, with a row for each tick.

    A row holds the states at its tick, and the inputs that acted from then to the next row.
    `time` names the column that shows gaps; by default it is found by its name.
    """
    log = read_log(data, states, inputs, None if time is None else str(time), period_s, decimal)
    n, rows = len(log.states), len(log.ticks)
    wild = np.array([checks.wild_readings(column) for column in log.values[:n]])
    log.values[:n][wild] = np.nan
    mean, spread = np.nanmean(log.values, axis=1), np.nanstd(log.values, axis=1)
    checks.require_excitation(log, spread)

    split = round(rows * (1 - HELD_OUT_SHARE))
    early = fit_rows(log, split)
    final = fit_rows(log, rows, early)
    if final is None:
        raise InputError(
            f"{log.source}: the effect of {', '.join(log.inputs)} is lost in the noise; check the "
            "columns, and log for longer, with larger steps or a random dither"
        )
    first, stop = max(split - WINDOW, 0), min(split + 2 * WINDOW, rows)
    trial = Trial(
        (early or final).predictor, *log.stretch(first, stop),
        split=int(log.ticks[split] - log.ticks[first]), first_tick=int(log.ticks[first]),
    )  # fmt: skip
    fit = _describe(log, final.predictor, trial, mean, spread)
    fit.outliers = sorted(log.places[wild.any(axis=0)].tolist())
    if len(final.rows) < rows:
        ends = sorted(log.places[[final.rows[0], final.rows[-1]]])
        fit.notes.append(f"The log is long, so {log.place}s {ends[0]} to {ends[1]} were fitted.")
    if not early:
        fit.notes.append("The first rows alone give no model, so the last were not held back.")
    if 0 < rows_at_rest(log.values[:n].T, log.values[n:].T) < FIRST_ROWS:
        fit.notes.append("The log starts with its step, so the plant is taken to start at rest.")
    fit.notes += checks.doubts(fit, log, trial)
    return fit


def _describe(log: Log, predictor: Predictor, trial: Trial, mean: Vector, spread: Vector) -> Fit:
    model, n, pairs = predictor.model, len(log.states), log.pairs
    layout, tick = model.layout, log.period_s or 1.0
    of_A, of_B = np.eye(layout.columns, layout.first_input), layout.steady()[:, n:]
    at_the_mean = dynamics.standard_errors(model, layout.steady() @ mean[:, None])[:, 0]
    (dc_gain, dc_gain_std), modes = dynamics.dc_gain(model), dynamics.modes(model)
    return Fit(
        states=log.states,
        inputs=log.inputs,
        A=model.theta @ of_A,
        B=model.theta @ of_B,
        model=model.theta,
        layout=layout,
        offset=predictor.offset,
        noise_std=np.sqrt(model.innovation_variance),
        A_std=dynamics.standard_errors(model, of_A),
        B_std=dynamics.standard_errors(model, of_B),
        offset_std=np.sqrt(at_the_mean**2 + model.innovation_variance / model.samples),
        delay_steps=model.delays,
        dc_gain=dc_gain,
        dc_gain_std=dc_gain_std,
        time_constants_s=modes.time_constants * tick,
        oscillation_periods_s=modes.periods * tick,
        mean=mean,
        spread=spread,
        input_min=np.nanmin(log.values[n:], axis=1),
        input_max=np.nanmax(log.values[n:], axis=1),
        wrap=log.wrap,
        period_s=log.period_s,
        time_columns=log.time_columns,
        samples=int(pairs.sum()),
        skipped=int((~pairs).sum()),
        messages=log.messages,
        outliers=[],
        held_out=trial.score(spread[:n]),
        notes=log.notes,
        evidence=(predictor, trial),
    )


def _as_rows(values: ArrayLike, what: str, names: list[str]) -> Matrix:
    """A flat list is one signal's rows, or else one row. NaN stands for a missing value."""
    try:
        rows = np.array(values, float, ndmin=1)
        rows = rows.reshape(-1, len(names)) if len(names) == 1 and rows.ndim == 1 else rows
        rows = np.atleast_2d(rows)
    except (TypeError, ValueError):
        rows = np.zeros((0, 0))
    if rows.shape[1:] != (len(names),) or np.isinf(rows).any() or np.isnan(rows).all(axis=0).any():
        raise InputError(f"{what}: expected rows of numbers, with columns for {', '.join(names)}")
    return rows
