"""The optimal gain over a lossy link, by policy iteration."""

import math

import numpy as np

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
    transpose,
)
from lossyloop.core.lyapunov import solve_lyapunov
from lossyloop.core.problem import Problem


@fast_kernel
def dynamics(theta: Matrix, problem: Problem) -> tuple[Matrix, Matrix]:
    """A and B: θ stacked on the known rows."""
    m, N = problem.hold.shape
    A, B = np.empty((N, N)), np.empty((N, m))
    for i in range(N):
        for j in range(N + m):
            entry = theta[i, j] if i < len(theta) else problem.known[i - len(theta), j]
            if j < N:
                A[i, j] = entry
            else:
                B[i, j - N] = entry
    return A, B


@fast_kernel
def _chain(problem: Problem) -> Matrix:
    first, again = problem.drop_after_delivery, problem.drop_after_drop
    chain = np.empty((1 if first == again or first == 0 else 2, 2))
    for i in range(len(chain)):
        chain[i, 1] = again if i else first
        chain[i, 0] = 1 - chain[i, 1]
    return chain


@fast_kernel
def _close(
    A: Matrix, B: Matrix, problem: Problem, chain: Matrix, gain: Matrix
) -> tuple[Matrix, Matrix]:
    m, N = gain.shape
    F, C = np.empty((2, N, N)), np.zeros((len(chain), N, N))
    RK, cost = np.empty((m, N)), np.empty((N, N))
    for j in range(2):
        K = problem.hold if j else gain
        multiply(B, K, F[j])
        multiply(problem.R, K, RK)
        multiply_tn(K, RK, cost)
        for a in range(N):
            for b in range(N):
                F[j, a, b] += A[a, b]
                for i in range(len(chain)):
                    C[i, a, b] += chain[i, j] * (problem.Q[a, b] + cost[a, b])
    return F, C


@fast_kernel
def _stable(
    F: Matrix, chain: Matrix, shift: float, C: Matrix, extra: Matrix, weight: float, X: Matrix
) -> bool:
    right = np.empty(C.shape)
    for i in range(C.size):
        right.flat[i] = C.flat[i] + weight * extra.flat[i]
    if not solve_lyapunov(F, chain, shift, right, X):
        return False
    for i in range(len(X)):
        if not cholesky(X[i], right[0]):
            return False
    return True


@fast_kernel
def _floor(Q: Matrix, modes: int) -> Matrix:
    least = math.inf
    for a in range(len(Q)):
        if 0 < Q[a, a] < least:
            least = Q[a, a]
    floor = np.zeros((modes, len(Q), len(Q)))
    for i in range(modes):
        for a in range(len(Q)):
            floor[i, a, a] = Q[a, a] if Q[a, a] > 0 else least if least < math.inf else 1.0
    return floor


@fast_kernel
def _improve(A: Matrix, B: Matrix, R: Matrix, S: Matrix, floor: Matrix, gain: Matrix) -> float:
    N, m = B.shape
    BS, H, step = np.empty((m, N)), np.empty((m, m)), np.empty((m, N))
    multiply_tn(B, S, BS)
    multiply(BS, B, H)
    multiply(BS, A, step)
    for i in range(m):
        for j in range(m):
            H[i, j] += R[i, j]
    if not cholesky(H, H):
        return math.nan
    solve_lower(H, step)
    multiply_tn(H, gain, BS)
    worst = 0.0
    for a in range(N):
        total = 0.0
        for i in range(m):
            total += (BS[i, a] + step[i, a]) ** 2
            gain[i, a] = -step[i, a]
        worst += total / (abs(S[a, a]) + 1e-6 * floor[a, a])
    solve_lower_transposed(H, gain)
    return worst


@fast_kernel
def solve(theta: Matrix, problem: Problem, gain: Matrix, S: Matrix) -> bool:
    """Overwrite the warm start `gain`, and S, with the optimum. False if there is none."""
    A, B = dynamics(theta, problem)
    chain = _chain(problem)
    floor = _floor(problem.Q, len(chain))
    G, X, last = np.empty(gain.shape), np.empty(floor.shape), np.empty(floor.shape)
    copy(gain, G)
    F, C = _close(A, B, problem, chain, G)
    if not _stable(F, chain, 0.0, C, floor, 1e-4, X):
        copy(floor, last)
        shift = 1.0
        for i in range(G.size):
            G.flat[i] = 0.0
        for _ in range(60):
            _improve(A, B, problem.R, last[0], floor[0], G)
            F, C = _close(A, B, problem, chain, G)
            if _stable(F, chain, 0.0, C, floor, 1e-4, X):
                break
            tries = 0
            while not _stable(F, chain, shift, C, last, shift, X):
                tries += 1
                shift *= 1 + 0.01 * 8.0**tries
                if tries > 7:
                    return False
            growth = 1.0
            for a in range(len(A)):
                growth = max(growth, X[0, a, a] / last[0, a, a])
            if growth > 1e9:
                return False
            shift *= 1 - 0.8 / growth
            copy(X, last)
        else:
            return False
    _improve(A, B, problem.R, X[0], floor[0], G)
    previous = math.inf
    for _ in range(80):
        F, C = _close(A, B, problem, chain, G)
        if not solve_lyapunov(F, chain, 0.0, C, X):
            return False
        residual = _improve(A, B, problem.R, X[0], floor[0], G)
        if residual < 1e-15 or previous <= residual < 1e-8:
            if not _stable(F, chain, 0.0, C, floor, 1e-4, last):
                return False
            copy(G, gain)
            copy(X[0], S)
            return True
        previous = residual
    return False


@fast_kernel
def evaluate(theta: Matrix, problem: Problem, gain: Matrix, S: Matrix) -> bool:
    """Overwrite S with the value matrix of `gain`. False unless it is mean-square stabilising."""
    A, B = dynamics(theta, problem)
    chain = _chain(problem)
    F, C = _close(A, B, problem, chain, gain)
    X = np.empty(C.shape)
    if not _stable(F, chain, 0.0, C, _floor(problem.Q, len(chain)), 1e-4, X):
        return False
    solve_lyapunov(F, chain, 0.0, C, X)
    copy(X[0], S)
    return True


@fast_kernel
def curvature(theta: Matrix, problem: Problem, S: Matrix, H: Matrix) -> None:
    """H = R + B'SB: a delivered input that is off by e costs e'He."""
    _, B = dynamics(theta, problem)
    SB = np.empty(B.shape)
    multiply(S, B, SB)
    multiply_tn(B, SB, H)
    for i in range(H.size):
        H.flat[i] += problem.R.flat[i]


@fast_kernel
def _moments(
    theta: Matrix, problem: Problem, noise_variance: Vector, gain: Matrix
) -> tuple[float, float, Matrix, Matrix, Matrix, Matrix]:
    A, B = dynamics(theta, problem)
    chain = _chain(problem)
    F, C = _close(A, B, problem, chain, gain)
    V, X, W, T = np.empty(C.shape), np.empty(C.shape), np.zeros(C.shape), np.empty(F.shape)
    p = chain[0, 1] / (chain[0, 1] + chain[-1, 0])
    if not _stable(F, chain, 0.0, C, _floor(problem.Q, len(chain)), 1e-4, V):
        return math.inf, p, chain, F, V, X
    solve_lyapunov(F, chain, 0.0, C, V)
    J = 0.0
    for a in range(len(theta)):
        W[0, a, a] = W[-1, a, a] = noise_variance[a]
        J += noise_variance[a] * ((1 - p) * V[0, a, a] + p * V[-1, a, a])
    for j in range(2):
        transpose(F[j], T[j])
    solve_lyapunov(T, chain, 0.0, W, X)
    return J, p, chain, F, V, X


@fast_kernel
def gain_cost(theta: Matrix, problem: Problem, noise_variance: Vector, gain: Matrix) -> float:
    """The long-run mean cost of `gain`; infinite unless it is mean-square stabilising."""
    return _moments(theta, problem, noise_variance, gain)[0]


@fast_kernel
def optimal_cost(
    theta: Matrix, problem: Problem, noise_variance: Vector, gain: Matrix, S: Matrix
) -> float:
    """Solve as `solve` does, and return the optimal long-run mean cost J; infinite on failure."""
    if not solve(theta, problem, gain, S):
        return math.inf
    return gain_cost(theta, problem, noise_variance, gain)


@fast_kernel
def covariance(
    theta: Matrix, problem: Problem, noise_variance: Vector, gain: Matrix, out: Matrix
) -> bool:
    """The stationary covariance of the state. False unless `gain` is mean-square stabilising."""
    J, p, _, _, _, X = _moments(theta, problem, noise_variance, gain)
    if J == math.inf:
        return False
    for a in range(len(out)):
        for b in range(len(out)):
            out[a, b] = (1 - p) * X[0, a, b] + p * X[-1, a, b]
    return True


@fast_kernel
def cost_gradient(
    theta: Matrix,
    problem: Problem,
    noise_variance: Vector,
    gain: Matrix,
    S: Matrix,
    gradient: Matrix,
) -> float:
    """Return J as `optimal_cost` does, and on success write dJ/dθ."""
    if not solve(theta, problem, gain, S):
        return math.inf
    J, p, _, F, V, X = _moments(theta, problem, noise_variance, gain)
    m, N = gain.shape
    VF, by_A, by_B = np.empty((N, N)), np.empty((N, N)), np.empty((N, m))
    for j in range(2):
        multiply(V[-j], F[j], VF)
        multiply(VF, X[-j], by_A)
        multiply_nt(by_A, problem.hold if j else gain, by_B)
        for a in range(len(theta)):
            for b in range(N + m):
                entry = by_A[a, b] if b < N else by_B[a, b - N]
                gradient[a, b] = gradient[a, b] + 2 * p * entry if j else 2 * (1 - p) * entry
    return J
