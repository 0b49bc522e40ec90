"""An end's place at the channel: the handshake, the heartbeat and the goodbye."""

import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from lossyloop.core.errors import InputError, RunCutShort, RunEnded
from lossyloop.core.messages import (
    Adjust,
    BadFrame,
    Delivery,
    Goodbye,
    Hello,
    Refusal,
    Waiting,
    Welcome,
    decode,
    encode,
)  # fmt: skip
from lossyloop.core.record import Recorder
from lossyloop.core.stopping import Ending, Stop
from lossyloop.core.transport.base import IDLE_S, Link

HEARTBEAT_S = 0.2
GOODBYE_S = 0.02  # between repeats; the answer can be lost as the channel hangs up
GIVE_UP_S = 30.0  # how long a real-time run waits for a lost peer to come back


class Session:
    def __init__(
        self, link: Link, hello: Hello, stop: Stop, clock: Callable[[], float] = time.perf_counter
    ) -> None:
        self.link, self.hello, self.clock = link, hello, clock
        self.record = Recorder()  # flushed at each heartbeat
        self.welcome: Welcome | None = None
        self.rejected: Counter[str] = Counter()
        self.stop = stop
        self._beat_at = self._welcomed_at = 0.0
        self._answered = False  # whether the channel has been heard at all

    def join(self) -> Welcome:
        """Wait, for as long as it takes, until the other end is there."""
        while self.welcome is None:
            if not self._answered:
                self._beat_at = 0.0
            self.receive(IDLE_S if self._answered else 0.005)
        return self.welcome

    def announce(self, hello: Hello) -> None:
        """Getting ready may take minutes of compiling, which are not the other end's silence."""
        self.hello, self._welcomed_at = hello, self.clock()
        self.link.send(encode(hello))

    def receive(self, timeout: float = IDLE_S) -> Delivery | Adjust | None:
        """The next message that is for the node. Raises `RunCutShort` when the run is over."""
        frame = self.link.receive(timeout)
        message = None if frame is None else decode(frame)
        self.stop.check()
        if type(message) is Delivery:
            if self.clock() >= self._beat_at:
                self._beat(idle=False)
            return message
        if message is not None:
            self._handle(message)
        if self.clock() >= self._beat_at:
            self._beat(idle=frame is None)
        return message if isinstance(message, Adjust) and message.run == self.hello.run else None

    def leave(self, ending: Ending, wait_s: float = 0.0) -> None:
        """Say goodbye, and wait at most `wait_s` for the other end's."""
        status: Any = ending.status
        goodbye = encode(Goodbye(self.hello.run or "", status, ending.reason[:1000]))
        deadline = self.clock() + wait_s
        self.link.send(goodbye)
        while self.clock() < deadline:
            if (frame := self.link.receive(GOODBYE_S)) is None:
                if self.link.was_cut():
                    return
                self.link.send(goodbye)
            elif isinstance(decode(frame), Goodbye):
                return

    def _handle(self, message: object) -> None:
        self._answered = True
        match message:
            case Welcome(plant=plant):
                if self.hello.run not in (None, plant.run):
                    raise RunCutShort("the plant has started another run")
                self.welcome, self._welcomed_at = message, self.clock()
            case Refusal(reason=reason):
                raise InputError(f"the channel refused this {self.hello.role}: {reason}")
            case Goodbye(run=run) if run == self.hello.run or self.hello.run is None:
                raise RunEnded(message.status, message.reason)
            case BadFrame(why="wrong_version") if self.welcome is None:
                raise InputError(
                    "the channel speaks another protocol version; install one release on all"
                )
            case BadFrame(why=why):
                self.rejected[why] += 1
            case Waiting() | Adjust():
                pass
            case _:
                self.rejected["malformed"] += 1

    def _beat(self, idle: bool) -> None:
        now = self.clock()
        self._beat_at = now + HEARTBEAT_S
        self.link.send(encode(self.hello))
        self.record.flush()
        if self.welcome is None:
            self.link.was_cut()
        elif not self.welcome.plant.real_time:
            # Only when idle, so that a goodbye that came just before the cut is read first.
            if idle and self.link.was_cut() and self.receive(0) is None:
                raise RunCutShort("the channel has gone")
        elif now - self._welcomed_at > max(GIVE_UP_S, 3 * (self.welcome.plant.period_s or 0)):
            raise RunCutShort(f"the other end has been out of reach for {GIVE_UP_S:g} s")
