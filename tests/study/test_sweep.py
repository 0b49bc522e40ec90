import csv
import json
import math
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from typer.testing import CliRunner

from lossyloop import EpisodicLearner, InputError, load_scenario, simulate
from lossyloop.cli import build_app
from lossyloop.core.seeds import stream
from lossyloop.study.prior import draw_model, draw_plant
from lossyloop.study.sweeping import sweep

SCALAR = {
    "plant": {"A": 1.2, "B": 0.7},
    "controller": {"learner": "tsde", "initial_gain": -1.0, "drop_rate": 0.1},
    "channel": {"drop_rate": 0.1},
    "run": {"steps": 200},
}


class Moody(EpisodicLearner):
    def __init__(self, setup):
        super().__init__(setup)
        self.fails = setup.random.random() < 0.5

    def model(self, now):
        if self.fails:
            raise ZeroDivisionError("<b>no</b>")
        return now.belief.mean


def command(*words):
    return CliRunner().invoke(build_app(), list(map(str, words)), catch_exceptions=False)


def test_each_run_is_the_simulation_with_that_seed():
    vary = {"channel.mean_burst_length": [None, 2], "channel.measurement_drop_rate": [0, 0.1]}
    runs = sweep(SCALAR, ["tsde", "rbmle"], [0.1, 0.3], 2, vary=vary, workers=2, by="run")
    assert len(runs) == 32
    for run in runs.to_dict("records"):
        changes = {key: None if math.isnan(run[key]) else run[key] for key in vary}
        alone = simulate(
            load_scenario(SCALAR).replace(changes),
            **{key: run[key] for key in ("learner", "drop_rate", "seed")},
        )
        assert (run["status"], run["delivered"]) == (alone.status, alone.delivered)
        assert run["mean_cost"] == pytest.approx(alone.mean_cost, rel=1e-12)
        excess = math.nan if alone.excess_cost is None else alone.excess_cost
        assert run["excess_cost"] == pytest.approx(excess, rel=1e-12, nan_ok=True)


def test_cells_are_the_statistics_of_their_runs(tmp_path):
    cells = sweep(SCALAR, ["ce", "tsde"], seeds=20, steps=1000, out=tmp_path, report=False)
    runs = pd.read_csv(tmp_path / "runs.csv")
    ce, tsde = (runs[runs.learner == name].excess_cost.to_numpy() for name in ("ce", "tsde"))
    early = sweep(SCALAR, "tsde", seeds=20, steps=100).mean_excess_cost[0]
    wanted = {
        "runs": 20,
        "diverged": 0,
        "mean_excess_cost": tsde.mean(),
        "excess_cost_error": stats.sem(tsde),
        "median_excess_cost": np.median(tsde),
        "p95_excess_cost": np.quantile(tsde, 0.95, method="inverted_cdf"),
        "trimmed_excess_cost": stats.trim_mean(tsde, 0.1),
        "excess_over_first": (tsde - ce).mean(),
        "excess_over_first_error": stats.sem(tsde - ce),
        "growth": math.log10(tsde.mean() / early),
    }
    assert cells.iloc[1][list(wanted)].to_dict() == pytest.approx(wanted)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "cells.csv"), cells)


def test_a_learner_may_appear_with_different_options():
    cells = sweep(SCALAR, ["ts", ("ts", {"inflation": 2})], seeds=1)
    bolder = load_scenario(SCALAR).override(learner="ts")
    bolder = bolder.replace({"controller.options.inflation": 2})
    assert list(cells.learner) == ["ts", "ts@inflation=2"]
    assert cells.mean_cost[0] != cells.mean_cost[1] == pytest.approx(simulate(bolder).mean_cost)


def test_estimation_error_is_that_of_the_summary():
    run = sweep("demo", "tsde", seeds=1, steps=300, by="run").iloc[0]
    learned = simulate("demo", learner="tsde", steps=300, seed=0).estimate
    model = load_scenario("demo").plant.model
    error = np.hstack([learned.A - model.A, learned.B - model.B])
    assert run.estimation_error == pytest.approx(np.linalg.norm(error))


def test_diverged_and_failed_runs_are_counted_and_shown(tmp_path):
    cells = sweep(SCALAR, ["ce", Moody], [0.1, 1.0], 10, out=tmp_path)
    cells = cells.set_index(["learner", "drop_rate"])
    lost, moody = cells.loc["ce", 1.0], cells.loc["Moody", 0.1]
    assert (lost.diverged, lost.completed) == (10, 0)
    assert math.isnan(lost.mean_cost)
    assert 0 < moody.failed == 10 - moody.completed < 10
    assert math.isfinite(moody.mean_excess_cost)
    assert math.isnan(moody.p95_excess_cost)
    page = (tmp_path / "report.html").read_text()
    assert f"{cells.diverged.sum()} diverged and {cells.failed.sum()} failed" in page
    assert "ZeroDivisionError: &lt;b&gt;no" in page
    assert "mean-square limit" in page
    for name in ("excess-over-time", "against-drop-rate", "error-over-time", "compute-time"):
        assert (tmp_path / f"figures/{name}.pdf").read_bytes().startswith(b"%PDF")
        assert "<svg" in (tmp_path / f"figures/{name}.svg").read_text()
    curve = pd.read_csv(tmp_path / "figures/excess-over-time.csv").query("series == 'ce'").dropna()
    assert curve.y.iloc[-1] == pytest.approx(cells.loc["ce", 0.1].mean_excess_cost)


@pytest.mark.parametrize(
    "how",
    [
        {"seeds": 1, "steps": 1},
        {"learners": "oracle", "drop_rates": np.linspace(0, 0.6, 13), "seeds": 2},
        {"vary": {"plant.on_drop": ["zero", "hold"], "plant.noise_std": [1, 2]}, "seeds": 2},
    ],
)
def test_odd_sweeps_have_a_report(tmp_path, how):
    cells = sweep(SCALAR, out=tmp_path, workers=1, **how)
    assert (cells.completed == cells.runs).all()
    assert "nan" not in (tmp_path / "report.html").read_text().lower().split()


def test_more_seeds_add_to_a_sweep_and_a_changed_one_is_refused(tmp_path):
    how = {"out": tmp_path, "report": False, "by": "run"}
    first = sweep(SCALAR, ["ce", "tsde"], seeds=2, **how)
    more = sweep(SCALAR, ["ce", "tsde"], seeds=4, **how)
    pd.testing.assert_frame_equal(more[:4], first)  # even the seconds that they took
    table = (tmp_path / "runs.csv").read_bytes()
    for scenario, learners, steps in [
        (SCALAR | {"cost": {"R": 2}}, ["ce", "tsde"], None),
        (SCALAR, ["tsde", "ce"], None),
        (SCALAR, ["ce", "tsde"], 201),
    ]:
        with pytest.raises(InputError, match="different study"):
            sweep(scenario, learners, seeds=4, steps=steps, **how)
    with pytest.raises(InputError, match="as many seeds as before"):
        sweep(SCALAR, ["ce", "tsde"], seeds=3, **how)
    assert (tmp_path / "runs.csv").read_bytes() == table


def test_a_changed_trace_or_learner_is_refused(tmp_path):
    def define(scale):
        names = {"__name__": "__main__", "EpisodicLearner": EpisodicLearner}
        exec(f"class Mine(EpisodicLearner):\n model = lambda _, now: {scale} * now[2].mean", names)
        return names["Mine"]

    trace, how = tmp_path / "trace.csv", {"seeds": 2, "out": tmp_path / "out", "report": False}
    trace.write_text("lost\n0\n0\n0\n1\n")
    scenario = SCALAR | {"channel": {"trace": str(trace)}}
    for _ in range(2):
        assert sweep(scenario, define(1.0), **how).completed[0] == 2
    with pytest.raises(InputError, match="changed: learners' code"):
        sweep(scenario, define(1.1), **how)
    trace.write_text("lost\n0\n0\n1\n0\n")
    with pytest.raises(InputError, match="changed: traces"):
        sweep(scenario, define(1.0), **how)


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ({"learners": ["tsde", "rbmel"]}, "did you mean rbmle"),
        ({"learners": [("ts", {"inflate": 1})]}, "did you mean inflation"),
        ({"learners": []}, "learners: expected from 1"),
        ({"learners": ["ce", "ce"]}, "twice"),
        ({"drop_rates": [0.1, 20]}, "for 20 %, write 0.2"),
        ({"drop_rates": [math.nan]}, "finite"),
        ({"drop_rates": range(10**15)}, "expected from 1 to 2,000"),
        ({"seeds": 0}, "seeds: expected a whole number"),
        ({"seeds": 10**9}, "seeds: expected a whole number"),
        ({"seeds": 10**6, "drop_rates": [0, 0.1]}, "2,000,000 runs"),
        ({"seeds": 1000, "steps": 10**10}, "ticks, and the limit"),
        ({"vary": {"cost.Q": range(1, 100), "cost.R": range(1, 100)}}, "9,801 cells"),
        ({"vary": {"channel.mean_burst": [2]}}, "did you mean mean_burst_length"),
        ({"vary": {"run.seed": [1]}}, "through its seeds"),
        ({"vary": {"run.rate_hz": [10]}}, "real time"),
        ({"from_prior": True}, "a prior over both"),
        ({"workers": 2, "scheduler": "unused"}, "a cluster has its own"),
        ({"by": "seed"}, "cell, run"),
    ],
)
def test_bad_sweeps_are_refused_before_any_work(tmp_path, how, message):
    with pytest.raises(InputError, match=message):
        sweep(SCALAR, out=tmp_path / "out", **how)
    assert not (tmp_path / "out").exists()


def test_draws_follow_the_truncated_prior():
    box = {"A": 1.1, "A_min": 0.8, "A_max": 1.2, "B": 2.0, "std": [0.3, 0.5]}
    prior = load_scenario(SCALAR).replace({"controller.prior": box}).controller.prior
    random = stream(0, "test")
    A, B = np.vstack([draw_model(prior, random) for _ in range(2000)]).T
    assert stats.kstest(A, stats.truncnorm(-1, 1 / 3, 1.1, 0.3).cdf).pvalue > 0.01
    assert stats.kstest(B, stats.norm(2.0, 0.5).cdf).pvalue > 0.01


def test_drawn_plants_can_be_stabilised_are_shared_and_can_be_run_again():
    scenario = load_scenario("paper-1").override(drop_rate=0.8, steps=100)
    drawn = [draw_plant(scenario.with_seed(seed))[0].plant.model.A.item() for seed in range(50)]
    assert 1.05 < max(drawn) < 0.8**-0.5
    runs = sweep(scenario, ["tsde", "ce"], seeds=3, from_prior=True, by="run")
    assert [A[0][0] for A in runs.A] == [A for A in drawn[:3] for _ in range(2)]
    last = runs.iloc[-1]
    alone = simulate(scenario.replace({"plant.A": last.A, "plant.B": last.B}), learner="ce", seed=2)
    assert last.excess_cost == pytest.approx(alone.excess_cost, rel=1e-9)


def test_paper_runs_a_published_learner_as_published():
    runs = sweep("paper-1", ["ce"], seeds=1, steps=100, paper=True, by="run")
    alone = simulate("paper-1", learner="ce", steps=100, seed=0, paper=True)
    assert runs.learner[0] == "ce (paper)"
    assert runs.excess_cost[0] == pytest.approx(alone.excess_cost, rel=1e-9)


def test_memory_does_not_grow_with_ticks_times_seeds():
    def peak(seeds, steps):
        tracemalloc.start()
        sweep(SCALAR, "fixed", seeds=seeds, steps=steps, workers=1)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    peak(1, 100)
    assert peak(8, 1_000_000) < 1.5 * peak(2, 200_000)


def test_the_command_prints_cells_and_writes_runs(tmp_path):
    (mine := tmp_path / "mine.py").write_text(
        "import lossyloop\nprint('loaded')\nclass Mine(lossyloop.EpisodicLearner): pass\n"
    )
    result = command(
        "sweep", "demo", "--learners", f"ip@dither=0.50, {mine}:Mine", "--seeds", 2,
        "--drop-rates", "0.1,1",
        "--steps", 400, "--vary", "plant.on_drop=zero,hold", "--vary", "cost.Q=[1, 2e0]",
        "--vary", "channel.mean_burst_length=none", "--out", tmp_path / "out", "--no-report",
        "--json",
    )  # fmt: skip
    cells = json.loads(result.stdout, parse_constant=pytest.fail)
    assert [cell["learner"] for cell in cells] == ["ip@dither=0.5"] * 4 + ["Mine"] * 4
    assert [cell["diverged"] for cell in cells] == [0, 0, 2, 2] * 2
    assert (cells[1]["plant.on_drop"], cells[1]["cost.Q"]) == ("hold", [1, 2])
    assert cells[2]["mean_cost"] is None
    assert "8 diverged" in result.stderr
    rows = list(csv.DictReader((tmp_path / "out/runs.csv").read_text().splitlines()))
    assert list(rows[0])[:6] == [
        "learner",
        "drop_rate",
        "seed",
        "status",
        "mean_cost",
        "excess_cost",
    ]
    assert len(rows) == 16


@pytest.mark.parametrize(
    "words",
    [("--drop-rates", "a"), ("--learners", "ts@a="), ("--vary", "cost.Q"), ("--vary", "cost.Q=[1")],
)
def test_the_command_names_a_bad_option(tmp_path, words):
    with pytest.raises(InputError, match=f"{words[0]}: expected"):
        command("sweep", "demo", "--out", tmp_path, *words)
