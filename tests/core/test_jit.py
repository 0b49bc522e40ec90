import os
import subprocess
import sys

KERNEL = (
    "from lossyloop.core.jit import kernel\n{imports}\n@kernel\ndef {name}():\n    return {value}\n"
)
PROGRAM = """
import lossyloop
lossyloop.__path__.append(".")
from lossyloop.core.jit import announce_compilation
announce_compilation(lambda message: print("compiling"))
from lossyloop.outer import outer
print(outer())
"""


def run(folder, program=PROGRAM, **environment):
    environment = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"} | environment
    command = [sys.executable, "-B", "-c", program]
    return subprocess.check_output(command, cwd=folder, env=environment, text=True).split()


def write_kernels(folder, value):
    (folder / "inner.py").write_text(KERNEL.format(imports="", name="inner", value=value))
    if not (outer := folder / "outer.py").exists():
        imports = "from lossyloop.inner import inner"
        outer.write_text(KERNEL.format(imports=imports, name="outer", value="inner()"))


def test_the_cache_is_used_until_a_callee_in_another_file_changes(tmp_path):
    write_kernels(tmp_path, 1)
    assert run(tmp_path) == ["compiling", "1"]
    assert run(tmp_path) == ["1"]
    write_kernels(tmp_path, 2)
    assert run(tmp_path) == ["compiling", "2"]


def test_a_cached_kernel_loads_without_the_compiler(tmp_path):
    write_kernels(tmp_path, 1)
    program = f"{PROGRAM}import sys; print('numba.np.arraymath' in sys.modules)"
    assert run(tmp_path, program) == ["compiling", "1", "True"]
    assert run(tmp_path, program) == ["1", "False"]


def test_an_install_that_cannot_be_written_is_cached_in_the_users_folder(tmp_path):
    write_kernels(tmp_path, 1)
    (tmp_path / "__pycache__").touch()  # which stops even root from making the folder
    home = {"XDG_CACHE_HOME": str(tmp_path / "cache"), "HOME": str(tmp_path)}
    assert run(tmp_path, **home) == ["compiling", "1"]
    assert run(tmp_path, **home) == ["1"]


CALLS = """
import numpy as np
from lossyloop.core.jit import deferred_kernel, kernel, separate_kernel

@kernel
def copied(size):
    if size < 0:
        raise ValueError("negative")
    return np.ones(size)

@separate_kernel
def shared(size):
    return copied(size)

@deferred_kernel
def rare(size):
    return len(copied(size)) > 0

@kernel
def count(size):
    return len(shared(size)) + (size > 5 and rare(size))
"""
CALLER = """
import lossyloop
lossyloop.__path__.append(".")
from numba.core.runtime import rtsys
from lossyloop.calls import count, rare, shared
from lossyloop.core.jit import awaits_cache
print(awaits_cache(count), count(2), len(rare._body.overloads), count(7))
for function in count, shared:
    try:
        function(-1)
    except (TypeError, ValueError) as error:
        print(type(error).__name__)
allocations = rtsys.get_allocation_stats()
print(allocations.alloc, allocations.free)
"""


def test_calls_by_copy_and_by_address_return_raise_and_free_alike_fresh_and_cached(tmp_path):
    (tmp_path / "calls.py").write_text(CALLS)
    rest = ["2", "0", "8", "ValueError", "TypeError", "3", "3"]
    assert run(tmp_path, CALLER, NUMBA_NRT_STATS="1") == ["True", *rest]
    assert run(tmp_path, CALLER, NUMBA_NRT_STATS="1") == ["False", *rest]
