import numpy as np
import pytest

from lossyloop import load_scenario
from lossyloop.channel.lane import Lane
from lossyloop.testing import PacketOutcome, binomial_bounds, run_with_faults
from tests.plants import DOUBLE_INTEGRATOR, SCALAR, STABLE, varied

CALM = varied(STABLE, plant={"period_s": 0.01})


def lane(**faults):
    return Lane(load_scenario(varied(CALM, channel=faults)).channel.links[0], 0, "link")


def assert_binomial(count, trials, chance):
    low, high = binomial_bounds(trials, chance)
    assert low <= count <= high


@pytest.mark.parametrize("rate", [0, 0.01, 0.2, 0.5, 0.9, 1])
def test_the_delivered_share_is_binomial(rate):
    steps = 20_000 if rate < 1 else 2000  # A dead link has no spread to average out.
    summary = run_with_faults(STABLE, drop_rate=rate, steps=steps).summary
    assert summary.status == "completed"
    assert_binomial(summary.delivered, steps, 1 - rate)


@pytest.mark.parametrize("rate", [0, 0.1, 0.3])
def test_the_oracles_cost_is_the_theorys_where_its_variance_is_finite(rate):
    S = 1.0
    for _ in range(500):
        S = 1 + 1.2**2 * S - (1 - rate) * (1.2 * S * 2.2) ** 2 / (1 + 2.2**2 * S)
    scenario = varied(SCALAR, plant={"noise_std": 0.5})
    summary = run_with_faults(scenario, drop_rate=rate, steps=400_000).summary
    assert summary.optimal_cost == pytest.approx(0.25 * S)
    assert summary.mean_cost == pytest.approx(0.25 * S, rel=0.02)
    assert summary.excess_cost == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("faults", [{}, {"mean_burst_length": 2}], ids=["steady", "bursts"])
@pytest.mark.parametrize("on_drop", ["zero", "hold"])
def test_the_oracles_cost_is_the_optimum_with_holding_and_bursts(on_drop, faults):
    scenario = varied(SCALAR, plant={"A": 0.9, "on_drop": on_drop})
    summary = run_with_faults(scenario, drop_rate=0.2, steps=400_000, **faults).summary
    assert summary.mean_cost == pytest.approx(summary.optimal_cost, rel=0.03)


@pytest.mark.parametrize(("share", "stable"), [(0.99, True), (1.01, False)])
def test_mean_square_stability_changes_at_the_limit(share, stable):
    summary = run_with_faults(SCALAR, drop_rate=share / 1.2**2, steps=50).summary
    assert summary.mean_square_stable is stable
    assert (summary.optimal_cost is not None) is stable


def test_total_loss_diverges():
    trial = run_with_faults(SCALAR, drop_rate=1)
    assert trial.summary.status == "diverged"
    assert 1e8 / 1.3 < abs(trial.x[-1, 0]) <= 1e8


def test_bursts_have_the_stated_rate_and_mean_length():
    lost = lane(drop_rate=0.2, mean_burst_length=5).draw(500_000).flags != 0
    bursts = np.count_nonzero(np.diff(lost.astype(int)) == 1)
    assert lost.mean() == pytest.approx(0.2, rel=0.03)
    assert lost.sum() / bursts == pytest.approx(5, rel=0.03)


def test_fates_do_not_depend_on_how_they_are_drawn():
    faults = {
        "drop_rate": 0.2, "mean_burst_length": 3, "jitter_ms": 4, "reorder_rate": 0.1,
        "fading_ticks": 9, "schedule": [{"start": 700, "stop": 900, "corrupt_rate": 0.5}],
    }  # fmt: skip
    whole = list(zip(*lane(**faults).draw(3000), strict=True))
    by_tick = lane(**faults)
    assert [by_tick.fate(tick) for tick in range(3000)] == whole
    assert lane(**faults).fate(2999) == whole[-1]  # as after a restart


def test_one_fault_does_not_move_anothers_draws():
    alone = lane(drop_rate=0.3).draw(1000).flags
    among_others = lane(drop_rate=0.3, corrupt_rate=0.3).draw(1000).flags
    assert (among_others & int(PacketOutcome.LOST) == alone).all()


def test_a_schedule_changes_the_faults_and_changes_them_back():
    schedule = [
        {"start": 100, "stop": 200, "drop_rate": 1},
        {"start": 300, "stop": 305, "outage": True},
    ]
    trial = run_with_faults(STABLE, schedule=schedule, steps=400)
    assert np.flatnonzero(~trial.delivered).tolist() == [*range(100, 200), *range(300, 305)]
    cut = trial.measurements["step"][
        trial.measurements["fate"] == PacketOutcome.LOST | PacketOutcome.OUTAGE
    ]
    assert cut.tolist() == list(range(300, 305))


def test_a_trace_is_replayed_in_a_cycle(tmp_path):
    (tmp_path / "link.csv").write_text("lost\n0\n1\n1\n0\n0\n")
    trial = run_with_faults(STABLE, trace=str(tmp_path / "link.csv"), steps=10)
    assert trial.delivered.tolist() == [1, 0, 0, 1, 1] * 2


def test_a_corrupt_command_is_counted_and_never_applied():
    trial = run_with_faults(STABLE, corrupt_rate=0.3, steps=2000)
    corrupted = trial.commands["fate"] == PacketOutcome.CORRUPTED
    assert (trial.delivered == ~corrupted).all()
    assert_binomial(corrupted.sum(), 2000, 0.3)
    assert trial.summary.rejected == {"corrupt": corrupted.sum()}


def test_duplicates_change_nothing():
    plain = run_with_faults(DOUBLE_INTEGRATOR, drop_rate=0.3)
    doubled = run_with_faults(
        DOUBLE_INTEGRATOR, drop_rate=0.3, duplicate_rate=0.8, measurement_duplicate_rate=0.8
    )
    assert np.array_equal(doubled.applied, plain.applied)
    assert doubled.summary.rejected["duplicate"] > 200


def test_a_command_that_is_overtaken_is_late_and_not_applied():
    trial = run_with_faults(CALM, reorder_rate=0.02, steps=2000)
    overtaken = trial.commands["fate"] == PacketOutcome.REORDERED
    assert (trial.delivered == ~overtaken).all()
    assert trial.summary.missed_deadlines == overtaken[:-1].sum() > 0
    assert not trial.applied[overtaken].any()


def test_a_delay_within_the_tick_changes_nothing():
    prompt = run_with_faults(DOUBLE_INTEGRATOR, drop_rate=0.2)
    slow = run_with_faults(DOUBLE_INTEGRATOR, drop_rate=0.2, delay_ms=4, measurement_delay_ms=5)
    assert np.array_equal(slow.x, prompt.x)
    assert slow.summary.excess_cost == pytest.approx(prompt.summary.excess_cost)


def test_jitter_is_uniform_about_the_delay():
    delay = lane(delay_ms=30, jitter_ms=10).draw(100_000).delay
    assert np.quantile(delay, [0, 0.25, 0.5, 1]) == pytest.approx([2, 2.5, 3, 4], abs=0.02)


def test_a_new_drop_rate_holds_from_its_tick_on():
    changed = lane()
    before = [changed.fate(tick)[0] for tick in range(10)]
    changed.set_drop_rate(1.0, 10)
    assert before + [changed.fate(tick)[0] for tick in range(10, 20)] == [0] * 10 + [1] * 10
