"""The backward kernel of max and min: each window's gradient goes to one cell."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from xpool_kernels.allocation import AHEAD
from xpool_kernels.dtypes import INT64, infinities
from xpool_kernels.numba_engine.cells import CellsPlan, Input
from xpool_kernels.numba_engine.simd.control import Variable, loop, when
from xpool_kernels.numba_engine.simd.memory import Pointer, strips
from xpool_kernels.numba_engine.simd.values import Value, maximum, where
from xpool_kernels.numba_engine.variants import Variant
from xpool_kernels.numba_engine.windows import Window, WindowMerger, WindowsPlan, plan_windows
from xpool_kernels.slab import Slab


class WinnersPlan(NamedTuple):
    """The tables and the scratch of ``send_to_winners``."""

    windows: WindowsPlan
    column_cells: Any
    """None where no padding copies a cell, so that a place gives its cell without a table."""
    rows_reached: Any
    """For each row of windows, how many of the block's rows can have a share by then."""
    places: Any
    shares: Any
    """Room for the winners of one row of windows, and for what each gets."""


def plan_winners(variant: Variant, slab: Slab) -> WinnersPlan:
    rows, columns = slab.rows, slab.columns
    reached = (
        np.maximum.accumulate(rows.cells)[(rows.window - 1) * rows.dilation :: rows.stride] + 1
    )
    places = np.empty(len(columns.present), variant.place)
    has_copies = rows.border.size or columns.border.size or slab.x[0].size >= 2**31
    windows, shares = plan_windows(variant, rows, columns), np.empty(len(places), variant.result)
    return WinnersPlan(windows, columns.cells if has_copies else None, reached, places, shares)


def send_to_winners(
    variant: Variant, data: Input, plan: WinnersPlan, grad: Pointer, out: Pointer, sure: Pointer
) -> None:
    windows = WindowMerger(variant, data, plan.windows)
    grid = plan.windows.grid
    for plane in windows.planes():
        target = out + plane * data.height * data.width
        cleared = Variable(0)
        for row in loop(grid.rows):
            incoming = grad + (plane * grid.rows + row) * grid.columns
            for one in windows.row(row):
                one.strip.prefetch(incoming + AHEAD)
                _note(variant, data, plan, one, one.strip.load(incoming))
            _clear(target, data.width, cleared, plan.rows_reached[row])
            if plan.column_cells is not None:
                for window, cell in _winning_cells(variant, data, plan):
                    target[cell] += plan.shares[window]
            elif len(variant.along or ()) > 1:
                _send_runs(plan, target)
            else:
                for window in loop(grid.columns):
                    target[plan.places[window].astype(INT64)] += plan.shares[window]
        _clear(target, data.width, cleared, data.height)


def number_winners(
    variant: Variant, data: Input, plan: WinnersPlan, out: Pointer, sure: Pointer
) -> None:
    windows, grid = WindowMerger(variant, data, plan.windows), plan.windows.grid
    for plane in windows.planes():
        for row in loop(grid.rows):
            line = out + (plane * grid.rows + row) * grid.columns
            for one in windows.row(row):
                one.strip.store(plan.places, _place(variant, one))
                one.strip.store(line, -1)
            for window, cell in _winning_cells(variant, data, plan):
                line[window] = cell


def _place(variant: Variant, one: Window) -> Value:
    return one.or_else(one.state["place"].astype(variant.place), infinities(variant.place)[1])


def _note(variant: Variant, data: Input, plan: WinnersPlan, one: Window, share: Value) -> None:
    """Without a table, a place becomes its cell, and a window without one adds 0 to the first."""
    cells, nowhere = plan.windows.cells, infinities(variant.place)[1]
    place = _place(variant, one)
    if plan.column_cells is None:
        first = (cells.first_row - cells.row_start) * data.width
        first += cells.left - (cells.landing - cells.line)
        row, column = _row_and_column(cells, place)
        cell = row * data.width.astype(variant.place) + column + first.astype(variant.place)
        place, share = (where(place != nowhere, value, 0) for value in (cell, share))
    one.strip.store(plan.places, place)
    one.strip.store(plan.shares, share)


def _row_and_column(cells: CellsPlan, place: Value) -> tuple[Value, Value]:
    shift = cells.place_shift.astype(place.dtype)
    return (row := place >> shift), place - (row << shift)


def _winning_cells(
    variant: Variant, data: Input, plan: WinnersPlan
) -> Iterator[tuple[Value, Value]]:
    cells = plan.windows.cells
    for window in loop(plan.windows.grid.columns):
        with when(plan.places[window] != infinities(variant.place)[1]):
            row, column = _row_and_column(cells, plan.places[window].astype(INT64))
            row, column = cells.row_cells[row], plan.column_cells[column]
            with when((row | column) >= 0):
                yield window, row * data.width + column


def _send_runs(plan: WinnersPlan, target: Pointer) -> None:
    """Wide windows in a row mostly have one winner, whose sum is quicker to keep in a register."""
    cell = Variable(plan.places[0].astype(INT64))
    total = Variable(target[cell.get()])
    for window in loop(plan.windows.grid.columns):
        with when((winner := plan.places[window].astype(INT64)) != cell.get(), likely=False):
            target[cell.get()] = total.get()
            cell.set(winner)
            total.set(target[winner])
        total.set(total.get() + plan.shares[window])
    target[cell.get()] = total.get()


def _clear(plane: Pointer, width: Value, cleared: Variable, stop: Value) -> None:
    """Rows are cleared just before their first use, which brings them into the cache."""
    for strip in strips(maximum(stop - cleared.get(), 0) * width):
        strip.prefetch(plane + cleared.get() * width + AHEAD)
        strip.store(plane + cleared.get() * width, 0)
    cleared.set(maximum(cleared.get(), stop))
