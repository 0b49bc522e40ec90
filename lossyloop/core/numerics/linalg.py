"""Dense kernels on C-ordered float64 matrices. Results go into `out`, which aliases no input."""

import math

import numpy as np

# Or the first large product would import it: in mid-run, and fatally if Ctrl-C came just then.
import scipy.linalg.cython_blas  # noqa: F401

from lossyloop.core.arrays import Matrix
from lossyloop.core.jit import inner_kernel, kernel, unsigned

_BLAS_FROM = 126  # multiplications in a product; below this, the call costs more than the loops


@inner_kernel
def copy(a: Matrix, out: Matrix) -> None:
    """out = a, for arrays of any one shape."""
    for i in range(a.size):
        out.flat[i] = a.flat[i]


@inner_kernel
def add_multiple(factor: float, a: Matrix, out: Matrix) -> None:
    """out += factor a, for arrays of any one shape."""
    for i in range(a.size):
        out.flat[i] += factor * a.flat[i]


@inner_kernel
def transpose(a: Matrix, out: Matrix) -> None:
    """out = a'."""
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            out[j, i] = a[i, j]


@kernel
def multiply(a: Matrix, b: Matrix, out: Matrix) -> None:
    """out = a b."""
    if a.size * b.shape[1] >= _BLAS_FROM:
        np.dot(a, b, out)
        return
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            total = 0.0
            for k in range(b.shape[0]):
                total += a[i, k] * b[k, j]
            out[i, j] = total


@kernel
def multiply_tn(a: Matrix, b: Matrix, out: Matrix) -> None:
    """out = a' b."""
    if a.size * b.shape[1] >= _BLAS_FROM:
        np.dot(a.T, b, out)
        return
    for i in range(a.shape[1]):
        for j in range(b.shape[1]):
            total = 0.0
            for k in range(b.shape[0]):
                total += a[k, i] * b[k, j]
            out[i, j] = total


@kernel
def multiply_nt(a: Matrix, b: Matrix, out: Matrix) -> None:
    """out = a b'."""
    if a.size * b.shape[0] >= _BLAS_FROM:
        np.dot(a, b.T, out)
        return
    for i in range(a.shape[0]):
        for j in range(b.shape[0]):
            total = 0.0
            for k in range(b.shape[1]):
                total += a[i, k] * b[j, k]
            out[i, j] = total


@inner_kernel
def cholesky(a: Matrix, out: Matrix) -> bool:
    """a = out out', with `out` lower triangular. False unless a is finite and positive definite.

    Only a's lower triangle is read, and here `out` may be a.
    """
    for i in range(len(a)):
        for j in range(i + 1):
            total = a[i, j]
            for k in range(j):
                total -= out[i, k] * out[j, k]
            if j < i:
                out[i, j] = total / out[j, j]
                out[j, i] = 0.0
            elif 0.0 < total < math.inf:
                out[i, i] = math.sqrt(total)
            else:
                return False
    return True


@inner_kernel
def solve_lower(lower: Matrix, b: Matrix) -> None:
    """b = lower⁻¹ b."""
    for i in range(len(b)):
        for k in range(i):
            factor = lower[i, k]
            for j in range(b.shape[1]):
                b[i, j] -= factor * b[k, j]
        factor = 1.0 / lower[i, i]
        for j in range(b.shape[1]):
            b[i, j] *= factor


@inner_kernel
def solve_lower_transposed(lower: Matrix, b: Matrix) -> None:
    """b = lower'⁻¹ b."""
    for i in range(len(b) - 1, -1, -1):
        for k in range(i + 1, len(b)):
            factor = lower[k, i]
            for j in range(b.shape[1]):
                b[i, j] -= factor * b[k, j]
        factor = 1.0 / lower[i, i]
        for j in range(b.shape[1]):
            b[i, j] *= factor


@inner_kernel
def lu_solve(system: Matrix) -> bool:
    """Given [a b] side by side, put a⁻¹ b in b's place and spoil a. False if a is singular."""
    size, width = system.shape
    for k in range(size):
        pivot = k
        for i in range(k + 1, size):
            if abs(system[i, k]) > abs(system[pivot, k]):
                pivot = i
        if not 0.0 < abs(system[pivot, k]) < math.inf:
            return False
        inverse = 1.0 / system[pivot, k]
        for j in range(unsigned(k), unsigned(width)):
            entry = system[pivot, j]
            system[pivot, j] = system[k, j]
            system[k, j] = entry * inverse
        for i in range(k + 1, size):
            factor = system[i, k]
            for j in range(unsigned(k + 1), unsigned(width)):
                system[i, j] -= factor * system[k, j]
    for j in range(size, width):
        for i in range(size - 2, -1, -1):
            total = system[i, j]
            for k in range(i + 1, size):
                total -= system[i, k] * system[k, j]
            system[i, j] = total
    return True
