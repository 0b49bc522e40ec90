"""Which past outputs and inputs make up the state that is learned and planned on."""

from typing import NamedTuple

import numpy as np

from lossyloop.core.arrays import Matrix
from lossyloop.core.problem import Problem


class Layout(NamedTuple):
    """The state (y, `history` earlier y, `memory` earlier applied inputs), newest first.

    A model θ gives the next y from that state and this tick's input. In the papers' setting
    there is no history and no memory, so the state is y and θ = [A B].
    """

    outputs: int
    inputs: int
    history: int = 0
    memory: int = 0
    holds: bool = False  # the actuator holds on a drop, so the state needs the last input

    @property
    def past_inputs(self) -> int:
        return max(self.memory, int(self.holds))

    @property
    def first_input(self) -> int:
        """Where the inputs start in the state."""
        return self.outputs * (1 + self.history)

    @property
    def states(self) -> int:
        return self.first_input + self.inputs * self.past_inputs

    @property
    def columns(self) -> int:
        return self.states + self.inputs

    def problem(self, Q: Matrix, R: Matrix, chain: tuple[float, float]) -> Problem:
        """The planning problem, for a cost Q on the outputs and a `loss_chain`."""
        n, m, N, first = self.outputs, self.inputs, self.states, self.first_input
        weight, shift, hold = np.zeros((N, N)), np.zeros((N, N + m)), np.zeros((m, N))
        weight[:n, :n] = Q
        shift[n:first, : first - n] = np.eye(first - n)
        if self.past_inputs:
            shift[first : first + m, N:] = np.eye(m)
            shift[first + m :, first : N - m] = np.eye(N - m - first)
        if self.holds:
            hold[:, first : first + m] = np.eye(m)
        return Problem(weight, R, shift[n:].copy(), hold, *chain)

    def model(self, A: Matrix, B: Matrix) -> Matrix:
        """θ for a plant that depends on neither earlier outputs nor earlier inputs."""
        theta = np.zeros((self.outputs, self.columns))
        theta[:, : self.outputs], theta[:, self.states :] = A, B
        return theta

    def steady(self) -> Matrix:
        """The map from outputs and an input that have stood still, to the columns of θ."""
        n, m = self.outputs, self.inputs
        spread = np.zeros((self.columns, n + m))
        spread[: self.first_input, :n] = np.tile(np.eye(n), (1 + self.history, 1))
        spread[self.first_input :, n:] = np.tile(np.eye(m), (1 + self.past_inputs, 1))
        return spread

    def widen(self, gain: Matrix) -> Matrix:
        """A gain on the outputs, and perhaps on earlier inputs, as one on the whole state."""
        memory = (gain.shape[1] - self.outputs) // self.inputs
        wide = np.zeros((self.inputs, self.states))
        self.carry(gain, Layout(self.outputs, self.inputs, 0, memory), wide)
        return wide

    def carry(self, values: Matrix, source: "Layout", out: Matrix) -> None:
        """Copy a state or a gain of another layout into `out`, as far as the two overlap."""
        outputs = min(self.first_input, source.first_input)
        inputs = self.inputs * min(self.past_inputs, source.past_inputs)
        out[..., :outputs] = values[..., :outputs]
        out[..., self.first_input :][..., :inputs] = values[..., source.first_input :][..., :inputs]
