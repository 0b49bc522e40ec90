"""On a rig with a setpoint or limits but no gain or model, the first inputs grow step by step.

A delay that is not yet in the model looks like a faint B, which calls for a huge input. That
would be on its way before the data could show the mistake.
"""

import numpy as np

from lossyloop.controller.fit import Givens
from lossyloop.controller.memory import LEASH, Memory
from lossyloop.core.arrays import Vector

TICKS = 150
SLACK, RIG_SLACK = 3.0, 1.5  # an input may go so many times as far as any before it
RUNAWAY, MAX_GROWTH = 1.3, 3.0  # of the outputs' swing, in a tick
FIRST = 4.0  # times the input that costs as much as the first movement of the outputs


def needs_leash(givens: Givens) -> bool:
    settings = givens.settings
    stated = settings.initial_gain, settings.warmup_steps, settings.warmup_std
    return all(value is None for value in stated) and bool(np.isinf(settings.prior.std).all())


@np.errstate(over="ignore", invalid="ignore")
def slacken(memory: Memory, givens: Givens, setpoint: Vector, probe: Vector | None) -> bool:
    """Give room for a probe, the noise and a growing state. Returns whether it is still on."""
    status, leash = memory.status[0], memory.inputs[LEASH]
    if status["rows"] >= TICKS or status["seen"] > status["rows"]:  # or else it was restored
        return False
    y = memory.recent[: status["rows"], : len(givens.Q)]
    y = y[np.isfinite(y[:, 0])]
    swings = np.maximum.accumulate((y - y[0]) ** 2 @ givens.Q.diagonal())
    growth = (swings[-1] / swings[-4]) ** (1 / 6) if len(y) > 4 and swings[-4] else 1.0
    journey = (setpoint - y[0]) ** 2 @ givens.Q.diagonal()
    if growth > RUNAWAY and (np.diff(swings[-4:]) > 0).all() and swings[-4] > 4 * journey:
        status["leash_until"] = 0  # The plant is unstable, and a gentle input would lose it.
        return False
    growth = growth if swings[-1] > journey else 1.0  # On the way there, it is the input's doing.
    status["slack"] = (RIG_SLACK if status["constant"] else SLACK) * min(growth, MAX_GROWTH)
    if probe is not None:
        np.maximum(leash, RIG_SLACK * probe, out=leash)
    elif not status["leash_until"]:  # Later, what moves the outputs may be the input itself.
        np.maximum(leash, FIRST * np.sqrt(swings[-1] / givens.R.diagonal()), out=leash)
    status["leash_until"] = TICKS if leash.all() else 0
    return True
