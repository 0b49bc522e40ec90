"""The judgements in a summary. Each is worked out when it is first asked for."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lossyloop.controller.estimation.estimate import Estimate
from lossyloop.controller.laws.linear import LinearLaw
from lossyloop.core.arrays import Vector
from lossyloop.core.encoding import to_plain
from lossyloop.core.stopping import Ending
from lossyloop.results.responses import Holding, Response
from lossyloop.results.scores import ScoreAccumulator
from lossyloop.results.stability import RARE_PREDICTIONS, LinkRecord, Stability, judge_stability
from lossyloop.results.verdict import verdict
from lossyloop.scenario import Scenario
from lossyloop.theory.closed_loop import ClosedLoop, StateSpace
from lossyloop.theory.margins import Margins, Sensitivity
from lossyloop.theory.pid import pid_law


@dataclass
class Assessment:
    scenario: Scenario
    ending: Ending
    scores: ScoreAccumulator
    snapshot: Mapping[str, Any]  # the controller's last, from itself or its record; or empty
    link: LinkRecord

    @property
    def mode(self) -> str:
        return str(self.snapshot.get("mode", "learned"))

    @property
    def under_pid(self) -> bool:
        return self.snapshot.get("feedback") == "pid" and bool(self.scenario.controller.pid)

    @property
    def failed(self) -> bool:
        return self.ending.status in ("diverged", "tripped")

    @cached_property
    def estimate(self) -> Estimate | None:
        estimate = self.snapshot.get("estimate")
        return Estimate.from_plain(estimate) if isinstance(estimate, dict) else estimate

    @cached_property
    def law(self) -> LinearLaw | None:
        """The one in force at the end. A controller that was killed has left none in its record."""
        law, scenario = self.snapshot.get("law"), self.scenario
        if self.estimate is None or self.mode in ("commissioning", "fault"):
            return None
        if self.under_pid:
            loops, period_s = scenario.controller.pid, scenario.plant.period_s
            return pid_law(loops, period_s, np.zeros(len(scenario.Q)), len(scenario.R))
        if isinstance(law, LinearLaw):
            return law
        known = law or self.snapshot.get("feedback") != "law"
        return LinearLaw.of_snapshot(to_plain(self.snapshot)) if known else None

    @cached_property
    def loop(self) -> ClosedLoop | None:
        """The last law on the learned model."""
        if self.estimate is None or self.law is None:
            return None
        loop = ClosedLoop.of(StateSpace.of_estimate(self.estimate), self.law)
        return loop if loop.is_finite else None

    @cached_property
    def sensitivity(self) -> Sensitivity | None:
        return Sensitivity(self.loop) if self.loop else None

    @cached_property
    def margins(self) -> list[Margins]:
        period_s = self.scenario.plant.period_s or 1.0
        return self.sensitivity.margins(period_s) if self.sensitivity else []

    @cached_property
    def responses(self) -> list[Response]:
        return self.scores.tracking.responses(self._prediction_error)

    @cached_property
    def holding(self) -> Holding | None:
        return self.scores.tracking.holding(self._prediction_error)

    @property
    def holding_setpoint(self) -> bool | None:
        return self.holding.holds and not self.failed if self.holding else None

    @cached_property
    def stability(self) -> Stability:
        """The theory is linear, so a run that contradicts it leaves the answer open."""
        if self.estimate is None or self.law is None:
            return Stability()
        link, scores = self.link, self.scores
        if not self.scenario.plant.real_time:  # The scenario has every fault but lost readings.
            link = link._replace(predicted=scores.scored < (1 - RARE_PREDICTIONS) * scores.steps)
        found = judge_stability(self.scenario, link, scores.last_tick, self.estimate, self.law)
        unproven = found.basis == "estimate" or scores.saturation.any()
        refuted = self.failed or (unproven and self.holding_setpoint is False)
        return Stability() if found.stable and refuted else found

    @property
    def mean_square_stable(self) -> bool | None:
        return self.stability.stable

    @property
    def spectral_radius(self) -> float | None:
        return self.stability.radius

    @property
    def stability_basis(self) -> str | None:
        return self.stability.basis

    @cached_property
    def verdict(self) -> str:
        return verdict(self)

    @property
    def _prediction_error(self) -> Vector:
        noise = self.estimate.noise_std if self.estimate else None
        return np.full(len(self.scenario.Q), np.nan) if noise is None else noise
