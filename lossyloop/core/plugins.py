"""Finding classes by name. Users' code is named on the command line, never in a scenario."""

import importlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType
from typing import TypeVar

from lossyloop.core.errors import InputError

T = TypeVar("T")

_PREFIX = "lossyloop_plugin:"


def find_subclass(module: ModuleType, base: type[T]) -> type[T]:
    """The subclass of `base` that a module of ours defines."""
    (found,) = (
        value
        for value in vars(module).values()
        if isinstance(value, type) and issubclass(value, base)
        if value.__module__ == module.__name__
    )
    return found


def load_class(spec: str) -> type:
    """The class that `FILE.py:Class` or `package.module:Class` names."""
    source, _, name = spec.rpartition(":")
    if not source:
        raise InputError(f"{spec}: expected FILE.py:Class or package.module:Class")
    try:
        module = _run_file(source) if source.endswith(".py") else importlib.import_module(source)
    except Exception as error:
        raise InputError(f"cannot load {source}: {type(error).__name__}: {error}") from error
    if not isinstance(found := getattr(module, name, None), type):
        raise InputError(f"{source} has no class {name}")
    return found


def pickle_whole(value: object) -> bytes:
    """For a process that is no fork. Classes from users' files travel with their code."""
    import cloudpickle

    for name, module in list(sys.modules.items()):
        if name.startswith(_PREFIX):
            cloudpickle.register_pickle_by_value(module)
    return bytes(cloudpickle.dumps(value))


def _run_file(source: str) -> ModuleType:
    name = f"{_PREFIX}{Path(source).resolve()}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, source)
        sys.path.append(str(Path(source).resolve().parent))  # for the files beside it
        assert spec is not None
        assert spec.loader is not None
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
