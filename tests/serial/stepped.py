"""An emulated board that runs only while its host waits, so that no load can change a run."""

import os
import signal
import socket
from contextlib import suppress
from dataclasses import replace

from lossyloop.loop.local import LocalLoop
from tests.serial.bench import STEP_US, FakePort
from tests.serial.emulated import EmulatedBoard


class SteppedBoard:
    """Like `Bench`, it stands in for the port and for the `time` module."""

    baud = 115_200

    def __init__(self, *options):
        self._clock, theirs = socket.socketpair()
        with theirs:
            clock = theirs.fileno()
            self.board = EmulatedBoard("--clock", str(clock), *options, pass_fds=[clock])
        self._wire = os.open(self.board.port, os.O_RDWR | os.O_NOCTTY | os.O_NONBLOCK)
        self._steps, self.port, self.buffer, self.written = 0, None, b"", b""
        self.to_board = bytes

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.board.unplug()
        self._clock.close()
        os.close(self._wire)

    def perf_counter(self):
        return self._steps * STEP_US / 1e6

    def sleep(self, seconds):
        for _ in range(round(seconds * 1e6 / STEP_US)):
            self._clock.send(b".")
            assert self._clock.recv(1)
            self._steps += 1
            with suppress(BlockingIOError):
                self.buffer += os.read(self._wire, 4096)

    def reset(self):
        """Press the button, and wait out any bootloader."""
        self.board.process.send_signal(signal.SIGUSR1)
        self.sleep(2.5)

    def feed(self, data):
        os.write(self._wire, data)

    def comports(self):
        return []

    def open(self, name, baud, timeout, **_):
        self.port = FakePort(self, baud, timeout)
        return self.port

    def ask(self, line):
        """Type a line into an exported sketch, and return its answer."""
        self.buffer = b""
        self.feed(line.encode() + b"\r\n")
        self.sleep(0.02)
        return self.buffer.decode()


def run_stepped(scenario, folder):
    """The three nodes and the serial device, with a host that takes none of the board's time."""
    loop = LocalLoop(replace(scenario, plant=replace(scenario.plant, real_time=False)), folder)
    loop.advance(scenario.steps)
    return loop.finish()
