"""Starting from nothing, and carrying on after a restart."""

import numpy as np
import pytest

import lossyloop
from benchmarks.lab.rigs import RIGS
from benchmarks.lab.trial import trial
from lossyloop.controller.learners import NAMES, built_in
from tests.rigs.runs import CART, Heater, heating, scenario, trace

SUPERVISED = [name for name in NAMES if built_in(name).SUPERVISED]
DELAYED = {"A": 0.9, "B": 1, "noise_std": 0.01, "delay_steps": 3, "on_drop": "hold"}


def stable_plant(seed):
    """With any gain from 1e-4 to 1e4, up to ten ticks of delay, offsets and hidden states."""
    random = np.random.default_rng(seed)
    n, gain = random.integers(1, 4), 10 ** random.uniform(-4, 4)
    lags = np.diag(random.uniform(0.5, 1, n)) + 0.2 * np.eye(n, k=1)
    A = random.standard_normal((n, n)) if random.random() < 0.5 else lags
    A *= random.uniform(0.5, 0.97) / np.abs(np.linalg.eigvals(A)).max()
    B, C = random.standard_normal((n, 1)), np.eye(1, n)
    response = [(C @ np.linalg.matrix_power(A, k) @ B).item() for k in range(400)]
    B *= gain * random.choice([-1, 1]) / np.abs(response).sum()
    reachable = abs(sum(response)) > 0.3 * np.abs(response).sum()
    plant = {
        "A": A, "B": B, "C": C, "noise_std": 10 ** random.uniform(-2.5, -0.5), "on_drop": "hold",
        "delay_steps": int(random.integers(11)), "sensor_noise_std": random.choice([0, 0, 0.03]),
        "offset": 0.2 * random.standard_normal(n) * (random.random() < 0.6),
    }  # fmt: skip
    return plant, 3.0 if reachable and random.random() < 0.8 else None


@pytest.mark.parametrize("seed", range(60))
def test_any_stable_plant_ends_under_control_and_is_never_thrown_about(seed):
    (plant, setpoint), learner = stable_plant(seed), SUPERVISED[seed % len(SUPERVISED)]
    free = trace(scenario(plant, controller={"learner": "fixed", "adapt": False}), seed).error
    run = trace(scenario(plant, setpoint, 2500, controller={"learner": learner}), seed)
    assert (run.summary.status, run.summary.mode) == ("completed", "learned")
    assert np.abs(run.error + (setpoint or 0)).max() < 10 * max(np.abs(free).max(), setpoint or 0)
    assert np.sqrt(np.mean(run.error[-400:] ** 2)) < 0.05 + 2 * free[500:].std()


def test_a_huge_gain_stays_within_ten_times_the_uncontrolled_peak():
    plant = scenario({"A": 0.9, "B": 1000}, steps=300)
    assert max(np.abs(trace(plant, seed).error).max() for seed in range(40)) < 70


@pytest.mark.parametrize("learner", ["auto", "ce", type("Mine", (built_in("auto"),), {})])
def test_a_delay_is_as_safe_under_any_supervised_learner(learner):
    for seed in range(5):
        controller, random = lossyloop.Controller(1, 1, learner, seed), np.random.default_rng(seed)
        x, inputs, peak = 0.0, [np.zeros(1)] * 4, 0.0
        for _ in range(500):
            inputs.append(controller.step(x, inputs[-1]) * (random.random() > 0.2))
            x = 0.9 * x + 0.5 * inputs[-4][0] + random.standard_normal()
            peak = max(peak, abs(x))
        assert peak < 40
        assert controller.estimate.delay_steps == [3]


@pytest.mark.parametrize("steps", [3, 30, 50, 70, 300])
def test_a_run_resumed_in_any_mode_carries_on_in_it_and_is_as_safe(steps, tmp_path):
    first = lossyloop.simulate(scenario(DELAYED, 1.0, steps), out=tmp_path / "run")
    saved = lossyloop.controller.runtime.checkpoint.load_checkpoint(tmp_path / "run")
    run = trace(scenario(DELAYED, 1.0, 800), saved=saved)
    assert run.modes[0][1] == first.mode
    assert np.abs(run.error + 1).max() < 1.3
    assert np.abs(run.error[-200:]).max() < 0.15


@pytest.mark.parametrize("seed", [1, 2, 4])
def test_two_heaters_sampled_fast_are_both_held(seed):
    plant = {
        "rig": "tclab", "parameters": {"heaters": 2}, "period_s": 1, "on_drop": "hold",
        "input_min": 0, "input_max": 100,
    }  # fmt: skip
    run = trace(scenario(plant, [43, 37], cost={"max_error": 1, "max_input": 30}), seed)
    assert run.error.max() < 2.5
    assert np.abs(run.error[-500:]).max() < 1
    assert not run.says("unreachable")


class Stop:
    """x⁺ = max(stop, a x + b u + c), from the stop."""

    def __init__(self, stop, a, b, c):
        self.x, self._step = [stop], lambda x, u: max(stop, a * x + b * u + c)

    def read(self):
        return self.x[-1:]

    def write(self, u):
        self.x.append(self._step(self.x[-1], u[0]))


@pytest.mark.parametrize(
    ("dynamics", "limits", "setpoint"),
    [((-40, 0.95, 0.3, -4), (-24, 24), 0.0), ((0, 1, 0.004, -0.16), (0, 100), 30.0)],
)
def test_a_plant_on_a_stop_is_lifted_off_it(dynamics, limits, setpoint):
    plant = {"input_min": limits[0], "input_max": limits[1], "on_drop": "hold"}
    for seed in range(3):
        rig = Stop(*dynamics)
        lossyloop.simulate(scenario(plant, setpoint, 3000), plant=rig, seed=seed)
        assert rig.x[-200:-1] == pytest.approx([setpoint] * 199, abs=0.3)


def test_lost_commands_say_nothing_about_the_plant():
    outage = [{"start": 300, "stop": 1000, "drop_rate": 1.0}]
    changes = {"run.schedule": None, "run.steps": 1500, "channel.schedule": outage}
    for seed in range(3):
        run = trace(lossyloop.load_scenario("motor").replace(changes), seed)
        assert np.abs(run.error[1000:]).max() < np.abs(run.error[300:1000]).max() + 30
        assert run.modes[-1][0] < 300
    changes["channel.schedule"], changes["run.setpoint"] = [outage[0] | {"start": 0}], 0.0
    assert np.abs(trace(lossyloop.load_scenario("motor").replace(changes)).error).max() < 300


def test_a_resumed_controller_finds_its_drive_reversed(tmp_path):
    lossyloop.simulate(heating(500), plant=Heater(), out=tmp_path / "run")
    rig = Heater(drive=lambda tick, u: -u)
    summary = lossyloop.simulate(heating(2000, 5.0), plant=rig, resume=tmp_path / "run")
    assert summary.status == "completed"
    assert rig.T[-100:] == pytest.approx([5] * 100, abs=0.5)


@pytest.mark.parametrize("seed", range(3))
def test_an_oven_with_200_ticks_of_dead_time_is_controlled(seed):
    scores = trial(type("Slow", (RIGS["oven"],), {"lags": 200, "steps": 8000}), "blind", seed).score
    assert not scores.tripped
    assert scores.peak_start < 30
    assert scores.steady < 1


def test_a_plant_sampled_a_hundred_times_too_fast_is_learned_as_well():
    def errors(period_s):
        ticks, limits = round(1000 / period_s), {"input_min": 0, "input_max": 100}
        plant = {"rig": "tclab", "period_s": period_s, "on_drop": "hold", **limits}
        step = [{"start": ticks, "setpoint": 40}]
        cost = {"max_error": 1, "max_input": 20}
        error = trace(scenario(plant, 50, 2 * ticks, cost=cost, run__schedule=step)).error
        return np.abs(error[:ticks]).mean(), np.abs(error[ticks:]).mean()

    assert (np.divide(errors(0.05), errors(5)) < 1.1).all()


def test_a_sensor_that_is_loose_from_the_start_trips_in_time_and_within_the_bound():
    noise = np.random.default_rng(1)
    rig = Heater(sense=lambda tick, T: noise.normal(21, 0.02))
    bounds = {"controller": {"max_test_input": 30, "response_timeout_s": 300}}
    summary = lossyloop.simulate(heating(**bounds), plant=rig)
    assert (summary.status, summary.mode) == ("tripped", "fault")
    assert "does not respond" in summary.reason
    assert summary.delivered == pytest.approx(300, abs=1)
    assert max(rig.u) == 30
    assert rig.u[-1] == 0


def test_the_bounds_of_the_search_are_printed_first(commands):
    plant = DELAYED | {"input_min": -5, "input_max": 5, "period_s": 0.5}
    tables = scenario(plant, 1.0, 10, controller__max_test_input=2).source
    printed = commands.run("run", commands.scenario(tables), "--in-process", "--no-report").stderr
    assert "u0 from -2 to 2" in printed
    assert "500 s" in printed


def test_a_model_that_stands_still_is_seldom_planned_on_again():
    run = trace(lossyloop.load_scenario("tclab-model").replace({"run.steps": 3000}))
    assert run.summary.mode == "learned"
    assert run.controller.plans < 200


def test_a_plant_that_falls_too_fast_ends_with_advice():
    summary = trial(RIGS["maglev"], "blind", 0).summary
    assert summary.status == "tripped"
    assert "[[controller.pid]]" in summary.reason


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"plant__period_s": 10}, "period of 1 s"),
        ({"plant__sensors": [{"name": "T", "unit": "°F"}]}, "T in units of °C"),
    ],
)
def test_a_controller_saved_at_another_period_or_in_other_units_is_refused(change, words, tmp_path):
    celsius = {"plant__sensors": [{"name": "T", "unit": "°C"}]}
    lossyloop.simulate(heating(50, **celsius), plant=Heater(), out=tmp_path / "run")
    with pytest.raises(lossyloop.InputError, match=words):
        lossyloop.simulate(heating(**celsius | change), plant=Heater(), resume=tmp_path / "run")


def test_a_frozen_controller_learns_nothing_but_follows_setpoints_and_loads(tmp_path):
    first = lossyloop.simulate(heating(500), plant=Heater(), out=tmp_path / "run")
    rig = Heater(1, drive=lambda tick, u: u - 10 * (tick > 400))
    frozen = lossyloop.simulate(
        heating(1000, 45), plant=rig, resume=tmp_path / "run", freeze=True, out=tmp_path / "frozen"
    )
    assert np.array_equal(frozen.estimate.model, first.estimate.model)
    assert frozen.gain == pytest.approx(first.gain)
    assert np.mean(rig.T[-200:]) == pytest.approx(45, abs=0.05)
    assert lossyloop.replay(tmp_path / "frozen").identical


def test_only_a_learned_law_can_be_frozen(tmp_path):
    with pytest.raises(lossyloop.InputError, match="--resume"):
        lossyloop.simulate(heating(), plant=Heater(), freeze=True)
    lossyloop.simulate(heating(3), plant=Heater(), out=tmp_path / "run")
    with pytest.raises(lossyloop.InputError, match="no law yet"):
        lossyloop.simulate(heating(), plant=Heater(), resume=tmp_path / "run", freeze=True)


@pytest.mark.parametrize("loops", [{}, {"controller__pid": [{"kp": 1, "ki": 0.02}]}])
def test_a_frozen_law_that_does_worse_gives_way_to_the_pid_or_trips(loops, tmp_path):
    lossyloop.simulate(heating(500), plant=Heater(), out=tmp_path / "run")
    rig = Heater(1, sense=lambda tick, T: rig.T[-15] if tick > 300 else T)  # a dead time appears
    summary = lossyloop.simulate(
        heating(3000, **loops), plant=rig, resume=tmp_path / "run", freeze=True
    )
    assert summary.mode == ("baseline" if loops else "fault")
    if loops:
        assert np.mean(rig.T[-200:]) == pytest.approx(50, abs=0.2)
    else:
        assert "without --freeze" in str(summary)


@pytest.mark.parametrize("off", [{"controller__adapt": False}, {"controller__warmup_steps": 9}])
def test_pid_loops_are_refused_where_nothing_would_run_them(off):
    loops = {"controller__pid": [{"kp": 1}], "controller__learner": "tsde"}
    with pytest.raises(lossyloop.InputError, match=r"pid.*supervisor"):
        lossyloop.load_scenario(heating(**loops | off))


@pytest.mark.parametrize("A", [1.2, -1.2, [[0.55, 0.95], [-0.95, 0.55]]])
def test_an_unstable_plant_is_caught_early_even_if_it_oscillates(A):
    plant = scenario({"A": A, "B": 1 if np.ndim(A) == 0 else [0, 1]}, steps=200)
    runs = [trace(plant, seed) for seed in range(15)]
    assert all(run.summary.status == "completed" for run in runs)
    assert np.median([np.abs(run.error).max() for run in runs]) < 100


@pytest.mark.parametrize(
    "plant",
    [
        CART | {"delay_steps": 2},
        CART | {"C": [[1, 0]], "sensor_noise_std": 0.05},
        {"A": 1.1, "B": 1, "noise_std": 0.1, "delay_steps": 2},
    ],
    ids=["late cart", "hidden speed", "late and unstable"],
)
def test_a_plant_that_is_chased_is_not_thrown_by_a_model_of_the_wrong_form(plant):
    peaks = [np.abs(trace(scenario(plant, steps=200), seed).error).max() for seed in range(12)]
    assert np.median(peaks) < 60
    assert max(peaks) < 5000


@pytest.mark.parametrize("seed", range(8))
def test_a_plant_that_first_goes_the_wrong_way_is_not_left_there(seed):
    """2.4 (1 − 12 s) / (1 + 23 s)(1 + 18 s), whose noise hides the turn from the first models."""
    plant = {
        "A": [[-41 / 414, -1 / 414], [1, 0]], "B": [1, 0], "C": [[-28.8 / 414, 2.4 / 414]],
        "continuous": True, "period_s": 1, "delay_steps": 1, "noise_std": 0,
        "sensor_noise_std": 0.022, "on_drop": "hold", "input_min": -1, "input_max": 1,
    }  # fmt: skip
    run = trace(scenario(plant, 1.0, 500, cost={"max_error": 0.1, "max_input": 0.22}), seed)
    assert np.abs(run.error[-50:]).mean() < 0.05
