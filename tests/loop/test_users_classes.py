"""Users' own plants and learners, well behaved and not."""

import sys

import pytest

from lossyloop import simulate
from tests.plants import STABLE, varied

LEARNERS = """
import lossyloop
import tuning

print("loading")

class Scaled(lossyloop.EpisodicLearner):
    OPTIONS = {"scale": 1.0}

    def model(self, now):
        print("planning")
        return now.belief.mean * self.setup.options["scale"] * tuning.FACTOR

class Faulty(lossyloop.EpisodicLearner):
    def model(self, now):
        return 1 / 0
"""
MODES = pytest.mark.parametrize("mode", [(), ("--in-process",)], ids=["three", "one"])


@pytest.fixture
def mine(tmp_path):
    (tmp_path / "lab").mkdir()
    (tmp_path / "lab" / "tuning.py").write_text("FACTOR = 1.01")
    (tmp_path / "lab" / "mine.py").write_text(LEARNERS)
    return "lab/mine.py"


@MODES
def test_a_learner_takes_options_imports_its_neighbours_prints_and_replays(commands, mine, mode):
    scenario = varied(STABLE, controller={"learner": None, "options": {"scale": 0.9}})
    learner = "--learner", f"{mine}:Scaled"
    summary = commands.json(
        "run", commands.scenario(scenario), *learner, "--out", "run", "--no-report", *mode
    )
    assert (summary["status"], summary["learner"]) == ("completed", "Scaled")
    assert commands.run("replay", "run", *learner).returncode == 0
    assert "--learner FILE.py:Class" in commands.run("replay", "run").stderr


@MODES
def test_a_learner_that_raises_ends_the_run_and_is_located(commands, mine, mode):
    summary = commands.json("run", "--learner", f"{mine}:Faulty", "--no-report", *mode, status=3)
    assert summary["reason"].startswith("ZeroDivisionError in model (mine.py, line 16)")


def test_users_classes_reach_processes_that_are_spawned(commands, mine, tmp_path):
    (tmp_path / "spawning.py").write_text(
        "import multiprocessing, lossyloop.cli, lossyloop.loop.launcher as launcher\n"
        "launcher._CONTEXT = multiprocessing.get_context('spawn')\n"
        "if __name__ == '__main__': lossyloop.cli.main()"
    )
    program = [sys.executable, "spawning.py", "run", "--steps", "50", "--no-report", "--learner"]
    assert commands.run(f"{mine}:Scaled", program=program).returncode == 0
    assert "(mine.py, line 16)" in commands.run(f"{mine}:Faulty", "--json", program=program).stdout


def test_a_users_plant_that_runs_away_ends_as_diverged_in_three_processes(commands, tmp_path):
    (tmp_path / "rig.py").write_text(
        "class Rig:\n    x = 1.0\n    def read(self): return [self.x]\n"
        "    def write(self, u): self.x *= 10"
    )
    file = commands.scenario({"controller": {"learner": "fixed", "initial_gain": -1e6}})
    summary = commands.json("run", file, "--plant-class", "rig.py:Rig", "--no-report", status=3)
    assert summary["status"] == "diverged"


def test_a_safe_input_that_cannot_be_written_is_reported():
    class Stuck:
        def read(self):
            return [1.0]

        def write(self, u):
            if u[0] == 7:
                raise OSError("unplugged")

    summary = simulate({"plant": {"safe_input": 7}}, plant=Stuck(), learner="fixed", steps=3)
    assert summary.status == "tripped"
    assert "may still be on" in summary.reason
