"""The controller's work in one tick, as kernels that the live loop and the batch both call."""

import math
from typing import Any

import numpy as np

from lossyloop.controller.estimation.losses import count_report
from lossyloop.controller.estimation.posterior import absorb
from lossyloop.controller.estimation.tracking import FROZEN, advance, track
from lossyloop.controller.laws.limit_filter import binds
from lossyloop.controller.laws.pid import step_loops
from lossyloop.controller.state import HORIZON, State
from lossyloop.core.arrays import Matrix, Vector
from lossyloop.core.jit import kernel, tick_kernel

LOST, DELIVERED, UNREPORTED, BY_INPUT = 1, 0, -1, -2
"""What became of the last command. BY_INPUT: lost if the input is the one of a drop."""

CALM, PLAN_DUE, NOT_FINITE, LIMITED = 0, 1, 2, 3
"""What a tick asks of its caller."""

TRANSFER = 0.8  # what is kept in a tick of the last law's input, after a hand-over
NEGLIGIBLE = 1e-4  # a correction by the limit filter, as a share of one that costs 1
INTEGRAL_RATE, WINDUP = 0.005, 25  # of the input's integrator; saturated ticks that stop it


@tick_kernel
def observe(state: State, y: Vector, applied: Vector, report: int) -> int:
    """Move on to the next tick, whose outputs are `y`. An empty `applied` is an unknown one."""
    status, estimate, row, n = state.status[0], state.estimate, state.row, len(y)
    N, m = len(estimate) - n, len(state.actuators)
    for j in range(n + len(applied)):
        if math.isinf(y[j]) if j < n else not math.isfinite(applied[j - n]):
            return NOT_FINITE
    if report == BY_INPUT:
        report = _infer_report(state, applied)
    if count_report(status, report):
        status.max_ticks = 0
    status.delivered += report != LOST

    # The very first measurement is taken to be of a plant whose input has long stood still.
    status.known = status.known + 1 if len(applied) else 0
    status.known += HORIZON * (status.seen == status.rows == 0)
    acted = row[1 + N : 1 + N + m]
    if len(applied):
        for j in range(m):
            acted[j] = applied[j]
        if status.delivery:
            _integrate(state, applied, report)
    else:
        _expected_input(state, estimate, status.tick, 1.0, acted)
    for j in range(N if status.learns else 0):
        row[1 + j] = estimate[j]
    whole = track(state, y, acted, True)
    if len(state.loops):
        step_loops(state.loops, state.sensors, state.actuators, acted, status.pid_acts != 0)

    past, moving = state.history[status.rows & (len(state.history) - 1)], False
    for i in range(n):
        sensor = state.sensors[i]
        past[i] = row[1 + N + m + i] = math.nan if sensor.set_aside else y[i]
        past[n + m + i] = sensor.setpoint
        moving |= sensor.repeats < FROZEN
        if sensor.reading < sensor.soft_min or sensor.reading > sensor.soft_max:
            sensor.beyond, sensor.beyond_tick = sensor.beyond + 1, status.tick + 1
    for j in range(m):
        past[n + j] = state.actuators[j].applied = acted[j]
        state.actuators[j].transfer *= TRANSFER
    # A plant at rest teaches nothing, and would only make the noise seem less than it is.
    unbroken = whole and status.known > status.memory and status.streak > status.history
    if status.learns and unbroken and moving:
        row[0] = status.constant
        status.shrinkage *= absorb(state.factor, row, 1.0)
        status.samples += 1

    status.tick += 1
    status.rows += 1
    status.seen += whole
    status.streak = status.streak + 1 if whole else 0
    status.episode_ticks += 1
    informed = status.shrinkage < status.min_shrinkage and status.episode_ticks >= status.min_ticks
    status.episode_due = informed or status.episode_ticks >= status.max_ticks
    wanted = status.episode_due or status.alarm or status.rows >= status.review_at
    return PLAN_DUE if wanted or status.outliers > status.noted else CALM


@tick_kernel
def _integrate(state: State, applied: Vector, report: int) -> None:
    """Integrator with anti-windup: corrects the mean input for clipping and drops."""
    status, m = state.status[0], len(applied)
    sent = state.sent[status.tick & (HORIZON - 1)]
    if sent[2 * m] != status.tick or (status.holds and report == LOST):
        return
    for j in range(m):
        actuator = state.actuators[j]
        free = report != LOST and actuator.least < sent[j] < actuator.most
        actuator.saturated = 0 if free else actuator.saturated + 1
        if actuator.saturated < WINDUP:
            most = (actuator.high - actuator.low) / 4
            wanted = min(max(sent[m + j], actuator.least - most), actuator.most + most)
            shortfall = actuator.safe + status.delivery * (wanted - actuator.safe) - applied[j]
            actuator.integral = min(max(actuator.integral + INTEGRAL_RATE * shortfall, -most), most)


@tick_kernel
def act(state: State, dither: Matrix, estimate: Vector, tick: int, u: Vector) -> None:
    """The control law, for this estimate at this tick."""
    status, sent, m = state.status[0], state.sent[tick & (HORIZON - 1)], len(u)
    for j in range(m):
        actuator = state.actuators[j]
        total = actuator.bias + actuator.transfer + (actuator.pid if status.pid_acts else 0.0)
        total += actuator.feedforward
        for k in range(len(estimate)):
            total += state.gain[j, k] * estimate[k]
        for i in range(len(state.sensors) if status.constant else 0):
            total += state.reference[j, i] * state.sensors[i].setpoint
        total = total if math.isfinite(total) else actuator.safe
        # Excitation is added after the law is clipped, so that it also shows at a limit.
        extra = dither[(tick - status.dither_start) % len(dither), j] if len(dither) else 0.0
        sent[m + j] = total + extra
        total = min(max(total + actuator.integral, actuator.least), actuator.most) + extra
        u[j] = sent[j] = _clip(actuator, total, _last_input(state, tick, j))
    sent[2 * m] = tick


@tick_kernel
def is_filter_due(state: State, estimate: Vector, tick: int) -> bool:
    """After `act`: whether a limit is predicted to be passed, or was binding a tick ago."""
    status, parameters, m = state.status[0], state.parameters, len(state.actuators)
    if not len(parameters):
        return bool(status.binding)
    sent = state.sent[tick & (HORIZON - 1)]
    for k in range(len(estimate)):
        parameters[k] = estimate[k]
    for i in range(len(state.sensors)):
        parameters[len(estimate) + i] = state.sensors[i].setpoint
    for j in range(m):
        parameters[j - 2 * m] = _last_input(state, tick, j)
        parameters[j - m] = sent[m + j] + state.actuators[j].integral if status.learned else sent[j]
    return binds(state.constraints, parameters) or bool(status.binding)


@tick_kernel
def _last_input(state: State, tick: int, j: int) -> float:
    actuator, sent = state.actuators[j], state.sent[(tick - 1) & (HORIZON - 1)]
    is_known = actuator.from_applied and tick == state.status[0].tick
    return float(actuator.applied if is_known or sent[-1] != tick - 1 else sent[j])


@tick_kernel
def _clip(actuator: Any, u: float, last: float) -> float:
    u = min(max(u, last - actuator.move), last + actuator.move)
    return float(min(max(u, actuator.low), actuator.high))


@tick_kernel
def correct(state: State, first_move: Matrix, solution: Vector, tick: int, u: Vector) -> bool:
    """Put the limit filter's answer in place of what `act` gave. Returns whether they differ."""
    sent, m, changed = state.sent[tick & (HORIZON - 1)], len(u), False
    for j in range(m):
        actuator, total, size = state.actuators[j], state.parameters[j - m], 0.0
        for k in range(len(solution)):
            total += first_move[j, k] * solution[k]
            size = max(size, abs(first_move[j, k]))
        last = state.parameters[j - 2 * m]
        if not state.status[0].learned:  # A model that is not yet trusted may only hold back.
            total = min(max(total, min(u[j], last, actuator.safe)), max(u[j], last, actuator.safe))
        total = _clip(actuator, total, last)
        if abs(total - u[j]) > NEGLIGIBLE * size:
            u[j] = sent[j] = total
            sent[m + j], changed = total - actuator.integral, True  # so that it does not wind up
    return changed


@tick_kernel
def send_plan(state: State, first: int, inputs: Matrix) -> None:
    """Clip the inputs that follow the first, and remember them as sent."""
    for ahead in range(1, len(inputs)):
        sent, m = state.sent[(first + ahead) & (HORIZON - 1)], inputs.shape[1]
        for j in range(m):
            actuator = state.actuators[j]
            inputs[ahead, j] = sent[j] = _clip(actuator, inputs[ahead, j], inputs[ahead - 1, j])
            sent[m + j] = sent[j] - actuator.integral
        sent[2 * m] = first + ahead


@tick_kernel
def decide(state: State, dither: Matrix, u: Vector) -> int:
    """Act in the tick that has just been observed."""
    tick = state.status[0].tick
    act(state, dither, state.estimate, tick, u)
    return LIMITED if is_filter_due(state, state.estimate, tick) else CALM


@tick_kernel
def step(state: State, dither: Matrix, y: Vector, applied: Vector, report: int, u: Vector) -> int:
    """Observe, and act unless `u` is empty or a plan is due first."""
    verdict = observe(state, y, applied, report)
    if verdict == CALM and len(u):
        return decide(state, dither, u)
    return verdict


@tick_kernel
def begin_episode(
    statuses: Any, old: Matrix, gain: Matrix, min_ticks: int, max_ticks: int, growth: float
) -> None:
    for j in range(gain.shape[0]):
        for k in range(gain.shape[1]):
            old[j, k] = gain[j, k]
    status = statuses[0]
    status.episode_ticks, status.min_ticks, status.max_ticks = 0, min_ticks, max_ticks
    status.shrinkage, status.min_shrinkage = 1.0, 1.0 / growth
    status.dither_start = status.tick


@kernel
def plan_inputs(
    state: State, dither: Matrix, delivery: float, first: int, feedforward: Matrix, inputs: Matrix
) -> bool:  # fmt: skip
    """The inputs from tick `first` on. Until then, each that was sent arrives by this chance.

    Returns whether the limit filter is due.
    """
    estimate, applied = np.empty(len(state.estimate)), np.empty(inputs.shape[1])
    for k in range(len(estimate)):
        estimate[k] = state.estimate[k]
    known = state.status[0].tick
    for tick in range(known, min(first, known + HORIZON)):
        _expected_input(state, estimate, tick, delivery, applied)
        advance(state, estimate, applied)
    is_due = False
    for ahead in range(len(inputs)):
        for j in range(feedforward.shape[1]):
            state.actuators[j].feedforward = feedforward[ahead, j]
        act(state, dither, estimate, first + ahead, inputs[ahead])
        is_due = is_due if ahead else is_filter_due(state, estimate, first)
        advance(state, estimate, inputs[ahead])
    return is_due


@tick_kernel
def catch_up(state: State, count: int) -> None:
    """Run a new observer over the last `count` ticks of the history."""
    n, m, rows = len(state.sensors), len(state.actuators), state.status[0].rows
    for row in range(rows - count, rows):
        past = state.history[row & (len(state.history) - 1)]
        track(state, past[:n], past[n : n + m], False)


@tick_kernel
def _input_on_drop(state: State, estimate: Vector, j: int) -> float:
    status = state.status[0]
    return float(estimate[status.first_input + j] if status.holds else state.actuators[j].safe)


@tick_kernel
def _expected_input(
    state: State, estimate: Vector, tick: int, delivery: float, out: Vector
) -> None:
    sent = state.sent[tick & (HORIZON - 1)]
    for j in range(len(out)):
        out[j] = _input_on_drop(state, estimate, j)
        if sent[2 * len(out)] == tick:
            out[j] += delivery * (sent[j] - out[j])


@tick_kernel
def _infer_report(state: State, applied: Vector) -> int:
    """A command that equals the input of a drop tells nothing about the link."""
    report, sent = UNREPORTED, state.sent[state.status[0].tick & (HORIZON - 1)]
    for j in range(len(applied)):
        on_drop = _input_on_drop(state, state.estimate, j)
        if applied[j] != on_drop:
            return DELIVERED
        if sent[j] != on_drop and state.status[0].seen:
            report = LOST
    return report
