"""Reading the input: rows of cells as states, and the padding by index."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from xpool_kernels.blocks import Taps
from xpool_kernels.dtypes import FLOAT64, Array
from xpool_kernels.numba_engine.lines import Lines, Space
from xpool_kernels.numba_engine.simd import (
    LANES,
    Pointer,
    Strip,
    Value,
    Variable,
    loop,
    strips,
    when,
    where,
)
from xpool_kernels.numba_engine.tallies import Cell, State
from xpool_kernels.numba_engine.variants import Variant
from xpool_kernels.padding import CLIPPED, CONSTANT
from xpool_kernels.pooling import Rules


class Input(NamedTuple):
    x: Any
    planes: Any
    height: Any
    width: Any
    weights: Any
    weights_step: Any
    """Cells from one plane's weights to the next one's; 0 if they share them."""
    constant_row: Any
    """Stands in for every row of constant padding."""
    rules: Rules


def new_input(x: Array, weights: Array | None, rules: Rules) -> Input:
    step = weights[0].size if weights is not None and len(weights) > 1 else 0
    constant_row = np.full(x.shape[-1], rules.padding_value)
    weights = None if weights is None else frozen(weights)
    return Input(frozen(x), len(x), *x.shape[1:], weights, step, constant_row, rules)  # type: ignore[call-arg]


def frozen(values: Array) -> Array:
    """Numba would compile read-only and writable inputs apart."""
    view = values.view()
    view.flags.writeable = False
    return view


def is_valid(variant: Variant, value: Value, rules: Any) -> Value | None:
    """None if every cell is."""
    valid = value == value if variant.masks_nan else None
    if variant.masks_nodata:
        valid = value != rules.nodata if valid is None else valid & (value != rules.nodata)
    return valid


class CellsPlan(NamedTuple):
    """The columns that are read land side by side on a line of padded positions, the interior
    in its place. A column of constant padding follows them. Then the border is copied by index."""

    row_cells: Any
    left: Any
    width: Any
    has_constant: Any
    line: Any
    landing: Any
    border: Any
    border_from: Any
    border_to: Any
    spare: Any
    place_shift: Any
    selected: Any
    """Room for the address, the weights' address and the position of each row tap."""


def plan_cells(rows: Taps, columns: Taps, reach: int, shift: int, space: Space) -> CellsPlan:
    cells = columns.cells
    read = cells[cells >= 0]
    left, width = (int(read.min()), int(np.ptp(read)) + 1) if read.size else (0, 0)
    has_constant = int(CONSTANT in cells)
    lands_at = columns.start - (columns.first - left)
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
        left=left,
        width=width,
        has_constant=has_constant,
        line=line,
        landing=landing,
        border=len(border),
        border_from=wanted[border],
        border_to=places[border],
        spare=space.take(len(border)),
        place_shift=shift,
        selected=np.empty(3 * rows.window, np.int64),
    )


class Cells:
    """The rows of one plane, as a source for ``Down``."""

    def __init__(
        self, variant: Variant, data: Input, plan: CellsPlan, lines: Lines, ahead: Value
    ) -> None:
        """``ahead`` is how many rows further on the next row of windows reads."""
        self._variant, self._data, self._plan, self._lines = variant, data, plan, lines
        self._ahead = ahead * data.width
        self.plane = Variable(0)

    def select(self, first: Value, count: Any, step: Any) -> Value:
        data, plan, plane = self._data, self._plan, self.plane.get()
        found = Variable(0)
        for tap in loop(count):
            position = first + tap * step
            row = plan.row_cells[position]
            with when(row != CLIPPED):
                entry, offset = plan.selected + 3 * found.get(), row * data.width + plan.left
                own = data.x + (plane * data.height * data.width + offset)
                entry[0] = where(row >= 0, own.address, data.constant_row.address)
                if data.weights is not None:
                    entry[1] = (data.weights + (plane * data.weights_step + offset)).address
                entry[2] = position << plan.place_shift
                found.set(found.get() + 1)
        return found.get()

    def strips(self) -> Iterator[Strip]:
        return strips(self._plan.width, self._plan.has_constant)

    def read(self, index: Value, strip: Strip) -> State:
        variant, data = self._variant, self._data
        entry = self._plan.selected + 3 * index
        row = Pointer.at(entry[0], variant.cell)
        for cell in range(0, LANES, 64 // variant.cell.itemsize):
            (row + self._ahead + strip.start + cell).prefetch()
        value, weight = strip.load(row, data.rules.padding_value), None
        if variant.weight is not None:
            weight = strip.load(Pointer.at(entry[1], variant.weight)).astype(FLOAT64)
        cell = Cell(value, weight, entry[2])
        state = {n: one for tally in self._lines.tallies for n, one in tally.of(cell).items()}
        valid = (
            None
            if variant.hopeful and "place" not in state
            else is_valid(variant, value, data.rules)
        )
        if valid is None:
            return state
        return {name: where(valid, state[name], empty) for name, empty in self._lines.empty.items()}

    def copy_border(self, shift: Any = 0) -> None:
        """``shift`` moves the whole layout to another part of the scratch."""
        plan, lines = self._plan, self._lines
        # In two steps: a column can land where another one's copy is to go.
        for index in loop(plan.border):
            lines[plan.spare + index] = lines[plan.border_from[index] + shift]
        for index in loop(plan.border):
            lines[plan.border_to[index] + shift] = lines[plan.spare + index]
