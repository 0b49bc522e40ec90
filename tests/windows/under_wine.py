"""Tests that need what `make test-windows` provides: runs from Linux, and a board on a socket."""

import os
from pathlib import Path
from urllib.request import Request, urlopen

import numpy as np
import psutil
import pytest

from lossyloop import open_run
from tests.commands import press_ctrl_c, strict_json, wait_until
from tests.plants import STABLE, varied

LINUX = Path(__file__).parents[2] / "linux"
BOARD = "uno-motor", "--port", os.environ["LOSSYLOOP_BOARD"], "--rate", 10


@pytest.mark.parametrize("scenario", ["demo", "motor"])
def test_a_seed_gives_the_numbers_that_it_gives_on_linux(commands, tmp_path, scenario):
    commands.json("run", scenario, "--steps", 500, "--out", "run")
    here, there = (open_run(run).plant.read() for run in (tmp_path / "run", LINUX / scenario))
    assert np.array_equal(here["delivered"], there["delivered"])
    # The two systems' maths libraries may round a logarithm or an exponential differently.
    assert here["x"] == pytest.approx(there["x"], rel=1e-9, abs=1e-9)
    assert (tmp_path / "run" / "report.html").exists()


def test_every_other_command_works_and_writes_utf_8(commands, tmp_path):
    plant = {"sensors": [{"name": "θ", "unit": "°C"}]}
    file = commands.scenario(varied(STABLE, plant=plant, run={"steps": 300}))
    assert "µs" in commands.run("run", file, "--out", "run", "--no-report").stdout
    for arguments in (
        ("--help",),
        ("scenarios",),
        ("analyze", file),
        ("replay", "run"),
        ("report", "run"),
        ("export", "run", "--csv", "ticks.csv", "--npz", "ticks.npz", "--mat", "ticks.mat"),
        ("export", LINUX / "motor", "--model-mat", "m.mat", "--header", "m.h", "--sketch", "alone"),
        ("identify", "ticks.csv"),
        ("sweep", file, "--learners", "ce,tsde", "--seeds", 4, "--workers", 2),
        ("study", "bandit", "--means", "0.2,0.5", "--seeds", 2, "--steps", 100),
        ("study", "linear-bandit", "--seeds", 2, "--steps", 100),
        ("study", "mdp", "--seeds", 2, "--steps", 100),
        ("firmware", "board"),
        ("probe",),
        ("keys", "keys"),
    ):
        result = commands.run(*arguments)
        assert result.returncode == 0, result.stderr


def test_the_live_view_stops_a_run(commands):
    launcher = commands.launch("--rate", 20, "--live", ticks=1)
    while "Live view" not in (line := launcher.stderr.readline()):
        assert line
    home, token = line.split()[-1].split("#")
    stop = Request(f"{home}adjust", b'{"stop": true}', {"Authorization": f"Bearer {token}"})
    urlopen(stop).close()
    assert strict_json(commands.finish(launcher).stdout)["status"] == "interrupted"


def test_a_missing_com_port_gets_advice(commands):
    result = commands.run("run", "uno-motor", "--port", "COM99")
    assert (result.returncode, "Plug the board in" in result.stderr) == (2, True)


def test_a_board_is_probed_and_driven_and_ctrl_c_stops_it(commands, tmp_path):
    assert commands.run("probe", BOARD[2]).returncode == 0
    launcher = commands.launch(*BOARD, ticks=1)
    wait_until(lambda: open_run(tmp_path / "run").plant.read()["delivered"].sum() >= 20)
    press_ctrl_c(launcher)
    assert strict_json(commands.finish(launcher).stdout)["status"] == "interrupted"


def test_a_killed_plant_process_ends_a_run_on_a_board(commands):
    launcher = commands.launch(*BOARD, ticks=5)
    psutil.Process(commands.pids()["plant"]).kill()
    assert strict_json(commands.finish(launcher).stdout)["status"] == "peer_lost"
