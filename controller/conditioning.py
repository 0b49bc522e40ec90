"""What the initial gain says about the plant: that it is one which this gain stabilises.

That rules out the models on which learners go most wrong, such as one with the sign of a slow
mode's response reversed. The mean-square spectral radius ρ is taken as linear in θ, so the
posterior is a Gaussian cut by a plane, whose mean has a closed form.
"""

import math

import numpy as np

from lossyloop.core.arrays import Matrix, Vector
from lossyloop.core.jit import fast_kernel
from lossyloop.core.linalg import multiply, multiply_nt, transpose
from lossyloop.core.problem import Problem
from lossyloop.core.riccati import dynamics, evaluate

MAX_SHIFT = 3.0  # standard deviations: data can overrule a gain that does not stabilise after all


@fast_kernel
def assume_stabilised(
    theta: Matrix, spread: Matrix, unit: Vector, problem: Problem, drop_rate: float, gain: Matrix
) -> None:
    """Move θ to its posterior mean, given that `gain` stabilises under independent drops."""
    n, d = theta.shape
    slope, step = np.zeros((n, d)), np.zeros((n, d))
    radius, variance = _radius(theta, unit, problem, drop_rate, gain, slope), 0.0
    for i in range(n):
        for j in range(d):
            for k in range(d):
                step[i, j] += spread[i, j, k] * slope[i, k]
            variance += step[i, j] * slope[i, j]
    if not 0 < variance < math.inf:
        return
    margin = max((1 - radius) / math.sqrt(variance), -MAX_SHIFT)
    hazard = math.exp(-margin * margin / 2) / math.erfc(-margin / math.sqrt(2))
    for i in range(n):
        for j in range(d):
            theta[i, j] -= step[i, j] * hazard * math.sqrt(2 / (math.pi * variance))


@fast_kernel
def _radius(
    theta: Matrix, unit: Vector, problem: Problem, drop_rate: float, gain: Matrix, slope: Matrix
) -> float:
    """Estimate ρ from its left and right eigenmatrices S and X, and add dρ/dθ to `slope`."""
    (n, d), (m, N) = theta.shape, gain.shape
    A, B = dynamics(theta, problem)
    F, transposed = np.empty((2, N, N)), np.empty((2, N, N))
    S, X = np.zeros((N, N)), np.zeros((N, N))
    for lost in range(2):
        multiply(B, problem.hold if lost else gain, F[lost])
        for a in range(N):
            S[a, a], X[a, a] = 1 / (unit[a] * unit[a]), unit[a] * unit[a]
            for b in range(N):
                F[lost, a, b] += A[a, b]
        transpose(F[lost], transposed[lost])
    shift = 0.0
    while not _iterate(F, drop_rate, shift, S):
        shift = max(2 * shift, 0.01)
        if shift > 1e6:
            return 0.0
    if not _iterate(transposed, drop_rate, shift, X):
        return 0.0

    SF, by_A, by_B = np.empty((N, N)), np.empty((N, N)), np.empty((N, m))
    radius, norm = 0.0, inner(S, X)
    for lost in range(2):
        share = (drop_rate if lost else 1 - drop_rate) / norm
        multiply(S, F[lost], SF)
        multiply(SF, X, by_A)
        multiply_nt(by_A, problem.hold if lost else gain, by_B)
        radius += share * inner(by_A, F[lost])
        for i in range(n):
            for j in range(d):
                slope[i, j] += 2 * share * (by_A[i, j] if j < N else by_B[i, j - N])
    return radius


@fast_kernel
def _iterate(F: Matrix, drop_rate: float, shift: float, S: Matrix) -> bool:
    """Two rounds of inverse iteration on S. False, with S as it was, unless ρ < 1 + `shift`.

    A round is the value of the cost S in a plant that runs as F[1], and as F[0] under its gain.
    """
    N, scale = len(S), 1 / math.sqrt(1 + shift)
    plant, gain = np.zeros((N, 2 * N)), np.empty((N, N))
    for a in range(N):
        plant[a, N + a] = scale
        for b in range(N):
            plant[a, b], gain[a, b] = scale * F[1, a, b], F[0, a, b] - F[1, a, b]
    zero = np.zeros((N, N))
    loop = Problem(S, zero, np.zeros((0, 2 * N)), zero, drop_rate, drop_rate)
    return evaluate(plant, loop, gain, S) and evaluate(plant, loop, gain, S)


@fast_kernel
def inner(a: Matrix, b: Matrix) -> float:
    """tr a'b."""
    total = 0.0
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            total += a[i, j] * b[i, j]
    return total
