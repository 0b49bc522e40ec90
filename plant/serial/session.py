"""Keeps a run going on a board: starts it, takes its samples, and starts it again after a loss."""

import time
from contextlib import suppress
from typing import Any

from lossyloop.core.errors import InputError, RunCutShort
from lossyloop.plant.serial import protocol
from lossyloop.plant.serial.handshake import Handshake
from lossyloop.plant.serial.link import Link
from lossyloop.plant.serial.ports import PORT_ERRORS, PortFinder
from lossyloop.plant.serial.protocol import Identity

GIVE_UP_S = 5.0  # time for a replug and a bootloader
REOPEN_S = 0.1
GOODBYE_S = 0.3


class Session:
    """The board is safe whenever this is not running: a reset and a greeting both see to that."""

    def __init__(self, link: Link, number: int, board: Identity, start: tuple[Any, ...]) -> None:
        """`number` is from the link's last handshake; `start` has the fields of START."""
        self._link: Link | None = link
        self._name, self._baud = link.name, link.port.baudrate
        self._finder = PortFinder(link.name)
        self._number, self._board, self._start = number, board, start
        self._sample, self._command = board.sample_layout(), board.command_layout()
        self._prefix = b""
        self._handshake: Handshake | None = None
        self._started = False
        self._give_up_at: float | None = None
        self._cause = ""

    @property
    def running(self) -> bool:
        return bool(self._prefix)

    def start(self) -> None:
        self._started = True
        self._prefix = protocol.HEADER.pack(protocol.SAMPLE, self._number)
        self._send(self._board.start_layout().pack(protocol.START, self._number, *self._start))

    def command(self, tick: int, counts: list[int], fresh: bool) -> None:
        if self._prefix:
            kind = protocol.FRESH if fresh else protocol.FALLBACK
            self._send(self._command.pack(kind, self._number, tick, *counts))

    def newest_sample(self) -> tuple[Any, ...] | None:
        """Wait briefly for a sample. While there is no run, work towards one instead."""
        try:
            if self._link is None or not self._prefix:
                return self._recover()
            for body in reversed(self._link.receive(self._sample.size)):
                if len(body) == self._sample.size and body.startswith(self._prefix):
                    self._give_up_at = None
                    return self._sample.unpack(body)
        except PORT_ERRORS:
            self._unplugged()
        return None

    def restart(self) -> None:
        """Give up on this run of the board, whose samples have stopped."""
        self._lose("has stopped sending samples: it has reset, hung or lost its link")

    def close(self) -> None:
        """A greeting ends the run, and its answer shows that the outputs are safe."""
        link, self._link, self._prefix = self._link, None, b""
        if link is None:
            return
        try:
            if self._started:
                with suppress(InputError, *PORT_ERRORS):
                    Handshake(link).wait(GOODBYE_S)
        finally:
            link.close()

    def _send(self, body: bytes) -> None:
        try:
            if self._link:
                self._link.send(body)
        except PORT_ERRORS:
            self._unplugged()

    def _unplugged(self) -> None:
        if self._link:
            self._link.close()
        self._link = None
        self._lose("was unplugged")

    def _lose(self, cause: str) -> None:
        self._prefix, self._handshake, self._cause = b"", None, cause
        self._give_up_at = self._give_up_at or time.monotonic() + GIVE_UP_S

    def _recover(self) -> None:
        if self._give_up_at is None or time.monotonic() > self._give_up_at:
            raise RunCutShort(
                f"the board on {self._name} {self._cause}, and was not back within {GIVE_UP_S:g} s"
            )
        if self._link is None:
            return self._reopen()
        self._handshake = handshake = self._handshake or Handshake(self._link)
        try:
            board = handshake.step()
        except InputError as error:
            raise RunCutShort(str(error)) from None
        if board == self._board:
            self._number = handshake.session
            self.start()
        elif board:
            raise RunCutShort(f"the board on {self._name} came back with another sketch")
        return None

    def _reopen(self) -> None:
        time.sleep(REOPEN_S)
        if name := self._finder.find():
            with suppress(InputError):  # a new port can be missing or forbidden for a moment
                self._link = Link(name, self._baud)
