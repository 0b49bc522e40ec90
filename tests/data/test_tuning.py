import control
import numpy as np
import pytest
from scipy.signal import lfilter

from lossyloop import identify

PLANTS = {  # numerator and denominator, in powers of 1/z
    "lag and dead time": ([0] * 11 + [0.05], [1, -0.98]),
    "negative gain": ([0, 0, -3], [1, -0.9]),
    "two lags": ([0, 0.01, 0.01], np.poly([0.95, 0.85])),
    "integrator": ([0, 0, 0, 0.1], [1, -1]),
    "double integrator": ([0, 0.005, 0.005], [1, -2, 1]),
    "inverse response": ([0, -0.5, 0.6], np.poly([0.9, 0.7])),
}


@pytest.mark.parametrize("name", PLANTS)
def test_the_gains_hold_the_true_plant_with_the_margins_that_are_shown(name):
    (b, a), random = PLANTS[name], np.random.default_rng(0)
    u = random.standard_normal(100).repeat(10)
    if name == "double integrator":  # keep it near the origin
        u = np.diff(np.pad(random.standard_normal(98), 2), 2).repeat(10)
    y = lfilter(b, a, u)
    y += 1e-3 * y.std() * random.standard_normal(len(y))
    (loop,) = identify({"y": y, "u": u}, "y", "u", period_s=0.5).pid

    z, size = control.tf([1, 0], [1], 0.5), max(len(a), len(b))
    plant = control.tf(np.pad(b, (0, size - len(b))), np.pad(a, (0, size - len(a))), 0.5)
    slope = (z - 1) / ((loop.filter_s + 0.5) * z - loop.filter_s)
    law = loop.kp + loop.ki * 0.5 / (z - 1) + loop.kd * slope
    assert np.abs(control.feedback(law * plant).poles()).max() < 1
    w = np.geomspace(1e-4, np.pi, 20_000)
    L = law(np.exp(1j * w)) * plant(np.exp(1j * w))
    assert loop.margins.peak_sensitivity == pytest.approx(np.abs(1 / (1 + L)).max(), rel=0.03)
    assert loop.margins.peak_sensitivity < 2
    crossover = np.flatnonzero(np.abs(L) > 1)[-1]
    assert loop.margins.phase_deg == pytest.approx(np.angle(-L[crossover], deg=True), abs=1.5)


def test_crossed_loops_are_paired_by_their_gains():
    u, v, *noise = np.random.default_rng(0).standard_normal((4, 600))
    a, b = (lfilter([0, 1], [1, -0.9], each) for each in (0.2 * u + v, -u + 0.3 * v))
    log = {"a": a + 0.01 * noise[0], "b": b + 0.01 * noise[1], "u": u, "v": v}
    loops = identify(log, "a,b", "u,v").pid
    assert [(each.sensor, each.actuator, each.kp > 0) for each in loops] == [
        ("a", "v", True),
        ("b", "u", False),
    ]


def test_loops_whose_quick_and_slow_gains_disagree_are_paired_by_the_slow():
    """As in the quadruple tank, when most of each pump's flow takes the long way."""
    u, v, *noise = np.random.default_rng(0).standard_normal((4, 300)).repeat(5, axis=1)
    direct = [lfilter([0, 0.05], [1, -0.95], each) for each in (u, v)]
    a, b = (direct[i] + lfilter([0, 0.06], [1, -0.97], direct[1 - i]) for i in (0, 1))
    log = {"a": a + 1e-4 * noise[0], "b": b + 1e-4 * noise[1], "u": u, "v": v}
    loops = identify(log, "a,b", "u,v").pid
    assert [(each.sensor, each.actuator) for each in loops] == [("a", "v"), ("b", "u")]
