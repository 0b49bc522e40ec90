"""The Lyapunov equation of a loop that switches between F₀ (delivered) and F₁ (lost)."""

import numpy as np

from lossyloop.core.arrays import Matrix
from lossyloop.core.jit import fast_kernel
from lossyloop.core.linalg import lu_solve


@fast_kernel
def solve_lyapunov(F: Matrix, chain: Matrix, shift: float, C: Matrix, X: Matrix) -> bool:
    """Solve (1 + shift) Xᵢ − Σⱼ chainᵢⱼ Fⱼ' Xⱼ Fⱼ = Cᵢ."""
    modes, N, _ = X.shape
    half = N * (N + 1) // 2
    size = modes * half
    system = np.zeros((size, size + 1))
    row = 0
    for mode in range(modes):
        for a in range(N):
            for b in range(a + 1):
                for j in range(2):
                    column = min(j, modes - 1) * half
                    for c in range(N):
                        left, right = chain[mode, j] * F[j, c, a], chain[mode, j] * F[j, c, b]
                        for d in range(c):
                            system[row, column + d] -= left * F[j, d, b] + right * F[j, d, a]
                        system[row, column + c] -= left * F[j, c, b]
                        column += c + 1
                system[row, row] += 1.0 + shift
                system[row, size] = C[mode, a, b]
                row += 1
    if not lu_solve(system):
        return False
    row = 0
    for mode in range(modes):
        for a in range(N):
            for b in range(a + 1):
                X[mode, a, b] = X[mode, b, a] = system[row, size]
                row += 1
    return True
