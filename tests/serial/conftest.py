import ctypes

import pytest

from lossyloop.plant.serial import device, handshake, ports, probe, session
from tests.serial.bench import Bench, compile_native
from tests.serial.emulated import EmulatedBoard


@pytest.fixture(scope="session")
def native_library(tmp_path_factory):
    output = tmp_path_factory.mktemp("native") / "bench.so"
    return ctypes.CDLL(compile_native("bench.cpp", output, "-shared", "-fPIC"))


@pytest.fixture
def plug_in(monkeypatch):
    def plug_in(bench):
        monkeypatch.setattr(ports.serial, "serial_for_url", bench.open)
        monkeypatch.setattr(ports, "comports", bench.comports)
        for module in (device, handshake, probe, session):
            monkeypatch.setattr(module, "time", bench)
        return bench

    return plug_in


@pytest.fixture
def bench(native_library, plug_in):
    return plug_in(Bench(native_library))


@pytest.fixture
def uno():
    with EmulatedBoard() as board:
        yield board
