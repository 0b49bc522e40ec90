"""The default Bernoulli RBMLE against Thompson sampling, on problems that it was not fitted to.

Run as `python -m benchmarks.held_out_bandits [SEEDS]`. It prints a Markdown table.
"""

import sys

import numpy as np

from lossyloop.study.bandits import Arms
from lossyloop.study.decisions import DecisionStudy
from lossyloop.study.runner import run_jobs

PROBLEMS = [
    ([0.01, 0.02], 20_000),
    ([0.02, 0.05, 0.05, 0.1], 3_000),
    (np.linspace(0.01, 0.1, 10), 20_000),
    ([0.1] + [0.05] * 24, 10_000),
    ([0.45, 0.55], 1_000),
    (np.linspace(0.3, 0.5, 5), 10_000),
    (np.linspace(0.61, 0.7, 10), 100_000),
    (np.linspace(0.1, 0.75, 40), 5_000),
    ([0.8, 0.9], 50_000),
    ([0.6, 0.8, 0.9, 0.95], 10_000),
    (np.linspace(0.9, 0.99, 10), 10_000),
    ([0.97, 0.98, 0.995], 30_000),
    ([0.003, 0.006, 0.009, 0.015], 40_000),
    ([0.25, 0.38, 0.4, 0.42, 0.52, 0.55], 25_000),
    ([0.88, 0.93, 0.96, 0.975, 0.992], 15_000),
]


def main(seeds: int) -> None:
    print("| means | arms | steps | `rbmle` | `thompson` | ratio |\n|---|---|---|---|---|---|")
    ratios = []
    for means, steps in PROBLEMS:
        study = DecisionStudy(Arms(means), ["rbmle", "thompson"], steps, seeds)
        ours, theirs = (each.curve.mean[-1] for each in study.standings(run_jobs(study)))
        ratios.append(ours / theirs)
        cells = f"{len(means)} | {steps:,} | {ours:.1f} | {theirs:.1f} | {ratios[-1]:.2f}"
        print(f"| {min(means):g} to {max(means):g} | {cells} |", flush=True)
    print(f"\nGeometric mean {np.exp(np.log(ratios).mean()):.2f}; worst {max(ratios):.2f}.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200)
