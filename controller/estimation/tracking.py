"""The observer's work in a tick: predict, set wild readings aside, correct, watch for a change."""

import math

from lossyloop.controller.estimation.observer import measurement_update, time_update
from lossyloop.controller.estimation.screening import BURST, OUTLIER
from lossyloop.controller.state import State
from lossyloop.core.arrays import Vector
from lossyloop.core.jit import tick_kernel

LOAD_RATE = 0.02  # the share of an innovation that is put down to the load, if readings are exact
ALLOWANCE, ALARM = 1.25, 50.0  # of the CUSUM: the variance that it lets pass, and its threshold
FADING, GAIN_ALARM = 0.99, 4.5  # of the score test for a change of gain; in standard deviations
FROZEN = 12  # equal readings in a row, which a noisy sensor never gives


@tick_kernel
def advance(state: State, estimate: Vector, applied: Vector) -> None:
    """Carry an estimate one tick forward by the model, under this input."""
    theta, first, y = state.theta, state.status[0].first_input, state.row
    n, m, N = len(theta), len(applied), len(estimate) - len(theta)
    at = len(y) - n
    for i in range(n):
        total, drive = estimate[N + i], 0.0
        for j in range(N):
            total += theta[i, j] * estimate[j]
        for j in range(m):
            drive += theta[i, N + j] * applied[j]
        state.sensors[i].drive, total = drive, total + drive
        y[at + i] = total if math.isfinite(total) else estimate[i]
    for j in range(first - 1, -1, -1):
        estimate[j] = estimate[j - n] if j >= n else y[at + j]
    for j in range(N - 1, first - 1, -1):
        estimate[j] = estimate[j - m] if j - m >= first else applied[j - first]


@tick_kernel
def track(state: State, y: Vector, applied: Vector, live: bool) -> bool:
    """Move the estimate on to the tick of `y`, in which NaN is a lost reading.

    A tick that is not `live` is being gone over again, for a new model, and is not screened.
    Returns whether every reading was used.
    """
    status, estimate, n = state.status[0], state.estimate, len(y)
    if not status.started:
        return _start(state, y)
    advance(state, estimate, applied)
    P, whole, surprise = state.kalman[0], True, 0.0
    if status.kalman:
        time_update(state.theta, state.kalman[1], P, state.kalman[2])
    for i in range(n):
        sensor, error = state.sensors[i], y[i] - estimate[i]
        variance = P[i, i] + sensor.noise if status.kalman else sensor.variance
        is_jump = sensor.set_aside > 0 and error * error > OUTLIER**2 * variance
        # After a jump, what is new is the change since the reading that was set aside.
        news = (
            error - (sensor.suspects[sensor.set_aside - 1] - sensor.reading) if is_jump else error
        )
        if math.isnan(error) or (live and not _accept(state, i, y[i], error, news, variance)):
            sensor.reading, whole = estimate[i], False
            continue
        sensor.reading = y[i]
        surprise += min(error * error / variance, OUTLIER**2) if variance > 0 else 0.0
        if not (status.constant or variance == 0):
            status.score += error * sensor.drive / variance
            status.information += sensor.drive**2 / variance
        if is_jump and abs(news) < abs(error) / 8:  # To a new level, so it is no load.
            for lag in range(status.history + 1):
                estimate[lag * n + i] += error
            continue
        if not status.kalman:
            estimate[i] = y[i]
            estimate[len(estimate) - n + i] += LOAD_RATE * error * (sensor.variance > 0)
            estimate[len(estimate) - n + i] *= status.constant
            continue
        if is_jump:  # It goes on growing: believe it.
            growth = min(error * error / P[i, i], 1e6)
            for a in range(P.size):
                P.flat[a] *= growth
            variance = P[i, i] + sensor.noise
        measurement_update(estimate, n, i, error, variance, P, state.kalman[2, 0])
    if live:
        status.onset = status.onset if status.cusum else status.rows
        status.surprise += surprise / n
        status.cusum = max(status.cusum + surprise - ALLOWANCE * n, 0.0)
        status.score, status.information = FADING * status.score, FADING**2 * status.information
        has_moved = status.score**2 > GAIN_ALARM**2 * status.information
        status.alarm |= (status.cusum > ALARM or has_moved) and status.rows >= status.alarm_from
    return whole


@tick_kernel
def _start(state: State, y: Vector) -> bool:
    """The plant is taken to have stood still until its first whole measurement."""
    status, whole = state.status[0], True
    for j in range(status.first_input):
        sensor = state.sensors[j % len(y)]
        if math.isnan(y[j % len(y)]):
            whole = False
        else:
            state.estimate[j] = sensor.reading = y[j % len(y)]
    status.started = whole
    return whole


@tick_kernel
def _accept(state: State, i: int, y: float, error: float, news: float, variance: float) -> bool:
    """A reading far from its prediction is set aside. Those that follow show if it was wild."""
    status, sensor = state.status[0], state.sensors[i]
    usual = max(variance, sensor.recent, sensor.resolution**2 / 8 if not status.kalman else 0.0)
    if not (status.constant or status.kalman):  # The inputs' effect may still be mostly a guess.
        usual = max(usual, sensor.drive**2 / 8)
    count, last = sensor.set_aside, sensor.suspects[max(sensor.set_aside - 1, 0)]
    is_far = status.rows > status.screens_from and error * error > OUTLIER**2 * usual
    if is_far and count < BURST:
        for k in range(count, BURST):
            sensor.suspects[k] = y if k == count else math.nan
        sensor.set_aside += 1
        return False
    if count and abs(error) < abs(y - last) / 2:
        status.outliers += count
        sensor.outlier, sensor.outlier_tick = last, status.tick
    sensor.set_aside = 0
    sensor.recent += (news * news - sensor.recent) / min(status.rows, 12)
    sensor.repeats = sensor.repeats + 1 if y == sensor.raw else 0
    if not sensor.repeats and status.rows > 1:
        sensor.resolution = min(sensor.resolution, abs(y - sensor.raw))
    sensor.raw = y
    status.alarm |= sensor.repeats == FROZEN and status.rows >= status.alarm_from
    return True
