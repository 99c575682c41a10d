"""Compiling a kernel with Numba. A cached one is loaded without Numba, which is slow to import."""

import ctypes
import os
import threading
from collections.abc import Callable, Hashable
from functools import cache
from hashlib import sha256
from itertools import count
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm
from llvmlite import ir

from xpool_kernels.dtypes import INT64
from xpool_kernels.numba_engine.simd import cache as disk
from xpool_kernels.numba_engine.simd.arguments import pack, unpack
from xpool_kernels.numba_engine.simd.control import EXIT
from xpool_kernels.numba_engine.simd.memory import Pointer
from xpool_kernels.numba_engine.simd.values import BUILDER

Emit = Callable[..., None]
# ctypes releases the GIL for the call.
_KERNEL = ctypes.CFUNCTYPE(None, ctypes.c_char_p)
_LOCK = threading.Lock()
_LOADED: dict[Hashable, Callable[[bytes], None]] = {}


def run_kernel(emit: Emit, variant: Hashable, *arguments: Any) -> None:
    """Runs the kernel that ``emit(variant, *arguments)`` writes.

    The arguments are numbers, C-contiguous arrays and named tuples of those, which ``emit`` gets
    as values and pointers. There is a kernel for each variant, and for each set of their types.
    """
    words: list[bytes] = []
    key = emit, variant, pack(arguments, words)
    if (kernel := _LOADED.get(key)) is None:
        with _LOCK:
            kernel = _LOADED[key] = _LOADED.get(key) or _load(*key)
    kernel(b"".join(words))


def _load(emit: Emit, variant: Hashable, kinds: Any) -> Callable[[bytes], None]:
    digest = sha256(f"{emit.__module__} {variant!r} {kinds} {_environment()}".encode())
    name = f"{emit.__name__}_{digest.hexdigest()[:24]}"
    if (code := disk.load(name)) is None:
        disk.save(name, code := _compile(name, emit, variant, kinds))
    engine = _engine()
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return _KERNEL(engine.get_function_address(name))


def _compile(name: str, emit: Emit, variant: Hashable, kinds: Any) -> bytes:
    from numba.core.codegen import JITCPUCodegen
    from numba.core.compiler_lock import global_compiler_lock

    class Codegen(JITCPUCodegen):  # type: ignore[misc]
        def _customize_tm_features(self) -> str:
            # Amid AVX code, one of AMD's SSE4a instructions can take 100 ns.
            return str(super()._customize_tm_features()).replace("+sse4a", "-sse4a")

    with global_compiler_lock:
        library = Codegen(name).create_library(name)
        library.enable_object_caching()
        module = library.create_ir_module(name)
        signature = ir.FunctionType(ir.VoidType(), [ir.IntType(8).as_pointer()])
        _write(ir.Function(module, signature, name), emit, variant, kinds)
        library.add_ir_module(module)
        _, _, (code, _) = library.serialize_using_object_code()
    return bytes(code)


def _write(function: Any, emit: Emit, variant: Hashable, kinds: Any) -> None:
    builder, end = ir.IRBuilder(function.append_basic_block()), function.append_basic_block()
    BUILDER.set(builder)
    EXIT.set(end)
    words = Pointer(function.args[0], INT64)
    emit(variant, *unpack(kinds, (words + number for number in count())))
    builder.branch(end)
    builder.position_at_end(end)
    builder.fence("seq_cst")  # Streamed stores are not otherwise ordered.
    builder.ret_void()


@cache
def _engine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)


@cache
def _environment() -> str:
    """All else that machine code depends on."""
    sources = sorted(Path(__file__).parents[2].rglob("*.py"))
    digest = sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    chosen = [
        os.environ.get(f"NUMBA_{name}") for name in ("CPU_NAME", "CPU_FEATURES", "ENABLE_AVX")
    ]
    cpu = (
        llvm.get_process_triple(),
        llvm.get_host_cpu_name(),
        llvm.get_host_cpu_features().flatten(),
    )
    return f"{digest} {llvmlite.__version__} {cpu} {chosen}"
