"""The only module that imports numba: it turns a kernel into machine code that needs no runtime."""

import functools
import os
import re
from collections.abc import Callable, Sequence
from types import FunctionType, SimpleNamespace
from typing import Any

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import lower_builtin, register_jitable, type_callable

from tokmill.core.base.errors import ensure
from tokmill.core.base.kernel_intrinsics import load64, prefetch


class _PlainCode(JITCodeLibrary):  # type: ignore[misc]
    """LLVM code that is only linked. Numba would optimise and assemble it in each caller: a third of its time."""

    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None: ...

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _PlainCompiler(Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> Any:
        self.state.library = _PlainCode(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        return super().define_pipelines()


_CHECKED = os.environ.get("NUMBA_BOUNDSCHECK") == "1"
_PLAIN = {"error_model": "numpy", "pipeline_class": _PlainCompiler}
_OPTIONS = {"boundscheck": True} if _CHECKED else _PLAIN | {"forceinline": True, "no_cfunc_wrapper": True}
_C_LIBRARY = ("llvm.", "memcpy", "memmove", "memset")


def machine_code(function: FunctionType, helpers: list[FunctionType], signature: Sequence[Any], machine: Any) -> bytes:
    """Compile a kernel to an object file whose `entry` takes each array as its address and shape."""
    for helper in (function, *helpers):
        _register(helper)
    names, kinds, arguments = [], [], []
    for place, part in enumerate(signature):
        name = f"a{place}"
        shape = [f"{name}_{axis}" for axis in range(part[1])] if part else []
        names += [name, *shape]
        kinds += [numba.types.CPointer(numba.from_dtype(part[0])) if part else numba.int64]
        kinds += [numba.int64] * len(shape)
        arguments.append(f"carray({name}, ({', '.join(shape)},))" if part else name)
    # Numba takes no *args in a C function, so the adapter is written out.
    adapter = eval(
        f"lambda {', '.join(names)}: function({', '.join(arguments)})", {"function": function, "carray": numba.carray}
    )
    compiled = numba.cfunc(numba.int64(*kinds), **_PLAIN)(adapter)

    # The caller owns every array, so references need no counting.
    module = llvm.parse_assembly(re.sub(r"(tail )?call void @NRT_(in|de)cref\(.*", "", compiled.inspect_llvm()))
    module.get_function(compiled.native_name).name = "entry"
    for symbol in (*module.functions, *module.global_variables):
        if not symbol.is_declaration and symbol.name != "entry":
            symbol.linkage = "internal"
    # With all else internal, LLVM proves that nothing raises and drops the calls into Python.
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=3))
    passes.getModulePassManager().run(module, passes)
    needed = [f.name for f in module.functions if f.is_declaration and not f.name.startswith(_C_LIBRARY)]
    ensure(not needed, f"kernel {function.__name__} may allocate or raise: it needs {needed}")
    return bytes(machine.emit_object(module))


def checked(function: FunctionType, helpers: list[FunctionType]) -> Callable[..., int]:
    """Compile a kernel as an ordinary `njit` function, which NUMBA_BOUNDSCHECK=1 gives a check of every index."""
    for helper in helpers:
        _register(helper)
    compiled: Callable[..., int] = numba.njit(nogil=True)(function)
    return compiled


@functools.cache
def _register(function: Callable[..., Any]) -> None:
    instructions: dict[object, Any] = {load64: (_load64, numba.uint64), prefetch: (_prefetch, numba.void)}
    if _CHECKED or function not in instructions:
        register_jitable(**_OPTIONS)(function)
    else:
        generate, result = instructions[function]
        type_callable(function)(lambda context: lambda array, at: result)
        lower_builtin(function, numba.types.Array, numba.types.Integer)(generate)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, bits: int) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    at = context.cast(builder, arguments[1], signature.args[1], numba.int64)
    return builder.bitcast(builder.gep(array.data, [at]), ir.IntType(bits).as_pointer())


def _load64(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.load(_address(context, builder, signature, arguments, 64), align=1)


def _prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    address, flag = _address(context, builder, signature, arguments, 8), ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [address.type, flag, flag, flag])
    instruction = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
    builder.call(instruction, [address, flag(0), flag(3), flag(1)])  # to read, into every cache, data
    return context.get_dummy_value()
