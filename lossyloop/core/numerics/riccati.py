"""The optimal gain over a lossy link, and what a gain costs.

Throughout, θ is a model for the `Problem`, and S is the value matrix of the tick after a delivery.
The optimal gain, G = −(R + B'SB)⁻¹ B'SA, is the same after a drop, since it matters only on a
delivery. Outputs are written only on success, and every call's cost is bounded.
"""

import math

import numpy as np

from lossyloop.core.arrays import Matrix, Vector
from lossyloop.core.jit import deferred_kernel, inner_kernel, kernel, separate_kernel
from lossyloop.core.numerics.krylov import lost_share
from lossyloop.core.numerics.linalg import (
    add_multiple,
    copy,
    multiply,
    multiply_nt,
    multiply_tn,
    transpose,
)
from lossyloop.core.numerics.lyapunov import DIRECT_STATES, solve_lyapunov
from lossyloop.core.numerics.policy import (
    ROUGH,
    Loop,
    certify,
    close,
    dynamics,
    horizon,
    improve,
    is_definite,
    open_loop,
)
from lossyloop.core.numerics.stabilise import stabilise
from lossyloop.core.problem import Problem

__all__ = [
    "cost_gradient",
    "covariance",
    "curvature",
    "dynamics",
    "evaluate",
    "gain_cost",
    "moments",
    "optimal_cost",
    "solve",
    "solve_roughly",
]

_ITERATIONS = 80
_CONVERGED = 1e-13  # residuals, relative to S
_LONG = 1e3  # ticks; past this horizon, the same error in S takes a smaller residual
_STALLED = 1e-7  # the most that passes where rounding stops all progress


@kernel
def solve(theta: Matrix, problem: Problem, gain: Matrix, S: Matrix) -> bool:
    """Overwrite the warm start `gain`, and S, with the optimum. False if no gain stabilises."""
    return _optimise(open_loop(theta, problem), problem.Q, problem.R, 0.0, gain, S)


@kernel
def solve_roughly(theta: Matrix, problem: Problem, gain: Matrix, S: Matrix) -> bool:
    """`solve`, for a model that is itself a guess. The gain is as sure to stabilise it.

    Its cost is within about 1e-4 of the least, and far closer where few states make that cheap.
    S is a warm start too: zero, or the value matrix of a similar model.
    """
    slack = 1e-2 if len(S) > DIRECT_STATES else 1e-6
    return _optimise(open_loop(theta, problem), problem.Q, problem.R, slack, gain, S)


@separate_kernel
def _optimise(loop: Loop, Q: Matrix, R: Matrix, slack: float, gain: Matrix, S: Matrix) -> bool:
    """Policy iteration, until a step saves less than `slack`, or nothing at all."""
    G, X = np.empty(gain.shape), loop.X
    direct = len(Q) <= DIRECT_STATES
    rough = slack > 0 and not direct
    warm = rough and _start_from_value(loop, Q, R, S, G)
    if not warm:
        copy(gain, G)
        for i in range(G.size):
            warm |= G.flat[i] != 0
        if warm:
            close(loop, Q, R, G, loop.padding)
            warm = certify(loop, 0.0, loop.rough, X)
    if not (warm or stabilise(loop, Q, R, G)):
        return False
    exact, previous = (direct or rough) and not loop.padding, math.inf
    exact &= slack > 0 or horizon(loop) < _LONG  # or else the margin of `certify` shows in X
    for _ in range(_ITERATIONS):
        residual = improve(loop, R, X[0], G)
        converged = _CONVERGED * min(1.0, _LONG / horizon(loop))
        if exact and (residual < converged + slack or previous <= residual < _STALLED):
            break
        if math.isnan(residual):
            return False
        # Convergence is quadratic, so more accuracy than this would be wasted.
        tolerance = loop.rough if rough else min(ROUGH, 0.1 * residual * residual)
        previous = residual if exact else math.inf
        exact = direct or rough or tolerance < _CONVERGED
        close(loop, Q, R, G, 0.0)
        if not solve_lyapunov(loop.F, loop.chain, 0.0, loop.C, loop.unit, tolerance, X):
            return False
    else:
        return False
    if loop.padding:
        close(loop, Q, R, G, loop.padding)
        stable = certify(loop, 0.0, ROUGH, np.empty(X.shape))
    else:
        stable = is_definite(X, loop.effort[0])
    if stable:
        copy(G, gain)
        copy(X[0], S)
    return stable


@deferred_kernel
def _start_from_value(loop: Loop, Q: Matrix, R: Matrix, S: Matrix, gain: Matrix) -> bool:
    """Do as `stabilise` does, if the best gain against S will serve. That saves an iteration."""
    for i in range(gain.size):
        gain.flat[i] = 0.0
    if not improve(loop, R, S, gain) > 0:
        return False
    close(loop, Q, R, gain, loop.padding)
    for i in range(len(loop.X)):
        copy(S, loop.X[i])
    solved = solve_lyapunov(loop.F, loop.chain, 0.0, loop.C, loop.unit, loop.rough, loop.X)
    return solved and is_definite(loop.X, loop.effort[0])


@separate_kernel
def _value(loop: Loop, Q: Matrix, R: Matrix, gain: Matrix, slack: float) -> bool:
    """Set X to the gain's value in each mode, if it is stabilising."""
    close(loop, Q, R, gain, loop.padding)
    if not certify(loop, 0.0, ROUGH if loop.padding else slack, loop.X):
        return False
    if not loop.padding:
        return True
    close(loop, Q, R, gain, 0.0)
    return solve_lyapunov(loop.F, loop.chain, 0.0, loop.C, loop.unit, slack, loop.X)


@kernel
def evaluate(theta: Matrix, problem: Problem, gain: Matrix, S: Matrix) -> bool:
    """Overwrite S with the value matrix of `gain`. False unless it is mean-square stabilising."""
    loop = open_loop(theta, problem)
    stable = _value(loop, problem.Q, problem.R, gain, 0.0)
    if stable:
        copy(loop.X[0], S)
    return stable


@kernel
def curvature(theta: Matrix, problem: Problem, S: Matrix, H: Matrix) -> None:
    """H = R + B'SB: a delivered input that is off by e costs e'He."""
    _, B = dynamics(theta, problem)
    SB = np.empty(B.shape)
    multiply(S, B, SB)
    multiply_tn(B, SB, H)
    add_multiple(1.0, problem.R, H)


@kernel
def gain_cost(theta: Matrix, problem: Problem, noise_variance: Vector, gain: Matrix) -> float:
    """The long-run mean cost of `gain`; infinite unless it is mean-square stabilising."""
    loop = open_loop(theta, problem)
    if not _value(loop, problem.Q, problem.R, gain, 0.0):
        return math.inf
    return _mean_cost(loop.chain, loop.X, noise_variance)


@kernel
def optimal_cost(
    theta: Matrix, problem: Problem, noise_variance: Vector, gain: Matrix, S: Matrix
) -> float:
    """Do as `solve` does, and return the optimal long-run mean cost J; infinite on failure."""
    loop = open_loop(theta, problem)
    if not _optimise(loop, problem.Q, problem.R, 0.0, gain, S):
        return math.inf
    return _mean_cost(loop.chain, loop.X, noise_variance)


@kernel
def covariance(
    theta: Matrix, problem: Problem, noise_variance: Vector, gain: Matrix, out: Matrix
) -> bool:
    """Write the state's stationary covariance. False unless `gain` is mean-square stabilising."""
    return moments(theta, problem, noise_variance, gain, 0.0, np.empty(out.shape), out)


@kernel
def moments(
    theta: Matrix, problem: Problem, noise_variance: Vector, gain: Matrix, slack: float,
    S: Matrix, X: Matrix,
) -> bool:  # fmt: skip
    """Do as `evaluate` and `covariance` do, up to residuals of `slack`: at most ROUGH."""
    loop = open_loop(theta, problem)
    Z, p = np.zeros(loop.X.shape), lost_share(loop.chain)
    if not _value(loop, problem.Q, problem.R, gain, slack):
        return False
    slack /= math.sqrt(len(X))  # It is measured against the noise in all states together.
    if not _covariances(loop.F, loop.chain, loop.unit, noise_variance, slack, Z):
        return False
    for a in range(len(X)):
        for b in range(len(X)):
            S[a, b], X[a, b] = loop.X[0, a, b], (1 - p) * Z[0, a, b] + p * Z[-1, a, b]
    return True


@kernel
def cost_gradient(
    theta: Matrix,
    problem: Problem,
    noise_variance: Vector,
    gain: Matrix,
    S: Matrix,
    gradient: Matrix,
) -> float:
    """Do as `optimal_cost` does, and write dJ/dθ.

    The gain is optimal, so its own change costs nothing. That leaves dJ/dFⱼ = 2 πⱼ Xⱼ Fⱼ Zⱼ, for
    the share πⱼ of ticks that run as Fⱼ = [A B] [I; Kⱼ].
    """
    loop = open_loop(theta, problem)
    if not _optimise(loop, problem.Q, problem.R, 0.0, gain, S):
        return math.inf
    close(loop, problem.Q, problem.R, gain, 0.0)
    Z, p = np.zeros(loop.X.shape), lost_share(loop.chain)
    if not _covariances(loop.F, loop.chain, loop.unit, noise_variance, 0.0, Z):
        return math.inf
    m, N = gain.shape
    XF, by_A, by_B = loop.effort[0], loop.effort[1], np.empty((N, m))
    for j in range(2):
        multiply(loop.X[-j], loop.F[j], XF)
        multiply(XF, Z[-j], by_A)
        multiply_nt(by_A, problem.hold if j else gain, by_B)
        for a in range(len(theta)):
            for b in range(N + m):
                entry = 2 * (by_A[a, b] if b < N else by_B[a, b - N])
                gradient[a, b] = gradient[a, b] + p * entry if j else (1 - p) * entry
    return _mean_cost(loop.chain, loop.X, noise_variance)


@inner_kernel
def _mean_cost(chain: Matrix, X: Matrix, noise_variance: Vector) -> float:
    p, J = lost_share(chain), 0.0
    for a in range(len(noise_variance)):
        J += noise_variance[a] * ((1 - p) * X[0, a, a] + p * X[-1, a, a])
    return J


@separate_kernel
def _covariances(
    F: Matrix, chain: Matrix, unit: Vector, noise_variance: Vector, slack: float, Z: Matrix
) -> bool:
    """Zⱼ, the state's covariance on the ticks that run as Fⱼ.

    A chain of two states reads the same backwards, so this is the value's equation with F
    transposed and the noise for a cost.
    """
    turned, W, scale = np.empty(F.shape), np.zeros(Z.shape), np.empty(len(unit))
    transpose(F[0], turned[0])
    transpose(F[1], turned[1])
    noise_cost = 0.0
    for a in range(len(noise_variance)):
        W[0, a, a] = W[-1, a, a] = noise_variance[a]
        noise_cost += noise_variance[a] * unit[a]
    for a in range(len(unit)):
        scale[a] = noise_cost / unit[a]
    return noise_cost == 0 or solve_lyapunov(turned, chain, 0.0, W, scale, slack, Z)
