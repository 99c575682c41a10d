"""Stopping a computation from another thread. Long loops check, and raise if told to."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import product
from math import prod
from typing import TypeAlias, TypeVar

import numpy as np

from xpool_kernels.dtypes import Array
from xpool_kernels.errors import PoolingError

Box: TypeAlias = tuple[slice, ...]
_T = TypeVar("_T")
# NumPy cannot be interrupted, and its slowest functions here take 0.3 s for this many cells.
STEP_CELLS = 1 << 22


class Stop:
    """A request to stop, which any thread can make of the code that runs within ``obeyed``."""

    def __init__(self) -> None:
        self.flag = np.zeros(1, np.uint8)
        """What compiled kernels read."""
        self._is_requested = False

    def request(self) -> None:
        self.flag[0] = self._is_requested = True

    def check(self) -> None:
        if self._is_requested:
            raise PoolingError("The work was stopped. Run it again.")

    @contextmanager
    def obeyed(self) -> Iterator[None]:
        token = _CURRENT.set(self)
        try:
            yield
        finally:
            _CURRENT.reset(token)


_NEVER = Stop()
_CURRENT = ContextVar("stop", default=_NEVER)


def current_stop() -> Stop:
    return _CURRENT.get()


def can_be_stopped() -> bool:
    return current_stop() is not _NEVER


def until_stopped(items: Iterable[_T]) -> Iterator[_T]:
    check = current_stop().check
    for item in items:
        check()
        yield item


def boxes(shape: Sequence[int], cells: int) -> Iterator[Box]:
    """Cut an array of this shape into contiguous boxes of at most so many cells, in order."""
    parts = []
    for axis, size in enumerate(shape):
        step = max(cells // prod(shape[axis + 1 :]), 1)
        parts.append([slice(start, min(start + step, size)) for start in range(0, size, step)])
    return product(*parts)


def in_steps(compute: Callable[[Box], Array], shape: Sequence[int], cells: int) -> Array:
    """An array, from a function that gives any box of it. A box has at most so many cells."""
    if prod(shape) <= max(cells, 1):
        return compute(tuple(slice(0, size) for size in shape))
    out = None
    for box in until_stopped(boxes(shape, cells)):
        values = compute(box)
        out = np.empty(shape, values.dtype) if out is None else out
        out[box] = values
    assert out is not None
    return out


def cell_by_cell(
    function: Callable[..., Array], first: Array, *others: Array | None, cells: int = STEP_CELLS
) -> Array:
    """A function of each cell, in steps. The other arrays broadcast against the first."""
    if first.size <= cells or not can_be_stopped():
        return function(first, *others)

    def compute(box: Box) -> Array:
        return function(first[box], *(one if one is None else part_of(one, box) for one in others))

    return in_steps(compute, first.shape, cells)


def part_of(values: Array, box: Box) -> Array:
    """Along an axis of length 1, the values stand for every cell."""
    pairs = zip(box, values.shape, strict=True)
    return values[tuple(part if size > 1 else slice(None) for part, size in pairs)]
