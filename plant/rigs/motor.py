"""A DC motor with dry friction and an encoder."""

import math
from dataclasses import dataclass
from typing import Any

from lossyloop.plant.rig import Numbers, Rig


@dataclass(frozen=True)
class Motor(Rig):
    """The state is the angle and the speed, in rad and rad/s. The input is in volts."""

    speed_per_volt: float = 25.0
    time_constant_s: float = 0.1
    friction_volts: float = 0.3  # the drive that just turns it
    counts_per_turn: float = 1024.0

    RANGES = {"friction_volts": (0.0, 1e6)}  # noqa: RUF012
    sizes = 2, 1

    def defaults(self) -> dict[str, Any]:
        return {"C": [[self.counts_per_turn / math.tau, 0.0]], "sensor_resolution": 1.0}

    def move(self, x: Numbers, u: Numbers, seconds: float) -> Numbers:
        """Exact: the motion is linear until the shaft stops, and there it sticks or turns back."""
        (angle, speed), (volts,), lag = x, u, self.time_constant_s
        while seconds > 0 and (speed or abs(volts) > self.friction_volts):
            final = self.speed_per_volt * (
                volts - math.copysign(self.friction_volts, speed or volts)
            )
            stops_in = lag * math.log1p(-speed / final) if speed * final < 0 else math.inf
            span = min(seconds, stops_in)
            gained = (speed - final) * math.expm1(-span / lag)
            angle += final * span - lag * gained
            speed = speed + gained if span < stops_in else 0.0
            seconds -= span
        return angle, speed
