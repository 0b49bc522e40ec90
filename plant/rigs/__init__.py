"""The built-in nonlinear rigs. Each module here holds one, and gives it its name."""

import importlib
import pkgutil

from lossyloop.core.plugins import find_subclass
from lossyloop.plant.rig import Rig

NAMES = tuple(module.name for module in pkgutil.iter_modules(__path__))


def built_in(name: str) -> type[Rig]:
    return find_subclass(importlib.import_module(f"{__name__}.{name}"), Rig)  # type: ignore[type-abstract]
