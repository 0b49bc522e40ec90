"""The default Bernoulli RBMLE against Thompson sampling, on problems that it was not fitted to.

Run as `python -m benchmarks.held_out_bandits [SEEDS]`. It prints a Markdown table.
"""

import sys

import numpy as np

from lossyloop.study.bandits import Arms
from lossyloop.study.decisions import DecisionStudy
from lossyloop.study.runner import run_jobs

PROBLEMS = [
    ([0.015, 0.03], 15_000),
    ([0.03, 0.06, 0.07, 0.13], 4_000),
    (np.linspace(0.005, 0.08, 12), 25_000),
    ([0.12] + [0.06] * 29, 8_000),
    ([0.42, 0.5, 0.57], 2_000),
    (np.linspace(0.35, 0.6, 7), 12_000),
    (np.linspace(0.44, 0.52, 9), 60_000),
    (np.linspace(0.15, 0.7, 35), 6_000),
    ([0.78, 0.86], 30_000),
    ([0.65, 0.75, 0.88, 0.91, 0.94], 8_000),
    (np.linspace(0.86, 0.98, 13), 12_000),
    ([0.96, 0.975, 0.993], 25_000),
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
