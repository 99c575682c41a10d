"""Compiling kernels, and caching them on disk safely for several processes."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import llvmlite.binding as llvm
import numba
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Scratch is allocated by the caller, so reference counts (_nrt) would only slow each row.
# Without them a function cannot return an array: it leaves its results in the scratch.
# There is no fastmath: it reorders sums, and then a result depends on where its block begins.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def jit(function: Function) -> Function:
    """Make a function callable from kernels, also as an argument."""
    return cast(Function, register_jitable(**_OPTIONS)(function))


def compile_kernel(kernel: Function, variant: str) -> Function:
    """Compile a new closure. ``variant`` tells it from all others, argument types included.

    Numba numbers the entries of one function's cache, and two processes that add different
    entries at once can each load the other's code. A name of its own gives each variant a
    cache of one entry. Numba also misses changes to the functions that a kernel calls.
    """
    digest = hashlib.sha256(variant.encode() + _environment()).hexdigest()[:16]
    kernel.__qualname__ = f"{kernel.__name__}_{digest}"
    try:
        return cast(Function, numba.njit(kernel, cache=True, nogil=True, **_OPTIONS))
    except RuntimeError:  # No folder can hold a cache.
        return cast(Function, numba.njit(kernel, nogil=True, **_OPTIONS))


@cache
def _environment() -> bytes:
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    machine = (
        f"{numba.__version__} {llvm.get_host_cpu_name()} {llvm.get_host_cpu_features().flatten()}"
    )
    return hashlib.sha256(
        b"".join(path.read_bytes() for path in sources) + machine.encode()
    ).digest()
