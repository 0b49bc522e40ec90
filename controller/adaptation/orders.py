"""Which history, memory and constant the recent ticks call for.

A candidate has to beat the form in use by a margin that noise alone practically never gives.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lossyloop.controller.adaptation.recent import Indices, Recent
from lossyloop.controller.adaptation.table import MIN_FREEDOM, Table
from lossyloop.controller.fit import Form
from lossyloop.core.arrays import MAX_STATES, Matrix
from lossyloop.core.layout import Layout

STRICT, HASTY = 22.0, 3.0  # head starts, in twice the log-likelihood; see `Bounds`
MARGIN = 4.0  # that of the form in use over any larger one
MAX_HISTORY, MAX_DELAY = 10, 32  # that are searched for; fewer with many sensors or actuators
QUICK_TICKS = 1024


class Bounds(NamedTuple):
    """A candidate's memory is its history plus a delay."""

    least: Layout
    history_is_free: bool
    delay_is_free: bool
    head_start: float  # of the least layout: `HASTY` where a missed delay is the greater danger


def looks_whole(recent: Recent, form: Form, head_start: float) -> bool:
    """A quick look at a form without lags: True if no constant or lag adds anything to it."""
    if form.layout.history or form.layout.memory or form.eras:
        return False
    recent = recent.last(QUICK_TICKS)
    (n, m), count = form.layout[:2], recent.moves
    delay = _deepest(form.layout, count).memory if count <= 256 or form.constant else 2
    samples, numbers = recent.samples(Layout(n, m, 1, delay))
    if len(samples) < count // 4:  # With so many gaps, only the full search can tell.
        return False
    table = Table.of(samples.take(_quick_order(n, m, delay), axis=1), numbers, (), n, rough=True)
    return bool(table.gains(n + m + form.constant).max(initial=-np.inf) < head_start / 2)


def best_form(recent: Recent, form: Form, bounds: Bounds) -> Form:
    """The form in use, unless the data clearly prefer another."""
    deep, samples, numbers = _deep_samples(recent, form.layout, bounds)
    if len(samples) < form.layout.columns + len(form.eras) + MIN_FREEDOM:
        return form
    table = Table.of(samples, numbers, form.eras, deep.outputs)
    layout, constants = _best_layout(table, deep, form.layout, bounds), range(table.constants)
    if layout.history < form.layout.history or layout.memory < form.layout.memory:
        layout = _confirmed(recent, form, layout, bounds)
    if form.constant:
        return form._replace(layout=layout)
    order = _regressors(deep, layout, table.constants)
    gains = table.gains(len(order), [*order, *constants])
    return form._replace(layout=layout, constant=bool(gains.max(initial=0) > STRICT))


def _confirmed(recent: Recent, form: Form, layout: Layout, bounds: Bounds) -> Layout:
    """A lag is given up only on all the samples that have it. Gaps hide many from a deep search."""
    history, memory = map(max, layout[2:4], form.layout[2:4])
    both = Layout(layout.outputs, layout.inputs, history, memory)
    table = Table.of(*recent.samples(both), form.eras, both.outputs)
    return _best_layout(table, both, form.layout, bounds)


def _best_layout(table: Table, deep: Layout, current: Layout, bounds: Bounds) -> Layout:
    """One factorisation for each history scores all its memories."""

    def columns(layout: Layout) -> list[int]:
        return [*range(table.constants), *_regressors(deep, layout, table.constants)]

    own, least = columns(current), bounds.least
    table, rival = table.tempered(own), table.misfits(own)[len(own)]
    best, best_score = current, 1e-6 + bounds.head_start * (current == least)
    for history in range(least.history, deep.history + 1):
        order = columns(current._replace(history=history, memory=deep.memory))
        scores = table.scores(table.misfits(order), rival, len(own))[: len(order) + 1].tolist()
        memory = least.memory + history - least.history
        for size in range(
            len(order) - deep.inputs * (deep.memory - memory), len(scores), deep.inputs
        ):
            score = scores[size] - MARGIN * (size > len(own) and current != least)
            if (
                score := score + bounds.head_start * ((history, memory) == least[2:4])
            ) > best_score:
                best, best_score = current._replace(history=history, memory=memory), score
            if not bounds.delay_is_free:
                break
            memory += 1
    return best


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
