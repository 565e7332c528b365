"""Numba kernels that start without numba.

Importing numba and loading one function from its cache takes 0.7 to 1.0 s, as long as a job on 100 MB. So numba
compiles a kernel once, its machine code is cached, and later runs load that through llvmlite in 0.05 s.

A kernel is a plain function of C-contiguous arrays and ints that returns an int; a float goes in an array. It may
call other plain functions, but may not allocate or raise. It runs without the GIL. With NUMBA_BOUNDSCHECK=1 it runs as
an ordinary `njit` function, with every index checked.
"""

import contextlib
import ctypes
import functools
import operator
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, ParamSpec, cast

import numpy as np
import xxhash
from numpy.typing import NDArray

from tokmill.core.base import cache
from tokmill.core.base.errors import TokmillError, ensure, first_line

Array = NDArray[Any]
Arguments = ParamSpec("Arguments")
Signature = tuple[tuple[np.dtype[Any], int] | None, ...]  # an array's dtype and dimensions, or None for an int

_TESTED_NUMBA = "0.68"
_THREADS = "NUMBA_NUM_THREADS"
_compiling = threading.Lock()
_engines: list[object] = []  # each owns the memory of its machine code


def kernel(function: Callable[Arguments, int]) -> Callable[Arguments, int]:
    """Compile the function on its first call with each set of dtypes."""
    plain = cast(FunctionType, function)
    entries: dict[Signature, Callable[..., int]] = {}

    @functools.wraps(function)
    def call(*given: Any) -> int:
        arguments = [a if isinstance(a, np.ndarray) else operator.index(a) for a in given]  # a float is refused
        signature = tuple((a.dtype, a.ndim) if isinstance(a, np.ndarray) else None for a in arguments)
        if signature not in entries:
            with _compiling:
                if signature not in entries:
                    entries[signature] = _entry(plain, signature)
        return entries[signature](*arguments)

    return cast("Callable[Arguments, int]", call)


def _entry(function: FunctionType, signature: Signature) -> Callable[..., int]:
    if os.environ.get("NUMBA_BOUNDSCHECK") == "1":
        from tokmill.core.base.kernel_compiler import checked

        return checked(function, _called(function))

    words = sum(1 + part[1] if part else 1 for part in signature)
    try:
        address = _address(function, signature)
    except MemoryError:
        raise
    except Exception as error:  # numba's and llvmlite's inner workings may change with any release
        raise TokmillError(
            f"numba cannot compile {function.__name__} ({first_line(error)}); "
            f"install the version that is known to: pip install 'numba=={_TESTED_NUMBA}.*'"
        ) from error
    native = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * words)(address)

    def entry(*arguments: Any) -> int:
        flat: list[int] = []
        for argument in arguments:
            if isinstance(argument, np.ndarray):
                ensure(argument.flags.c_contiguous, "a kernel takes only C-contiguous arrays")
                flat += (argument.ctypes.data, *argument.shape)
            else:
                flat.append(argument)
        return int(native(*flat))

    return entry


def _address(function: FunctionType, signature: Signature) -> int:
    """Load the kernel's machine code, compiling it first if the cache lacks it, and return its address."""
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    cpu, features = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    machine = llvm.Target.from_default_triple().create_target_machine(cpu=cpu, features=features, opt=3, jit=True)

    helpers = _called(function)
    key = xxhash.xxh3_128(repr((_compiler_versions(), machine.triple, cpu, features, signature)).encode())
    for part in (function, *helpers):
        key.update(repr(_constants(part)).encode())
        key.update(Path(part.__code__.co_filename).read_bytes())
    key.update(Path(__file__).with_name("kernel_compiler.py").read_bytes())
    name = f"kernels/{function.__name__}-{key.hexdigest()}"

    code = cache.recall(name)
    if code is None:
        with _default_numba():
            from tokmill.core.base.kernel_compiler import machine_code

            code = machine_code(function, helpers, signature, machine)
        cache.remember(name, code)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    _engines.append(engine)
    return int(engine.get_function_address("entry"))


@functools.cache
def _compiler_versions() -> list[str]:
    """Return such names as numba-0.68.1.dist-info. Importing `importlib.metadata` would add 3% to a short run."""
    patterns = ("numba-*-info", "llvmlite-*-info")
    return sorted({found.name for folder in sys.path for pattern in patterns for found in Path(folder).glob(pattern)})


@contextlib.contextmanager
def _default_numba() -> Iterator[None]:
    """Hide the NUMBA_* variables, which are meant for the user's own functions and could break or slow a kernel."""
    hidden = {name: value for name, value in os.environ.items() if name.startswith("NUMBA_")}
    if (config := sys.modules.get("numba.core.config")) and hidden.get(_THREADS) == str(config.NUMBA_NUM_THREADS):
        del hidden[_THREADS]  # numba refuses to change it once its threads run
    for name in hidden:
        del os.environ[name]
    try:
        if config:
            config.reload_config()
        yield
    finally:
        os.environ.update(hidden)
        if hidden:
            with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):  # a value that is no use
                sys.modules["numba.core.config"].reload_config()


def _constants(function: FunctionType) -> list[Any]:
    """Return the values that numba freezes into a function's code, also those that come from another module."""
    names = function.__code__.co_names
    values = [function.__globals__.get(name) for name in names]
    values += [vars(module).get(name) for module in values if isinstance(module, ModuleType) for name in names]
    return [
        (value.dtype, value.shape, value.tobytes()) if isinstance(value, np.ndarray) else value
        for value in (*values, function.__defaults__)
        if isinstance(value, int | float | str | bytes | tuple | np.generic | np.ndarray)
    ]


def _called(function: FunctionType) -> list[FunctionType]:
    """Return the plain functions that `function` calls, directly or not."""
    found = [function]
    for caller in found:
        for name in caller.__code__.co_names:
            value = caller.__globals__.get(name)
            if isinstance(value, FunctionType) and value not in found:
                found.append(value)
    return found[1:]
