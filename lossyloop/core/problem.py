"""The planning problem: everything that the optimal gain depends on, but for the unknown rows."""

from typing import NamedTuple

import numpy as np

from lossyloop.core.arrays import Matrix


class Problem(NamedTuple):
    """Minimise the mean of x'Qx + a'Ra, for x⁺ = Ax + Ba + w with N states and m inputs.

    The applied input a is the command u = Gx when that arrives, and `hold` @ x when it is lost.
    [A B] is a model θ, n × (N + m), stacked on the `known` rows. Noise enters θ's rows only.
    In the papers' setting n = N, `hold` is zero, and the two drop rates are equal.
    """

    Q: Matrix  # N × N
    R: Matrix  # m × m
    known: Matrix  # (N − n) × (N + m): rows that shift past outputs and inputs along
    hold: Matrix  # m × N
    drop_after_delivery: float  # the two-state chain of losses
    drop_after_drop: float

    @property
    def drop_rate(self) -> float:
        """The long-run share of commands that are lost."""
        return stationary_drop_rate(self.drop_after_delivery, self.drop_after_drop)


def stationary_drop_rate(after_delivery: float, after_drop: float) -> float:
    """Of a `loss_chain`. Kernels call it as `krylov.drop_share`."""
    return after_delivery / (after_delivery + (1 - after_drop)) if after_delivery else 0.0


def loss_chain(drop_rate: float, mean_burst_length: float | None = None) -> tuple[float, float]:
    """The chance of a drop after a delivery, and after a drop."""
    if mean_burst_length is None or drop_rate in (0, 1):
        return float(drop_rate), float(drop_rate)
    recovery = 1 / mean_burst_length
    return min(recovery * drop_rate / (1 - drop_rate), 1.0), 1 - recovery


def burst_length(after_delivery: float, after_drop: float) -> float | None:
    """The mean, for a `loss_chain`. None if its drops are independent, or never end."""
    return None if after_drop in (after_delivery, 1) else 1 / (1 - after_drop)


def shortest_burst_length(drop_rate: float) -> float:
    """The least mean that fits this rate, since a delivery parts each two bursts; less rounding."""
    return max(1.0, drop_rate / (1 - drop_rate) * (1 - 1e-12)) if drop_rate < 1 else 1.0


def plain_problem(
    Q: Matrix, R: Matrix, drop_rate: float, mean_burst_length: float | None = None
) -> Problem:
    """The problem for a fully measured plant whose input is zero on a drop."""
    n, m = len(Q), len(R)
    chain = loss_chain(drop_rate, mean_burst_length)
    return Problem(Q, R, np.zeros((0, n + m)), np.zeros((m, n)), *chain)
