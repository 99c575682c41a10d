"""The backward kernel of max and min: each window's gradient goes to one cell."""

from typing import Any, NamedTuple

import numpy as np

from xpool_kernels.dtypes import infinities
from xpool_kernels.numba_engine.cells import Input
from xpool_kernels.numba_engine.simd.control import Variable, loop, when
from xpool_kernels.numba_engine.simd.memory import Pointer, strips
from xpool_kernels.numba_engine.simd.values import Value, constant, maximum
from xpool_kernels.numba_engine.variants import Variant
from xpool_kernels.numba_engine.windows import WindowMerger, WindowsPlan, plan_windows
from xpool_kernels.slab import Slab


class WinnersPlan(NamedTuple):
    """The tables and the scratch of ``send_to_winners``."""

    windows: WindowsPlan
    column_cells: Any
    rows_reached: Any
    """For each row of windows, how many of the block's rows can have a share by then."""
    places: Any
    """Room for the winners of one row of windows."""


def plan_winners(variant: Variant, slab: Slab) -> WinnersPlan:
    rows, columns = slab.rows, slab.columns
    reached = (
        np.maximum.accumulate(rows.cells)[(rows.window - 1) * rows.dilation :: rows.stride] + 1
    )
    places = np.empty(len(columns.present), variant.place)
    return WinnersPlan(plan_windows(variant, rows, columns), columns.cells, reached, places)


def send_to_winners(
    variant: Variant, data: Input, plan: WinnersPlan, grad: Pointer, out: Pointer, sure: Pointer
) -> None:
    windows = WindowMerger(variant, data, plan.windows)
    grid, cells = plan.windows.grid, plan.windows.cells
    nowhere = infinities(variant.place)[1]
    for plane in windows.planes():
        target = out + plane * data.height * data.width
        cleared = Variable(0)
        for row in loop(grid.rows):
            shares = grad + (plane * grid.rows + row) * grid.columns
            for one in windows.row(row):
                one.strip.prefetch(shares)
                one.strip.store(plan.places, one.or_else(one.state["place"], nowhere))
            _clear(target, data.width, cleared, plan.rows_reached[row])
            for window in loop(grid.columns):
                place = plan.places[window]
                with when(place != nowhere):
                    place = place.astype(np.int64)
                    source = cells.row_cells[place >> cells.place_shift]
                    column = plan.column_cells[place & ((constant(1) << cells.place_shift) - 1)]
                    with when((source | column) >= 0):
                        cell = target + (source * data.width + column)
                        cell[0] += shares[window]
        _clear(target, data.width, cleared, data.height)


def _clear(plane: Pointer, width: Value, cleared: Variable, stop: Value) -> None:
    """Rows are cleared just before their first use, which brings them into the cache."""
    for strip in strips(maximum(stop - cleared.get(), 0) * width):
        strip.store(plane + cleared.get() * width, 0)
    cleared.set(maximum(cleared.get(), stop))
