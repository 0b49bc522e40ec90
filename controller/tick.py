"""The controller's work in one tick, as kernels that the live loop and the batch both call."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lossyloop.controller.losses import LOSSES, count_report
from lossyloop.controller.posterior import absorb
from lossyloop.core.actuators import Actuators
from lossyloop.core.arrays import Matrix, Vector
from lossyloop.core.jit import kernel, tick_kernel
from lossyloop.core.layout import Layout

HORIZON = 512  # ticks of sent inputs that are remembered, and so the farthest prediction

LOST, DELIVERED, UNREPORTED, BY_INPUT = 1, 0, -1, -2
"""What became of the last command. BY_INPUT: lost if the input is the one of a drop."""

CALM, PLAN_DUE, NOT_FINITE = 0, 1, 2
"""What a tick asks of its caller."""

LOW, HIGH, SAFE = 0, 1, 2
"""The rows of `Memory.limits`."""

STATUS = np.dtype(
    [
        *LOSSES.descr,
        ("first_input", np.int64),  # from the layout
        ("depth", np.int64),  # measurements in a row that make the state free of predictions
        ("holds", np.int64),
        ("tick", np.int64),  # the tick that the state is of
        ("seen", np.int64),  # measurements so far
        ("streak", np.int64),  # of those, how many in a row
        ("samples", np.int64),  # rows in the posterior
        ("episode_ticks", np.int64),
        ("min_ticks", np.int64),
        ("max_ticks", np.int64),
        ("shrinkage", np.float64),  # det Σ now, over det Σ at the episode's start
        ("min_shrinkage", np.float64),
        ("dither_start", np.int64),
    ]
)


class Memory(NamedTuple):
    """Everything that a tick reads and writes."""

    status: NDArray[np.void]  # one STATUS
    state: Vector
    row: Vector  # room for (state, applied input, next outputs)
    factor: Matrix
    gain: Matrix
    limits: Matrix
    sent: Matrix  # row tick % HORIZON: the input sent for that tick, and then the tick


def new_memory(layout: Layout, actuators: Actuators, factor: Matrix, gain: Matrix) -> Memory:
    status = np.zeros(1, STATUS)
    status["last"], status["tick"] = UNREPORTED, -1
    status["first_input"], status["holds"] = layout.first_input, layout.holds
    status["depth"] = max(layout.history + 1, layout.memory)
    limits = np.array([actuators.input_min, actuators.input_max, actuators.safe_input])
    state = np.zeros(layout.states)
    state[layout.first_input :] = actuators.safe_input * layout.past_inputs
    sent = np.full((HORIZON, layout.inputs + 1), -np.inf)
    return Memory(status, state, np.zeros(factor.shape[1]), factor, gain, limits, sent)


@tick_kernel
def observe(memory: Memory, y: Vector, applied: Vector, report: int) -> int:
    """Move on to the next tick, whose outputs are `y`. An empty `applied` is an unknown one."""
    status, state, row = memory.status[0], memory.state, memory.row
    N, m = len(state), len(memory.gain)
    if not (_is_finite(y) and _is_finite(applied)):
        return NOT_FINITE
    if report == BY_INPUT:
        report = _infer_report(memory, applied)
    if count_report(status, report):
        status.max_ticks = 0

    if len(applied) == 0:
        _expected_input(memory, state, status.tick, 1.0, row[N : N + m])
        applied, status.streak = row[N : N + m], 0
    elif status.streak >= status.depth:
        for j in range(N):
            row[j] = state[j]
        for j in range(m):
            row[N + j] = applied[j]
        for j in range(len(y)):
            row[N + m + j] = y[j]
        status.shrinkage *= absorb(memory.factor, row, 1.0)
        status.samples += 1

    for _ in range(1 if status.seen else status.first_input // len(y)):
        _shift(state, status.first_input, y, applied)
    status.tick += 1
    status.seen += 1
    status.streak += 1
    status.episode_ticks += 1
    informed = status.shrinkage < status.min_shrinkage and status.episode_ticks >= status.min_ticks
    return PLAN_DUE if informed or status.episode_ticks >= status.max_ticks else CALM


@tick_kernel
def act(memory: Memory, dither: Matrix, state: Vector, tick: int, u: Vector) -> None:
    """The control law, for this state at this tick."""
    gain, limits, slot = memory.gain, memory.limits, tick & (HORIZON - 1)
    for i in range(len(u)):
        total = 0.0
        for j in range(len(state)):
            total += gain[i, j] * state[j]
        if len(dither):
            total += dither[(tick - memory.status[0].dither_start) % len(dither), i]
        if not math.isfinite(total):
            total = limits[SAFE, i]
        u[i] = memory.sent[slot, i] = min(max(total, limits[LOW, i]), limits[HIGH, i])
    memory.sent[slot, len(u)] = tick


@tick_kernel
def step(memory: Memory, dither: Matrix, y: Vector, applied: Vector, report: int, u: Vector) -> int:
    verdict = observe(memory, y, applied, report)
    if verdict != NOT_FINITE:
        act(memory, dither, memory.state, memory.status[0].tick, u)
    return verdict


@tick_kernel
def begin_episode(
    memory: Memory, gain: Matrix, min_ticks: int, max_ticks: int, growth: float
) -> bool:
    """Swap in a gain. Returns False, and changes nothing, if that is not finite."""
    for i in range(len(gain)):
        if not _is_finite(gain[i]):
            return False
    for i in range(gain.shape[0]):
        for j in range(gain.shape[1]):
            memory.gain[i, j] = gain[i, j]
    status = memory.status[0]
    status.episode_ticks, status.min_ticks, status.max_ticks = 0, min_ticks, max_ticks
    status.shrinkage, status.min_shrinkage = 1.0, 1.0 / growth
    status.dither_start = status.tick
    return True


@kernel
def predict(
    memory: Memory, model: Matrix, delivery: float, state: Vector, tick: int, ticks: int
) -> None:
    """Carry `state` forward from `tick`, with each input that was sent arriving by this chance."""
    applied = np.empty(len(memory.gain))
    for now in range(tick, tick + min(ticks, HORIZON)):
        _expected_input(memory, state, now, delivery, applied)
        advance(memory, model, state, applied)


@kernel
def advance(memory: Memory, model: Matrix, state: Vector, applied: Vector) -> None:
    """Carry `state` one tick forward under a known input."""
    y = np.zeros(len(model))
    for i in range(len(y)):
        for j in range(len(state)):
            y[i] += model[i, j] * state[j]
        for j in range(len(applied)):
            y[i] += model[i, len(state) + j] * applied[j]
    if _is_finite(y):
        _shift(state, memory.status[0].first_input, y, applied)


@tick_kernel
def _shift(state: Vector, first_input: int, y: Vector, applied: Vector) -> None:
    n, m = len(y), len(applied)
    for j in range(first_input - 1, -1, -1):
        state[j] = state[j - n] if j >= n else y[j]
    for j in range(len(state) - 1, first_input - 1, -1):
        state[j] = state[j - m] if j - m >= first_input else applied[j - first_input]


@tick_kernel
def _input_on_drop(memory: Memory, state: Vector, i: int) -> float:
    status = memory.status[0]
    return float(state[status.first_input + i] if status.holds else memory.limits[SAFE, i])


@tick_kernel
def _expected_input(memory: Memory, state: Vector, tick: int, delivery: float, out: Vector) -> None:
    slot = tick & (HORIZON - 1)
    for i in range(len(out)):
        out[i] = _input_on_drop(memory, state, i)
        if memory.sent[slot, len(out)] == tick:
            out[i] += delivery * (memory.sent[slot, i] - out[i])


@tick_kernel
def _infer_report(memory: Memory, applied: Vector) -> int:
    """A command that equals the input of a drop tells nothing about the link."""
    report, slot = UNREPORTED, memory.status[0].tick & (HORIZON - 1)
    for i in range(len(applied)):
        on_drop = _input_on_drop(memory, memory.state, i)
        if applied[i] != on_drop:
            return DELIVERED
        if memory.sent[slot, i] != on_drop and memory.status[0].seen:
            report = LOST
    return report


@tick_kernel
def _is_finite(values: Any) -> bool:
    finite = True
    for j in range(len(values)):
        finite &= math.isfinite(values[j])
    return finite
