import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def make_log():
    """Logs of a known plant, whose true `A`, `B` and `offset` are attributes of the maker."""

    def make(rows=600, noise=0.05, gain=(0.0, 0.0), dither=1.0, seed=0):
        random, x, log = np.random.default_rng(seed), np.zeros(2), []
        for tick in range(rows):
            u = np.dot(gain, x) + dither * random.standard_normal()
            log.append([tick * 0.02, *x, u])
            x = make.A @ x + make.B[:, 0] * u + make.offset + noise * random.standard_normal(2)
        return pd.DataFrame(log, columns=["time_s", "angle", "speed", "volts"])

    make.A, make.B = np.array([[0.9, 0.2], [-0.1, 0.8]]), np.array([[0.1], [0.5]])
    make.offset = np.array([0.3, -0.2])
    return make
