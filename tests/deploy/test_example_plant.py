"""Other people's plants. The example sends only what the first release's manual described."""

import ast
import re
import socket
import sys
from pathlib import Path

import numpy as np

from lossyloop import open_run, replay
from lossyloop.core.messages import Measurement, decode
from lossyloop.core.transport.keys import make_keys

ROOT = Path(__file__).parents[2]
PLANT = ROOT / "deploy" / "example-plant.py"


def test_it_is_controlled_over_curve(commands, tmp_path):
    make_keys(tmp_path / "keys")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"tcp://127.0.0.1:{probe.getsockname()[1]}"
    shared = PLANT.with_suffix(".toml"), "--address", address, "--keys", "keys", "--out", "run"
    started = [commands.start(role, *shared) for role in ("channel", "controller")]
    started.append(commands.start(PLANT, address, 200, "keys", program=[sys.executable]))
    ended = [commands.finish(process) for process in started]
    assert [process.returncode for process in ended] == [0, 0, 0]
    assert " from 0 to 10 " in ended[1].stderr  # The test moves have the limits of its hello.
    run = open_run(tmp_path / "run")
    assert run.controller.last_event("end")["rejected"] == {}
    assert replay(run.folder).identical
    rows = run.controller.read()
    meant = {(row["first"], row["u"][0]) for row in rows}
    obeyed = [(row["measured"] - 1, row["applied"][0]) for row in rows[rows["delivered"] == 1]]
    assert obeyed
    assert set(obeyed) <= meant
    assert np.ptp([u for _, u in obeyed]) > 0


def test_it_needs_only_pyzmq_and_msgpack():
    nodes = [node for node in ast.walk(ast.parse(PLANT.read_text())) if type(node) is ast.Import]
    imported = {alias.name.partition(".")[0] for node in nodes for alias in node.names}
    assert imported - sys.stdlib_module_names == {"msgpack", "zmq"}
    assert "from lossyloop" not in PLANT.read_text()


def test_the_manuals_example_frame_is_what_it_says():
    manual = (ROOT / "docs/protocol.md").read_text("utf-8")
    block = re.search(r"```text\n(93 01 .*?)```", manual, re.S)[1]
    frame = bytes.fromhex("".join(line.partition("   ")[0] for line in block.splitlines()))
    assert decode(frame) == Measurement("r1", 7, [0.5], [2.0], True)
