"""However a run ends or pauses, a plant class's last write is the safe input."""

import os
import signal
import sys
import threading

import numpy as np
import psutil
import pytest

from lossyloop import open_run, simulate
from lossyloop.core.errors import Interrupted
from lossyloop.core.stopping import Stop
from lossyloop.core.system import signals_named
from lossyloop.loop.launcher import private_address
from tests.commands import WINDOWS, is_gone, posix_only, press_ctrl_c, strict_json, wait_until

SAFE = 7.0
SCENARIO = {
    "plant": {"safe_input": SAFE, "on_drop": "hold", "period_s": 0.02, "command_timeout_s": 1000},
    "controller": {"learner": "pid", "pid": [{"kp": 2}], "response_timeout_s": 10**9},
    "run": {"steps": 10**9},
}
REAL_TIME = "--rate", 10
MODES = pytest.mark.parametrize("mode", [REAL_TIME, ("--in-process",)], ids=["three", "one"])
RIGS = """
import pathlib, signal, threading, time

class Rig:
    log = open("writes", "ab", buffering=0)
    is_on = False

    def read(self):
        return [1.0]

    def write(self, u):
        self.log.write(b"%g\\n" % u[0])
        self.is_on = u[0] != 7

class Slow(Rig):
    def read(self):
        if self.is_on:
            pathlib.Path("hung").touch()
            self.hang()
        return [1.0]

    def hang(self):
        time.sleep(1000)

class Stuck(Slow):
    def hang(self):
        if hasattr(signal, "pthread_sigmask"):  # like a driver that no signal gets out of
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        threading.Event().wait()
"""
LIBRARY_CALL = """
import ctypes, signal, threading, lossyloop, rigs

class Rig(rigs.Rig):
    ended = False

    def read(self):
        if self.is_on and not self.ended:
            self.ended = True
            threading.Thread(target=lambda: {}).start()
        return [1.0]

lossyloop.simulate("scenario.toml", plant=Rig())
"""
ENDINGS = {
    f"signal.raise_signal(signal.{number.name})": 3 if WINDOWS else -number
    for number in signals_named("SIGTERM", "SIGHUP", "SIGBREAK")
}
if WINDOWS:  # This is what the system calls when the console is closed.
    ENDINGS["ctypes.windll.kernel32.CtrlRoutine(2)"] = 0


class Bench:
    def __init__(self, commands):
        self.commands = commands
        (commands.folder / "rigs.py").write_text(RIGS)
        (commands.folder / "writes").touch()
        commands.scenario(SCENARIO)

    def last_write(self):
        lines = (self.commands.folder / "writes").read_bytes().split(b"\n")
        return float(lines[-2]) if len(lines) > 1 else SAFE

    def run(self, rig, *options):
        arguments = "scenario.toml", "--plant-class", f"rigs.py:{rig}", *options
        process = self.commands.start("run", *arguments, "--out", "run", "--no-report", "--json")
        return self.once_on(process)

    def once_on(self, process):
        wait_until(lambda: self.last_write() != SAFE or process.poll() is not None)
        assert process.poll() is None, process.stderr.read()
        return process

    def summary(self, process):
        result = self.commands.finish(process)
        assert result.returncode == 130, result.stderr
        return strict_json(result.stdout)


@pytest.fixture
def bench(commands):
    return Bench(commands)


@posix_only
@MODES
def test_ctrl_backslash(bench, mode):
    launcher = bench.run("Rig", *mode)
    os.killpg(launcher.pid, signal.SIGQUIT)
    assert bench.summary(launcher)["status"] == "interrupted"
    assert bench.last_write() == SAFE


@posix_only
@MODES
def test_ctrl_z_pauses_on_the_safe_input_and_nothing_is_learned_from_the_pause(bench, mode):
    launcher = bench.run("Rig", *mode)
    plant = psutil.Process(bench.commands.pids()["plant"] if mode == REAL_TIME else launcher.pid)
    os.killpg(launcher.pid, signal.SIGTSTP)
    wait_until(lambda: plant.status() == psutil.STATUS_STOPPED)
    assert bench.last_write() == SAFE
    os.killpg(launcher.pid, signal.SIGCONT)
    press_ctrl_c(bench.once_on(launcher))
    assert bench.summary(launcher)["status"] == "interrupted"
    assert bench.last_write() == SAFE
    assert np.isnan(open_run(bench.commands.folder / "run").plant.read()["applied"]).any()


@pytest.mark.parametrize("victim", ["controller", "channel"])
def test_lock_step_waits_for_a_suspended_peer_on_the_safe_input(bench, commands, victim):
    commands.scenario(SCENARIO | {"plant": {"safe_input": SAFE, "period_s": 0.02}})
    with private_address() as address:
        shared = "scenario.toml", "--address", address, "--out", "run"
        peers = {role: commands.start(role, *shared) for role in ("channel", "controller")}
        plant = bench.once_on(commands.start("plant", *shared, "--plant-class", "rigs.py:Rig"))
        (frozen := psutil.Process(peers[victim].pid)).suspend()
        wait_until(lambda: bench.last_write() == SAFE)
        frozen.resume()
        press_ctrl_c(bench.once_on(plant))
        assert commands.finish(plant).returncode == 130


@posix_only
def test_ctrl_z_ends_a_run_whose_plant_is_too_busy_to_pause(bench):
    launcher = bench.run("Slow", "--in-process")
    wait_until((bench.commands.folder / "hung").exists)
    os.killpg(launcher.pid, signal.SIGTSTP)
    assert "too busy" in bench.summary(launcher)["reason"]
    assert bench.last_write() == SAFE


@MODES
def test_ctrl_c_breaks_into_a_slow_call(bench, mode):
    launcher = bench.run("Slow", *mode)
    wait_until((bench.commands.folder / "hung").exists)
    press_ctrl_c(launcher)
    assert bench.summary(launcher)["status"] == "interrupted"
    assert bench.last_write() == SAFE


def test_a_call_that_nothing_breaks_into_is_overtaken_by_the_safe_input(bench):
    launcher = bench.run("Stuck", "--in-process")
    wait_until((bench.commands.folder / "hung").exists)
    press_ctrl_c(launcher)
    wait_until(lambda: bench.last_write() == SAFE)
    assert launcher.poll() is None


def test_a_call_that_hangs_for_the_command_timeout_trips_the_run(bench):
    bench.commands.scenario(SCENARIO | {"plant": {"safe_input": SAFE}})
    arguments = "scenario.toml", "--plant-class", "rigs.py:Slow", *REAL_TIME, "--no-report"
    assert "hung" in bench.commands.json("run", *arguments, status=3)["reason"]
    assert bench.last_write() == SAFE


def test_a_killed_launcher(bench):
    launcher, pids = bench.run("Slow"), bench.commands.pids()
    launcher.kill()
    wait_until(lambda: all(map(is_gone, pids.values())))
    assert bench.last_write() == SAFE


@pytest.mark.parametrize(("ending", "status"), ENDINGS.items())
def test_a_library_call_leaves_the_safe_input_and_then_dies_as_asked(bench, ending, status):
    program = bench.commands.run("-c", LIBRARY_CALL.format(ending), program=[sys.executable])
    assert program.returncode == status
    assert len((bench.commands.folder / "writes").read_text().split()) > 1
    assert bench.last_write() == SAFE


class Signalling:
    def __init__(self, number=None):
        self.number, self.writes = number, []

    def read(self):
        return [1.0]

    def write(self, u):
        self.writes.append(u[0])
        if self.number and len(self.writes) == 5:
            signal.raise_signal(self.number)


def handlers():
    return {number: signal.getsignal(number) for number in signal.valid_signals()}


def test_a_library_call_puts_back_the_handlers_and_passes_the_signal_on():
    rig, seen = Signalling(signal.SIGTERM), []
    earlier = signal.signal(signal.SIGTERM, lambda *_: seen.append(rig.writes[-1]))
    try:
        before = handlers()
        assert simulate(SCENARIO, plant=rig).status == "interrupted"
        assert (seen, handlers()) == ([SAFE], before)
    finally:
        signal.signal(signal.SIGTERM, earlier)


def test_ctrl_c_in_a_library_call_is_still_a_keyboard_interrupt():
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            simulate(SCENARIO, plant=(rig := Signalling(signal.SIGINT)))
    finally:
        signal.signal(signal.SIGINT, earlier)
    assert rig.writes[-1] == SAFE


def test_a_library_call_works_off_the_main_thread():
    rig = Signalling()
    thread = threading.Thread(target=lambda: simulate(SCENARIO, plant=rig, steps=3))
    thread.start()
    thread.join()
    assert [u == SAFE for u in rig.writes] == [False, False, False, True]


def test_no_signal_breaks_into_the_safe_stop():
    with Stop().on_signals() as stop:
        with pytest.raises(Interrupted):  # noqa: PT012
            stop.request(Interrupted("asked"), patience_s=0)
            wait_until(lambda: False)
        signal.raise_signal(signal.SIGINT)
