"""How a process stops: a signal becomes an error between ticks, and every error a status."""

import errno
import signal
import socket
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import FrameType
from typing import NamedTuple

from lossyloop.core.errors import InputError, Interrupted, RunCutShort, Terminated
from lossyloop.core.system import interrupt_main_thread, on_console_close, signals_named

PATIENCE_S = 0.4  # a request that no loop has noticed for this long breaks into whatever hangs

# Besides SIGINT and SIGTERM, these end a process that has not crashed. SIGBREAK is Ctrl-Break.
_FATAL_SIGNALS = signals_named(
    "SIGHUP", "SIGQUIT", "SIGBREAK", "SIGUSR1", "SIGUSR2", "SIGALRM", "SIGVTALRM", "SIGPROF",
    "SIGXCPU", "SIGPIPE", "SIGPOLL", "SIGPWR",
)  # fmt: skip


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
    place = ""
    for frame, line in traceback.walk_tb(error.__traceback__):
        # Code that was pickled for another process has lost its own record of the file.
        file = Path(frame.f_globals.get("__file__") or frame.f_code.co_filename)
        place = f" in {frame.f_code.co_name} ({file.name}, line {line})"
    return f"{type(error).__name__}{place}: {error}"


class Stop:
    """A request to stop, which loops look for between ticks."""

    def __init__(self) -> None:
        self.error: RunCutShort | None = None
        self.signal: int | None = None  # the one that made the request
        self._settled = self._overdue = False
        self._signals: list[int] = []  # those that are handled
        self._first = threading.Lock()  # never released: whoever takes it makes the request
        self._timer = threading.Timer(PATIENCE_S, self._insist)

    def request(
        self, error: RunCutShort, patience_s: float = PATIENCE_S, number: int | None = None
    ) -> None:
        """Any thread may ask. The first request gives the reason."""
        if self._first.acquire(blocking=False):
            self.signal, self._timer.interval, self.error = number, patience_s, error
            if self._signals:
                self._timer.start()

    def notice(self, number: int) -> None:
        """Make a request of a signal, if it is one that stops this process."""
        if number in self._signals:
            error: RunCutShort = Interrupted(INTERRUPTED.reason)
            if number == signal.SIGTERM:
                error = Terminated("a process was terminated")
            self.request(error, number=number)

    def check(self) -> None:
        if self.error:
            self.settle()
            raise self.error

    def settle(self) -> None:
        """The process is ending in good order. From now on no signal breaks into anything."""
        self._settled = True

    @contextmanager
    def on_signals(self) -> Iterator["Stop"]:
        """Turn each signal that would end the process into a request, until the block is left."""
        numbers = [signal.SIGINT, signal.SIGTERM, *filter(is_unclaimed, _FATAL_SIGNALS)]
        with (
            handling(numbers, self._handle) as self._signals,
            on_console_close(lambda: self.request(Interrupted(INTERRUPTED.reason))),
        ):
            try:
                yield self
            finally:
                self.settle()
                self._timer.cancel()
                if self._timer.is_alive():  # Its signal must not reach the earlier handler.
                    self._timer.join()

    def _handle(self, number: int, _: FrameType | None) -> None:
        if self._overdue and not self._settled:
            self.check()
        self.notice(number)

    def _insist(self) -> None:
        if not self._settled:
            self._overdue = True
            interrupt_main_thread()


def is_unclaimed(number: int) -> bool:
    """False if the program handles or ignores this signal, as it does SIGHUP under nohup."""
    handler = signal.getsignal(number)
    inherited = isinstance(getattr(handler, "__self__", None), Stop)  # through a fork
    return handler == signal.SIG_DFL or inherited


@contextmanager
def handling(
    numbers: Iterable[int], handler: Callable[[int, FrameType | None], None]
) -> Iterator[list[int]]:
    """Set a handler, and put back what was there. Yields the signals that it could be set for."""
    # Only the main thread may set one, and None is a handler in C, which could not be put back.
    numbers = [n for n in numbers if _is_main_thread() and signal.getsignal(n) is not None]
    with ExitStack() as stack:
        for number in numbers:
            stack.callback(signal.signal, number, signal.signal(number, handler))
        yield numbers


@contextmanager
def overhearing() -> Iterator[socket.socket]:
    """A socket that gets each signal's number at once, even while the main thread is stuck in C.

    It stays silent if an event loop is already listening in this way.
    """
    ours, pythons = socket.socketpair()
    with ours, pythons, ExitStack() as stack:
        pythons.setblocking(False)
        if _is_main_thread():
            earlier = signal.set_wakeup_fd(pythons.fileno(), warn_on_full_buffer=False)
            stack.callback(signal.set_wakeup_fd, earlier)
            if earlier != -1:
                stack.close()
        yield ours


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
