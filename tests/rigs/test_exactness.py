"""One seed gives one run on every path, and a saved controller carries all that was learned."""

from concurrent.futures import Future

import numpy as np
import pytest

import lossyloop
from tests.rigs.runs import CART, scenario, trace

FLAWED = CART | {
    "C": [[1.0, 0.0]], "delay_steps": 1.5, "offset": [0.0, 0.1], "sensor_noise_std": 0.05,
    "on_drop": "hold", "input_min": -8.0, "input_max": 8.0, "noise_std": 0.02,
    "changes": [{"start": 400, "B": [[0.06], [0.25]]}],
}  # fmt: skip


def flawed(**changes):
    steps = [{"start": 150, "setpoint": 5.0}, {"start": 420, "setpoint": -5.0}]
    return scenario(FLAWED, 0.0, 600, run__schedule=steps, **changes)


def test_the_batch_the_messages_and_three_processes_agree_and_replay(commands, tmp_path):
    batch, messages = trace(flawed()), trace(flawed(), batch=False)
    assert batch.controller.layout.history
    assert [mode for _, mode in batch.modes][:3] == ["commissioning", "baseline", "learned"]
    assert np.array_equal(batch.applied, messages.applied)
    summary = commands.json(
        "run", commands.scenario(flawed().source), "--out", "run", "--no-report"
    )
    assert np.array_equal(
        lossyloop.open_run(tmp_path / "run").plant.read()["applied"], batch.applied
    )
    assert summary["notes"] == batch.summary.notes
    assert lossyloop.replay(tmp_path / "run").identical


def test_a_real_time_run_replays(commands, tmp_path):
    tables = flawed(run__rate_hz=400, plant__A=[[0.9, 0.5], [0.0, 0.8]]).source
    commands.json("run", commands.scenario(tables), "--out", "run", "--no-report")
    # How far it learns in real time depends on the machine's load, but some plans take effect.
    assert lossyloop.open_run(tmp_path / "run").controller.read()["plans"][-1] > 1
    assert lossyloop.replay(tmp_path / "run").identical


def test_a_fit_that_comes_late_is_given_the_ticks_that_it_missed():
    controller, random, waiting = (
        lossyloop.Controller(1, 1, setpoint=3),
        np.random.default_rng(0),
        [],
    )

    def submit(work, task):
        waiting.append((Future(), work(task)))
        return waiting[-1][0]

    controller.submit, x, inputs = submit, 0.0, [np.zeros(1)] * 2
    for k in range(600):
        inputs.append(controller.step(x, inputs[-1]))
        x = 0.9 * x + 0.5 * inputs[-2][0] + random.normal(0, 0.05)
        if k % 7 == 0 and waiting:
            Future.set_result(*waiting.pop())
    assert controller.layout[2:4] == (0, 1)
    assert controller.mode == "learned"
    assert x == pytest.approx(3, abs=0.3)


def test_a_resumed_controller_has_its_layout_its_offset_and_its_gain(tmp_path):
    steady = flawed(plant__changes=None, run__setpoint=1.0)
    first = lossyloop.simulate(steady, out=tmp_path / "run")
    saved = tmp_path / "run"
    again = lossyloop.simulate(steady, resume=saved, steps=1)
    assert np.array_equal(again.estimate.model, first.estimate.model)
    assert again.estimate.offset == pytest.approx(first.estimate.offset)
    resumed = lossyloop.simulate(steady, resume=saved)
    assert resumed.estimate.layout >= first.estimate.layout
    assert resumed.mean_cost < first.mean_cost


@pytest.mark.parametrize(
    "damage",
    [
        {"layout": [2, 1, 0, 0, True]},
        {"layout": [1, 1, 10**9, 0, True]},
        {"layout": "big"},
        {"factor": [[1.0]]},
        {"factor": None},
        {"point": [np.nan]},
        {"gain": [[1.0], [1.0, 2.0]]},
        {"load": [1.0, 2.0]},
        {"mode": "asleep"},
        {"samples": -1},
        {"drops": 1e9},
    ],
)
def test_a_damaged_state_is_refused(damage):
    state = trace(flawed(run__steps=100, run__setpoint=1.0)).controller.state()
    lossyloop.Controller(1, 1, on_drop="hold").restore(state)
    with pytest.raises(lossyloop.InputError, match="saved controller"):
        lossyloop.Controller(1, 1, on_drop="hold").restore(state | damage)
