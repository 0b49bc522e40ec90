"""The thresholds by which a law that runs alone notices that its plant has stopped responding.

A plant that ignores its input looks to the observer like a load that cancels whatever the input
does. So loads are measured by the share of an input's span that it takes to reject them.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lossyloop.controller.estimation.tracking import FROZEN
from lossyloop.core.arrays import Matrix, Vector
from lossyloop.data.export.law import SETTLING, FrozenLaw

SUSPECT = 0.25  # of an input's span: more than friction or a dead zone commonly takes
PROGRESS = 8.0, 0.1  # the least fall of an error: standard deviations, and a share of max_error
LEAST_PATIENCE = 50  # ticks


class ResponseCheck(NamedTuple):
    """There are two faults.

    A reading has repeated for over `still_ticks`, and its load has since moved by `frozen_load`.
    Or an input is saturated, a load is past `suspect_load`, and for `patience` ticks the sum of the
    errors times `error_weight` has not fallen by one.
    """

    still_ticks: int
    frozen_load: Vector
    suspect_load: Vector
    error_weight: Vector
    patience: int

    @classmethod
    def of(cls, law: FrozenLaw) -> "ResponseCheck":
        limits, memory = law.scenario.plant.actuation, law.layout.memory
        span = np.subtract(limits.input_max, limits.input_min)
        usual = np.maximum(np.abs(law.u - limits.safe_input), law.scenario.R.diagonal() ** -0.5)
        reach = np.where(span < np.inf, span, 4 * usual)
        with np.errstate(divide="ignore", invalid="ignore"):
            suspect = SUSPECT / np.fmax.reduce(np.abs(law.input_per_load.T) / reach, axis=1)
            tolerance = law.scenario.Q.diagonal() ** -0.5
        return cls(
            still_ticks=FROZEN + memory,
            frozen_load=np.where(_ever_still(law.readings), suspect, suspect / 4),
            suspect_load=suspect,
            error_weight=1
            / np.maximum(PROGRESS[0] * law.linear.innovation_std, PROGRESS[1] * tolerance),
            patience=memory + LEAST_PATIENCE + round(SETTLING / (1 - law.radius)),
        )


def _ever_still(readings: Matrix) -> NDArray[np.bool_]:
    """For each sensor, whether the run saw it stand still, or was too short to say."""
    if len(readings) < 10 * FROZEN:
        return np.ones(readings.shape[1], bool)
    changes = np.cumsum(np.diff(readings, axis=0) != 0, axis=0)
    return np.asarray((changes[FROZEN:] == changes[:-FROZEN]).any(axis=0))
