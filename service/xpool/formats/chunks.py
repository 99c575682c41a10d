"""Filling a box from the compressed chunks that it touches."""

from collections.abc import Callable, Sequence
from functools import cached_property
from math import prod
from typing import Any, TypeAlias

import numpy as np
from numcodecs.compat import ensure_contiguous_ndarray

from xpool.boxes import Box, overlap, view
from xpool_kernels.dtypes import Array, DType
from xpool_kernels.stopping import current_stop

Unpack: TypeAlias = Callable[[Any, Array | None], Any]


class BoxFiller:
    """Decodes chunks into a box's values: in place if it can, else through a one-chunk buffer."""

    def __init__(
        self,
        values: Array,
        box: Box,
        chunk: tuple[int, ...],
        stored: DType,
        order: Sequence[int] | None = None,
    ) -> None:
        """``order`` has the axes of a stored chunk, from the slowest to the fastest."""
        self._values, self._box, self._chunk, self._stored = values, box, chunk, stored
        order = range(len(chunk)) if order is None else order
        self._shape = tuple(chunk[axis] for axis in order)
        self._axes = tuple(np.argsort(order).tolist())
        self._is_native = stored == values.dtype and list(order) == sorted(order)

    def place(self, index: Sequence[int], data: Any, unpack: Unpack) -> None:
        current_stop().check()
        in_box, in_chunk = overlap(self._box, self._chunk, index)
        target = view(self._values, in_box)
        if self._stored.hasobject:
            target[...] = view(self._arranged(unpack(data, None)), in_chunk)
        elif self._is_native and target.shape == self._chunk and target.flags.c_contiguous:
            out = target.reshape(-1).view(np.uint8)
            if (unpacked := unpack(data, out)) is not out:
                target[...] = self._cells(unpacked)
        else:
            target[...] = self._cells(unpack(data, self._scratch))[in_chunk]

    def fill(self, index: Sequence[int], value: Any) -> None:
        self._values[overlap(self._box, self._chunk, index)[0]] = value

    @cached_property
    def _scratch(self) -> Array:
        return np.empty(prod(self._chunk) * self._stored.itemsize, np.uint8)

    def _cells(self, data: Any) -> Array:
        data = ensure_contiguous_ndarray(data) if isinstance(data, np.ndarray) else data
        return self._arranged(np.frombuffer(data, self._stored))

    def _arranged(self, cells: Array) -> Array:
        return cells.reshape(self._shape).transpose(self._axes)
