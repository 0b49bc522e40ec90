"""Compiled kernels: numba, with this project's options and a cache that cannot go stale."""

import contextlib
import mmap
import sys
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

from lossyloop.core.compiler import Compiler
from lossyloop.core.linking import Kernel, SeparateKernel

F = TypeVar("F", bound=Callable[..., Any])
Predicate = TypeVar("Predicate", bound=Callable[..., bool])

_entries: dict[object, object] = {}

unsigned = np.uint64
"""For the bounds of a hot loop that does not start at 0. An index that could be negative, and so
count from the end, keeps a loop from being vectorised."""


def kernel(function: F) -> F:
    """Compile on first use.

    Arithmetic is strict. With numba's fastmath, a kernel rounds one way when it has just been
    compiled and another when it comes from the cache, and a seed would no longer fix a run.
    """
    return cast(F, _compile(function, _nrt=True))


def inner_kernel(function: F) -> F:
    """A kernel that allocates nothing, and so skips reference counts."""
    return cast(F, _compile(function, _nrt=False))


def tick_kernel(function: F) -> F:
    """An inner kernel that is inlined, and too brief to let go of the interpreter's lock."""
    return cast(F, _compile(function, _nrt=False, forceinline=True, nogil=False))


def separate_kernel(function: F) -> F:
    """A large kernel that several others share instead of copying. Python cannot call it."""
    return cast(F, SeparateKernel(_compile(function, _nrt=True, no_cpython_wrapper=True)))


def deferred_kernel(function: Predicate) -> Predicate:
    """A separate kernel that is compiled only when a call reaches it: for rare branches."""
    body = _compile(function, _nrt=True, no_cpython_wrapper=True)
    return cast(Predicate, SeparateKernel(body, numba.boolean))


def bind(function: F, *example: Any) -> F:
    """Compile for arguments like these, and return an entry that skips numba's type dispatch.

    The entry checks nothing: its caller vouches for dtypes, dimensions and C order. Arguments of
    the same classes get the same entry, so what is inside a tuple must always be of one type.
    """
    if (key := (function, *map(type, example))) not in _entries:
        _entries[key] = cast(Any, function).compile(tuple(map(numba.typeof, example)))
    return cast(F, _entries[key])


def awaits_cache(function: Callable[..., Any]) -> bool:
    """Whether this kernel has a cache on disk, with nothing in it yet."""
    store = cast(Any, function)._cache
    return isinstance(store, _Cache) and not store._cache_file._load_index()


def announce_compilation(say: Callable[[str], None]) -> None:
    """Call `say` once, if this process or a fork has to compile a kernel that is not cached."""
    said = mmap.mmap(-1, 1)  # a flag that forks share

    class Announcer(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            if not said[0]:
                said[0] = True
                say("Compiling the numerical code that this needs. It is kept for the next time.")

        def on_end(self, _: object) -> None:
            pass

    event.register("numba:compile", Announcer())


def _compile(function: Callable[..., Any], **options: Any) -> Kernel:
    # numba checks only a kernel's own file for changes, yet bakes in the kernels that it calls.
    # It files the cache under the qualified name, so the callees' fingerprint goes there.
    function.__qualname__ += f"_{_fingerprint(function.__module__):08x}"
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, **options}
    compiled = Kernel(function, {}, {"nopython": True, **options}, Compiler)
    with contextlib.suppress(RuntimeError):  # if no folder for the cache can be written
        compiled._cache = _Cache(function)
    return compiled


class _Cache(FunctionCache):  # type: ignore[misc]
    """numba's own cache first imports all of the compiler, which a loaded kernel never needs."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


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
