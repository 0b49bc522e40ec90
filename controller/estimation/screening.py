"""What a record shows of its sensors before any model: their resolution, and wild readings."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from lossyloop.core.arrays import Matrix, Vector

OUTLIER = 7.0  # standard deviations
BURST = 2  # wild readings in a row; more are a real jump


def resolution(y: Matrix) -> Vector:
    """The smallest step that each sensor has shown, and at least a millionth of its range."""
    steps = np.diff(np.sort(y, axis=0), axis=0)
    smallest = np.where(steps > 0, steps, np.inf).min(axis=0, initial=np.inf)
    return np.where(smallest < np.inf, np.maximum(smallest, 1e-6 * np.nansum(steps, axis=0)), 0.0)


def whitened(y: Matrix) -> Matrix:
    """With noise added to any sensor that stays on each of its steps for many ticks.

    Its rounding error is then nearly the same from tick to tick, and a fit would follow that and
    not the plant. White noise of the same power at low frequencies hides it, and hides little else.
    """
    y, steps, random = y.copy(), resolution(y), np.random.default_rng(0)
    for i, step in enumerate(steps.tolist()):
        lag = 8  # becomes the fewest ticks in which the sensor has ever moved by eight steps
        while 2 * lag < len(y) and not (np.abs(y[lag:, i] - y[:-lag, i]) > 8 * step).any():
            lag *= 2
        if lag > 32 and len(y) > 256:
            y[:, i] += step * np.sqrt(lag / 8 / 12) * random.standard_normal(len(y))
    return y


def find_spikes(y: Matrix) -> NDArray[np.bool_]:
    """Readings that jump away and straight back, by far more than those around them move."""
    spikes = np.zeros(y.shape, bool)
    for i, step in enumerate(resolution(y)):
        rows = np.flatnonzero(np.isfinite(y[:, i]))
        if len(rows) < 6:
            continue
        moves = np.diff(y[rows, i])
        noise = max(float(np.median(np.abs(moves))), step)  # a standard deviation, near enough
        into, out = np.append(-moves[0], moves), np.append(moves, -moves[-1])
        jump = np.minimum(np.abs(into), np.abs(out)) * (into * out < 0)
        if len(suspects := np.flatnonzero(jump > OUTLIER * noise)):
            around = sliding_window_view(np.pad(np.abs(moves), 4), 8)[suspects]
            third_largest = np.sort(around, axis=1)[:, -3]
            wild = suspects[jump[suspects] > OUTLIER / 2 * third_largest]
            spikes[rows[wild], i] = len(wild) <= 1 + len(rows) / 30  # More are the plant's own.
    return spikes
