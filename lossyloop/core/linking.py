"""How one kernel calls another: it holds either a copy of the callee, or only its address.

A copy can be inlined, but is optimised again with each caller. An address is asked of Python at
the first call, so a large kernel is compiled once however many others call it.
"""

from collections.abc import Callable
from functools import cached_property, partial
from importlib import import_module
from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.registry import CPUDispatcher
from numba.core.typing.templates import AbstractTemplate
from numba.extending import lower_builtin

from lossyloop.core.compiler import translate


class Kernel(CPUDispatcher):  # type: ignore[misc]
    """Python can call it, and a kernel that calls it holds a copy."""

    @cached_property
    def _numba_type_(self) -> Any:
        return _declare(self)

    def return_type(self, argument_types: tuple[Any, ...]) -> Any:
        return translate(self, argument_types).signature.return_type

    def emit_call(self, context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        callee = translate(self, signature.args)
        context.add_linking_libs([callee.library])
        return context.call_internal(builder, callee.fndesc, signature, arguments)


class SeparateKernel:
    """Only kernels can call it, and they hold its address.

    It is compiled along with the first of them, or if told what it `returns`, at its first call.
    """

    def __init__(self, body: Kernel, returns: Any = None) -> None:
        self._body, self._returns, self.__module__ = body, returns, body.__module__

    @cached_property
    def _numba_type_(self) -> Any:
        return _declare(self)

    def overload(self, argument_types: tuple[Any, ...]) -> Any:
        self._body.compile(argument_types)
        return self._body.overloads[argument_types]

    def return_type(self, argument_types: tuple[Any, ...]) -> Any:
        return self._returns or self.overload(argument_types).signature.return_type

    def emit_call(self, context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        """The address is no constant of the caller's code, which so stays fit for the cache."""
        slot = cgutils.add_global_variable(builder.module, cgutils.voidptr_t, "separate_kernel")
        slot.linkage, slot.initializer = "internal", cgutils.voidptr_t(None)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, builder.load(slot))):
            lookup = partial(_address, self.__module__, self._body.__name__, signature.args)
            _emit_lookup(context, builder, lookup, slot)
        convention = context.call_conv
        function_type = convention.get_function_type(signature.return_type, signature.args)
        callee = builder.bitcast(builder.load(slot), function_type.as_pointer())
        status, result = convention.call_function(
            builder, callee, signature.return_type, signature.args, arguments
        )
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result


def _declare(kernel: Kernel | SeparateKernel) -> Any:
    """Tell numba how to type and emit a call, whose arguments go by position."""

    class Typing(AbstractTemplate):  # type: ignore[misc]
        key = kernel

        def generic(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            arguments = tuple(map(types.unliteral, arguments))  # or each constant has its own copy
            return None if keywords else kernel.return_type(arguments)(*arguments)

    lower_builtin(kernel, types.VarArg(types.Any))(kernel.emit_call)
    return types.Function(Typing)


def _address(module: str, name: str, argument_types: tuple[Any, ...]) -> int:
    compiled = getattr(import_module(module), name).overload(argument_types)
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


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
