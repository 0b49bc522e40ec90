"""What each part of `auto` is worth on the held-out plants: `python -m benchmarks.ablate_auto`.

A figure is the mean excess cost without that part over the one with it, on the same seeds, as a
geometric mean over the plants.
"""

import math
from typing import Any
from unittest.mock import patch

import numpy as np
import typer
from scipy.stats import gmean

from benchmarks import trial
from benchmarks.plants import held_out
from lossyloop.controller.learners.auto import Auto
from lossyloop.controller.learners.methods import dual, structure
from lossyloop.core.arrays import Vector

# Each start is a factor on R for the initial gain, a number of ticks, and changes to what is told.
STARTS: dict[str, tuple[float, int, dict[str, Any]]] = {
    "poor gain": (100, 2000, {}),
    "good gain": (3, 2000, {}),
    "noise level not told": (100, 50, {"noise_std": None}),
    "no gain": (100, 50, {"initial_gain": None, "adapt": False}),
}
POOR, GOOD, UNTOLD, NO_GAIN = STARTS


def _blind_to(field: str) -> Any:
    """`hedge`, with one field of the gain's error set to zero."""
    hedge = dual.hedge
    return lambda loop, error, initial: hedge(
        loop, error._replace(**{field: 0 * getattr(error, field)}), initial
    )


def _without_dither(*arguments: Any, excite: Any = dual.excite) -> Any:
    return None, excite(*arguments)[1]


ABLATIONS: dict[str, tuple[object, dict[str, Any], tuple[str, ...]]] = {
    "the sparse prior, leaving a Gaussian one": (Auto, {"SPARSE": False}, (POOR,)),
    "the prior's allowance for dense plants": (structure, {"DENSE": structure.SAMPLED}, (POOR,)),
    "the prior that every input has an effect": (structure, {"INSISTENCE": 0}, (POOR,)),
    "the initial gain as evidence": (dual, {"TRUNCATIONS": 0}, (POOR,)),
    "the growing horizon": (dual, {"FORESIGHT": 1e9}, (POOR,)),
    "shrinking the step from the initial gain": (
        dual,
        {"hedge": _blind_to("covariance")},
        (POOR, GOOD),
    ),
    "holding back while the cost is unsure": (
        dual,
        {"hedge": _blind_to("uncertainty")},
        (POOR,),
    ),
    "dither": (dual, {"excite": _without_dither}, (POOR,)),
    "the limit on what excitation may cost": (dual, {"BUDGET": 1e3}, (POOR,)),
    "B's uncertainty in the cost of an input": (dual, {"CAUTION": 0.0}, (POOR, NO_GAIN)),
    "the extra credit for what drops teach": (dual, {"DROP_CREDIT": 1.0}, (POOR, GOOD)),
    "raising the gain to learn": (dual, {"BOOST": 0.0}, (POOR,)),
    "two in three of the plans": (dual, {"EPISODE": 0.3, "MAX_GROWTH": 1e3}, (POOR,)),
    "less excitation while the noise level is a guess": (dual, {"UNTOLD": 0.0}, (UNTOLD,)),
    "more excitation when there is no gain": (dual, {"URGENCY": 1.0}, (NO_GAIN,)),
}


def mean_costs(start: str, seeds: int) -> Vector:
    """A diverged run counts as a thousand times the median."""
    detuning, steps, changes = STARTS[start]
    means = []
    for plant in held_out().values():
        settings = trial.scenario(plant, "auto", trial.Conditions(steps, detuning=detuning))
        settings["controller"] |= changes
        costs = trial.excess_costs(settings, seeds)
        means.append(np.where(costs == math.inf, 1e3 * np.median(costs), costs).mean())
    return np.array(means)


def main(seeds: int = 8) -> None:
    whole = {start: mean_costs(start, seeds) for start in STARTS}
    trial.print_row("without", "start", "all plants", "worst plant")
    trial.print_row(*["---"] * 4)
    for name, (owner, changes, starts) in ABLATIONS.items():
        for start in starts:
            with patch.multiple(owner, **changes):
                ratios = mean_costs(start, seeds) / whole[start]
            trial.print_row(name, start, f"{gmean(ratios):.2f}", f"{ratios.max():.1f}")


if __name__ == "__main__":
    typer.run(main)
