"""Whether a run's last law is mean-square stable, under the faults in force at its end."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from lossyloop.channel.faults.corruption import Corruption
from lossyloop.channel.faults.delay import Delay
from lossyloop.channel.faults.duplication import Duplication
from lossyloop.channel.faults.loss import Loss
from lossyloop.channel.faults.outage import Outage
from lossyloop.controller.estimation.estimate import Estimate
from lossyloop.controller.laws.linear import LinearLaw
from lossyloop.core.problem import loss_chain
from lossyloop.scenario import Scenario
from lossyloop.theory.closed_loop import ClosedLoop, LossyLoop, StateSpace

RARE_TIMEOUT = 1e-3  # the chance that a burst outlasts the command timeout, if it is to be ignored
RARE_PREDICTIONS = 0.01  # of the commands: so few are hiccups, and no fault of the link or sensor


class LinkRecord(NamedTuple):
    """What the record shows of the link, and the scenario does not."""

    drop_rate: float | None = None  # as last set from the live view
    predicted: bool = False  # measurements were lost or late, so commands rested on predictions


class Stability(NamedTuple):
    stable: bool | None = None
    radius: float | None = None
    basis: str | None = None  # "true plant" or "estimate"


def last_losses(
    scenario: Scenario, link: LinkRecord, tick: int
) -> Iterator[tuple[float, float | None]]:
    """Each link's drop rate and mean burst length. Outages and corrupt packets count as drops."""
    for route in scenario.channel.links:
        faults, _ = route.at(tick)
        rate, bursts = faults.get(Loss, (0.0, None))
        rate = 1.0 if Outage in faults else rate if link.drop_rate is None else link.drop_rate
        yield rate + (1 - rate) * faults.get(Corruption, 0.0), bursts


def _only_loses_commands(scenario: Scenario, link: LinkRecord, tick: int) -> bool:
    """Whether the controller sees every tick in time, and the drops follow a two-state chain."""
    channel = scenario.channel
    measurements, commands, *more = (
        route.at(tick)[0] for route in (channel.measurements, *channel.links)
    )
    bursty = commands.get(Loss, (0, None))[1] is not None
    return (
        not (more or link.predicted or scenario.controller.lookahead)
        and set(measurements) <= {Delay, Duplication}
        and set(commands) <= {Loss, Delay, Duplication, *(() if bursty else (Corruption,))}
        and sum(sum(faults.get(Delay, ())) for faults in (measurements, commands)) < 1
    )


def judge_stability(
    scenario: Scenario, link: LinkRecord, tick: int, estimate: Estimate, law: LinearLaw
) -> Stability:
    """On the true plant where that is known and linear, and otherwise on the estimate."""
    if not _only_loses_commands(scenario, link, tick):
        return Stability()
    plant, chains = scenario.plant, [loss_chain(*next(last_losses(scenario, link, tick)))]
    if plant.real_time and estimate.drop_rate:  # A real network loses packets of its own.
        chains.append(loss_chain(estimate.drop_rate, estimate.mean_burst_length))
    holds, timeout = plant.actuation.on_drop == "hold", plant.timeout_ticks
    if holds and timeout and max(again for _, again in chains) ** timeout > RARE_TIMEOUT:
        return Stability()
    truth = StateSpace.of_simulation(plant.model, tick)
    loop = ClosedLoop.of(truth or StateSpace.of_estimate(estimate), law)
    radius = max(map(LossyLoop(loop, holds).radius, chains)) if loop.is_finite else math.inf
    basis = "true plant" if truth else "estimate"
    return Stability(radius < 1, radius if radius < math.inf else None, basis)
