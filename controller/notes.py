"""What the controller has to say, in plain words: what it found, what failed, and what to do."""

import numpy as np

from lossyloop.controller.estimation.history import History
from lossyloop.controller.estimation.identification import identify
from lossyloop.controller.estimation.model import Model, input_columns, regressors
from lossyloop.controller.estimation.recursive import SIGMAS, is_refuted, significance
from lossyloop.controller.laws.feedback import Design
from lossyloop.controller.laws.limit_filter import LimitFilter
from lossyloop.controller.laws.target import Target
from lossyloop.controller.settings import Configuration
from lossyloop.controller.state import Records
from lossyloop.core.arrays import Vector

GIVE_A_LAW = "give a [[controller.pid]] or an initial_gain that holds it meanwhile"
RUNAWAY = f"the plant runs away faster than it can be learned; {GIVE_A_LAW}"
WRONG_SIGN = (
    "the plant runs away from its setpoint under the PID: its sign seems wrong, or it is too weak "
    "for an unstable plant; kp, ki and kd are negative where more input lowers the output"
)
OUTDATED = (
    "the frozen law does worse than its model said, so the plant seems to have changed; resume "
    "without --freeze to learn it again"
)
NEVER_TOLD = "The controller cannot learn, as it is never told the input that was applied."
_NONLINEAR = (
    "Small inputs act less than large ones, as with a dead zone or static friction. Add the width "
    "of the dead zone to the input in the driver, or lower R so that the input gets through it.",
    "The response depends on the direction of motion, as with dry friction. Expect some hunting "
    "around a setpoint; a lower R makes it smaller.",
    "The plant is nonlinear over the range that it has moved in. The model is a compromise; a "
    "narrower range of setpoints, or a lower rate of change, fits it better.",
)


def sentence(text: str) -> str:
    return text[0].upper() + text[1:].rstrip(".") + "."


def silent(config: Configuration) -> str:
    unit = "s" if config.period_s else "ticks"
    wait = config.settings.response_ticks(config.period_s) * (config.period_s or 1)
    return (
        f"the plant does not respond: no input has shown an effect in "
        f"{wait:g} {unit}; check the power, the wiring, the "
        f"sensors{' and the sign of the PID' * bool(config.settings.pid)}, or raise "
        "controller.response_timeout_s"
    )


def unresponsive(config: Configuration, sensor: int, actuator: int, frozen: bool) -> str:
    y, u = config.names[sensor], config.names[len(config.Q) + actuator]
    if frozen:
        return f"the sensor {y} seems to have frozen: it gives one reading whatever {u} does"
    return (
        f"{y} no longer responds to {u}: the sensor {y} may have come loose, or the actuator {u} "
        "may have failed or lost power"
    )


def changed(tick: int) -> str:
    return f"The plant changed near tick {tick}, and was learned anew."


def handed_back(tick: int) -> str:
    return f"The learned law did worse than its model said, and was withdrawn at tick {tick}."


def outliers(config: Configuration, count: int, sensor: int, value: float, tick: int) -> str:
    some = "1 wild reading was" if count == 1 else f"{count} wild readings were"
    last = "" if count == 1 else "the last was "
    return f"{some} set aside: {last}{config.names[sensor]} = {value:g} at tick {tick}."


def unreachable(
    config: Configuration, design: Design, target: Target, lately: History, expected: Vector
) -> str | None:
    """If an output has settled short of its setpoint, about where the model `expected` it to."""
    names, setpoint, n = config.names, lately.setpoint[-1], len(expected)
    settled = np.nansum(lately.y, axis=0) / np.maximum(np.isfinite(lately.y).sum(axis=0), 1)
    gap = np.abs(settled - setpoint)
    is_short = gap > np.maximum(
        np.sqrt(design.model.innovation_variance), 2 * abs(settled - expected)
    )
    gap = gap * is_short / config.tolerance
    if not gap.max() > 0.03 * np.abs(setpoint / config.tolerance).max():
        return None
    for i, j, needed in target.shortfalls[:1]:
        low, high = (
            config.safe_input[j] + design.delivery * (config.input_limits - config.safe_input)[:, j]
        )
        lost = " once the lost commands are allowed for" if design.delivery < 1 else ""
        return (
            f"The setpoint of {setpoint[i]:g} for {names[i]} is unreachable: it needs a mean "
            f"{names[n + j]} of about {needed:.3g}, and the input limits give {low:.3g} to "
            f"{high:.3g}{lost}. Choose a nearer setpoint, or widen the limits."
        )
    i = int(gap.argmax())
    return (
        f"The setpoint of {setpoint[i]:g} for {names[i]} is unreachable together with the others: "
        f"{names[i]} settles near {settled[i]:.3g}. Ask for that, or give it no weight in Q."
    )


def found(config: Configuration, model: Model) -> list[str]:
    """What identification has added to the stated form."""
    notes, settings, n = [], config.settings, len(config.Q)
    for j, delay in enumerate((_dead_times(model) - config.layout.memory).tolist()):
        if delay > 0 and settings.delay_steps is None:
            notes.append(
                f"The input {config.names[n + j]} has a delay of about {delay:g} "
                f"tick{'s' * (delay != 1)}, which is allowed for."
            )
    if model.layout.history and settings.history is None:
        notes.append(
            "The plant has a hidden state, so the controller estimates it with a model of order "
            f"{model.layout.history + 1}."
        )
    return notes


def _dead_times(model: Model) -> Vector:
    """In a first-order model, an effect that is split between two ticks shows a part of one."""
    delays = np.array(model.delays, float)
    for j, delay in enumerate(model.delays if not model.layout.history else ()):
        first, later = np.pad(model.input_lags[:, :, j], ((0, 1), (0, 0)))[delay : delay + 2]
        share = later @ (first + later) / ((first + later) @ (first + later) + 1e-300)
        delays[j] += round(min(max(share, 0.0), 1.0), 1)
    return delays


def misfit(history: History, used: Model, constant: bool) -> list[str]:
    """For a controller that may not adapt: what its model lacks."""
    layout = used.layout
    if not is_refuted(history, layout, used.theta, constant):
        return []
    if (model := identify(history.record(history.first))) is None:
        return []
    lacks, noise = [], model.noise
    if (delay := model.layout.memory - model.layout.history) > layout.memory - layout.history:
        lacks.append(f"the input has a delay. Set controller.delay_steps = {delay}")
    if model.layout.history > layout.history or (noise.sensor > noise.process.diagonal()).any():
        order = max(model.layout.history, layout.history + 1)
        lacks.append(f"there is a hidden state or sensor noise. Set controller.history = {order}")
    if not constant and (model.load**2 > SIGMAS**2 * model.innovation_variance / 100).any():
        lacks.append("there is an offset or a load. Set controller.adapt = true")
    return [f"The model does not fit: {lack}." for lack in lacks]


@np.errstate(all="ignore")
def nonlinear(config: Configuration, history: History, model: Model) -> list[str]:
    """The note of whichever kind of term explains the most of the model's innovations."""
    layout, record = model.layout, history.record(history.first)
    (n, m), lags = layout[:2], layout.first_input
    if len(record.y) < 20 * (n + m) or n + m > 12:
        return []
    A, drive = model.theta[:, :lags].copy(), record.drive(layout, model.theta)
    prior = record.prior(A, model.innovation_variance, model.smoothing)
    errors, variances, states = record.filter(A, drive, model.noise, prior)
    y, ahead = states[:-1, :n] + record.rest[0], (record.y - errors)[1:] + record.rest[0]
    acting = input_columns(layout)[model.delays, range(m)]
    u = regressors(layout, y, record.u, acting)[:-1] + record.rest[1]
    rows = np.flatnonzero(record.seen[1:].all(axis=1))[layout.history + 2 :]
    basis = np.linalg.qr(np.column_stack([y, u, states[:-1, n:lags], np.ones(len(y))])[rows])[0]
    errors = (errors / np.sqrt(variances))[1:][rows].clip(-5, 5)
    kinds = (
        np.sign(u - config.safe_input),
        np.sign(np.hstack([y, ahead, ahead - y])),
        np.hstack([y**2, y**3, u**2]),
    )
    scores = [
        significance(*(part - basis @ (basis.T @ part) for part in (errors, terms[rows])))
        for terms in kinds
    ]
    is_notable = max(scores) > SIGMAS + np.sqrt(len(rows)) / 8
    return [_NONLINEAR[int(np.argmax(scores))]] if is_notable else []


def limits(config: Configuration, sensors: Records, limiter: LimitFilter | None) -> list[str]:
    """Soft limits that gave way, and setpoints that a limit holds the plant short of."""
    told = [
        f"A soft limit of {config.names[i]} could not be kept, and gave way in "
        f"{sensors['beyond'][i]:,} ticks, last in tick {sensors['beyond_tick'][i]:,}."
        for i in np.flatnonzero(sensors["beyond"]).tolist()
    ]
    if limiter:
        allowed = sensors["setpoint"].clip(*limiter.programme.allowed)
        is_short = (np.abs(allowed - sensors["setpoint"]) > 0) & (config.tolerance < np.inf)
        told += [
            f"A limit and its margin for noise hold {config.names[i]} near {allowed[i]:.4g}, short "
            f"of its setpoint of {sensors['setpoint'][i]:.4g}."
            for i in np.flatnonzero(is_short).tolist()
        ]
    return told
