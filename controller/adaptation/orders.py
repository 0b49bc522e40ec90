"""Which history, memory and constant the recent ticks call for.

Each candidate is scored against the form in use by its likelihood, less a price for each entry
of θ. It has to win by a margin that noise alone practically never gives.
"""

import math
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lossyloop.controller.adaptation.recent import Indices, Recent
from lossyloop.controller.fit import Era, Form
from lossyloop.core.arrays import MAX_STATES, Matrix, Vector
from lossyloop.core.layout import Layout

PRICE = 3.0  # the least for an entry of θ, in twice the log-likelihood
WORTH = 0.004  # and the least share of the residual variance that it has to explain
STRICT, HASTY = 22.0, 3.0  # the head start of the papers' form; see `Bounds.head_start`
MARGIN = 4.0  # that of the form in use over any larger one
MAX_HISTORY, MAX_DELAY = 10, 32  # that are searched for; fewer with many sensors or actuators
MIN_FREEDOM, FEW = 3, 48


class Bounds(NamedTuple):
    """A candidate's memory is its history plus a delay."""

    least: Layout
    history_is_free: bool
    delay_is_free: bool
    head_start: float  # of the least layout: `HASTY` where a missed delay is the greater danger


class Table(NamedTuple):
    """Samples, and a triangle with the same Gram matrix that is quicker to fit."""

    samples: Matrix  # weighted; their columns are the regressors, and then the outputs
    triangle: Matrix
    outputs: int
    constants: int  # the first regressors: one for each era
    count: float  # how many Gaussian samples these are worth

    @classmethod
    def of(cls, samples: Matrix, numbers: Indices, eras: tuple[Era, ...], n: int) -> "Table":
        count, constants = float(len(samples)), 1
        if eras:
            era = np.searchsorted([era.start for era in eras], numbers, "right")
            weight = np.cumprod([1.0, *(era.keep for era in reversed(eras))])[::-1][era]
            levels = era[:, None] == np.unique(era)
            samples = np.hstack([levels, samples[:, 1:]]) * np.sqrt(weight)[:, None]
            count, constants = float(weight.sum()), levels.shape[1]
        return cls(samples, np.linalg.qr(samples, "r"), n, constants, count)

    def tempered(self, order: list[int]) -> "Table":
        """With a count that allows for the long tails of the errors of a fit on these columns."""
        n, size = self.outputs, len(order)
        if len(self.samples) < 4 * size:
            return self
        scale = np.linalg.norm(self.triangle[:, order], axis=0) + 1e-300
        theta = np.linalg.lstsq(self.triangle[:, order] / scale, self.triangle[:, -n:])[0]
        errors = self.samples[:, -n:] - self.samples[:, order] @ (theta / scale[:, None])
        worth = size + (len(errors) - size) / peakedness(errors**2)
        return self._replace(count=min(self.count, max(worth, FEW)))

    def misfits(self, order: list[int] | None = None) -> Vector:
        """Σ log RSS over the outputs, for a fit on the first 0, 1, 2… regressors in this order."""
        n, triangle = self.outputs, self.triangle
        if order is not None:
            triangle = np.linalg.qr(triangle[:, [*order, *range(-n, 0)]], "r")
        left = np.cumsum(triangle[::-1, -n:] ** 2, axis=0)[::-1]
        misfit: Vector = np.log(left + (1e-20 * left[0] + 1e-300)).sum(axis=1)
        return misfit

    def score(self, misfits: Vector, size: int, rival: float, rival_size: int) -> float:
        """Of the first `size` regressors behind `misfits`, against a rival's misfit."""
        freedom = self.count - max(size, rival_size)
        if freedom < MIN_FREEDOM or size >= len(misfits):
            return -np.inf
        price = max(PRICE, math.log(self.count), WORTH * self.count)
        return float(freedom * (rival - misfits[size]) - price * self.outputs * (size - rival_size))


def peakedness(squares: Matrix) -> float:
    """How many times less than Gaussian ones these errors are worth, since a few carry them all."""
    shares = squares / (squares.mean(axis=0) + 1e-300)
    return max(float((shares**2).mean()) / 4, 1.0)  # 3 for a Gaussian, and some room for chance


def looks_whole(recent: Recent, form: Form, head_start: float) -> bool:
    """A quick look at the papers' form: True if no constant or lag adds anything to it."""
    (n, m), count = form.layout[:2], recent.moves
    delay = _deepest(form.layout, count).memory if count <= 256 else 2
    samples, numbers = recent.samples(Layout(n, m, 1, delay))
    if len(samples) < count // 4:  # With so many gaps, only the full search can tell.
        return False
    if len(samples) < n + m + 1 + MIN_FREEDOM:
        return True
    table = Table.of(samples.take(_quick_order(n, m, delay), axis=1), numbers, (), n)
    misfits = table.misfits()[n + m : len(samples) - MIN_FREEDOM + 1][: 2 + n + delay * m]
    added = np.arange(len(misfits))
    scores = (len(samples) - n - m - added) * (misfits[0] - misfits) - PRICE * n * added
    return bool(scores[1:].max(initial=-np.inf) < head_start - PRICE * n)


def best_form(recent: Recent, form: Form, bounds: Bounds) -> Form:
    """The form in use, unless the data clearly prefer another."""
    deep, samples, numbers = _deep_samples(recent, form.layout, bounds)
    n, m = deep[:2]
    if len(samples) < n + m + 1 + MIN_FREEDOM:
        return form
    table = Table.of(samples, numbers, form.eras, n)
    constants = list(range(table.constants))
    order = constants + _regressors(deep, form.layout, table.constants)
    table, misfits, rival_size = table.tempered(order), table.misfits(order), len(order)
    if rival_size >= len(misfits):
        return form
    layout, best, rival = form.layout, 0.0, misfits[rival_size]
    head_starts = {bounds.least: bounds.head_start}
    for history in range(bounds.least.history, deep.history + 1):
        widest = layout._replace(history=history, memory=deep.memory)
        misfits = table.misfits(constants + _regressors(deep, widest, table.constants))
        for memory in _memories(history, deep, bounds):
            size = table.constants + n * (1 + history) + m * (1 + memory)
            candidate = layout._replace(history=history, memory=memory)
            score = table.score(misfits, size, rival, rival_size) + head_starts.get(candidate, 0.0)
            if (
                score := score - head_starts.get(form.layout, MARGIN * (size > rival_size))
            ) > best + 1e-6:
                layout, best = candidate, score
    order = _regressors(deep, layout, table.constants)
    constant = form.constant or _needs_constant(table, order, constants)
    return form._replace(layout=layout, constant=constant)


def _needs_constant(table: Table, order: list[int], constants: list[int]) -> bool:
    misfits, size = table.misfits(order + constants), len(order)
    rival = misfits[min(size, len(misfits) - 1)]
    return table.score(misfits, size + len(constants), rival, size) > STRICT


def _memories(history: int, deep: Layout, bounds: Bounds) -> Iterable[int]:
    least = bounds.least.memory + history - bounds.least.history
    return range(least, min(deep.memory, deep.memory if bounds.delay_is_free else least) + 1)


def _deepest(layout: Layout, count: int) -> Layout:
    """The longest lags that so many ticks can speak of."""
    n, m = layout[:2]
    history = max(min(count // (4 * (n + m)), MAX_HISTORY, 24 // n), 1)
    delay = max(min(count // (3 * m), MAX_DELAY // m), 2 if count > 4 * (n + m) else 1)
    return Layout(n, m, history, delay)


def _deep_samples(recent: Recent, layout: Layout, bounds: Bounds) -> tuple[Layout, Matrix, Indices]:
    """Samples with every lag that a candidate may use; shallower, if gaps leave too few."""
    n, m, history, delay, _ = _deepest(layout, recent.moves)
    history = min(history, MAX_STATES // n - 1) * bounds.history_is_free
    delay = (delay + history) * bounds.delay_is_free or history
    while True:
        lags = max(history, layout.history), max(delay + bounds.least.memory, layout.memory)
        samples, numbers = recent.samples(deep := Layout(n, m, *lags))
        if len(samples) >= recent.moves // 4 or delay <= 1:
            return deep, samples, numbers
        delay = 2 * delay // 3
        history = min(history, delay)


def _regressors(deep: Layout, layout: Layout, start: int) -> list[int]:
    """The columns of a layout among the deep ones, with its longest lag of the input last."""
    inputs = start + deep.first_input
    return [
        *range(start, start + layout.first_input),
        *range(start + deep.states, start + deep.columns),
        *range(inputs, inputs + layout.inputs * layout.memory),
    ]


@lru_cache(256)
def _quick_order(n: int, m: int, delay: int) -> Indices:
    """The papers' columns; the constant, the last input and output, earlier inputs; the outputs."""
    inputs, now = 1 + 2 * n, 1 + 2 * n + m * delay
    own = [*range(1, 1 + n), *range(now, now + m)]
    added = [0, *range(inputs, inputs + m), *range(1 + n, inputs), *range(inputs + m, now)]
    return np.array([*own, *added, *range(now + m, now + m + n)])
