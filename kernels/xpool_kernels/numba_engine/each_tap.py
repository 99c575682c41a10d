"""Windows whose taps are read one by one, for what cannot be merged by rows and then columns."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from xpool_kernels.numba_engine.cells import Cells, CellsPlan, Input, plan_cells
from xpool_kernels.numba_engine.lines import Lines, Scratch, Space, new_scratch
from xpool_kernels.numba_engine.results import write_strip
from xpool_kernels.numba_engine.simd.control import loop
from xpool_kernels.numba_engine.simd.memory import Pointer, Strip, strips
from xpool_kernels.numba_engine.simd.values import Value
from xpool_kernels.numba_engine.tallies import State, scaled
from xpool_kernels.numba_engine.variants import Variant
from xpool_kernels.numba_engine.windows import Grid, line_windows, new_grid, window
from xpool_kernels.slab import Slab


class TapsPlan(NamedTuple):
    """The sizes and the scratch of a ``TapReader``."""

    grid: Grid
    cells: CellsPlan
    scratch: Scratch
    row_taps: Any
    pitch: Any
    """Each row tap has a padded line of its own, this far from the one before."""
    stride: Any
    count: Any
    """Of the taps that the footprint keeps."""
    places: Any
    """Of each of those, in the first window."""
    shares: Any
    """None unless the footprint weighs them."""


def plan_taps(variant: Variant, slab: Slab) -> TapsPlan:
    rows, columns, footprint = slab.rows, slab.columns, slab.footprint
    space, geometry = Space(), line_windows(columns)
    cells = plan_cells(rows, columns, geometry.reach, 0, space)
    lines = cells.line + space.length * np.arange(rows.window)
    places = lines[:, None] + columns.dilation * np.arange(columns.window)
    places = places.ravel() if footprint is None else places[footprint > 0]
    grid = new_grid(variant, rows, columns)
    return TapsPlan(
        grid=grid
        if footprint is None
        else grid._replace(present=slab.present.astype(variant.work)),
        cells=cells,
        scratch=new_scratch(space.length * rows.window, variant.tallies),
        row_taps=rows.window,
        pitch=space.length,
        stride=geometry.stride,
        count=len(places),
        places=places,
        shares=footprint[footprint > 0] if footprint is not None and slab.has_shares else None,
    )


class TapReader:
    """Holds the padded rows under one row of windows."""

    def __init__(self, variant: Variant, data: Input, plan: TapsPlan) -> None:
        self._variant, self._data, self._plan = variant, data, plan
        self.lines = Lines(plan.scratch, variant.tallies)
        self._cells = Cells(variant, data, plan.cells, variant.tallies, plan.grid.row_stride)

    def rows(self) -> Iterator[tuple[Value, Value]]:
        """Each plane and row of windows."""
        plan, cells, lines = self._plan, self._cells, self.lines
        for plane in loop(self._data.planes):
            cells.plane.set(plane)
            for row in loop(plan.grid.rows):
                self._data.leave_if_stopped()
                for tap in loop(plan.row_taps):
                    position = row * plan.grid.row_stride + tap * plan.grid.row_dilation
                    found, read = cells.rows_by_index(position, 1, 1)
                    for strip in cells.strips():
                        state = lines.fold((), found, partial(read, strip))
                        lines.store(plan.cells.landing + tap * plan.pitch, strip, state)
                    cells.copy_border(lines, tap * plan.pitch)
                yield plane, row

    def read(self, strip: Strip, tap: Value) -> State:
        plan = self._plan
        state = self.lines.load(plan.places[tap], strip, self._variant.stride or plan.stride)
        return state if plan.shares is None else scaled(state, plan.shares[tap])


def reduce_footprints(
    variant: Variant, data: Input, plan: TapsPlan, missing: Any, out: Pointer, sure: Pointer
) -> None:
    taps, grid = TapReader(variant, data, plan), plan.grid
    for plane, row in taps.rows():
        line = out + (plane * grid.rows + row) * grid.columns
        for strip in strips(grid.columns):
            data.leave_if_stopped()
            state = taps.lines.fold((), plan.count, partial(taps.read, strip), long=variant.long)
            one = window(variant, data, grid, row, strip, state)
            write_strip(variant, one, missing, line, sure, plane)
