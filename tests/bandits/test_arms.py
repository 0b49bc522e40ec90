import math

import numpy as np
import pytest

from lossyloop.controller.bandits import Bandit
from lossyloop.core.errors import InputError

MEANS = np.array([0.3, 0.8, 0.5])


def payouts(family, means, steps, seed=0):
    random, shape = np.random.default_rng(seed), (steps, len(means))
    if family == "bernoulli":
        return (random.random(shape) < means).astype(float)
    return (
        random.normal(means, 0.5, shape)
        if family == "gaussian"
        else random.exponential(means, shape)
    )


@pytest.mark.parametrize("family", Bandit.FAMILIES)
@pytest.mark.parametrize("learner", Bandit.LEARNERS)
def test_single_decisions_match_a_whole_play_and_find_the_best_arm(learner, family):
    table = payouts(family, MEANS, 3000)
    stepped, played = (Bandit(3, learner, rewards=family, seed=1) for _ in range(2))
    chosen = []
    for row in table:
        chosen.append(arm := stepped.choose())
        stepped.update(arm, row[arm])
    assert chosen == [*played.play(table[:700]), *played.play(table[700:])]
    assert played.counts.tolist() == np.bincount(chosen).tolist()
    assert played.counts[1] > 2300
    assert played.means[1] == pytest.approx(table[np.equal(chosen, 1), 1].mean())


@pytest.mark.parametrize("learner", Bandit.LEARNERS)
@pytest.mark.parametrize(("family", "offset"), [("gaussian", 64.0), ("exponential", 0.0)])
def test_choices_do_not_depend_on_the_rewards_units(learner, family, offset):
    table = payouts(family, MEANS, 500)
    plain, scaled = (
        Bandit(3, learner, rewards=family).play(rewards)
        for rewards in (table, (table + offset) / 4096)
    )
    assert plain.tolist() == scaled.tolist()


@pytest.mark.parametrize("family", Bandit.FAMILIES)
@pytest.mark.parametrize("learner", Bandit.LEARNERS)
def test_rewards_that_never_vary(learner, family):
    chosen = Bandit(3, learner, rewards=family).play(np.tile([0.0, 0.0, 1.0], (1000, 1)))
    assert (chosen == 2).mean() > 0.9


def test_the_default_beats_thompson_sampling_on_low_middle_and_high_means():
    ratios = []
    for means in ([0.02, 0.04, 0.05, 0.08, 0.12], [0.4, 0.45, 0.5, 0.55], [0.7, 0.85, 0.92, 0.97]):
        regret = {"rbmle": 0.0, "thompson": 0.0}
        for seed in range(100):
            table = payouts("bernoulli", means, 5000, seed)
            for learner in regret:
                chosen = Bandit(len(means), learner, seed=seed).play(table)
                regret[learner] += (max(means) - np.take(means, chosen)).sum()
        ratios.append(regret["rbmle"] / regret["thompson"])
    assert max(ratios) < 1
    assert math.prod(ratios) ** (1 / 3) < 0.8


@pytest.mark.parametrize("learner", Bandit.LEARNERS)
def test_more_exploration_pulls_worse_arms_more(learner):
    table = payouts("bernoulli", MEANS, 3000)
    usual, more = (Bandit(3, learner, exploration=e).play(table) for e in (1, 3))
    assert (more != 1).sum() > (usual != 1).sum()


@pytest.mark.parametrize(
    ("family", "call", "message"),
    [
        ("bernoulli", lambda b: b.update(0, 1.5), "reward: expected a number from 0 to 1"),
        ("bernoulli", lambda b: b.update(0, "1"), "reward"),
        ("bernoulli", lambda b: b.update(0, np.ones(2)), "reward"),
        ("bernoulli", lambda b: b.update(0, np.ones(1)), "reward"),
        ("gaussian", lambda b: b.update(0, math.nan), "reward"),
        ("gaussian", lambda b: b.update(0, math.inf), "reward"),
        ("exponential", lambda b: b.update(0, -0.1), "reward"),
        ("bernoulli", lambda b: b.update(3, 1), "arm: expected a whole number from 0 to 2"),
        ("bernoulli", lambda b: b.update(-1, 1), "arm"),
        ("bernoulli", lambda b: b.update(0.5, 1), "arm"),
        ("bernoulli", lambda b: b.play([[0, 1, 0], [0, 2, 0]]), "from 0 to 1"),
        ("bernoulli", lambda b: b.play([[0, 1]]), "steps × 3"),
        ("bernoulli", lambda _: Bandit(0), "arms"),
        ("bernoulli", lambda _: Bandit(10**9), "arms"),
        ("bernoulli", lambda _: Bandit(2, "tompson"), "did you mean thompson"),
        ("bernoulli", lambda _: Bandit(2, rewards="poisson"), "rewards"),
        ("bernoulli", lambda _: Bandit(2, exploration=0), "exploration"),
    ],
)
def test_bad_input_changes_nothing(family, call, message):
    table = payouts(family, MEANS, 200)
    used, spared = (Bandit(3, rewards=family) for _ in range(2))
    with pytest.raises(InputError, match=message):
        call(used)
    assert used.play(table).tolist() == spared.play(table).tolist()


def test_truth_values_are_rewards():
    bandit = Bandit(2)
    bandit.update(np.int32(1), np.True_)
    bandit.play(np.array([[False, True]]))
    assert bandit.means.tolist() == [0, 1]
