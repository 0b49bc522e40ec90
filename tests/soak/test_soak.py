"""Endurance. `make soak` runs the long form; otherwise each test runs a short, seeded one."""

import os
import random
import signal
import zlib

import msgpack
import numpy as np
import psutil
import pytest

from lossyloop import load_scenario, open_run, replay, simulate
from lossyloop.channel.node import ChannelNode
from lossyloop.channel.switchboard import Switchboard
from lossyloop.controller.runtime.checkpoint import FILE_NAME, load_checkpoint, save_checkpoint
from lossyloop.controller.state import HISTORY
from lossyloop.core.messages import Command, Hello, Measurement, Welcome, encode
from lossyloop.core.record import Recorder
from lossyloop.loop.assembly import make_controller_node
from lossyloop.plant.device import Reading
from lossyloop.plant.node import PlantNode, describe_plant
from tests.commands import is_gone, strict_json, wait_until
from tests.loop.test_recovery import HOLDING, wait_for_commands, wait_for_safe_input
from tests.plants import varied

LONG = bool(os.environ.get("LOSSYLOOP_SOAK"))
TICKS, MISHAPS, MESSAGES = (10**7, 100, 100_000) if LONG else (60_000, 6, 20_000)
ROUNDS = 5 if LONG else 1

SUPERVISED = varied(HOLDING, controller={"learner": "auto"})
NO_RESPONSE = varied(SUPERVISED, plant={"B": 0.0}, controller={"response_timeout_s": 10**6})
IN_MODE = {  # A plant that does not respond keeps the supervisor in the mode that it starts in.
    "commissioning": NO_RESPONSE,
    "baseline": varied(NO_RESPONSE, controller={"pid": [{"kp": 0.2, "ki": 0.1}]}),
    "learned": SUPERVISED,
}


def test_memory_is_flat_over_a_long_run(commands):
    def run_until(ticks):
        while (done := commands.ticks()) < ticks:  # in steps, since each wait is limited
            wait_until(lambda: commands.ticks() >= done + 5000)

    full = HISTORY[0]  # The ring of ticks for identification takes its pages as it first fills.
    launcher = commands.launch("uav", "--learner", "tsde")
    run_until(max(full, TICKS // 10))
    processes = [psutil.Process(pid) for pid in (launcher.pid, *commands.pids().values())]
    early = [process.memory_info().rss for process in processes]
    run_until(full + TICKS)
    late = [process.memory_info().rss for process in processes]
    launcher.send_signal(signal.SIGINT)
    assert strict_json(commands.finish(launcher).stdout)["steps"] >= TICKS
    assert np.subtract(late, early).max() < 4e6


def test_kills_freezes_and_outages(commands, tmp_path):
    chance, folder = random.Random(0), tmp_path / "run"
    starts = range(100, 200 * MISHAPS, 200)
    outages = [
        {"start": start, "stop": start + chance.randrange(1, 60), "outage": True}
        for start in starts
    ]
    launcher = commands.launch(commands.scenario(varied(HOLDING, channel={"schedule": outages})))
    seen = set()
    for _ in range(MISHAPS):
        victim = chance.choice(["plant", "channel", "controller"])
        seen.add(pid := commands.pids()[victim])
        if victim != "plant" and chance.random() < 0.6:
            os.kill(pid, signal.SIGKILL)
            wait_until(lambda: commands.pids()[victim] != pid)  # noqa: B023
        else:
            os.kill(pid, signal.SIGSTOP)
            if victim == "plant":
                wait_until(lambda: psutil.Process(pid).status() == psutil.STATUS_STOPPED)
            else:
                wait_for_safe_input(folder)
            os.kill(pid, signal.SIGCONT)
        wait_for_commands(folder, 120)
    seen |= set(commands.pids().values())
    launcher.send_signal(signal.SIGINT)
    assert commands.finish(launcher).returncode == 130
    assert all(map(is_gone, seen))
    assert replay(folder).identical
    assert_no_stale_command(open_run(folder))


def kill_controller(commands, folder, meanwhile=lambda: None):
    """Returns the checkpoint that it left, and a wait for the mode in which the next one starts."""
    part, process = open_run(folder).controller, psutil.Process(commands.pids()["controller"])
    process.suspend()
    wait_until(lambda: process.status() == psutil.STATUS_STOPPED)
    meanwhile()
    left, told = load_checkpoint(folder), len(list(part.events("mode")))
    process.kill()
    return left, lambda: wait_until(lambda: list(part.events("mode"))[told:])[0]["mode"]


@pytest.mark.parametrize("seed", range(ROUNDS))
@pytest.mark.parametrize("mode", IN_MODE)
def test_a_killed_controller_carries_on_in_its_mode(commands, tmp_path, mode, seed):
    folder, file = tmp_path / "run", commands.scenario(IN_MODE[mode])
    launcher = commands.launch(file, "--seed", seed)
    for _ in range(2):
        wait_for_commands(folder)
        wait_until((folder / FILE_NAME).exists)
        wait_until(lambda: load_checkpoint(folder)["mode"] == mode)
        left, next_mode = kill_controller(commands, folder)
        assert next_mode() == left["mode"]
        assert open_run(folder).controller.last_event("start")["saved"] == left
    wait_for_commands(folder)
    launcher.send_signal(signal.SIGINT)
    assert strict_json(commands.finish(launcher).stdout)["restarts"] == 2
    assert replay(folder).identical


def test_a_controller_that_is_killed_as_it_gives_up_does_not_start_again(commands, tmp_path):
    """It is in that mode for a moment only, so the checkpoint of that moment is put in place."""
    dead, folder = IN_MODE["commissioning"], tmp_path / "run"
    impatient = varied(dead, controller={"response_timeout_s": 1}, run={"rate_hz": None})
    impatient["plant"]["period_s"] = 1 / dead["run"]["rate_hz"]
    assert simulate(impatient, out=tmp_path / "earlier").mode == "fault"
    launcher = commands.launch(commands.scenario(dead))
    wait_for_commands(folder)
    fault = load_checkpoint(tmp_path / "earlier")
    kill_controller(commands, folder, lambda: save_checkpoint(folder / FILE_NAME, fault))
    assert strict_json(commands.finish(launcher).stdout)["status"] == "tripped"
    assert len(list(open_run(folder).controller.events("start"))) == 1


def assert_no_stale_command(run):
    """Each applied input that the controller's record holds was for that very tick."""
    meant_for = {}
    for row in run.controller.read():
        meant_for.setdefault(row["u"][0], set()).add(row["first"])
    applied = run.plant.read()
    checked = [row for row in applied if row["delivered"] and row["applied"][0] in meant_for]
    assert len(checked) > applied["delivered"].sum() / 2  # a kill loses the rest from the record
    assert all(row["step"] in meant_for[row["applied"][0]] for row in checked)


ODD = [
    None,
    True,
    -1,
    0,
    1,
    2**40,
    2**63,
    0.5,
    1e99,
    1e308,
    float("nan"),
    "",
    "r",
    b"r",
    [],
    [[]],
    [0.5],
    [[1e99]],
    {},
]


def mutate(value, chance):
    """Change one thing somewhere in a decoded message."""
    if isinstance(value, list | dict) and value and chance.random() < 0.9:
        key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value[key] = mutate(value[key], chance)
        return value
    return chance.choice(ODD)


def fuzzed(frame, chance):
    if chance.random() < 0.2:
        return frame[: chance.randrange(len(frame))] + chance.randbytes(chance.randrange(9))
    message = msgpack.unpackb(frame)[1]
    body = b"\x93\x01" + msgpack.packb(mutate(message, chance))
    return body + b"\xce" + zlib.crc32(body).to_bytes(4)


def test_fuzzed_messages_crash_nothing():
    chance, scenario = random.Random(0), load_scenario(HOLDING)
    info = describe_plant("r", scenario.plant, 0.0, scenario.setpoints)
    hellos = {b"plant": Hello("plant", "r", info), b"controller": Hello("controller", "r")}
    dropped = 0
    for _ in range(MESSAGES // 200):
        board = Switchboard(ChannelNode(scenario.channel, 0, Recorder()))
        controller = make_controller_node(scenario, Welcome(info))
        plant = PlantNode(info, scenario.plant, scenario.setpoints, Recorder())
        for peer, hello in hellos.items():
            board.handle(peer, encode(hello), 0.0)
        for tick in range(50):
            measurement = fuzzed(encode(Measurement("r", tick, [0.1], [0.2], True, 0)), chance)
            command = fuzzed(encode(Command("r", tick, tick, tick, [[0.3]])), chance)
            peer = chance.choice(list(hellos))
            for frame in (
                measurement,
                command,
                fuzzed(encode(hellos[peer]), chance),
                chance.randbytes(30),
            ):
                board.handle(peer, frame, tick / 200)
            board.poll(tick / 200)
            answer = controller.deliver([measurement, command], None, None)
            assert answer is None or all(abs(u[0]) <= 50 for u in answer.inputs)
            plant.measure(Reading([0.0], [0.0]), 0.0)
            for frame in (measurement, command):
                plant.receive(frame, 0.0)
            assert abs(plant.decide()[0][0]) <= 50
        dropped += board.rejected.total()
    assert dropped > MESSAGES / 2
