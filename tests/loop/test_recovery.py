"""Real time in real processes. Nothing here depends on how many deadlines are met."""

import numpy as np
import psutil
import pytest

from lossyloop import open_run, replay
from lossyloop.controller.runtime.checkpoint import load_checkpoint
from tests.commands import WINDOWS, is_gone, press_ctrl_c, strict_json, wait_until
from tests.plants import STABLE, varied

HOLDING = varied(
    STABLE,
    plant={"on_drop": "hold", "input_min": -50, "input_max": 50},
    channel={"drop_rate": 0.2},
    controller={"learner": "tsde"},
    run={"rate_hz": 20 if WINDOWS else 200},  # Under Wine a round trip takes several milliseconds.
)
EVERY_FAULT = {
    "drop_rate": 0.1, "mean_burst_length": 2, "delay_ms": 12, "jitter_ms": 4, "corrupt_rate": 0.05,
    "duplicate_rate": 0.1, "reorder_rate": 0.05, "measurement_drop_rate": 0.1,
}  # fmt: skip


def wait_for_commands(folder, count=30):
    """Wait until the plant has applied this many more commands."""
    part = open_run(folder).plant
    start = len(part)
    wait_until(lambda: part.read(start)["delivered"].sum() >= count)


def wait_for_safe_input(folder):
    part = open_run(folder).plant
    wait_until(lambda: not part.read(len(part) - 20)["applied"].any())


def stop(commands, launcher):
    press_ctrl_c(launcher)
    return strict_json(commands.finish(launcher).stdout)


def test_a_run_with_every_fault_replays_exactly(commands, tmp_path):
    launcher = commands.launch(commands.scenario(varied(HOLDING, channel=EVERY_FAULT)))
    wait_for_commands(tmp_path / "run", 200)
    stop(commands, launcher)
    result = commands.json("replay", "run")
    assert result["identical"]
    assert result["commands"] >= 200


def test_a_changed_record_does_not_replay(commands, tmp_path):
    commands.json("run", "--in-process", "--no-report", "--steps", 100, "--out", "run")
    part = open_run(tmp_path / "run").controller
    rows = part.read()
    rows["u"][60] = np.nextafter(rows["u"][60], 0)
    part.ticks_path.write_bytes(part.ticks_path.read_bytes()[: part.start] + rows.tobytes())
    assert commands.json("replay", "run", status=1)["first_difference"] == 60


@pytest.mark.parametrize("victim", ["controller", "channel"])
def test_a_killed_process_is_restarted_and_nothing_is_learned_again(commands, tmp_path, victim):
    folder, launcher = tmp_path / "run", commands.launch(commands.scenario(HOLDING))
    wait_until(
        lambda: (folder / "controller.json").exists() and load_checkpoint(folder)["samples"] > 50
    )
    psutil.Process(pid := commands.pids()[victim]).kill()
    wait_until(lambda: len(list(getattr(open_run(folder), victim).events("start"))) == 2)
    wait_for_commands(folder)
    assert commands.pids()[victim] != pid
    assert stop(commands, launcher)["restarts"] == 1
    assert replay(folder).identical
    if victim == "controller":
        assert open_run(folder).controller.last_event("start")["saved"]["samples"] > 50


@pytest.mark.parametrize("victim", ["controller", "channel"])
def test_while_a_process_is_frozen_the_plant_is_safe(commands, tmp_path, victim):
    folder, launcher = tmp_path / "run", commands.launch(commands.scenario(HOLDING))
    (frozen := psutil.Process(commands.pids()[victim])).suspend()
    wait_for_safe_input(folder)
    frozen.resume()
    wait_for_commands(folder)
    summary = stop(commands, launcher)
    assert summary["restarts"] == 0
    assert summary["missed_deadlines"] >= 10
    assert replay(folder).identical


def test_a_killed_plant_ends_the_run(commands):
    launcher = commands.launch(commands.scenario(HOLDING))
    pids = commands.pids()
    psutil.Process(pids["plant"]).kill()
    assert commands.finish(launcher).returncode == 3
    assert all(map(is_gone, pids.values()))


def test_a_checkpoint_that_someone_has_open_ends_no_run_and_loses_nothing(commands, tmp_path):
    folder, launcher = tmp_path / "run", commands.launch(commands.scenario(HOLDING))
    wait_until((folder / "controller.json").exists)
    with (folder / "controller.json").open():
        samples = load_checkpoint(folder)["samples"]
        wait_until(lambda: load_checkpoint(folder)["samples"] > samples + 200)
        assert stop(commands, launcher)["status"] == "interrupted"
    assert load_checkpoint(folder)["samples"] > samples + 200
