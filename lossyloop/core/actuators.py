"""What the actuators can do. The plant enforces it, and tells the controller."""

import numpy as np
from msgspec import Struct

from lossyloop.core.section import Section

ACTUATOR_KEYS = ("on_drop", "input_min", "input_max", "safe_input")


class Actuators(Struct, frozen=True):
    """On a drop the input is held, or with `on_drop = "zero"` falls to `safe_input`."""

    on_drop: str
    input_min: list[float]
    input_max: list[float]
    safe_input: list[float]


def read_actuators(section: Section, inputs: int) -> Actuators:
    low, high = section.interval("input", inputs)
    safe = section.vector("safe_input", inputs)
    if "safe_input" in section and ((safe < low) | (safe > high)).any():
        raise section.expected("safe_input", "a value from input_min to input_max")
    on_drop = section.choice("on_drop", ("zero", "hold"), "zero")
    return Actuators(on_drop, low.tolist(), high.tolist(), np.clip(safe, low, high).tolist())
