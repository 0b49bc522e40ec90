"""The problems on which bandit and MDP learners are compared.

A seed fixes the problem and its luck, so that all learners meet the same. Regret adds up what
each choice loses in expectation, which has the mean of the realised loss and far less variance.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, TypeVar

import numpy as np

from lossyloop.controller.bandits import Bandit, LinearBandit, MdpLearner, checks, solve_mdp
from lossyloop.controller.bandits.arms import MAX_ARMS
from lossyloop.controller.bandits.linear import MAX_FEATURES
from lossyloop.controller.bandits.mdp import check_size
from lossyloop.core.arrays import Matrix, Vector
from lossyloop.core.errors import InputError
from lossyloop.core.seeds import stream

T = TypeVar("T")

BLOCK = 2**16  # numbers drawn at a time, which keeps them in the processor's cache


class Stopwatch:
    """Adds up the processor time of the calls made through it."""

    seconds = 0.0

    def __call__(self, function: Callable[..., T], *arguments: Any) -> T:
        start = time.process_time()
        result = function(*arguments)
        self.seconds += time.process_time() - start
        return result


class DecisionProblem(ABC):
    """Its attributes are plain values, and all that defines it."""

    TITLE: ClassVar[str]
    LEARNERS: ClassVar[Sequence[str]]  # those that are compared by default

    @property
    def names(self) -> Sequence[str]:
        """All that a learner may be called."""
        return self.LEARNERS

    @abstractmethod
    def describe(self) -> str: ...

    @abstractmethod
    def regrets(self, steps: int, seed: int, timed: Stopwatch, **learner: Any) -> Iterator[Vector]:
        """Each step's regret, a block at a time."""


class Arms(DecisionProblem):
    TITLE, LEARNERS = "Multi-armed bandit", Bandit.LEARNERS

    def __init__(self, means: Sequence[float], rewards: str = "bernoulli") -> None:
        self.rewards = checks.arguments(rewards=rewards).choice("rewards", Bandit.FAMILIES)
        low, high = {"bernoulli": (0, 1), "gaussian": (-1e9, 1e9), "exponential": (0, 1e9)}[rewards]
        self.means = checks.as_table(means, "means", "arms", low=low, high=high).tolist()
        if not 2 <= len(self.means) <= MAX_ARMS:
            raise InputError(f"means: expected from 2 to {MAX_ARMS:,} of them, as in 0.4,0.6")

    def describe(self) -> str:
        means = f"means from {min(self.means):g} to {max(self.means):g}"
        return f"{len(self.means)} {self.rewards.capitalize()} arms with {means}"

    def regrets(self, steps: int, seed: int, timed: Stopwatch, **learner: Any) -> Iterator[Vector]:
        random = stream(seed, "problem")
        means = random.permutation(self.means)  # so that no rule for ties is favoured
        bandit = Bandit(len(means), rewards=self.rewards, seed=seed, **learner)
        for size in _blocks(steps, len(means)):
            shape = size, len(means)
            table: Any
            if self.rewards == "bernoulli":
                table = random.random(shape) < means
            elif self.rewards == "gaussian":
                table = random.standard_normal(shape) + means
            else:
                table = random.standard_exponential(shape) * means
            yield means.max() - means[timed(bandit.play, table)]


class LinearArms(DecisionProblem):
    """θ and the contexts are uniform on the unit sphere, and the noise is standard normal."""

    TITLE, LEARNERS = "Linear contextual bandit", LinearBandit.LEARNERS

    def __init__(self, arms: int, features: int, static: bool = False) -> None:
        given = checks.arguments(arms=arms, features=features)
        self.arms = given.integer("arms", low=2, high=MAX_ARMS)
        self.features = given.integer("features", low=1, high=MAX_FEATURES)
        self.static = static

    def describe(self) -> str:
        contexts = "fixed contexts" if self.static else "new contexts at each step"
        return f"{self.arms} arms with {self.features} features, {contexts}"

    def regrets(self, steps: int, seed: int, timed: Stopwatch, **learner: Any) -> Iterator[Vector]:
        random = stream(seed, "problem")

        def directions(*shape: int) -> Matrix:
            draws = random.standard_normal((*shape, self.features))
            return np.asarray(draws / np.linalg.norm(draws, axis=-1, keepdims=True))

        theta, fixed = directions(), directions(1, self.arms)
        bandit = LinearBandit(self.features, seed=seed, **learner)
        for size in _blocks(steps, self.arms * self.features):
            contexts = fixed.repeat(size, axis=0) if self.static else directions(size, self.arms)
            means = contexts @ theta
            chosen = timed(bandit.play, contexts, means + random.standard_normal((size, 1)))
            yield means.max(axis=1) - means[np.arange(size), chosen]


class Mdps(DecisionProblem):
    TITLE, LEARNERS = "Tabular MDP", MdpLearner.LEARNERS
    KINDS = ("random", "sparse", "riverswim")

    def __init__(self, kind: str, states: int, actions: int | None = None) -> None:
        given = checks.arguments(problem=kind, states=states, actions=actions)
        self.problem, self.states = (
            given.choice("problem", self.KINDS),
            given.integer("states", low=2),
        )
        self.actions = given.integer("actions", 2 if kind == "riverswim" else states, low=2)
        if kind == "riverswim" and self.actions != 2:
            raise given.expected("actions", "2 for riverswim")
        check_size(self.states, self.actions)

    @property
    def names(self) -> Sequence[str]:
        return MdpLearner.NAMES

    def describe(self) -> str:
        return f"The {self.problem} problem with {self.states} states and {self.actions} actions"

    def draw(self, random: np.random.Generator) -> tuple[Matrix, Matrix]:
        """Transitions and rewards."""
        S, A = self.states, self.actions
        if self.problem == "random":
            return random.dirichlet(np.ones(S), (S, A)), random.random((S, A))
        if self.problem == "sparse":  # only states pay, so an action is worth where it leads
            return random.dirichlet(np.full(S, 0.1), (S, A)), random.random((S, 1)).repeat(
                A, axis=1
            )
        # Drifting downstream is sure and pays a trifle. The far end, upstream, pays 1.
        here, r = np.eye(S), np.zeros((S, A))
        down, up = here[np.maximum(np.arange(S) - 1, 0)], here[np.minimum(np.arange(S) + 1, S - 1)]
        r[0, 0], r[-1, 1] = 0.005, 1.0
        return np.stack([down, 0.05 * down + 0.6 * here + 0.35 * up], axis=1), r

    def regrets(self, steps: int, seed: int, timed: Stopwatch, **learner: Any) -> Iterator[Vector]:
        random = stream(seed, "problem")
        P, r = self.draw(random)
        Q = r + P @ solve_mdp(P, r).values
        gaps = Q.max(axis=1, keepdims=True) - Q
        agent, state = MdpLearner(r, seed=seed, **learner), 0
        for size in _blocks(steps, 1):
            states, actions = timed(agent.play, P, state, random.random(size))
            state = states[-1]
            yield gaps[states[:-1], actions]


def _blocks(steps: int, numbers_a_step: int) -> Iterator[int]:
    size = max(BLOCK // numbers_a_step, 1)
    return (min(size, steps - start) for start in range(0, steps, size))
