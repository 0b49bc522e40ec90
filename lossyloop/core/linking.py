"""Kernels that are compiled once, however many other kernels call them.

numba copies a callee into each caller and optimises it again there, so a large kernel under five
layers of callers is compiled six times. Callers of a separate kernel hold only its address, which
they ask Python for at their first call.
"""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeVar, cast

from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from lossyloop.core.jit import kernel

F = TypeVar("F", bound=Callable[..., Any])
Predicate = TypeVar("Predicate", bound=Callable[..., bool])


def separate_kernel(function: F) -> F:
    """A kernel that is compiled along with its first caller. Arguments go by position."""
    return _separate(function, None)


def deferred_kernel(function: Predicate) -> Predicate:
    """A separate kernel that is compiled only when a call reaches it: for rare branches."""
    return _separate(function, types.boolean)


def _separate(function: F, returns: Any) -> F:
    @wraps(function)
    def entry(*arguments: Any) -> Any:
        return compiled(*arguments)

    compiled = kernel(function)
    vars(entry).update(compiled=compiled, compile=cast(Any, compiled).compile)  # for `bind`

    class Typing(AbstractTemplate):  # type: ignore[misc]
        key = entry

        def generic(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            if keywords:
                return None
            return (returns or _overload(entry, arguments).signature.return_type)(*arguments)

    infer_global(entry, types.Function(Typing))
    lower_builtin(entry, types.VarArg(types.Any))(partial(_emit_call, entry))
    return cast(F, entry)


def _overload(entry: Any, argument_types: tuple[Any, ...]) -> Any:
    entry.compile(argument_types)
    return entry.compiled.overloads[argument_types]


def _address(entry: Any, argument_types: tuple[Any, ...]) -> int:
    overload = _overload(entry, argument_types)
    return int(overload.library.get_pointer_to_function(overload.fndesc.llvm_func_name))


def _emit_call(entry: Any, context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """The address is no constant of the caller's code, which therefore stays fit for the cache."""
    slot = cgutils.add_global_variable(builder.module, cgutils.voidptr_t, "separate_kernel")
    slot.linkage, slot.initializer = "internal", cgutils.voidptr_t(None)
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, builder.load(slot))):
        _emit_lookup(context, builder, partial(_address, entry, signature.args), slot)
    convention = context.call_conv
    function_type = convention.get_function_type(signature.return_type, signature.args)
    callee = builder.bitcast(builder.load(slot), function_type.as_pointer())
    status, result = convention.call_function(
        builder, callee, signature.return_type, signature.args, arguments
    )
    with cgutils.if_unlikely(builder, status.is_error):
        convention.return_status_propagate(builder, status)
    return result


def _emit_lookup(context: Any, builder: Any, lookup: Callable[[], int], slot: Any) -> None:
    """Fill the slot from Python. An exception there, Ctrl-C included, reaches the caller."""
    python = context.get_python_api(builder)
    lock = python.gil_ensure()

    def checked(result: Any) -> Any:
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, result)):
            python.gil_release(lock)
            context.call_conv.return_exc(builder)
        return result

    function = checked(python.unserialize(python.serialize_object(lookup)))
    address = checked(python.call_function_objargs(function, ()))
    builder.store(python.long_as_voidptr(address), slot)
    python.decref(address)
    python.decref(function)
    python.gil_release(lock)
