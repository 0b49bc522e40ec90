"""Compiled kernels: numba, with this project's options and a cache that cannot go stale."""

import sys
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

F = TypeVar("F", bound=Callable[..., Any])

_entries: dict[object, object] = {}


def kernel(function: F) -> F:
    """Compile on first use.

    Arithmetic is strict. With numba's fastmath, a kernel rounds one way when it has just been
    compiled and another when it comes from the cache, and a seed would no longer fix a run.
    """
    return _compile(function)


fast_kernel = kernel


def tick_kernel(function: F) -> F:
    """A kernel that allocates nothing, and so skips reference counts and is inlined."""
    return _compile(function, _nrt=False, forceinline=True, nogil=False)


def bind(function: F, *example: Any) -> F:
    """Compile for arguments like these, and return an entry that skips numba's type dispatch.

    The entry checks nothing: its caller vouches for dtypes, dimensions and C order. Arguments of
    the same classes get the same entry, so what is inside a tuple must always be of one type.
    """
    if (key := (function, *map(type, example))) not in _entries:
        _entries[key] = cast(Any, function).compile(tuple(map(numba.typeof, example)))
    return cast(F, _entries[key])


def announce_compilation(say: Callable[[str], None]) -> None:
    """Call `say` once, if this process has to compile a kernel that is not in the cache."""

    class Announcer(event.Listener):  # type: ignore[misc]
        said = False

        def on_start(self, _: object) -> None:
            if not self.said:
                self.said = True
                say("Compiling numerical kernels. This happens once; later runs start at once.")

        def on_end(self, _: object) -> None:
            pass

    event.register("numba:compile", Announcer())


def _compile(function: F, **options: Any) -> F:
    # numba checks only a kernel's own file for changes, yet bakes in the kernels that it calls.
    # It files the cache under the qualified name, so the callees' fingerprint goes there.
    function.__qualname__ += f"_{_fingerprint(function.__module__):08x}"
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, **options}
    try:
        return cast(F, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # neither the install nor the user's cache folder can be written
        return cast(F, numba.njit(**options)(function))


@cache
def _fingerprint(name: str) -> int:
    """A checksum of a module's source and of the modules of ours that it imports from."""
    module = sys.modules[name]
    origins = {getattr(value, "__module__", None) for value in vars(module).values()}
    checksum = zlib.crc32(Path(module.__file__ or "").read_bytes())
    for origin in sorted(filter(None, origins - {name})):
        if origin.startswith("lossyloop."):
            checksum = zlib.crc32(_fingerprint(origin).to_bytes(4), checksum)
    return checksum
