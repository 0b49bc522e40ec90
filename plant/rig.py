"""What a built-in rig is: a nonlinear law of motion, and the sensors that it comes with."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

Numbers = Sequence[float]


class Rig(ABC):
    """A subclass is a dataclass, whose fields are the keys of `[plant.parameters]`."""

    RANGES: ClassVar[Mapping[str, tuple[float, float]]] = {}
    """The lowest and highest value of each parameter that is not simply positive."""

    @property
    @abstractmethod
    def sizes(self) -> tuple[int, int]:
        """States and actuators."""

    @abstractmethod
    def defaults(self) -> dict[str, Any]:
        """Values for the keys of `[plant]` that a scenario leaves out."""

    @abstractmethod
    def move(self, x: Numbers, u: Numbers, seconds: float) -> Numbers:
        """The state after so long under a constant input."""


def runge_kutta(
    slope: Callable[[Numbers, Numbers], Numbers],
    x: Numbers, u: Numbers, seconds: float, longest_step: float,
) -> Numbers:  # fmt: skip
    """The classical fourth-order rule, on lists: at a rig's size they are faster than arrays."""
    steps = max(math.ceil(seconds / longest_step), 1)
    h = seconds / steps
    for _ in range(steps):
        k1 = slope(x, u)
        k2 = slope([a + h / 2 * b for a, b in zip(x, k1, strict=True)], u)
        k3 = slope([a + h / 2 * b for a, b in zip(x, k2, strict=True)], u)
        k4 = slope([a + h * b for a, b in zip(x, k3, strict=True)], u)
        x = [
            a + h / 6 * (b + 2 * (c + d) + e)
            for a, b, c, d, e in zip(x, k1, k2, k3, k4, strict=True)
        ]
    return x
