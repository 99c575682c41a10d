"""Boxes of cells, and the chunks and slabs that they are cut into."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from xpool_kernels.dtypes import Array, DType
from xpool_kernels.stopping import until_stopped

Box: TypeAlias = tuple[slice, ...]
Item = TypeVar("Item")

MIB = 2**20


def whole(shape: Sequence[int]) -> Box:
    return tuple(slice(0, size) for size in shape)


def shape_of(box: Box) -> tuple[int, ...]:
    return tuple(part.stop - part.start for part in box)


def within(part: Box, box: Box) -> Box:
    """The part, counted from the box's first cell."""
    return tuple(
        slice(inner.start - outer.start, inner.stop - outer.start)
        for inner, outer in zip(part, box, strict=True)
    )


def view(values: Array, box: Box) -> Array:
    """Plain indexing would give a scalar for an array without dimensions."""
    return values[box] if box else values


def padded(cells: Array, shape: tuple[int, ...], dtype: DType, fill: Any = 0) -> Array:
    """A C-contiguous chunk of this shape and type. At an edge, its cells do not fill it."""
    if cells.shape == shape:
        return np.asarray(cells, dtype, order="C")
    chunk = np.full(shape, fill, dtype)
    chunk[whole(cells.shape)] = cells
    return chunk


def chunk_counts(shape: Sequence[int], chunk: Sequence[int]) -> tuple[int, ...]:
    return tuple(-(-size // side) for size, side in zip(shape, chunk, strict=True))


def spanned(box: Box, chunk: Sequence[int]) -> list[range]:
    """Along each axis, the numbers of the chunks that the box touches."""
    return [
        range(part.start // size, -(-part.stop // size))
        for part, size in zip(box, chunk, strict=True)
    ]


def grid(axes: Sequence[Sequence[Item]]) -> Iterator[tuple[Item, ...]]:
    """Like itertools.product, which would hold every item of a long range."""
    if not axes:
        yield ()
        return
    for leading in grid(axes[:-1]):
        for last in until_stopped(axes[-1]):
            yield (*leading, last)


def overlap(box: Box, chunk: Sequence[int], index: Sequence[int]) -> tuple[Box, Box]:
    """The cells that a box and a chunk share: counted in the box, and counted in the chunk."""
    in_box, in_chunk = [], []
    for part, size, number in zip(box, chunk, index, strict=True):
        origin, first, end = number * size, part.start, part.stop
        start = origin if origin > first else first
        stop = origin + size if origin + size < end else end
        in_box.append(slice(start - first, stop - first))
        in_chunk.append(slice(start - origin, stop - origin))
    return tuple(in_box), tuple(in_chunk)


def slabs(box: Box, chunk: Sequence[int], cells: int) -> Iterator[Box]:
    """Parts of at most that many cells, or else of one chunk. No two share a chunk."""
    room = cells
    for size, length in zip(chunk, shape_of(box), strict=True):
        room //= max(min(size, length), 1)
    steps: list[int] = []
    for size, numbers in zip(chunk[::-1], spanned(box, chunk)[::-1], strict=True):
        count = max(min(room, len(numbers)), 1)
        steps.insert(0, count * size)
        room //= count
    starts = [
        range(part.start - part.start % size, part.stop, step)
        for part, size, step in zip(box, chunk, steps, strict=True)
    ]
    for corner in grid(starts):
        yield tuple(
            slice(max(start, part.start), min(start + step, part.stop))
            for start, step, part in zip(corner, steps, box, strict=True)
        )
