"""Frames on the wire: a zero, COBS(body, CRC-32 of the body), a zero.

The zero in front ends any junk or cut frame, so damage never costs the next frame too.
"""

from zlib import crc32

from cobs import cobs

OVERHEAD = 7  # bytes that a frame adds to its body
MAX_FRAME = 256
RESIDUE = 0x2144DF1C  # the CRC-32 of any body followed by its own CRC-32


def encode_frame(body: bytes) -> bytes:
    return b"\0%b\0" % cobs.encode(body + crc32(body).to_bytes(4, "little"))


class FrameReader:
    """Finds the undamaged frames in a stream of bytes, in bounded memory."""

    def __init__(self) -> None:
        self._unfinished = b""
        self._between_frames = True

    def feed(self, data: bytes) -> list[bytes]:
        """Return the bodies of the frames that these bytes complete."""
        *pieces, unfinished = (self._unfinished + data).split(b"\0")
        self._unfinished = unfinished[:MAX_FRAME]
        bodies = []
        for piece in pieces:
            self._between_frames = False
            if len(piece) <= OVERHEAD - 2:
                continue
            try:
                checked = cobs.decode(piece)
            except cobs.DecodeError:
                continue
            if crc32(checked) == RESIDUE:
                bodies.append(checked[:-4])
                self._between_frames = True
        return bodies

    def missing(self, body_size: int) -> int:
        """The fewest bytes that could complete a frame with a body of this size."""
        if self._between_frames and not self._unfinished:
            return body_size + OVERHEAD
        return max(1, body_size + OVERHEAD - 1 - len(self._unfinished))
