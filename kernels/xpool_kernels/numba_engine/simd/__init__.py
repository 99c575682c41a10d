"""A small language for writing kernels with explicit vectors.

A kernel is ordinary Python that runs once, at compile time. Its operations on ``Value`` and
``Pointer`` emit LLVM instructions; ``loop`` and ``when`` emit control flow, and Python's own
``for`` and ``if`` decide what is emitted. LLVM maps the vectors onto whatever the CPU has.

Left to Numba's auto-vectoriser, the same loops take several times as long to run and to compile.
"""

from xpool_kernels.numba_engine.simd.compiler import compiled, numbers_in
from xpool_kernels.numba_engine.simd.control import (
    Variable,
    either,
    leave,
    loop,
    repeat_while,
    when,
)
from xpool_kernels.numba_engine.simd.memory import Pointer, Strip, strips
from xpool_kernels.numba_engine.simd.values import (
    LANES,
    Value,
    constant,
    lane_numbers,
    maximum,
    minimum,
    where,
)

__all__ = [
    "LANES",
    "Pointer",
    "Strip",
    "Value",
    "Variable",
    "compiled",
    "constant",
    "either",
    "lane_numbers",
    "leave",
    "loop",
    "maximum",
    "minimum",
    "numbers_in",
    "repeat_while",
    "strips",
    "when",
    "where",
]
