"""Reading the input: rows of cells as states, and the padding by index."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from xpool_kernels.allocation import LANES
from xpool_kernels.blocks import Taps
from xpool_kernels.dtypes import FLOAT64
from xpool_kernels.numba_engine.down import ReadRow
from xpool_kernels.numba_engine.lines import Lines, Space
from xpool_kernels.numba_engine.simd.control import Variable, either, leave, loop, when
from xpool_kernels.numba_engine.simd.memory import Pointer, Strip, strips
from xpool_kernels.numba_engine.simd.values import Value, constant, where
from xpool_kernels.numba_engine.tallies import Cell, State, Tally, empty_state, scaled
from xpool_kernels.numba_engine.variants import Variant
from xpool_kernels.padding import CLIPPED, CONSTANT
from xpool_kernels.slab import Slab
from xpool_kernels.stopping import current_stop


class Input(NamedTuple):
    """A slab's cells, weights and rules, as every kernel takes them."""

    x: Any
    planes: Any
    height: Any
    width: Any
    weights: Any
    weights_step: Any
    """Cells from one plane's weights to the next one's; 0 if they share them."""
    constant_row: Any
    """Stands in for every row of constant padding."""
    rules: Any
    unpacking: Any
    stop: Any
    """A flag that tells the kernel to end, and leave its result unfinished."""

    def values(self, cells: Value) -> Value:
        """With the bits of `Unpacking.apply`."""
        if self.unpacking is None:
            return cells
        scale, offset, fill = self.unpacking
        values: Value = cells.astype(scale.dtype) * scale + offset
        return values if fill is None else where(cells == fill, np.nan, values)

    def leave_if_stopped(self) -> None:
        with when(self.stop.poll() != 0, likely=False):
            leave()


def new_input(slab: Slab, first: int) -> Input:
    """The planes from ``first`` on."""
    x, weights, rules, step = slab.x[first:], slab.weights, slab.rules, 0
    if weights is not None and len(weights) > 1:
        weights, step = weights[first:], weights[0].size
    constant_row = np.full(x.shape[-1], rules.padding_value)
    planes, height, width = x.shape
    stop = current_stop().flag
    return Input(x, planes, height, width, weights, step, constant_row, rules, slab.unpacking, stop)


def is_valid(variant: Variant, value: Value, rules: Any) -> Value | None:
    """None if every cell is."""
    valid = value == value if variant.masks_nan else None
    if variant.masks_nodata:
        valid = value != rules.nodata if valid is None else valid & (value != rules.nodata)
    return valid


def state_of(
    variant: Variant,
    data: Input,
    tallies: Sequence[Tally],
    cell: Cell,
    present: Value | None = None,
) -> State:
    """It is empty in the lanes that are missing, or not ``present``."""
    state = {name: one for tally in tallies for name, one in tally.of(cell).items()}
    # The extreme that gets a gradient must be a valid cell, even in the dense kernel.
    masks = not variant.dense or "place" in state
    valid = is_valid(variant, cell.value, data.rules) if masks else None
    if present is not None:
        valid = present if valid is None else valid & present
    if valid is None:
        return state
    return {name: where(valid, state[name], empty) for name, empty in empty_state(tallies).items()}


def read_weights(
    variant: Variant, data: Input, plane: Value, row: Value, left: Any, strip: Strip
) -> Value:
    weights = data.weights + plane * data.weights_step
    if variant.weighs_rows:
        weight: Value = weights[row]
        return weight.astype(FLOAT64)
    weights += row * data.width + left
    strip.prefetch(weights + 2 * data.width)
    return strip.load(weights).astype(FLOAT64)


class CellsPlan(NamedTuple):
    """Where a row's cells go on a line of padded positions.

    The columns that are read are stored side by side from ``landing`` on, so that the interior is
    in its place. A column of constant padding follows them. Then the border is copied by index.
    """

    row_cells: Any
    row_start: Any
    row_stop: Any
    first_row: Any
    """The rows' cells and interior, as in ``Taps``."""
    left: Any
    width: Any
    has_constant: Any
    line: Any
    landing: Any
    border: Any
    border_from: Any
    border_to: Any
    row_shares: Any
    border_shares: Any
    """Either may be None."""
    spare: Any
    place_shift: Any
    selected: Any
    """Room for the position of each row tap."""


def plan_cells(rows: Taps, columns: Taps, reach: int, shift: int, space: Space) -> CellsPlan:
    cells = columns.cells
    read = cells[cells >= 0]
    left, width = (int(read.min()), int(np.ptp(read)) + 1) if read.size else (0, 0)
    has_constant = int(CONSTANT in cells)
    # With shares, every position is a copy, and the columns land beyond them all.
    lands_at = columns.start - (columns.first - left if columns.shares is None else 0)
    margin = -lands_at % LANES + LANES * -(min(lands_at, 0) // LANES)
    line = space.take(margin + max(reach, lands_at + width + 1)) + margin
    landing, never_written = line + lands_at, space.take(1)

    places = line + np.arange(len(cells))
    overwritten = (places >= landing) & (places < landing + width + has_constant)
    wanted = np.where(cells == CONSTANT, landing + width, landing + cells - left)
    wanted = np.where(cells == CLIPPED, np.where(overwritten, never_written, places), wanted)
    border = np.flatnonzero(wanted != places)
    return CellsPlan(
        row_cells=rows.cells,
        row_start=rows.start,
        row_stop=rows.stop,
        first_row=rows.first,
        left=left,
        width=width,
        has_constant=has_constant,
        line=line,
        landing=landing,
        border=len(border),
        border_from=wanted[border],
        border_to=places[border],
        row_shares=rows.shares,
        border_shares=None if columns.shares is None else columns.shares[border],
        spare=space.take(len(border)),
        place_shift=shift,
        selected=np.empty(rows.window, np.int64),
    )


class Cells:
    """The rows of one plane, as a source for ``RowMerger``."""

    def __init__(
        self, variant: Variant, data: Input, plan: CellsPlan, tallies: Sequence[Tally], ahead: Value
    ) -> None:
        """``ahead`` is how many rows further on to prefetch."""
        self._variant, self._data, self._plan, self._tallies = variant, data, plan, tallies
        self._ahead = ahead * data.width
        self.plane = Variable(0)

    def rows(self, first: Value, count: Any, step: Any) -> Iterator[tuple[Any, ReadRow]]:
        plan = self._plan
        if not isinstance(count, int):
            yield self.rows_by_index(first, count, step)
            return
        inside = (first >= plan.row_start) & (first + step * (count - 1) < plan.row_stop)
        for is_interior in either(inside) if count else [True]:
            if is_interior:
                yield count, partial(self._read_interior, first, count, step)
            else:
                yield self.rows_by_index(first, constant(count), step)

    def rows_by_index(self, first: Value, count: Any, step: Any) -> tuple[Value, ReadRow]:
        found = Variable(0)
        for tap in loop(count):
            position = first + tap * step
            with when(self._plan.row_cells[position] != CLIPPED):
                self._plan.selected[found.get()] = position
                found.set(found.get() + 1)
        return found.get(), self._read_selected

    def strips(self) -> Iterator[Strip]:
        return strips(self._plan.width, self._plan.has_constant)

    def copy_border(self, lines: Lines, shift: Value) -> None:
        """``shift`` moves the whole layout to another part of the scratch."""
        plan = self._plan
        if plan.border_shares is not None:
            for index in loop(plan.border):
                state = lines[plan.border_from[index] + shift]
                lines[plan.border_to[index] + shift] = scaled(state, plan.border_shares[index])
            return
        # In two steps, since one copy's target can be another copy's source.
        for index in loop(plan.border):
            lines[plan.spare + index] = lines[plan.border_from[index] + shift]
        for index in loop(plan.border):
            lines[plan.border_to[index] + shift] = lines[plan.spare + index]

    def fetch_last_row(self, position: Value, windows: Strip) -> None:
        """Prefetch a later row while the line is merged, when the memory would be idle.
        ``position`` is that of the windows' last row."""
        stride = self._variant.stride or 0
        row = self._values(position - self._plan.row_start + self._plan.first_row) + self._ahead
        for vector in range(stride):
            Strip(windows.start * stride + vector * LANES, None, None).prefetch(row)

    def _read_interior(
        self, first: Value, count: int, step: Value, strip: Strip, tap: int
    ) -> State:
        position = first + step * tap
        row = position - self._plan.row_start + self._plan.first_row
        values = self._values(row)
        if tap < count - 1 or self._variant.stride is None:
            strip.prefetch(values + self._ahead)
        return self._read(values, row, position, strip)

    def _read_selected(self, strip: Strip, index: Value) -> State:
        position = self._plan.selected[index]
        row = self._plan.row_cells[position]
        address = where(row >= 0, self._values(row).address, self._data.constant_row.address)
        values = Pointer.at(address, self._data.x.dtype)
        strip.prefetch(values + self._ahead)
        return self._read(values, row, position, strip)

    def _values(self, row: Value) -> Pointer:
        data = self._data
        start = (self.plane.get() * data.height + row) * data.width + self._plan.left
        values: Pointer = data.x + start
        return values

    def _read(self, values: Pointer, row: Value, position: Value, strip: Strip) -> State:
        variant, data = self._variant, self._data
        padding = data.rules.padding_value if data.unpacking is None else 0
        value, weight = data.values(strip.load(values, padding)), None
        if variant.weight is not None:
            weight = read_weights(variant, data, self.plane.get(), row, self._plan.left, strip)
        if self._plan.row_shares is not None:
            share = self._plan.row_shares[position]
            weight = share if weight is None else weight * share
        cell = Cell(value, weight, position << self._plan.place_shift)
        return state_of(variant, data, self._tallies, cell)
