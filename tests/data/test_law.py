"""The exported law, compiled, against its equations in double precision and on true plants."""

import subprocess
from collections import deque

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lossyloop
from benchmarks.lab.compiled import CompiledLaw, compare
from benchmarks.lab.rigs import RIGS
from lossyloop.core.errors import InputError
from lossyloop.core.layout import Layout
from lossyloop.data.export.header import header_text
from tests.laws import HEATER, random_law
from tests.plants import varied

PAST_LIMIT, NO_READING, NO_RESPONSE, NOT_FINITE = 1, 2, 3, 4


def exported(folder, scenario):
    lossyloop.simulate(scenario, out=folder / "run")
    lossyloop.learned_model(folder / "run").write_header(folder / "rig.h")
    return CompiledLaw(folder)


@pytest.fixture(scope="module")
def compiled_heater(tmp_path_factory):
    return exported(tmp_path_factory.mktemp("heater"), HEATER)


@pytest.fixture
def law(compiled_heater):
    compiled_heater.reset()
    return compiled_heater


def heat(law, ticks, setpoint=50.0, start=21.0, load=0.0, power=1.0, sense=lambda y, tick: y):
    """The true temperatures and inputs of the heater under the law."""
    T, rows, random = start, [], np.random.default_rng(0)
    for tick in range(ticks):
        (u,) = law([sense(T, tick)], [setpoint])
        rows.append((T, u))
        T = 0.98 * T + 0.012 * (power * u - load) + 0.42 + 0.02 * random.standard_normal()
    return np.transpose(rows)


@pytest.mark.parametrize(
    "layout", [Layout(1, 1), Layout(2, 1, 3, 2), Layout(3, 2, 1, 4), Layout(1, 1, 1, 200)], ids=str
)
def test_the_c_follows_the_equations(tmp_path, layout):
    frozen, random = random_law(layout), np.random.default_rng(1)
    (tmp_path / "rig.h").write_text(text := header_text(frozen, "rig.h"))
    compiled, law, n = CompiledLaw(tmp_path), frozen.linear, layout.outputs
    assert text.count("x[") < 4 * law.K.size + 8 * law.L.size + 40  # A is not written out
    x = None
    for y, r in 0.1 * random.standard_normal((300, 2, n)):
        if x is None:
            x = np.append((layout.steady() @ np.append(y, -frozen.u))[: layout.states], [0] * n)
        x = x + law.L @ (y - law.C @ x)
        u = law.K @ x + law.F @ r
        assert_allclose(compiled(frozen.y + y, frozen.setpoint + r), frozen.u + u, atol=1e-5)
        x = law.A @ x + law.B @ u


@pytest.mark.parametrize("setpoint", [35.0, 50.0, 60.0])
def test_any_setpoint_is_held_under_load_and_saturation_winds_nothing_up(law, setpoint):
    T, u = heat(law, 2000, setpoint, load=15)
    assert T[-1000:].mean() == pytest.approx(setpoint, abs=0.02)
    assert T.max() < setpoint + 1
    assert (law.fault, u.min() >= 0, u.max()) == (0, True, 100)


@pytest.mark.parametrize("rig", ["oven", "maglev"])
def test_the_c_tracks_as_the_frozen_controller_does_on_the_lab_trial(rig):
    ours, frozen = compare(RIGS[rig], seed=0)
    assert ours.iae_track < 1.1 * frozen.iae_track
    assert ours.steady < frozen.steady + 0.05  # % of a step


def test_a_plain_gain_that_made_up_for_drops_holds_its_setpoint_without_them(tmp_path):
    scenario = {
        "plant": {"A": 0.9, "B": 0.5, "offset": 2.0, "noise_std": 0.01},
        "channel": {"drop_rate": 0.4},
        "controller": {"learner": "ce", "warmup_steps": 20},
        "run": {"setpoint": 30.0},
    }
    law, x = exported(tmp_path, scenario), 0.0
    for _ in range(1000):
        x = 0.9 * x + 0.5 * law([x], [-12.0])[0] + 5.0
    assert x == pytest.approx(-12, abs=1e-4)


def test_a_slow_plant_with_dead_time_far_from_zero_loses_nothing_to_single_precision(tmp_path):
    """A pressure in Pa, with a time constant of 2,000 ticks. A float's step there is 0.008."""
    a, b, ambient = 0.9995, 0.01, 101_325.0
    plant = {"A": a, "B": b, "offset": (1 - a) * ambient, "initial_state": ambient}
    scenario = {
        "plant": plant | {"noise_std": 0.005, "delay_steps": 5, "input_min": -50, "input_max": 50},
        "cost": {"max_error": 5.0, "max_input": 5.0},
        "run": {"setpoint": ambient + 100, "steps": 3000},
    }
    law, p, pipe = exported(tmp_path, scenario), ambient, deque([0.0] * 5)
    for _ in range(10_000):
        pipe.append(law([p], [ambient + 300])[0])
        p = ambient + a * (p - ambient) + b * (pipe.popleft() - 8)
    assert (p - ambient, law.fault) == (pytest.approx(300, abs=0.016), 0)


@pytest.mark.parametrize("limit", [{"plant": {"slew_limit": 4.0}}, {"cost": {"max_move": 2.0}}])
def test_a_limit_on_moves_holds_but_for_the_fall_to_the_safe_input(tmp_path, limit):
    law = exported(tmp_path, varied(HEATER, **limit))  # 2 in a tick of 0.5 s
    _, u = heat(law, 500, sense=lambda y, tick: y - 5 * (tick > 400))
    assert np.abs(np.diff(u, prepend=0)).max() == pytest.approx(2, abs=1e-4)
    assert (u[-1] > 10, law([71.0], [50.0])) == (True, 0)


def test_a_mass_brakes_in_time_under_a_limit_on_moves(tmp_path):
    A, B = np.array([[1, 0.1], [0, 1]]), np.array([0.005, 0.1])
    scenario = {
        "plant": {"A": A, "B": B, "noise_std": 1e-4},
        "cost": {"Q": [1.0, 0.0], "R": 0.1, "max_move": 0.05},
        "controller": {"learner": "ce"},
    }
    law, x, rows = exported(tmp_path, scenario), np.zeros(2), []
    for _ in range(1000):
        (u,) = law(x, [5.0, 0.0])
        rows.append((x[0], u))
        x = A @ x + B * u
    position, u = np.transpose(rows)
    assert (position.max() < 5.1, position[-1]) == (True, pytest.approx(5, abs=1e-3))
    assert np.abs(np.diff(u, prepend=0)).max() < 0.05 + 1e-6


@pytest.mark.parametrize(
    ("y", "setpoint", "fault"), [(70.1, 50, PAST_LIMIT), (50, np.nan, NOT_FINITE)]
)
def test_a_fault_latches_the_safe_input_until_a_reset(law, y, setpoint, fault):
    heat(law, 300)
    assert law([y], [setpoint]) == 0
    assert (heat(law, 50)[1].max(), law.fault) == (0, fault)
    law.reset()
    assert law([21.0], [50.0]) == 100


@pytest.mark.parametrize(
    ("failure", "hottest"),
    [
        ({"sense": lambda *_: 49.9}, 55),
        ({"sense": lambda _, tick: 21 + 0.02 * (tick % 3)}, 80),
        ({"power": 0.0}, 50.1),
    ],
    ids=["frozen sensor", "sensor fallen off", "no power"],
)
def test_a_plant_that_stops_responding_gets_the_safe_input(law, failure, hottest):
    heat(law, 500)
    T, u = heat(law, 1000, start=50.0, **failure)
    assert (law.fault, u[-1]) == (NO_RESPONSE, 0)
    assert T.max() < hottest


def test_a_setpoint_out_of_reach_is_no_fault_and_leaves_no_windup(law):
    T, u = heat(law, 2000, setpoint=69.0, load=22)
    assert (law.fault, u[-500:].min()) == (0, 100)
    T, u = heat(law, 300, setpoint=50.0, start=T[-1], load=22)
    assert u[0] == 0
    assert T[-100:].mean() == pytest.approx(50, abs=0.1)


def test_one_wild_reading_is_set_aside(law):
    _, u = heat(law, 600, sense=lambda y, tick: -127 if tick == 500 else y)
    assert np.ptp(u[480:]) < 5


def test_a_spare_input_is_shared_by_its_cost(tmp_path):
    scenario = {
        "plant": {"A": 0.9, "B": [[0.5, 0.5]], "noise_std": 0.001},
        "cost": {"R": [1.0, 4.0]},
        "run": {"setpoint": 10.0},
    }
    law, x = exported(tmp_path, scenario), 0.0
    for _ in range(1000):
        x = 0.9 * x + 0.5 * (u := law([x], [25.0])).sum()
    assert (x, *u) == pytest.approx((25, 4, 1), rel=0.05)


def test_lost_readings_are_bridged_then_give_the_safe_input_and_then_a_fault(law):
    T, _ = heat(law, 1000, sense=lambda y, tick: np.nan if tick % 3 == 0 else y)
    assert T[-400:].mean() == pytest.approx(50, abs=0.05)
    _, u = heat(law, 99, sense=lambda *_: np.nan)
    assert (u[:8].min() > 30, u[9:].max(), law.fault) == (True, 0, NO_READING)


def test_an_angle_that_wraps_is_followed_across_the_turn(tmp_path):
    plant = {"A": 1.0, "B": 0.5, "noise_std": 0.01, "sensors": [{"wrap": 360.0}]}
    law, angle = exported(tmp_path, {"plant": plant, "run": {"setpoint": 10.0}}), 0.0
    law.reset()
    for _ in range(300):
        angle += 0.5 * law([angle % 360], [-20.0])[0]
    assert angle == pytest.approx(-20, abs=1e-3)


def test_a_header_with_a_long_dead_time_compiles_for_an_avr(tmp_path):
    plant = {"A": 0.9, "B": 0.5, "delay_steps": 100, "noise_std": 0.01}
    scenario = {"plant": plant, "controller": {"delay_steps": 100}, "run": {"setpoint": 1.0}}
    exported(tmp_path, scenario)
    subprocess.run(["avr-g++", "-mmcu=atmega328p", "-Os", "-c", "rig.c"], cwd=tmp_path, check=True)
    assert "#define RIG_STATES 101" in (tmp_path / "rig.h").read_text()


@pytest.mark.parametrize(
    ("plant", "steps", "message"),
    [
        ({}, 2000, "diverged"),
        ({"state_max": 50.0, "state_min": -50.0}, 2000, "tripped"),
        ({}, 60, "does not stabilise"),
    ],
)
def test_a_law_that_did_not_hold_the_plant_is_refused(tmp_path, commands, plant, steps, message):
    scenario = {
        "plant": {"A": 1.2, "B": 1.0, **plant},
        "controller": {"learner": "fixed", "initial_gain": -0.05},
        "run": {"steps": steps},
    }
    lossyloop.simulate(scenario, out=tmp_path / "run")
    with pytest.raises(InputError, match=message):
        lossyloop.learned_model(tmp_path / "run").write_header(tmp_path / "rig.h")
    if message == "diverged":
        assert commands.run("export", tmp_path / "run", "--header", "rig.h").returncode == 2
    assert not (tmp_path / "rig.h").exists()


def test_a_model_that_nothing_excited_is_refused(tmp_path):
    """Under a steady gain the input mirrors the state, and any number of models fit."""
    plant = {"A": [[1, 0.1], [0, 1]], "B": [0.005, 0.1]}
    with pytest.raises(InputError, match="no sure effect"):
        exported(tmp_path, {"plant": plant, "controller": {"learner": "oracle"}})


def test_a_run_with_no_learned_law_in_its_record_is_refused(tmp_path):
    pid = varied(HEATER, controller={"learner": "pid", "pid": [{"kp": 10.0, "ki": 0.4}]})
    with pytest.raises(InputError, match="mode 'baseline'"):
        exported(tmp_path / "pid", pid)

    slow = varied(HEATER, plant={"delay_steps": 20})  # A small law is recorded as it changes.
    lossyloop.simulate(slow, out=tmp_path / "killed")
    events = tmp_path / "killed/controller.events"
    events.write_text("".join(events.read_text().splitlines(keepends=True)[:-2]))
    with pytest.raises(InputError, match="was killed"):
        lossyloop.learned_model(events.parent).write_header(tmp_path / "rig.h")
