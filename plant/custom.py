"""A user's own plant: a Python class with `read()`, `write(u)` and perhaps `close()`."""

import contextlib
import inspect
import math
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from lossyloop.core.arrays import as_matrix
from lossyloop.core.errors import InputError, RunCutShort, Tripped
from lossyloop.core.stopping import Stop, locate
from lossyloop.plant.device import Device, Reading
from lossyloop.plant.safety import LARGEST
from lossyloop.plant.settings import PlantSettings
from lossyloop.plant.watchdog import Watchdog

LEAST_PATIENCE_S = 0.5  # so that a busy host does not look like a hung call
_NUMBERS = {float, int, np.float64, np.float32}


def is_maker(rig: Any) -> bool:
    """Whether this is a class, or a function that makes a plant, and not a plant itself."""
    return isinstance(rig, type) or (callable(rig) and not hasattr(rig, "read"))


def seed_argument(maker: Any, seed: int) -> dict[str, int]:
    """A class that takes `seed` gets the run's."""
    return {"seed": seed} if "seed" in inspect.signature(maker).parameters else {}


def make_rig(rig: Any, seed: int) -> Any:
    with _blaming("the plant class", InputError):
        return rig(**seed_argument(rig, seed)) if is_maker(rig) else rig


class CustomPlant(Device):
    """`read` returns the sensors' values, with None or NaN for what was lost.

    `write` may return the input that was really applied.
    """

    def __init__(self, rig: Any, settings: PlantSettings, stop: Stop | None = None) -> None:
        """`rig` is the user's own object.

        Without `stop` it is taken for a simulation, which needs no watchdog.
        """
        self.sensors, self.actuators = len(settings.sensors), len(settings.actuators)
        self._patience_s = math.inf
        if settings.real_time:
            self.switch_offset = self.write_by = settings.switch_offset or 0.5
            self._patience_s = max(settings.command_timeout_s, LEAST_PATIENCE_S)
        self._safe = settings.actuation.safe_input
        self._applied: list[float] | None = None
        self._was_paused = False
        self._watchdog = Watchdog(stop, self._write_safe_input) if stop else None
        self._closing = contextlib.ExitStack()
        with _blaming("the plant class", InputError):
            self._rig = rig
            for method in ("read", "write"):
                getattr(self._rig, method)
        self._closing.callback(self._close_rig)

    def start(self) -> None:
        if self._watchdog:
            self._closing.enter_context(self._watchdog.watching())
        else:
            self._closing.callback(self._write_safe_input)

    def read(self) -> Reading:
        if not self._watchdog:
            return self._read()
        # Until the first write nothing is on, and a rig may be slow to wake.
        with self._watchdog.call(self._patience_s if self._applied else math.inf):
            return self._read()

    def write(self, u: Sequence[float], fresh: bool) -> None:
        if not self._watchdog:
            return self._write(u)
        with self._watchdog.call(self._patience_s):
            return self._write(u)

    def pause(self) -> None:
        if self._watchdog and self._applied and not self._was_paused:
            with self._watchdog.call(self._patience_s):
                self._write_safe_input()

    def close(self) -> None:
        self._closing.close()

    # A sweep calls these two at every tick, and a context manager would take a tenth of one.
    def _read(self) -> Reading:
        try:
            x = self._rig.read()
            if x is not None:
                x = _floats(x, self.sensors) or _readings(x, self.sensors)
        except Exception as error:
            _blame("the plant's read()", error)
        # What acted in a tick with a suspension in it is not known, so nothing is learned.
        applied, self._was_paused = None if self._was_paused else self._applied, False
        return Reading(x, applied)

    def _write(self, u: Sequence[float]) -> None:
        try:
            if (applied := self._rig.write(np.array(u))) is None:
                applied = u
            self._applied = _floats(applied, self.actuators) or _inputs(applied, self.actuators)
        except Exception as error:
            _blame("the plant's write()", error)

    def _write_safe_input(self) -> None:
        self._was_paused = True
        with _blaming("the actuators may still be on, since writing the safe input"):
            self._rig.write(np.array(self._safe))

    def _close_rig(self) -> None:
        with contextlib.suppress(Exception):
            self._rig.close()


def _floats(values: Any, size: int) -> list[float] | None:
    """The usual case, quickly: the right count of ordinary numbers. None asks for a closer look."""
    if type(values) is np.ndarray:
        values = values.tolist()
    if type(values) not in (list, tuple):
        values = [values]
    floats = []
    for value in values:
        if type(value) not in _NUMBERS or not -LARGEST < (number := float(value)) < LARGEST:
            return None
        floats.append(number)
    return floats if len(floats) == size else None


def _inputs(values: Any, size: int) -> list[float]:
    if max(map(abs, inputs := _values(values, size))) > LARGEST**1.5:
        raise InputError("the input is too large to be real")
    return inputs


def _values(values: Any, size: int) -> list[float]:
    return list(as_matrix(values, "its values", size, 1).ravel().tolist())


def _readings(values: Any, size: int) -> list[float]:
    readings = np.array(values, float)  # which makes NaN of None
    lost = np.isnan(readings)
    if not lost.any():
        return _values(values, size)
    if lost.all():
        return [math.nan] * size
    _values(np.where(lost, 0.0, readings), size)
    return list(readings.ravel().tolist())


@contextlib.contextmanager
def _blaming(culprit: str, kind: type[Exception] = Tripped) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        _blame(culprit, error, kind)


def _blame(culprit: str, error: Exception, kind: type[Exception] = Tripped) -> NoReturn:
    if isinstance(error, RunCutShort):
        raise error
    cause = error if isinstance(error, InputError) else locate(error)
    raise kind(f"{culprit} failed: {cause}") from error
