"""The Lyapunov equation of `lyapunov.py` for many states, at the cost of N × N products.

With independent drops, the mean-square operator is that of the mean loop M = qF₀ + pF₁, plus a
term that sees X only through the m × m matrix B'XB. So M's plain Lyapunov equation, which
repeated squaring solves however slow the plant, leaves a minimal-residual method few steps.

Under bursts, the loop stays in each mode for a while. Squaring then solves each mode's own equation
in turn, and the mean loop's is kept for motion that outlasts a burst and the deliveries after it.
"""

import math

import numpy as np

from lossyloop.core.arrays import Matrix, Vector
from lossyloop.core.jit import deferred_kernel, inner_kernel
from lossyloop.core.numerics.linalg import add_multiple, copy, multiply, multiply_tn
from lossyloop.core.problem import stationary_drop_rate

_SQUARINGS = 48
_DIRECTIONS = 60
_RESTARTS = 4
_SLOW = 4.0  # the mean loop is worth solving once it outlasts this many runs of deliveries
_ACCURACY = 1e-13  # the residual aimed at, relative to X

drop_share = inner_kernel(stationary_drop_rate)


@inner_kernel
def lost_share(chain: Matrix) -> float:
    """The long-run share of ticks on which the command is lost."""
    return drop_share(chain[0, 1], chain[-1, 1])


@inner_kernel
def add_next_value(F: Matrix, chain: Matrix, X: Matrix, work: Matrix, out: Matrix) -> None:
    """outᵢ += Σⱼ chainᵢⱼ Fⱼ' Xⱼ Fⱼ. `work` holds two matrices."""
    for j in range(2):
        if chain[0, j] or chain[-1, j]:
            multiply(X[-j], F[j], work[0])
            multiply_tn(F[j], work[0], work[1])
            for i in range(len(out)):
                add_multiple(chain[i, j], work[1], out[i])


@deferred_kernel
def solve_iteratively(
    F: Matrix, chain: Matrix, diagonal: float, C: Matrix, unit: Vector, tolerance: float, X: Matrix
) -> bool:
    modes, N, _ = X.shape
    # In one piece, which the allocator keeps for the next call; it would give several back.
    room, work = np.empty((3 * _SQUARINGS + 2 * _DIRECTIONS * modes, N, N)), np.empty((3, N, N))
    steps, images = room[3 * _SQUARINGS : -_DIRECTIONS * modes], room[-_DIRECTIONS * modes :]
    of_mean, of_first, of_second = room[:_SQUARINGS], room[_SQUARINGS:], room[2 * _SQUARINGS :]
    p, first, second = lost_share(chain), 0, 0
    # Without drops, the mean loop is the whole equation.
    mean = _square(F, p, 1 / diagonal, 0.5 if p else 1e-14, of_mean)
    if modes == 2:
        first = _square(F, 0.0, chain[0, 0] / diagonal, 0.5, of_first)
        second = _square(F, 1.0, chain[1, 1] / diagonal, 0.5, of_second)
        if 2.0**mean * chain[0, 1] < _SLOW:  # or unstable, as the mean of a stable loop can be
            mean = 0
    if min(mean, first, second) < 0:
        return False
    powers = of_mean[:mean], of_first[:first], of_second[:second]
    residual, weights = np.empty((modes, N, N)), np.empty((modes, N, N))
    for restart in range(_RESTARTS + 1):
        copy(C, residual)
        add_multiple(-diagonal, X, residual)
        add_next_value(F, chain, X, work, residual)
        # Rounding can keep the true residual above the aim, so each restart asks for less.
        _weigh(C, X, unit, tolerance, _ACCURACY * 30.0**restart, weights)
        size = _inner(residual, residual, weights)
        # A guess that passes is still improved, or its error would last from call to call.
        if size <= 1 and (restart or not tolerance):
            _symmetrise(X)
            return True
        if restart == _RESTARTS or not size < math.inf:
            break
        _minimise_residual(F, chain, diagonal, powers, weights, steps, images, work, residual, X)
    return False


@inner_kernel
def _square(F: Matrix, p: float, weight: float, negligible: float, powers: Matrix) -> int:
    """For M = √weight (qF₀ + pF₁), write M, M², M⁴, … and count those that matter; -1 if all do."""
    N, scale = F.shape[1], math.sqrt(weight)
    for a in range(N):
        for b in range(N):
            powers[0, a, b] = scale * ((1 - p) * F[0, a, b] + p * F[1, a, b])
    for level in range(_SQUARINGS - 1):
        size = 0.0
        for a in range(N):
            for b in range(N):
                size += powers[level, a, b] * powers[level, a, b]
        if size < negligible:
            return level
        if not size < 1e100:
            break
        multiply(powers[level], powers[level], powers[level + 1])
    return -1


@inner_kernel
def _weigh(
    C: Matrix, X: Matrix, unit: Vector, tolerance: float, accuracy: float, weights: Matrix
) -> None:
    """Weights under which a residual that is just acceptable has size 1, in any units."""
    for i in range(len(X)):
        for a in range(len(unit)):
            size = abs(X[i, a, a]) + abs(C[i, a, a]) + 1e-8 * unit[a]
            weights[i, a, a] = 1 / (tolerance * unit[a] + accuracy * size)
            for b in range(a):
                weights[i, a, b] = weights[i, b, a] = weights[i, a, a] * weights[i, b, b]
        for a in range(len(unit)):
            weights[i, a, a] *= weights[i, a, a]


@inner_kernel
def _minimise_residual(
    F: Matrix,
    chain: Matrix,
    diagonal: float,
    powers: tuple[Matrix, Matrix, Matrix],
    weights: Matrix,
    steps: Matrix,
    images: Matrix,
    work: Matrix,
    residual: Matrix,
    X: Matrix,
) -> None:
    """GMRES, in the form that keeps each step beside its image, with the images orthogonal."""
    modes = len(X)
    source, size = residual, _inner(residual, residual, weights)
    for k in range(0, len(steps), modes):
        step, image = steps[k : k + modes], images[k : k + modes]
        _precondition(F, chain, powers, source, work, step)
        for i in range(image.size):
            image.flat[i] = -diagonal * step.flat[i]
        add_next_value(F, chain, step, work, image)
        for j in range(0, k, modes):
            overlap = _inner(image, images[j : j + modes], weights)
            add_multiple(-overlap, images[j : j + modes], image)
            add_multiple(-overlap, steps[j : j + modes], step)
        scale = 1 / math.sqrt(_inner(image, image, weights))
        if not 0 < scale < math.inf:
            return
        for i in range(image.size):
            image.flat[i] *= scale
            step.flat[i] *= scale
        length = _inner(residual, image, weights)
        add_multiple(-length, image, residual)
        add_multiple(-length, step, X)
        before, size = size, _inner(residual, residual, weights)
        if size < 0.5:
            return
        # A residual that has hardly moved would give the same step again.
        source = residual if size < 0.8 * before else image


@inner_kernel
def _precondition(
    F: Matrix, chain: Matrix, powers: tuple[Matrix, Matrix, Matrix], source: Matrix, work: Matrix,
    out: Matrix,
) -> None:  # fmt: skip
    """Solve the equation roughly. Two modes get a Gauss-Seidel sweep, and then the mean loop."""
    of_mean, of_first, of_second = powers
    copy(source, out)
    if len(out) == 1:
        _sum_powers(of_mean, work, out[0])
        return
    _sum_powers(of_first, work, out[0])
    if chain[0, 0]:  # The first mode's own equation gives F₀'X₀F₀.
        add_multiple(chain[1, 0] / chain[0, 0], out[0], out[1])
        add_multiple(-chain[1, 0] / chain[0, 0], source[0], out[1])
    _sum_powers(of_second, work, out[1])
    if len(of_mean):  # What the sweep left out is the first mode's share of F₁'X₁F₁.
        multiply(out[1], F[1], work[0])
        multiply_tn(F[1], work[0], work[2])
        _sum_powers(of_mean, work, work[2])
        for i in range(2):
            add_multiple(chain[0, 1] * (1 - lost_share(chain)), work[2], out[i])


@inner_kernel
def _sum_powers(powers: Matrix, work: Matrix, X: Matrix) -> None:
    """X becomes X + M'XM + M²'XM² + …"""
    for level in range(len(powers)):
        multiply(X, powers[level], work[0])
        multiply_tn(powers[level], work[0], work[1])
        add_multiple(1.0, work[1], X)


@inner_kernel
def _inner(a: Matrix, b: Matrix, weights: Matrix) -> float:
    """In four running sums, which the processor can add side by side."""
    first = second = third = fourth = 0.0
    for block in range(a.size // 4):
        i = 4 * block
        first += a.flat[i] * b.flat[i] * weights.flat[i]
        second += a.flat[i + 1] * b.flat[i + 1] * weights.flat[i + 1]
        third += a.flat[i + 2] * b.flat[i + 2] * weights.flat[i + 2]
        fourth += a.flat[i + 3] * b.flat[i + 3] * weights.flat[i + 3]
    for i in range(a.size // 4 * 4, a.size):
        first += a.flat[i] * b.flat[i] * weights.flat[i]
    return float(first + second + third + fourth)


@inner_kernel
def _symmetrise(X: Matrix) -> None:
    for i in range(len(X)):
        for a in range(X.shape[1]):
            for b in range(a):
                X[i, a, b] = X[i, b, a] = (X[i, a, b] + X[i, b, a]) / 2
