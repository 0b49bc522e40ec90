"""The steps of policy iteration: close the loop with a gain, value it, and improve the gain."""

import math
from typing import NamedTuple

import numpy as np

from lossyloop.core.arrays import Matrix, Vector
from lossyloop.core.jit import inner_kernel, kernel, separate_kernel
from lossyloop.core.numerics.linalg import (
    cholesky,
    copy,
    multiply,
    multiply_tn,
    solve_lower,
    solve_lower_transposed,
)
from lossyloop.core.numerics.lyapunov import solve_lyapunov
from lossyloop.core.problem import Problem

_PADDING = 1e-2  # the stability test needs a cost of at least this many units in every direction
ROUGH = _PADDING / 2  # a residual that cannot change that test's verdict
_AMPLE = 0.2  # a Q that is above this many units bears a larger one
_MARGIN = 1e-14  # a loop this close to the edge of stability is on it, for all that rounding shows


class Loop(NamedTuple):
    """A plant under a gain, in the terms of `lyapunov.py`."""

    A: Matrix
    B: Matrix
    chain: Matrix
    unit: Vector  # a positive cost for each state, which sets its scale
    padding: float  # how many units make Q safely positive definite
    rough: float  # ROUGH, or the larger residual that this Q bears
    F: Matrix
    effort: Matrix  # K'RK, for the gain K that acts on a delivery and on a drop
    C: Matrix
    X: Matrix
    wide: Matrix  # scratch space, m × N twice
    H: Matrix  # scratch space, m × m


@kernel
def dynamics(theta: Matrix, problem: Problem) -> tuple[Matrix, Matrix]:
    """A and B: θ stacked on the known rows."""
    known = problem.known
    m, N = problem.hold.shape
    A, B = np.empty((N, N)), np.empty((N, m))
    for i in range(N):
        for j in range(N + m):
            entry = theta[i, j] if i < len(theta) else known[i - len(theta), j]
            if j < N:
                A[i, j] = entry
            else:
                B[i, j - N] = entry
    return A, B


@separate_kernel
def open_loop(theta: Matrix, problem: Problem) -> Loop:
    """The loop with its mode of loss filled in; `close` fills in the other."""
    A, B = dynamics(theta, problem)
    N, m = B.shape
    first, again = problem.drop_after_delivery, problem.drop_after_drop
    modes = 1 if first == again or first == 0 else 2
    chain = np.empty((modes, 2))
    chain[-1, 0], chain[-1, 1] = 1 - again, again
    chain[0, 0], chain[0, 1] = 1 - first, first
    unit, F, effort = np.empty(N), np.empty((2, N, N)), np.empty((2, N, N))
    padding, rough = _measure(problem.Q, F[0], unit)
    C, X = np.empty((modes, N, N)), np.empty((modes, N, N))
    wide, H = np.empty((2, m, N)), np.empty((m, m))
    _feed_back(A, B, problem.R, problem.hold, wide[0], F[1], effort[1])
    return Loop(A, B, chain, unit, padding, rough, F, effort, C, X, wide, H)


@inner_kernel
def _measure(Q: Matrix, work: Matrix, unit: Vector) -> tuple[float, float]:
    """Write the units, and return a loop's `padding` and `rough`."""
    least = math.inf
    for a in range(len(Q)):
        if 0 < Q[a, a] < least:
            least = Q[a, a]
    for a in range(len(Q)):
        unit[a] = Q[a, a] if Q[a, a] > 0 else least if least < math.inf else 1.0
    for margin in _AMPLE, _PADDING:
        copy(Q, work)
        for a in range(len(Q)):
            work[a, a] -= margin * unit[a]
        if cholesky(work, work):
            return 0.0, margin / 2
    return _PADDING, ROUGH


@inner_kernel
def _feed_back(
    A: Matrix, B: Matrix, R: Matrix, K: Matrix, work: Matrix, F: Matrix, effort: Matrix
) -> None:
    multiply(R, K, work)
    multiply_tn(K, work, effort)
    multiply(B, K, F)
    for a in range(len(A)):
        for b in range(len(A)):
            F[a, b] += A[a, b]


@inner_kernel
def close(loop: Loop, Q: Matrix, R: Matrix, gain: Matrix, padding: float) -> None:
    """Set F and the expected cost of a tick, C, with `padding` units added to Q."""
    C, effort = loop.C, loop.effort
    _feed_back(loop.A, loop.B, R, gain, loop.wide[0], loop.F[0], effort[0])
    for i in range(len(C)):
        q, p = loop.chain[i, 0], loop.chain[i, 1]
        for a in range(len(Q)):
            for b in range(len(Q)):
                C[i, a, b] = Q[a, b] + q * effort[0, a, b] + p * effort[1, a, b]
            C[i, a, a] += padding * loop.unit[a]


@inner_kernel
def improve(loop: Loop, R: Matrix, S: Matrix, gain: Matrix) -> float:
    """Make the gain the best against S, and return what that saves, relative to S.

    If S is the old gain's value, the saving bounds the residual of the Riccati equation.
    """
    work, step, H = loop.wide[0], loop.wide[1], loop.H
    multiply_tn(loop.B, S, work)
    multiply(work, loop.B, H)
    multiply(work, loop.A, step)
    for i in range(len(H)):
        for j in range(i + 1):
            H[i, j] += R[i, j]
    if not cholesky(H, H):
        return math.nan
    solve_lower(H, step)
    multiply_tn(H, gain, work)
    saving = 0.0
    for a in range(len(S)):
        total = 0.0
        for i in range(len(H)):
            change = work[i, a] + step[i, a]
            total += change * change
            gain[i, a] = -step[i, a]
        saving += total / (abs(S[a, a]) + 1e-8 * loop.unit[a])
    solve_lower_transposed(H, gain)
    return saving


@inner_kernel
def horizon(loop: Loop) -> float:
    """About how many ticks' cost the value holds. An error in a tick's cost grows by this much."""
    longest = 1.0
    for a in range(len(loop.unit)):
        longest = max(longest, loop.X[0, a, a] / (loop.C[0, a, a] + loop.unit[a]))
    return longest


@inner_kernel
def is_definite(X: Matrix, work: Matrix) -> bool:
    return cholesky(X[0], work) and (len(X) == 1 or cholesky(X[1], work))


@inner_kernel
def certify(loop: Loop, shift: float, tolerance: float, X: Matrix) -> bool:
    """Solve for X with a padded C. True proves the spectral radius to be below 1 + shift."""
    for i in range(X.size):
        X.flat[i] = 0.0
    solved = solve_lyapunov(loop.F, loop.chain, shift - _MARGIN, loop.C, loop.unit, tolerance, X)
    return solved and is_definite(X, loop.effort[0])
