import csv
import json

import numpy as np
import pytest
from typer.testing import CliRunner

from lossyloop.cli import build_app
from lossyloop.controller.bandits import solve_mdp
from lossyloop.core.errors import InputError
from lossyloop.study import bandits
from lossyloop.study.bandits import Arms, LinearArms, Mdps, Stopwatch
from lossyloop.study.decisions import DecisionStudy


def study(folder, *words):
    arguments = ["study", *" ".join(words).split(), "--workers", "1", "--out", str(folder)]
    return CliRunner().invoke(build_app(), arguments, catch_exceptions=False).stdout


def regrets(output):
    return {row["learner"]: row["mean_regret"] for row in json.loads(output)}


def test_a_study_prints_json_and_writes_its_runs_and_report(tmp_path):
    words = "bandit --means 0.2,0.5,0.6 --learners rbmle,thompson --steps 500 --seeds 3 --json"
    rows = json.loads(study(tmp_path, words))
    assert [(row["learner"], row["runs"]) for row in rows] == [("rbmle", 3), ("thompson", 3)]
    with (tmp_path / "runs.csv").open() as file:
        runs = [float(run["regret"]) for run in csv.DictReader(file) if run["learner"] == "rbmle"]
    assert rows[0]["mean_regret"] == pytest.approx(np.mean(runs))
    assert rows[0]["standard_error"] == pytest.approx(np.std(runs, ddof=1) / np.sqrt(3))
    assert "Time per decision against regret" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("words", "learners"),
    [
        ("bandit --means=-1,0,2 --rewards gaussian", Arms.LEARNERS),
        ("bandit --means 1,3 --rewards exponential", Arms.LEARNERS),
        ("linear-bandit --arms 4", LinearArms.LEARNERS),
        ("linear-bandit --static", LinearArms.LEARNERS),
        ("mdp --states 3", Mdps.LEARNERS),
        ("mdp --states 4 --problem sparse", Mdps.LEARNERS),
        ("mdp --states 3 --problem riverswim", Mdps.LEARNERS),
    ],
)
def test_more_seeds_extend_a_study_to_what_a_fresh_one_gives(tmp_path, words, learners):
    words += " --steps 60 --no-report"
    assert learners[-1] in study(tmp_path / "a", words, "--seeds 1")
    extended = regrets(study(tmp_path / "a", words, "--seeds 2 --json"))
    assert extended == regrets(study(tmp_path / "b", words, "--seeds 2 --json"))
    assert tuple(extended) == learners
    assert min(extended.values()) >= 0


@pytest.mark.parametrize("kind", ["bandit", "linear-bandit", "mdp"])
def test_every_study_takes_rbmle_and_thompson(tmp_path, kind):
    words = "--learners rbmle,thompson --steps 60 --seeds 1 --no-report --json"
    assert list(regrets(study(tmp_path, kind, words))) == ["rbmle", "thompson"]


def test_thompson_sampling_on_an_mdp_is_tsde(tmp_path):
    words = "mdp --learners tsde,thompson,ucrl2 --steps 300 --seeds 2 --no-report --json"
    found = regrets(study(tmp_path, words))
    assert found["thompson"] == found["tsde"] != found["ucrl2"]


def test_the_curve_is_the_running_regret_whatever_the_block_size(monkeypatch):
    problem = Arms([0.3, 0.5, 0.6])
    jobs = DecisionStudy(problem, ["thompson"], 1000, 3)
    (whole,) = problem.regrets(1000, 2, Stopwatch(), learner="thompson")
    assert set(whole.round(9)) == {0, 0.1, 0.3}
    monkeypatch.setattr(bandits, "BLOCK", 21)
    assert jobs.run(2)["curve"] == pytest.approx(whole.cumsum()[jobs.checkpoints - 1])


def test_mdp_regret_is_the_shortfall_from_the_best_average_reward():
    # UCRL2 is far from learning this chain so soon, and earns next to nothing.
    problem = Mdps("riverswim", 8)
    best = solve_mdp(*problem.draw(np.random.default_rng(0))).average_reward
    assert best == pytest.approx(6 / 7, abs=1e-4)  # each state is seven times as likely as the last
    (regret,) = problem.regrets(3000, 0, Stopwatch(), learner="ucrl2")
    assert regret.mean() == pytest.approx(best, abs=0.03)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("bandit --means 0.5,1.5", "means: expected numbers from 0 to 1"),
        ("bandit --means 0.5,nan", "NaN"),
        ("bandit --means 0.5,high", "--means"),
        ("bandit --means 0.5", "from 2 to"),
        ("bandit --rewards gausian", "did you mean gaussian"),
        ("bandit --learners rbmle,thomson", "did you mean thompson"),
        ("bandit --learners ,", "learners"),
        ("bandit --steps 0", "steps"),
        ("bandit --seeds 10000000", "seeds"),
        ("bandit --exploration nan", "exploration"),
        ("linear-bandit --features 0", "features"),
        ("mdp --states 900", "at most"),
        ("mdp --problem riverswim --actions 3", "2 for riverswim"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(tmp_path, words, message):
    with pytest.raises(InputError, match=message):
        study(tmp_path / "out", words)
    assert not (tmp_path / "out").exists()
