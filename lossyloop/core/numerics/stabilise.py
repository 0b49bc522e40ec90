"""A first mean-square stabilising gain, for policy iteration to start from."""

import numpy as np

from lossyloop.core.arrays import Matrix
from lossyloop.core.jit import inner_kernel, kernel
from lossyloop.core.numerics.krylov import add_next_value
from lossyloop.core.numerics.linalg import add_multiple, copy
from lossyloop.core.numerics.policy import ROUGH, Loop, certify, close, improve

_PLAIN_STEPS = 6
_ATTEMPTS = 120
_UNBOUNDED = 1e9  # growth of the value in one step
_BARELY = 1e6  # from a gain that costs this many times the bound so far, policy iteration goes wild


@kernel
def stabilise(loop: Loop, Q: Matrix, R: Matrix, gain: Matrix) -> bool:
    """Write a stabilising gain, and set X to its value under the padded cost. False if none.

    This follows value iteration from X = Q, first by plain steps and then by implicit ones, each
    worth 1 / shift plain steps. Such a step needs 1 + shift to be above the gain's spectral
    radius, and the growth of X tells how far above it was. So the shift closes in on the radius
    while X grows ever faster along what is unstable, until either the gain takes hold of that or
    nothing can.
    """
    X = loop.X
    modes, N, _ = X.shape
    last, work = np.zeros((modes, N, N)), np.empty((2, N, N))
    for i in range(gain.size):
        gain.flat[i] = 0.0
    for _ in range(_PLAIN_STEPS):
        close(loop, Q, R, gain, loop.padding)
        add_next_value(loop.F, loop.chain, last, work, loop.C)
        copy(loop.C, last)
        improve(loop, R, last[0], gain)
    shift, raise_by, moved = 0.5, 0.1, True
    for _ in range(_ATTEMPTS):
        close(loop, Q, R, gain, loop.padding)
        if moved and certify(loop, 0.0, ROUGH, X) and _growth(X, last) < _BARELY:
            return True
        add_multiple(shift, last, loop.C)
        moved = certify(loop, shift, ROUGH, X)
        if not moved:
            shift *= 1 + raise_by
            raise_by *= 4
            if raise_by > 1e6:
                return False
            continue
        growth = _growth(X, last)
        if growth > _UNBOUNDED:
            return False
        shift *= 1 - 0.85 / growth
        raise_by = 0.5 / growth
        copy(X, last)
        improve(loop, R, last[0], gain)
    return False


@inner_kernel
def _growth(X: Matrix, last: Matrix) -> float:
    growth = 1.0
    for a in range(X.shape[1]):
        growth = max(growth, X[0, a, a] / last[0, a, a])
    return growth
