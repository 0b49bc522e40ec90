"""Running the real command, and waiting on its processes."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading

import psutil
import pytest

from lossyloop.core.encoding import to_toml
from lossyloop.core.record import Part
from lossyloop.core.system import signals_named

PATIENCE_S = 240  # only a hang lasts this long, even with a first compilation on a busy machine
WINDOWS = sys.platform == "win32"
posix_only = pytest.mark.skipif(WINDOWS, reason="Windows has no such thing")

# Each command gets a terminal's worth of processes to itself, for keys to be pressed in.
_APART = {"creationflags": subprocess.CREATE_NO_WINDOW} if WINDOWS else {"process_group": 0}
# A background job or nohup ignores these, and lossyloop leaves an ignored signal so.
for _number in signals_named("SIGQUIT", "SIGHUP", "SIGTSTP"):
    signal.signal(_number, signal.SIG_DFL)
_PRESS_ON_WINDOWS = """
import ctypes, signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
system = ctypes.windll.kernel32
system.FreeConsole()
assert system.AttachConsole(int(sys.argv[1]))
assert system.GenerateConsoleCtrlEvent(signal.CTRL_C_EVENT, 0)
"""


def press_ctrl_c(process):
    if WINDOWS:
        program = [sys.executable, "-c", _PRESS_ON_WINDOWS, str(process.pid)]
        subprocess.run(program, input=b"", capture_output=True, check=True)
    else:
        os.killpg(process.pid, signal.SIGINT)


def wait_until(condition):
    """Poll for something that another process does. Returns the condition's value."""
    pause = threading.Event()
    for _ in range(PATIENCE_S * 100):
        if value := condition():
            return value
        pause.wait(0.01)
    raise AssertionError("waited in vain")


def is_gone(pid):
    try:
        process = psutil.Process(pid)
        return not process.is_running() if WINDOWS else process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def strict_json(text):
    def refuse(word):
        raise AssertionError(f"{word} is not JSON")

    return json.loads(text, parse_constant=refuse)


class Commands:
    def __init__(self, folder):
        self.folder, self._started = folder, []

    def scenario(self, tables, name="scenario.toml"):
        (self.folder / name).write_text(to_toml(tables), "utf-8")
        return name

    def start(self, *arguments, program=(sys.executable, "-m", "lossyloop"), **options):
        process = subprocess.Popen(
            [*program, *map(str, arguments)],
            cwd=self.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            **_APART,
            **options,
        )
        self._started.append(process)
        return process

    def finish(self, process):
        out, err = process.communicate(timeout=PATIENCE_S)
        assert "Traceback" not in err, err
        return subprocess.CompletedProcess(process.args, process.returncode, out, err)

    def run(self, *arguments, **options):
        return self.finish(self.start(*arguments, **options))

    def json(self, *arguments, status=0):
        result = self.run(*arguments, "--json")
        assert result.returncode == status, result.stderr
        return strict_json(result.stdout)

    def launch(self, *arguments, out="run", ticks=50, **options):
        """Start a run with no end in sight, and wait until it has recorded some ticks."""
        process = self.start(
            "run", *arguments, "--steps", 10**9, "--out", out, "--no-report", "--json", **options
        )
        wait_until(lambda: process.poll() is not None or self.ticks(out) >= ticks)
        assert process.poll() is None, process.stderr.read()
        return process

    def ticks(self, out="run"):
        return len(Part(self.folder / out, "plant"))

    def pids(self, out="run"):
        def read():
            with contextlib.suppress(OSError, ValueError):
                return json.loads((self.folder / out / "processes.json").read_text())

        return wait_until(read)

    def close(self):
        for process in self._started:
            with contextlib.suppress(ProcessLookupError):
                if WINDOWS:
                    process.kill()  # and a launcher's processes follow it
                else:
                    os.killpg(process.pid, signal.SIGKILL)
            process.communicate()
