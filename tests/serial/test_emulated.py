"""The real firmware under simavr. Times are the chip's own, so a busy machine changes nothing."""

import os
import re
import signal
import subprocess

import pytest

from lossyloop.core.errors import InputError
from lossyloop.plant.serial import handshake, session
from lossyloop.plant.serial.probe import probe_board
from tests.serial.bench import DEPLOY
from tests.serial.bridge import behind_a_socket
from tests.serial.emulated import EmulatedBoard, drive_until, open_rig

UNO_RAM = 2048


@pytest.mark.parametrize("sketch", ["my_rig", "uno_motor", "tclab"])
def test_each_sketch_leaves_half_of_an_unos_ram_free(sketch):
    command = [DEPLOY / "emulate-board", "--build", "--sketch", DEPLOY / "firmware" / sketch]
    built = subprocess.run(command, capture_output=True, text=True, check=True)
    assert built.stdout.endswith(f"{sketch}.ino.hex\n")
    stack = 400  # the deepest calls hold a frame and a set of readings, 170 bytes
    assert int(re.search(r"variables use (\d+)", built.stderr)[1]) + stack < UNO_RAM / 2


def test_a_sketch_that_includes_the_avr_header_builds_for_a_leonardo(tmp_path):
    text = (DEPLOY / "firmware/my_rig/my_rig.ino").read_text()
    (tmp_path / f"{tmp_path.name}.ino").write_text(text.replace("LossyLoop.h", "LossyLoopAVR.h"))
    command = [DEPLOY / "emulate-board", "--build", "--sketch", tmp_path]
    command += ["--fqbn", "arduino:avr:leonardo"]
    built = subprocess.run(command, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    assert f"Maximum is {UNO_RAM} bytes" not in built.stderr


def test_probe_reports_the_board_and_moves_nothing(uno, commands):
    found = commands.json("probe", uno.port)
    assert (found["name"], found["sensors"][0]["name"]) == ("uno-motor", "speed")
    assert found["round_trip_ms"]["p50"] > found["wire_ms"] / 2  # the chip is paced in 0.5 ms steps
    assert found["max_rate_hz"] < 1000 / found["round_trip_ms"]["p99"]
    shown = commands.run("probe", uno.port).stdout
    assert re.search("actuator +drive: -255 to 255 pwm, safe at 0, no slew limit", shown)
    uno.unplug()
    assert uno.drives == []


def test_probe_lists_ports_and_refuses_a_missing_one(tmp_path, commands):
    assert isinstance(commands.json("probe"), list)
    refused = commands.run("probe", tmp_path / "missing")
    assert (refused.returncode, refused.stdout) == (2, "")
    assert refused.stderr.startswith("error: port")


def test_a_wrong_baud_rate_is_refused(uno, monkeypatch):
    monkeypatch.setattr(handshake, "QUIET_S", 0.0)
    monkeypatch.setattr(handshake, "BOOT_S", 0.3)
    with pytest.raises(InputError, match="baud"):
        probe_board(uno.port, 9600)
    assert probe_board(uno.port, 115_200).name == "uno-motor"


def test_the_watchdog_ends_a_hung_sensor_read_and_the_run_resumes(uno):
    with open_rig("uno-motor", uno.port, **{"plant.on_drop": "hold"}) as device:
        device.start()
        drive_until(device, [-6.0], lambda reading: reading.x and reading.x[0] < -100)
        uno.process.send_signal(signal.SIGUSR2)
        drive_until(device, [-6.0], lambda _: uno.resets)
        drive_until(device, [6.0], lambda reading: reading.x and reading.x[0] > 100)
    uno.wait_until(lambda: not uno.driving)
    (hang_s,), (reset_s,) = uno.hangs, uno.resets
    assert hang_s < reset_s < hang_s + 0.1  # the watchdog's doing
    assert uno.longest_unattended_s() <= 0.2


@pytest.mark.parametrize("name", ["uno", "mega", "old-nano"])
def test_a_board_connects_through_its_bootloader_and_comes_back_from_a_hang(name, monkeypatch):
    with EmulatedBoard("--board", name) as board:
        for module in (handshake, session):
            monkeypatch.setattr(module, "time", board)
        with open_rig("uno-motor", board.port, **{"plant.on_drop": "hold"}) as device:
            assert board.starts[-1] - board.resets[0] > 0.8  # the bootloader's wait
            device.start()
            drive_until(device, [-6.0], lambda reading: reading.x and reading.x[0] < -100)
            resets, starts = len(board.resets), len(board.starts)
            board.process.send_signal(signal.SIGUSR2)
            drive_until(device, [-6.0], lambda _: len(board.starts) > starts)
            drive_until(device, [6.0], lambda reading: reading.x and reading.x[0] > 100)
            (hang_s,), (start_s,) = board.hangs, board.starts[starts:]
            off_s = next(t for t, pins in board.drives if t > hang_s and pins == [0])
            assert off_s < hang_s + 0.1
            assert not [t for t, _ in board.drives if off_s < t < start_s]
            assert len(board.resets) - resets == (name != "old-nano")

            board.process.send_signal(signal.SIGUSR1)  # the reset button, in mid-run
            drive_until(device, [6.0], lambda _: len(board.starts) > starts + 1)
            drive_until(device, [-6.0], lambda reading: reading.x and reading.x[0] < -100)
    assert board.longest_unattended_s() <= 0.2


def test_after_a_reset_the_pin_waits_for_a_new_handshake(uno):
    with open_rig("uno-motor", uno.port, **{"plant.on_drop": "hold"}) as device:
        device.start()
        drive_until(device, [6.0], lambda reading: reading.on_time)
        uno.process.send_signal(signal.SIGUSR1)
        uno.wait_until(lambda: uno.resets and not uno.driving)
        changes = len(uno.drives)
        drive_until(device, [6.0], lambda reading: reading.x is None)
        assert len(uno.drives) == changes
        assert drive_until(device, [3.0], lambda r: r.on_time).applied == pytest.approx([3], 0.01)


def test_the_tclab_sketch_and_scenario_match_and_the_heaters_time_out():
    changes = {"run.rate_hz": 10, "plant.command_timeout_s": 0.3}
    with EmulatedBoard("--rig", "tclab") as board, open_rig("tclab", board.port, **changes) as rig:
        rig.start()
        reading = drive_until(rig, [100.0, 50.0], lambda reading: reading.on_time)
        assert reading.x == pytest.approx([21, 21], abs=1)
        board.wait_until(lambda: board.drives and not board.driving)
    assert [200 / 255, 50 / 255] in [pytest.approx(pins, abs=1e-3) for _, pins in board.drives]
    assert board.longest_unattended_s() <= 0.3


def test_a_board_behind_a_socket_url(uno):
    with (
        behind_a_socket(uno) as url,
        open_rig("uno-motor", url, **{"run.rate_hz": 10}) as device,
    ):
        device.start()
        assert drive_until(device, [12.0], lambda r: r.on_time).applied[0] > 11.9
    uno.wait_until(lambda: uno.drives and not uno.driving)


def test_written_firmware_keeps_edits_and_emulates_from_its_folder(tmp_path, commands):
    folder = tmp_path / "my firmware"
    assert commands.run("firmware", folder).returncode == 0
    sketch = folder / "firmware/my_rig/my_rig.ino"
    sketch.write_text(edited := sketch.read_text().replace('"my rig"', '"edited"'))
    (folder / "emulator/port.h").unlink()
    again = commands.json("firmware", folder)
    assert again == {"written": [str(folder / "emulator/port.h")], "kept": [str(sketch)]}
    assert sketch.read_text() == edited
    with EmulatedBoard("--sketch", sketch.parent, script=folder / "emulate-board") as board:
        assert probe_board(board.port, 115_200).name == "edited"


def test_a_sketch_that_does_not_build_shows_why_and_leaves_nothing(tmp_path):
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken/broken.ino").write_text("#error not finished\n")
    done = subprocess.run(
        [DEPLOY / "emulate-board", "--sketch", tmp_path / "broken"],
        env=os.environ | {"XDG_CACHE_HOME": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout) == (2, "")
    assert "not finished" in done.stderr
    assert not list((tmp_path / "lossyloop/emulator").iterdir())
