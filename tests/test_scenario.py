import math
import re

import numpy as np
import pytest

from lossyloop import InputError, load_scenario, open_run, scenarios, simulate
from lossyloop.core.encoding import to_json, to_toml
from tests.plants import DOUBLE_INTEGRATOR, varied


def scores(summary):
    return to_json([summary.mean_cost, summary.delivered, summary.gain])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"plant": {"A": [[1.0, 0.5]]}}, "plant.A: expected a square matrix, got 1×2"),
        ({"plant": {"A": [[1.0, 0.5], [0.0]]}}, "plant.A: expected rows of equal length"),
        ({"plant": {"A": [[1, math.nan], [0, 1]]}}, "plant.A: expected finite numbers"),
        ({"plant": {"A": "identity"}}, "plant.A: expected real numbers"),
        ({"plant": {"B": [[1], [2], [3]]}}, "plant.B: expected a 2×1 matrix, got 3×1"),
        ({"plant": {"B": None}}, "plant.B: expected a matrix, but it is missing"),
        ({"plant": {"noise_std": -1}}, "plant.noise_std: expected no negative number"),
        ({"plant": {"on_drop": "keep"}}, "plant.on_drop: 'keep' is unknown"),
        ({"plant": {"input_min": 1, "input_max": -1}}, "plant.input_min: expected less than"),
        ({"plant": {"input_max": 1, "safe_input": 2}}, "plant.safe_input: expected a value from"),
        ({"plant": {"port": "COM3"}}, "must state its input_min, input_max, safe_input, state_min"),
        ({"cost": {"R": 0}}, "cost.R: expected a positive definite matrix"),
        ({"cost": {"Q": [[1, 2], [2, 1]]}}, "cost.Q: expected a positive semi-definite matrix"),
        ({"cost": {"Q": [[1, 1], [0, 1]]}}, "cost.Q: expected a symmetric matrix"),
        ({"cost": {"Q": [1, 2, 3]}}, "cost.Q: expected a number or a list of 2"),
        ({"cost": {"max_error": 1}}, "cost.max_error: it takes the place of Q"),
        ({"channel": {"drop_rate": 20}}, "channel.drop_rate: expected a probability from 0 to 1, got 20 (for 20 %, write 0.2)"),
        ({"channel": {"drop_rate": True}}, "channel.drop_rate: expected real numbers"),
        ({"channel": {"droprate": 0.1}}, "channel.droprate: unknown key; did you mean drop_rate?"),
        ({"channel": {"drop_rate": 0.9, "mean_burst_length": 2}}, "mean_burst_length: expected at least 9"),
        ({"channel": {"mean_burst_length": 0.5}}, "channel.mean_burst_length: expected a number of at least 1"),
        ({"channel": {"delay_ms": -1}}, "channel.delay_ms: expected a number of at least 0"),
        ({"channel": {"delay_ms": 5000}}, "channel.delay_ms: expected a delay of at most 100 ticks"),
        ({"channel": {"delay_ms": 5}, "plant": {"period_s": None}}, "needs the length of a tick"),
        ({"channel": {"trace": "absent.csv"}}, "channel.trace: there is no file"),
        ({"channel": {"schedule": [{"start": 0, "stop": 9}, {"start": 5}]}}, "schedule[0] and channel.schedule[1] overlap"),
        ({"channel": {"schedule": [{"start": 3, "drop_rate": 2}]}}, "channel.schedule[0].drop_rate: expected a probability"),
        ({"controller": {"initial_gain": [[1, 2, 3]]}}, "controller.initial_gain: expected a 1×2 matrix, got 1×3"),
        ({"controller": {"learner": "tdse"}}, "controller.learner: 'tdse' is unknown; did you mean tsde?"),
        ({"controller": {"learner": "mine.py:Mine"}}, "controller.learner: 'mine.py:Mine' is unknown"),
        ({"controller": {"prior": {"A_min": 2, "A_max": 1}}}, "controller.prior.A_min: expected no entry above"),
        ({"run": {"steps": 0}}, "run.steps: expected a whole number from 1"),
        ({"run": {"seed": 1.5}}, "run.seed: expected a whole number"),
        ({"run": {"rate_hz": 50}}, "plant.period_s: expected 1 / run.rate_hz = 0.02"),
        ({"costs": {}}, "costs: unknown key; did you mean cost?"),
    ],
)  # fmt: skip
def test_bad_input_names_the_key_and_what_was_expected(changes, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load_scenario(varied(**changes))


def test_short_forms_mean_what_the_manual_says():
    scenario = load_scenario(varied(plant={"B": [0.125, 0.5]}, cost={"Q": [1, 2], "R": 3}))
    assert scenario.plant.model.B.tolist() == [[0.125], [0.5]]
    assert (scenario.Q.tolist(), scenario.R.tolist()) == ([[1, 0], [0, 2]], [[3]])


def test_weights_can_be_given_as_largest_acceptable_values():
    cost = {"Q": None, "R": None, "max_error": [0.5, math.inf], "max_input": 10}
    scenario = load_scenario(varied(cost=cost))
    assert (scenario.Q.tolist(), scenario.R.tolist()) == ([[4, 0], [0, 0]], [[0.01]])


def test_a_file_saved_by_a_windows_editor_reads_the_same(tmp_path):
    path = tmp_path / "rig.toml"
    path.write_text(to_toml(DOUBLE_INTEGRATOR), encoding="utf-8-sig", newline="\r\n")
    assert scores(simulate(path)) == scores(simulate(DOUBLE_INTEGRATOR))


@pytest.mark.parametrize(
    ("content", "message"),
    [("[plant]".encode("utf-16"), "not in UTF-8"), (b"[plant]\nA = 1,2", "not valid TOML.*line 2")],
)
def test_an_unreadable_file_gets_a_message(tmp_path, content, message):
    (tmp_path / "rig.toml").write_bytes(content)
    with pytest.raises(InputError, match=message):
        load_scenario(tmp_path / "rig.toml")


def test_the_drop_rate_option_reaches_the_learner_only_where_it_is_told_one():
    assert load_scenario("uav").override(drop_rate=0.3).controller.drop_rate == 0.3
    assert load_scenario("demo").override(drop_rate=0.3).controller.drop_rate is None


@pytest.mark.parametrize("name", scenarios.NAMES)
def test_every_built_in_scenario_loads(name):
    assert load_scenario(name).name == name


def test_a_runs_stored_scenario_repeats_the_run_without_its_files(tmp_path):
    (trace := tmp_path / "link.csv").write_text("delivered\n1\n0\n1\n")
    scenario = varied(plant={"A": np.array([[1, 0.5], [0, 1]])}, channel={"trace": str(trace)})
    first = simulate(scenario, out=tmp_path / "run", seed=9)
    trace.unlink()
    assert scores(simulate(open_run(tmp_path / "run").scenario)) == scores(first)
