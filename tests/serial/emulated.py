"""The real firmware under simavr, and what its pins did by the chip's own clock."""

import csv
import os
import subprocess
import threading

from lossyloop.plant.serial import protocol
from lossyloop.plant.serial.frames import FrameReader
from tests.commands import PATIENCE_S
from tests.serial.bench import DEPLOY


class EmulatedBoard:
    def __init__(self, *options, script=DEPLOY / "emulate-board"):
        reading, writing = os.pipe()
        command = [script, "--trace", f"/dev/fd/{writing}", *options]
        self.process = subprocess.Popen(
            command, stdout=subprocess.PIPE, text=True, pass_fds=[writing]
        )
        os.close(writing)
        self.port = self.process.stdout.readline().strip()
        self.drives = []  # (time, the mean of each PWM pin)
        self.fresh = []  # when each fresh command arrived
        self.fallbacks, self.hangs, self.resets = [], [], []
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
                    else:
                        {"hang": self.hangs, "reset": self.resets}[event].append(time_s)
                    self._changed.notify_all()
