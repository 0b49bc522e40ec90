"""What a sweep's runs add up to, cell by cell.

Means are over the runs that completed, and stand beside the count of those that did not. In the
median, the 95th percentile and the trimmed mean, a run that did not complete is infinitely bad.
"""

import math
from collections import Counter
from typing import Any

import numpy as np

from lossyloop.core.arrays import Vector
from lossyloop.report.curves import MeanCurve
from lossyloop.study.grid import Cell
from lossyloop.study.journal import Result
from lossyloop.study.trials import POINTS_A_DECADE, STATUSES

TRIM = 0.1  # the share of the runs that the trimmed mean leaves out at each end

_KEPT = ("excess_cost", "mean_cost", "regret", "optimal_cost", "estimation_error", "seconds")


class Score:
    """Keeps a few numbers for each seed, and of the curves only their running means."""

    def __init__(self, cell: Cell, seeds: int, ticks: list[int]) -> None:
        self.cell, self.ticks = cell, np.array(ticks)
        self.statuses: Counter[str] = Counter()
        self.unstable, self.first_failure = 0, ""
        self.completed = np.zeros(seeds, bool)
        self.values = {key: np.full(seeds, np.nan) for key in _KEPT}
        self.excess, self.error = MeanCurve(len(ticks)), MeanCurve(len(ticks))

    def add(self, seed: int, result: Result) -> None:
        self.statuses[status := result["status"]] += 1
        if status == "failed" and not self.first_failure:
            self.first_failure = f"seed {seed}: {result['reason']}"
        if status == "completed":
            self.completed[seed] = True
            self.unstable += result["mean_square_stable"] is False
            for key, values in self.values.items():
                values[seed] = result[key]
            self.excess.add(result["excess_curve"])
            self.error.add(result["error_curve"])

    def row(self, rival: "Score") -> dict[str, Any]:
        """docs/sweeps.md says what each column means. What is unknown or infinite is NaN."""
        done = {key: values[self.completed] for key, values in self.values.items()}
        paired = self.values["excess_cost"] - rival.values["excess_cost"]
        paired = paired[self.completed & rival.completed]
        row = {
            "mean_excess_cost": _mean(done["excess_cost"]),
            "excess_cost_error": _standard_error(done["excess_cost"]),
            **self._order_statistics(),
            "excess_over_first": _mean(paired),
            "excess_over_first_error": _standard_error(paired),
            "growth": self._growth(),
            "mean_cost": _mean(done["mean_cost"]),
            "mean_cost_error": _standard_error(done["mean_cost"]),
            "optimal_cost": _mean(done["optimal_cost"]),
            "mean_regret": _mean(done["regret"]),
            "estimation_error": _mean(done["estimation_error"]),
            "us_per_tick": 1e6 * _mean(done["seconds"]) / self.cell.scenario.steps,
        }
        return {
            **self.cell.columns,
            "runs": len(self.completed),
            **{status: self.statuses[status] for status in STATUSES},
            "unstable": self.unstable,
            **{key: value if math.isfinite(value) else math.nan for key, value in row.items()},
        }

    def _order_statistics(self) -> dict[str, float]:
        ranked = np.sort(np.where(self.completed, self.values["excess_cost"], np.inf))
        if np.isnan(ranked[-1]):
            ranked[:] = np.nan
        cut = int(TRIM * len(ranked))
        return {
            "median_excess_cost": float(np.median(ranked)),
            "p95_excess_cost": float(ranked[math.ceil(0.95 * len(ranked)) - 1]),
            "trimmed_excess_cost": _mean(ranked[cut : len(ranked) - cut]),
        }

    def _growth(self) -> float:
        """The exponent of T in the mean excess cost, from a tenth of the run to its end."""
        curve = self.excess.mean[-1 - POINTS_A_DECADE :]
        whole = self.excess.counts[-1] == self.statuses["completed"]
        known = whole and len(curve) > POINTS_A_DECADE and curve[0] > 0
        return math.log10(curve[-1] / curve[0]) if known else math.nan


def _mean(values: Vector) -> float:
    return float(values.mean()) if len(values) else math.nan


def _standard_error(values: Vector) -> float:
    return float(values.std(ddof=1)) / math.sqrt(len(values)) if len(values) > 1 else math.nan
