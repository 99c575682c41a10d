"""The state of each window in a row of windows: merged down the rows, then along the line."""

from collections.abc import Iterator
from math import log2
from typing import Any, NamedTuple

from xpool_kernels.allocation import LANES
from xpool_kernels.blocks import Taps
from xpool_kernels.numba_engine.along import AlongPlan, LineWindows, along, plan_along
from xpool_kernels.numba_engine.cells import Cells, CellsPlan, Input, plan_cells, state_of
from xpool_kernels.numba_engine.direct import PatchReader
from xpool_kernels.numba_engine.down import RowMerger, plan_down
from xpool_kernels.numba_engine.lines import Lines, Scratch, Space, new_scratch
from xpool_kernels.numba_engine.scan import RowScanner, plan_scan
from xpool_kernels.numba_engine.simd.control import loop, when
from xpool_kernels.numba_engine.simd.memory import Strip, strips
from xpool_kernels.numba_engine.simd.values import (
    Value,
    constant,
    lane_numbers,
    maximum,
    minimum,
    where,
)
from xpool_kernels.numba_engine.tallies import State, merged
from xpool_kernels.numba_engine.variants import Variant, place_shift

# A load that straddles two recent stores has to wait for them, so short lines are made in batches.
_BATCH_CELLS = 512
_BAND_CELLS = 1 << 15


class Grid(NamedTuple):
    """The windows of a plane."""

    rows: Any
    columns: Any
    row_stride: Any
    row_dilation: Any
    positions: Any
    """In a padded row."""
    heights: Any
    widths: Any
    """How many of each window's taps are not clipped."""
    present: Any = None
    """Under a footprint, that number for each window of a plane."""


class WindowsPlan(NamedTuple):
    """The sizes and the scratch of a ``WindowMerger``."""

    grid: Grid
    cells: CellsPlan
    batch: Any
    pitch: Any
    """So many rows of windows, a power of two, have a line each, this far apart."""
    band: Any
    """Rows of windows whose weights stay in the cache; a multiple of the batch."""
    down: Any
    """A DownPlan, or a ScanPlan."""
    along: AlongPlan
    scratch: Scratch


def new_grid(variant: Variant, rows: Taps, columns: Taps) -> Grid:
    heights, widths = (taps.present.astype(variant.work) for taps in (rows, columns))
    steps = rows.stride, rows.dilation
    return Grid(len(heights), len(widths), *steps, len(columns.cells), heights, widths)


def line_windows(columns: Taps) -> LineWindows:
    """A lone window gets stride 1, since its own would only waste memory."""
    count = len(columns.present)
    return LineWindows(count, columns.window, columns.stride if count > 1 else 1, columns.dilation)


def batch_rows(columns: Taps) -> int:
    return 1 << int(log2(max(_BATCH_CELLS / len(columns.cells), 1)))


def plan_windows(variant: Variant, rows: Taps, columns: Taps) -> WindowsPlan:
    space, geometry = Space(), line_windows(columns)
    cells = plan_cells(rows, columns, geometry.reach, place_shift(columns), space)
    pitch, batch = space.length, batch_rows(columns)
    space.take((batch - 1) * pitch)
    width = cells.width + cells.has_constant
    down = (
        plan_scan(rows, width, variant.read_tallies, space)
        if variant.scans
        else plan_down(rows, width, space)
    )
    across = plan_along(geometry, variant.along, space)
    scratch = new_scratch(space.length, variant.tallies)
    band = batch * (_BAND_CELLS // (batch * rows.stride * len(columns.cells)) + 1)
    return WindowsPlan(
        new_grid(variant, rows, columns), cells, batch, pitch, band, down, across, scratch
    )


class Window(NamedTuple):
    """One strip of windows."""

    strip: Strip
    state: State
    cells: Any
    """How many valid ones each has: a `Value`, or a number that is known in advance."""
    has_result: Value | None
    """None if all have."""

    @property
    def weight(self) -> Value:
        return self.state.get("weight", self.cells)

    def or_else(self, result: Value, missing: Any) -> Value:
        return result if self.has_result is None else where(self.has_result, result, missing)


def window(
    variant: Variant, data: Input, grid: Grid, row: Value, strip: Strip, state: State
) -> Window:
    present: Any
    if variant.direct and strip.mask is None:
        present = variant.direct.taps
    elif grid.present is None:
        present = strip.load(grid.widths, 1) * grid.heights[row]
    else:
        present = strip.load(grid.present + row * grid.columns, 1)
    if variant.dense:
        return Window(strip, state, present, None)
    least, count = (one.astype(variant.work) for one in (data.rules.min_count, state["count"]))
    needed = maximum(where(data.rules.skipna, 0, constant(present, variant.work)), least)
    return Window(strip, state, count, count >= needed)


class WindowMerger:
    """Gives the merged state of every window, a row of windows at a time."""

    def __init__(self, variant: Variant, data: Input, plan: WindowsPlan) -> None:
        self._variant, self._data, self._plan = variant, data, plan
        self._lines = Lines(plan.scratch, variant.tallies)
        ahead = plan.batch if variant.keeps_rows else plan.batch * plan.grid.row_stride
        self._cells = Cells(variant, data, plan.cells, variant.read_tallies, ahead)
        self._down: RowMerger | RowScanner = (
            RowScanner(plan.down, variant.read_tallies, self._lines, self._cells)
            if variant.scans
            else RowMerger(plan.down, variant.down, self._lines, self._cells, long=variant.long)
        )

    def planes(self) -> Iterator[Value]:
        for plane in loop(self._data.planes):
            self._cells.plane.set(plane)
            self._down.restart()
            yield plane

    def row(self, row: Value) -> Iterator[Window]:
        """Rows must be asked for in order."""
        variant, plan, lines = self._variant, self._plan, self._lines
        if not variant.tallies:
            for strip in strips(plan.grid.columns):
                yield window(variant, self._data, plan.grid, row, strip, {})
            return
        self._data.leave_if_stopped()
        if variant.direct:
            yield from self._in_registers(row)
            return
        slot = row & (plan.batch - 1)
        with when(slot == 0):
            for ahead in loop(minimum(plan.batch, plan.grid.rows - row)):
                self._make_line(row + ahead, ahead * plan.pitch)
        line = plan.cells.line + slot * plan.pitch
        last = row * plan.grid.row_stride + (plan.down.window - 1) * plan.down.dilation
        for strip, state in along(
            plan.along, variant.along, variant.stride, lines, line, long=variant.long
        ):
            self._cells.fetch_last_row(last, strip)
            yield window(variant, self._data, plan.grid, row, strip, state)

    def _in_registers(self, row: Value) -> Iterator[Window]:
        """In the same order as by way of a line, and so with the same bits."""
        variant, data, plan = self._variant, self._data, self._plan
        reader = PatchReader(variant, data, plan.cells, plan.grid)
        for patch in reader.row(self._cells.plane.get(), row):
            rows = zip(patch.rows, patch.present, strict=True)
            states = (state_of(variant, data, variant.tallies, *one) for one in rows)
            line = merged(variant.tallies, states)
            taps = zip(*map(reader.column_taps, line.values()), strict=True)
            state = merged(variant.tallies, (dict(zip(line, one, strict=True)) for one in taps))
            state = {name: one.vector(patch.strip.lanes) for name, one in state.items()}
            yield window(variant, data, plan.grid, row, patch.strip, state)

    def _make_line(self, row: Value, shift: Value) -> None:
        plan, lines = self._plan, self._lines
        first = row * plan.grid.row_stride
        self._down.advance(first)
        for strip, state in self._down.window(first):
            lines.store(plan.cells.landing + shift, strip, state)
        self._cells.copy_border(lines, shift)
        for start in loop(plan.grid.positions, step=LANES) if "place" in lines.fields else ():
            # Each place gets its column. The empty place has all bits set, and so stays empty.
            places = lines.fields["place"] + (plan.cells.line + shift + start)
            places.store(places.load() | (lane_numbers(places.dtype) + start.astype(places.dtype)))
