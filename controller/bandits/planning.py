"""Average-reward planning for a tabular MDP: plain, reward-biased and optimistic.

`P[s, a]` is a distribution over next states, `r[s, a]` a reward, J the long-run average reward
and h the relative values. `n[s, a]` holds transition counts, pseudo-counts included.
"""

import math

import numpy as np
from numpy.typing import NDArray

from lossyloop.core.arrays import Matrix, Vector
from lossyloop.core.jit import fast_kernel, kernel

Policy = NDArray[np.int64]

# Policies are evaluated as if the chain restarted this rarely, so that periodic chains and those
# with several recurrent classes need no special case. The error in J is of the same order.
RESTART = 1e-9
_MAX_ROUNDS = 30
_TIE = 1e-13  # an action is replaced only by one that is better by this share of the values


@fast_kernel
def dot(x: Vector, y: Vector) -> float:
    total = 0.0
    for i in range(len(x)):
        total += x[i] * y[i]
    return total


@fast_kernel
def evaluate(chain: Matrix, reward: Vector, h: Vector, mu: Vector) -> float:
    """Return J, and fill in h and the stationary distribution μ. Destroys `chain`.

    States are eliminated one by one, as in the Grassmann-Taksar-Heyman algorithm: nothing is
    subtracted from a probability, so there is no pivoting and rare states keep their accuracy.
    """
    S = len(h)
    leaving = np.empty(S)
    for s in range(S):
        for j in range(S):
            chain[s, j] = (1 - RESTART) * chain[s, j] + RESTART / S
    for k in range(S - 1, 0, -1):
        leaving[k] = 0.0
        for j in range(k):
            leaving[k] += chain[k, j]
        source = chain[k]
        for i in range(k):
            row = chain[i]
            row[k] /= leaving[k]
            share = row[k]
            for j in range(k):
                row[j] += share * source[j]
    mu[0] = total = 1.0
    for k in range(1, S):
        mu[k] = 0.0
        for i in range(k):
            mu[k] += mu[i] * chain[i, k]
        total += mu[k]
    J = dot(mu, reward) / total
    for s in range(S):
        mu[s] /= total
        h[s] = reward[s] - J
    for k in range(S - 1, 0, -1):
        for i in range(k):
            h[i] += chain[i, k] * h[k]
    h[0] = 0.0
    for k in range(1, S):
        for j in range(k):
            h[k] += chain[k, j] * h[j]
        h[k] /= leaving[k]
    return J


@fast_kernel
def tilt(n: Vector, h: Vector, weight: float, p: Vector) -> float:
    """Fill in the p that maximises weight·p'h − N·KL(n/N ‖ p), and return the second term.

    It is p = n / (ν − weight·h). Newton's method on 1/Σp, which is concave in ν, rises to the
    root from below without overshooting. Next states with no count stay impossible.
    """
    N, top, nu = 0.0, -math.inf, 0.0
    for j in range(len(n)):
        N += n[j]
        if n[j] > 0 and h[j] > top:
            top, nu = h[j], n[j]
    nu = max(nu, N + weight * (dot(n, h) / N - top))
    total = 1.0
    for _ in range(_MAX_ROUNDS):
        total = slope = 0.0
        for j in range(len(n)):
            inverse = 1 / (nu + weight * max(top - h[j], 0.0))
            p[j] = n[j] * inverse
            total += p[j]
            slope += p[j] * inverse
        if total < 1 + 1e-9:
            break
        nu += total * (total - 1) / slope
    penalty = 0.0
    for j in range(len(n)):
        p[j] /= total
        if n[j] > 0:
            penalty += n[j] * math.log(n[j] / (N * p[j]))
    return penalty


@kernel
def _span(h: Vector) -> float:
    low = high = h[0]
    for value in h:
        low, high = min(low, value), max(high, value)
    return float(high - low)


@fast_kernel
def _biased_value(n: Vector, h: Vector, weight: float, span: float, bar: float, p: Vector) -> float:
    """The most that p'h − N·KL(n/N ‖ p) / weight can be, or less if that cannot reach `bar`."""
    N = first = second = 0.0
    for j in range(len(n)):
        N += n[j]
        first += n[j] * h[j]
        second += n[j] * h[j] * h[j]
    mean = first / N
    if weight == 0:
        return mean
    # The gain from tilting is at most weight·variance / (N − weight·span): most rows stop here.
    room = N - weight * span
    if room > 0 and mean + weight * (second / N - mean * mean) / room < bar:
        return mean
    penalty = tilt(n, h, weight, p)
    return dot(p, h) - penalty / weight


@fast_kernel
def plan(n: Matrix, r: Matrix, alpha: float, policy: Policy) -> float:
    """Improve `policy` for the model that maximises α·J − Σ N·KL(n/N ‖ P); return that over α.

    With α = 0 this is policy iteration on n/N, which is exact. Otherwise each round judges every
    action by its own tilted row, at weight α·μ(s), and the best round is kept: a local maximum.
    """
    S, A = r.shape
    chain, reward, trial = np.empty((S, S)), np.empty(S), policy.copy()
    h, mu, p = np.zeros(S), np.zeros(S), np.empty(S)
    best = last = -math.inf
    for turn in range(_MAX_ROUNDS + 2 * S):
        penalty, changed, span = 0.0, False, _span(h)
        for s in range(S):
            weight, held = alpha * mu[s], trial[s]
            if turn > 0:
                bar = r[s, held] + _biased_value(n[s, held], h, weight, span, -math.inf, p)
                bar += _TIE * (abs(bar) + span)
                for a in range(A):
                    if a != held:
                        value = _biased_value(n[s, a], h, weight, span, bar - r[s, a], p)
                        if r[s, a] + value > bar:
                            bar, trial[s], changed = r[s, a] + value, a, True
            penalty += tilt(n[s, trial[s]], h, weight, chain[s])
            reward[s] = r[s, trial[s]]
        objective = evaluate(chain, reward, h, mu) - (penalty / alpha if alpha else 0.0)
        if objective >= best or alpha == 0:
            best = objective
            for s in range(S):
                policy[s] = trial[s]
        settled = alpha == 0 or abs(objective - last) <= 1e-6 * _span(reward)
        if (turn > 0 and not changed and settled) or (alpha > 0 and turn == _MAX_ROUNDS):
            break
        last = objective
    return best
