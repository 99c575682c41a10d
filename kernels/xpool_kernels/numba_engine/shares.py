"""The backward kernel of sums, means and spreads: the forward pass, transposed.

Each window's share stands at the window's last position, with empty states in between. Merging
as many taps as a window has, at stride 1, then gives each position the shares of all windows
that read it. This goes along each row of windows first, and then down.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from xpool_kernels.allocation import AHEAD
from xpool_kernels.dtypes import FLOAT64
from xpool_kernels.numba_engine.cells import Input, is_valid, read_weights
from xpool_kernels.numba_engine.down import DownPlan, RowMerger, plan_down
from xpool_kernels.numba_engine.lines import Lines, Scratch, Space, new_scratch
from xpool_kernels.numba_engine.results import finished, overflowed
from xpool_kernels.numba_engine.simd.control import Variable, leave, loop, when
from xpool_kernels.numba_engine.simd.memory import Pointer, Strip, strips
from xpool_kernels.numba_engine.simd.values import Value, constant, minimum, where
from xpool_kernels.numba_engine.spreading import Spreader, SpreadPlan, plan_spread
from xpool_kernels.numba_engine.tallies import Slopes, State, Sum, Tally, scaled
from xpool_kernels.numba_engine.variants import Variant
from xpool_kernels.numba_engine.windows import Window, WindowMerger, WindowsPlan, plan_windows
from xpool_kernels.slab import Slab


class SharesPlan(NamedTuple):
    """The sizes and the scratch of ``share_out``."""

    windows: WindowsPlan
    spread: SpreadPlan
    down: DownPlan
    scratch: Scratch
    positions: Any
    """In a padded column."""
    written: Any
    """Room for a flag per row of the block."""


def plan_shares(variant: Variant, slab: Slab) -> SharesPlan:
    rows, columns, (height, width), space = slab.rows, slab.columns, slab.x.shape[1:], Space()
    spread, down = plan_spread(variant, rows, columns, width, space), plan_down(rows, width, space)
    scratch = new_scratch(space.length, _tallies(variant))
    windows = plan_windows(variant, rows, columns)
    return SharesPlan(windows, spread, down, scratch, len(rows.cells), np.empty(height, np.uint8))


def share_out(
    variant: Variant, data: Input, plan: SharesPlan, grad: Pointer, out: Pointer, sure: Pointer
) -> None:
    windows, grid = WindowMerger(variant, data, plan.windows), plan.windows.grid
    lines = Lines(plan.scratch, _tallies(variant))
    spreader = Spreader(variant, plan.spread, lines)
    down = RowMerger(plan.down, variant.down, lines, spreader, long=False)

    def put_shares(plane: Value, row: Value, slot: Value) -> None:
        incoming = grad + (plane * grid.rows + row) * grid.columns
        for one in windows.row(row):
            one.strip.prefetch(incoming + grid.columns + AHEAD)
            if variant.may_overflow_float64:
                with when(one.strip.any(overflowed(variant, one))):
                    sure[0] = minimum(sure[0], plane)
                    if variant.dense:
                        leave()
            spreader.put(slot, one.strip, *_share(variant, one, one.strip.load(incoming)))

    for plane in windows.planes():
        down.restart()
        row = Variable(0)
        for source in loop(data.height):
            plan.written[source] = 0
        for position in loop(plan.positions):
            data.leave_if_stopped()
            with when((position == row.get() * grid.row_stride) & (row.get() < grid.rows)):
                batch = minimum(plan.windows.batch, grid.rows - row.get())
                for slot in loop(batch):
                    put_shares(plane, row.get() + slot, slot)
                for slot in loop(batch):
                    spreader.spread(slot, position + slot * grid.row_stride)
                row.set(row.get() + batch)
            down.advance(position)
            source = plan.windows.cells.row_cells[position]
            with when(source >= 0):
                line = down.window(position)
                if (row_shares := plan.windows.cells.row_shares) is not None:
                    line = _scaled_line(line, row_shares[position])
                _write_row(variant, data, plane, source, line, plan.written, out, sure)
        for source in loop(data.height):
            with when(plan.written[source] == 0):
                for strip in strips(data.width):
                    strip.store(out + (plane * data.height + source) * data.width, 0)


def _scaled_line(
    line: Iterator[tuple[Strip, State]], share: Value
) -> Iterator[tuple[Strip, State]]:
    return ((strip, scaled(state, share)) for strip, state in line)


def _tallies(variant: Variant) -> tuple[Tally]:
    return (Sum("total", variant.work),) if variant.reduction.is_linear else (Slopes(),)


def _share(variant: Variant, window: Window, grad: Value) -> tuple[State, Value | None]:
    """Each window's share of the gradient, and which windows have one (None if all)."""
    share, live, state = grad.astype(variant.work), window.has_result, window.state
    if variant.reduction.sums:
        return {"total": share}, live
    share /= window.weight
    if "weight" in state:
        live = state["weight"] > 0 if live is None else live & (state["weight"] > 0)
    if variant.reduction.is_linear:
        return {"total": share}, live
    live &= share != 0
    tally = state[str(variant.reduction.statistic.tally)]
    if variant.reduction.root:
        slope, live = share / finished(variant, window), live & (tally != 0)
    else:
        slope = share * 2
    # Squares that have no mean of their own are taken about 0.
    pivot, offset = (state.get(name, constant(0, FLOAT64)) for name in ("pivot", "offset"))
    return {"slope": slope, "pivot": pivot, "rest": slope * offset * -1}, live


def _write_row(
    variant: Variant,
    data: Input,
    plane: Value,
    row: Value,
    line: Iterator[tuple[Strip, State]],
    written: Pointer,
    out: Pointer,
    sure: Pointer,
) -> None:
    offset = (plane * data.height + row) * data.width
    # A row that the padding copies is written more than once.
    again = written[row] != 0
    written[row] = 1
    for strip, state in line:
        x = strip.load(data.x + offset)
        valid = is_valid(variant, x, data.rules)
        if valid is not None:
            strip.prefetch(data.x + offset + data.width + AHEAD)
        if "total" in state:
            gradient = state["total"]
        else:
            linear = state["slope"] * (x.astype(FLOAT64) - state["pivot"])
            gradient = where(state["slope"] != 0, linear, 0) + state["rest"]
        if data.weights is not None:
            weight = read_weights(variant, data, plane, row, 0, strip)
            gradient = where(weight > 0, gradient * weight, 0)
        if valid is not None and variant.dense:
            with when(strip.any(~valid)):
                sure[0] = plane
                leave()
        elif valid is not None:
            gradient = where(valid, gradient, 0)
        total = Variable(gradient.astype(variant.result))
        with when(again):
            total.set(strip.load(out + offset) + total.get())
        strip.store(out + offset, total.get())
