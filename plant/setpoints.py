"""The setpoints of a run: `run.setpoint` and its schedule."""

import bisect
import math
from typing import NamedTuple

from lossyloop.core.section import Section


class Setpoints(NamedTuple):
    """Each holds from its tick on. With none at all, the plant is regulated to zero."""

    starts: list[int]
    values: list[list[float]]

    def at(self, tick: int) -> list[float] | None:
        return self.values[bisect.bisect_right(self.starts, tick) - 1] if self.starts else None

    def next_change(self, tick: int) -> float:
        index = bisect.bisect_right(self.starts, tick)
        return self.starts[index] if index < len(self.starts) else math.inf

    @property
    def scale(self) -> float:
        return max((abs(value) for setpoint in self.values for value in setpoint), default=0.0)


def read_setpoints(run: Section, sensors: int) -> Setpoints:
    if "setpoint" not in run and "schedule" not in run:
        return Setpoints([], [])
    setpoints = Setpoints([0], [run.vector("setpoint", sensors).tolist()])
    for entry in run.tables("schedule", ("start", "setpoint")):
        start = entry.integer("start", low=setpoints.starts[-1] + (len(setpoints.starts) > 1))
        if "setpoint" not in entry:
            raise entry.expected("setpoint", "a number for each sensor")
        setpoints.starts.append(start)
        setpoints.values.append(entry.vector("setpoint", sensors).tolist())
    return setpoints
