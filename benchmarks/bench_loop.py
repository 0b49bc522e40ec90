"""The tick in three processes: in lock-step, with every feature on, and against deadlines."""

import json
import multiprocessing
import os
import select
import signal
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import msgpack
import numpy as np
import zmq

from benchmarks import baselines
from benchmarks.commands import LOSSYLOOP, random_scenario, run
from benchmarks.harness import Row, one_core
from lossyloop.core.record import Part

TICKS, ROUNDS = 6000, 5
EVERY_FAULT = {
    "mean_burst_length": 2, "delay_ms": 2, "jitter_ms": 1, "duplicate_rate": 0.05,
    "reorder_rate": 0.02, "corrupt_rate": 0.02, "measurement_drop_rate": 0.05,
    "schedule": [{"start": 1000, "stop": 1005, "outage": True}],
}  # fmt: skip
RIG = {
    "plant": {
        "on_drop": "hold",
        "delay_steps": 1,
        "offset": 0.5,
        "input_min": -50,
        "input_max": 50,
    },
    "controller": {"learner": "auto"},
    "run": {"setpoint": [1.0, 0, 0, 0]},
}


def tick_seconds(*options: str, **tables: dict) -> float:
    """The whole tick, not only its round trip."""
    return run(random_scenario(4, 2, TICKS, **tables), *options).json["loop_seconds"] / TICKS


def median_seconds(**tables: dict) -> float:
    return run(random_scenario(4, 2, TICKS, **tables)).json["round_trip_us"]["p50"] / 1e6


@one_core()
def bare_seconds() -> float:
    return float(np.median(baselines.bare_round_trips(3000)))


def lock_step() -> Iterator[Row]:
    measures = {
        "bare": bare_seconds,
        "median": median_seconds,
        "rig median": lambda: median_seconds(**RIG),
        "plain": tick_seconds,
        "faults": lambda: tick_seconds(plant={"period_s": 0.01}, channel=EVERY_FAULT),
        "rig": lambda: tick_seconds(**RIG),
        "live": lambda: tick_seconds("--live"),
        "links": lambda: tick_seconds(
            channel={"links": [{"drop_rate": p} for p in (0.05, 0.1, 0.2, 0.4)]}
        ),
    }
    rounds = [{name: measure() for name, measure in measures.items()} for _ in range(ROUNDS)]
    t = {name: statistics.median(each[name] for each in rounds) for name in measures}
    yield Row(
        "three processes, 4 states: median round trip",
        t["median"],
        t["bare"],
        "bare round trip",
        1.25,
    )
    yield Row("the same: mean of the whole tick", t["plain"], t["bare"], "bare round trip", 1.25)
    what = "with a setpoint, limits, delay and `auto`: median round trip"
    yield Row(what, t["rig median"], t["bare"], "bare round trip", 1.6)
    yield Row("the same: mean, with identification", t["rig"], t["bare"], "bare round trip", 1.6)
    yield Row("with every fault on", t["faults"], t["plain"], "plain drops", 1.15)
    yield Row("with `--live`", t["live"], t["plain"], "without", 1.1)
    yield Row("with four links", t["links"], t["plain"], "one link", 1.05)


@one_core()
def bare_misses(rate_hz: int, ticks: int) -> float:
    """The share of missed deadlines when the baseline's three processes are paced as ours are."""
    spawn = multiprocessing.get_context("spawn")
    ports = spawn.Queue()
    (echo := spawn.Process(target=baselines._echo, args=(ports,), daemon=True)).start()
    (
        relay := spawn.Process(target=baselines._relay, args=(ports, ports.get()), daemon=True)
    ).start()
    with zmq.Context() as context, context.socket(zmq.PAIR) as socket:
        socket.linger = 0
        socket.connect(f"tcp://127.0.0.1:{ports.get()}")
        socket.send(msgpack.packb({"step": -1}))
        socket.recv()
        answered, skipped, begins = 0, 0, time.monotonic()
        for step in range(ticks):
            behind = max(int(np.ceil((time.monotonic() - begins) * rate_hz - 0.5)), 0)
            skipped, begins = skipped + behind, begins + behind / rate_hz
            time.sleep(max(begins - time.monotonic(), 0))
            socket.send(msgpack.packb({"step": step, "x": [0.1] * 12}))
            begins += 1 / rate_hz
            while (left := begins - time.monotonic()) > 0:
                if not socket.events & zmq.POLLIN:
                    select.select([socket.fd], (), (), left)
                if socket.events & zmq.POLLIN:
                    answered += msgpack.unpackb(socket.recv())["step"] == step
    for process in (echo, relay):
        process.terminate()
        process.join()
    return (ticks - answered + skipped) / ticks


def deadlines() -> Row:
    ours, bare = [], []
    for _ in range(3):
        summary = run(random_scenario(12, 4, 3000), "--rate", 1000, "--drop-rate", 0).json
        ours.append((3000 - summary["delivered"] + summary["skipped_ticks"]) / summary["steps"])
        bare.append(bare_misses(1000, 3000))
    # The target is twice the bare echo's share, or under 0.1 %.
    floor = max(100 * statistics.mean(bare), 0.05)
    what = "1 kHz, 12 states, replanning: deadlines missed"
    return Row(what, 100 * statistics.mean(ours), floor, "bare echo (at least 0.05 %)", 2, "%")


def restart() -> Row:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "run")
        command = [*LOSSYLOOP, "run", "uav", "--rate", "200", "--out", folder, "--no-report"]
        with subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as launcher:
            while len(Part(folder, "plant")) < 400:
                time.sleep(0.05)
            os.kill(
                json.loads((folder / "processes.json").read_text())["controller"], signal.SIGKILL
            )
            time.sleep(3)
            launcher.send_signal(signal.SIGINT)
        rows = Part(folder, "plant").read()
    commanded = np.append(rows["time_s"][rows["delivered"] == 1], rows["time_s"][-1])
    return Row(
        "a killed controller commands again after", np.diff(commanded).max(), 2.0, "the limit", 1
    )


def rows() -> Iterator[Row]:
    yield from lock_step()
    yield deadlines()
    yield restart()
