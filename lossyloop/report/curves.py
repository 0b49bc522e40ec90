"""Means over many runs, with their uncertainty, in memory that does not grow with the runs."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lossyloop.core.arrays import Vector

Z_95 = 1.96


def checkpoints(steps: int, count: int = 16) -> NDArray[np.int64]:
    """Ticks at which to note a curve, evenly spread on a log scale. The last is `steps`."""
    return np.unique(np.geomspace(min(10, steps), steps, count).round().astype(np.int64))


class MeanCurve:
    """Welford's running mean and variance, point by point. Points that are NaN do not count."""

    def __init__(self, size: int) -> None:
        self.counts = np.zeros(size)
        self._mean, self._squares = np.zeros(size), np.zeros(size)

    def add(self, curve: ArrayLike) -> None:
        values = np.array(curve, float)
        known = np.isfinite(values)
        self.counts += known
        step = np.where(known, values - self._mean, 0.0)
        shift = step / np.maximum(self.counts, 1)
        self._mean += shift
        self._squares += step * (step - shift)

    @property
    def mean(self) -> Vector:
        return np.where(self.counts > 0, self._mean, np.nan)

    @property
    def standard_error(self) -> Vector:
        pairs = self.counts * (self.counts - 1)
        return np.sqrt(self._squares / np.where(pairs > 0, pairs, np.nan))

    @property
    def band(self) -> tuple[Vector, Vector]:
        """The 95 % interval of the mean, by the normal approximation."""
        return self.mean - Z_95 * self.standard_error, self.mean + Z_95 * self.standard_error
