"""A simulated linear plant."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lossyloop.core.arrays import Matrix, Vector
from lossyloop.core.jit import bind, tick_kernel
from lossyloop.core.seeds import stream
from lossyloop.plant.device import Device, Reading
from lossyloop.plant.model import Model

NOISE_BLOCK = 1024


class System(NamedTuple):
    """Everything that a step of the plant reads and writes."""

    dynamics: Matrix  # [A B diag(noise_std)], the last as one column
    state: Vector
    output: Vector  # what the sensors show now


@tick_kernel
def advance(system: System, applied: Vector, noise: Matrix, row: int) -> None:
    """The plant's step, under one row of standard normal `noise`."""
    dynamics, state, output = system
    n, m = len(state), len(applied)
    for i in range(n):
        total = dynamics[i, n + m] * noise[row, i]
        for j in range(n):
            total += dynamics[i, j] * state[j]
        for j in range(m):
            total += dynamics[i, n + j] * applied[j]
        output[i] = total
    for i in range(n):
        state[i] = output[i]


class SimulatedPlant(Device):
    """The whole tick is its deadline, and the input then acts for the whole tick."""

    keeps_moving = False

    def __init__(self, model: Model, seed: int) -> None:
        self.sensors, self.actuators = model.sizes
        dynamics = np.column_stack([model.A, model.B, model.noise_std])
        self.system = System(dynamics, model.initial_state.copy(), model.initial_state.copy())
        self._random = stream(seed, "plant")
        self._noise, self._row = self.draw_noise(0), 0
        self._applied: Sequence[float] | None = None
        self._advance = bind(advance, self.system, self.system.state, self._noise, 0)

    def draw_noise(self, ticks: int) -> Matrix:
        """The noise of the next ticks. It is the same however it is cut into blocks."""
        return self._random.standard_normal((ticks, len(self.system.state)))

    def read(self) -> Reading:
        return Reading(self.system.output.tolist(), self._applied)

    def write(self, u: Sequence[float], fresh: bool) -> None:
        if self._row == len(self._noise):
            self._noise, self._row = self.draw_noise(NOISE_BLOCK), 0
        self._advance(self.system, np.array(u, float), self._noise, self._row)
        self._applied = u
        self._row += 1
