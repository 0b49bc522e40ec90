"""The Lyapunov equation of a loop that runs as F₀ on a delivery and as F₁ on a drop.

    (1 + shift) Xᵢ − Σⱼ chainᵢⱼ Fⱼ' Xⱼ Fⱼ = Cᵢ

Mode i says what befell the last command. Independent drops need one mode, so `chain` has one row
or two, C and X have a matrix for each row, and Xⱼ means the last of them where there is no j-th.
For a positive definite C, the solution is positive definite exactly when the mean-square spectral
radius is below 1 + shift: that is the stability test.
"""

import numpy as np

from lossyloop.core.arrays import Matrix, Vector
from lossyloop.core.jit import inner_kernel, separate_kernel, unsigned
from lossyloop.core.numerics.krylov import solve_iteratively
from lossyloop.core.numerics.linalg import lu_solve

DIRECT_STATES = 8  # up to here, elimination on the N(N + 1)/2 unknowns beats iteration


@separate_kernel
def solve_lyapunov(
    F: Matrix, chain: Matrix, shift: float, C: Matrix, unit: Vector, tolerance: float, X: Matrix
) -> bool:
    """Overwrite the first guess X. False if no solution is found, and then the loop is unstable.

    Above DIRECT_STATES, the residual may be as large as `tolerance` times diag(unit).
    """
    modes, N, _ = X.shape
    diagonal = 1.0 + shift
    if N > DIRECT_STATES:
        return solve_iteratively(F, chain, diagonal, C, unit, tolerance, X)
    size = modes * N * (N + 1) // 2
    return _solve_directly(F, chain, diagonal, C, np.zeros((size, size + 1)), X)


@inner_kernel
def _solve_directly(
    F: Matrix, chain: Matrix, diagonal: float, C: Matrix, system: Matrix, X: Matrix
) -> bool:
    """The unknowns are the entries of each lower triangle, row by row."""
    modes, N, _ = X.shape
    size = len(system)
    row = 0
    for i in range(modes):
        for a in range(N):
            for b in range(a + 1):
                for j in range(2):
                    weight, column = chain[i, j], j * (size - size // modes)
                    if weight == 0:
                        continue
                    for c in range(N):
                        left, right = weight * F[j, c, a], weight * F[j, c, b]
                        for d in range(c):
                            entry = left * F[j, d, b] + right * F[j, d, a]
                            system[row, unsigned(column + d)] -= entry
                        system[row, column + c] -= left * F[j, c, b]
                        column += c + 1
                system[row, row] += diagonal
                system[row, size] = C[i, a, b]
                row += 1
    if not lu_solve(system):
        return False
    row = 0
    for i in range(modes):
        for a in range(N):
            for b in range(a + 1):
                X[i, a, b] = X[i, b, a] = system[row, size]
                row += 1
    return True
