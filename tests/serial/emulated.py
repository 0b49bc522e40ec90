"""The real firmware under simavr, and what its pins did by the chip's own clock."""

import csv
import os
import subprocess
import threading
from contextlib import closing

import pytest

from lossyloop.plant.serial import protocol
from lossyloop.plant.serial.device import SerialDevice
from lossyloop.plant.serial.frames import FrameReader
from lossyloop.scenario import load_scenario
from tests.commands import PATIENCE_S
from tests.serial.bench import DEPLOY


def open_rig(name, port, **changes):
    scenario = load_scenario(name).replace({"plant.port": port} | changes)
    return closing(SerialDevice(scenario.plant))


def drive_until(device, u, done):
    """Command `u` until `done(reading)`, however many ticks are missed."""
    for _ in range(3000):
        if done(reading := device.read()):
            return reading
        device.write(u, fresh=True)
    pytest.fail("the board never got there")


class EmulatedBoard:
    def __init__(self, *options, script=DEPLOY / "emulate-board", pass_fds=()):
        reading, writing = os.pipe()
        command = [script, "--trace", f"/dev/fd/{writing}", *options]
        self.process = subprocess.Popen(
            command, stdout=subprocess.PIPE, text=True, pass_fds=[writing, *pass_fds]
        )
        os.close(writing)
        self.port = self.process.stdout.readline().strip()
        self.drives = []  # (time, the mean of each PWM pin)
        self.fresh = []  # when each fresh command arrived
        self.fallbacks, self.hangs, self.resets = [], [], []
        self.starts = []  # of the sketch, where there is a bootloader
        self.time_s = 0.0  # of the latest row
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._follow, args=[reading], daemon=True)
        self._thread.start()
        assert self.port.startswith("/dev/")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.unplug()

    def unplug(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()
        self._thread.join()

    @property
    def driving(self):
        return bool(self.drives) and any(self.drives[-1][1])

    def perf_counter(self):
        """With --board, this stands in for the `time` module, so that a host keeps the chip's."""
        return self.time_s

    def wait_until(self, condition):
        with self._changed:
            assert self._changed.wait_for(condition, PATIENCE_S)

    def longest_unattended_s(self):
        """The longest that a pin was off its safe value after the latest fresh command."""
        events = sorted([(t, None) for t in self.fresh] + self.drives, key=lambda event: event[0])
        longest, commanded, driving = 0.0, -float("inf"), False
        for time_s, drives in events:
            if driving:
                longest = max(longest, time_s - commanded)
            if drives is None:
                commanded = time_s
            else:
                driving = any(drives)
        return longest

    def _follow(self, descriptor):
        frames = FrameReader()
        commands = {protocol.FRESH: self.fresh, protocol.FALLBACK: self.fallbacks}
        with os.fdopen(descriptor) as trace:
            for row in csv.DictReader(trace):
                time_s, event, value = float(row["time_s"]), row["event"], row["value"]
                with self._changed:
                    if event == "drive":
                        self.drives.append((time_s, [float(word) for word in value.split()]))
                    elif event == "received":
                        for body in frames.feed(bytes.fromhex(value)):
                            commands.get(body[:1], []).append(time_s)
                    elif event != "clock":
                        getattr(self, f"{event}s").append(time_s)
                    self.time_s = time_s
                    self._changed.notify_all()
