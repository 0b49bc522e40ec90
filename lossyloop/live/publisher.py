"""Each tick as one msgpack map on a ZeroMQ PUB socket, the form that PlotJuggler subscribes to."""

from pathlib import Path

import msgspec
import zmq

from lossyloop.core.record import Part
from lossyloop.plant.settings import PlantSettings

PLOTJUGGLER_PORT = 9872
MAX_BATCH = 20_000  # ticks; a loop that outruns this is followed with gaps


class Publisher:
    def __init__(self, folder: Path, plant: PlantSettings) -> None:
        self._folder, self._next_row, self._has_subscriber = folder, 0, False
        self._sensors = [signal.name for signal in plant.sensors]
        self._actuators = [signal.name for signal in plant.actuators]
        self._context = zmq.Context()
        self._socket = self._context.socket(zmq.XPUB)  # a PUB that hears of subscriptions
        self._socket.linger, self._socket.sndhwm = 200, MAX_BATCH
        try:
            self._socket.bind(f"tcp://127.0.0.1:{PLOTJUGGLER_PORT}")
        except zmq.ZMQError:  # another run has it
            self._socket.bind("tcp://127.0.0.1:0")
        self.address = self._socket.get_string(zmq.LAST_ENDPOINT)

    def publish(self) -> None:
        """Send the ticks that have been recorded since the last call."""
        while self._socket.poll(0):
            self._has_subscriber = self._socket.recv().startswith(b"\x01")
        part = Part(self._folder, "plant")
        end = len(part)
        start, self._next_row = max(self._next_row, end - MAX_BATCH), end
        for row in part.read(start, end) if self._has_subscriber else ():
            tick = {
                "timestamp": row["time_s"].item(),
                "step": row["step"].item(),
                "x": dict(zip(self._sensors, row["x"].tolist(), strict=True)),
                "setpoint": dict(zip(self._sensors, row["setpoint"].tolist(), strict=False)),
                "applied": dict(zip(self._actuators, row["applied"].tolist(), strict=True)),
                "delivered": row["delivered"].item(),
                "round_trip_us": row["round_trip_us"].item(),
            }
            self._socket.send(msgspec.msgpack.encode(tick))

    def close(self) -> None:
        self._context.destroy()
