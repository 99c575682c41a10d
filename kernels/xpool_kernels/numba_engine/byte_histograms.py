"""The kernel of percentiles of bytes at stride 1, whose cost does not grow with the window.

As in Perreault and Hébert's filter, each column has a histogram, and a window's is the sum of its
columns'. Here they are cumulative, so a rank's value is the number of bins that do not exceed it.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from xpool_kernels.allocation import aligned_empty
from xpool_kernels.dtypes import FLOAT64, INT64, limits
from xpool_kernels.numba_engine.cells import Input, is_valid
from xpool_kernels.numba_engine.histograms import write_percentile
from xpool_kernels.numba_engine.simd.control import Variable, loop, when
from xpool_kernels.numba_engine.simd.memory import Pointer
from xpool_kernels.numba_engine.simd.values import Value, constant, maximum, where
from xpool_kernels.numba_engine.variants import Variant
from xpool_kernels.numba_engine.windows import Grid, new_grid
from xpool_kernels.padding import CLIPPED
from xpool_kernels.slab import Slab

_BINS = 256


class ColumnsPlan(NamedTuple):
    """The taps and the scratch of ``slide_columns``."""

    grid: Grid
    row_cells: Any
    row_taps: Any
    column_cells: Any
    column_taps: Any
    histograms: Any
    """For each padded column, after a window's width of empty ones."""
    step: Any
    """Zeros and then ones. The histogram of any one cell is a part of it."""


def plan_columns(variant: Variant, slab: Slab) -> ColumnsPlan:
    rows, columns, byte = slab.rows, slab.columns, np.dtype("int8")
    return ColumnsPlan(
        grid=new_grid(variant, rows, columns),
        row_cells=rows.cells,
        row_taps=rows.window,
        column_cells=columns.cells,
        column_taps=columns.window,
        histograms=aligned_empty((columns.window + len(columns.cells), _BINS), byte),
        step=np.arange(2, dtype=byte).repeat(_BINS),
    )


def slide_columns(
    variant: Variant,
    data: Input,
    plan: ColumnsPlan,
    percent: Value,
    missing: Any,
    out: Pointer,
    sure: Pointer,
) -> None:
    grid, lowest = plan.grid, int(limits(variant.cell)[0])

    def of_cell(plane: Value, row: Value, column: Value) -> Value:
        cells = data.x + (plane * data.height + maximum(row, 0)) * data.width
        value = where((row | column) >= 0, cells[maximum(column, 0)], data.rules.padding_value)
        counts = (row != CLIPPED) & (column != CLIPPED)
        if (valid := is_valid(variant, value, data.rules)) is not None:
            counts &= valid
        start = where(counts, constant(_BINS + lowest) - value.astype(INT64), 0)
        histogram: Value = (plan.step + start).load(lanes=_BINS)
        return histogram

    def value_at(histogram: Value, rank: Value) -> Value:
        return ((histogram <= rank.astype(np.int16)).count() + lowest).astype(FLOAT64)

    for plane in loop(data.planes):
        for column in loop(plan.column_taps + grid.positions):
            (plan.histograms + column * _BINS).store(0, lanes=_BINS)
        # Those above the first row of windows only fill the columns' histograms.
        for row in loop(grid.rows, constant(1) - plan.row_taps):
            data.leave_if_stopped()
            enters = plan.row_cells[row + plan.row_taps - 1]
            leaves = where(row > 0, plan.row_cells[maximum(row - 1, 0)], CLIPPED)
            window, count = Variable(constant(0, np.int16).vector(_BINS)), Variable(0)
            for position in loop(grid.positions):
                old, column = plan.histograms + position * _BINS, plan.column_cells[position]
                new = old + plan.column_taps * _BINS
                change = of_cell(plane, enters, column) - of_cell(plane, leaves, column)
                new.store(histogram := new.load(lanes=_BINS) + change)
                window.set(window.get() + (histogram - old.load(lanes=_BINS)).astype(np.int16))
                count.set(count.get() + (new[_BINS - 1] - old[_BINS - 1]).astype(INT64))
                with when((row | (start := position - plan.column_taps + 1)) >= 0):
                    cells = count.get(), partial(value_at, window.get())
                    place = out + plane * grid.rows * grid.columns, row, start
                    write_percentile(variant, data, grid, *cells, percent, missing, *place)
