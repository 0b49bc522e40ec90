"""Follows a run's record as it grows. Reading nothing else, no viewer can delay a tick."""

import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from lossyloop.core.packing import from_packed_json
from lossyloop.core.record import Event, Part
from lossyloop.results.runs import PARTS
from lossyloop.scenario import Scenario

WINDOW = 600  # ticks
MAX_ENTRIES = 4  # of A, and of B
SILENT_S = 1.5  # a process that has recorded nothing for this long, and three periods, has stalled


class Follower:
    """Call `update` several times a second."""

    def __init__(
        self, folder: Path, scenario: Scenario, clock: Callable[[], float] = time.perf_counter
    ) -> None:
        self.folder, self.scenario, self._clock = folder, scenario, clock
        self.last: dict[tuple[str, str], Event] = {}  # by part and kind
        self.starts: Counter[str] = Counter()
        self.stalls = 0
        self.silent_s: dict[str, float] = {}  # of the parts that are stalled now
        self.binding: deque[tuple[int, bool]] = deque([(-1, False)], WINDOW + 1)  # from these ticks
        self.estimates: list[tuple[int, dict[str, tuple[float, float]]]] = []  # mean and deviation
        self._offsets: Counter[str] = Counter()
        self._grew = dict.fromkeys(PARTS, (0, clock()))  # each part's rows, and since when

    def update(self) -> None:
        now, plant = self._clock(), self.scenario.plant
        for name in PARTS:
            part = Part(self.folder, name)
            for event in self._new_events(name, part):
                self._note(name, event)
            if (rows := len(part)) != self._grew[name][0] or not self._grew["plant"][0]:
                self._grew[name] = rows, now
        patience = SILENT_S + 3 * (plant.period_s or 0.0) * plant.real_time
        silent = {name: now - at for name, (_, at) in self._grew.items() if now - at > patience}
        self.stalls += bool(silent) and not self.silent_s
        self.silent_s = silent

    def _new_events(self, name: str, part: Part) -> Iterator[Event]:
        if not part.events_path.exists():
            return
        with part.events_path.open("rb") as file:
            file.seek(self._offsets[name])
            for line in file:
                if not line.endswith(b"\n"):
                    return
                self._offsets[name] += len(line)
                yield from_packed_json(line)

    def _note(self, name: str, event: Event) -> None:
        self.last[name, event["event"]] = event
        match event["event"]:
            case "start":
                self.starts[name] += 1
                if name == "controller" and self.binding[-1][1]:  # A new one starts unbound.
                    self.binding.append((self._last_tick(), False))
            case "limit":
                self.binding.append((event["tick"], event["binding"]))
            case "estimate":
                self.estimates.append((event["tick"], self._entries(event["estimate"])))

    def _last_tick(self) -> int:
        part = Part(self.folder, "plant")
        ticks = part.read(max(len(part) - 1, 0))["step"]
        return int(ticks.max(initial=self.binding[-1][0]))

    def _entries(self, estimate: Event) -> dict[str, tuple[float, float]]:
        entries, plant = {}, self.scenario.plant
        for matrix, columns in (("A", plant.sensors), ("B", plant.actuators)):
            mean, std = (np.array(estimate[key], float) for key in (matrix, f"{matrix}_std"))
            for i, j in list(np.ndindex(len(plant.sensors), len(columns)))[:MAX_ENTRIES]:
                entries[f"{matrix}[{i}, {j}]"] = mean.item(i, j), std.item(i, j)
        return entries
