"""numba's compiler, with LLVM run once on a kernel together with all that it calls.

Left to itself, numba optimises each callee, gives it an entry for Python and turns it into machine
code, and then optimises it again in every caller. Here a callee is only translated.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from llvmlite import binding as llvm
from numba.core import compiler
from numba.core.codegen import JITCodeLibrary


class _Library(JITCodeLibrary):  # type: ignore[misc]
    """One pass at -O2 takes the place of numba's three, and its code is as fast."""

    def finalize(self) -> None:
        self._own = {symbol.name for symbol in _definitions(self._final_module)}
        super().finalize()

    def _get_module_for_linking(self) -> Any:
        """Only the names, which load quickly from the cache: no caller copies finished code."""
        names = (f.name for f in self._final_module.functions if f.name in self._own)
        return llvm.parse_assembly("".join(f'define void @"{n}"() {{ ret void }}' for n in names))

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        module = self._final_module
        for symbol in _definitions(module):
            if symbol.name not in self._own:  # so that it can go once it is inlined
                symbol.linkage = llvm.Linkage.internal
        options = llvm.create_pipeline_tuning_options(speed_level=2)
        options.loop_vectorization = True
        options.loop_unrolling = options.loop_interleaving = options.slp_vectorization = False
        builder = llvm.create_pass_builder(self._codegen._tm, options)
        passes = builder.getModulePassManager()
        passes.add_refprune_pass()
        passes.run(module, builder)


class _CalleeLibrary(_Library):
    """It is neither optimised nor turned into machine code."""

    finalize = JITCodeLibrary.finalize
    _get_module_for_linking = JITCodeLibrary._get_module_for_linking

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class Compiler(compiler.Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        state = self.state
        kind = _CalleeLibrary if state.flags.no_compile else _Library
        state.library = kind(state.targetctx.codegen(), function.__qualname__)
        state.library.enable_object_caching()
        with _no_collections():
            return super().compile_extra(function)


@cache
def translate(kernel: Any, argument_types: tuple[Any, ...]) -> Any:
    """A kernel in LLVM's language, to be copied into its callers."""
    target, flags = kernel.targetdescr, compiler.Flags()
    target.options.parse_as_flags(flags, kernel.targetoptions)
    flags.no_compile = flags.no_cpython_wrapper = True
    return compiler.compile_extra(
        target.typing_context, target.target_context, kernel.py_func, argument_types, None, flags,
        {}, pipeline_class=Compiler,
    )  # fmt: skip


def _definitions(module: Any) -> list[Any]:
    return [s for s in (*module.functions, *module.global_variables) if not s.is_declaration]


@contextmanager
def _no_collections() -> Iterator[None]:
    """The compiler makes millions of objects, which the collector would look over many times."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
