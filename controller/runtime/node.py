"""The controller's side of the protocol, with no I/O."""

import math
from collections import Counter, deque
from typing import Any

import numpy as np

from lossyloop.controller.bandits.routing import Router
from lossyloop.controller.controller import Controller
from lossyloop.core.errors import Tripped
from lossyloop.core.layout import Layout
from lossyloop.core.messages import (
    MAX_LEAD,
    BadFrame,
    Command,
    Measurement,
    PlantInfo,
    Ramp,
    Welcome,
    decode,
)
from lossyloop.core.record import Recorder

BLIND_TICKS = 10  # how long it commands without measurements, where the plant has no timeout
NONE = -1  # in an integer column of the record


def controller_columns(plant: PlantInfo, signals: int) -> np.dtype[np.void]:
    """A row for each call of `ControllerNode.respond`, with all that replaying it takes."""
    n, m = plant.sensors, plant.actuators
    return np.dtype(
        [
            ("step", "<i8"),  # by the controller's count
            ("measured", "<i8"),  # the tick of the measurement that came, if one did
            ("x", "<f8", (n,)),
            ("applied", "<f8", (m,)),
            ("setpoint", "<f8", (n if plant.setpoint else 0,)),
            ("delivered", "i1"),
            ("lag", "<i2"),
            ("signals", "<f8", (signals,)),
            ("first", "<i8"),  # the tick that `u` is for, if a command was sent
            ("u", "<f8", (m,)),
            ("link", "i1"),
            ("plans", "<i4"),  # how many have taken effect
            ("planning", "i1"),  # whether another has begun
        ]
    )


def next_snapshot(tick: int, layout: Layout) -> int:
    """When to note the estimate next: often at first, and about 250 times in a million ticks.

    A large model is noted less often, so that its snapshots do not outweigh the ticks.
    """
    return tick + 1 + max(tick // 20, layout.outputs * layout.columns // 50)


class Lead:
    """How many ticks ahead to send inputs: enough for nine in ten of the recent commands."""

    def __init__(self) -> None:
        self.ticks = 0
        self._lags: deque[int] = deque(maxlen=100)
        self._counts = [0] * MAX_LEAD
        self._late = 0  # lags above `ticks`

    def add(self, lag: int) -> None:
        if self._counts[lag] == self._lags.maxlen and lag == self.ticks:
            return  # The link is steady, so nothing would change.
        if len(self._lags) == self._lags.maxlen:
            self._count(self._lags[0], -1)
        self._lags.append(lag)
        self._count(lag, 1)
        # Apart, the two thresholds keep it from flapping; the 1 lets a lone hiccup pass.
        while self._late > 1 + len(self._lags) // 10:
            self.ticks += 1
            self._late -= self._counts[self.ticks]
        while self.ticks and self._late + self._counts[self.ticks] <= len(self._lags) // 20:
            self._late += self._counts[self.ticks]
            self.ticks -= 1

    def _count(self, lag: int, change: int) -> None:
        self._counts[lag] += change
        self._late += change * (lag > self.ticks)


class ControllerNode:
    def __init__(
        self, controller: Controller, welcome: Welcome, seed: int, record: Recorder
    ) -> None:
        self.controller, self.plant, self.record = controller, welcome.plant, record
        self.tick = self.seen = NONE  # by its own count, and of the newest measurement
        self.rejected: Counter[str] = Counter()
        self.router = (
            Router(welcome, controller.settings.link_choice, seed) if welcome.links > 1 else None
        )
        self.signals = [0.0] * (welcome.links if welcome.signals else 0)
        self._lead, self._count = Lead(), 1 + controller.settings.lookahead
        self._heard_at, self.snapshot_at = NONE, next_snapshot(-1, controller.layout)
        self._patience = max(self.plant.timeout_ticks or BLIND_TICKS, self._count)
        self._ramps: list[Ramp] | None = None
        self._unknown_input = [math.nan] * self.plant.actuators
        width = self.plant.sensors * (1 + self.plant.setpoint) + self.plant.actuators
        self._no_measurement = (NONE, *[math.nan] * width, NONE, NONE)

    @property
    def is_blind(self) -> bool:
        """Whether measurements have failed for so long that the plant is better left to go safe."""
        return self.seen == NONE or self.tick - self._heard_at >= self._patience

    def deliver(
        self, packets: list[bytes], signals: list[float] | None, tick: int | None
    ) -> Command | None:
        """Take in what has arrived, and answer it.

        `tick` is the present one in lock-step. In real time it is None: the newest measurement
        sets the clock, and packets that bring nothing new get no answer.
        """
        if signals is not None and len(signals) == len(self.signals):
            self.signals = signals
        newest = None
        for packet in packets:
            if measurement := self._check(decode(packet), newest.tick if newest else self.seen):
                if newest:
                    self.respond(newest.tick, newest, answer=False)
                if measurement.earlier and measurement.tick > self.seen + 1 > 0:
                    self._fill_gap(measurement, measurement.earlier)
                newest = measurement
        if tick is None:
            return self.respond(newest.tick, newest) if newest else None
        return self.respond(max(tick, newest.tick if newest else self.seen), newest)

    def _fill_gap(self, measurement: Measurement, earlier: list[list[float]]) -> None:
        """The measurements before this one were lost, but it repeats their inputs."""
        run, nothing = measurement.run, [None] * self.plant.sensors
        for tick in range(max(self.seen + 1, measurement.tick - len(earlier)), measurement.tick):
            applied = earlier[measurement.tick - tick - 1]
            lost = Measurement(
                run,
                tick,
                nothing,
                applied,
                None,
                None,
                measurement.setpoint,
                None,
                measurement.ramps,
            )
            self.respond(tick, lost, answer=False)

    def respond(self, tick: int, measurement: Measurement | None, answer: bool = True) -> Command:
        """Learn from a measurement, if there is one, and command. No inputs means no command."""
        self.tick, controller = tick, self.controller
        heard: tuple[Any, ...] = self._no_measurement
        u = None
        if measurement:
            u, heard = self._learn(measurement, answer)
        inputs: list[list[float]] = []
        first, link = tick + self._lead.ticks, 0
        if answer and not self.is_blind:
            inputs = [u] if u else controller.command(first, self._count).tolist()
            if self.router:
                link = self.router.choose(first, self.signals)
        if controller.events:
            self.take_events()
        sent = (first, *inputs[0]) if inputs else (NONE, *self._unknown_input)
        self.record.row(
            tick, *heard, *self.signals, *sent, link, controller.plans, controller.planning
        )
        return Command(self.plant.run, tick, max(self.seen, 0), first, inputs, link)

    def take_over(self, tick: int) -> None:
        """Go on after a tick whose measurement the controller was given without a message."""
        self.tick = self.seen = self._heard_at = tick

    def take_events(self) -> None:
        """Record what the controller has to tell. Raises `Tripped` if it has given up."""
        events, self.controller.events = self.controller.events, []
        for kind, details in events:
            self.record.event(kind, **details)
        if fault := self.controller.fault:
            raise Tripped(fault)

    def take_snapshot(self, always: bool = False) -> None:
        """Note the estimate in the record, if that is due. It is done after a command has left."""
        if self.tick >= self.snapshot_at or always:
            self.snapshot_at = next_snapshot(self.tick, self.controller.layout)
            if snapshot := self.controller.snapshot(always):
                self.record.event("estimate", tick=self.tick, **snapshot)

    def state(self) -> dict[str, Any]:
        return {**self.controller.state(), "links": self.router.state() if self.router else None}

    def restore(self, state: dict[str, Any]) -> None:
        self.controller.restore(state)
        if self.router and state.get("links"):
            self.router.restore(state["links"])

    def _learn(
        self, measurement: Measurement, answer: bool
    ) -> tuple[list[float] | None, tuple[Any, ...]]:
        """Returns the input for its own tick, if that is the answer, and its recorded columns."""
        tick, applied = measurement.tick, measurement.applied
        x = [math.nan if value is None else value for value in measurement.x]
        delivered, lag, setpoint = measurement.delivered, measurement.lag, measurement.setpoint
        self.seen, self._heard_at = tick, self.tick
        if lag is not None:
            self._lead.add(lag := min(lag, MAX_LEAD - self._count))
        if setpoint is not None:
            self.controller.setpoint = setpoint
        if measurement.ramps != self._ramps:
            self._announce(tick, measurement.ramps)
        if self.router and delivered is not None:
            self.router.report(tick - 1, delivered)
        u = None
        if answer and self.tick + self._lead.ticks == tick and self._count == 1:
            u = self.controller.step(x, applied, delivered, tick).tolist()
        else:  # An input that is never sent must not be remembered as on its way.
            self.controller.observe(x, applied, delivered, tick)
        numbers = (*x, *(applied or self._unknown_input), *(setpoint or ()))
        return u, (
            tick,
            *numbers,
            NONE if delivered is None else delivered,
            NONE if lag is None else lag,
        )

    def _announce(self, tick: int, ramps: list[Ramp] | None) -> None:
        """Tell the controller of the ramps, and record how many have passed and which are new."""
        old, new = self._ramps or [], ramps or []
        passed = next(i for i in range(len(old) + 1) if old[i:] == new[: len(old) - i])
        added = [(ramp.start, ramp.stop, ramp.slopes) for ramp in new[len(old) - passed :]]
        self.record.event("ramps", tick=tick, kept=len(old) - passed, added=added)
        self._ramps, self.controller.ramps = ramps, new

    def _check(self, message: object, newest: int) -> Measurement | None:
        plant = self.plant
        if not isinstance(message, Measurement):
            why: str = message.why if isinstance(message, BadFrame) else "malformed"
        elif message.run != plant.run:
            why = "foreign"
        elif message.tick <= newest:
            why = "stale"
        elif (
            len(message.x) != plant.sensors
            or (message.applied is not None and len(message.applied) != plant.actuators)
            or (message.earlier and set(map(len, message.earlier)) != {plant.actuators})
            or (message.ramps and any(len(r.slopes) != plant.sensors for r in message.ramps))
            or (message.setpoint is None) == plant.setpoint
            or (message.setpoint is not None and len(message.setpoint) != plant.sensors)
        ):
            why = "malformed"
        else:
            return message
        self.rejected[why] += 1
        return None
