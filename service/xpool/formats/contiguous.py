"""Arrays that lie in a file as they would in memory."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import prod
from typing import Protocol

import numpy as np

from xpool.boxes import MIB, Box, grid, shape_of, view
from xpool.storage.stores import ByteRange, OnBytes, in_full
from xpool_kernels.dtypes import Array, DType

# Reading past a gap of this size costs about as much as asking again.
_LOCAL_GAP, _REMOTE_GAP = 2**15, MIB // 2


def c_strides(shape: Sequence[int], dtype: DType) -> tuple[int, ...]:
    return tuple(dtype.itemsize * prod(shape[axis + 1 :]) for axis in range(len(shape)))


class Ranged(Protocol):
    """A file, or what is read like one."""

    @property
    def is_remote(self) -> bool: ...

    def read_ranges(self, ranges: Iterable[ByteRange], use: OnBytes, size: int) -> None: ...


@dataclass(frozen=True)
class Contiguous:
    """A reader of boxes, in small pieces: a memory map would count against a worker's limit."""

    file: Ranged
    offset: int
    strides: tuple[int, ...]
    dtype: DType

    def __call__(self, box: Box) -> Array:
        values = np.empty(shape_of(box), self.dtype.newbyteorder("="))

        def place(request: ByteRange, data: bytes | None) -> None:
            part = view(values, request.purpose)
            part[...] = np.ndarray(part.shape, self.dtype, in_full(request, data), 0, self.strides)

        piece = self._piece(values.shape)
        self.file.read_ranges(self._requests(box, piece), place, self._span(piece))
        return values

    def _piece(self, shape: Sequence[int]) -> list[int]:
        """The shape that one request covers."""
        gap = _REMOTE_GAP if self.file.is_remote else _LOCAL_GAP
        piece = [1] * len(shape)
        for axis in sorted(range(len(shape)), key=lambda axis: self.strides[axis]):
            span, stride = self._span(piece), self.strides[axis]
            if stride - span <= gap:
                piece[axis] = min(shape[axis], max(MIB - span, 0) // stride + 1)
            if piece[axis] < shape[axis]:
                break
        return piece

    def _requests(self, box: Box, piece: Sequence[int]) -> Iterator[ByteRange]:
        shape, first = shape_of(box), self.offset + self._bytes([part.start for part in box])
        for corner in grid([range(0, *sizes) for sizes in zip(shape, piece, strict=True)]):
            part = tuple(
                slice(start, min(start + step, size))
                for start, step, size in zip(corner, piece, shape, strict=True)
            )
            start = first + self._bytes(corner)
            yield ByteRange("", start, start + self._span(shape_of(part)), part)

    def _span(self, shape: Sequence[int]) -> int:
        return self._bytes([size - 1 for size in shape]) + self.dtype.itemsize

    def _bytes(self, cell: Sequence[int]) -> int:
        return sum(index * stride for index, stride in zip(cell, self.strides, strict=True))
