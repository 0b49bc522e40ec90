"""Optimal control of a known plant over a lossy link."""

from typing import Any, NamedTuple

import numpy as np

from lossyloop.core.arrays import (
    MAX_STATES,
    Matrix,
    as_array,
    as_dynamics,
    as_matrix,
    as_probability,
    as_weight,
)
from lossyloop.core.errors import InputError, NotStabilizable
from lossyloop.core.jit import kernel
from lossyloop.core.layout import Layout
from lossyloop.core.numerics.linalg import cholesky
from lossyloop.core.numerics.riccati import solve
from lossyloop.core.problem import Problem, loss_chain, shortest_burst_length
from lossyloop.theory.limits import burst_limit, drop_limit, spectral_radius


class Solution(NamedTuple):
    """For u = gain @ x. Where the actuator holds, x is the state followed by the last input."""

    S: Matrix  # x'Sx is the cost to come, above the average, on the tick after a delivery
    gain: Matrix


def solve_riccati(
    A: Any,
    B: Any,
    Q: Any,
    R: Any,
    drop_rate: float = 0.0,
    *,
    mean_burst_length: float | None = None,
    on_drop: str = "zero",
    N: Any = None,
) -> Solution:
    """The stabilising gain of least mean cost x'Qx + 2x'Na + a'Ra, where a is the applied input.

    Commands are lost independently, or in bursts of a mean length. On a drop the actuator applies
    "zero" or keeps "hold" of its last input. Raises NotStabilizable where no gain will do.
    """
    plain = mean_burst_length is None and str(on_drop) == "zero" and N is None
    if plain and (solution := _solve_arrays(A, B, Q, R, drop_rate)):
        return solution
    theta, problem = _pose(A, B, on_drop, _chain(drop_rate, mean_burst_length), Q, R)
    gain, S = np.zeros(problem.hold.shape), np.empty(problem.Q.shape)
    shift, shifted = (0.0, (theta, problem)) if N is None else _complete_square(theta, problem, N)
    if not solve(*shifted, gain, S):
        raise NotStabilizable(_explain(theta, problem, drop_rate, mean_burst_length))
    return Solution(S, gain - shift)


def max_drop_rate(
    A: Any, B: Any, *, mean_burst_length: float | None = None, on_drop: str = "zero"
) -> float:
    """The drop rate below which some gain stabilises the plant; 0 if none ever does."""
    _chain(0.0, mean_burst_length)
    return drop_limit(*_pose(A, B, on_drop), mean_burst_length)


def max_mean_burst_length(A: Any, B: Any, drop_rate: float, *, on_drop: str = "zero") -> float:
    """The mean burst length below which some gain stabilises the plant at this drop rate.

    It is infinite if bursts of any length will do, and 0 if none will.
    """
    return burst_limit(*_pose(A, B, on_drop), as_probability(drop_rate, "drop_rate"))


def mean_square_radius(
    A: Any,
    B: Any,
    gain: Any,
    drop_rate: float = 0.0,
    *,
    mean_burst_length: float | None = None,
    on_drop: str = "zero",
) -> float:
    """The factor by which the mean-square state grows each tick under u = gain @ x.

    The loop is mean-square stable when this is below 1. Where the actuator holds, the gain may
    have further columns for the last input.
    """
    theta, problem = _pose(A, B, on_drop, _chain(drop_rate, mean_burst_length))
    wide = np.zeros(problem.hold.shape)
    columns = len(problem.Q) if as_array(gain, "gain").size == wide.size else len(theta)
    wide[:, :columns] = as_matrix(gain, "gain", len(wide), columns)
    return spectral_radius(theta, problem, wide)


def _chain(drop_rate: Any, mean_burst_length: Any) -> tuple[float, float]:
    rate = as_probability(drop_rate, "drop_rate")
    if mean_burst_length is None:
        return loss_chain(rate)
    length = as_array(mean_burst_length, "mean_burst_length")
    shortest = shortest_burst_length(rate)
    if length.ndim or length < shortest:
        raise InputError(
            f"mean_burst_length: expected a number of at least {shortest:g} at a drop rate of "
            f"{rate:g}, got {mean_burst_length}"
        )
    return loss_chain(rate, float(length))


def _pose(
    A: Any, B: Any, on_drop: str, chain: tuple[float, float] = (0.0, 0.0), Q: Any = 1, R: Any = 1
) -> tuple[Matrix, Problem]:
    if str(on_drop) not in ("zero", "hold"):
        raise InputError(f'on_drop: expected "zero" or "hold", got {on_drop!r}')
    A, B = as_dynamics(A, B)
    n, m = B.shape
    Q, R = as_weight(Q, "Q", n, definite=False), as_weight(R, "R", m, definite=True)
    layout = Layout(n, m, holds=on_drop == "hold")
    return layout.model(A, B), layout.problem(Q, R, chain)


def _complete_square(
    theta: Matrix, problem: Problem, N: Any
) -> tuple[Matrix, tuple[Matrix, Problem]]:
    """K = R⁻¹N', and the problem without a cross term whose input is a + Kx."""
    (m, states), n = problem.hold.shape, len(theta)
    cross = np.zeros((states, m))
    cross[:n] = as_matrix(N, "N", n, m)
    as_weight(np.block([[problem.Q, cross], [cross.T, problem.R]]), "[Q N; N' R]", definite=False)
    K = np.asarray(np.linalg.solve(problem.R, cross.T), float)
    rows = np.vstack([theta, problem.known])
    rows[:, :states] -= rows[:, states:] @ K
    Q = problem.Q - cross @ K
    Q *= np.abs(Q) > 1e-13 * np.abs(problem.Q)  # What cancels must leave no negative rounding.
    return K, (rows[:n], problem._replace(Q=Q, known=rows[n:], hold=problem.hold + K))


def _explain(theta: Matrix, problem: Problem, drop_rate: float, bursts: float | None) -> str:
    limit = drop_limit(theta, problem)
    if not limit:
        return (
            "no gain stabilises this plant, even without drops: the inputs cannot move one of "
            "its unstable modes, or too weakly for double precision. Check A and B."
        )
    start = f"no gain is mean-square stable at a drop rate of {drop_rate:g}"
    if bursts is not None and (longest := burst_limit(theta, problem, drop_rate)):
        return f"{start} in bursts of mean length {bursts:g}: the limit on that is {longest:.6g}"
    if drop_rate < limit and bursts is None:
        return (
            f"a drop rate of {drop_rate:g} is within this plant's limit of {limit:.6g}, but its "
            "optimal cost is too ill-conditioned for double precision"
        )
    return f"{start}: this plant's limit, for independent drops, is {limit:.6g}"


def _solve_arrays(A: Any, B: Any, Q: Any, R: Any, drop_rate: Any) -> Solution | None:
    """A short cut for matrices that are plainly right, whose checks would outlast the solve."""
    if type(drop_rate) is bool or not (isinstance(drop_rate, float | int) and 0 <= drop_rate <= 1):
        return None
    for matrix in A, B, Q, R:
        if type(matrix) is not np.ndarray or matrix.ndim != 2 or matrix.dtype.kind not in "fiu":
            return None
    n, m = B.shape
    if not (A.shape == Q.shape == (n, n) and R.shape == (m, m)):
        return None
    if not (0 < n <= MAX_STATES and 0 < m <= MAX_STATES):
        return None
    theta = np.empty((n, n + m))
    theta[:, :n], theta[:, n:] = A, B
    Q, R = Q.astype(np.float64, order="C"), R.astype(np.float64, order="C")
    gain, S = np.zeros((m, n)), np.empty((n, n))
    return Solution(S, gain) if _check_and_solve(theta, Q, R, float(drop_rate), gain, S) else None


@kernel
def _check_and_solve(
    theta: Matrix, Q: Matrix, R: Matrix, drop_rate: float, gain: Matrix, S: Matrix
) -> bool:
    """`solve` itself fails on a θ that is not finite."""
    if not (_is_weight(Q, 1e-11) and _is_weight(R, -1e-12)):
        return False
    known, hold = np.zeros((0, theta.shape[1])), np.zeros(gain.shape)
    return solve(theta, Problem(Q, R, known, hold, drop_rate, drop_rate), gain, S)


@kernel
def _is_weight(weight: Matrix, allowance: float) -> bool:
    """Whether it is symmetric, and positive definite once its diagonal has grown by this share."""
    work = np.empty(weight.shape)
    for a in range(len(weight)):
        for b in range(a):
            work[a, b] = weight[a, b]
            if not abs(weight[a, b] - weight[b, a]) <= 1e-14 * abs(weight[a, b]):
                return False
        work[a, a] = weight[a, a] * (1 + allowance) if weight[a, a] else allowance
    return cholesky(work, work)
