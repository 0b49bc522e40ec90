"""Exported sketches on the emulated Uno, with no host but a terminal."""

import re
import signal
import tomllib

import numpy as np
import pytest
import serial

import lossyloop
from lossyloop.core.errors import InputError
from lossyloop.core.layout import Layout
from lossyloop.data.export.header import header_text
from lossyloop.data.export.sketch import write_sketch
from tests.commands import PATIENCE_S
from tests.laws import HEATER, random_law
from tests.plants import varied
from tests.serial.bench import DEPLOY
from tests.serial.emulated import EmulatedBoard
from tests.serial.stepped import SteppedBoard, run_stepped

# The emulator's motor in the board's counts, simulated.
MOTOR = {
    "plant": {
        "A": 0.8187, "B": 0.3276, "noise_std": 2.0, "period_s": 0.02, "on_drop": "hold",
        "input_min": -255, "input_max": 255, "state_min": -400, "state_max": 400,
        "actuators": [{"scale": 1.0}],
    },
    "cost": {"max_error": 20.0, "max_input": 60.0, "soft_max": 350},
    "run": {"setpoint": 150.0, "steps": 500},
}  # fmt: skip
# It times all that lies between a reading and the outputs, and finds the stack's deepest reach.
STOPWATCH = """#include <LossyLoop.h>
const lossyloop::Sensor SENSORS[] = {{"first", "V"}, {"second", "V"}};
const lossyloop::Actuator ACTUATORS[] = {{"drive", "pwm", -255, 255, 0, 100}};
uint32_t readUs, longestUs, ticks;
void readSensors(float *values) {
  for (int i = 0; i < 2; ++i) values[i] = random(-999, 999) * 1e-3;
  readUs = micros();
}
void writeOutputs(const int16_t *) {
  if (readUs) longestUs = max(longestUs, micros() - readUs);
  if (++ticks % 50) return;
  extern uint8_t __heap_start;
  int untouched = 0;
  while ((&__heap_start)[untouched] == 0) ++untouched;
  Serial.print(longestUs), Serial.print(' '), Serial.println(untouched);
}
lossyloop::Board board(Serial, "stopwatch", SENSORS, ACTUATORS, 2000);
void setup() { board.begin(), Serial.begin(115200); }
void loop() { board.poll(); }
"""


class Terminal(serial.Serial):
    def __init__(self, board):
        super().__init__(board.port, 115_200, timeout=PATIENCE_S)

    def ask(self, line):
        self.write(line.encode() + b"\r\n")
        return self.readline().decode().strip()


def simulated(folder, scenario):
    lossyloop.simulate(scenario, out=folder / "run")
    return lossyloop.open_run(folder / "run")


def test_a_law_learned_over_the_lossy_link_holds_a_new_speed_under_load(plug_in, commands):
    tutorial = (DEPLOY.parent / "docs/tutorial.md").read_text(encoding="utf-8")
    tables = tomllib.loads(re.search(r"```toml\n(.*?)```", tutorial, re.S)[1])
    with plug_in(SteppedBoard()):
        summary = run_stepped(lossyloop.load_scenario(tables), commands.folder / "run")
    assert summary.status == "completed"
    assert summary.delivered < 0.9 * summary.steps
    assert commands.run("export", "run", "--sketch", "alone").returncode == 0

    with SteppedBoard("--sketch", commands.folder / "alone", "--load", "0.25") as alone:
        assert " setpoint 180.0000 " in alone.ask("180")
        speeds = [float(re.match(r"running: speed (\S+)", alone.ask("?"))[1]) for _ in range(150)]
    board = alone.board
    assert np.mean(speeds[-75:]) == pytest.approx(180, rel=0.01)
    assert np.mean([pin for _, (pin,) in board.drives[-50:]]) == pytest.approx(0.85, abs=0.03)
    # The outputs switch on the board's own clock.
    ticks = np.diff([time_s for time_s, _ in board.drives[-50:]]) / 0.02
    assert np.median(np.abs(ticks - ticks.round())) < 0.03


def test_the_terminal_refuses_stops_and_starts_and_a_hang_is_safe(tmp_path):
    write_sketch(simulated(tmp_path, MOTOR), tmp_path / "alone", DEPLOY / "firmware/uno_motor")
    with EmulatedBoard("--sketch", tmp_path / "alone") as board, Terminal(board) as terminal:
        board.wait_until(lambda: board.driving)
        for line in ("0,1", "nan", "1 2", "351", "-401", "12x", "1\0", "1" * 40, " "):
            assert terminal.ask(line).startswith("refused"), line
        assert re.fullmatch(r"running: speed \S+ setpoint 150.0000 drive \S+", terminal.ask("?"))
        assert re.fullmatch(r"stopped: .* drive 0.0000", terminal.ask("stop"))
        assert terminal.ask(" -2.5e1 ").startswith("stopped")
        board.wait_until(lambda: not board.driving)
        assert re.match(r"running: .* setpoint -25.0000", terminal.ask("start"))
        board.wait_until(lambda: board.driving)
        board.process.send_signal(signal.SIGUSR2)
        board.wait_until(lambda: board.resets)
    assert board.resets[0] < board.hangs[0] + 0.1


@pytest.mark.parametrize("kind", ["uno", "mega", "old-nano"])
def test_a_reset_keeps_the_setpoint_and_a_stop(tmp_path, kind):
    write_sketch(simulated(tmp_path, MOTOR), tmp_path / "alone", DEPLOY / "firmware/uno_motor")
    with SteppedBoard("--sketch", tmp_path / "alone", "--board", kind) as alone:
        alone.sleep(2)
        assert alone.ask("60").startswith("running")
        alone.reset()
        assert re.match(r"running: speed [56]\d\S+ setpoint 60.0000", alone.ask("?"))
        assert alone.ask("stop").startswith("stopped")
        alone.reset()
        assert re.match(r"stopped: speed -?\d\d?\.\d+ setpoint 60.0000 drive 0.0", alone.ask("?"))
        assert alone.ask("start").startswith("running")


def test_a_load_that_drives_the_motor_past_its_limit_latches_the_safe_output(tmp_path):
    weak = varied(MOTOR, plant={"input_min": -20}, run={"setpoint": 100.0})
    write_sketch(simulated(tmp_path, weak), tmp_path / "alone", DEPLOY / "firmware/uno_motor")
    with SteppedBoard("--sketch", tmp_path / "alone", "--load", "-1") as alone:
        alone.sleep(1)
        assert alone.buffer.startswith(b"fault: speed passed its limits; ")
        alone.reset()
        assert re.match(r"fault: speed passed its limits; .* drive 0.0000", alone.ask("0"))
    board = alone.board
    assert board.drives[-1][0] < board.resets[-1]
    assert not board.driving


def test_ten_states_take_under_two_milliseconds_and_half_the_ram(tmp_path):
    (tmp_path / "timed").mkdir()
    (tmp_path / "timed/timed.ino").write_text(STOPWATCH)
    plant = {"A": np.eye(2) / 2, "B": [[1], [1]], "input_min": -9, "input_max": 9, "period_s": 0.01}
    plant["actuators"] = [{"scale": 0.1}]
    run = simulated(tmp_path, {"plant": plant, "run": {"steps": 200}})
    write_sketch(run, tmp_path / "alone", tmp_path / "timed")
    (tmp_path / "alone/law.h").write_text(header_text(random_law(Layout(2, 1, 3, 2)), "law.h"))
    with EmulatedBoard("--sketch", tmp_path / "alone") as board, Terminal(board) as terminal:
        terminal.readline()
        longest_us, free = map(int, terminal.readline().split())
    print(f"{longest_us} µs a tick, and {free} bytes free")
    assert 500 < longest_us < 2000
    assert free > 1024


def test_a_run_on_no_board_gets_a_blank_sketch_that_stays_safe_and_keeps_edits(tmp_path):
    sensors = [{"name": '"}; */ ??/ \\'}]
    run = simulated(tmp_path, varied(HEATER, plant={"sensors": sensors}))
    folder = tmp_path / "alone"
    assert write_sketch(run, folder).startswith("Fill in")
    assert "{0.01f, 0.0f, 0, 10000, 0}" in (folder / "standalone.h").read_text()
    edited = (folder / "alone.ino").read_text().replace("(void)u0", "analogWrite(6, 2.55 * u0)")
    (folder / "alone.ino").write_text(edited)
    assert write_sketch(run, folder).startswith("Kept")
    assert (folder / "alone.ino").read_text() == edited
    with EmulatedBoard("--sketch", folder) as board, Terminal(board) as terminal:
        assert terminal.ask("?").startswith(f"running: {sensors[0]['name']} nan setpoint 50")
    assert board.drives == []


@pytest.mark.parametrize(
    ("plant", "name", "firmware", "message"),
    [
        ({"period_s": None}, "alone", None, "plant.period_s"),
        ({"input_max": None}, "alone", None, "plant.input_max"),
        ({}, "run", None, "holds other files"),
        ({}, "my rig", None, "only letters"),
        ({}, "alone", DEPLOY / "firmware/my_rig", "what one count is"),
        ({"actuators": [{"scale": 0.4}]}, "alone", "run", "not a sketch"),
    ],
)
def test_what_makes_no_sketch_is_refused(tmp_path, plant, name, firmware, message):
    changes = {f"plant.{key}": value for key, value in plant.items()}
    run = simulated(tmp_path, lossyloop.load_scenario(HEATER).replace(changes))
    with pytest.raises(InputError, match=message):
        write_sketch(run, tmp_path / name, firmware and tmp_path / firmware)
    assert [path.name for path in tmp_path.iterdir()] == ["run"]
