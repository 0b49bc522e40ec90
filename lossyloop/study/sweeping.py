"""`sweep`: many seeded runs, over scenarios, learners, drop rates and any other settings."""

import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from lossyloop.core.arrays import as_path
from lossyloop.core.section import Section
from lossyloop.report.sheets import write_csv
from lossyloop.scenario import ScenarioLike
from lossyloop.study.cases import read_cases
from lossyloop.study.grid import make_grid
from lossyloop.study.journal import Journal
from lossyloop.study.results import SweepResults
from lossyloop.study.runner import run_jobs
from lossyloop.study.showing import with_charts, write_sweep_report
from lossyloop.study.trials import Trials

if TYPE_CHECKING:
    import pandas


def run_sweep(trials: Trials, folder: Path, **how: Any) -> SweepResults:
    """Do the runs that the folder lacks. `how` goes to `run_jobs`."""
    return SweepResults(trials.definition, trials.grid.seeds, run_jobs(trials, folder, **how))


def write_tables(results: SweepResults, folder: Path) -> None:
    write_csv(folder / "runs.csv", *_run_table(results, folder))
    cells = results.cells
    write_csv(folder / "cells.csv", list(cells[0]), (row.values() for row in cells))


def sweep(
    scenario: ScenarioLike | Sequence[ScenarioLike | tuple[str, ScenarioLike]],
    learners: Iterable[Any] | None = None,
    drop_rates: Iterable[float] | None = None,
    seeds: int = 20,
    *,
    plant: Any = None,
    steps: int | None = None,
    paper: bool = False,
    vary: Mapping[str, Iterable[Any]] | None = None,
    from_prior: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    out: str | os.PathLike[str] | None = None,
    report: bool = True,
    by: Literal["cell", "run"] = "cell",
) -> "pandas.DataFrame":
    """Run seeds 0 to `seeds` − 1 of every mix of settings. Returns a row for each cell, or run.

    `scenario` may be a list, in which `(name, scenario)` gives one a name. `plant` is your own
    class or a python-control system, or a list with one for each scenario. `learners` are names or
    classes, alone or with options: `("ofulq", {"radius": 1})`. `vary` gives values for other keys,
    such as `{"channel.mean_burst_length": [2, 8]}`. `from_prior` draws each seed's plant from the
    learner's prior. `out` is a folder for the results and the report, in which a stopped sweep
    resumes; without it nothing is kept. `scheduler` is the address of a Dask cluster. `paper` runs
    the published learners as published.
    """
    given = {"by": by, "from_prior": from_prior, "report": report}
    options = Section("", given, given)
    by_run = options.choice("by", ("cell", "run")) == "run"
    from_prior, report = options.flag("from_prior"), options.flag("report")
    cases = read_cases(scenario, plant, steps=steps, paper=paper)
    grid = make_grid(cases, learners, drop_rates, seeds, vary)
    trials = Trials(grid, from_prior)
    import pandas

    with tempfile.TemporaryDirectory() as scratch:
        folder = as_path(scratch if out is None else out, "out")
        results = run_sweep(trials, folder, workers=workers, scheduler=scheduler)
        if out is not None:
            write_tables(results, folder)
            if report:
                write_sweep_report(results, folder)
        if by_run:
            header, rows = _run_table(results, folder)
            return with_charts(pandas.DataFrame(rows, columns=header), results)
    return with_charts(pandas.DataFrame(results.cells), results)


def _run_table(results: SweepResults, folder: Path) -> tuple[list[str], Iterable[list[Any]]]:
    return results.run_table(Journal(folder).results(results.seeds * len(results.scores)))
