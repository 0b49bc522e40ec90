"""Multi-armed bandits: find the arm that pays most, while pulling the others little."""

import math

import numpy as np
from numpy.typing import ArrayLike

from lossyloop.controller.bandits import checks, pulls
from lossyloop.controller.bandits.checks import Choices
from lossyloop.core.arrays import Vector
from lossyloop.core.jit import bind

MAX_ARMS = 10_000
_LEARNERS = {
    "rbmle": pulls.RBMLE,
    "rbmle-standard": pulls.RBMLE_STANDARD,
    "thompson": pulls.THOMPSON,
    "kl-ucb": pulls.KL_UCB,
    "ucb1": pulls.UCB1,
}
_FAMILIES = {
    "bernoulli": (pulls.BERNOULLI, 0.0, 1.0),
    "gaussian": (pulls.GAUSSIAN, -checks.LARGEST, checks.LARGEST),
    "exponential": (pulls.EXPONENTIAL, 0.0, checks.LARGEST),
}


class Bandit:
    """Call `choose`, pull that arm, and tell `update` what it paid.

    `rewards` names their family; "bernoulli" takes any reward from 0 to 1. The scale of the other
    two is learned. `exploration` multiplies α, a confidence width or a posterior's spread.
    """

    LEARNERS = tuple(_LEARNERS)
    FAMILIES = tuple(_FAMILIES)

    def __init__(
        self,
        arms: int,
        learner: str = "rbmle",
        *,
        rewards: str = "bernoulli",
        exploration: float = 1.0,
        seed: int = 0,
    ) -> None:
        given = checks.arguments(arms=arms, rewards=rewards)
        self._size = given.integer("arms", low=1, high=MAX_ARMS)
        family, self._low, self._high = _FAMILIES[given.choice("rewards", _FAMILIES)]
        learner, exploration, self._random = checks.common_settings(
            _LEARNERS, learner, exploration, seed
        )
        self._samples, self._best = learner == "thompson", 0
        self._arms, self._shared = np.zeros(self._size, pulls.ARM), np.zeros(1, pulls.SHARED)
        self._arms["index"] = math.inf
        self._shared[["learner", "family", "exploration"]] = _LEARNERS[learner], family, exploration
        self._update = bind(pulls.update, self._arms, self._shared, 0, 0.0)

    @property
    def counts(self) -> Choices:
        return self._arms["pulls"].astype(np.int64)

    @property
    def means(self) -> Vector:
        """Each arm's mean reward so far; NaN where it has not been pulled."""
        return np.where(self._arms["pulls"] > 0, self._arms["mean"], math.nan)

    def choose(self) -> int:
        if self._samples:
            return pulls.sample(self._arms, self._shared, self._random)
        return self._best

    def update(self, arm: int, reward: float) -> None:
        """Learn from a pull of any arm, chosen here or not."""
        arm = checks.as_index(arm, "arm", self._size)
        reward = checks.as_reward(reward, self._low, self._high)
        self._best = self._update(self._arms, self._shared, arm, reward)

    def play(self, rewards: ArrayLike) -> Choices:
        """Choose and update once for each row of what every arm would pay; return the choices."""
        table = checks.as_table(
            rewards, "rewards", "steps", self._size, low=self._low, high=self._high
        )
        chosen = np.empty(len(table), np.int64)
        if self._samples:
            pulls.play_samples(self._arms, self._shared, self._random, table, chosen)
        else:
            self._best = pulls.play_indices(self._arms, self._shared, self._best, table, chosen)
        return chosen
