"""A run's report, beside plotting every tick of its states and inputs with matplotlib."""

import io
import tempfile
import tracemalloc
from collections.abc import Iterator
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.harness import Row, best_times
from lossyloop import open_run, simulate
from lossyloop.report import write_report
from lossyloop.report.run_page import run_page


def plot_every_tick(folder: Path) -> None:
    rows, figure = open_run(folder).plant.read(), Figure()
    for axes, column in zip(figure.subplots(2), ("x", "applied"), strict=True):
        axes.plot(rows["step"], rows[column])
    figure.savefig(io.BytesIO(), format="svg")


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        short, long = Path(scratch, "short"), Path(scratch, "long")
        for folder, steps in ((short, 100_000), (long, 1_000_000)):
            simulate("uav", learner="tsde", steps=steps, out=folder)
        tenth, ours, plain = best_times(
            lambda: write_report(short),
            lambda: write_report(long),
            lambda: plot_every_tick(long),
            rounds=2,
        )
        tracemalloc.start()
        run_page(open_run(long))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        yield Row(
            "the report of a million ticks, 4 states", ours, plain, "one plot of every tick",
            peak_mb=peak / 1e6, growth=ours / tenth,
        )  # fmt: skip
