"""One sentence on a run: what happened, and why."""

from typing import TYPE_CHECKING

import numpy as np

from lossyloop.channel.faults.loss import Loss
from lossyloop.results.responses import Holding
from lossyloop.results.stability import last_losses
from lossyloop.results.text import duration, percent, quantity
from lossyloop.scenario import Scenario
from lossyloop.theory.lqr import max_drop_rate, max_mean_burst_length
from lossyloop.theory.optimum import true_sensing
from lossyloop.theory.sensing import measurement_limits

if TYPE_CHECKING:
    from lossyloop.results.assessment import Assessment

_ENDINGS = {
    "completed": "completed",
    "diverged": "diverged",
    "tripped": "tripped",
    "interrupted": "was interrupted",
    "peer_lost": "lost one of its processes",
}


def verdict(run: "Assessment") -> str:
    status, reason = run.ending
    length = duration(run.scores.last_tick + 1, run.scenario.plant.period_s)
    what = f"The run {_ENDINGS.get(status, status)} after {length}"
    if run.failed:
        return "; ".join([f"{what}: {reason.rstrip('.')}", *_link_causes(run)]) + "."
    if reason:
        what += f" ({reason.rstrip('.')})"
    if run.holding and not run.holding.holds:
        causes = [*_link_causes(run), *_other_causes(run, run.holding)]
        how = _miss(run.scenario, run.holding)
        return "; ".join([f"{what}, but is not holding its setpoint: {how}", *causes[:1]]) + "."
    basis = f"on the {run.stability.basis}"
    if run.stability.stable is False:
        unstable = f"{what}, but its last law is not mean-square stable {basis}"
        return ": ".join([unstable, *_link_causes(run)[:1]]) + "."
    if run.holding:
        sensor = run.scenario.plant.sensors[run.holding.sensor]
        return (
            f"{what}, holding its setpoint{_under(run)}: {sensor.name} is at "
            f"{quantity(run.holding.setpoint, sensor.unit, 6)} with an rms error of "
            f"{quantity(run.holding.rms_error, sensor.unit, 2)}."
        )
    stable = f", with a law that is mean-square stable {basis}" * bool(run.stability.stable)
    return f"{what}{_under(run)}{stable}."


def limit_passed(scenario: Scenario, rate: float, bursts: float | None, tick: int = 0) -> str:
    """Names the limit if these losses of commands are more than the true plant can stand."""
    if not rate or (model := scenario.plant.model) is None or model.rig:
        return ""
    stage, on_drop = model.stage_at(tick), scenario.plant.actuation.on_drop
    limit = max_drop_rate(stage.A, stage.B, on_drop=on_drop)
    if bursts and rate < limit:
        longest = max_mean_burst_length(stage.A, stage.B, rate, on_drop=on_drop)
        past = f"a mean burst length of {bursts:g} is past this plant's limit of {longest:.6g}"
        return past if bursts >= longest else ""
    past = f"a drop rate of {rate:g} is past this plant's limit of {limit:.6g}"
    return past if rate >= limit and limit < 1 else ""


def _link_causes(run: "Assessment") -> list[str]:
    scenario, tick = run.scenario, run.scores.last_tick
    rate, bursts = min(last_losses(scenario, run.link, tick), key=lambda losses: losses[0])
    unseen, _ = scenario.channel.measurements.at(tick)[0].get(Loss, (0.0, None))
    causes = [limit_passed(scenario, rate, bursts, tick) or "no command arrives" * (rate == 1)]
    if unseen:
        model, lost = scenario.plant.model, f"{percent(unseen, 1)} of the measurements were lost"
        limit = (
            measurement_limits(true_sensing(scenario, model))[1] if model and model.is_linear else 1
        )
        causes.append(lost + f", past this plant's limit of {percent(limit, 1)}" * (unseen > limit))
    return [cause for cause in causes if cause]


def _other_causes(run: "Assessment", holding: Holding) -> list[str]:
    """The likeliest first."""
    plant, scores, causes = run.scenario.plant, run.scores, []
    i, scenario = holding.sensor, run.scenario
    for sign, limit in ((1, scenario.soft_max[i]), (-1, scenario.soft_min[i])):
        if sign * holding.setpoint >= sign * limit and sign * holding.mean_error > 0:
            causes.append(f"its soft limit is {quantity(limit, plant.sensors[i].unit, 6)}")
    for index in np.flatnonzero(scores.saturation)[:1]:
        side = "upper" if scores.saturation[index] > 0 else "lower"
        causes.append(f"{plant.actuators[index].name} is at its {side} limit")
    if run.mode == "commissioning":
        causes.append("the controller was still commissioning")
    if run.stability.stable is False:
        causes.append(f"the last law is not mean-square stable on the {run.stability.basis}")
    ago = scores.last_tick + 1 - holding.since
    if holding.since and ago < scores.last_tick / 10:
        causes.append(f"the setpoint changed only {duration(ago, plant.period_s)} before the end")
    if run.mode == "baseline":
        causes.append(f"it ended{_under(run)}")
    if scores.delivered < scores.steps:
        causes.append(
            f"{percent(scores.steps - scores.delivered, scores.steps)} of the commands were lost"
        )
    return causes


def _miss(scenario: Scenario, holding: Holding) -> str:
    sensor, error = scenario.plant.sensors[holding.sensor], holding.mean_error
    setpoint = quantity(holding.setpoint, sensor.unit, 6)
    if abs(error) < holding.rms_error / 2:
        rms = quantity(holding.rms_error, sensor.unit, 3)
        return f"{sensor.name} swings about {setpoint} with an rms error of {rms}"
    side = "below" if error > 0 else "above"
    return f"{sensor.name} is {quantity(abs(error), sensor.unit, 3)} {side} {setpoint}"


def _under(run: "Assessment") -> str:
    if run.mode == "baseline":
        return " under the PID" if run.under_pid else " under the baseline law"
    return " while still commissioning" * (run.mode == "commissioning")
