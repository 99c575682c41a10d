"""Taking a Dask-backed variable a few chunks at a time, for a file that one process writes."""

from collections.abc import Iterator, Sequence
from math import prod
from typing import Any

import dask.array as da

from xpool.boxes import MIB, Box, slabs, whole
from xpool_kernels.dtypes import Array

_PIECE, _LARGEST_PIECE = 16 * MIB, 64 * MIB
_MOST_CHUNKS = 1024


def pieces(data: Any, multiples: Sequence[int]) -> Iterator[tuple[Box, Array]]:
    """Boxes that start at ``multiples``, with their values. One graph for all would be large."""
    array = da.asarray(data)
    if not array.size:
        return
    chunk, width = array.chunksize, array.dtype.itemsize
    unit = [-(-size // step) * step for size, step in zip(chunk, multiples, strict=True)]
    for axis, step in enumerate(multiples):
        excess = -(-prod(map(min, unit, array.shape)) * width // _LARGEST_PIECE)
        unit[axis] = max(unit[axis] // step // excess, 1) * step
    for box in slabs(whole(array.shape), unit, min(_PIECE // width, _MOST_CHUNKS * prod(chunk))):
        # On a worker, Dask would otherwise hand the chunks to other processes.
        yield box, array[box].compute(scheduler="synchronous")
