"""Runs every `bench_*.py`, or those whose names are given, and prints one table."""

import importlib
import os
import pkgutil
import platform
import sys

import benchmarks
from benchmarks.harness import Row

HEADER = (
    "| what | ours | baseline | ratio | target | peak MB | at 10× |\n|---|---|---|---|---|---|---|"
)


def figure(value: float, unit: str) -> str:
    if unit != "s":
        return f"{value:.3g} {unit}"
    scale, name = next((s, n) for s, n in ((1, "s"), (1e-3, "ms"), (0, "µs")) if value >= s)
    return f"{value / (scale or 1e-6):.3g} {name}"


def compare(ratio: float, unit: str) -> str:
    if unit == "s" and 0 < ratio < 0.001:
        return f"{1 / ratio:,.0f}× faster"
    return f"{1 / ratio:.3g}× faster" if unit == "s" and 0 < ratio <= 0.6 else f"{ratio:.3g}×"


def line(row: Row) -> tuple[str, bool]:
    ratio = row.ours / row.baseline if row.baseline else float(row.ours > 0)
    missed = row.at_most is not None and bool(ratio > row.at_most)
    target = "" if row.at_most is None else compare(row.at_most, row.unit) + " **missed**" * missed
    cells = (
        row.what,
        figure(row.ours, row.unit),
        f"{figure(row.baseline, row.unit)}, {row.baseline_name}",
        compare(ratio, row.unit),
        target,
        f"{row.peak_mb:.0f}" if row.peak_mb else "",
        f"{row.growth:.2g}×" if row.growth else "",
    )
    return f"| {' | '.join(cells)} |", missed


def main() -> int:
    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}\n")
    print(HEADER)
    misses = 0
    for module in pkgutil.iter_modules(benchmarks.__path__):
        name = module.name.removeprefix("bench_")
        if name != module.name and name in (sys.argv[1:] or [name]):
            for row in importlib.import_module(f"benchmarks.{module.name}").rows():
                text, missed = line(row)
                misses += missed
                print(text, flush=True)
    print(f"\n{misses} targets missed" if misses else "\nAll targets met")
    return int(misses > 0)


if __name__ == "__main__":
    sys.exit(main())
