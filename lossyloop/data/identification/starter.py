"""A scenario that simulates a fit, and starts the controller with a law that was made from it."""

import os
from typing import Any

import numpy as np

from lossyloop.controller.estimation.model import input_columns
from lossyloop.core.arrays import Matrix, Vector, as_path, as_probability
from lossyloop.core.encoding import to_plain, to_toml
from lossyloop.core.errors import InputError, NotStabilizable
from lossyloop.data.identification.fit import Fit
from lossyloop.scenario import DEFAULT_STEPS, load_scenario
from lossyloop.theory.closed_loop import StateSpace
from lossyloop.theory.lqr import max_drop_rate, solve_riccati

DROP_RATE = 0.2
DETUNING = 1.5
PRIOR_SAMPLES = 250  # a longer log must not outweigh what the loop learns, as rigs change

_HEADING = """\
# Written by `lossyloop identify`. To control the real rig, put its port in place of the keys from A
# on in [plant], which simulate the fit, and keep the rest. Then check these:
#   input_min, input_max   the range that the log covers
#   safe_input             what the rig gets at the end, or when the link fails: 0, if in range
#   on_drop                a lost command leaves the last input ("hold"), or safe_input ("zero")
#   [cost]                 each signal's spread in the log, as its largest acceptable size

"""


def write_scenario(fit: Fit, path: str | os.PathLike[str], drop_rate: float | None = None) -> None:
    """Write to a new file. `drop_rate` defaults to 0.2, or half the fit's limit if that is less."""
    if not isinstance(fit, Fit):
        raise InputError(f"fit: expected what identify returned, got {fit!r:.60}")
    drop_rate = None if drop_rate is None else as_probability(drop_rate, "drop_rate")
    tables = scenario_tables(fit, drop_rate)
    load_scenario(tables)
    try:
        with as_path(path, "path").open("x", encoding="utf-8") as file:
            file.write(_HEADING + to_toml(tables))
    except FileExistsError:
        raise InputError(f"{path} exists, and is never overwritten; choose another --out") from None


def scenario_tables(fit: Fit, drop_rate: float | None = None) -> dict[str, Any]:
    n, spread = len(fit.states), _rounded(fit.spread, 2)
    # An offset that may be noise is left out, which keeps the optimum and the regret known.
    has_offset = (np.abs(fit.offset) > 4 * fit.offset_std + 1e-9 * spread[:n]).any()
    rest = _resting_point(fit) if has_offset or (np.abs(fit.mean) > spread).any() else None
    # A PID's gains need the length of a tick.
    if _is_plain(fit) and (rest is None or not fit.pid or not fit.period_s):
        gain, drop_rate = _initial_gain(fit, spread, drop_rate)
        prior = {"A": fit.A, "B": fit.B, "std": _prior_std(fit)}
        controller: dict[str, Any] = {"initial_gain": gain, "prior": prior}
    else:
        controller = _from_pid(fit)
    plant: dict[str, Any] = {
        "input_min": fit.input_min,
        "input_max": fit.input_max,
        "safe_input": np.clip(0.0, fit.input_min, fit.input_max),
        "on_drop": "zero" if rest is None and "prior" in controller else "hold",
        "sensors": [
            {"name": name} | ({"wrap": turn} if turn else {})
            for name, turn in zip(fit.states, fit.wrap, strict=True)
        ],
        "actuators": [{"name": name} for name in fit.inputs],
    }
    if fit.period_s:
        plant["period_s"] = float(f"{fit.period_s:.6g}")
    return dict(to_plain({
        "plant": plant | _simulation(fit, rest),
        "cost": {"max_error": spread[:n], "max_input": spread[n:]},
        "channel": {"drop_rate": DROP_RATE if drop_rate is None else drop_rate},
        "controller": controller,
        "run": {"steps": DEFAULT_STEPS} | ({} if rest is None else {"setpoint": rest[:n]}),
    }))  # fmt: skip


def _is_plain(fit: Fit) -> bool:
    """Whether the sensors show the whole state, so that A and B say all."""
    return fit.layout.states == len(fit.states)


def _from_pid(fit: Fit) -> dict[str, Any]:
    """Without loops, the controller starts with test moves of its own."""
    if not fit.pid and fit.predictor.model.grows_by(0.005):
        raise InputError(
            "no scenario was written, as the fit is unstable and no PID loops were found that hold "
            "it; write the loops that held the rig during the log as [[controller.pid]]"
        )
    if fit.pid and not fit.period_s:
        raise InputError(
            "no scenario was written, as its PID needs a tick's length; state --period"
        )
    # Several loops pass their excitation on to one another. Those of a calm plant can go slower.
    is_calm = len(fit.pid) > 1 and all(loop.setpoint_weight == 1 for loop in fit.pid)
    bias, slower = _first_inputs(fit), DETUNING if is_calm else 1.0
    divisors = {"kp": slower, "ki": slower**2, "kd": slower, "filter_s": 1.0}
    loops = [
        {"sensor": loop.sensor, "actuator": loop.actuator}
        | {key: float(f"{loop[key] / divisor:.4g}") for key, divisor in divisors.items()}
        | {"setpoint_weight": 0.0}  # A run may start far off, and must not overshoot.
        | {"bias": float(f"{bias[fit.inputs.index(loop.actuator)]:.4g}")}
        for loop in fit.pid
    ]
    return {"pid": loops} if loops else {}


def _first_inputs(fit: Fit) -> Vector:
    """Those that would hold the plant where the log starts, and so where a run is likely to."""
    n, y, model = len(fit.states), fit.trial.y, fit.predictor.model
    first = y[np.isfinite(y).argmax(axis=0), range(n)]
    drift = (model.steady_load(first, fit.mean[n:]) - fit.offset) / fit.noise_std
    effect = fit.B * fit.spread[n:] / fit.noise_std[:, None]
    inputs = fit.mean[n:] + fit.spread[n:] * np.linalg.lstsq(effect, drift, rcond=1e-2)[0]
    return np.asarray(inputs.clip(np.minimum(fit.input_min, 0), np.maximum(fit.input_max, 0)))


def _simulation(fit: Fit, rest: Vector | None) -> dict[str, Any]:
    """The keys of a simulated plant. The dead time that all inputs share is taken out of A."""
    n, noise, delay = len(fit.states), fit.predictor.model.noise, min(fit.delay_steps)
    layout = fit.layout._replace(memory=fit.layout.memory - delay)
    theta = np.pad(fit.A, [(0, 0), (0, layout.columns - layout.first_input)])
    theta[:, input_columns(layout)] = fit.model[:, input_columns(fit.layout)[delay:]]
    (A, B, C), hidden = StateSpace.of_arx(theta, layout), (0, layout.states - n)
    keys: dict[str, Any] = {"A": A, "B": B, "noise_std": fit.noise_std}
    if not _is_plain(fit):
        keys["noise_std"] = np.pad(_rounded(np.sqrt(noise.process.diagonal()), 3), hidden)
        keys |= {"C": C, "sensor_noise_std": _rounded(np.sqrt(noise.sensor), 3)}
        keys["delay_steps"] = delay
    if rest is not None:
        keys["offset"] = np.pad(fit.offset, hidden)
        keys["initial_state"] = (layout.steady() @ rest)[: layout.states]
    return keys


def _initial_gain(fit: Fit, spread: Vector, drop_rate: float | None) -> tuple[Matrix, float]:
    """Solved with each signal in units of its spread, where the weights are identities."""
    n, m = fit.B.shape
    x, u = spread[:n], spread[n:]
    A, B = fit.A * np.outer(1 / x, x), fit.B * np.outer(1 / x, u)
    try:
        if drop_rate is None:
            drop_rate = min(DROP_RATE, float(f"{max_drop_rate(A, B) / 2:.2g}"))
        drop_rate = as_probability(drop_rate, "drop_rate")
        gain = solve_riccati(A, B, np.eye(n), np.eye(m), drop_rate=drop_rate).gain
    except NotStabilizable as error:
        raise InputError(f"no scenario was written, as the fit has no gain: {error}") from None
    return gain * np.outer(u, 1 / x), drop_rate


def _resting_point(fit: Fit) -> Vector:
    """The equilibrium (y, u) nearest to the log's mean."""
    n = len(fit.states)
    change = (fit.model @ fit.layout.steady() - np.eye(n, len(fit.mean))) / fit.spread[:n, None]
    drift = change @ fit.mean + fit.offset / fit.spread[:n]
    correction = np.linalg.lstsq(change * fit.spread, drift, rcond=None)[0]
    return np.asarray(fit.mean - fit.spread * correction)


def _prior_std(fit: Fit) -> Vector:
    """For each column of [A B], at the states' mean noise variance, as the learner takes it."""
    std = np.sqrt(np.mean(np.hstack([fit.A_std, fit.B_std]) ** 2, axis=0))
    std *= np.sqrt(max(fit.samples / PRIOR_SAMPLES, 1))
    # A noiseless log would otherwise claim certainty.
    least = 1e-4 * np.sqrt(np.mean(fit.spread[: len(fit.states)] ** 2)) / fit.spread
    return np.asarray(np.maximum(std, least))


def _rounded(values: Vector, digits: int) -> Vector:
    return np.array([float(f"{value:.{digits}g}") for value in values])
