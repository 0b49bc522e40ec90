"""The serial plant: the host's work for a frame, and the emulated Uno at 100 Hz."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from importlib.resources import files

import serial

from benchmarks.harness import Row
from lossyloop.plant.serial import ports, protocol
from lossyloop.plant.serial.device import SerialDevice
from lossyloop.plant.serial.frames import FrameReader, encode_frame
from lossyloop.scenario import load_scenario

FRAMES = 2000
ROUNDS = 15
TICKS = 1000


def rows() -> Iterator[Row]:
    with _emulated_uno() as port:
        yield _host_work(port)
        yield from _whole_loop(port)


@contextmanager
def _emulated_uno() -> Iterator[str]:
    script = str(files("lossyloop.deploy") / "emulate-board")
    with subprocess.Popen(["sh", script], stdout=subprocess.PIPE, text=True) as emulator:
        try:
            assert emulator.stdout
            yield emulator.stdout.readline().strip()
        finally:
            emulator.terminate()


def _host_work(port: str) -> Row:
    """After a real handshake, the device's port is swapped for a pty that is fed ready samples."""
    board, host = os.openpty()
    with (
        closing(SerialDevice(load_scenario("uno-motor").override(port=port).plant)) as device,
        serial.Serial(os.ttyname(host), timeout=ports.WAIT_S, write_timeout=ports.WAIT_S) as pty,
    ):
        device.start()
        device.read()
        session = device._session
        session._link.port.close()
        session._link.port = pty
        session._link._reader = FrameReader()
        layout, number = session._sample, session._number
        command = encode_frame(session._command.pack(protocol.FRESH, number, 1, 100))
        samples = (
            encode_frame(layout.pack(protocol.SAMPLE, number, tick, tick, True, 12.5, 100))
            for tick in range(1000, protocol.TICKS)
        )
        size = len(next(samples))

        def ours() -> None:
            device.read()
            device.write([4.7], True)

        def bare() -> None:
            pty.read(size)
            pty.write(command)

        def mean_seconds(exchange: Callable[[], None]) -> float:
            total = 0.0
            for _ in range(FRAMES):
                os.write(board, next(samples))
                while pty.in_waiting < size:
                    os.sched_yield()
                began = time.perf_counter()
                exchange()
                total += time.perf_counter() - began
                os.read(board, 4096)
            return total / FRAMES

        times = [(mean_seconds(ours), mean_seconds(bare)) for _ in range(ROUNDS)]
    os.close(board)
    os.close(host)
    best_ours, best_bare = map(min, zip(*times, strict=True))
    return Row("serial: host's work for a frame", best_ours, best_bare, "bare pyserial", 2.0)


def _whole_loop(port: str) -> Iterator[Row]:
    """The three processes with a link that drops nothing, so every loss is a missed deadline."""
    options = f"--rate 100 --steps {TICKS} --drop-rate 0 --no-report --json".split()
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "lossyloop", "run", "uno-motor", "--port", port, *options]
        done = subprocess.run(command, cwd=folder, capture_output=True, check=True)
    summary = json.loads(done.stdout)
    ticks = summary["steps"] + summary["skipped_ticks"]
    missed = 100 * (1 - summary["delivered"] / ticks)
    yield Row("serial: deadlines missed, emulated Uno at 100 Hz", missed, 1.0, "target", 1.0, "%")
    # An emulator that is short of CPU slows down, which would hide missed deadlines.
    yield Row("serial: its tick by the wall clock", summary["loop_seconds"] / ticks, 0.01, "100 Hz")
