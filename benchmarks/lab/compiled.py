"""The exported C law beside the frozen Python controller, on rigs whose link loses nothing."""

import ctypes
import subprocess
import tempfile
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from numpy.typing import ArrayLike

import lossyloop
from benchmarks.lab.rig import Rig
from benchmarks.lab.rigs import RIGS
from benchmarks.lab.scores import Scores, score
from benchmarks.lab.trial import run_baseline, trial
from lossyloop.core.arrays import Vector
from lossyloop.core.errors import InputError

GCC = "gcc -std=c99 -O1 -Wall -Wextra -Wdouble-promotion -pedantic -Werror -shared -fPIC"
WRAPPER = """#include "rig.h"
static rig_state s;
const int inputs = RIG_INPUTS;
void reset(void) { rig_reset(&s); }
int step(const float *y, const float *setpoint, float *u) { return rig_step(&s, y, setpoint, u); }
"""


class CompiledLaw:
    """The header rig.h of a folder, called like a baseline."""

    def __init__(self, folder: Path) -> None:
        (folder / "rig.c").write_text(WRAPPER)
        subprocess.run([*GCC.split(), "rig.c", "-lm", "-o", "rig.so"], cwd=folder, check=True)
        self._library = ctypes.CDLL(str(folder / "rig.so"))
        self._u = np.zeros(ctypes.c_int.in_dll(self._library, "inputs").value, np.float32)
        self.reset()

    def reset(self) -> None:
        self._library.reset()
        self.fault = 0

    def __call__(self, y: ArrayLike, setpoint: ArrayLike, applied: object = None) -> Vector:
        y, setpoint = np.array(y, np.float32), np.array(setpoint, np.float32)
        self.fault = self._library.step(y.ctypes, setpoint.ctypes, self._u.ctypes)
        return self._u.astype(float)


def compare(
    kind: type[Rig], seed: int, variant: str = "steps", move_share: float = np.inf
) -> tuple[Scores, Scores]:
    """Learn from a PID at 20 % drops. Then score the C law and the frozen one, each from cold."""
    limit = {"cost.max_move": move_share * np.subtract(kind.u_max, kind.u_min)}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        trial(kind, "from_pid", seed, changes=limit, out=folder / "run")
        lossyloop.learned_model(folder / "run").write_header(folder / "rig.h")
        law, rig = CompiledLaw(folder), kind(seed + 1000, variant)
        tripped = run_baseline(rig, law, seed, drop_rate=0.0) or bool(law.fault)
        frozen = trial(
            kind, "from_pid", seed + 1000, variant, limit | {"channel.drop_rate": 0.0},
            resume=folder / "run", freeze=True,
        )  # fmt: skip
    return score(rig, tripped), frozen.score


def main(
    rigs: Annotated[
        list[str] | None, typer.Argument(help="All the tuning rigs by default.")
    ] = None,
    seeds: Annotated[int, typer.Option(min=1)] = 3,
    variant: str = "steps",
    move_share: Annotated[float, typer.Option(help="max_move, over an input's span.")] = np.inf,
) -> None:
    """Print the C law's median (and worst) scores, and those over the frozen controller's."""
    for name in rigs or RIGS:
        pairs = []
        for seed in range(seeds):
            try:
                pairs.append(compare(RIGS[name], seed, variant, move_share))
            except InputError as refusal:
                print(f"{name}, seed {seed}: {refusal}")
        if not pairs:
            continue
        ours, frozen = (Scores(*np.transpose(scores)) for scores in zip(*pairs, strict=True))
        line = f"{name:15} trips {np.sum(ours.tripped):g} and {np.sum(frozen.tripped):g}"
        for label, values in {
            "iae_track ratio": ours.iae_track / frozen.iae_track,
            "iae_load ratio": ours.iae_load / frozen.iae_load,
            "steady": ours.steady,
            "frozen's steady": frozen.steady,
        }.items():
            line += f"  {label} {np.median(values):.3g} ({np.max(values):.3g})"
        print(line, flush=True)


if __name__ == "__main__":
    typer.run(main)
