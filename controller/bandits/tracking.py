"""The kernels of the link chooser: delivery rates that may change, and decisions from them.

A *tally* follows one delivery rate, as a line in the link's signal where there is one. It fades
with time, so a link left idle is tried again, and is wiped when reports contradict it.
`tallies[link, ALL]` takes every report on a link. The other four split them by what the report
before said: whether it was on the same link, and whether that command arrived.
"""

import math
from typing import Any

import numpy as np

from lossyloop.controller.bandits.checks import Choices, Records
from lossyloop.controller.bandits.indices import (
    bernoulli_kl,
    default_bernoulli_index,
)
from lossyloop.controller.bandits.planning import adaptive_alphas, plan
from lossyloop.core.arrays import Vector
from lossyloop.core.jit import kernel, tick_kernel

TALLY = np.dtype(
    [
        ("count", float),  # of reports, faded
        ("rate", float),
        ("signals", float),  # how many of the reports had a signal
        ("signal", float),  # their mean
        ("spread", float),  # Σ (signal − mean)²
        ("trend", float),  # Σ (signal − mean)·(delivered − rate)
        ("worse", float),  # the two CUSUM statistics
        ("better", float),
    ]
)
STATUS = np.dtype(
    [
        ("first", float),  # the link that wins ties
        ("weight", float),  # of all reports, faded
        ("link", float),  # the last report
        ("delivered", float),
        ("clustered", float),
        ("until_plan", float),
        ("chosen", float),  # the link that the plan last turned to
        ("patience", float),  # choices left to wait for a report on it
    ]
)
ALL, AFTER_OWN_DROP, AFTER_OWN_DELIVERY, TALLIES = 4, 2, 3, 5

MEMORY = 3000.0  # reports, over which a tally fades to 1/e
_FLOOR = 1e-9  # keeps a faded count off zero
_ODDS, _ALARM = 4.0, 9.0  # a change is odds 4 times better or worse, e⁹ times as likely as none
_CLUSTERED, _STEADY = 7.0, 2.0  # log-likelihood ratios at which losses start and cease to cluster
_PLAN_EVERY, _PATIENCE = 256, 8  # reports; choices
_PRIOR_DROPS, _PRIOR_DELIVERIES = 0.15, 1.5  # hopeful, so that untried moves are tried


@tick_kernel
def _predict(tally: Any, signal: float) -> tuple[float, float]:
    """The delivery rate at this signal, and how many reports at that very signal it is worth."""
    rate, count = tally["rate"], tally["count"]
    if not math.isfinite(signal) or tally["spread"] <= 0:
        return rate, count
    offset = signal - tally["signal"]
    # A ridge of the offset's own size: free of units, and no slope is trusted far from its data.
    spread = tally["spread"] + offset * offset
    rate += offset * tally["trend"] / spread
    return min(max(rate, 0.0), 1.0), 1 / (1 / count + offset * offset / spread)


@tick_kernel
def _fade(tally: Any, keep: float) -> None:
    tally["count"] = max(tally["count"] * keep, _FLOOR)
    if tally["count"] == _FLOOR:
        keep = 0.0
    tally["signals"] *= keep
    tally["spread"] *= keep
    tally["trend"] *= keep


@tick_kernel
def _record(tally: Any, delivered: float, signal: float) -> bool:
    """Add a report. Return whether it set off one of the two CUSUM tests for a change."""
    rate, count = _predict(tally, signal)
    rate = (rate * count + 1) / (count + 2)
    step = delivered * math.log(_ODDS)
    tally["better"] = max(tally["better"] + step - math.log(1 + rate * (_ODDS - 1)), 0.0)
    tally["worse"] = max(tally["worse"] - step - math.log(1 + rate * (1 / _ODDS - 1)), 0.0)
    changed = max(tally["better"], tally["worse"]) > _ALARM
    if changed:
        _fade(tally, 0.0)
        tally["better"] = tally["worse"] = 0.0
    surprise = delivered - tally["rate"]
    tally["count"] += 1
    tally["rate"] += surprise / tally["count"]
    if math.isfinite(signal):
        offset = signal - tally["signal"]
        tally["signals"] += 1
        tally["signal"] += offset / tally["signals"]
        remainder = offset * (1 - 1 / tally["signals"])
        tally["spread"] += remainder * offset
        tally["trend"] += remainder * surprise
    return bool(changed)


@tick_kernel
def _clustering(tallies: Records) -> float:
    """The most evidence, on any link, that drops are likelier after drops than otherwise."""
    evidence = 0.0
    for link in range(len(tallies)):
        bad, good = tallies[link, AFTER_OWN_DROP], tallies[link, AFTER_OWN_DELIVERY]
        if bad["rate"] < good["rate"]:
            share = bad["count"] / (bad["count"] + good["count"])
            rate = min(good["rate"] + share * (bad["rate"] - good["rate"]), 1 - _FLOOR)
            after_drop = bad["count"] * bernoulli_kl(bad["rate"], rate)
            evidence = max(evidence, after_drop + good["count"] * bernoulli_kl(good["rate"], rate))
    return evidence


@tick_kernel
def observe(
    tallies: Records, statuses: Records, link: int, delivered: float, signal: float
) -> bool:
    """Take in a report. Return whether losses cluster."""
    status, keep = statuses[0], 1 - 1 / MEMORY
    for i in range(len(tallies)):
        for j in range(TALLIES):
            _fade(tallies[i, j], keep)
    status["weight"] = status["weight"] * keep + 1
    _record(tallies[link, ALL], delivered, signal)
    tally = tallies[link, 2 * (link == status["link"]) + (status["delivered"] > 0)]
    changed = _record(tally, delivered, math.nan)
    # A report that adds much to its tally brings the next plan much nearer.
    status["until_plan"] -= 1.0 if changed else 1 / _PLAN_EVERY + 2 / tally["count"]
    if not (delivered and status["delivered"]):
        bar = _STEADY if status["clustered"] else _CLUSTERED
        status["clustered"] = _clustering(tallies) > bar
    if link == status["chosen"]:
        status["patience"] = 0
    status["link"], status["delivered"] = link, delivered
    return bool(status["clustered"])


@tick_kernel
def _leading_rate(tallies: Records) -> float:
    leader = tallies[0, ALL]
    for link in range(len(tallies)):
        if tallies[link, ALL]["count"] > leader["count"]:
            leader = tallies[link, ALL]
    return float((leader["rate"] * leader["count"] + 1) / (leader["count"] + 2))


@tick_kernel
def choose_by_index(tallies: Records, statuses: Records, signals: Vector) -> int:
    """The link with the highest reward-biased index. With no signals, this is the plain bandit."""
    links, leading = len(tallies), _leading_rate(tallies)
    best, best_index = 0, -math.inf
    for turn in range(links):
        link = (int(statuses[0]["first"]) + turn) % links
        if tallies[link, ALL]["count"] <= _FLOOR:
            return link
        rate, count = _predict(tallies[link, ALL], signals[link])
        index = default_bernoulli_index(rate, count, leading, statuses[0]["weight"], links, 1.0)
        if index > best_index:
            best, best_index = link, index
    return best


@kernel
def _replan(tallies: Records, policy: Choices) -> None:
    links = len(tallies)
    counts = np.zeros((2 * links, links, 2 * links))
    visits, rewards = np.empty((2 * links, links)), np.empty((2 * links, links))
    for state in range(2 * links):
        for link in range(links):
            tally = tallies[link, 2 * (link == state // 2) + state % 2]
            counts[state, link, 2 * link] = tally["count"] * (1 - tally["rate"]) + _PRIOR_DROPS
            counts[state, link, 2 * link + 1] = tally["count"] * tally["rate"] + _PRIOR_DELIVERIES
            visits[state, link], rewards[state, link] = tally["count"], state % 2
    plan(counts, rewards, adaptive_alphas(visits), policy)


@kernel
def choose_by_plan(tallies: Records, statuses: Records, policy: Choices) -> int:
    """The reward-biased MDP's action. Its state is the last report: 2·link + delivered."""
    status = statuses[0]
    if status["patience"] > 0:  # late reports on the link just left say nothing of this one
        status["patience"] -= 1
        return int(status["chosen"])
    if status["until_plan"] <= 0:
        status["until_plan"] = 1.0
        _replan(tallies, policy)
    link = policy[int(2 * status["link"] + status["delivered"])]
    if link != status["link"]:
        status["chosen"], status["patience"] = link, _PATIENCE
    return int(link)
