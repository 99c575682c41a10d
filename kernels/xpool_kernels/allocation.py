"""Arrays that begin on a cache line, as vector code likes them."""

from math import prod

import numpy as np

from xpool_kernels.dtypes import Array, DType

CACHE_LINE = 64
# The numbers in one vector of a compiled kernel.
LANES = 16
# Cells are prefetched this far ahead, since the next row of a narrow plane is too near.
AHEAD = 1024
# A result of this many bytes would not stay in a core's cache anyway.
LARGE_RESULT = 1 << 23


def aligned_empty(shape: tuple[int, ...], dtype: DType) -> Array:
    size = prod(shape) * dtype.itemsize
    memory = np.empty(size + CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE
    return memory[start : start + size].view(dtype).reshape(shape)


def new_result(shape: tuple[int, ...], dtype: DType) -> Array:
    large = prod(shape) * dtype.itemsize >= LARGE_RESULT
    return aligned_empty(shape, dtype) if large else np.empty(shape, dtype)
