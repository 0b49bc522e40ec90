"""What the controller does about the channel's faults."""

import numpy as np
import pytest

from lossyloop import solve_riccati
from lossyloop.controller.runtime.node import Lead
from lossyloop.testing import binomial_bounds, run_with_faults
from tests.plants import DOUBLE_INTEGRATOR, STABLE, varied

CE = varied(controller={"learner": "ce"}, run={"steps": 8000})
A, B = (np.array(DOUBLE_INTEGRATOR["plant"][key]) for key in "AB")


def assert_learned(summary):
    assert summary.status == "completed"
    assert pytest.approx(A, abs=0.05) == summary.estimate.A
    assert pytest.approx(B, abs=0.05) == summary.estimate.B
    assert summary.estimate.noise_std == pytest.approx([1, 1], abs=0.05)


def test_lost_measurements_are_predicted_through_and_never_learned_across():
    summary = run_with_faults(CE, drop_rate=0.2, measurement_drop_rate=0.3).summary
    assert_learned(summary)
    assert summary.delivered > 0.99 * run_with_faults(CE, drop_rate=0.2).summary.delivered


def test_it_stops_commanding_when_measurements_stop():
    trial = run_with_faults(
        STABLE, schedule=[{"start": 100, "measurement_outage": True}], steps=200
    )
    assert trial.delivered[:109].all()
    assert not trial.delivered[109:].any()


@pytest.mark.parametrize("key", ["delay_ms", "measurement_delay_ms"])
def test_a_delay_of_several_ticks_is_not_total_loss(key):
    summary = run_with_faults(CE, drop_rate=0.2, **{key: 25}).summary
    assert_learned(summary)
    low, high = binomial_bounds(summary.steps, 0.8)
    assert low <= summary.delivered <= high


def test_prediction_over_a_delay_costs_what_theory_says():
    """With d ticks of delay, the noise of those ticks goes uncorrected: J + Σ tr(G'HG AʲAʲ')."""
    best = solve_riccati(A, B, np.eye(2), 1.0)
    waste = best.gain.T @ (1 + B.T @ best.S @ B) @ best.gain
    theory = np.trace(best.S) + np.trace(waste) + np.trace(waste @ A @ A.T)
    summary = run_with_faults(CE, delay_ms=25, steps=40_000).summary
    assert summary.mean_cost == pytest.approx(theory, rel=0.06)


def test_a_changed_drop_rate_is_tracked_and_planned_for():
    scenario = varied(STABLE, plant={"A": 1.05, "B": 0.2})
    summary = run_with_faults(
        scenario, schedule=[{"start": 6000, "drop_rate": 0.7}], steps=7000
    ).summary
    assert summary.estimate.drop_rate == pytest.approx(0.7, abs=0.06)
    planned = solve_riccati(summary.estimate.A, summary.estimate.B, 1, 1, drop_rate=0.7)
    assert summary.gain == pytest.approx(planned.gain, rel=0.1)


def test_bursts_are_noticed_and_planned_for():
    scenario = varied(STABLE, plant={"A": 1.03, "B": 0.2})
    summary = run_with_faults(scenario, drop_rate=0.3, mean_burst_length=8, steps=30_000).summary
    model = summary.estimate.A, summary.estimate.B, 1, 1
    for_bursts = solve_riccati(*model, drop_rate=0.3, mean_burst_length=8).gain
    for_steady_loss = solve_riccati(*model, drop_rate=0.3).gain
    assert summary.estimate.mean_burst_length == pytest.approx(8, rel=0.2)
    assert abs(summary.gain - for_bursts) < abs(summary.gain - for_steady_loss) / 3


def test_steady_losses_are_not_taken_for_bursts():
    assert run_with_faults(CE, drop_rate=0.4).summary.estimate.mean_burst_length is None


def test_inputs_sent_ahead_ride_out_bursts_and_the_learner_stays_right():
    bursts = {"drop_rate": 0.3, "mean_burst_length": 4}
    without = run_with_faults(CE, **bursts).summary
    ahead = run_with_faults(varied(CE, controller={"lookahead": 12}), **bursts).summary
    assert_learned(ahead)
    assert ahead.delivered > 0.97 * ahead.steps
    # Inputs sent ahead cannot answer the noise within a burst, and the few longest bursts make much
    # of the cost. So the ratio depends on the seed: from 0.76 to 0.94 on six, and 0.89 on this one.
    assert ahead.mean_cost < 0.95 * without.mean_cost


def test_the_lead_follows_the_lag_but_not_a_hiccup():
    lead, seen = Lead(), []
    for lags in ([0] * 200, [40], [0] * 50, [3] * 30, [0] * 100):
        for lag in lags:
            lead.add(lag)
        seen.append(lead.ticks)
    assert seen == [0, 0, 0, 3, 0]
