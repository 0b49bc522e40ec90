"""A process's part of a run's record. docs/runs.md gives the format.

`NAME.ticks` is a line of JSON and then rows of one size; `NAME.events` is a line of JSON for each
event. Both only grow, so a file that is cut anywhere still holds its whole rows and lines.
A power cut can also leave zeros where the last rows should be, and those are left out.
"""

import math
import struct
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import msgspec
import numpy as np
from numpy.typing import NDArray

from lossyloop.core.errors import InputError
from lossyloop.core.packing import from_packed_json, to_packed_json
from lossyloop.core.stopping import Ending

FORMAT = 2
BLOCK_BYTES = 1 << 22  # how much of a part is in memory at once

Rows: TypeAlias = NDArray[np.void]
Event: TypeAlias = dict[str, Any]


class Header(msgspec.Struct):
    format: int
    run: str
    columns: list[tuple[str, str, list[int]]]  # name, numpy type, shape


class Recorder:
    """Where a node reports what happens. This one keeps nothing."""

    rows = 0

    def row(self, *values: float) -> None:
        """Add a row: the columns' numbers, flat."""

    def block(self, rows: Rows) -> None:
        """Add many rows."""

    def event(self, kind: str, **details: Any) -> None:
        """Note something that happened before the next row."""

    def flush(self) -> None:
        """Hand what is buffered to the system, where it outlives this process."""

    def close(self) -> None:
        """Flush for the last time."""
        self.flush()

    def finish(self, ending: Ending, rejected: Mapping[str, int], **details: Any) -> Ending:
        """Note how the run ended, and close. Returns the ending, which a full disk changes."""
        try:
            self.event("end", **ending._asdict(), rejected=dict(rejected), **details)
            self.close()
        except OSError as error:
            return Ending.of(error)
        return ending


class PartWriter(Recorder):
    """Starts a part, or carries on with this run's part after a restart."""

    def __init__(self, folder: Path, name: str, run: str, dtype: np.dtype[np.void]) -> None:
        self._pack = row_packer(dtype)
        folder.mkdir(parents=True, exist_ok=True)
        part = Part(folder, name)
        if part.run not in (None, run):
            raise InputError(f"{folder} holds another run; choose a new folder with --out")
        self.rows = len(part)
        self._ticks = part.ticks_path.open("ab", buffering=1 << 16)
        self._ticks.truncate(part.start + self.rows * dtype.itemsize)
        if part.run is None:
            columns = [(column, kind.base.str, list(kind.shape)) for column, kind in _fields(dtype)]
            self._ticks.write(msgspec.json.encode(Header(FORMAT, run, columns)) + b"\n")
        self._events = part.events_path.open("ab")
        self._events.truncate(sum(map(len, part.lines())))
        self.flush()

    def row(self, *values: float) -> None:
        self._ticks.write(self._pack(*values))
        self.rows += 1

    def block(self, rows: Rows) -> None:
        self._ticks.write(rows.view(np.uint8).data)
        self.rows += len(rows)

    def event(self, kind: str, **details: Any) -> None:
        self._events.write(to_packed_json({"event": kind, "row": self.rows, **details}) + b"\n")

    def flush(self) -> None:
        self._ticks.flush()
        self._events.flush()

    def close(self) -> None:
        with self._ticks, self._events:
            self.flush()


_CODES = {"<f8": "d", "<f4": "f", "<i8": "q", "<i4": "i", "<i2": "h", "|i1": "b", "|u1": "B"}


def _fields(dtype: np.dtype[np.void]) -> list[tuple[str, np.dtype[Any]]]:
    return [(name, dtype[name]) for name in dtype.names or ()]


def row_packer(dtype: np.dtype[np.void]) -> Callable[..., bytes]:
    """A function from a row's numbers, flat, to its bytes."""
    codes = (f"{math.prod(kind.shape)}{_CODES[kind.base.str]}" for _, kind in _fields(dtype))
    return struct.Struct("<" + "".join(codes)).pack


class Part:
    """Reads a part, which may still be growing. A missing one has no `run` and no rows."""

    def __init__(self, folder: Path, name: str) -> None:
        self.ticks_path, self.events_path = folder / f"{name}.ticks", folder / f"{name}.events"
        self.run: str | None = None
        self.start, self._most = 0, sys.maxsize
        self.dtype: np.dtype[np.void] = np.dtype([("step", "<i8")])
        if not self.ticks_path.exists():
            return
        with self.ticks_path.open("rb") as file:
            line = file.readline(1 << 16)
        if line.endswith(b"\n"):
            self._read_header(line)
            self._leave_out_zeros()

    def _read_header(self, line: bytes) -> None:
        try:
            if (found := msgspec.json.decode(line)["format"]) > FORMAT:
                raise InputError(
                    f"{self.ticks_path} has format {found}; upgrade lossyloop to read it"
                )
            header = msgspec.json.decode(line, type=Header)
            if any(kind not in _CODES for _, kind, _ in header.columns):
                raise TypeError
        except (msgspec.DecodeError, KeyError, TypeError):
            raise InputError(f"{self.ticks_path} is not a lossyloop record") from None
        self.dtype = np.dtype([(name, kind, tuple(shape)) for name, kind, shape in header.columns])
        self.run, self.start = header.run, len(line)

    def _leave_out_zeros(self) -> None:
        """Only in tick 0, and so in the first two rows, can a true row be all zeros."""
        count, size = len(self), self.dtype.itemsize
        if count <= 2 or self.read(count - 1, count).view(np.uint8).any():
            return
        written = np.zeros(0, np.intp)
        while count and not len(written):
            first = max(count - BLOCK_BYTES // size, 0)
            written, count = np.flatnonzero(self.read(first, count).view(np.uint8)), first
        last = count + int(written.max(initial=0)) // size
        # The zeros began within the last row if it ends in more of them than the others do.
        filled = self.read(max(last - 100, 0), last + 1).view(np.uint8).reshape(-1, size) != 0
        zeros = filled[:, ::-1].argmax(axis=1)
        self._most = last + int(filled[-1].any() and zeros[-1] <= zeros[:-1].max(initial=0))

    def __len__(self) -> int:
        if self.run is None:
            return 0
        return min((self.ticks_path.stat().st_size - self.start) // self.dtype.itemsize, self._most)

    def read(self, start: int = 0, stop: int | None = None) -> Rows:
        count = min(len(self), len(self) if stop is None else stop) - start
        if count <= 0:
            return np.zeros(0, self.dtype)
        offset = self.start + start * self.dtype.itemsize
        return np.fromfile(self.ticks_path, self.dtype, count, offset=offset)

    def blocks(self, start: int = 0, stop: int | None = None) -> Iterator[Rows]:
        """The rows, a few megabytes at a time."""
        stop, size = len(self) if stop is None else stop, max(BLOCK_BYTES // self.dtype.itemsize, 1)
        for first in range(start, stop, size):
            yield self.read(first, min(first + size, stop))

    def lines(self) -> Iterator[bytes]:
        if self.events_path.exists():
            with self.events_path.open("rb") as file:
                yield from (line for line in file if line.endswith(b"\n"))

    def events(self, kind: str) -> Iterator[Event]:
        mark = msgspec.json.encode({"event": kind})[:-1]
        try:
            yield from (from_packed_json(line) for line in self.lines() if line.startswith(mark))
        except msgspec.DecodeError as error:
            raise InputError(f"{self.events_path} is damaged: {error}") from None

    def last_event(self, kind: str) -> Event | None:
        last = None
        for last in self.events(kind):  # noqa: B007
            pass
        return last
