"""The recent ticks, as samples for a regression of any layout."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lossyloop.controller.fit import Era, Fit, Form, Givens, new_fit
from lossyloop.controller.memory import RECENT
from lossyloop.controller.settings import MAX_LAGS
from lossyloop.core.arrays import Matrix
from lossyloop.core.layout import Layout

Indices = NDArray[np.intp]

HUGE = 1e100  # a sample with such a number would overflow a review, and counts as unknown


class Recent(NamedTuple):
    """A row has a tick's outputs, the input before them, and a 1 unless the plant was at rest.

    What is unknown is NaN, and so a gap is a whole row of that.
    """

    ticks: Matrix  # oldest first
    first: int  # the number of the first row; those before 0 repeat its input

    @classmethod
    def copy_of(cls, ring: Matrix, rows: int, outputs: int, most: int = RECENT) -> "Recent":
        """The last rows of a ring that has had `rows` written."""
        first = rows - min(most, RECENT)
        if first > 0 or not rows:
            return cls(
                ring.take(np.arange(max(first, 0), rows), axis=0, mode="wrap"), max(first, 0)
            )
        ticks = ring.take(np.arange(-MAX_LAGS, rows), axis=0, mode="clip")
        ticks[:MAX_LAGS, :outputs] = np.nan
        return cls(ticks, -MAX_LAGS)

    def last(self, count: int) -> "Recent":
        if self.end <= count:
            return self
        return Recent(self.ticks[-count:], max(self.end - count, self.first))

    @property
    def end(self) -> int:
        return self.first + len(self.ticks)

    @property
    def moves(self) -> int:
        """How many ticks were measured while the plant moved."""
        return int(np.count_nonzero(self.ticks[max(-self.first, 0) :, -1] == 1))

    def samples(self, layout: Layout, start: int = 0) -> tuple[Matrix, Indices]:
        """The rows (1, z, y⁺) from `start` on that reach across no gap, and the number of each."""
        depth, width = max(layout.history + 1, layout.past_inputs), self.ticks.shape[1]
        numbers = np.arange(max(start, self.first + depth, layout.history + 1), self.end)
        if not len(numbers):
            return np.zeros((0, len(_offsets(layout)))), numbers
        shape, skip = (len(numbers), (depth + 1) * width), numbers[0] - self.first - depth
        windows = np.ndarray(shape, float, self.ticks[skip:], strides=self.ticks.strides)
        samples = np.ascontiguousarray(windows[:, depth * width + _offsets(layout)])
        if layout.past_inputs > layout.memory:  # A held input has no effect, known or not.
            held = samples[:, 1 + layout.first_input : 1 + layout.states]
            held[np.isnan(held)] = 0.0
        if samples.max() < HUGE and samples.min() > -HUGE:
            return samples, numbers
        whole = (np.abs(samples) < HUGE).all(axis=1)
        return samples[whole], numbers[whole]

    def refit(self, givens: Givens, form: Form, rate: float) -> Fit:
        """Learn all that is remembered afresh, in another form."""
        fit, (samples, numbers) = new_fit(givens, form), self.samples(form.layout)
        parts = np.split(samples, numbers.searchsorted([era.start for era in form.eras]))
        for era, part in zip((Era(0, 1.0), *form.eras), parts, strict=True):
            fit.forget(era.keep)
            fit.absorb(part, rate)
        fit.rows = self.end
        return fit


@lru_cache(256)
def _offsets(layout: Layout) -> Indices:
    """Where each entry of a sample lies in the flattened ticks, from the row of its y⁺."""
    n, width = layout.outputs, layout.outputs + layout.inputs + 1
    outputs = [j - lag * width for lag in range(1, layout.history + 2) for j in range(n)]
    lags = (*range(1, layout.past_inputs + 1), 0)
    inputs = [j - lag * width for lag in lags for j in range(n, width - 1)]
    return np.array([width - 1, *outputs, *inputs, *range(n)])
