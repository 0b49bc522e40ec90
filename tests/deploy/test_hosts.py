import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import typer
import yaml

from lossyloop import open_run, replay, simulate
from lossyloop.cli import build_app
from lossyloop.core.transport.keys import make_keys
from tests.commands import PATIENCE_S, strict_json
from tests.plants import STABLE, varied

DEPLOY = Path(__file__).parents[2] / "deploy"


def run_on_three_hosts(commands, transport, loss_percent, scenario):
    """Returns the plant's summary, with the three parts of the record merged in `plant`."""
    make_keys(commands.folder / "keys")
    script = Path(__file__).with_name("three-hosts")
    output = subprocess.check_output(
        [script, transport, str(loss_percent), commands.scenario(scenario)],
        cwd=commands.folder,
        env=os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"},
        timeout=PATIENCE_S,
    )
    for host in ("channel", "controller"):
        for part in (commands.folder / host).glob(f"{host}.*"):
            shutil.copy(part, commands.folder / "plant")
    return strict_json(output)


def test_over_tcp_real_loss_only_slows_a_lock_step_run(commands, tmp_path):
    scenario = varied(STABLE, channel={"drop_rate": 0.2}, run={"steps": 100})
    assert run_on_three_hosts(commands, "tcp", 3, scenario)["status"] == "completed"
    simulate(scenario, out=tmp_path / "alone")
    across, alone = (open_run(tmp_path / name).plant.read()["x"] for name in ("plant", "alone"))
    assert np.array_equal(across, alone)


def test_over_udp_real_loss_is_a_drop_rate_that_is_learned(commands, tmp_path):
    summary = run_on_three_hosts(
        commands, "udp", 30, varied(STABLE, run={"steps": 400, "rate_hz": 100})
    )
    run = open_run(tmp_path / "plant")
    answered = np.isfinite(run.plant.read()["round_trip_us"]).sum()
    assert summary["status"] == "completed"
    assert 0 < summary["delivered"] < 0.85 * 400
    assert answered < 0.85 * 400  # lost, not late
    assert run.summarise().estimate.drop_rate > 0.15
    assert replay(tmp_path / "plant").identical


def assert_accepted(arguments):
    command = typer.main.get_command(build_app()).commands[arguments[0]]
    assert command.make_context(arguments[0], list(arguments[1:])).params


@pytest.mark.parametrize(
    "unit", sorted(DEPLOY.glob("systemd/*.service")), ids=lambda unit: unit.stem
)
def test_the_units_verify_and_their_commands_parse(unit):
    result = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    (line,) = (line for line in unit.read_text().splitlines() if line.startswith("ExecStart="))
    assert_accepted(shlex.split(line)[2:])


def test_the_containers_commands_parse_and_publish_no_port():
    for service in yaml.safe_load((DEPLOY / "docker/compose.yaml").read_text())[
        "services"
    ].values():
        build = service["build"]
        assert (DEPLOY / "docker" / build["context"] / build["dockerfile"]).is_file()
        assert "ports" not in service
        assert_accepted(service["command"])
