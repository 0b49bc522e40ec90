"""How far an estimate is from a simulated plant's true dynamics."""

import math

import numpy as np

from lossyloop.core.arrays import Matrix
from lossyloop.scenario import Scenario


def true_dynamics(scenario: Scenario) -> tuple[Matrix, Matrix] | None:
    """A and B, where they say all about the plant."""
    model = scenario.plant.model
    return (model.A, model.B) if model and model.is_ideal else None


def estimation_error(A: Matrix, B: Matrix, true_A: Matrix, true_B: Matrix) -> float:
    """The Frobenius norm of the error in [A B]. Any blocks of A for earlier outputs should be 0."""
    n = len(true_A)
    return math.hypot(*map(np.linalg.norm, (A[:, :n] - true_A, A[:, n:], B - true_B)))
