"""The kernel of percentiles of narrow integers: a histogram slides along each row of windows."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from xpool_kernels.dtypes import FLOAT64, INT64, limits
from xpool_kernels.numba_engine.cells import Input, is_valid
from xpool_kernels.numba_engine.ranks import between, ranks_around
from xpool_kernels.numba_engine.results import as_result
from xpool_kernels.numba_engine.simd.control import Variable, loop, repeat_while, when
from xpool_kernels.numba_engine.simd.memory import Pointer
from xpool_kernels.numba_engine.simd.values import Value, maximum, where
from xpool_kernels.numba_engine.variants import Variant
from xpool_kernels.numba_engine.windows import Grid, new_grid
from xpool_kernels.padding import CLIPPED
from xpool_kernels.slab import Slab

# Bins are also counted in groups of 16, so that a search skips most of them.
_GROUP_BITS = 4


class HistogramPlan(NamedTuple):
    """The taps and the scratch of ``slide_histogram``."""

    grid: Grid
    row_cells: Any
    row_taps: Any
    row_dilation: Any
    column_cells: Any
    stride: Any
    overlap: Any
    """The columns that a window shares with the next."""
    addresses: Any
    """Room for that of each row under a row of windows."""
    bins: Any
    groups: Any


def plan_histogram(variant: Variant, slab: Slab) -> HistogramPlan:
    rows, columns, bins = slab.rows, slab.columns, 256**variant.cell.itemsize
    return HistogramPlan(
        grid=new_grid(variant, rows, columns),
        row_cells=rows.cells,
        row_taps=rows.window,
        row_dilation=rows.dilation,
        column_cells=columns.cells,
        stride=columns.stride,
        overlap=columns.window - columns.stride,
        addresses=np.empty(rows.window, INT64),
        bins=np.zeros(bins, INT64),
        groups=np.zeros(bins >> _GROUP_BITS, INT64),
    )


class _Histogram:
    """The valid cells of some columns, under one row of windows."""

    def __init__(self, variant: Variant, data: Input, plan: HistogramPlan) -> None:
        self._variant, self._data, self._plan = variant, data, plan
        self._lowest = int(limits(variant.cell)[0])
        self.count, self._height = Variable(0), Variable(0)
        # Where the last search ended, and how many cells lie below that group.
        self._group, self._below = Variable(0), Variable(0)

    def start_row(self, plane: Value, row: Value) -> None:
        data, plan, height = self._data, self._plan, self._height
        height.set(0)
        for tap in loop(plan.row_taps):
            cell = plan.row_cells[row * plan.grid.row_stride + tap * plan.row_dilation]
            with when(cell != CLIPPED):
                values = data.x + (plane * data.height + cell) * data.width
                address = where(cell >= 0, values.address, data.constant_row.address)
                plan.addresses[height.get()] = address
                height.set(height.get() + 1)

    def add(self, first: Any, columns: Value, times: int) -> None:
        """So many padded columns. Adding them -1 times removes them."""
        plan, rules = self._plan, self._data.rules
        for position in loop(columns + first, first):
            column = plan.column_cells[position]
            for index in loop(where(column == CLIPPED, 0, self._height.get())):
                cell = Pointer.at(plan.addresses[index], self._variant.cell)[maximum(column, 0)]
                value = where(column >= 0, cell, rules.padding_value)
                valid = is_valid(self._variant, value, rules)
                change = times if valid is None else valid.astype(INT64) * times
                group = (place := value.astype(INT64) - self._lowest) >> _GROUP_BITS
                plan.bins[place] += change
                plan.groups[group] += change
                self.count.set(self.count.get() + change)
                is_below = (group < self._group.get()).astype(INT64)
                self._below.set(self._below.get() + is_below * change)

    def at(self, rank: Value) -> Value:
        """The value that has so many cells before it."""
        bins, groups, group, below = self._plan.bins, self._plan.groups, self._group, self._below
        with repeat_while(lambda: below.get() > rank):
            group.set(group.get() - 1)
            below.set(below.get() - groups[group.get()])
        with repeat_while(lambda: below.get() + groups[group.get()] <= rank):
            below.set(below.get() + groups[group.get()])
            group.set(group.get() + 1)
        # Without a branch, which the processor would mostly guess wrong.
        value = first = group.get() << _GROUP_BITS
        passed = below.get()
        for step in range(2**_GROUP_BITS - 1):
            passed += bins[first + step]
            value += (passed <= rank).astype(INT64)
        found: Value = value + self._lowest
        return found.astype(FLOAT64)


def write_percentile(
    variant: Variant,
    data: Input,
    grid: Grid,
    count: Value,
    at: Callable[[Value], Value],
    percent: Value,
    missing: Value,
    plane: Pointer,
    row: Value,
    column: Value,
) -> None:
    """For one window with so many valid cells. ``at`` gives the value of a rank."""
    present, rules = (grid.widths[column] * grid.heights[row]).astype(INT64), data.rules
    result = Variable(missing)
    with when(count >= maximum(where(rules.skipna, 0, present), rules.min_count)):
        low, high, part = ranks_around(count, percent, INT64)
        value = Variable(at(low))
        with when(high != low):
            value.set(between(value.get(), at(high), part))
        result.set(as_result(variant, value.get(), missing))
    plane[row * grid.columns + column] = result.get()


def slide_histogram(
    variant: Variant,
    data: Input,
    plan: HistogramPlan,
    percent: Value,
    missing: Any,
    out: Pointer,
    sure: Pointer,
) -> None:
    grid, histogram = plan.grid, _Histogram(variant, data, plan)
    for plane in loop(data.planes):
        for row in loop(grid.rows):
            histogram.start_row(plane, row)
            histogram.add(0, plan.overlap, 1)
            for column in loop(grid.columns):
                data.leave_if_stopped()
                histogram.add(column * plan.stride + plan.overlap, plan.stride, 1)
                cells = histogram.count.get(), histogram.at
                place = out + plane * grid.rows * grid.columns, row, column
                write_percentile(variant, data, grid, *cells, percent, missing, *place)
                histogram.add(column * plan.stride, plan.stride, -1)
            histogram.add(grid.columns * plan.stride, plan.overlap, -1)
