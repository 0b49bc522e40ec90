"""`solve_riccati`, checks included, beside SciPy and fixed-point iteration."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import expm, solve_discrete_are

from benchmarks.baselines import riccati as fixed_point
from benchmarks.harness import Row, best_times
from lossyloop import max_drop_rate, solve_riccati


def random_plant(n: int, m: int, radius: float = 1.2) -> tuple[np.ndarray, ...]:
    random = np.random.default_rng([n, m])
    A = random.standard_normal((n, n))
    A *= radius / np.abs(np.linalg.eigvals(A)).max()
    return A, random.standard_normal((n, m)), np.eye(n), np.eye(m)


def compare(what: str, plant: tuple[np.ndarray, ...], p: float, at_most: float | None) -> Row:
    ours, baseline = best_times(
        lambda: solve_riccati(*plant, p),
        lambda: fixed_point(*plant, p) if p else solve_discrete_are(*plant),
    )
    name = "fixed-point iteration" if p else "SciPy"
    return Row(f"solve_riccati, {what}", ours, baseline, name, at_most)


def masses(n: int, m: int) -> tuple[np.ndarray, ...]:
    """A chain of lightly damped masses and springs, whose motion outlasts many bursts."""
    eye = np.eye(half := n // 2)
    K = 2 * eye - np.eye(half, k=1) - np.eye(half, k=-1)
    A = expm(0.1 * np.block([[0 * K, eye], [-K, -0.02 * K]]))
    return A, 0.1 * np.eye(n, m, -half), np.eye(n), np.eye(m)


def bursts(what: str, plant: tuple[np.ndarray, ...]) -> Row:
    ours, baseline = best_times(
        lambda: solve_riccati(*plant, 0.2, mean_burst_length=5, on_drop="hold"),
        lambda: solve_riccati(*plant, 0.2, on_drop="hold"),
    )
    return Row(f"solve_riccati, {what}, bursts of 5", ours, baseline, "independent drops", 3.0)


def rows() -> Iterator[Row]:
    for n, m, at_most in (4, 2, 0.1), (20, 5, 0.5), (50, 12, 0.5):
        yield compare(f"{n} states, no drops", random_plant(n, m), 0.0, at_most)
    plant = random_plant(4, 2)
    yield compare("4 states, 20 % drops", plant, 0.2, 0.1)
    yield compare("4 states, 0.3 % from the limit", plant, 0.997 * max_drop_rate(*plant[:2]), 0.01)
    yield compare("20 states, 20 % drops", random_plant(20, 5), 0.2, None)
    for n, m in (12, 3), (50, 12):
        yield bursts(f"{n} states", random_plant(n, m, 1.02))
    for n, m in (20, 5), (40, 8):
        yield bursts(f"{n} lightly damped states", masses(n, m))
