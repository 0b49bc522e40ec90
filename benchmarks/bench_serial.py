"""The serial plant: the host's work for a frame, and the emulated Uno at 100 Hz."""

import os
import subprocess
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
        yield _missed_deadlines(port)


@contextmanager
def _emulated_uno() -> Iterator[str]:
    script = str(files("lossyloop.deploy") / "emulate-board")
    with subprocess.Popen(["sh", script], stdout=subprocess.PIPE, text=True) as emulator:
        try:
            assert emulator.stdout
            yield emulator.stdout.readline().strip()
        finally:
            emulator.terminate()


def _motor(port: str) -> SerialDevice:
    return SerialDevice(load_scenario("uno-motor").override(port=port, rate_hz=100).plant)


def _host_work(port: str) -> Row:
    """After a real handshake, the device's port is swapped for a pty that is fed ready samples."""
    board, host = os.openpty()
    with (
        closing(_motor(port)) as device,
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


def _missed_deadlines(port: str) -> Row:
    with closing(_motor(port)) as device:
        device.start()
        device.read()
        ticks = met = 0
        while ticks < TICKS:
            device.write([(-1) ** ticks * 3.0], True)
            reading = device.read()
            ticks, met = ticks + reading.elapsed, met + reading.on_time
    missed = 100 * (1 - met / ticks)
    return Row("serial: deadlines missed, emulated Uno at 100 Hz", missed, 1.0, "target", 1.0, "%")
