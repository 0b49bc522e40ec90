"""What the page shows. It is read from the growing record, so no viewer can delay a tick."""

from pathlib import Path
from typing import Any

import numpy as np

from lossyloop.core.record import Part
from lossyloop.scenario import Scenario

WINDOW = 600  # ticks
MAX_SIGNALS = 8  # of the sensors, and of the actuators
MAX_ENTRIES = 6  # of A, and of B


class Feed:
    def __init__(self, folder: Path, scenario: Scenario) -> None:
        self._folder, self._scenario = folder, scenario
        self._estimates: tuple[int, dict[str, Any]] = (-1, {})

    def latest(self) -> dict[str, Any]:
        plant, part = self._scenario.plant, Part(self._folder, "plant")
        rows = part.read(max(len(part) - WINDOW, 0))
        if not len(rows):
            return {}

        def series(column: str, signals: list[Any]) -> list[dict[str, Any]]:
            shown = zip(signals[:MAX_SIGNALS], rows[column].T, strict=False)
            return [
                {"name": signal.name, "unit": signal.unit, "values": values}
                for signal, values in shown
            ]

        return {
            "name": self._scenario.name,
            "step": rows["step"],
            "states": series("x", plant.sensors),
            "setpoints": series("setpoint", plant.sensors),
            "setpoint": rows["setpoint"][-1],
            "inputs": series("applied", plant.actuators),
            "delivered": rows["delivered"],
            "round_trip_us": rows["round_trip_us"],
            "missed": int(rows["missed"].sum()),
            "estimates": self._learned(),
        }

    def _learned(self) -> dict[str, Any]:
        part = Part(self._folder, "controller")
        size = part.events_path.stat().st_size if part.events_path.exists() else 0
        if size != self._estimates[0]:
            self._estimates = size, _estimate_history(part, len(self._scenario.Q))
        return self._estimates[1]


def _estimate_history(part: Part, outputs: int) -> dict[str, Any]:
    """The first entries of A and of B over time, with their standard deviations."""
    ticks, entries = [], dict[str, dict[str, list[float]]]()
    for event in part.events("estimate"):
        ticks.append(event["tick"])
        for matrix in "AB":
            mean, std = (
                np.array(event["estimate"][key], float) for key in (matrix, f"{matrix}_std")
            )
            shape = (outputs, outputs) if matrix == "A" else mean.shape
            for i, j in list(np.ndindex(shape))[:MAX_ENTRIES]:
                entry = entries.setdefault(f"{matrix}[{i},{j}]", {"mean": [], "std": []})
                entry["mean"].append(mean.item(i, j))
                entry["std"].append(std.item(i, j))
    return {"step": ticks, "entries": entries}
