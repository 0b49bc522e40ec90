import numpy as np
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import lossyloop
from lossyloop.cli import build_app
from lossyloop.core.errors import InputError
from lossyloop.data.identification.fit import identify
from lossyloop.data.identification.starter import write_scenario


def start_from(log, path, drop_rate=None):
    fit = identify(log, "angle,speed", "volts")
    write_scenario(fit, path, drop_rate)
    return fit, lossyloop.load_scenario(path)


@pytest.mark.parametrize("units", [(1, 1, 1), (1e3, 1e-3, 1e2)])
def test_the_scenario_starts_near_the_optimum(make_log, tmp_path, units):
    make_log.offset = np.zeros(2)
    log = make_log() * np.array([1, *units])
    fit, scenario = start_from(log, tmp_path / "rig.toml")
    assert scenario.plant.period_s == 0.02
    assert [signal.name for signal in scenario.plant.sensors] == ["angle", "speed"]
    assert_allclose(scenario.controller.prior.mean, np.hstack([fit.A, fit.B]))
    best = lossyloop.solve_riccati(fit.A, fit.B, scenario.Q, scenario.R, drop_rate=0.2)
    assert_allclose(scenario.controller.initial_gain, best.gain, rtol=1e-6)
    summary = lossyloop.simulate(scenario)
    assert summary.status == "completed"
    assert summary.excess_cost < 0.05 * summary.steps * summary.optimal_cost


def test_a_plant_with_an_offset_is_held_where_it_was_logged(make_log, tmp_path):
    log = make_log() + np.array([0, 40, -7, 2])
    fit, scenario = start_from(log, tmp_path / "rig.toml")
    lossyloop.simulate(scenario, out=tmp_path / "run")
    x = lossyloop.open_run(tmp_path / "run").plant.read()["x"]
    assert (np.abs(x[-500:].mean(axis=0) - fit.mean[:2]) < fit.spread[:2] / 2).all()


def test_a_rig_with_dead_time_starts_from_pid_loops_within_the_logged_range(heater_log, tmp_path):
    log = heater_log(delay=8)
    write_scenario(identify(log, "temp", "pwm"), tmp_path / "rig.toml")
    scenario = lossyloop.load_scenario(tmp_path / "rig.toml")
    limits, (loop,) = scenario.plant.actuation, scenario.controller.pid
    assert (limits.input_min, limits.input_max) == ([log.pwm.min()], [log.pwm.max()])
    assert (limits.on_drop, limits.safe_input) == ("hold", limits.input_min)
    assert (scenario.plant.model.delay_steps, loop.bias) == (8, pytest.approx(0, abs=2))
    summary = lossyloop.simulate(scenario, steps=600)
    assert (summary.status, summary.holding_setpoint) == ("completed", True)
    with pytest.raises(InputError, match="state --period"):
        write_scenario(identify(log[["temp", "pwm"]], "temp", "pwm"), tmp_path / "timeless.toml")


def test_the_loops_start_from_far_off_without_overshoot(heater_log, tmp_path):
    write_scenario(identify(heater_log(delay=8), "temp", "pwm"), tmp_path / "rig.toml")
    changes = {"controller.learner": "pid", "plant.initial_state": [21.0], "run.setpoint": [40.0]}
    scenario = lossyloop.load_scenario(tmp_path / "rig.toml").replace(changes)
    lossyloop.simulate(scenario, steps=400, out=tmp_path / "run")
    temp = lossyloop.open_run(tmp_path / "run").plant.read()["x"]
    assert 39.8 < temp.max() < 40.5


def test_the_drop_rate_is_one_that_the_plant_bears(make_log, tmp_path):
    make_log.A, make_log.B = np.diag([2.0, 0.5]), np.ones((2, 1))
    make_log.offset = np.zeros(2)
    log = make_log(gain=(-1.8, 0))
    assert start_from(log, tmp_path / "rig.toml")[1].source["channel"]["drop_rate"] <= 0.13
    with pytest.raises(InputError, match="no scenario was written"):
        start_from(log, tmp_path / "lossier.toml", drop_rate=0.3)
    assert not (tmp_path / "lossier.toml").exists()


def test_the_command_shows_the_fit_and_never_overwrites(make_log, tmp_path):
    make_log.offset = np.zeros(2)
    make_log().to_csv(log := tmp_path / "log.csv", index=False)
    arguments = ["identify", str(log), "--states", "angle,speed", "--inputs", "volts", "--out"]
    shown = CliRunner().invoke(build_app(), [*arguments, str(tmp_path / "rig.toml")])
    assert "599 ticks of 0.02 s" in shown.stdout
    assert "last 120 ticks" in shown.stdout
    before = log.read_bytes()
    assert "never overwritten" in str(
        CliRunner().invoke(build_app(), [*arguments, str(log)]).exception
    )
    assert log.read_bytes() == before
