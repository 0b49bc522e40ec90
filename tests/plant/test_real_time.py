"""The plant's loop, on a fake clock and a scripted link."""

import math

import pytest

from lossyloop import load_scenario
from lossyloop.core.messages import (
    Command,
    Delivery,
    Goodbye,
    Hello,
    Measurement,
    Welcome,
    decode,
    encode,
)
from lossyloop.core.record import Recorder
from lossyloop.core.session import GIVE_UP_S, Session
from lossyloop.core.stopping import Stop
from lossyloop.plant.custom import CustomPlant
from lossyloop.plant.node import PlantNode, describe_plant
from lossyloop.plant.process import run_plant

SCENARIO = {"plant": {"safe_input": -1, "state_max": 100}, "run": {"rate_hz": 100}}


class Bench:
    """The clock, the link with a controller that always says 5, and the rig, in one."""

    def __init__(self, latency=0.001, on_read=lambda bench: 0.0):
        self.now, self.inbox, self.reads, self.writes = 0.0, [], [], []
        self.latency, self.on_read, self.welcomes = latency, on_read, math.inf

    def read(self):
        self.reads.append(self.now)
        return [self.on_read(self)]

    def write(self, u):
        self.writes.append((self.now, u[0]))

    def send(self, frame):
        match message := decode(frame):
            case Hello(plant=plant) if self.welcomes:
                self.welcomes -= 1
                self.inbox.append((self.now, Welcome(plant)))
            case Measurement(tick=tick):
                packet = encode(Command("r", tick, tick, tick, [[5.0]]))
                self.inbox.append((self.now + self.latency, Delivery(tick, [packet])))
            case Goodbye():
                self.inbox = [(self.now, message)]
        self.inbox.sort(key=lambda entry: entry[0])

    def receive(self, timeout=0.1):
        if not self.inbox or self.inbox[0][0] > self.now + timeout:
            self.now += timeout + 1e-12
            return None
        arrival, message = self.inbox.pop(0)
        self.now = max(self.now, arrival)
        return encode(message)

    def was_cut(self):
        return False

    def run(self, steps, tables=SCENARIO, stop=None):
        scenario = load_scenario(tables)
        device = CustomPlant(self, scenario.plant, stop)
        info = describe_plant("r", scenario.plant, device.switch_offset, scenario.setpoints)
        node = PlantNode(info, scenario.plant, scenario.setpoints, Recorder())
        session = Session(self, Hello("plant", "r", info), Stop(), lambda: self.now)
        ending = run_plant(session, node, device, steps)
        start = self.reads[0]
        self.reads = [round(1000 * (time - start), 3) for time in self.reads]
        self.writes = [(round(1000 * (time - start), 3), u) for time, u in self.writes]
        return ending


def test_the_input_switches_at_a_fixed_offset_from_the_sample():
    bench = Bench()
    assert bench.run(3).status == "completed"
    assert bench.reads == [0, 10, 20, 30]
    assert bench.writes == [(5, 5), (15, 5), (25, 5), (30, -1)]


def test_a_command_after_its_deadline_is_never_applied():
    bench = Bench(latency=0.006)
    bench.run(5)
    assert {u for _, u in bench.writes} == {-1}


def test_an_overrun_skips_ticks_and_never_bursts():
    def stall(bench):
        bench.now += 0.037 * (len(bench.reads) == 2)
        return 0.0

    bench = Bench(on_read=stall)
    assert bench.run(4).status == "completed"
    assert bench.reads == [0, 10, 50, 60, 70]
    assert [u for _, u in bench.writes] == [5, -1, 5, 5, -1]


@pytest.mark.parametrize(
    ("third_sample", "reason"),
    [
        (lambda: 101.0, "outside its limits"),
        (lambda: 1 / 0, "ZeroDivisionError"),
        (lambda: math.inf, "finite"),
    ],
)
def test_every_way_of_tripping_leaves_the_safe_input(third_sample, reason):
    bench = Bench(on_read=lambda bench: third_sample() if len(bench.reads) == 3 else 0.0)
    ending = bench.run(10)
    assert ending.status == "tripped"
    assert reason in ending.reason
    assert bench.writes == [(5, 5), (15, 5), (20, -1)]


def test_the_plant_gives_up_on_a_controller_that_does_not_come_back():
    bench = Bench(latency=math.inf)
    bench.welcomes = 1
    assert bench.run(10**6).status == "peer_lost"
    assert bench.reads[-1] == pytest.approx(1000 * GIVE_UP_S, abs=300)


@pytest.mark.parametrize(
    ("latency", "timeout_s", "inputs"),
    [(1.9, 0.01, [5, 5, -1]), (9.0, 0.01, [5, -1, 5, -1]), (9.0, 10.0, [5, 5, -1])],
)
def test_a_stall_in_lock_step_gets_the_safe_input_once(latency, timeout_s, inputs):
    bench, plant = Bench(latency), {"period_s": 0.01, "command_timeout_s": timeout_s}
    bench.run(2, {"plant": SCENARIO["plant"] | plant}, Stop())
    assert [u for _, u in bench.writes] == inputs
