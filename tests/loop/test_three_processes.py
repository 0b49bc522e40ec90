"""`lossyloop run` and the three commands, as real processes."""

import os
import signal
import sys
from contextlib import ExitStack

import psutil
import pytest

from lossyloop import open_run, replay, simulate
from lossyloop.core.encoding import to_json
from lossyloop.loop.cores import claim_core
from lossyloop.loop.launcher import private_address
from tests.commands import is_gone, posix_only, press_ctrl_c, strict_json, wait_until
from tests.plants import DOUBLE_INTEGRATOR, SCALAR, STABLE, varied

TIMING = ("round_trip_us", "loop_seconds")


@pytest.fixture
def address():
    with private_address() as address:
        yield address


def assert_same_run(*folders):
    first, *others = (open_run(folder) for folder in folders)
    for other in others:
        for column in ("step", "x", "applied", "delivered"):
            assert other.plant.read()[column].tobytes() == first.plant.read()[column].tobytes()
        assert other.channel.read().tobytes() == first.channel.read().tobytes()
        assert other.controller.read().tobytes() == first.controller.read().tobytes()


def test_a_seed_gives_one_run_everywhere_and_two_runs_do_not_collide(commands, tmp_path):
    file = commands.scenario(DOUBLE_INTEGRATOR)
    started = [
        commands.start("run", file, "--out", out, "--no-report", "--json", *more)
        for out, *more in (["a"], ["b"], ["c", "--in-process"])
    ]
    summaries = [strict_json(commands.finish(process).stdout) for process in started]
    expected = strict_json(to_json(simulate(DOUBLE_INTEGRATOR, out=tmp_path / "d")))
    assert_same_run(*(tmp_path / out for out in "abcd"))
    assert summaries[0] == strict_json((tmp_path / "a" / "summary.json").read_text())
    assert 0 < summaries[0]["round_trip_us"]["p50"] <= summaries[0]["round_trip_us"]["max"]
    for summary in summaries:
        assert summary | dict.fromkeys(TIMING) == expected | dict.fromkeys(TIMING)


@pytest.mark.parametrize(
    "order", [("plant", "controller", "channel"), ("channel", "controller", "plant")]
)
def test_the_three_commands_start_in_any_order(commands, tmp_path, address, order):
    file, started = commands.scenario(DOUBLE_INTEGRATOR), []
    for role in order:
        started.append(commands.start(role, file, "--address", address))
        while "waiting" not in (line := started[-1].stderr.readline()):
            assert line
    assert [commands.finish(process).returncode for process in started] == [0, 0, 0]
    simulate(DOUBLE_INTEGRATOR, out=tmp_path / "alone")
    assert_same_run(*(tmp_path / "runs").iterdir(), tmp_path / "alone")


def test_started_apart_each_process_records_its_own_options(commands, tmp_path, address):
    file, shared = (
        commands.scenario(DOUBLE_INTEGRATOR),
        ("--address", address, "--out", "run"),
    )
    commands.start("controller", file, "--learner", "ce", *shared)
    commands.start("channel", file, "--drop-rate", 0.05, *shared)
    summary = commands.json("plant", file, *shared)
    alone = simulate(DOUBLE_INTEGRATOR, learner="ce", drop_rate=0.05)
    assert (summary["learner"], summary["excess_cost"]) == ("ce", alone.excess_cost)
    assert replay(tmp_path / "run").identical


@pytest.mark.parametrize("victim", ["plant", "channel", "controller"])
def test_started_apart_the_others_end_when_one_dies(commands, address, victim):
    file = commands.scenario(varied(STABLE, run={"steps": 10**9}))
    roles = ("channel", "controller", "plant")
    started = {
        role: commands.start(role, file, "--address", address, "--out", "run") for role in roles
    }
    wait_until(commands.ticks)
    started.pop(victim).kill()
    assert [commands.finish(process).returncode for process in started.values()] == [3, 3]


@pytest.mark.parametrize("victim", ["plant", "channel", "controller"])
def test_one_process_dying_ends_all_three_with_a_readable_record(commands, tmp_path, victim):
    launcher, pids = commands.launch(), commands.pids()
    psutil.Process(pids[victim]).kill()
    result = commands.finish(launcher)
    summary = strict_json(result.stdout)
    assert (result.returncode, summary["status"]) == (3, "peer_lost")
    assert victim in summary["reason"]
    assert all(map(is_gone, pids.values()))
    assert summary["steps"] == commands.ticks()
    assert replay(tmp_path / "run").identical


@pytest.mark.parametrize("mode", [(), ("--in-process",)], ids=["three", "one"])
def test_ctrl_c_ends_the_run_with_its_record(commands, mode):
    launcher = commands.launch(*mode)
    pids = {} if mode else commands.pids()
    press_ctrl_c(launcher)
    result = commands.finish(launcher)
    summary = strict_json(result.stdout)
    assert (result.returncode, summary["status"]) == (130, "interrupted")
    assert summary["steps"] == commands.ticks()
    assert all(map(is_gone, pids.values()))


@posix_only
def test_a_plant_that_is_told_to_stop_once_its_run_is_over_still_completes(commands, address):
    """`docker compose up --exit-code-from plant` does this as soon as the channel has exited."""
    file, shared = commands.scenario(STABLE), ("--address", address, "--out", "run")
    commands.start("controller", file, *shared)
    channel, plant = (commands.start(role, file, *shared) for role in ("channel", "plant"))
    assert commands.finish(channel).returncode == 0
    plant.send_signal(signal.SIGINT)
    assert commands.finish(plant).returncode == 0
    assert (commands.folder / "run" / "summary.json").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="only there does a run keep to one core")
def test_runs_never_share_a_core():
    cores, registry = os.sched_getaffinity(0), f"test-{os.getpid()}"
    with ExitStack() as runs:
        assert {runs.enter_context(claim_core(registry)) for _ in cores} == cores
        assert runs.enter_context(claim_core(registry)) is None
    with claim_core(registry) as core:
        assert core in cores


@posix_only  # Wine does not list a process's sockets.
def test_a_run_on_a_port_lets_no_one_else_in(commands, tmp_path):
    (too_long_for_ipc := tmp_path / ("x" * 90)).mkdir()
    commands.launch(env=os.environ | {"TMPDIR": str(too_long_for_ipc)})
    sockets = psutil.Process(commands.pids()["channel"]).net_connections()
    (port,) = (each.laddr.port for each in sockets if each.status == psutil.CONN_LISTEN)
    stranger = commands.run("controller", "--address", f"tcp://127.0.0.1:{port}")
    assert (stranger.returncode, "keys" in stranger.stderr) == (2, True)


def test_a_killed_launcher_leaves_no_orphans(commands, tmp_path):
    launcher, pids = commands.launch(), commands.pids()
    launcher.kill()
    wait_until(lambda: all(map(is_gone, pids.values())))
    assert open_run(tmp_path / "run").summarise().status == "interrupted"


def test_an_existing_folder_is_never_overwritten(commands, tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "notes.txt").write_text("mine")
    result = commands.run("run", "--out", "run")
    assert result.returncode == 2
    assert "never overwrites" in result.stderr
    assert [path.name for path in (tmp_path / "run").iterdir()] == ["notes.txt"]


def test_past_the_limit_it_warns_and_runs_until_it_diverges(commands):
    result = commands.run(
        "run", commands.scenario(SCALAR), "--drop-rate", 1, "--out", "run", "--json"
    )
    assert "limit of 0.694444" in result.stderr
    assert (result.returncode, strict_json(result.stdout)["status"]) == (3, "diverged")
    assert (commands.folder / "run" / "report.html").exists()


def test_bad_input_exits_with_2_and_leaves_nothing(commands, tmp_path):
    result = commands.run("run", commands.scenario({"cost": {"Q": 1}}), "--out", "run")
    assert result.returncode == 2
    assert "expected A and B" in result.stderr
    assert not (tmp_path / "run").exists()


@posix_only
def test_bad_input_leaves_a_linked_folder_in_place_and_empty(commands, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "link").symlink_to("empty")
    file = commands.scenario({"cost": {"Q": 1}})
    assert "expected A and B" in commands.run("run", file, "--out", "link").stderr
    assert not any((tmp_path / "empty").iterdir())


@posix_only
@pytest.mark.parametrize("mode", [(), ("--in-process",)], ids=["three", "one"])
def test_a_full_disk_stops_the_run_and_says_so(commands, mode):
    import resource

    simulate("demo", steps=10)  # so that no kernel has to be cached under the limit

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))

    arguments = "run", "--steps", 10**6, "--out", "run", "--no-report", "--json", *mode
    result = commands.run(*arguments, preexec_fn=limit_files)
    assert result.returncode == 3
    assert "disk is full" in strict_json(result.stdout)["reason"]
    assert commands.ticks() > 1000


def test_help_loads_no_numerical_library(commands):
    result = commands.run("--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"numpy", "numba", "scipy", "matplotlib", "pandas", "zmq"}


def test_the_channel_and_a_real_plant_load_only_what_they_use(commands, tmp_path, address):
    (tmp_path / "rig.py").write_text(
        "import sys\nclass Rig:\n    def read(self): return [1.0]\n"
        "    def write(self, u): open('loaded', 'w').write(' '.join(sys.modules))"
    )
    file = commands.scenario({"channel": {"drop_rate": 0.2}, "controller": {"learner": "fixed"}})
    shared = file, "--address", address, "--out", "run"
    listing = "import atexit, sys; atexit.register(lambda: print(*sys.modules));"
    program = [sys.executable, "-c", f"{listing} import lossyloop.cli; lossyloop.cli.main()"]
    channel = commands.start("channel", *shared, program=program)
    commands.start("controller", *shared)
    summary = commands.json("plant", *shared, "--plant-class", "rig.py:Rig", "--steps", 3)
    assert summary["learner"] == "fixed"
    unused = {"scipy.linalg", "pandas", "matplotlib", "lossyloop.controller", "lossyloop.theory"}
    assert unused & set((tmp_path / "loaded").read_text().split()) == set()
    loaded = set(commands.finish(channel).stdout.split())
    assert loaded & {*unused, "numba", "zmq"} == {"zmq"}
