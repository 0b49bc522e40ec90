"""Average-reward planning for a tabular MDP: plain and reward-biased.

`P[s, a]` is a distribution over next states, `r[s, a]` a reward, J the long-run average reward
and h the relative values. `n[s, a]` holds transition counts, pseudo-counts included.
"""

import math

import numpy as np

from lossyloop.controller.bandits.checks import Choices
from lossyloop.controller.bandits.indices import PRIOR_PULLS, adaptive_alpha, bernoulli_kl
from lossyloop.core.arrays import Matrix, Vector
from lossyloop.core.jit import kernel

# Policies are evaluated as if the chain restarted this rarely, so that periodic chains and those
# with several recurrent classes need no special case. The error in J is of the same order.
_RESTART = 1e-9
_ALPHA_SCALE = 1.5  # fitted to random MDPs and chains; long chains suffer from more
_MAX_ROUNDS = 30
_SETTLED = 1e-5  # in J, for rewards from 0 to 1
_TIE = 1e-13  # an action is replaced only by one that is better by this share of the values


@kernel
def _dot(x: Vector, y: Vector) -> float:
    total = 0.0
    for i in range(len(x)):
        total += x[i] * y[i]
    return total


@kernel
def evaluate(chain: Matrix, reward: Vector, h: Vector, mu: Vector) -> float:
    """Return J, and fill in h and the stationary distribution μ. Destroys `chain`.

    States are eliminated one by one, as in the Grassmann-Taksar-Heyman algorithm: nothing is
    subtracted from a probability, so there is no pivoting and rare states keep their accuracy.
    """
    S = len(h)
    leaving = np.empty(S)
    for s in range(S):
        for j in range(S):
            chain[s, j] = (1 - _RESTART) * chain[s, j] + _RESTART / S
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
    J = _dot(mu, reward) / total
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


@kernel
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
    nu = max(nu, N + weight * (_dot(n, h) / N - top))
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
def _extent(h: Vector) -> tuple[float, float]:
    """The highest value, and how far below it the lowest lies."""
    low = high = h[0]
    for value in h:
        low, high = min(low, value), max(high, value)
    return high, high - low


@kernel
def _biased_value(n: Vector, h: Vector, weight: float, top: float, bar: float, p: Vector) -> float:
    """The most that p'h − N·KL(n/N ‖ p) / weight can be, or less if that cannot reach `bar`."""
    N = first = second = 0.0
    for j in range(len(n)):
        N += n[j]
        first += n[j] * (top - h[j])
        second += n[j] * (top - h[j]) ** 2
    if weight == 0 or first == 0:
        return top - first / N
    # Of all rows with these moments, that with mass only at the top and at one depth below it
    # gains most from the bias (as in Bennett's inequality). Its gain has a closed form.
    depth = second / first
    low, a = min(first / (N * depth), 1.0), weight * depth / N
    tilted = 2 * low / (1 + a + math.sqrt((1 - a) ** 2 + 4 * a * (1 - low)))
    if top - depth * tilted - N * bernoulli_kl(low, tilted) / weight < bar:
        return top - first / N
    penalty = tilt(n, h, weight, p)
    return _dot(p, h) - penalty / weight


@kernel
def _improve(n: Matrix, r: Matrix, h: Vector, weights: Matrix, policy: Choices) -> bool:
    """Judge each action by its own tilted row, and take the best. Return whether any is new."""
    (top, span), p, changed = _extent(h), np.empty(len(h)), False
    for s, held in enumerate(policy):
        bar = r[s, held] + _biased_value(n[s, held], h, weights[s, held], top, -math.inf, p)
        bar += _TIE * (abs(bar) + span)
        for a in range(r.shape[1]):
            if a != held and r[s, a] + top > bar:
                value = r[s, a] + _biased_value(n[s, a], h, weights[s, a], top, bar - r[s, a], p)
                if value > bar:
                    bar, policy[s], changed = value, a, True
    return changed


@kernel
def adaptive_alphas(visits: Matrix) -> Matrix:
    """The bandits' α, with each state as a bandit whose arms are the actions."""
    S, A = visits.shape
    alphas = np.empty((S, A))
    for s in range(S):
        t = float(A)
        for a in range(A):
            t += visits[s, a]
        for a in range(A):
            alphas[s, a] = _ALPHA_SCALE * adaptive_alpha(visits[s, a] + 1, PRIOR_PULLS, t, A)
    return alphas


@kernel
def plan(n: Matrix, r: Matrix, alphas: Matrix, policy: Choices) -> float:
    """Policy iteration from `policy`, with each state and action biased by an α of its own.

    An action is worth r + max over p of (p'h − N·KL(n/N ‖ p)·span(h) / α): the span takes the
    units out of α. With every α zero this is exact for the model n/N. Returns the biased J.
    """
    S, A = r.shape
    chain, reward, weights = np.empty((S, S)), np.empty(S), np.zeros((S, A))
    h, mu = np.zeros(S), np.empty(S)
    J, changed, rounds = -math.inf, True, _MAX_ROUNDS + 2 * S
    for turn in range(rounds):
        for s, a in enumerate(policy):
            penalty = tilt(n[s, a], h, weights[s, a], chain[s])
            reward[s] = r[s, a] - (penalty / weights[s, a] if weights[s, a] > 0 else 0.0)
        last, J = J, evaluate(chain, reward, h, mu)
        if not changed and abs(J - last) <= _SETTLED:
            break
        span = max(_extent(h)[1], _SETTLED)
        for s in range(S):
            for a in range(A):
                weights[s, a] = alphas[s, a] / span
        changed = _improve(n, r, h, weights, policy)
        if turn >= _MAX_ROUNDS and alphas[0, 0] > 0:  # the span can keep a biased plan cycling
            break
    return J


@kernel
def plan_standard(n: Matrix, r: Matrix, alpha: float, policy: Choices) -> float:
    """Improve `policy` for the model that maximises J − Σ N·KL(n/N ‖ P) / α; return that maximum.

    A row moves J in proportion to μ(s), so its weight is α·μ(s). The objective is not concave:
    this keeps the best round, which is as a rule a local maximum.
    """
    S, A = r.shape
    chain, reward, weights = np.empty((S, S)), np.empty(S), np.zeros((S, A))
    h, mu, trial = np.zeros(S), np.empty(S), policy.copy()
    best, objective, changed = -math.inf, -math.inf, True
    for _ in range(_MAX_ROUNDS):
        penalty = 0.0
        for s, a in enumerate(trial):
            penalty += tilt(n[s, a], h, weights[s, a], chain[s])
            reward[s] = r[s, a]
        last, objective = objective, evaluate(chain, reward, h, mu) - penalty / alpha
        is_best, best = objective >= best, max(objective, best)
        for s in range(S):
            policy[s] = trial[s] if is_best else policy[s]
            for a in range(A):
                weights[s, a] = alpha * mu[s]
        if not changed and abs(objective - last) <= _SETTLED:
            break
        changed = _improve(n, r, h, weights, trial)
    return best
