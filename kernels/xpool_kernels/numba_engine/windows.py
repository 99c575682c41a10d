"""The state of each window in a row of windows: merged down the rows, then along the line."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from xpool_kernels.blocks import Taps
from xpool_kernels.numba_engine.along import AlongPlan, along, plan_along, reach
from xpool_kernels.numba_engine.cells import Cells, CellsPlan, Input, plan_cells
from xpool_kernels.numba_engine.down import Down, DownPlan, plan_down
from xpool_kernels.numba_engine.lines import Lines, Scratch, Space, new_scratch
from xpool_kernels.numba_engine.simd import (
    LANES,
    Strip,
    Value,
    constant,
    lane_numbers,
    loop,
    maximum,
    strips,
    where,
)
from xpool_kernels.numba_engine.tallies import State
from xpool_kernels.numba_engine.trees import stages
from xpool_kernels.numba_engine.variants import Variant, place_shift


class Grid(NamedTuple):
    """The windows of a plane."""

    rows: Any
    columns: Any
    row_stride: Any
    positions: Any
    """In a padded row."""
    heights: Any
    widths: Any
    """How many of each window's taps are not clipped."""


class WindowsPlan(NamedTuple):
    grid: Grid
    cells: CellsPlan
    down: DownPlan
    along: AlongPlan
    scratch: Scratch


def new_grid(variant: Variant, rows: Taps, columns: Taps) -> Grid:
    heights, widths = (taps.present.astype(variant.work) for taps in (rows, columns))
    return Grid(len(heights), len(widths), rows.stride, len(columns.cells), heights, widths)


def line_geometry(columns: Taps) -> tuple[int, int, int, int]:
    """The count, window, stride and dilation. The stride of a lone window would waste memory."""
    count = len(columns.present)
    return count, columns.window, columns.stride if count > 1 else 1, columns.dilation


def plan_windows(variant: Variant, rows: Taps, columns: Taps) -> WindowsPlan:
    space, geometry = Space(), line_geometry(columns)
    cells = plan_cells(rows, columns, reach(*geometry), place_shift(columns), space)
    down = plan_down(rows, cells.width + 1, space)
    across = plan_along(cells.line, stages(columns.window, columns.stride), *geometry, space)
    scratch = new_scratch(space.length, variant.tallies)
    return WindowsPlan(new_grid(variant, rows, columns), cells, down, across, scratch)


class Window(NamedTuple):
    """One strip of windows."""

    strip: Strip
    state: State
    count: Value
    has_result: Value | None
    """None if all have."""


def window(
    variant: Variant, data: Input, grid: Grid, row: Value, strip: Strip, state: State
) -> Window:
    present = strip.load(grid.widths, 1) * grid.heights[row]
    if variant.hopeful:
        return Window(strip, state, present, None)
    needed = maximum(
        where(data.rules.skipna, 0, present), data.rules.min_count.astype(variant.work)
    )
    return Window(strip, state, state["count"], state["count"] >= needed)


class Windows:
    def __init__(self, variant: Variant, data: Input, plan: WindowsPlan) -> None:
        self._variant, self._data, self._plan = variant, data, plan
        self._lines = Lines(plan.scratch, variant.tallies)
        ahead = constant(1) if variant.deep_rows else plan.grid.row_stride
        self._cells = Cells(variant, data, plan.cells, self._lines, ahead)
        self._down = Down(
            plan.down, self._lines, self._cells, deep=variant.deep_rows, long=variant.long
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
        first = row * plan.grid.row_stride
        self._down.advance(first)
        for strip, state in self._down.window(first):
            lines.store(plan.cells.landing, strip, state)
        self._cells.copy_border()
        if "place" in lines.fields:
            self._add_columns_to_places()
        for strip, state in along(
            plan.along, lines, variant.stride, deep=variant.deep_columns, long=variant.long
        ):
            yield window(variant, self._data, plan.grid, row, strip, state)

    def _add_columns_to_places(self) -> None:
        dtype = self._variant.place
        for start in loop(self._plan.grid.positions, step=LANES):
            places = self._lines.fields["place"] + (self._plan.cells.line + start)
            # The empty place has all bits set, and so stays empty.
            places.store(places.load() | (lane_numbers(dtype) + start.astype(dtype)))
