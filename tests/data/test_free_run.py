import numpy as np
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from lossyloop.data.identification.free_run import FreeRuns
from lossyloop.data.identification.gaps import LogRecord


def test_hidden_modes_are_found_whatever_the_units_offset_and_first_state():
    random, poles, delays = np.random.default_rng(0), [0.3, 0.6, 0.8, 0.95], [0, 3]
    u = random.standard_normal((3000, 2))
    drives = np.column_stack([u[:, 0], np.pad(u[:-3, 1], (3, 0))]) @ random.uniform(-1, 1, (2, 4))
    x = [lfilter([0, 1], [1, -p], d, zi=[5])[0] for p, d in zip(poles, drives.T, strict=True)]
    y = np.transpose(x) @ random.standard_normal((4, 2)) + 0.01 * random.standard_normal((3000, 2))
    runs = FreeRuns(LogRecord(units := (y + 70) * [1e-3, 1e4], u * [10, 1]), delays)
    first, second, *_ = runs.fitted()
    run = runs.refined(second.A)
    found = np.linalg.eigvals(np.vstack([run.A, np.eye(2, 4)]))
    assert_allclose(np.sort(found), poles, atol=0.02)
    assert_allclose(run.errors.std(axis=0) * units.std(axis=0), [1e-5, 1e2], rtol=0.1)
    assert first.misfit() > run.misfit() + 2
