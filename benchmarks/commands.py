"""Timing the real command."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lossyloop.core.encoding import to_toml

LOSSYLOOP = [sys.executable, "-m", "lossyloop"]


class Timed(NamedTuple):
    seconds: float
    peak_mb: float  # of the largest process
    output: str

    @property
    def json(self) -> Any:
        return json.loads(self.output)


# A child's peak memory starts at its parent's, so a small process stands in between.
_METER = """
import os, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)
print("", time.perf_counter() - started, usage.ru_maxrss / 1024, end="")
sys.exit(status != 0)
"""


def timed(*command: object, **environment: str) -> Timed:
    environment["PYTHONDONTWRITEBYTECODE"] = ""  # An installed package has its bytecode.
    output = subprocess.check_output(
        [sys.executable, "-S", "-c", _METER, *map(str, command)],
        stderr=subprocess.DEVNULL, text=True, env=os.environ | environment,
    )  # fmt: skip
    printed, seconds, peak_mb = output.rsplit(" ", 2)
    return Timed(float(seconds), float(peak_mb), printed)


def run(scenario: dict[str, Any], *options: object, **environment: str) -> Timed:
    """`lossyloop run --no-report --json`, in a folder that is thrown away."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "scenario.toml")
        file.write_text(to_toml(scenario))
        out = [] if "--out" in options else ["--out", Path(folder, "run")]
        return timed(
            *LOSSYLOOP, "run", file, "--no-report", "--json", *out, *options, **environment
        )


def random_scenario(
    states: int, inputs: int, steps: int, **tables: dict[str, Any]
) -> dict[str, Any]:
    """A random plant at the edge of stability, on the standard trial's terms, under TSDE."""
    random = np.random.default_rng([states, inputs])
    A = random.standard_normal((states, states))
    A *= 0.98 / abs(np.linalg.eigvals(A)).max()
    told = {"drop_rate": 0.2, "noise_std": 1.0, "initial_gain": np.zeros((inputs, states))}
    scenario = {
        "plant": {"A": A, "B": random.standard_normal((states, inputs)) / states**0.5},
        "channel": {"drop_rate": 0.2},
        "controller": {"learner": "tsde", **told},
        "run": {"steps": steps},
    }
    return {name: table | tables.get(name, {}) for name, table in scenario.items()}
