"""A user's own plant: a Python class with `read()`, `write(u)` and perhaps `close()`."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from lossyloop.core.arrays import as_matrix
from lossyloop.core.errors import InputError, Tripped
from lossyloop.plant.device import Device, Reading
from lossyloop.plant.settings import PlantSettings


class CustomPlant(Device):
    """`read` returns the sensors' values, or None. `write` may return the input really applied."""

    def __init__(self, rig: Any, settings: PlantSettings) -> None:
        """`rig` is an instance, or a class that is made with no arguments."""
        self.sensors, self.actuators = len(settings.sensors), len(settings.actuators)
        if settings.real_time:
            self.switch_offset = self.write_by = settings.switch_offset or 0.5
        self._safe = settings.actuation.safe_input
        self._applied: list[float] | None = None
        self._armed = self._closed = False
        with _blaming("the plant class", InputError):
            self._rig = rig() if isinstance(rig, type) else rig
            for method in ("read", "write"):
                getattr(self._rig, method)

    def start(self) -> None:
        self._armed = True

    def read(self) -> Reading:
        with _blaming("the plant's read()", Tripped):
            x = self._rig.read()
            return Reading(None if x is None else _values(x, self.sensors), self._applied)

    def write(self, u: Sequence[float], fresh: bool) -> None:
        with _blaming("the plant's write()", Tripped):
            applied = self._rig.write(np.array(u))
            self._applied = _values(u if applied is None else applied, self.actuators)

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        if self._armed:
            with contextlib.suppress(Exception):
                self._rig.write(np.array(self._safe))
        with contextlib.suppress(Exception):
            self._rig.close()


def _values(values: Any, size: int) -> list[float]:
    return list(as_matrix(values, "its values", size, 1).ravel().tolist())


@contextlib.contextmanager
def _blaming(culprit: str, kind: type[Exception]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise kind(f"{culprit} failed: {type(error).__name__}: {error}") from error
