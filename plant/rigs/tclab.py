"""The TCLab heater board, with the constants of the `tclab` package's model."""

from dataclasses import dataclass
from typing import Any

from lossyloop.plant.rig import Numbers, Rig, runge_kutta

HEATING = 200 / 5720, 100 / 5720  # °C/s for each per cent of each heater
TO_AIR_S, ACROSS_S, TO_SENSOR_S = 20.0, 100.0, 140.0  # the time constants of the heat's paths


@dataclass(frozen=True)
class TCLab(Rig):
    """The state is the temperatures of the two sensors and then of the two heaters, in °C."""

    heaters: float = 1  # how many are driven, and their sensors read
    ambient: float = 21.0

    RANGES = {"heaters": (1, 2), "ambient": (-50.0, 100.0)}  # noqa: RUF012

    @property
    def sizes(self) -> tuple[int, int]:
        return 4, round(self.heaters)

    def defaults(self) -> dict[str, Any]:
        return {
            "C": [[1.0, 0.0, 0.0, 0.0], [0.0, 1.0, 0.0, 0.0]][: self.sizes[1]],
            "initial_state": self.ambient,
            "sensor_noise_std": 0.043,
            "sensor_resolution": 0.3223,
        }

    def move(self, x: Numbers, u: Numbers, seconds: float) -> Numbers:
        power = [min(max(percent, 0.0), 100.0) for percent in (*u, 0.0)]
        return runge_kutta(self._slope, x, power, seconds, TO_AIR_S / 4)

    def _slope(self, x: Numbers, u: Numbers) -> Numbers:
        sensor_1, sensor_2, heater_1, heater_2 = x
        across = (heater_1 - heater_2) / ACROSS_S
        return (
            (heater_1 - sensor_1) / TO_SENSOR_S,
            (heater_2 - sensor_2) / TO_SENSOR_S,
            HEATING[0] * u[0] + (self.ambient - heater_1) / TO_AIR_S - across,
            HEATING[1] * u[1] + (self.ambient - heater_2) / TO_AIR_S + across,
        )
