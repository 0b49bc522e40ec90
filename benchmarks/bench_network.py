"""TCP and UDP under real loss, between three network namespaces."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.commands import random_scenario, timed
from benchmarks.harness import Row
from lossyloop.core.encoding import to_toml
from lossyloop.core.transport.keys import make_keys

SCRIPT = Path(__file__).parents[1] / "tests" / "deploy" / "three-hosts"


def across_hosts(transport: str, loss_percent: int) -> dict:
    scenario = random_scenario(4, 2, 1000, channel={"drop_rate": 0}, run={"rate_hz": 200})
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        make_keys(Path("keys"))
        Path("scenario.toml").write_text(to_toml(scenario))
        return timed(SCRIPT, transport, loss_percent, "scenario.toml").json


def rows() -> Iterator[Row]:
    both = [across_hosts(transport, 10) for transport in ("udp", "tcp")]
    what = "UDP at 200 Hz, 10 % real loss towards the plant"
    starved = (100 * (1 - summary["delivered"] / summary["steps"]) for summary in both)
    yield Row(f"{what}: ticks with no command", *starved, "TCP", unit="%")
    for share in ("p50", "p99"):
        yield Row(
            f"the same: round trip, {share}",
            *(summary["round_trip_us"][share] / 1e6 for summary in both),
            "TCP",
        )
