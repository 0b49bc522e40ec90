"""What a release has stored must open in every later one. The samples here are never made again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from lossyloop import learned_model, load_scenario, open_run, simulate, write_report
from lossyloop.controller.runtime import checkpoint
from lossyloop.controller.runtime.checkpoint import load_checkpoint
from lossyloop.core import record
from tests.rigs.runs import trace

HERE = Path(__file__).parent
RUNS = sorted(HERE.glob("format-*/run*"))


@pytest.fixture(params=RUNS, ids=lambda path: f"{path.parent.name}/{path.name}")
def run(request, tmp_path):
    return Path(shutil.copytree(request.param, tmp_path / "run"))


def test_there_is_a_sample_of_each_current_format():
    for name, current in (("run.json", record.FORMAT), ("controller.json", checkpoint.FORMAT)):
        assert current in {json.loads((run / name).read_text())["format"] for run in RUNS}


def test_a_run_opens_whole(run):
    stored, summary = json.loads((run / "summary.json").read_text()), open_run(run).summarise()
    for key in ("status", "steps", "delivered", "learner", "rejected"):
        assert summary[key] == stored[key]
    assert summary.mean_cost == pytest.approx(stored["mean_cost"])
    assert summary.estimate.B.tolist() == stored["estimate"]["B"]
    assert np.array_equal(learned_model(run).gain, stored["gain"])
    assert "<svg" in write_report(run).read_text()


def test_a_saved_controller_resumes_with_its_scenario(run):
    stored = json.loads((run / "summary.json").read_text())
    summary = simulate(load_scenario(run / "scenario.toml"), resume=run, steps=1)
    assert pytest.approx(np.array(stored["estimate"]["B"])) == summary.estimate.B


@pytest.mark.parametrize("freeze", [False, True])
@pytest.mark.parametrize("run", sorted(HERE.glob("*/run-with-lags")), ids=lambda p: p.parent.name)
def test_a_saved_controller_with_lags_holds_its_setpoint_with_no_new_start(run, freeze):
    scenario = load_scenario(run / "scenario.toml")
    resumed = trace(scenario.override(steps=400, freeze=freeze), saved=load_checkpoint(run))
    assert resumed.modes[0] == (0, "learned")
    assert resumed.error[:, 0].max() < 1
    assert abs(resumed.error[100:, 0].mean()) < 0.1


@pytest.mark.parametrize("sweep", sorted(HERE.glob("format-*/sweep")), ids=lambda p: p.parent.name)
def test_a_new_sweep_has_every_column_of_an_old_one(sweep, commands):
    commands.json("sweep", "demo", "--seeds", 2, "--steps", 50, "--no-report", "--out", "new")
    for name in ("runs.csv", "cells.csv"):
        assert set(pd.read_csv(sweep / name)) <= set(pd.read_csv(commands.folder / "new" / name))


@pytest.mark.parametrize("sweep", sorted(HERE.glob("format-*/sweep")), ids=lambda p: p.parent.name)
def test_an_old_sweep_gives_its_report(sweep, tmp_path):
    assert "<svg" in write_report(shutil.copytree(sweep, tmp_path / "sweep")).read_text()


def test_a_replay_that_differs_names_the_release_that_recorded_the_run(commands):
    result = commands.run("replay", HERE / "format-1" / "run")
    assert result.returncode == 1
    assert "recorded by lossyloop 0.1.0" in result.stderr
