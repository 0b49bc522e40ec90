"""JSON for a run's folder, in which a large matrix takes half the room that its digits would."""

import base64
import zlib
from collections.abc import Sequence
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from lossyloop.core.encoding import to_plain

KEY = "packed_float64"
SIZES = range(1001, 1 << 24)  # entries of a matrix that is packed


def to_packed_json(value: Any) -> bytes:
    text = msgspec.json.encode(plain := to_plain(value))
    return msgspec.json.encode(_pack(plain)) if text.count(b",") >= SIZES.start - 1 else text


def from_packed_json(text: bytes) -> Any:
    """Each matrix is a list of rows again, bit for bit. Raises `msgspec.DecodeError`."""
    value = msgspec.json.decode(text)
    return _unpack(value) if KEY.encode() in text else value


def _pack(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _pack(entry) for key, entry in value.items()}
    if not isinstance(value, list | tuple) or not value or isinstance(value[0], float):
        return value
    if _is_large_matrix(value):
        matrix = np.array(value, "<f8")
        return {"shape": matrix.shape, KEY: zlib.compress(matrix.tobytes(), 1)}
    return [*map(_pack, value)]


def _is_large_matrix(rows: Sequence[Any]) -> bool:
    return (
        all(isinstance(row, list) and len(row) == len(rows[0]) for row in rows)
        and len(rows) * len(rows[0]) in SIZES
        and set(map(type, chain.from_iterable(rows))) == {float}
    )


def _unpack(value: Any) -> Any:
    if isinstance(value, list):
        return [*map(_unpack, value)]
    if not isinstance(value, dict):
        return value
    if KEY not in value:
        return {key: _unpack(entry) for key, entry in value.items()}
    try:
        stream = zlib.decompressobj()
        data = stream.decompress(base64.b64decode(value[KEY]), 8 * SIZES.stop)
        if stream.eof:  # and so its checksum was right
            return np.frombuffer(data, "<f8").reshape(value["shape"]).tolist()
    except (KeyError, TypeError, ValueError, zlib.error):
        pass
    raise msgspec.DecodeError("a packed matrix is damaged")
