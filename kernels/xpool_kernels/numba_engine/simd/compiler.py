"""Compiling a kernel with Numba, and caching it on disk safely for several processes."""

import hashlib
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cache
from itertools import zip_longest
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from numba.core import cgutils
from numba.extending import intrinsic

from xpool_kernels.numba_engine.simd.cache import KernelCache
from xpool_kernels.numba_engine.simd.control import EXIT
from xpool_kernels.numba_engine.simd.memory import Pointer
from xpool_kernels.numba_engine.simd.values import BUILDER, Value, constant

# No fastmath: it reorders sums, and then a result depends on where its block begins.
_OPTIONS = {"nogil": True, "_nrt": False, "no_cfunc_wrapper": True}
types: Any = numba.types
_EMITTERS: dict[str, tuple[Callable[..., None], Hashable, Any]] = {}


@cache
def compiled(
    emit: Callable[..., None], variant: Hashable, fixed: Any = None
) -> Callable[..., None]:
    """The kernel that ``emit(variant, *arguments)`` writes, as a function of the arguments.

    They are numbers, C-contiguous arrays and named tuples of those, which ``emit`` gets as
    values and pointers. The variant's ``repr`` must settle all their types. ``fixed`` is
    ``numbers_in`` the first arguments, if those numbers are to be compiled in.
    """
    # Numba numbers the entries in one function's cache, and two processes that add different
    # entries at once can each load the other's code. So each kernel gets a name of its own.
    digest = hashlib.sha256(f"{emit.__name__} {variant!r} {fixed} {_environment()}".encode())
    name = f"{emit.__name__}_{digest.hexdigest()[:20]}"
    _EMITTERS[name] = emit, variant, fixed

    def kernel(arguments: tuple[Any, ...]) -> None:
        _emit(name, arguments)

    kernel.__qualname__ = name
    dispatcher = numba.njit(kernel, **_OPTIONS)
    with suppress(RuntimeError, OSError):  # No folder can hold a cache.
        dispatcher._cache = KernelCache(kernel)
    return lambda *arguments: dispatcher(arguments)


def numbers_in(argument: Any) -> Any:
    """The whole numbers in nested tuples, with None for all else."""
    if isinstance(argument, tuple):
        return tuple(map(numbers_in, argument))
    return argument if type(argument) is int else None


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def _emit(typing_context: Any, name: Any, arguments: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        emit, variant, fixed = _EMITTERS[name.literal_value]
        end = builder.append_basic_block()
        BUILDER.set(builder)
        EXIT.set(end)
        emit(variant, *_wrap(context, builder, arguments, values[1], fixed))
        builder.branch(end)
        builder.position_at_end(end)
        builder.fence("seq_cst")  # Streamed stores are not otherwise ordered.
        return context.get_dummy_value()

    return types.none(name, arguments), generate


def _wrap(context: Any, builder: Any, kind: Any, code: Any, fixed: Any) -> Any:
    if isinstance(kind, types.Array):
        return Pointer(
            context.make_array(kind)(context, builder, code).data, np.dtype(kind.dtype.name)
        )
    if isinstance(kind, types.BaseTuple):
        parts = zip_longest(kind, cgutils.unpack_tuple(builder, code), fixed or ())
        wrapped = [_wrap(context, builder, *part) for part in parts]
        return kind.instance_class(*wrapped) if isinstance(kind, types.BaseNamedTuple) else wrapped
    if fixed is not None:
        return constant(fixed)
    return None if kind == types.none else Value(code, np.dtype(kind.name))


@cache
def _environment() -> str:
    """All else that machine code depends on. Numba itself would notice changes only here."""
    sources = sorted(Path(__file__).parents[2].rglob("*.py"))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    cpu = numba.config.CPU_NAME or llvm.get_host_cpu_name()
    features = numba.config.CPU_FEATURES or llvm.get_host_cpu_features().flatten()
    return f"{digest} {numba.__version__} {cpu} {features}"
