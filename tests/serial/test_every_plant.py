"""What the plant process may rely on, whichever kind of plant it drives."""

import pytest

from lossyloop.plant.devices import open_device
from tests.serial.bench import SAFE, bench_settings

MODEL = {"A": [[0.5, 0], [0, 0.5]], "B": [[1, 0], [0, 1]]}


class UsersRig:
    def __init__(self):
        self.outputs = SAFE

    def read(self):
        return [1.0, 2.0]

    def write(self, u):
        self.outputs = tuple(u)


@pytest.fixture(params=["simulated", "class", "serial", "mixed"])
def kind(request):
    return request.param


@pytest.fixture
def hardware(kind, bench):
    """What has real outputs. A simulated plant leaves the bench's alone."""
    return UsersRig() if kind == "class" else bench


@pytest.fixture
def device(kind, hardware):
    keys = MODEL if kind in ("simulated", "mixed") else {}
    keys = keys | ({"port": None} if kind in ("simulated", "class") else {})
    device = open_device(bench_settings(**keys), 0, hardware if kind == "class" else None)
    yield device
    device.close()


def test_opening_states_sizes_and_timing_and_moves_nothing(device, hardware):
    assert (device.sensors, device.actuators) == (2, 2)
    assert 0 <= device.switch_offset < 1
    assert 0 < device.write_by <= 1
    assert hardware.outputs == SAFE


def test_each_reading_has_the_input_of_the_tick_before(device):
    device.start()
    assert len(device.read().x) == 2
    for u, fresh in [([10.0, 45.0], True), ([20.0, 41.0], True), (list(SAFE), False)]:
        device.write(u, fresh)
        x, applied, on_time, elapsed = device.read()
        assert (len(x), list(applied), on_time, elapsed) == (2, u, True, 1)


def test_closing_leaves_the_safe_output_and_may_be_repeated(device, hardware):
    device.start()
    device.read()
    device.write([10.0, 45.0], True)
    assert list(device.read().applied) == [10, 45]
    device.close()
    device.close()
    assert hardware.outputs == SAFE
