"""The alarm: whether recent prediction errors line up with the regressors, as if θ had moved.

It costs little and may be wrong, since all that it does is to ask for a review.
"""

import math

from lossyloop.controller.memory import Memory
from lossyloop.core.jit import tick_kernel

WINDOW = 16  # samples between looks
FADING = 0.0, 0.85, 0.985  # what each row of `scores` keeps at a look: for jumps, and for drift
ALARM = 7.5
JOLT, YOUNG = 30.0, 256  # an error of so many variances, in so many first samples


@tick_kernel
def improbable(freedom: float, rarity: float) -> float:
    """A χ² passes this with a chance below exp(−rarity), by Laurent and Massart's bound."""
    return freedom + 2 * math.sqrt(freedom * rarity) + 2 * rarity


@tick_kernel
def watch(memory: Memory, weight: float) -> None:
    """Score the row that `absorb` has left: uncorrelated regressors, and then the errors.

    For each regressor, `scores` has its sum of products with each error, and its sum of squares.
    """
    status, row, scores = memory.status[0], memory.row, memory.scores
    columns = len(memory.factor) - 1
    n, row[0] = len(row) - columns, 1.0
    for j in range(columns):
        entry, at = weight * row[j], j * (n + 1)
        for i in range(n):
            scores[0, at + i] += entry * row[columns + i]
        scores[0, at + n] += entry * row[j]
    if columns + 1 < status.samples < YOUNG:
        share = min(JOLT / (status.samples - columns + JOLT), 0.5)
        for i in range(columns, len(row)):
            status.jolt |= weight * row[i] * row[i] > share * memory.factor[columns, i]
    status.watched += 1
    if status.watched == WINDOW:
        status.watched = 0
        if _look(memory, columns, n) > improbable(float(n * columns), ALARM):
            status.alarm |= status.rows >= status.watch_from


@tick_kernel
def _look(memory: Memory, columns: int, n: int) -> float:
    """Fold the window into the longer spans, and return the largest χ² among them."""
    scores, freedom, worst = memory.scores, memory.status[0].samples - columns, 0.0
    for span in range(len(FADING) - 1, -1, -1):
        total, keep = 0.0, FADING[span]
        for j in range(columns):
            at = j * (n + 1)
            energy = keep * keep * scores[span, at + n] + scores[0, at + n]
            for i in range(n):
                score = keep * scores[span, at + i] + scores[0, at + i]
                scores[span, at + i] = score if span else 0.0
                variance = energy * memory.factor[columns, columns + i]
                total += freedom * score * score / variance if variance > 0 else 0.0
            scores[span, at + n] = energy if span else 0.0
        worst = max(worst, total)
    return worst
