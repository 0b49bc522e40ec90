"""The kernels of a multi-armed bandit, which single decisions and whole studies both run."""

import math
from typing import Any

import numpy as np

from lossyloop.controller.bandits.checks import Choices, Records
from lossyloop.controller.bandits.indices import (
    PRIOR_PULLS,
    adaptive_alpha,
    adaptive_exponential_index,
    bernoulli_bound,
    bernoulli_index,
    default_bernoulli_index,
    exponential_bound,
    exponential_index,
    gaussian_index,
    with_prior,
)
from lossyloop.core.arrays import Matrix
from lossyloop.core.jit import kernel, tick_kernel

RBMLE, RBMLE_STANDARD, THOMPSON, KL_UCB, UCB1 = range(5)
BERNOULLI, GAUSSIAN, EXPONENTIAL = range(3)

ARM = np.dtype([(name, float) for name in ("pulls", "mean", "squares", "index")])
SHARED = np.dtype(
    [
        ("learner", np.int64),
        ("family", np.int64),
        ("exploration", float),
        ("t", float),
        ("stale_at", float),  # the t at which the rest, and idle arms' indices, are next renewed
        ("leading_mean", float),
        ("variance", float),  # of the rewards about their arms' means
        ("log_t", float),
    ]
)
# An idle arm's index moves only with ln t, so it is renewed each time t has grown by this share.
_STALE = 1 / 64
_TINY = 1e-200


@tick_kernel
def _renew(arms: Records, shared: Any) -> None:
    leader, squares, freedom = arms[0], 0.0, 0.0
    for i in range(len(arms)):
        if arms[i]["pulls"] > leader["pulls"]:
            leader = arms[i]
        squares += arms[i]["squares"]
        freedom += max(arms[i]["pulls"] - 1, 0.0)
    shared["leading_mean"] = leader["mean"]
    if shared["family"] == BERNOULLI:
        shared["leading_mean"] = (leader["mean"] * leader["pulls"] + 1) / (leader["pulls"] + 2)
    shared["variance"] = squares / max(freedom, 1.0)
    shared["log_t"] = math.log(shared["t"] + 1)
    shared["stale_at"] = shared["t"] * (1 + _STALE)


@tick_kernel
def _deviation(arm: Any, shared: Any) -> float:
    """An arm's standard deviation, drawn towards that of all arms while it has few pulls."""
    squares = arm["squares"] + PRIOR_PULLS * shared["variance"]
    return math.sqrt(squares / (arm["pulls"] - 1 + PRIOR_PULLS))


@tick_kernel
def _is_new(arm: Any, shared: Any) -> bool:
    """Whether it lacks the pull that shows a mean, or the second that shows a scale."""
    return bool(arm["pulls"] < (1 if shared["family"] == BERNOULLI else 2))


@tick_kernel
def _adaptive_index(arm: Any, shared: Any, arms: int) -> float:
    p, N, leading = arm["mean"], arm["pulls"], shared["leading_mean"]
    if shared["family"] == BERNOULLI:
        return default_bernoulli_index(p, N, leading, shared["t"], arms, shared["exploration"])
    alpha = shared["exploration"] * adaptive_alpha(N, PRIOR_PULLS, shared["t"], arms)
    p, N = with_prior(p, N, leading, PRIOR_PULLS), N + PRIOR_PULLS
    if shared["family"] == GAUSSIAN:
        return gaussian_index(p, N, alpha * _deviation(arm, shared))
    return adaptive_exponential_index(max(p, _TINY), N, alpha)


@tick_kernel
def _published_index(arm: Any, shared: Any) -> float:
    p, N, family = arm["mean"], arm["pulls"], shared["family"]
    # The published constants are for rewards from 0 to 1, whose deviation is at most a half.
    unit = 1.0 if family == BERNOULLI else 2 * math.sqrt(shared["variance"])
    radius = shared["exploration"] ** 2 * shared["log_t"] / N
    if shared["learner"] == UCB1:
        return float(p + unit * math.sqrt(2 * radius))
    if shared["learner"] == KL_UCB:
        if family == GAUSSIAN:
            return float(p + _deviation(arm, shared) * math.sqrt(2 * radius))
        return bernoulli_bound(p, radius) if family == BERNOULLI else exponential_bound(p, radius)
    alpha = shared["exploration"] * unit * shared["log_t"] * math.sqrt(shared["log_t"])
    if family == EXPONENTIAL:
        return exponential_index(max(p, _TINY), N, max(alpha, _TINY))
    return bernoulli_index(p, N, alpha) if family == BERNOULLI else gaussian_index(p, N, alpha)


@kernel
def update(arms: Records, shareds: Records, pulled: int, reward: float) -> int:
    """Take in a reward, and return the arm with the highest index; in a tie, the fewest pulls."""
    shared, arm = shareds[0], arms[pulled]
    surprise = reward - arm["mean"]
    arm["pulls"] += 1
    arm["mean"] += surprise / arm["pulls"]
    arm["squares"] += surprise * (reward - arm["mean"])
    shared["t"] += 1
    is_stale = shared["t"] >= shared["stale_at"]
    if is_stale:
        _renew(arms, shared)
    best = 0
    if shared["learner"] == THOMPSON:
        return best
    for i in range(len(arms)):
        arm = arms[i]
        if is_stale or i == pulled:
            if _is_new(arm, shared):
                arm["index"] = math.inf
            elif shared["learner"] == RBMLE:
                arm["index"] = _adaptive_index(arm, shared, len(arms))
            else:
                arm["index"] = _published_index(arm, shared)
        rival = arms[best]
        if arm["index"] > rival["index"] or (
            arm["index"] == rival["index"] and arm["pulls"] < rival["pulls"]
        ):
            best = i
    return best


@kernel
def sample(arms: Records, shareds: Records, random: np.random.Generator) -> int:
    """Thompson sampling: the arm whose mean is highest in one draw from the posterior."""
    shared, best, best_draw = shareds[0], 0, -math.inf
    for i in range(len(arms)):
        p, N = arms[i]["mean"], arms[i]["pulls"]
        if shared["family"] == BERNOULLI:
            draw = random.beta(1 + N * p, 1 + N * (1 - p))
        elif _is_new(arms[i], shared):
            return i
        elif shared["family"] == GAUSSIAN:
            draw = p + _deviation(arms[i], shared) / math.sqrt(N) * random.standard_normal()
        else:
            draw = N * p / random.standard_gamma(N)
        draw = p + shared["exploration"] * (draw - p)
        if draw > best_draw:
            best, best_draw = i, draw
    return best


@kernel
def play_indices(arms: Records, shareds: Records, arm: int, rewards: Matrix, out: Choices) -> int:
    for t in range(len(out)):
        out[t] = arm
        arm = update(arms, shareds, arm, rewards[t, arm])
    return arm


@kernel
def play_samples(
    arms: Records, shareds: Records, random: np.random.Generator, rewards: Matrix, out: Choices
) -> None:
    for t in range(len(out)):
        out[t] = arm = sample(arms, shareds, random)
        update(arms, shareds, arm, rewards[t, arm])
