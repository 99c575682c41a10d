"""Small windows, whose taps go from the input straight into registers."""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import zip_longest
from operator import and_
from typing import Any, NamedTuple

import numpy as np

from xpool_kernels.allocation import AHEAD
from xpool_kernels.dtypes import FLOAT64
from xpool_kernels.numba_engine.cells import CellsPlan, Input
from xpool_kernels.numba_engine.simd.control import loop
from xpool_kernels.numba_engine.simd.memory import Pointer, Strip
from xpool_kernels.numba_engine.simd.values import Value, lane_numbers, maximum, minimum, where
from xpool_kernels.numba_engine.tallies import Cell
from xpool_kernels.numba_engine.variants import Variant


class Patch(NamedTuple):
    """The cells under one strip of windows."""

    strip: Strip
    """It has no mask only if all of its windows have all of their taps."""
    rows: Sequence[Cell]
    """For each row tap, one vector of all the columns."""
    present: Sequence[Value | None]
    """Their lanes that are not clipped."""


class PatchReader:
    """Reads the patches of a variant that is ``direct``."""

    def __init__(self, variant: Variant, data: Input, plan: CellsPlan, grid: Any) -> None:
        assert variant.direct is not None
        self._variant, self._data, self._plan, self._grid = variant, data, plan, grid
        self.shape = variant.direct
        self._before = plan.landing - plan.line

    def row(self, plane: Value, row: Value) -> Iterator[Patch]:
        """For use in ``for``, whose body runs twice: for the interior, and then for the edges."""
        plan, grid, shape, before = self._plan, self._grid, self.shape, self._before
        top, lanes, step = row * grid.row_stride, shape.lanes, shape.lanes * shape.stride
        rows = [plan.row_cells[top + tap * grid.row_dilation] for tap in range(shape.rows)]
        first = (before + step - 1) // step * lanes
        stop = maximum(before + plan.width - shape.span + step, 0) // step * lanes
        stop = minimum(stop, grid.columns - grid.columns % lanes)
        inner = where(reduce(and_, (one >= 0 for one in rows)), maximum(stop - first, 0), 0)
        for start in loop(first + inner, first, lanes):
            yield self._patch(plane, rows, Strip(start, None, None, lanes), None)
        for outer in loop(grid.columns - inner, step=lanes):
            start = where(outer < first, outer, outer + inner)
            left, mask = before - start * shape.stride, _lanes_below(grid.columns - start, lanes)
            columns = _lanes_below(left + plan.width, shape.reach)
            columns &= ~_lanes_below(left, shape.reach)
            yield self._patch(plane, rows, Strip(start, mask, mask, lanes), columns)

    def taps(self, patch: Patch) -> list[tuple[Cell, Value | None]]:
        """Each with a lane for each window, and those in which it is not clipped."""
        found: list[tuple[Cell, Value | None]] = []
        for row, present in zip(patch.rows, patch.present, strict=True):
            cells = (row._replace(value=one) for one in self.column_taps(row.value))
            found += zip_longest(cells, [] if present is None else self.column_taps(present))
        return found

    def column_taps(self, values: Value) -> list[Value]:
        """For each column tap, a lane for each window."""
        shape = self.shape
        lanes = np.arange(shape.columns)[:, None] + np.arange(shape.lanes) * shape.stride
        return [values.take(tap) for tap in (lanes % shape.reach).tolist()]

    def _patch(
        self, plane: Value, rows: Sequence[Value], strip: Strip, columns: Value | None
    ) -> Patch:
        variant, data, cells = self._variant, self._data, []
        present = [None if columns is None else columns & (row >= 0) for row in rows]
        for tap, row in enumerate(maximum(one, 0) for one in rows):
            # A clipped row reads row 0. With AVX2, LLVM 22 drops a mask that is partly constant.
            place, weight = (tap, row, strip, columns), None
            if variant.weight is not None:
                weights = data.weights + plane * data.weights_step
                weight = weights[row] if variant.weighs_rows else self._load(weights, *place)
                weight = weight.astype(FLOAT64)
            values = self._load(data.x + plane * data.height * data.width, *place)
            cells.append(Cell(data.values(values), weight, row))
        return Patch(strip, cells, present)

    def _load(
        self, plane: Pointer, tap: int, row: Value, strip: Strip, mask: Value | None
    ) -> Value:
        shape, width, column = self.shape, self._data.width, strip.start * self.shape.stride
        if (new := tap - (shape.rows - shape.new_rows)) >= 0:
            # In the order of addresses, which memory serves quicker than several rows at once.
            run, step = shape.adjacent, min(shape.lanes * shape.stride, shape.reach)
            ahead = (row - new % run + shape.new_rows) * width + column * run + new % run * step
            Strip(ahead, None, None, step).prefetch(plane + AHEAD)
        cells: Pointer = plane + (row * width + column + (self._plan.left - self._before))
        if mask is not None:
            return cells.load(mask, lanes=shape.reach)
        return cells.load(lanes=shape.span).take([n % shape.span for n in range(shape.reach)])


def _lanes_below(stop: Value, lanes: int) -> Value:
    return lane_numbers(np.int16, lanes) < minimum(maximum(stop, 0), lanes).astype(np.int16)
