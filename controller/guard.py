"""The safe start: whether the posterior vouches for a gain, and what to do until it does."""

import math

import numpy as np

from lossyloop.controller.sampling import invert
from lossyloop.core.arrays import Matrix, Vector
from lossyloop.core.jit import fast_kernel
from lossyloop.core.linalg import (
    cholesky,
    copy,
    multiply,
    multiply_nt,
    multiply_tn,
    solve_lower,
    solve_lower_transposed,
)
from lossyloop.core.problem import Problem
from lossyloop.core.riccati import covariance, evaluate

HORIZON = 40


@fast_kernel
def doubt(
    mean: Matrix, root: Matrix, noise_variance: Vector, problem: Problem, gain: Matrix
) -> float:
    """How far the posterior is from vouching for `gain`; infinite if it fails on the mean."""
    (n, d), N = mean.shape, len(problem.Q)
    S, X = np.empty((N, N)), np.empty((N, N))
    if not (
        evaluate(mean, problem, gain, S) and covariance(mean, problem, noise_variance, gain, X)
    ):
        return math.inf
    M = _regressor_moment(X, problem, gain)
    L, ML, value = invert(root), np.empty((d, d)), np.zeros((n, d))
    multiply(M, L, ML)
    J, leverage, variance = 0.0, 0.0, 0.0
    for i in range(n):
        J += noise_variance[i] * S[i, i]
        for k in range(N):
            for j in range(d):
                value[i, j] += S[i, k] * (mean[k, j] if k < n else problem.known[k - n, j])
    for j in range(d):
        for k in range(d):
            leverage += L[k, j] * ML[k, j]
        for i in range(n):
            slope = 0.0
            for k in range(d):
                slope += 2 * value[i, k] * ML[k, j]
            variance += noise_variance[i] * slope**2
    return leverage + (variance / J**2 if J > 0 else 0.0)


@fast_kernel
def _regressor_moment(X: Matrix, problem: Problem, gain: Matrix) -> Matrix:
    """E zz' for z = (x, applied input), given X = E xx'."""
    m, N = gain.shape
    p = _drop_rate(problem)
    M, KX, KXK = np.zeros((N + m, N + m)), np.empty((m, N)), np.empty((m, m))
    for lost in range(2):
        K, chance = (problem.hold, p) if lost else (gain, 1 - p)
        multiply(K, X, KX)
        multiply_nt(KX, K, KXK)
        for a in range(N + m):
            for b in range(a + 1):
                entry = X[a, b] if a < N else KX[a - N, b] if b < N else KXK[a - N, b - N]
                M[a, b] = M[b, a] = M[a, b] + chance * entry
    return M


@fast_kernel
def careful_gain(
    mean: Matrix,
    root: Matrix,
    noise_variance: Vector,
    problem: Problem,
    gain: Matrix,
    caution: float,
) -> None:
    """Overwrite `gain` by cautious control, which treats doubt as noise in the model.

    Value iteration over a finite horizon has an answer also where the mean cannot be stabilised.
    """
    (n, d), (m, N), p = mean.shape, gain.shape, _drop_rate(problem)
    model, spread, L = np.empty((N, d)), np.empty((d, d)), invert(root)
    for a in range(N):
        for j in range(d):
            model[a, j] = mean[a, j] if a < n else problem.known[a - n, j]
    multiply_nt(L, L, spread)
    S, SM, P = np.empty((N, N)), np.empty((N, d)), np.empty((d, d))
    H, G = np.empty((m, m)), np.empty((m, N))
    copy(problem.Q, S)
    for _ in range(HORIZON):
        multiply(S, model, SM)
        multiply_tn(model, SM, P)
        J = 0.0
        for i in range(n):
            J += noise_variance[i] * S[i, i]
        for a in range(d):
            for b in range(d):
                P[a, b] += caution * J * spread[a, b]
                if a >= N and b >= N:
                    P[a, b] = H[a - N, b - N] = P[a, b] + problem.R[a - N, b - N]
                elif a >= N:
                    G[a - N, b] = -P[a, b]
        if not (J < 1e100 and cholesky(H, H)):
            return
        solve_lower(H, G)
        solve_lower_transposed(H, G)
        copy(G, gain)
        for a in range(N):
            for b in range(a + 1):
                total = problem.Q[a, b] + P[a, b]
                for i in range(m):
                    held = P[N + i, b]
                    for j in range(m):
                        held += P[N + i, N + j] * problem.hold[j, b]
                    total += P[a, N + i] * ((1 - p) * G[i, b] + p * problem.hold[i, b])
                    total += p * problem.hold[i, a] * held
                S[a, b] = S[b, a] = total


@fast_kernel
def _drop_rate(problem: Problem) -> float:
    first = problem.drop_after_delivery
    return first / (first + 1 - problem.drop_after_drop) if first else 0.0


@fast_kernel
def probe_size(
    mean: Matrix,
    root: Matrix,
    noise_variance: Vector,
    problem: Problem,
    state: Vector,
    k1: float,
    k2: float,
) -> Vector:
    """For each input, a dither that moves the state, or costs, about as much as the noise does."""
    (n, d), m = mean.shape, len(problem.R)
    L, size, level, cost = invert(root), np.empty(m), 0.0, 0.0
    for i in range(n):
        level += problem.Q[i, i] * noise_variance[i]
        cost += problem.Q[i, i] * state[i] ** 2
    swell = 1 + k1 * cost / level if level else 1.0
    for a in range(m):
        j = d - m + a
        effect = problem.R[a, a] / level
        for k in range(j, d):
            effect += k2 * L[j, k] ** 2
        for i in range(n):
            effect += mean[i, j] ** 2 / noise_variance[i] / n
        size[a] = math.sqrt(swell / (effect * m))
    return size
