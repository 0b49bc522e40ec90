"""Each index against a search over the biased likelihood, written with scipy's densities."""

import math

import numpy as np
import pytest
from scipy import optimize, special, stats

from lossyloop.controller.bandits import indices


def highest(function, low, high):
    grid = np.linspace(low, high, 20_001)
    near = grid[np.argmax(function(grid))]
    step = grid[1] - grid[0]
    return function(np.linspace(max(near - step, low), min(near + step, high), 2001)).max()


def gain(log_likelihood, bias, alpha, low, high):
    biased = highest(lambda x: log_likelihood(x) + alpha * bias(x), low, high)
    return biased - highest(log_likelihood, low, high)


@pytest.mark.parametrize(
    ("ones", "N", "alpha"), [(3, 10, 2.0), (0, 5, 1.5), (1, 400, 30.0), (950, 1000, 49.0)]
)
def test_bernoulli(ones, N, alpha):
    def likelihood(eta):
        return ones * special.log_expit(eta) + (N - ones) * special.log_expit(-eta)

    expected = gain(likelihood, lambda eta: eta, alpha, -40, 40)
    assert indices.bernoulli_index(ones / N, N, alpha) == pytest.approx(expected, abs=1e-6)


def test_bernoulli_is_infinite_where_the_bias_outweighs_the_failures():
    assert indices.bernoulli_index(0.9, 10.0, 1.1) == math.inf


@pytest.mark.parametrize("seed", range(8))
def test_adaptive_bernoulli(seed):
    random = np.random.default_rng(seed)
    N, alpha = int(random.integers(2, 200)), 10 ** random.uniform(-1, 2.5)
    ones = random.integers(1, N)

    def likelihood(angle):
        return stats.binom.logpmf(ones, N, np.sin(angle / 2) ** 2)

    expected = gain(likelihood, lambda angle: angle, alpha, 1e-6, math.pi - 1e-6) / alpha
    assert indices.adaptive_bernoulli_index(ones / N, N, alpha) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_gaussian_and_exponential(seed):
    random = np.random.default_rng(seed)
    rewards, alpha = random.exponential(2.0, 9), random.uniform(0.5, 7)
    arm = rewards.mean(), 9.0, alpha

    def gaussian(mean):
        return stats.norm.logpdf(rewards[:, None], mean).sum(axis=0)

    def exponential(log_mean):
        return stats.expon.logpdf(rewards[:, None], scale=np.exp(log_mean)).sum(axis=0)

    expected = gain(gaussian, lambda mean: mean, alpha, -20, 20) / alpha
    assert indices.gaussian_index(*arm) == pytest.approx(expected, abs=1e-6)
    expected = gain(exponential, lambda log_mean: -np.exp(-log_mean), alpha, -5, 10)
    assert indices.exponential_index(*arm) == pytest.approx(expected, abs=1e-6)
    expected = gain(exponential, lambda log_mean: log_mean, alpha, -5, 10) / alpha
    assert indices.adaptive_exponential_index(*arm) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("radius", [1e-6, 0.01, 0.5, 6.0])
@pytest.mark.parametrize("p", [0.0, 0.02, 0.5])
def test_kl_bounds(p, radius):
    root = optimize.brentq(lambda r: stats.entropy([p, 1 - p], [r, 1 - r]) - radius, p, 1 - 1e-12)
    assert indices.bernoulli_bound(p, radius) == pytest.approx(root, abs=1e-6)
    ratio = optimize.brentq(lambda x: 1 / x - 1 + math.log(x) - radius, 1, 1e6)
    assert indices.exponential_bound(p, radius) == pytest.approx(p * ratio, rel=1e-7)
