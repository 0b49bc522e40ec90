"""`sweep`: many seeded runs, over learners, drop rates and any other settings."""

import collections
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from lossyloop.core.section import Section
from lossyloop.report.sheets import write_csv
from lossyloop.scenario import ScenarioLike, load_scenario
from lossyloop.study.grid import make_grid
from lossyloop.study.journal import Result
from lossyloop.study.runner import run_jobs
from lossyloop.study.scores import Score
from lossyloop.study.trials import FROM_SUMMARY, Trials

if TYPE_CHECKING:
    import pandas

_RUN_COLUMNS = ("status", *FROM_SUMMARY, "estimation_error", "seconds", "reason")


class Sweep:
    """A sweep that has been checked. `run` it, and then read its `cells`."""

    def __init__(self, trials: Trials, folder: Path | None) -> None:
        self.trials, self.folder, grid = trials, folder, trials.grid
        self.scores = [
            Score(cell, grid.seeds, ticks)
            for cell, ticks in zip(grid.cells, trials.ticks, strict=True)
        ]
        self._columns = (*_RUN_COLUMNS, *("AB" if trials.from_prior else ""))
        self.header = ["learner", "drop_rate", "seed", *self._columns, *grid.cells[0].settings]
        self.runs: list[list[Any]] = []

    def run(self, keep_runs: bool = False, **how: Any) -> None:
        """`how` goes to `run_jobs`."""
        results = run_jobs(self.trials, self.folder, **how)
        first = next(results)  # All are done now, and the folder is this sweep's.
        rows = self._score(itertools.chain([first], results), keep_runs)
        if self.folder is None:
            collections.deque(rows, maxlen=0)
            return
        write_csv(self.folder / "runs.csv", self.header, rows)
        cells = self.cells
        write_csv(self.folder / "cells.csv", list(cells[0]), (row.values() for row in cells))

    @property
    def cells(self) -> list[dict[str, Any]]:
        """Each is compared with the first learner's cell under the same conditions."""
        first = [each for each in self.scores if each.cell.learner == self.scores[0].cell.learner]
        return [score.row(first[i % len(first)]) for i, score in enumerate(self.scores)]

    def write_report(self) -> Path:
        from lossyloop.report.page import write_page
        from lossyloop.study.sweep_page import sweep_page

        assert self.folder is not None
        page = sweep_page(self.trials, self.scores, self.cells)
        return write_page(page, self.folder, figures=True)

    def _score(self, results: Iterable[Result], keep_runs: bool) -> Iterator[list[Any]]:
        """Yields each run's row, once it is counted."""
        for job, result in enumerate(results):
            seed, index = divmod(job, len(self.scores))
            (score := self.scores[index]).add(seed, result)
            cell, values = score.cell, map(result.get, self._columns)
            row = [cell.learner, cell.drop_rate, seed, *values, *cell.settings.values()]
            if keep_runs:
                self.runs.append(row)
            yield row


def sweep(
    scenario: ScenarioLike,
    learners: Iterable[Any] | None = None,
    drop_rates: Iterable[float] | None = None,
    seeds: int = 20,
    *,
    steps: int | None = None,
    vary: Mapping[str, Iterable[Any]] | None = None,
    from_prior: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    out: str | os.PathLike[str] | None = None,
    report: bool = True,
    by: Literal["cell", "run"] = "cell",
) -> "pandas.DataFrame":
    """Run seeds 0 to `seeds` − 1 of every mix of settings. Returns a row for each cell, or run.

    `learners` are names or classes, alone or with options: `("ofulq", {"radius": 1})`. `vary`
    gives values for other keys, such as `{"channel.mean_burst_length": [2, 8]}`. `from_prior`
    draws each seed's plant from the learner's prior. `out` is a folder for the results and the
    report, in which a stopped sweep resumes; without it nothing is written. `scheduler` is the
    address of a Dask cluster.
    """
    by_run = Section("", {"by": by}, ["by"]).choice("by", ("cell", "run")) == "run"
    grid = make_grid(load_scenario(scenario), learners, drop_rates, seeds, steps, vary)
    study = Sweep(Trials(grid, from_prior), None if out is None else Path(out))
    study.run(by_run, workers=workers, scheduler=scheduler)
    if out is not None and report:
        study.write_report()
    import pandas

    if by_run:
        return pandas.DataFrame(study.runs, columns=study.header)
    return pandas.DataFrame(study.cells)
