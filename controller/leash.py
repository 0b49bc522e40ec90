"""With no gain or model to start from, the first inputs may grow only step by step.

A delay that is not yet in the model looks like a faint B, which calls for a huge input. That
would be on its way before the data could show the mistake.
"""

import numpy as np

from lossyloop.controller.fit import Givens
from lossyloop.controller.memory import LEASH, Memory
from lossyloop.core.arrays import Vector

TICKS = 150
SLACK, RIG_SLACK = 2.0, 1.5  # an input may go so many times as far as any before it
MAX_GROWTH = 3.0


def needs_leash(givens: Givens) -> bool:
    settings = givens.settings
    stated = settings.initial_gain, settings.warmup_steps, settings.warmup_std
    return all(value is None for value in stated) and bool(np.isinf(settings.prior.std).all())


def slacken(memory: Memory, givens: Givens, probe: Vector | None) -> bool:
    """Give room for a probe, for the noise and for a runaway. Returns whether it is still on."""
    status, leash = memory.status[0], memory.inputs[LEASH]
    if status["rows"] >= TICKS or status["seen"] > status["rows"]:  # or else it was restored
        return False
    y = memory.recent[: status["rows"], : len(givens.Q)]
    y = y[np.isfinite(y[:, 0])]
    swings = np.maximum.accumulate((y - y[0]) ** 2 @ givens.Q.diagonal())
    growth = (swings[-1] / swings[-4]) ** (1 / 6) if len(y) > 4 and swings[-4] else 1.0
    status["slack"] = (RIG_SLACK if status["constant"] else SLACK) * min(growth, MAX_GROWTH)
    if len(y) < 8:
        np.maximum(leash, np.sqrt(swings[-1] / len(y) / givens.R.diagonal()), out=leash)
    if probe is not None:
        np.maximum(leash, RIG_SLACK * probe, out=leash)
    status["leash_until"] = TICKS if leash.all() else 0
    return True
