import pytest

from lossyloop import load_scenario
from lossyloop.core.errors import Tripped
from lossyloop.core.messages import Command, decode, encode
from lossyloop.core.record import Recorder
from lossyloop.plant.device import Reading
from lossyloop.plant.node import PlantNode, describe_plant
from tests.plants import STABLE, varied

LIMITS = {"input_min": 0, "input_max": 10, "safe_input": 1, "state_max": 50, "period_s": 0.01}


def new_node(**plant):
    scenario = load_scenario(varied(STABLE, plant=LIMITS | plant, run={"rate_hz": 100}))
    info = describe_plant("here", scenario.plant, 0.0, scenario.setpoints)
    return PlantNode(info, scenario.plant, scenario.setpoints, Recorder())


def command(first, *inputs, run="here", seen=None):
    seen = first if seen is None else seen
    return encode(Command(run, seen, seen, first, [[u] for u in inputs]))


def tick(node, *packets, elapsed=1):
    node.measure(Reading([0.0], node.guard.applied.tolist(), elapsed=elapsed), 0.0)
    for packet in packets:
        node.receive(packet, 0.0)
    return node.decide()[0][0]


def test_only_this_runs_command_for_this_tick_is_applied():
    node = new_node()
    assert tick(node, command(0, 5, run="elsewhere")) == 1
    assert tick(node, command(0, 5)) == 1
    assert tick(node, command(2, 5)[:-1] + b"?") == 1
    assert tick(node, encode(Command("here", 3, 3, 3, [[5, 5]]))) == 1
    assert tick(node, command(4, 5), command(4, 6)) == 5
    assert node.rejected == {"foreign": 1, "stale": 1, "corrupt": 1, "malformed": 1, "duplicate": 1}


def test_inputs_are_clipped():
    node = new_node()
    assert [tick(node, command(k, u)) for k, u in enumerate([99, -99])] == [10, 0]


def test_a_held_input_gives_way_to_the_safe_one_at_the_timeout():
    node = new_node(on_drop="hold", command_timeout_s=0.03)
    assert [tick(node, command(0, 7)), *(tick(node) for _ in range(4))] == [7, 7, 7, 1, 1]
    assert tick(node, command(5, 4)) == 4


def test_inputs_sent_ahead_do_not_outlast_the_timeout():
    node = new_node(command_timeout_s=0.03)
    assert [tick(node, command(0, 2, 3, 4, 5, 6)), *(tick(node) for _ in range(4))] == [
        2,
        3,
        4,
        1,
        1,
    ]


def test_the_input_from_the_newer_measurement_wins_in_either_order():
    older, newer = command(1, 3, seen=0), command(1, 8)
    for packets in ([older, newer], [newer, older]):
        node = new_node()
        tick(node)
        assert tick(node, *packets) == 8


def test_no_input_from_before_a_gap_is_applied_after_it():
    node = new_node()
    tick(node, command(0, 2, 3, 4))
    assert tick(node, elapsed=5) == 1


def test_a_gap_is_reported_as_an_unknown_input():
    node = new_node()
    tick(node, command(0, 2))
    measurement = decode(node.measure(Reading([0.0], [2.0], elapsed=3), 0.0))
    assert (measurement.tick, measurement.applied, measurement.delivered) == (3, None, None)


def test_a_command_that_the_device_did_not_apply_is_reported_as_lost():
    node = new_node()
    tick(node, command(0, 2))
    measurement = decode(node.measure(Reading([0.0], [1.0], on_time=False), 0.0))
    assert (measurement.applied, measurement.delivered) == ([1.0], False)


def test_a_state_past_its_limit_trips():
    with pytest.raises(Tripped, match="x0 was 51 at tick 0"):
        new_node().measure(Reading([51.0], None), 0.0)
