"""Features drawn at random must give one run in one process or three, and replay exactly.

`make soak` draws ten times as many.
"""

import json
import os
import random
from functools import partial

import numpy as np
import pytest

from lossyloop import load_scenario, open_run, replay
from lossyloop.controller.learners import NAMES
from lossyloop.controller.runtime.checkpoint import load_checkpoint
from lossyloop.core.encoding import to_json
from lossyloop.core.errors import InputError
from lossyloop.loop.local import LocalLoop
from lossyloop.loop.running import run_in_processes
from tests.loop.test_three_processes import TIMING, assert_same_run

FEATURES = [
    {"channel.drop_rate": 0.3},
    {"channel.drop_rate": 0.2, "channel.mean_burst_length": 3},
    {"channel.measurement_drop_rate": 0.2},
    {"channel.delay_ms": 14, "channel.jitter_ms": 8},
    {"channel.measurement_delay_ms": 21, "channel.measurement_reorder_rate": 0.1},
    {"channel.duplicate_rate": 0.2, "channel.reorder_rate": 0.1},
    {"channel.corrupt_rate": 0.1},
    {"channel.schedule": [{"start": 90, "stop": 120, "outage": True}]},
    {"channel.schedule": [{"start": 200, "drop_rate": 0.6}]},
    {"channel.links": [{"drop_rate": 0.4}, {"drop_rate": 0.1, "delay_ms": 3}]},
    {"channel.links": [{"fading_ticks": 20}, {"fading_margin": 0.5}]},
    {"controller.lookahead": 4},
    {"controller.noise_std": 0.1, "controller.drop_rate": 0.2},
    {"controller.warmup_steps": 30},
    {"plant.on_drop": "hold"},
    {"plant.on_drop": "hold", "plant.command_timeout_s": 0.03},
    {"plant.input_min": -1.5, "plant.input_max": 2.0, "plant.safe_input": 0.25},
    {"plant.delay_steps": 1.5},
    {"plant.offset": 0.2},
    {"plant.C": [[1.0, 0.0]], "plant.sensor_noise_std": 0.02},
    {"run.setpoint": 1.0, "run.schedule": [{"start": 150, "setpoint": -0.5}]},
    {"run.schedule": [{"start": 250, "setpoint": 1.0, "ramp_steps": 60}]},
    {"cost.soft_max": 0.4, "plant.state_max": 50.0},
    {"cost.max_move": 0.3},
    {"plant.changes": [{"start": 280, "offset": 1.0}]},  # whose first reading is set aside
    {"plant.changes": [{"start": 220, "B": [[0.0], [0.0]]}]},  # a dead actuator
    {"plant.dead_zone": 0.05, "plant.sensor_resolution": 0.05},
    {"plant.slew_limit": 40.0},
    {"plant.state_min": -2.5, "plant.state_max": 2.5},
    {"run.profile": "profile.csv"},
    {"channel.trace": "losses.csv"},
]  # fmt: skip
FILES = {
    "profile.csv": "tick,x0\n0,0\n160,0\n240,1\n300,1\n300,-0.5\n",
    "losses.csv": "delivered\n" + "\n".join("1111011100011111110"),
}
SIMULATION_KEYS = {
    "plant.delay_steps",
    "plant.offset",
    "plant.C",
    "plant.changes",
    "plant.dead_zone",
}
DRAWS = len(FEATURES) * (10 if os.environ.get("LOSSYLOOP_SOAK") else 1)


class BadSensors:
    """A plant class with wild readings, alone and in pairs, and gaps in one sensor or in both."""

    def __init__(self, A, seed):
        self.A, self.random = A, np.random.default_rng(seed)
        self.x, self.tick = np.zeros(2), 0
        self.wild, self.pair, self.gap, self.blackout = self.random.integers(60, 380, 4)

    def read(self):
        if 0 <= self.tick - self.blackout < 12:
            return None
        wild = self.tick in (self.wild, self.pair, self.pair + 1)
        return [self.x[0] + 2.0 * wild, np.nan if 0 <= self.tick - self.gap < 5 else self.x[1]]

    def write(self, u):
        self.x = self.A @ self.x + np.array([0.4, 1.0]) * u[0] + self.random.normal(0, 0.1, 2)
        self.tick += 1


def draw(seed):
    """A scenario, and its plant class if it has one. Each feature comes up in turn."""
    chance = random.Random(seed)
    A = np.random.default_rng(seed).standard_normal((2, 2))
    A *= chance.uniform(0.5, 1.05) / abs(np.linalg.eigvals(A)).max()
    changes = {}
    for feature in *chance.sample(FEATURES, chance.randint(0, 6)), FEATURES[seed % len(FEATURES)]:
        changes |= feature
    if "run.profile" in changes:
        changes.pop("run.schedule", None)
    learner = chance.choice([*NAMES, *["auto"] * 6])
    start = "pid" if learner == "pid" else chance.choice(["pid", "gain", "nothing"])
    if start == "pid":
        changes["controller.pid"] = [{"kp": 0.05, "ki": 0.2, "kd": 0.0001}]
        changes.pop("controller.warmup_steps", None)
    elif start == "gain":
        changes["controller.initial_gain"] = np.zeros((1, 1 if "plant.C" in changes else 2))
    plant, rig = {"A": A, "B": [[0.4], [1.0]], "noise_std": 0.1}, None
    if learner != "oracle" and SIMULATION_KEYS.isdisjoint(changes) and chance.random() < 0.5:
        plant, rig = {}, partial(BadSensors, A)
    tables = {
        "plant": plant | {"period_s": 0.01},
        "cost": {"Q": [1.0, 1.0], "R": [1.0]} if rig else {},
        "run": {"steps": 400, "seed": seed},
    }
    return load_scenario(tables).replace(changes | {"controller.learner": learner}), rig


def comparable(summary):
    return json.loads(to_json(summary)) | dict.fromkeys(TIMING)


def run_here(scenario, folder, **options):
    loop = LocalLoop(scenario, folder, **options)
    loop.advance(scenario.steps)
    return comparable(loop.finish())


def run_on_every_path(scenario, folder, **options):
    """In one process, whose fast paths differ with a record and without, and in three."""
    one, three = folder / "one", folder / "three"
    summary = run_here(scenario, one, **options)
    assert run_here(scenario, None, **options) == summary
    assert comparable(run_in_processes(scenario, three, "r", lambda _: None, **options)) == summary
    assert_same_run(one, three)
    assert replay(one).identical
    applied, limits = open_run(one).plant.read()["applied"], scenario.plant.actuation
    assert ((limits.input_min <= applied) & (applied <= limits.input_max)).all()
    return summary


@pytest.mark.processes
@pytest.mark.parametrize("seed", range(DRAWS))
def test_any_mix_of_features_runs_alike_on_every_path_and_replays(seed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    scenario, rig = draw(seed)
    if scenario.controller.learner_name == "oracle":
        model = scenario.plant.model
        if not (model.is_ideal or (model.is_linear and not scenario.setpoints.scale)):
            with pytest.raises(InputError, match="oracle needs"):
                LocalLoop(scenario)
            return
    summary = run_on_every_path(scenario, tmp_path, rig=rig)
    if summary["status"] == "completed" and seed % 3:
        resumed = scenario.override(
            steps=100, freeze=seed % 3 == 1 and summary["mode"] == "learned"
        )
        saved = load_checkpoint(tmp_path / "three")
        run_on_every_path(resumed, tmp_path / "resumed", rig=rig, saved=saved)


@pytest.mark.processes
def test_a_controller_that_gives_up_leaves_one_record_on_every_path(tmp_path):
    dead = {
        "plant": {"A": 0.5, "B": 0.0, "period_s": 1.0},
        "controller": {"response_timeout_s": 30},
    }
    assert run_on_every_path(load_scenario(dead), tmp_path)["mode"] == "fault"
