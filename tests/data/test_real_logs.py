"""Logs as rigs and people really make them: wild readings, dead time, feedback and odd formats."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.io import savemat
from scipy.signal import lfilter
from typer.testing import CliRunner

from lossyloop import InputError, identify
from lossyloop.cli import build_app


def assert_is_the_heater(fit, delay=0):
    assert fit.delay_steps == [delay]
    assert_allclose(fit.A, [[0.98]], atol=1e-3)
    assert_allclose(fit.B, [[0.012]], rtol=0.03)
    assert_allclose(fit.dc_gain, [[0.6]], rtol=0.04)


def saved(log, folder):
    log.to_csv(path := folder / "log.csv", index=False)
    return path


def test_the_heater_in_its_own_units(heater_log):
    fit = identify(heater_log().assign(time_s=np.arange(600) * 2), "temp", "pwm")
    assert_is_the_heater(fit)
    assert_allclose(fit.time_constants_s, [-2 / np.log(0.98)], rtol=0.03)
    assert fit.held_out.free_run_percent > 90
    assert (fit.outliers, fit.notes) == ([], [])


@pytest.mark.parametrize(
    ("rows", "value"), [([200], -127), ([0], 85), ([599], 85), ([300, 301, 302], -127)]
)
def test_wild_readings_are_set_aside_and_named(heater_log, tmp_path, rows, value):
    log = heater_log()
    log.loc[rows, "temp"] = value
    fit = identify(saved(log, tmp_path), "temp", "pwm")
    assert_is_the_heater(fit)
    assert fit.outliers == [row + 2 for row in rows]
    assert str(rows[0] + 2) in fit.notes[0]
    assert fit.held_out.free_run_percent > 90


def test_dead_time(heater_log):
    assert_is_the_heater(identify(heater_log(delay=15), "temp", "pwm"), 15)


def test_dead_time_under_a_relay(heater_log):
    log = heater_log(1300, delay=8, law=lambda temp: 100 * (temp < 60))[300:]
    assert_is_the_heater(identify(log, "temp", "pwm"), 8)


def test_each_input_has_its_own_dead_time():
    u, v, noise = np.random.default_rng(0).standard_normal((3, 500))
    y = lfilter([0, 0, 0, 1], [1, -0.8], u) + lfilter([0] * 12 + [-2], [1, -0.8], v) + 0.05 * noise
    fit = identify({"y": y, "u": u, "v": v}, "y", "u,v")
    assert fit.delay_steps == [2, 11]
    assert_allclose(fit.dc_gain, [[5, -10]], rtol=0.02)


def test_sensor_noise_does_not_bias_the_fit(heater_log):
    assert_is_the_heater(identify(heater_log(2000, sensor_noise=0.5), "temp", "pwm"))


def test_a_spring_is_of_second_order():
    u, noise = np.random.default_rng(0).standard_normal((2, 1000))
    y = lfilter([0, 1], [1, -1.5, 0.9], 0.4 * u + 0.01 * noise)
    fit = identify({"y": y, "u": u}, "y", "u", period_s=0.1)
    assert_allclose(np.hstack([fit.A, fit.B]), [[1.5, -0.9, 0.4]], atol=0.005)
    assert_allclose(fit.oscillation_periods_s, [0.2 * np.pi / np.arccos(0.75 / 0.9**0.5)], 0.01)
    first = y[500:520]
    assert_allclose(fit.simulate(u[500:], first)[:, 0], y[500:], atol=0.05 * y.std() * 4)


def test_feedback_with_noisy_sensors_is_named():
    random, x, rows = np.random.default_rng(0), np.zeros(2), []
    for _ in range(3000):
        y = x + 0.02 * random.standard_normal(2)
        u = -8 * y[0] - 3 * y[1] + 0.02 * random.standard_normal()
        rows.append([*y, u])
        x = [[1, 0.02], [0.4, 1]] @ x + np.array([0, 0.1]) * u + 0.002 * random.standard_normal(2)
    fit = identify(pd.DataFrame(rows, columns=["a", "b", "v"]), "a,b", "v", time="none", period_s=1)
    assert "Feedback" in fit.notes[0]


def test_feedback_is_named_though_the_sensor_is_coarse():
    random, x, last, rows = np.random.default_rng(0), np.zeros(2), 0.0, []
    for setpoint in np.repeat([10, 30, -10], 1000):
        y = np.round(x[0] / 0.1) * 0.1
        rows.append([y, u := 0.3 * (setpoint - y) - 2 * (y - last)])
        x, last = [[1, 0.02], [0, 0.9]] @ x + [0, 2 * u + 0.05 * random.standard_normal()], y
    fit = identify(pd.DataFrame(rows, columns=["y", "u"]), "y", "u", time="none", period_s=1)
    assert "Feedback" in fit.notes[0]


def test_feedback_that_is_a_tick_late_does_not_hide_an_unstable_pole():
    random, x, last, rows = np.random.default_rng(0), 0.0, 0.0, []
    for setpoint in random.standard_normal(20).repeat(50):
        rows.append([y := x + 0.02 * random.standard_normal(), u := 2 * (setpoint - last)])
        x, last = 1.05 * x + 0.1 * u + 0.02 * random.standard_normal(), y
    fit = identify(pd.DataFrame(rows, columns=["y", "u"]), "y", "u", time="none", period_s=1)
    assert "Feedback" in fit.notes[0]
    assert_allclose(fit.time_constants_s[0], -1 / np.log(1.05), rtol=0.1)


def test_a_sine_wave_is_not_taken_for_feedback():
    u, lags = np.round(50 + 50 * np.sin(np.arange(900) / 48)), np.poly([0.993, 0.95])
    true = 21 + lfilter([0, 0.6 * lags.sum()], lags, u)
    y = np.round((true + 0.1 * np.random.default_rng(0).standard_normal(900)) / 0.32) * 0.32
    fit = identify({"y": y, "u": u}, "y", "u")
    assert "Feedback" not in " ".join(fit.notes)
    assert_allclose(fit.dc_gain, [[0.6]], rtol=0.05)


def test_a_slow_response_is_not_taken_for_a_drifting_load():
    """Each of two disturbed outputs has a quick mode and a slow one. The rival knows the plant."""
    random = np.random.default_rng(0)
    u, load = random.standard_normal((2, 4000, 2))
    quick, slow = (lfilter([0, 1 - pole], [1, -pole], u, axis=0) for pole in (0.5, 0.97))
    true = quick @ [[1, 0.5], [-0.3, 1]] + slow @ [[4, -2], [3, 5]]
    y = true + lfilter([0.1], [1, -0.8], load, axis=0) + 0.2 * random.standard_normal((4000, 2))
    fit = identify(pd.DataFrame(np.hstack([y, u])[:3000], columns=[*"abuv"]), "a,b", "u,v")
    assert (abs(fit.dc_gain - [[5, 2.7], [-1.5, 6]]) < 3 * fit.dc_gain_std.clip(0, 0.3)).all()
    assert (y - fit.simulate(u, y[:20]))[3000:].std() < 1.1 * (y - true)[3000:].std()


def test_an_angle_is_unwrapped_and_integrates():
    random = np.random.default_rng(0)
    volts = random.uniform(-3, 3, 40).repeat(50)
    speed = lfilter([0, 1], [1, -0.9], 0.5 * volts + 0.01 * random.standard_normal(2000))
    angle = lfilter([0, 0.01], [1, -1], speed) % (2 * np.pi)
    log = pd.DataFrame({"angle": angle, "speed": speed, "volts": volts}).round(4)
    fit = identify(log, "angle,speed", "volts")
    assert_allclose(fit.A, [[1, 0.01], [0, 0.9]], atol=1e-3)
    assert_allclose(fit.dc_gain, [[np.nan], [5]], rtol=0.01)
    assert "angle wraps every 6.28" in fit.notes[0]


def test_a_step_test_whose_first_two_rows_have_one_time(heater_log):
    log = heater_log(law=lambda temp: 50)
    fit = identify(pd.concat([log[:1].assign(pwm=0), log]), "temp", "pwm")
    assert_is_the_heater(fit)
    assert "start at rest" in fit.notes[0]


@pytest.mark.parametrize("rows_before", [1, 30])
def test_one_step_on_a_slow_plant_with_a_coarse_sensor(rows_before):
    u, lags = np.r_[np.zeros(rows_before), np.full(700, 50.0)], np.poly([0.993, 0.95])
    y = 21 + lfilter([0, 0.6 * lags.sum()], lags, u)
    y += 0.1 * np.random.default_rng(0).standard_normal(len(u))
    fit = identify({"y": np.round(y / 0.32) * 0.32, "u": u}, "y", "u")
    assert_allclose(fit.dc_gain, [[0.6]], rtol=0.02)
    assert_allclose(fit.time_constants_s[:2], -1 / np.log([0.993, 0.95]), rtol=0.15)
    assert fit.delay_steps[0] <= 2


def with_line(text, line):
    lines = text.splitlines(keepends=True)
    return "".join([*lines[:301], line + "\n", *lines[301:]])


def monitored(log):
    stamps = pd.date_range("2030-01-01 23:54:59", periods=601, freq="s").strftime("%H:%M:%S.000")
    lines = log[["temp", "pwm"]].to_csv(index=False).splitlines()
    return "".join(f"{stamp} -> {line}\n" for stamp, line in zip(stamps, lines, strict=True))


def plotted(log):
    return "".join(map("temp:{},pwm:{}\n".format, log.temp, log.pwm))


def rebooted(log):
    return with_line(csv(log.assign(time_s=log.time_s % 300)), "time_s,temp,pwm")


def csv(log, **options):
    return log.to_csv(index=False, **options)


NAMES = "temp", "pwm"
FORMS = {  # the text, the names to give, the period and the count of messages
    "no header": (lambda log: csv(log, header=False), (2, "3"), None, 0),
    "spaces": (lambda log: csv(log, sep=" "), NAMES, 1, 0),
    "plotter": (plotted, NAMES, None, 0),
    "monitor, past midnight": (monitored, NAMES, 1, 0),
    "message": (lambda log: with_line(csv(log), "Heater on"), NAMES, 1, 1),
    "reboot": (rebooted, NAMES, 1, 1),
    "commas in names": (
        lambda log: csv(log, header=["time_s", "Temp, block", "Power, request"]),
        ("Temp, block", "Power, request"), 1, 0,
    ),
    "serial dates": (lambda log: csv(log.rename(columns={"time_s": "Time"}).assign(
        Time=46_000.5 + log.time_s / 86_400)), NAMES, 1, 0),
}  # fmt: skip


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_log_is_fitted(heater_log, tmp_path, form):
    write, names, period_s, messages = FORMS[form]
    (path := tmp_path / "log.txt").write_text(write(heater_log()))
    fit = identify(path, *names)
    assert_is_the_heater(fit)
    assert (fit.period_s, fit.messages) == (
        period_s and pytest.approx(period_s, rel=1e-3),
        messages,
    )
    assert fit.skipped == (form == "reboot")


def test_a_mat_file(heater_log, tmp_path):
    savemat(tmp_path / "log.mat", heater_log().to_dict("list"))
    assert_is_the_heater(identify(tmp_path / "log.mat", "temp", "pwm"))


def test_a_slow_sensor_and_lost_rows(heater_log):
    log = heater_log(3000)
    log.loc[log.index % 3 > 0, "temp"] = np.nan
    assert_is_the_heater(identify(log.sample(frac=0.8, random_state=0).sort_index(), "temp", "pwm"))


def test_a_long_log_is_fitted_where_it_moves(heater_log):
    rest = pd.DataFrame({"temp": np.full(40_000, 21.0), "pwm": 0})
    fit = identify(pd.concat([rest, heater_log(20_000).drop(columns="time_s")]), "temp", "pwm")
    assert_is_the_heater(fit)


def test_a_long_log_shows_an_input_that_is_too_weak_for_a_short_one():
    u, v, noise = np.random.default_rng(0).standard_normal((3, 15_000))
    y = lfilter([0, 0, 0, 1], [1, -0.8], u + 0.12 * v + noise)
    fit = identify({"y": y, "u": u, "v": v}, "y", "u,v")
    assert fit.delay_steps == [2, 2]
    assert_allclose(fit.B, [[1, 0.12]], atol=0.03)


def test_the_free_run_is_the_recursion_on_rows_that_were_held_back(heater_log):
    log = heater_log()
    early, temp = identify(log[:480], "temp", "pwm"), [log.temp[479]]
    for pwm in log.pwm[479:599]:
        temp.append((early.A * temp[-1] + early.B * pwm + early.offset).item())
    assert_allclose(early.simulate(log.pwm[479:], temp[:1])[:, 0], temp, atol=1e-6)
    percent = 100 * (
        1 - np.sqrt(np.mean((log.temp[480:] - temp[1:]) ** 2)) / log.temp[480:].std(ddof=0)
    )
    assert identify(log, "temp", "pwm").held_out.free_run_percent == pytest.approx(percent, abs=0.1)
    with pytest.raises(InputError, match="inputs: expected rows of numbers"):
        early.simulate(log, temp[:1])


def test_the_command_gives_json_and_a_plot(heater_log, tmp_path):
    arguments = [str(saved(heater_log(delay=5), tmp_path)), "--states", "2", "--inputs", "3"]
    plot = tmp_path / "fit.svg"
    shown = CliRunner().invoke(build_app(), ["identify", *arguments, "--json", "--plot", str(plot)])
    result = json.loads(shown.stdout)
    assert (result["states"], result["delay_steps"], result["outliers"]) == (["temp"], [5], [])
    assert result["pid"][0]["margins"]["phase_deg"] > 45
    assert plot.read_text().count("<path") > 5


def test_names_stay_text_in_a_notebook(heater_log):
    html = identify(heater_log().rename(columns={"temp": "<b>$T"}), "<b>$T", "pwm")._repr_html_()
    assert "&lt;b&gt;$T" in html
    assert "<b>" not in html
    assert "<img" in html
