"""What the initial gain says about the plant: that it is one which this gain stabilises.

That rules out the models on which learners go most wrong, such as one with the sign of a slow
mode's response reversed. The mean-square spectral radius ρ is taken as linear in θ, so the
posterior is a Gaussian cut by a plane, whose moments have a closed form.
"""

import math

import numpy as np

from lossyloop.core.arrays import Matrix, Vector
from lossyloop.core.jit import inner_kernel, kernel
from lossyloop.core.numerics.krylov import lost_share
from lossyloop.core.numerics.linalg import copy, multiply, multiply_nt, transpose
from lossyloop.core.numerics.lyapunov import solve_lyapunov
from lossyloop.core.numerics.policy import ROUGH, close, is_definite, open_loop
from lossyloop.core.problem import Problem

MISTAKEN = 1e-4  # the odds that the gain does not stabilise after all, so that data can show it


@kernel
def assume_stabilised(
    theta: Matrix, spread: Matrix, unit: Vector, problem: Problem, gain: Matrix
) -> None:
    """Update θ and its rows' `spread`, given that `gain` stabilises under independent drops."""
    n, d = theta.shape
    slope, step = np.zeros((n, d)), np.zeros((n, d))
    radius, variance = _radius(theta, unit, problem, gain, slope), 0.0
    for i in range(n):
        for j in range(d):
            for k in range(d):
                step[i, j] += spread[i, j, k] * slope[i, k]
            variance += step[i, j] * slope[i, j]
    if not 0 < variance < math.inf:
        return
    margin = (1 - radius) / math.sqrt(variance)
    chance = math.erfc(-margin / math.sqrt(2)) / 2 + MISTAKEN
    shift = math.exp(-margin * margin / 2) / (math.sqrt(2 * math.pi) * chance)
    narrowing = shift * (shift + margin) / variance
    for i in range(n):
        for j in range(d):
            theta[i, j] -= step[i, j] * shift / math.sqrt(variance)
            for k in range(d):
                spread[i, j, k] -= narrowing * step[i, j] * step[i, k]


@kernel
def _radius(theta: Matrix, unit: Vector, problem: Problem, gain: Matrix, slope: Matrix) -> float:
    """Estimate ρ from its left and right eigenmatrices S and X, and add dρ/dθ to `slope`."""
    (n, d), (m, N), loop = theta.shape, gain.shape, open_loop(theta, problem)
    close(loop, problem.Q, problem.R, gain, 0.0)
    F, transposed, chain = loop.F, np.empty((2, N, N)), np.empty((1, 2))
    chain[0, 1] = lost_share(loop.chain)
    chain[0, 0] = 1 - chain[0, 1]
    S, X, shift = np.zeros((N, N)), np.zeros((N, N)), 0.0
    for a in range(N):
        S[a, a], X[a, a] = 1 / (unit[a] * unit[a]), unit[a] * unit[a]
    for lost in range(2):
        transpose(F[lost], transposed[lost])
    while not _iterate(F, chain, shift, S):
        shift = max(2 * shift, 0.01)
        if shift > 1e6:
            return 0.0
    if not _iterate(transposed, chain, shift, X):
        return 0.0

    SF, by_A, by_B = np.empty((N, N)), np.empty((N, N)), np.empty((N, m))
    radius, norm = 0.0, inner(S, X)
    for lost in range(2):
        share = chain[0, lost] / norm
        multiply(S, F[lost], SF)
        multiply(SF, X, by_A)
        multiply_nt(by_A, problem.hold if lost else gain, by_B)
        radius += share * inner(by_A, F[lost])
        for i in range(n):
            for j in range(d):
                slope[i, j] += 2 * share * (by_A[i, j] if j < N else by_B[i, j - N])
    return radius


@kernel
def _iterate(F: Matrix, chain: Matrix, shift: float, S: Matrix) -> bool:
    """Two rounds of inverse iteration on S. False, with S as it was, unless ρ < 1 + `shift`."""
    N = len(S)
    C, X, scale = np.empty((1, N, N)), np.zeros((1, N, N)), np.empty(N)
    copy(S, C[0])
    for _ in range(2):
        for a in range(N):
            scale[a] = C[0, a, a]
        if not (solve_lyapunov(F, chain, shift, C, scale, ROUGH, X) and is_definite(X, C[0])):
            return False
        copy(X[0], C[0])
    copy(X[0], S)
    return True


@inner_kernel
def inner(a: Matrix, b: Matrix) -> float:
    """tr a'b."""
    total = 0.0
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            total += a[i, j] * b[i, j]
    return total
