"""A pole balanced on a cart."""

import math
from dataclasses import dataclass
from typing import Any

from lossyloop.plant.rig import Numbers, Rig, runge_kutta

GRAVITY = 9.81


@dataclass(frozen=True)
class CartPole(Rig):
    """The state is the cart's position and speed, and the pole's angle from upright and its rate.

    The input is the force on the cart. The pole is a uniform rod. All is in SI units.
    """

    cart_mass: float = 1.0
    pole_mass: float = 0.1
    pole_length: float = 1.0

    RANGES = {"pole_length": (0.01, 100.0)}  # noqa: RUF012
    sizes = 4, 1

    def defaults(self) -> dict[str, Any]:
        return {"noise_std": [0.0005, 0.005, 0.0005, 0.005], "initial_state": [0.0, 0.0, 0.05, 0.0]}

    def move(self, x: Numbers, u: Numbers, seconds: float) -> Numbers:
        return runge_kutta(self._slope, x, u, seconds, 0.025 * math.sqrt(self.pole_length))

    def _slope(self, x: Numbers, u: Numbers) -> Numbers:
        _, speed, angle, rate = x
        angle %= math.tau  # An infinite angle gives NaN, where `sin` would raise.
        sin, cos, arm = math.sin(angle), math.cos(angle), self.pole_length / 2
        mass = self.cart_mass + self.pole_mass
        share = self.pole_mass / mass
        push = u[0] / mass + share * arm * rate * rate * sin
        spin = (GRAVITY * sin - cos * push) / (arm * (4 / 3 - share * cos * cos))
        return speed, push - share * arm * spin * cos, rate, spin
