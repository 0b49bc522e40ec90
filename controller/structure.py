"""A prior that finds out what kind of plant it is looking at, and shrinks the estimate to match.

A physical plant, sampled, has an A near I, and many entries of A and B near zero. A dense one has
neither. Each entry of θ gets a mixture of Gaussians as its prior, the data weigh the two kinds of
plant, and one round of expectation propagation gives a Gaussian posterior for each row.

Entries are measured in natural units: entry (i, j) is θᵢⱼ · unit[j] / unit[i].
"""

import math

import numpy as np

from lossyloop.core.arrays import Matrix, Vector
from lossyloop.core.jit import fast_kernel
from lossyloop.core.linalg import cholesky, multiply_tn, solve_lower

OWN, COUPLING, INPUT = 0, 1, 2
"""What an entry is: an output's effect on itself, that of another or an earlier one, an input's."""

# A row for each of those, and a column for each part of its mixture, narrowest first.
_CENTRE = np.array([[1.0, 0.95, 0.2, 0.0], [0.0, 0.0, 0.0, 0.0], [0.0, 0.0, 0.0, 0.0]])
_WIDTH = np.array([[0.01, 0.1, 0.6, 3.0], [0.015, 0.08, 0.55, 4.0], [0.01, 0.3, 1.1, 5.0]])
_DENSE = np.array(
    [[0.003, 0.03, 0.947, 0.02], [0.003, 0.05, 0.942, 0.005], [0.003, 0.137, 0.82, 0.04]]
)
_SAMPLED = np.array([[0.6, 0.3, 0.09, 0.01], [0.42, 0.31, 0.25, 0.02], [0.4, 0.17, 0.41, 0.02]])
_ODDS = 3.0  # that a plant is of the sampled kind, before any data

# The Gaussian that stands in for the other entries' mixtures while one entry is judged.
_ROUGH_OWN, _ROUGH_STATE_PRECISION, _ROUGH_INPUT_PRECISION = 0.7, 2.0, 0.3
_LEAST_PRECISION = 0.02  # a mixture can widen the posterior, but a Gaussian factor must not


@fast_kernel
def refine(
    mean: Matrix, root: Matrix, unit: Vector, free: Vector, first_input: int, inputs: int
) -> tuple[Matrix, Matrix]:
    """θ and a covariance for each of its rows, from a `Belief`'s mean and root.

    `unit` is the size of each column, starting with the outputs' noise levels. `free` is 1 for a
    column that the user gave no prior for; the others are left to that prior.
    """
    n, d = mean.shape
    Z, theta, spread = np.empty((d, d)), np.empty((n, d)), np.empty((n, d, d))
    precision, pull = np.empty((n, d)), np.zeros((n, d))
    multiply_tn(root, root, Z)
    for j in range(d):
        rough = _ROUGH_STATE_PRECISION if j < first_input else _ROUGH_INPUT_PRECISION
        for k in range(d):
            Z[j, k] /= unit[j] * unit[k]
        for i in range(n):
            theta[i, j] = mean[i, j] * unit[j] / unit[i]
            precision[i, j] = free[j] * rough
            pull[i, j] = precision[i, j] * _ROUGH_OWN if i == j else 0.0

    _invert(Z, precision[0], spread[0])
    seen, sureness = np.empty((n, d)), np.empty(d)
    for j in range(d):
        sureness[j] = max(1 / spread[0, j, j] - precision[0, j], 1e-9)
    for i in range(n):
        row = _update(theta[i], spread[0], precision[i], pull[i])
        for j in range(d):  # What the data and the other entries' priors say of this entry.
            seen[i, j] = row[j] + (precision[i, j] * row[j] - pull[i, j]) / sureness[j]
    _match(_memberships(seen, sureness, free, first_input, inputs), seen, sureness, free,
           first_input, precision, pull)  # fmt: skip

    for i in range(n):
        _invert(Z, precision[i], spread[i])
        row = _update(theta[i], spread[i], precision[i], pull[i])
        for j in range(d):
            theta[i, j] = row[j] * unit[i] / unit[j]
            for k in range(d):
                spread[i, j, k] *= unit[i] * unit[i] / (unit[j] * unit[k])
    return theta, spread


@fast_kernel
def _invert(Z: Matrix, precision: Vector, out: Matrix) -> None:
    """out = (Z + diag(precision))⁻¹, with a diagonal raised by more than rounding can lower it."""
    d = len(Z)
    inverse = np.zeros((d, d))
    for j in range(d):
        for k in range(j):
            out[j, k] = Z[j, k]
        out[j, j] = Z[j, j] * (1 + 1e-13) + precision[j]
        inverse[j, j] = 1.0
    cholesky(out, out)
    solve_lower(out, inverse)
    multiply_tn(inverse, inverse, out)


@fast_kernel
def _update(row: Vector, covariance: Matrix, precision: Vector, pull: Vector) -> Vector:
    """The posterior mean, once `row` meets a prior whose mean is `pull` / `precision`."""
    updated = np.empty(len(row))
    for j in range(len(row)):
        total = row[j]
        for k in range(len(row)):
            total += covariance[j, k] * (pull[k] - precision[k] * row[k])
        updated[j] = total
    return updated


@fast_kernel
def _role(i: int, j: int, first_input: int) -> int:
    return OWN if i == j else COUPLING if j < first_input else INPUT


@fast_kernel
def _variance(role: int, part: int, seen: float, sureness: float) -> float:
    """The widest part stretches to any entry that is plainly there, so the tails are heavy."""
    stretch = max(seen * seen - 4 / sureness, 0.0) if part == _WIDTH.shape[1] - 1 else 0.0
    return float(_WIDTH[role, part] ** 2 + stretch)


@fast_kernel
def _memberships(
    seen: Matrix, sureness: Vector, free: Vector, first_input: int, inputs: int
) -> Matrix:
    """For each entry, the chance that it comes from each part of its mixture."""
    (n, d), parts = seen.shape, _WIDTH.shape[1]
    chance, evidence = np.empty((n, d, parts)), math.log(_ODDS)
    for i in range(n):
        for j in range(d):
            role, dense, sampled = _role(i, j, first_input), 0.0, 0.0
            for k in range(parts):
                variance = _variance(role, k, seen[i, j], sureness[j]) + 1 / sureness[j]
                miss = (seen[i, j] - _CENTRE[role, k]) ** 2 / variance
                chance[i, j, k] = math.exp(-0.5 * min(miss, 200.0)) / math.sqrt(variance)
                dense += _DENSE[role, k] * chance[i, j, k]
                sampled += _SAMPLED[role, k] * chance[i, j, k]
            if role != INPUT and free[j]:  # A faint B is no sign of either kind.
                evidence += math.log(sampled / dense)
    share = 1 / (1 + math.exp(-evidence))
    for i in range(n):
        for j in range(d):
            role = _role(i, j, first_input)
            for k in range(parts):
                chance[i, j, k] *= share * _SAMPLED[role, k] + (1 - share) * _DENSE[role, k]
            _normalise(chance[i, j])
    for a in range(inputs):
        _insist_on_effect(chance, free, first_input + a, inputs)
    return chance


@fast_kernel
def _insist_on_effect(chance: Matrix, free: Vector, first: int, step: int) -> None:
    """An input moves something, at some delay: its entries are not all in the narrowest part.

    Without this, a faint B is shrunk to nothing, the gain follows, and learning stops.
    """
    n, d, _ = chance.shape
    none = 0.0  # the logarithm of the chance that they all are
    for j in range(first, d, step):
        for i in range(n):
            none += math.log(chance[i, j, 0]) if free[j] else 0.0
    for j in range(first, d, step):
        for i in range(n):
            chance[i, j, 0] = max(chance[i, j, 0] - math.exp(none), 0.0)
            _normalise(chance[i, j])


@fast_kernel
def _normalise(weights: Vector) -> None:
    total = 0.0
    for k in range(len(weights)):
        total += weights[k]
    for k in range(len(weights)):
        weights[k] /= total


@fast_kernel
def _match(
    chance: Matrix, seen: Matrix, sureness: Vector, free: Vector, first_input: int,
    precision: Matrix, pull: Matrix,
) -> None:  # fmt: skip
    """Write the Gaussian priors that give each entry the mean and variance of its mixture."""
    n, d, parts = chance.shape
    for i in range(n):
        for j in range(d):
            role, shift, square = _role(i, j, first_input), 0.0, 0.0
            for k in range(parts):
                variance = _variance(role, k, seen[i, j], sureness[j])
                shrink = 1 / (1 + variance * sureness[j])
                step = shrink * (_CENTRE[role, k] - seen[i, j])
                shift += chance[i, j, k] * step
                square += chance[i, j, k] * (shrink * variance + step * step)
            entry = seen[i, j] + shift
            matched = 1 / (square - shift * shift) - sureness[j]
            precision[i, j] = free[j] * max(matched, _LEAST_PRECISION / (1 + entry * entry))
            pull[i, j] = free[j] * (precision[i, j] * entry + sureness[j] * shift)
