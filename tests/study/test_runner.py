import json
import os
import signal
import subprocess
import sys
import textwrap

import numpy as np
import psutil
import pytest

from lossyloop.core.errors import InputError, RunCutShort
from lossyloop.core.plugins import load_class
from lossyloop.report.curves import MeanCurve, checkpoints
from lossyloop.study.jobs import Jobs
from lossyloop.study.runner import run_jobs


class Squares(Jobs):
    """Notes each job that it does in a file."""

    def __init__(self, count, log, name="squares"):
        self.count, self.log, self.definition = count, log, {"name": name}

    def prepare(self):
        self.prepared = True

    def run(self, job):
        assert self.prepared
        with self.log.open("a") as file:
            file.write(f"{job}\n")
        return {"square": job**2, "curve": np.array([job / 3, np.nan])}

    def done(self):
        return sorted(map(int, self.log.read_text().split()))


def expected(count):
    return [{"square": job**2, "curve": [job / 3, None]} for job in range(count)]


@pytest.mark.parametrize("workers", [1, 3])
def test_each_job_is_done_once_and_comes_back_in_order(tmp_path, workers):
    jobs, shown = Squares(200, tmp_path / "log"), []
    assert list(run_jobs(jobs, workers=workers, progress=shown.append)) == expected(200)
    assert jobs.done() == list(range(200))
    assert shown == sorted(shown)
    assert shown[-1] == 200


def test_workers_that_are_not_forked_get_the_users_classes(tmp_path, monkeypatch):
    monkeypatch.setattr("lossyloop.study.workers.START_METHOD", "spawn")
    (source := tmp_path / "mine.py").write_text(
        "from lossyloop.study.jobs import Jobs\n"
        "class Mine(Jobs):\n"
        "    count, definition = 3, {}\n"
        "    def prepare(self): pass\n"
        "    def run(self, job): return {'job': job}\n"
    )
    jobs = load_class(f"{source}:Mine")()
    assert list(run_jobs(jobs, workers=2)) == [{"job": job} for job in range(3)]


def test_a_journal_cut_at_any_byte_resumes_with_only_what_it_lacks(tmp_path):
    jobs, folder = Squares(3, tmp_path / "log"), tmp_path / "study"
    list(run_jobs(jobs, folder, workers=1))
    whole = (folder / "results.jsonl").read_bytes()
    for size in range(len(whole) + 1):
        (folder / "results.jsonl").write_bytes(whole[:size])
        jobs.log.write_text("")
        assert list(run_jobs(jobs, folder, workers=1)) == expected(3)
        assert jobs.done() == list(range(whole[:size].count(b"}]"), 3))


def test_another_study_or_a_stranger_folder_is_refused_untouched(tmp_path):
    folder, log = tmp_path / "study", tmp_path / "log"
    list(run_jobs(Squares(2, log), folder))
    before = {path: path.read_bytes() for path in folder.iterdir()}
    with pytest.raises(InputError, match=r"different study \(changed: name\)"):
        list(run_jobs(Squares(2, log, "cubes"), folder))
    assert before == {path: path.read_bytes() for path in folder.iterdir()}
    for taken in (tmp_path, log):
        with pytest.raises(InputError, match="holds no study"):
            list(run_jobs(Squares(2, log), taken))


@pytest.mark.parametrize("workers", [0, -1, 1.5, 10**6])
def test_bad_workers_are_refused(tmp_path, workers):
    with pytest.raises(InputError, match="workers: expected a whole number"):
        list(run_jobs(Squares(2, tmp_path / "log"), tmp_path / "study", workers=workers))
    assert not (tmp_path / "study").exists()


def test_a_worker_that_dies_ends_the_study_and_loses_no_result(tmp_path):
    class Fatal(Squares):
        def run(self, job):
            return os._exit(9) if job == 20 else super().run(job)

    with pytest.raises(RunCutShort, match="exit status 9"):
        list(run_jobs(Fatal(30, tmp_path / "first"), tmp_path / "study", workers=2))
    again = Squares(30, tmp_path / "second")
    assert list(run_jobs(again, tmp_path / "study", workers=2)) == expected(30)
    assert len(set(again.done()) & set(range(20))) <= 1  # the other worker's, under way


def test_an_error_in_a_worker_reaches_the_caller(tmp_path):
    class Refusing(Squares):
        def run(self, job):
            raise InputError("no such thing")

    with pytest.raises(InputError, match="no such thing"):
        list(run_jobs(Refusing(4, tmp_path / "log"), workers=2))


STUCK = """
    import os, pathlib, sys
    from lossyloop.study.jobs import Jobs
    from lossyloop.study.runner import run_jobs

    class Stuck(Jobs):
        count, definition = 20, {"name": "squares"}

        def prepare(self):
            pass

        def run(self, job):
            if job >= 10:
                os.write(1, b"%d\\n" % os.getpid())
                while True:
                    pass
            return {"square": job**2, "curve": [job / 3, None]}

    list(run_jobs(Stuck(), pathlib.Path(sys.argv[1]), workers=2))
"""


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_script_leaves_no_workers_and_resumes(tmp_path, ending):
    command = [sys.executable, "-c", textwrap.dedent(STUCK), tmp_path / "study"]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as script:
        workers = [psutil.Process(int(script.stdout.readline())) for _ in range(2)]
        try:
            script.send_signal(ending)
            script.communicate(timeout=60)  # The pipe ends only when its last writer does.
        except subprocess.TimeoutExpired:
            for process in (script, *workers):
                process.kill()
            raise
    jobs = Squares(20, tmp_path / "log")
    assert list(run_jobs(jobs, tmp_path / "study")) == expected(20)
    assert jobs.done() == list(range(10, 20))
    assert json.loads((tmp_path / "study/study.json").read_text())["name"] == "squares"


def test_mean_curve_agrees_with_numpy():
    random = np.random.default_rng(0)
    curves = 1e6 + random.standard_normal((50, 4))
    curves[random.random(curves.shape) < 0.2] = np.nan
    running = MeanCurve(4)
    for curve in curves:
        running.add(curve)
    error = np.nanstd(curves, axis=0, ddof=1) / np.sqrt(np.isfinite(curves).sum(axis=0))
    assert running.mean == pytest.approx(np.nanmean(curves, axis=0), rel=1e-12)
    assert running.standard_error == pytest.approx(error, rel=1e-6)


@pytest.mark.parametrize("steps", [1, 9, 10, 11, 2000, 10**10])
def test_checkpoints_rise_to_the_last_tick(steps):
    ticks = checkpoints(steps)
    assert ticks[-1] == steps
    assert (np.diff(ticks, prepend=0) > 0).all()
