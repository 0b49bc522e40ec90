"""Scores each learner's constants on the standard trial: `python -m benchmarks.tune_learners`.

A score is the excess cost over that of `ce`, as a geometric mean over the published plants.
"""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

import lossyloop
from benchmarks.baselines import riccati
from benchmarks.plants import Plant, published
from lossyloop.core.arrays import Vector

SEEDS = range(10_000, 10_100)  # apart from the seeds that sweeps use
DROP_RATE, WARMUP = 0.2, 50
GRIDS: dict[str, dict[str, list[float]]] = {
    "rbmle": {"bias": [0.01, 0.03, 0.1, 0.3, 1]},
    "arbmle": {"bias": [0.03, 0.1, 0.3, 1], "radius": [0.03, 0.1, 1]},
    "ofulq": {"radius": [0.01, 0.03, 0.1, 0.3, 1]},
    "ts": {"inflation": [0.003, 0.01, 0.03, 0.1, 1]},
    "ip": {"dither": [0.01, 0.03, 0.1, 0.3, 1]},
    "rce": {"spread": [0.003, 0.01, 0.03, 0.1, 0.3]},
    "stabl": {"dither": [0.1, 0.3, 1], "dither_steps": [15, 50], "min_episode": [2, 8]},
}


def trimmed_cost(plant: Plant, learner: str, settings: Mapping[str, Any]) -> float:
    """The mean excess cost without the worst 5 % of runs, which would otherwise decide."""
    A, B, Q, R = plant
    told = {"drop_rate": DROP_RATE, "noise_std": 1.0, **settings}
    initial = riccati(A, B, Q, 100 * R, DROP_RATE)[1]
    scenario = lossyloop.load_scenario(
        {
            "plant": {"A": A, "B": B},
            "cost": {"Q": Q, "R": R},
            "channel": {"drop_rate": DROP_RATE},
            "controller": {"learner": learner, "initial_gain": initial, **told},
            "run": {"steps": 2000},
        }
    )
    runs = (lossyloop.simulate(scenario.with_seed(seed)) for seed in SEEDS)
    costs = sorted(run.excess_cost if run.status == "completed" else np.inf for run in runs)
    return float(np.mean(costs[: len(costs) * 95 // 100]))


def log_costs(learner: str, **settings: Any) -> Vector:
    return np.log([trimmed_cost(plant, learner, settings) for plant in published().values()])


def main() -> None:
    reference = log_costs("ce", warmup_steps=WARMUP)

    def show(learner: str, **settings: Any) -> None:
        score = np.exp(np.mean(log_costs(learner, **settings) - reference))
        print(f"{score:.3f} {learner} {settings}", flush=True)

    for learner in ("ce", "tsde", "rbmle"):  # under the safe start
        show(learner)
    for learner, grid in {"tsde": {}, **GRIDS}.items():
        for values in itertools.product(*grid.values()):
            show(learner, warmup_steps=WARMUP, options=dict(zip(grid, values, strict=True)))


if __name__ == "__main__":
    main()
