"""`lossyloop run` on the emulated Uno, with its three processes."""

import math
import os
import signal

import numpy as np
import pytest

import lossyloop
from tests.commands import strict_json

TIMEOUT_S = 0.2  # ten ticks at the scenario's 50 Hz
# Positive feedback pins the drive at a limit, and holding keeps it there until the board steps in.
PINNED = {
    "plant.on_drop": "hold",
    "plant.input_min": -6.0,
    "plant.input_max": 6.0,
    "controller": {"learner": "fixed", "initial_gain": [[1.0]]},
    "run.steps": 100_000,
}


@pytest.fixture
def start(uno, commands):
    """Starts the built-in scenario with some keys changed."""

    def start(changes):
        tables = lossyloop.load_scenario("uno-motor").replace(changes).source
        options = ["--port", uno.port, "--out", "run", "--no-report", "--json"]
        return commands.start("run", commands.scenario(tables), *options)

    return start


def ending(commands, run):
    done = commands.finish(run)
    return done.returncode, strict_json(done.stdout)["status"]


def wait_until_pinned(board):
    before = len(board.fresh)
    board.wait_until(lambda: len(board.fresh) > before + 20 and board.driving)


def assert_the_timeout_acted(board):
    board.wait_until(lambda: not board.driving)
    assert TIMEOUT_S / 2 < board.longest_unattended_s() <= TIMEOUT_S


def test_the_motor_is_learned_from_no_model_at_twenty_percent_drops(uno, commands):
    summary = commands.json("run", "uno-motor", "--port", uno.port, "--steps", 300, "--no-report")
    A = math.exp(-0.02 / 0.1)
    B = (1 - A) * 300 / 12
    assert summary["estimate"]["A"] == [[pytest.approx(A, rel=0.1)]]
    assert summary["estimate"]["B"] == [[pytest.approx(B, rel=0.1)]]
    assert summary["delivered"] < 0.9 * summary["steps"]
    uno.wait_until(lambda: not uno.driving)
    assert any(abs(drive) == 1 for _, (drive,) in uno.drives)  # saturation was part of it


def test_the_pin_is_safe_within_the_timeout_when_the_plant_process_is_killed(uno, commands, start):
    run = start(PINNED)
    wait_until_pinned(uno)
    os.kill(commands.pids()["plant"], signal.SIGKILL)
    assert ending(commands, run) == (3, "peer_lost")
    assert_the_timeout_acted(uno)


def test_the_pin_is_safe_while_the_controller_is_dead_and_driven_after(uno, commands, start):
    run = start(PINNED)
    wait_until_pinned(uno)
    run.send_signal(signal.SIGSTOP)  # or it would restart the controller at once
    os.kill(commands.pids()["controller"], signal.SIGKILL)
    # The plant process goes on sending, which must not renew the timeout.
    uno.wait_until(lambda: sum(t > uno.fresh[-1] for t in uno.fallbacks) > 15)
    assert not uno.driving
    run.send_signal(signal.SIGCONT)
    wait_until_pinned(uno)
    run.send_signal(signal.SIGINT)
    assert ending(commands, run) == (130, "interrupted")
    assert_the_timeout_acted(uno)


def test_a_hung_sensor_is_a_safe_gap_and_an_unplug_ends_the_run(uno, commands, start):
    run = start(PINNED)
    wait_until_pinned(uno)
    uno.process.send_signal(signal.SIGUSR2)
    uno.wait_until(lambda: uno.resets)
    wait_until_pinned(uno)
    uno.unplug()
    assert ending(commands, run) == (3, "peer_lost")
    assert uno.longest_unattended_s() <= TIMEOUT_S
    assert any(uno.hangs[0] < t < uno.hangs[0] + TIMEOUT_S for t, (pin,) in uno.drives if not pin)
    summary = strict_json((commands.folder / "run/summary.json").read_text())
    assert "unplugged" in summary["reason"]
    assert summary["steps"] == commands.ticks() > 40


def test_a_state_limit_trips_the_run_and_leaves_the_safe_output(uno, commands, start):
    limits = {"plant.state_min": -100.0, "plant.state_max": 100.0, "plant.command_timeout_s": 2.0}
    assert ending(commands, start(PINNED | limits)) == (3, "tripped")
    uno.wait_until(lambda: uno.drives and not uno.driving)
    assert uno.longest_unattended_s() < 1.9  # so the host did it, and not the timeout


def test_a_scenario_for_another_board_is_refused_and_nothing_moves(uno, commands):
    refused = commands.run("run", "tclab", "--port", uno.port, "--out", "run")
    uno.unplug()
    assert (refused.returncode, uno.drives) == (2, [])
    assert "1 sensor (speed) where the scenario has 2" in refused.stderr


def test_speed_steps_are_held_within_two_percent(commands, start):
    steps = {"run.setpoint": 100.0, "run.schedule": [{"start": 150, "setpoint": 200.0}]}
    run = start(
        {"plant.on_drop": "hold", "controller": {}, "run.steps": 700, "run.rate_hz": 100, **steps}
    )
    assert ending(commands, run) == (0, "completed")
    rows = lossyloop.open_run(commands.folder / "run").plant.read()[-500:]
    # A busy machine misses ticks, and the board then goes safe; the median does not mind a few.
    assert np.nanmedian(rows["x"]) == pytest.approx(200, rel=0.02)
