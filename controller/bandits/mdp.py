"""Tabular MDPs with known rewards and unknown transitions, judged by long-run average reward."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lossyloop.controller.bandits import checks, planning
from lossyloop.controller.bandits.checks import Choices
from lossyloop.core.arrays import Matrix, Vector
from lossyloop.core.errors import InputError
from lossyloop.core.jit import kernel

MAX_STATES, MAX_TRANSITIONS = 1000, 20_000_000
_RBMLE_PRIOR = 5.0  # pseudo-counts in a whole row; with fewer, the bias runs after rare leaks
_TSDE_PRIOR = 0.1  # for each next state
_UCRL2_DELTA = 0.05


class MdpSolution(NamedTuple):
    average_reward: float  # from a uniformly random first state, where that matters
    policy: Choices  # an action for each state
    values: Vector  # relative to state 0's


def solve_mdp(transitions: ArrayLike, rewards: ArrayLike) -> MdpSolution:
    """The best policy for `transitions[state, action, next_state]` and `rewards[state, action]`."""
    r = _as_rewards(rewards)
    P = _as_transitions(transitions, *r.shape)
    policy, states = r.argmax(axis=1), np.arange(len(r))
    planning.plan(P, r, np.zeros(r.shape), policy)
    h, mu = np.empty(len(r)), np.empty(len(r))
    return MdpSolution(planning.evaluate(P[states, policy], r[states, policy], h, mu), policy, h)


class MdpLearner:
    """Call `choose` with the state, act, and tell `update` where that led.

    A policy lasts for an episode, which ends when some action's visits to some state have doubled
    or, but for UCRL2, when it outlasts the one before. `exploration` multiplies RBMLE's α or
    UCRL2's confidence radius, and divides the counts behind TSDE's posterior by its square.
    """

    LEARNERS = ("rbmle", "rbmle-standard", "ucrl2", "tsde")
    NAMES = (*LEARNERS, "thompson")  # which is TSDE, by the name that it has for bandits

    def __init__(
        self, rewards: ArrayLike, learner: str = "rbmle", *, exploration: float = 1.0, seed: int = 0
    ) -> None:
        r = _as_rewards(rewards)
        self._learner, self._exploration, self._random = checks.common_settings(
            self.NAMES, learner, exploration, seed
        )
        self._rewards = (r - r.min()) / (np.ptp(r) or 1.0)  # so that α needs no units
        self._counts = np.zeros((*r.shape, len(r)))
        self._visits_left = np.zeros(r.shape, np.int64)
        self._policy, self._values = r.argmax(axis=1), np.zeros(len(r))
        self._t = self._episode_start = self._episode_end = 0

    @property
    def policy(self) -> Choices:
        """The action that `choose` would now take in each state."""
        self._plan_if_due()
        return np.array(self._policy)

    def choose(self, state: int) -> int:
        state = checks.as_index(state, "state", len(self._policy))
        self._plan_if_due()
        return int(self._policy[state])

    def update(self, state: int, action: int, next_state: int) -> None:
        states, actions = self._rewards.shape
        state = checks.as_index(state, "state", states)
        action = checks.as_index(action, "action", actions)
        next_state = checks.as_index(next_state, "next_state", states)
        self._t += 1
        if _count(self._counts, self._visits_left, state, action, next_state):
            self._episode_end = self._t

    def play(self, transitions: ArrayLike, state: int, draws: ArrayLike) -> tuple[Choices, Choices]:
        """Simulate a step for each of the `draws`, which are uniform from 0 to 1.

        Return the states, from this one to the one that is left at the end, and the actions.
        """
        cumulative = _as_transitions(transitions, *self._rewards.shape).cumsum(axis=2)
        uniform = checks.as_table(draws, "draws", "steps", low=0, high=1)
        states, actions = np.empty(len(uniform) + 1, np.int64), np.empty(len(uniform), np.int64)
        states[0], done = checks.as_index(state, "state", len(self._policy)), 0
        while done < len(uniform):
            self._plan_if_due()
            stretch = uniform[done : done + self._episode_end - self._t]
            tables = self._counts, self._visits_left, self._policy, cumulative
            steps, doubled = _walk(*tables, stretch, states[done:], actions[done:])
            done, self._t = done + steps, self._t + steps
            if doubled:
                self._episode_end = self._t
        return states, actions

    def _plan_if_due(self) -> None:
        if self._t < self._episode_end:
            return
        visits = self._counts.sum(axis=2)
        self._visits_left[:] = np.maximum(visits, 1)
        length = self._t - self._episode_start + 1
        if self._learner == "rbmle":
            counts = self._counts + _RBMLE_PRIOR / len(visits)
            alphas = self._exploration * planning.adaptive_alphas(visits)
            planning.plan(counts, self._rewards, alphas, self._policy)
        elif self._learner == "rbmle-standard":
            alpha = self._exploration * math.log(self._t + 2)
            planning.plan_standard(self._counts + 1, self._rewards, alpha, self._policy)
        elif self._learner in ("tsde", "thompson"):
            # Gamma draws are Dirichlet rows but for their sums, which the planner divides out.
            shapes = self._counts / self._exploration**2 + _TSDE_PRIOR
            model = self._random.standard_gamma(shapes)
            planning.plan(model, self._rewards, np.zeros(visits.shape), self._policy)
        else:
            self._plan_optimistically(np.maximum(visits, 1))
            length = 2**62
        self._episode_start, self._episode_end = self._t, self._t + length

    def _plan_optimistically(self, visits: Matrix) -> None:
        """UCRL2's extended value iteration, damped against periodic chains."""
        (S, A), t, h = visits.shape, self._t + 1, self._values
        radius = np.sqrt(14 * S * math.log(2 * A * t / _UCRL2_DELTA) / visits)
        P = self._counts / visits[..., None]
        for _ in range(1000):
            Q = self._rewards + optimistic_values(P, h, self._exploration * radius)
            change = Q.max(axis=1) - h
            h += 0.9 * (change - change[0])
            if np.ptp(change) < 1 / math.sqrt(t):
                break
        # Until the radii shrink, every action looks able to reach the best state: try the rarest.
        self._policy[:] = np.where(Q.max(axis=1, keepdims=True) == Q, visits, np.inf).argmin(axis=1)


def optimistic_values(P: Matrix, h: Vector, radius: Matrix) -> Matrix:
    """The most that p'h can be within an L1 radius of each row: the worst mass goes to the best."""
    order = np.argsort(h)
    below = np.maximum(P[..., order[:-1]].cumsum(axis=-1) - radius[..., None] / 2, 0)
    return np.asarray(h[order[-1]] - below @ np.diff(h[order]))


@kernel
def _count(counts: Matrix, visits_left: Choices, state: int, action: int, next_state: int) -> bool:
    """Record a transition, and return whether that has doubled the pair's visits."""
    counts[state, action, next_state] += 1
    visits_left[state, action] -= 1
    return bool(visits_left[state, action] <= 0)


@kernel
def _walk(
    counts: Matrix,
    visits_left: Choices,
    policy: Choices,
    cumulative: Matrix,
    draws: Vector,
    states: Choices,
    actions: Choices,
) -> tuple[int, bool]:
    for k in range(len(draws)):
        state, following = states[k], 0
        actions[k] = action = policy[state]
        while following < len(policy) - 1 and cumulative[state, action, following] <= draws[k]:
            following += 1
        states[k + 1] = following
        if _count(counts, visits_left, state, action, following):
            return k + 1, True
    return len(draws), False


def check_size(states: int, actions: int) -> None:
    if states > MAX_STATES or states * actions * states > MAX_TRANSITIONS:
        raise InputError(
            f"expected at most {MAX_STATES:,} states, and states² × actions at most "
            f"{MAX_TRANSITIONS:,}; got {states:,} states and {actions:,} actions"
        )


def _as_rewards(rewards: ArrayLike) -> Matrix:
    r = checks.as_table(rewards, "rewards", "states", "actions")
    check_size(*r.shape)
    return r


def _as_transitions(transitions: ArrayLike, states: int, actions: int) -> Matrix:
    P = checks.as_table(transitions, "transitions", states, actions, states, low=0, high=1 + 1e-6)
    sums = P.sum(axis=2)
    state, action = np.unravel_index(np.abs(sums - 1).argmax(), sums.shape)
    if abs(sums[state, action] - 1) > 1e-6:
        raise InputError(
            f"transitions[{state}, {action}]: expected probabilities that sum to 1, "
            f"got a sum of {sums[state, action]:.7g}"
        )
    P /= sums[..., None]
    return P
