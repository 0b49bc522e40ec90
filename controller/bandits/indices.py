"""What an arm with N pulls and mean p is worth. The arm with the highest index is pulled.

A reward-biased index is the most that (bias·α + log-likelihood) can exceed the best
log-likelihood by. The standard ones bias the natural parameter, and all arms share one α. The
adaptive ones bias the scale on which one reward has unit variance, so that an α means the same
for means of 0.01, 0.5 and 0.99, and are divided by α, so that each arm can have its own.
"""

import math

from lossyloop.core.jit import tick_kernel

# An arm starts with this many imagined pulls that paid the leading arm's mean, so that one early
# piece of bad luck does not bury it.
PRIOR_PULLS = 4.0


@tick_kernel
def adaptive_alpha(N: float, prior: float, t: float, arms: int) -> float:
    """α for an arm with N of the t pulls: it grows while the arm falls short of an even share.

    The first factor keeps long runs from settling on a near miss. The constants were fitted to
    random Bernoulli problems of 2 to 20 arms.
    """
    neglect = math.log(1 + 4 * t / (arms * N))
    return math.sqrt(math.log(t + 1000)) * (math.sqrt((N + prior) * neglect) + neglect) / 2


@tick_kernel
def with_prior(p: float, N: float, leading_mean: float, prior: float) -> float:
    return (N * p + prior * leading_mean) / (N + prior)


@tick_kernel
def bernoulli_kl(p: float, r: float) -> float:
    ones = p * math.log(p / r) if p > 0 else 0.0
    return ones + ((1 - p) * math.log((1 - p) / (1 - r)) if p < 1 else 0.0)


@tick_kernel
def _entropy(p: float) -> float:
    return math.log(2) - bernoulli_kl(p, 0.5)


@tick_kernel
def bernoulli_index(p: float, N: float, alpha: float) -> float:
    """Infinite where the bias outweighs every failure seen. Clipping there would starve arms."""
    biased = p + alpha / N
    return math.inf if biased > 1 else N * (_entropy(p) - _entropy(biased))


@tick_kernel
def gaussian_index(p: float, N: float, alpha: float) -> float:
    """Divided by α, which keeps the order. The noise variance is part of α."""
    return p + alpha / (2 * N)


@tick_kernel
def exponential_index(p: float, N: float, alpha: float) -> float:
    return -N * math.log1p(alpha / (N * p))


@tick_kernel
def adaptive_bernoulli_index(p: float, N: float, alpha: float) -> float:
    """The maximum over r of 2·arcsin √r − N·KL(p ‖ r) / α, for 0 < p < 1."""
    a, q = alpha / N, 1 - p
    root_odds = (a + math.sqrt(a * a + 4 * p * q)) / (2 * q)
    odds = root_odds * root_odds
    # KL from the odds, as r itself may round to 1.
    divergence = p * math.log(p / (q * odds)) + math.log(q * (1 + odds))
    return 2 * math.atan(root_odds) - divergence / a


@tick_kernel
def adaptive_exponential_index(p: float, N: float, alpha: float) -> float:
    """The maximum over r of ln r − N·KL(p ‖ r) / α."""
    a = alpha / N
    return math.inf if a >= 1 else math.log(p) + 1 + (1 - a) * math.log1p(-a) / a


@tick_kernel
def default_bernoulli_index(
    p: float, N: float, leading_mean: float, t: float, arms: int, exploration: float
) -> float:
    """The adaptive index with its α and prior. The leading mean lies strictly inside 0 to 1."""
    # Where failures are rare, a single one is a great misfortune: imagine half a failure more.
    prior = PRIOR_PULLS + 0.5 / (1 - leading_mean)
    alpha = exploration * adaptive_alpha(N, prior, t, arms)
    return adaptive_bernoulli_index(with_prior(p, N, leading_mean, prior), N + prior, alpha)


@tick_kernel
def bernoulli_bound(p: float, radius: float) -> float:
    """The largest mean within this KL divergence of p."""
    low, high = p, 1.0
    for _ in range(24):
        middle = (low + high) / 2
        low, high = (middle, high) if bernoulli_kl(p, middle) <= radius else (low, middle)
    return low


@tick_kernel
def exponential_bound(p: float, radius: float) -> float:
    """The same for exponential rewards: Newton's method on x = ln(mean / p), from above."""
    x = radius + math.sqrt(2 * radius) + 1e-9
    for _ in range(8):
        x += (math.expm1(-x) + x - radius) / math.expm1(-x)
    return p * math.exp(x)
