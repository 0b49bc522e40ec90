"""Frames over an open port."""

from contextlib import suppress

from serial import SerialTimeoutException

from lossyloop.plant.serial.frames import FrameReader, encode_frame
from lossyloop.plant.serial.ports import PORT_ERRORS, open_port

MAX_BACKLOG = 65536  # bytes taken in one call, so that a flood cannot hold the caller


class Link:
    """`send` and `receive` block only briefly, and raise one of `PORT_ERRORS` after an unplug."""

    def __init__(self, name: str, baud: int) -> None:
        self.name = name
        self.port = open_port(name, baud)
        self.last_heard = b""  # for saying what a device is, if it sends no frames
        self._reader = FrameReader()

    def send(self, body: bytes) -> None:
        try:
            self.port.write(encode_frame(body))
        except SerialTimeoutException:
            self.port.reset_output_buffer()  # whatever is queued is stale by now

    def receive(self, body_size: int = 1) -> list[bytes]:
        """Wait briefly for a frame of this size, and return all the frames that have come."""
        port = self.port
        data = port.read(self._reader.missing(body_size))
        if not data:
            return []
        while (waiting := port.in_waiting) and len(data) < MAX_BACKLOG:
            data += port.read(waiting)
        self.last_heard = data
        return self._reader.feed(data)

    def close(self) -> None:
        with suppress(*PORT_ERRORS):
            self.port.close()
