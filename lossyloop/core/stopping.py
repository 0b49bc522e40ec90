"""How a process stops: a signal becomes an error between ticks, and every error a status."""

import errno
import os
import signal
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import NamedTuple

from lossyloop.core.errors import InputError, Interrupted, RunCutShort, Terminated

PATIENCE_S = 0.4  # a request that no loop has noticed for this long breaks into whatever hangs


class Ending(NamedTuple):
    status: str = "completed"
    reason: str = ""

    @classmethod
    def of(cls, error: BaseException) -> "Ending":
        if isinstance(error, RunCutShort):
            return cls(error.status, str(error))
        if isinstance(error, KeyboardInterrupt):
            return INTERRUPTED
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            return cls(
                "tripped", "the disk is full, so the run cannot be recorded; free some space"
            )
        return cls("peer_lost", str(error) if isinstance(error, InputError) else locate(error))


INTERRUPTED = Ending("interrupted", "stopped by the user")


def locate(error: BaseException) -> str:
    """An unforeseen error, which is most often in a user's class, and where it was raised."""
    frames = traceback.extract_tb(error.__traceback__)
    places = [f" in {f.name} ({Path(f.filename).name}, line {f.lineno})" for f in frames[-1:]]
    return f"{type(error).__name__}{''.join(places)}: {error}"


class Stop:
    """A request to stop, which loops look for between ticks."""

    def __init__(self) -> None:
        self.error: RunCutShort | None = None
        self._since, self._settled = 0.0, False

    def check(self) -> None:
        if self.error:
            self.settle()
            raise self.error

    def settle(self) -> None:
        """The process is ending in good order. From now on no signal breaks into anything."""
        self._settled = True

    @contextmanager
    def on_signals(self) -> Iterator["Stop"]:
        numbers = [signal.SIGINT, signal.SIGTERM]
        if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
            numbers.append(signal.SIGHUP)  # but not under nohup
        earlier = {number: signal.signal(number, self._handle) for number in numbers}
        try:
            yield self
        finally:
            self.settle()
            for number, handler in earlier.items():
                signal.signal(number, handler)

    def _handle(self, number: int, _: FrameType | None) -> None:
        if self.error is None:
            self.error, self._since = Interrupted(INTERRUPTED.reason), time.monotonic()
            if number == signal.SIGTERM:
                self.error = Terminated("a process was terminated")
            threading.Thread(target=self._insist, daemon=True).start()
        elif not self._settled and time.monotonic() - self._since >= PATIENCE_S:
            self.check()

    def _insist(self) -> None:
        time.sleep(PATIENCE_S)
        if not self._settled:
            os.kill(os.getpid(), signal.SIGINT)
