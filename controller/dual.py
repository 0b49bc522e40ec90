"""The two halves of dual control: how far to trust the model's gain, and what dither is worth.

An error ΔB in the model puts the gain off by H⁻¹ ΔB' S F, so it costs κ tr(H⁻¹ Σ) a delivered
tick, where Σ is the inputs' block of Z⁻¹ and κ = tr(W S F X F' S). Both halves rest on that.
"""

import math
from typing import NamedTuple

import numpy as np

from lossyloop.controller.conditioning import inner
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
from lossyloop.core.riccati import covariance, curvature, dynamics, solve

TRUST = 15.0  # how hard an unproven model is held back from a large step off the initial gain
SHRINKAGE = 0.13  # the same, for a step that is small beside its own error
PAYBACK = 200.0  # what is learned is expected to serve for this many ticks, plus those so far
DROP_CREDIT = 6.0  # a changing gain teaches too, so drops are credited with more than their own


class Outlook(NamedTuple):
    """The model's optimum, and what the doubt in the model does to it."""

    gain: Matrix
    H: Matrix
    X: Matrix  # the state's covariance
    cost: float  # J
    kappa: float
    error: Matrix  # κΣ, with each row's own Σ
    risk: Matrix  # an uncertain model adds z' risk z to the cost of a tick
    leverage: float  # the variance of the model's prediction, over that of the noise


@fast_kernel
def look_ahead(
    theta: Matrix, spread: Matrix, unit: Vector, problem: Problem, horizon: float, start: Matrix
) -> Outlook:
    """Plan for about `horizon` ticks, or fewer if the model cannot be stabilised for so long.

    A young model's slowest modes are mostly error, and are not worth a large gain.
    """
    (n, d), (m, N) = theta.shape, start.shape
    gain, S, X, H = np.empty((m, N)), np.zeros((N, N)), np.zeros((N, N)), np.empty((m, m))
    noise, discount = np.empty(n), math.sqrt(1 - 1 / horizon)
    copy(start, gain)
    for i in range(n):
        noise[i] = unit[i] * unit[i]
    for attempt in range(12):
        model, near = _scaled(theta, discount), _discounted(problem, discount)
        if solve(model, near, gain, S) and covariance(model, near, noise, gain, X):
            break
        discount *= 0.85 ** (2**attempt)
    curvature(model, near, S, H)

    A, B = dynamics(model, near)
    F, SF, SFX = np.empty((N, N)), np.empty((N, N)), np.empty((N, N))
    multiply(B, gain, F)
    _add(1.0, A, F)
    multiply(S, F, SF)
    multiply(SF, X, SFX)
    error, risk, doubt = np.zeros((m, m)), np.zeros((d, d)), np.zeros((d, d))
    cost, kappa = 0.0, 0.0
    for i in range(n):
        weight = max(inner(SFX[i : i + 1], SF[i : i + 1]), 1e-9 * S[i, i])
        cost += noise[i] * S[i, i]
        kappa += noise[i] * weight
        _add(S[i, i], spread[i], risk)
        _add(1 / (n * noise[i]), spread[i], doubt)
        for a in range(m):
            for b in range(m):
                error[a, b] += weight * spread[i, N + a, N + b]
    lift = np.zeros((d, N))
    for b in range(N):
        lift[b, b] = 1.0
        for a in range(m):
            lift[N + a, b] = gain[a, b]
    return Outlook(gain, H, X, cost, kappa, error, risk, inner(doubt, _sandwich(lift, X)))


@fast_kernel
def hedge(outlook: Outlook, caution: float, initial: Matrix) -> Matrix:
    """The gain to play: the model's, made cautious, and drawn towards any `initial` gain."""
    (m, N), risk = outlook.gain.shape, outlook.risk
    gain, L = np.empty((m, N)), _wary_root(outlook, caution)
    multiply(outlook.H, outlook.gain, gain)
    for a in range(m):
        for b in range(N):
            gain[a, b] -= caution * risk[N + a, b]
    _divide(L, gain)
    if not len(initial):
        return gain

    _add(-1.0, initial, gain)
    promise = inner(outlook.H, _sandwich(gain, outlook.X))
    error, noise = _scaled(outlook.error, 1.0), 0.0
    _divide(L, error)
    for a in range(m):
        noise += error[a, a]
    doubt = TRUST * outlook.leverage**2.5 * (promise / outlook.cost) ** 2
    gain = _scaled(gain, 1 / (1 + doubt + SHRINKAGE * noise / promise) if promise > 0 else 0.0)
    _add(1.0, initial, gain)
    return gain


@fast_kernel
def dither_shape(
    outlook: Outlook, caution: float, hold: Matrix, drop_rate: float, samples: int, budget: float
) -> Matrix:
    """D, such that a row of random signs times D is a tick's dither. It costs at most `budget`.

    In inputs scaled so that H = I, a unit of information Z costs 1. With drops adding I a tick
    for free, over τ ticks it saves qκτ / Z(Z + τI). Dither makes up what Z lacks of break-even.
    """
    m, q, ticks = len(hold), 1 - drop_rate, PAYBACK + samples
    L = _wary_root(outlook, caution)
    now, rate, contrast = np.empty((m, m)), np.empty((m, m)), _scaled(outlook.gain, 1.0)
    _add(-1.0, hold, contrast)
    _whiten(L, _scaled(outlook.error, 1 / outlook.kappa), now)
    _whiten(L, _sandwich(contrast, outlook.X), rate)
    later = _inverse(now)
    _add(DROP_CREDIT * drop_rate * q * ticks, rate, later)
    later = _inverse(later)

    shape, worth = np.zeros((m, m)), q * outlook.kappa * ticks
    for a in range(m):
        free = max(1 / later[a, a] - 1 / now[a, a], 0.0)
        lack = 2 * worth / (free + math.sqrt(free * free + 4 * worth)) - 1 / now[a, a]
        if lack > 0:  # It is bought slowly, because κ is itself a guess.
            shape[a, a] = math.sqrt(min(lack / (q * (3 + 2.5 * samples)), budget / m))
    solve_lower_transposed(L, shape)
    return shape


@fast_kernel
def _wary_root(outlook: Outlook, caution: float) -> Matrix:
    """The Cholesky factor of H, with `caution` times what the doubt in B adds to it."""
    (m, N), L = outlook.gain.shape, _scaled(outlook.H, 1.0)
    for a in range(m):
        for b in range(m):
            L[a, b] += caution * outlook.risk[N + a, N + b]
    cholesky(L, L)
    return L


@fast_kernel
def _discounted(problem: Problem, factor: float) -> Problem:
    Q, R, known, hold, after_delivery, after_drop = problem
    return Problem(Q, R, _scaled(known, factor), hold, after_delivery, after_drop)


@fast_kernel
def _scaled(a: Matrix, factor: float) -> Matrix:
    out = np.zeros(a.shape)
    _add(factor, a, out)
    return out


@fast_kernel
def _add(factor: float, a: Matrix, out: Matrix) -> None:
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            out[i, j] += factor * a[i, j]


@fast_kernel
def _sandwich(K: Matrix, X: Matrix) -> Matrix:
    """K X K'."""
    KX, out = np.empty(K.shape), np.empty((len(K), len(K)))
    multiply(K, X, KX)
    multiply_nt(KX, K, out)
    return out


@fast_kernel
def _whiten(L: Matrix, a: Matrix, out: Matrix) -> None:
    """out = L' a L."""
    aL = np.empty(a.shape)
    multiply(a, L, aL)
    multiply_tn(L, aL, out)


@fast_kernel
def _divide(L: Matrix, b: Matrix) -> None:
    """b = (LL')⁻¹ b."""
    solve_lower(L, b)
    solve_lower_transposed(L, b)


@fast_kernel
def _inverse(a: Matrix) -> Matrix:
    L, out = np.empty(a.shape), np.zeros(a.shape)
    for i in range(len(a)):
        out[i, i] = 1.0
    cholesky(a, L)
    _divide(L, out)
    return out
