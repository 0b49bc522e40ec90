"""Sensors that glitch, freeze and drop out, and actuators that die."""

import numpy as np
import pytest

import lossyloop
from benchmarks.lab.rigs import RIGS
from tests.rigs.runs import Heater, heating, scenario, trace

PI = {"controller__pid": [{"kp": 10, "ki": 0.2}]}
STARTS = pytest.mark.parametrize("start", [{}, PI], ids=["blind", "from_pid"])


def glitch(at, value):
    return lambda tick, T: value if tick == at else T


@STARTS
@pytest.mark.parametrize("seed", range(3))
def test_one_wild_reading_is_set_aside_counted_and_named(seed, start):
    rig = Heater(seed, glitch(1000, -127))
    summary = lossyloop.simulate(heating(1500, **start), plant=rig, seed=seed)
    assert np.abs(np.subtract(rig.T[900:-1], 50)).max() < 0.3
    assert summary.outliers == 1
    assert "x0 = -127 at tick 1000" in " ".join(summary.notes)


@pytest.mark.parametrize("values", [(85, 85), (85, -127), (60, 85)])
def test_two_wild_readings_in_a_row_are_set_aside_too(values, tmp_path):
    wild = dict(enumerate(values, 1000))
    rig = Heater(0, lambda tick, T: wild.get(tick, T))
    summary = lossyloop.simulate(heating(1500), plant=rig, out=tmp_path / "run")
    assert np.abs(np.subtract(rig.T[900:-1], 50)).max() < 0.3
    assert summary.outliers == 2
    events = lossyloop.open_run(tmp_path / "run").controller.events("outlier")
    assert {event["tick"]: event["value"] for event in events} == wild


@pytest.mark.parametrize("value", [-127, 85])
@pytest.mark.parametrize("ticks", [3, 5])
def test_a_longer_burst_is_acted_on_only_for_as_long_as_it_lasts(ticks, value):
    rig = Heater(0, lambda tick, T: value if 0 <= tick - 500 < ticks else T)
    lossyloop.simulate(heating(700), plant=rig, drop_rate=0)
    assert np.abs(np.subtract(rig.T[400:-1], 50)).max() < 0.3 + ticks * 0.012 * 52  # at a limit


@pytest.mark.parametrize("at", [0, 1, 5, 12, 20, 35])
def test_a_wild_reading_in_the_first_ticks_does_no_harm(at):
    for seed in range(3):
        rig = Heater(seed, glitch(at, 85))
        lossyloop.simulate(heating(500), plant=rig, seed=seed)
        assert max(rig.T) < 52
        assert np.abs(np.subtract(rig.T[200:-1], 50)).max() < 0.3


@pytest.mark.parametrize("seed", range(3))
def test_a_wild_reading_within_the_dead_time_is_not_taken_for_the_response(seed):
    class Glitching(RIGS["oven20"]):
        def read(self):
            return [super().read()[0] + 15 * (len(self.applied) == 30)]

    rig = Glitching(seed)
    lossyloop.simulate(rig.scenario(), plant=rig, seed=seed, steps=800)
    assert np.max(rig.outputs) < 125
    assert np.abs(np.subtract(rig.outputs[500:], 120)).max() < 1


def test_a_real_jump_is_followed_within_a_few_ticks():
    rig = Heater(sense=lambda tick, T: T - 5 * (tick >= 1000))
    summary = lossyloop.simulate(heating(1200), plant=rig, drop_rate=0)
    assert rig.u[1002] > rig.u[999] + 20
    assert np.mean(rig.T[-50:]) == pytest.approx(55, abs=0.2)
    assert (summary.status, summary.outliers) == ("completed", 0)


def frozen_from(at):
    last = []

    def sense(tick, T):
        last[:] = last if tick > at else [T]
        return last[0]

    return sense


def loose_from(at, noise):
    def sense(tick, T):
        return T if tick < at else 21 + 29 * 0.9 ** (tick - at) + noise.normal(0, 0.02)

    return sense


@STARTS
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (lambda seed: {"sense": frozen_from(1000)}, "sensor x0 seems to have frozen"),
        (lambda seed: {"sense": loose_from(1000, np.random.default_rng(seed))}, "come loose"),
        (lambda seed: {"drive": lambda tick, u: u * (tick < 1000)}, "actuator u0 may have failed"),
    ],
    ids=["frozen", "loose", "dead"],
)
def test_a_plant_that_stops_responding_trips_before_it_runs_away(fault, words, seed, start):
    rig = Heater(seed, **fault(seed))
    summary = lossyloop.simulate(heating(plant__state_max=70, **start), plant=rig, seed=seed)
    assert (summary.status, summary.mode) == ("tripped", "fault")
    assert words in summary.reason
    assert max(rig.T) < 66
    assert summary.steps < 1200
    assert rig.u[-1] == 0


@pytest.mark.parametrize("name", ["maglev", "ball_beam"])
def test_a_sensor_whose_noise_is_only_one_step_is_seen_to_freeze_on_an_unstable_plant_too(name):
    class Freezing(RIGS[name]):
        def read(self):
            return sense(len(self.applied), super().read())

    sense, rig = frozen_from(600), Freezing(1)
    loops = {"controller": {"pid": rig.pid().loops(1.0)}}
    summary = lossyloop.simulate(rig.scenario() | loops, plant=rig, steps=750)
    assert "seems to have frozen" in summary.reason


def test_a_controller_saved_during_a_response_test_keeps_its_model_and_still_trips(tmp_path):
    def dead_from(at):
        return Heater(drive=lambda tick, u: u * (tick < at))

    lossyloop.simulate(heating(), plant=dead_from(500), out=tmp_path / "whole")
    *_, test, _ = lossyloop.open_run(tmp_path / "whole").controller.events("mode")
    first = lossyloop.simulate(
        heating(test["tick"] + 3), plant=dead_from(500), out=tmp_path / "run"
    )
    assert first.mode == "commissioning"
    later = lossyloop.simulate(heating(300), plant=Heater(), resume=tmp_path / "run", freeze=True)
    assert np.array_equal(later.estimate.model, first.estimate.model)
    later = lossyloop.simulate(heating(300), plant=dead_from(0), resume=tmp_path / "run")
    assert "no longer responds" in later.reason


@pytest.mark.parametrize("seed", range(3, 12))
def test_a_reading_that_is_still_falling_is_not_taken_for_a_response(seed):
    rig = Heater(seed, loose_from(300, np.random.default_rng(seed)))
    assert "come loose" in lossyloop.simulate(heating(600, **PI), plant=rig, seed=seed).reason


@pytest.mark.parametrize("load", [70, 150, 400])
def test_under_a_load_that_is_too_heavy_the_input_goes_to_its_limit_and_stays(load):
    rig = Heater(drive=lambda tick, u: u - load * (tick >= 500))
    lossyloop.simulate(heating(520), plant=rig, drop_rate=0)
    assert rig.u[505:515] == pytest.approx([100] * 10, abs=0.01)


@STARTS
def test_a_heater_with_no_power_trips(start):
    rig = Heater(drive=lambda tick, u: u * (tick >= 1500))
    summary = lossyloop.simulate(heating(3000, **start), plant=rig)
    assert "does not respond" in summary.reason


@STARTS
@pytest.mark.parametrize(
    ("flaw", "setpoint"),
    [
        ({"sense": lambda tick, T: round(T)}, 50.2),  # a quiet, coarse sensor
        ({"drive": lambda tick, u: u - 45 * (tick > 700)}, 50),  # a heavy load
        ({"drive": lambda tick, u: u - 70 * (tick > 700)}, 50),  # one that is too heavy
        ({"stop": 60}, 65),
        ({}, 95),  # out of reach
        ({}, 10),
    ],
    ids=["coarse", "heavy", "too heavy", "stop", "too hot", "too cold"],
)
def test_a_plant_that_only_struggles_is_not_tripped(flaw, setpoint, start):
    later = {"run__schedule": [{"start": 500, "setpoint": setpoint}]}
    for seed in range(2):
        summary = lossyloop.simulate(
            heating(**later, **start), plant=Heater(seed, **flaw), seed=seed
        )
        assert (summary.status, summary.mode) == ("completed", "learned")


def test_stiction_is_not_taken_for_a_frozen_sensor():
    sticky = lossyloop.load_scenario("motor").replace({"plant.parameters": {"friction_volts": 2.5}})
    for seed in range(3):
        assert lossyloop.simulate(sticky, seed=seed).status == "completed"


def test_a_delay_is_learned_through_lost_measurements():
    plant = {"A": 0.9, "B": 1, "delay_steps": 5}
    for seed in range(10):
        run = trace(scenario(plant, steps=1000, channel__measurement_drop_rate=0.3), seed)
        assert np.abs(run.error).max() < 70
        assert run.summary.estimate.delay_steps == [5]


@pytest.mark.parametrize(("loss", "known"), [(0, 25), (0.1, 27), (0.3, 34), (0.5, 51)])
def test_lost_measurements_cost_little_more_than_under_the_known_model(loss, known):
    """`known` is the cost of the Kalman filter and the optimal gain of the true plant."""
    plant = {
        "A": [[1.1, 0.5], [0, 0.95]], "B": [0.125, 0.5], "C": [[1, 0]], "sensor_noise_std": 1,
        "period_s": 1,
    }  # fmt: skip
    rough = {"pid": [{"kp": 0.25, "kd": 0.9, "filter_s": 0.3}]}
    rig = scenario(plant, steps=4000, controller=rough, channel__measurement_drop_rate=loss)
    runs = [trace(rig, seed) for seed in range(5)]
    costs = [np.mean((run.error**2 + run.applied**2)[2000:]) for run in runs]
    assert np.median(costs) < 1.3 * known
    assert (
        max(costs) < 2 * known
    )  # Under feedback, a stable model of lower order fits nearly as well.


def test_one_sensor_of_several_may_drop_out():
    A, B = np.array([[0.9, 0.1], [0.0, 0.8]]), np.eye(2)
    controller = lossyloop.Controller([1, 1], [1, 1], setpoint=[1, 2], on_drop="hold")
    random, x, u = np.random.default_rng(0), np.zeros(2), None
    for tick in range(1000):
        u = controller.step(np.where([tick % 2, False], np.nan, x), u)
        x = A @ x + B @ u + random.normal(0, 0.01, 2)
    assert x == pytest.approx([1, 2], abs=0.06)
    assert pytest.approx(B, abs=0.1) == controller.estimate.B


@pytest.mark.parametrize("late", [12, 60])
def test_each_input_has_its_own_dead_time(late):
    limits = {"input_min": -5, "input_max": 5, "on_drop": "hold"}
    controller = lossyloop.Controller([100, 100], [25, 25], setpoint=[1, 2], **limits)
    random, x, inputs = np.random.default_rng(0), np.zeros(2), [np.zeros(2)] * (late + 1)
    for _ in range(1000):
        inputs.append(controller.step(x, inputs[-1]))
        x = 0.9 * x + [0.2 * inputs[-3][0], 0.1 * inputs[-1 - late][1]] + random.normal(0, 0.01, 2)
    assert controller.estimate.delay_steps == [2, late]
    assert x == pytest.approx([1, 2], abs=0.1)


def test_a_controller_that_is_never_told_the_applied_input_says_so():
    controller = lossyloop.Controller(1, 1)
    for x in np.random.default_rng(0).standard_normal(50):
        controller.step(x)
    assert "cannot learn" in controller.notes[0]
