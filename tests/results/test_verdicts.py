import json
import pickle

import numpy as np
import pytest

from lossyloop import InputError, open_run, replay, simulate
from lossyloop.core.encoding import to_json
from tests.plants import varied

UNSTABLE = {
    "plant": {"A": 1.2, "B": 1.0},
    "channel": {"drop_rate": 0.2},
    "controller": {"learner": "oracle"},
    "run": {"steps": 300},
}
HEATER = {
    "plant": {
        "A": 0.98, "B": 0.012, "offset": 0.42, "noise_std": 0.02, "initial_state": 21,
        "input_min": 0, "input_max": 100, "on_drop": "hold", "period_s": 2,
        "sensors": [{"name": "T", "unit": "°C"}], "actuators": [{"name": "power"}],
    },
    "cost": {"max_error": 1, "max_input": 20},
    "channel": {"drop_rate": 0.2},
    "run": {"steps": 1500, "setpoint": 50, "schedule": [{"start": 1000, "setpoint": 45}]},
}  # fmt: skip


def test_a_good_run_says_the_same_from_memory_and_from_its_record(tmp_path):
    summary = simulate(HEATER, out=tmp_path)
    assert summary.verdict.startswith("The run completed after 3,000 s, holding its setpoint: T is")
    assert (summary.holding_setpoint, summary.mean_square_stable) == (True, True)
    assert (summary.mode, summary.outliers, summary.stability_basis) == ("learned", 0, "true plant")
    assert [(each.start, each.setpoint) for each in summary.responses] == [(0, 50), (1000, 45)]
    assert summary["margins"][0]["phase_deg"] > 30
    stored = json.loads((tmp_path / "summary.json").read_text())
    assert stored["margins"] == [vars(summary.margins[0])]
    assert json.loads(to_json(open_run(tmp_path).summarise())) == stored
    assert json.loads(to_json(pickle.loads(pickle.dumps(summary)))) == stored


def test_a_run_far_from_its_setpoint_says_so_first_and_claims_no_stability(commands):
    tables = varied(HEATER, run={"setpoint": 181.1, "schedule": []})
    result = commands.run("run", commands.scenario(tables), "--in-process", "--no-report")
    first = result.stdout.splitlines()[0]
    assert (
        "not holding its setpoint: T is 100 °C below 181.1 °C; power is at its upper limit" in first
    )
    assert "mean-square stable" not in result.stdout


@pytest.mark.parametrize(("key", "limit"), [("soft_max", 48), ("soft_min", 52)])
def test_a_soft_limit_is_blamed_before_the_link(key, limit):
    tables = varied(HEATER, cost={key: limit}, run={"schedule": []})
    assert simulate(tables).verdict.endswith(f" 50 °C; its soft limit is {limit} °C.")


@pytest.mark.parametrize(
    "faults",
    [
        {"measurement_drop_rate": 0.9},
        {"measurement_drop_rate": 0.05},
        {"delay_ms": 1500},
        {"reorder_rate": 0.1},
        {"fading_ticks": 20},
        {"schedule": [{"start": 290, "measurement_outage": True}]},
    ],
)
def test_faults_that_the_theory_leaves_out_leave_stability_unknown(faults):
    summary = simulate(varied(UNSTABLE, plant={"period_s": 1}, channel=faults))
    assert (summary.mean_square_stable, summary.spectral_radius) == (None, None)


def test_stability_is_judged_under_the_faults_at_the_end(tmp_path):
    def radius(summary, rate):
        closed = 1.2 + summary.gain[0, 0]
        return pytest.approx((1 - rate) * closed**2 + rate * 1.44)

    for spell, rate in ({"start": 295}, 0.9), ({"start": 100, "stop": 105}, 0.2):
        summary = simulate(varied(UNSTABLE, channel={"schedule": [spell | {"drop_rate": 0.9}]}))
        assert summary.spectral_radius == radius(summary, rate)
    simulate(UNSTABLE, out=tmp_path)
    with (tmp_path / "channel.events").open("a") as events:
        events.write('{"event":"adjust","row":598,"tick":299,"drop_rate":0.8}\n')
    summary = open_run(tmp_path).summarise()
    assert (summary.mean_square_stable, summary.spectral_radius) == (False, radius(summary, 0.8))
    assert "a drop rate of 0.8 is past this plant's limit of 0.694444" in summary.verdict


def test_a_dead_time_that_the_law_knows_nothing_of_counts():
    plant, fixed = {"A": 0.9, "delay_steps": 3}, {"learner": "fixed", "initial_gain": -0.45}
    summary = simulate(varied(UNSTABLE, plant=plant, controller=fixed), steps=20, drop_rate=0)
    poles = np.roots([1, -0.9, 0, 0, 0.45])
    assert summary.spectral_radius == pytest.approx(np.abs(poles).max() ** 2)


@pytest.mark.parametrize(
    ("channel", "why"),
    [
        ({"drop_rate": 0.98}, "a drop rate of 0.98 is past this plant's limit of 0.694444"),
        ({"mean_burst_length": 200}, "length of 200 is past this plant's limit of 3.27273"),
        (
            {"measurement_drop_rate": 0.95},
            "measurements were lost, past this plant's limit of 69.4 %",
        ),
    ],
)
def test_a_divergence_names_its_cause(channel, why):
    summary = simulate(varied(UNSTABLE, channel=channel), steps=20_000)
    assert summary.verdict.startswith("The run diverged after")
    assert why in summary.verdict
    assert not summary.mean_square_stable


def test_a_claim_made_on_the_estimate_says_so():
    summary = simulate("tclab-model")
    assert (summary.mean_square_stable, summary.stability_basis) == (True, "estimate")
    assert "mean-square stable on the estimate" in summary._repr_html_()


def test_a_damaged_record_passes_for_no_whole_one(tmp_path):
    simulate(UNSTABLE, out=tmp_path)
    run = open_run(tmp_path)
    kept = run.plant.start + 200 * run.plant.dtype.itemsize + 20
    run.plant.ticks_path.write_bytes(run.plant.ticks_path.read_bytes()[:kept] + bytes(4096))
    summary = open_run(tmp_path).summarise()
    assert (summary.steps, summary.reason) == (200, "the plant's record stops short")
    run.controller.ticks_path.unlink()
    with pytest.raises(InputError, match="no command to compare"):
        replay(tmp_path)
