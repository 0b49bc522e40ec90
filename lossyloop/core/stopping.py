"""How a process stops: a signal becomes an error between ticks, and every error a status."""

import errno
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import NamedTuple

from lossyloop.core.errors import InputError, Interrupted, RunCutShort, Terminated

PATIENCE_S = 0.4  # a second signal after this long breaks into whatever is running


class Ending(NamedTuple):
    status: str = "completed"
    reason: str = ""

    @classmethod
    def of(cls, error: BaseException) -> "Ending":
        if isinstance(error, RunCutShort):
            return cls(error.status, str(error))
        if isinstance(error, KeyboardInterrupt):
            return cls("interrupted", "stopped by the user")
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            return cls(
                "tripped", "the disk is full, so the run cannot be recorded; free some space"
            )
        detail = error if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        return cls("peer_lost", str(detail))


class Stop:
    """A request to stop, which loops look for between ticks."""

    def __init__(self) -> None:
        self.error: RunCutShort | None = None
        self._since = 0.0

    def check(self) -> None:
        if self.error:
            raise self.error

    @contextmanager
    def on_signals(self) -> Iterator["Stop"]:
        names = ("SIGINT", "SIGTERM", "SIGHUP")
        numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
        # A hang-up that is ignored, as under nohup, stays ignored.
        numbers = [
            n for n in numbers if n.name != "SIGHUP" or signal.getsignal(n) != signal.SIG_IGN
        ]
        earlier = {number: signal.signal(number, self._handle) for number in numbers}
        try:
            yield self
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)

    def _handle(self, number: int, _: FrameType | None) -> None:
        now = time.monotonic()
        if self.error is None:
            terminated = number == signal.SIGTERM
            self.error = (
                Terminated("a process was terminated")
                if terminated
                else Interrupted("stopped by the user")
            )
            self._since = now
        elif now - self._since > PATIENCE_S:
            self._since = now
            raise self.error
