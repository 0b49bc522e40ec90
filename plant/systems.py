"""A python-control or SciPy system in a scenario, as the keys of `[plant]` that it stands for."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lossyloop.core.errors import InputError


def expand_system(plant: Any) -> Any:
    """`plant` is the system itself, or a table with one under `system`. Others pass unchanged."""
    table = {"system": plant} if hasattr(plant, "to_ss") else plant
    if not isinstance(table, Mapping) or (system := table.get("system")) is None:
        return plant
    if not hasattr(system, "to_ss"):
        raise InputError(
            f"plant.system: expected a python-control or SciPy linear system, got {system!r:.60}"
        )
    system = system.to_ss()
    if np.any(system.D):
        raise InputError("plant.system: expected D = 0, since a sample comes before its input")
    keys = {"A": system.A, "B": system.B, "C": system.C, "continuous": not system.dt}
    if system.dt and system.dt is not True:  # True is a period that is left open.
        keys["period_s"] = float(system.dt)
    for key in keys:
        if table.get(key) is not None and not np.array_equal(table[key], keys[key]):
            raise InputError(f"plant.{key}: the system sets this already; remove it")
    return {key: value for key, value in table.items() if key != "system"} | keys
