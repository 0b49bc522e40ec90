"""`identify` against SIPPY's N4SID and plain ARX, on a folder of logs or on simulated ones.

Run `python -m benchmarks.logs [FOLDER]`, after `pip install sippy_unipi`.
"""

import io
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import pandas as pd
import typer
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import dlsim, lfilter

import lossyloop
from lossyloop.core.arrays import Matrix

FITTED = 0.7  # the share of a log's rows
GIVEN = 20  # readings, at the start of a free run
SIMULATED = 40  # logs
ORDERS = (1, 2, 3, 4, 6, 8, 12)

Simulator = Callable[[Matrix, Matrix], Matrix]  # from the inputs and the first readings


class Log(NamedTuple):
    u: Matrix
    y: Matrix
    fitted: int = 0  # rows, if not the usual share

    def split(self) -> tuple["Log", "Log"]:
        """The rows to fit and those to predict, without any input that the first never move."""
        row = self.fitted or int(FITTED * len(self.y))
        u = self.u[:, np.ptp(self.u[:row], axis=0) > 0]
        return Log(u[:row], self.y[:row]), Log(u[row:], self.y[row:])


def read_folder(folder: Path) -> dict[str, Log]:
    """Each CSV file. The names of its inputs start with u, and those of its sensors with y.

    A column `fitted` may flag the first rows, as those to fit.
    """
    tables = {path.stem: pd.read_csv(path) for path in sorted(folder.glob("*.csv"))}
    if not tables:
        raise SystemExit(f"{folder}: expected a folder of CSV files")
    logs = {}
    for name, table in tables.items():
        u, y = (table.filter(regex=f"^{kind}").to_numpy(float) for kind in "uy")
        logs[name] = Log(u, y, int(np.sum(table.get("fitted", 0))))
        if not all(each.size and np.isfinite(each).all() for each in (u, y)):
            raise SystemExit(f"{name}: expected columns u… and y…, with a number in every cell")
    return logs


def random_log(seed: int) -> Log:
    """Steps on a plant with lags, dead times and perhaps a resonance, a bent gain and a load."""
    random = np.random.default_rng([seed, 12])
    (m, n), rows = random.choice([1, 1, 2, 3], 2), int(400 * 10 ** random.random())
    slowest = 3 * (rows / 90) ** random.random()
    hold = max(round(slowest * random.uniform(0.1, 1.5)), 1)
    u = random.uniform(-1, 1, (rows // hold + 1, m)).repeat(hold, axis=0)[:rows]

    def lagged(signal, poles):
        return lfilter([0, np.poly(poles).sum().real], np.poly(poles).real, signal)

    states = []
    for column in u.T:
        delay = int(slowest * random.choice([0, 0, 0.2, 0.6]))
        state = np.pad(column + random.choice([0, 0.15]) * column**2, (delay, 0))[:rows]
        for stage in range(random.integers(1, 4)):
            rate = 1 / (slowest * random.uniform(0.3, 1) / 2**stage)
            turns = np.array([3j, -3j] if random.random() < 0.15 and rate < 0.3 else [0])
            state = lagged(state, np.exp(rate * (turns - 1)))
            states.append((state, 2.0**stage))
    y = np.transpose([weight * state for state, weight in states])
    y = y @ random.standard_normal((len(states), n))
    for column in (y := y / y.std(axis=0)).T:
        load = lagged(random.standard_normal(rows), [1 - 1 / (slowest * random.uniform(0.5, 5))])
        column += random.choice([0, 0.05, 0.2]) * load / load.std()
        column += random.choice([0.003, 0.03, 0.1]) * random.standard_normal(rows)
    step = random.choice([0.001, 0.03])
    return Log(50 + 50 * u, 20 + step * np.round(y / step))


def percent(simulate: Simulator, log: Log) -> float:
    """The free-run fit, in the mean over the sensors."""
    return float(_percents(simulate, log).clip(0).mean())


@np.errstate(all="ignore")
def _percents(simulate: Simulator, log: Log) -> Matrix:
    y, free = log.y[GIVEN:], simulate(log.u, log.y[:GIVEN])[GIVEN:]
    return np.fmax(100 * (1 - np.sqrt(np.mean((y - free) ** 2, axis=0)) / y.std(axis=0)), -1000)


def ours(log: Log) -> Simulator:
    y, u = ({f"{k}{i}": each for i, each in enumerate(getattr(log, k).T)} for k in "yu")
    try:
        return lossyloop.identify(y | u, list(y), list(u)).simulate
    except lossyloop.InputError:
        return _failed


def _failed(u: Matrix, first: Matrix) -> Matrix:
    return np.full((len(u), first.shape[1]), np.nan)


def n4sid(log: Log, order: int = 4, from_rest: bool = False, horizon: int = 20) -> Simulator:
    """It has no offset, so signals are measured from their mean, or else from the first row.

    A free run starts from the state that best fits its first rows.
    """
    from sippy_unipi import system_identification

    u_mean, y_mean = (each[0] if from_rest else each.mean(axis=0) for each in (log.u, log.y))
    u_std, y_std = log.u.std(axis=0), log.y.std(axis=0)
    horizon = min(horizon, len(log.y) // (4 * (len(u_std) + len(y_std))))
    with redirect_stdout(io.StringIO()):
        model = system_identification(
            ((log.y - y_mean) / y_std).T, ((log.u - u_mean) / u_std).T, "N4SID",
            SS_fixed_order=order, SS_f=horizon,
        )  # fmt: skip
    system = model.A, model.B, model.C, model.D, 1

    def simulate(u: Matrix, first: Matrix) -> Matrix:
        u, first = (u - u_mean) / u_std, (first - y_mean) / y_std
        seen = np.vstack([model.C @ np.linalg.matrix_power(model.A, k) for k in range(GIVEN)])
        state = np.linalg.lstsq(seen, (first - dlsim(system, u[:GIVEN])[1]).ravel(), 1e-3)[0]
        return dlsim(system, u, x0=state)[1] * y_std + y_mean

    return simulate if len(model.A) == order else _failed


def arx(log: Log, order: int) -> Simulator:
    lags = sliding_window_view(np.hstack([log.y, log.u])[:-1], order, axis=0)
    z = np.column_stack([lags.reshape(len(lags), -1), np.ones(len(lags))])
    theta = np.linalg.lstsq(z, log.y[order:])[0]

    def simulate(u: Matrix, first: Matrix) -> Matrix:
        rows, n = np.hstack([np.pad(first, [(0, len(u) - GIVEN), (0, 0)]), u]), first.shape[1]
        for tick in range(GIVEN, len(u)):
            rows[tick, :n] = rows[tick - order : tick].T.ravel() @ theta[:-1] + theta[-1]
        return rows[:, :n]

    return simulate


def rivals(log: Log) -> list[Simulator]:
    """N4SID and ARX, each with the settings that best predict the last rows from the others."""
    early, late = log.split()
    choices = {n4sid: product(ORDERS, (False, True), (10, 20)), arx: product(ORDERS)}
    return [
        fit(log, *max(settings, key=lambda each: _percents(fit(early, *each), late).mean()))
        for fit, settings in choices.items()
    ]


@np.errstate(all="ignore")
def compare(log: Log) -> dict[str, float]:
    early, late = log.split()
    start = time.process_time()
    simulate = ours(early)
    middle = time.process_time()
    n4sid(early)
    times = {"identify, ms": middle - start, "N4SID of order 4, ms": time.process_time() - middle}
    found, *others = (percent(each, late) for each in (simulate, *rivals(early)))
    fits = {"identify": found, "N4SID": others[0], "ARX": others[1], "better rival": max(others)}
    return fits | {name: 1e3 * seconds for name, seconds in times.items()}


def main(
    folder: Annotated[
        Path | None, typer.Argument(help="CSV files with columns u… and y…. Default: simulate.")
    ] = None,
) -> None:
    """Print each log's free-run fit in %, with a negative one as 0, and the CPU time taken."""
    if not find_spec("sippy_unipi"):
        raise SystemExit("the comparison needs SIPPY: pip install sippy_unipi")
    logs = read_folder(folder) if folder else {str(k): random_log(k) for k in range(SIMULATED)}
    compare(random_log(1))  # to import and compile
    table = pd.DataFrame({name: compare(log) for name, log in logs.items()}).T
    table.loc["mean"] = table.mean()
    print(table.round(1).to_string())


if __name__ == "__main__":
    typer.run(main)
