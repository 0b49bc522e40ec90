import itertools
import math

import numpy as np
import pytest
from scipy import optimize, special

from lossyloop.controller.bandits import MdpLearner, planning, solve_mdp
from lossyloop.controller.bandits.mdp import optimistic_values
from lossyloop.core.errors import InputError


def random_mdp(seed, states=3, actions=2, concentration=1.0):
    random = np.random.default_rng(seed)
    P = random.dirichlet(np.full(states, concentration), (states, actions))
    return P, random.random((states, actions))


def policies(states, actions):
    """Every deterministic policy, as an index into tables of states × actions."""
    return [(range(states), p) for p in itertools.product(range(actions), repeat=states)]


def average_reward(chain, reward):
    lazy = (np.eye(len(chain)) + chain) / 2
    return (np.linalg.matrix_power(lazy, 2**20) @ reward).mean()


@pytest.mark.parametrize("deterministic", [False, True])
@pytest.mark.parametrize("seed", range(15))
def test_the_solver_matches_a_search_over_all_policies(seed, deterministic):
    P, r = random_mdp(seed, 4, 3)
    if deterministic:  # periodic, and often with several recurrent classes
        P = np.eye(4)[P.argmax(axis=2)]
    J, policy, h = solve_mdp(P, r)
    best = max(average_reward(P[each], r[each]) for each in policies(4, 3))
    assert (J, average_reward(P[range(4), policy], r[range(4), policy])) == pytest.approx(
        (best, best), abs=1e-6
    )
    if not deterministic:
        assert J + h == pytest.approx((r + P @ h).max(axis=1), abs=1e-7)


def test_the_solver_crosses_a_long_chain_whatever_the_rewards_units():
    S = 150
    P = np.stack([np.eye(S)[np.maximum(np.arange(S) - 1, 0)], np.roll(np.eye(S), 1, axis=1)], 1)
    r = np.zeros((S, 2))
    r[0, 0], r[-1, 1] = 1e-12, 2e-12 * S
    solution = solve_mdp(P, r)
    assert solution.policy.all()
    assert solution.average_reward / 1e-12 == pytest.approx(2)


def best_row(n, h, weight):
    def loss(logits):
        p = special.softmax(logits)
        return n.sum() * special.rel_entr(n / n.sum(), p).sum() / weight - p @ h

    return -optimize.minimize(loss, np.log(n), tol=1e-7).fun


@pytest.mark.parametrize("seed", range(2))
def test_the_adaptive_plan_solves_the_biased_bellman_equation(seed):
    P, r = random_mdp(seed)
    n, policy = np.round(20 * P) + 0.5, np.zeros(3, np.int64)
    alphas = planning.adaptive_alphas(n.sum(axis=2))
    J, h = planning.plan(n, r, alphas, policy), r.max(axis=1)
    for _ in range(10):
        rows = [best_row(n[i], h, alphas[i] / np.ptp(h)) for i in np.ndindex(3, 2)]
        Q = r + np.reshape(rows, (3, 2))
        change, h = Q.max(axis=1) - h, Q.max(axis=1) - Q[0].max()
    assert change == pytest.approx(J, abs=2e-3)
    assert policy.tolist() == Q.argmax(axis=1).tolist()


def shortfall_of_the_standard_plan(seed):
    P, r = random_mdp(seed, 2, 2)
    n, alpha = np.round(10 * P) + 1, 12.0
    # A two-state chain is two numbers: the chances of leaving each state.
    a, b = np.meshgrid(*[np.linspace(0.001, 0.999, 400)] * 2, sparse=True)

    def highest(counts, reward):
        fitted = counts / counts.sum(axis=1, keepdims=True)
        rows = [[1 - a, a], [b, 1 - b]]
        fit = sum(counts[i] * np.log(rows[i[0]][i[1]] / fitted[i]) for i in np.ndindex(2, 2))
        return ((b * reward[0] + a * reward[1]) / (a + b) + fit / alpha).max()

    best = max(highest(n[each], r[each]) for each in policies(2, 2))
    return best - planning.plan_standard(n, r, alpha, np.zeros(2, np.int64))


def test_the_standard_plan_nearly_always_finds_the_global_maximum():
    shortfalls = np.array([shortfall_of_the_standard_plan(seed) for seed in range(40)])
    assert (np.abs(shortfalls) < 1e-4).sum() >= 37
    assert -1e-4 < shortfalls.min() <= shortfalls.max() < 0.02


@pytest.mark.parametrize("radius", [0.0, 0.3, 1.2, 5.0])
def test_ucrl2s_optimism_matches_a_linear_programme(radius):
    random = np.random.default_rng(0)
    p, h = random.dirichlet(np.ones(5)), random.normal(size=5)
    result = optimize.linprog(  # over the mass added to each state, and that taken from it
        np.append(-h, h),
        A_ub=[np.ones(10)],
        b_ub=[radius],
        A_eq=[np.repeat([1, -1], 5)],
        b_eq=[0],
        bounds=[(0, None)] * 5 + [(0, mass) for mass in p],
    )
    assert optimistic_values(p, h, np.array(radius)) == pytest.approx(p @ h - result.fun)


@pytest.mark.parametrize("learner", MdpLearner.LEARNERS)
def test_single_decisions_match_a_whole_play_and_learn_to_look_ahead(learner):
    # Action 0 pays a little more at once, and action 1 leads to the rich state.
    P, r = np.array([[[0.9, 0.1], [0.2, 0.8]]] * 2), np.array([[0.1, 0.0], [1.0, 0.9]])
    draws = np.random.default_rng(0).random(30_000)
    stepped, played = MdpLearner(r, learner), MdpLearner(r, learner)
    states, actions = played.play(P, 0, draws)
    state = 0
    for k in range(1000):
        action = stepped.choose(state)
        assert (state, action) == (states[k], actions[k])
        stepped.update(state, action, state := int(draws[k] >= P[state, action, 0]))
    assert played.policy.tolist() == [1, 1]


P, R = random_mdp(0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.update(3, 0, 0), "state: expected a whole number from 0 to 2"),
        (lambda m: m.update(0, 2, 0), "action"),
        (lambda m: m.update(0, 0, -1), "next_state"),
        (lambda m: m.choose(math.nan), "state"),
        (lambda m: m.play(0.9 * P, 0, [0.5]), "sum to 1"),
        (lambda m: m.play(P, 0, [1.5]), "draws"),
        (
            lambda _: solve_mdp(P * [[[1], [1]], [[1], [2 / 3]], [[1], [1]]], R),
            r"\[1, 1\].*sum to 1",
        ),
        (lambda _: solve_mdp(np.tile([1.0, 0.5, -0.5], (3, 2, 1)), R), "from 0 to 1"),
        (lambda _: solve_mdp(P * math.nan, R), "NaN"),
        (lambda _: solve_mdp(P[:2], R), "3 × 2 × 3"),
        (lambda _: MdpLearner([1.0, 2.0]), "states × actions"),
        (lambda _: MdpLearner(np.zeros((5000, 2))), "at most 1,000 states"),
    ],
)
def test_bad_input_changes_nothing(call, message):
    used, spared = MdpLearner(R, "tsde"), MdpLearner(R, "tsde")
    with pytest.raises(InputError, match=message):
        call(used)
    draws = np.random.default_rng(0).random(100)
    assert used.play(P, 0, draws)[1].tolist() == spared.play(P, 0, draws)[1].tolist()
