"""The one interface between the plant process and whatever it drives."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple


class Reading(NamedTuple):
    """One sample, in the user's units, with what the actuators did in the tick before it."""

    x: Sequence[float] | None  # None: the sample was lost; NaN: that one sensor's was
    applied: Sequence[float] | None  # the input that really acted; None: unknown
    on_time: bool = True  # False: the last `write` did not take effect
    elapsed: int = 1  # ticks since the last reading; the learner does not learn across a gap


class Device(ABC):
    """Called as `start`, then `read` and `write` once a tick, and always `close`.

    Making one moves no actuator, and raises `InputError` if it cannot serve the scenario.
    In a run it raises `RunCutShort` if it is gone, or `Tripped` if it stopped itself.
    """

    sensors: int
    actuators: int

    switch_offset = 0.0
    """The share of a tick between a sample and the switch to its input, which is learned."""

    write_by = 1.0
    """The share of a tick, after `read` returns, within which `write` has to be called."""

    self_timed = False
    """Whether `read` waits for the device's own clock. If not, the plant process paces it."""

    keeps_moving = True
    """Whether the plant goes on while the host is late, as a real one does."""

    def start(self) -> None:  # noqa: B027
        """Arm the actuators, just before the first `read`."""

    @abstractmethod
    def read(self) -> Reading:
        """Take this tick's sample. It returns within 0.25 s or a few ticks, whichever is longer."""

    @abstractmethod
    def write(self, u: Sequence[float], fresh: bool) -> None:
        """Set this tick's input. Only a `fresh` one, from the controller, may renew a timeout."""

    def pause(self) -> None:  # noqa: B027
        """Lock-step has stalled. Leave the safe output until the next `write`."""

    def close(self) -> None:  # noqa: B027
        """Leave the safe output, or raise `Tripped`, and let go. It may be called twice."""
