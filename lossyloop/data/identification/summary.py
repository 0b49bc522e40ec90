"""A fit in words and tables, for the terminal and for a notebook."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lossyloop.controller.estimation.model import input_columns
from lossyloop.results.text import number

if TYPE_CHECKING:
    from lossyloop.data.identification.fit import Fit

MAX_TERMS = 60  # a larger model is left to --json


class Section(NamedTuple):
    text: str
    header: list[str]
    rows: list[list[str]]


def sections(fit: "Fit") -> Iterator[Section]:
    held, unit = fit.held_out, "s" if fit.period_s else "ticks"
    period = f"of {fit.period_s:.6g} s" if fit.period_s else "of unknown length"
    errors = np.array([held.free_run_error, held.horizon_error, held.error, held.no_change_error])
    yield Section(
        f"Fitted {fit.samples:,} ticks {period}; skipped {fit.skipped:,} at gaps.\n"
        f"On the last {held.samples:,} ticks, a fit to the others has these RMS errors:",
        ["", "free-run fit", "free run", f"{held.horizon} ticks ahead", "next tick", "no change"],
        [
            [name, f"{number(percent, 3)} %", *(number(error, 3) for error in errors[:, i])]
            for i, (name, percent) in enumerate(zip(fit.states, held.free_run_percent, strict=True))
        ],
    )
    gains = np.array([fit.dc_gain, fit.dc_gain_std])
    yield Section(
        f"Time constants: {', '.join(_modes(fit, unit)) or 'all shorter than a tick'}.",
        ["", "dead time", *(f"DC gain to {name}" for name in fit.states)],
        [
            [name, f"{number(delay * (fit.period_s or 1))} {unit}", *map(_gain, *gains[:, :, j])]
            for j, (name, delay) in enumerate(zip(fit.inputs, fit.delay_steps, strict=True))
        ],
    )
    if np.count_nonzero(fit.model) <= MAX_TERMS:
        yield Section("\n".join(_equation(fit, i) for i in range(len(fit.states))), [], [])
    yield _pid(fit, unit)


def _gain(value: float, std: float) -> str:
    return "integrates" if np.isnan(value) else f"{number(value)} ± {number(std, 2)}"


def _modes(fit: "Fit", unit: str) -> Iterator[str]:
    for time, period in zip(fit.time_constants_s[:8], fit.oscillation_periods_s, strict=False):
        remarks = ["unstable"] * bool(time < 0)
        if period > 0:  # A pair of poles whose damping is over 0.95 acts as two equal lags.
            rings = period < 20 * abs(time)
            remarks.append(f"oscillating every {number(period, 3)} {unit}" if rings else "twice")
        yield f"{number(abs(time), 3)} {unit}" + f" ({', '.join(remarks)})" * bool(remarks)


def _equation(fit: "Fit", i: int) -> str:
    columns = np.arange(fit.layout.first_input).reshape(-1, len(fit.states))
    terms = [
        (fit.model[i, column], f" {names[signal]}[k{f'−{lag}' * (lag > 0)}]")
        for names, by_lag in ((fit.states, columns), (fit.inputs, input_columns(fit.layout)))
        for (lag, signal), column in np.ndenumerate(by_lag)
    ] + [(fit.offset[i], "")]
    text = "".join(f" {'−' if c < 0 else '+'} {abs(c):.6g}{term}" for c, term in terms if c)
    return f"{fit.states[i]}[k+1] ={text.removeprefix(' +')}"


def _pid(fit: "Fit", unit: str) -> Section:
    if not fit.pid:
        return Section("No PID loops were found that hold this model with safe margins.", [], [])

    def margin(value: float | None, unit: str) -> str:
        return "∞" if value is None else number(value, 3) + unit

    return Section(
        f"PID gains, for u = kp e + ki ∫e dt − kd dy/dt with t in {unit}, and their margins:",
        [
            "",
            "kp",
            "ki",
            "kd",
            "filter",
            "setpoint weight",
            "gain",
            "phase",
            "delay",
            "peak sensitivity",
        ],
        [
            [
                f"{loop.actuator} for {loop.sensor}",
                *(number(gain, 3) for gain in (loop.kp, loop.ki, loop.kd, loop.filter_s)),
                number(loop.setpoint_weight),
                margin(loop.margins.gain_db, " dB")
                + f", −{margin(loop.margins.gain_reduction_db, ' dB')}"
                * bool(loop.margins.gain_reduction_db),
                margin(loop.margins.phase_deg, "°"),
                margin(loop.margins.delay_s, f" {unit}"),
                margin(loop.margins.peak_sensitivity, ""),
            ]
            for loop in fit.pid
        ],
    )
