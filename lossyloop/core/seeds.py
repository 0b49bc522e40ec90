"""One seed, as separate random streams, so that two learners meet the same noise and drops."""

import zlib

import numpy as np


def stream(seed: int, name: str) -> np.random.Generator:
    """The stream of this name. Adding another never changes it."""
    return np.random.Generator(np.random.PCG64([zlib.crc32(name.encode()), seed]))
