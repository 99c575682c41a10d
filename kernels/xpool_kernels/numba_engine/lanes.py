"""The backward kernel for columns that are not pooled, such as channels that are stored last.

Each lane is then a window of its own, and adds to its taps' cells in place. The additions come in
the order of the windows, as in the other kernels, and so give the same bits.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from xpool_kernels.allocation import AHEAD, LANES
from xpool_kernels.numba_engine.cells import Input, is_valid
from xpool_kernels.numba_engine.simd.control import Variable, leave, loop, when
from xpool_kernels.numba_engine.simd.memory import Pointer, Strip, strips
from xpool_kernels.numba_engine.simd.values import Value, constant, where
from xpool_kernels.numba_engine.tallies import Extreme
from xpool_kernels.numba_engine.variants import Variant
from xpool_kernels.numba_engine.windows import Grid, new_grid, window
from xpool_kernels.padding import CONSTANT
from xpool_kernels.reductions import MAX
from xpool_kernels.slab import Slab

# Narrower rows waste the lanes, and a window of wider ones does not stay in the cache.
_NARROWEST, _WIDEST = 8, 4096


class LanesPlan(NamedTuple):
    """The taps that read a cell, window after window."""

    grid: Grid
    starts: Any
    """Each window's first tap, and then the end."""
    offsets: Any
    """Of each tap's row, in its plane."""
    is_first: Any
    """Whether no earlier tap has that row."""
    unread_count: Any
    unread: Any
    """The offsets of the rows that no window reads."""
    zeros: Any


def suits_lanes(variant: Variant, slab: Slab) -> bool:
    rows, columns, width = slab.rows, slab.columns, slab.x.shape[-1]
    is_plain = len(columns.present) == len(columns.cells) == columns.stop - columns.start == width
    is_listed = rows.stride == rows.window and rows.dilation == 1
    if not (is_plain and is_listed and _NARROWEST <= width <= _WIDEST):
        return False
    if variant.reduction.is_linear:
        return variant.dense and slab.weights is None and not slab.has_shares
    return variant.reduction.statistic.gradient == "winner" and all(
        axis.border.size == 0 or CONSTANT not in axis.cells for axis in (rows, columns)
    )


def plan_lanes(variant: Variant, slab: Slab) -> LanesPlan:
    (height, width), taps = slab.x.shape[1:], slab.rows.by_window
    cells, is_first = taps[taps >= 0], np.zeros(np.count_nonzero(taps >= 0), np.uint8)
    read, firsts = np.unique(cells, return_index=True)
    is_first[firsts] = 1
    unread = np.setdiff1d(np.arange(height), read, assume_unique=True)
    return LanesPlan(
        grid=new_grid(variant, slab.rows, slab.columns),
        starts=np.r_[0, (taps >= 0).sum(1).cumsum()],
        offsets=cells * width,
        is_first=is_first,
        unread_count=len(unread),
        unread=unread * width,
        zeros=np.zeros(width, variant.result),
    )


def add_along_lanes(
    variant: Variant, data: Input, plan: LanesPlan, grad: Pointer, out: Pointer, sure: Pointer
) -> None:
    shares_of = _equal_shares if variant.reduction.is_linear else _winners_shares
    for plane in loop(data.planes):
        x, target = (one + plane * data.height * data.width for one in (data.x, out))
        for row in loop(plan.unread_count):
            for strip in strips(data.width):
                strip.store(target + plan.unread[row], 0)
        for row in loop(plan.grid.rows):
            data.leave_if_stopped()
            incoming = grad + (plane * plan.grid.rows + row) * data.width
            for strip in strips(data.width):
                strip.prefetch(incoming + AHEAD)
                one = _Windows(variant, data, plan, x, row, strip)
                for tap, share in shares_of(one, strip.load(incoming)):
                    cells = target + plan.offsets[tap]
                    held = where(plan.is_first[tap] != 0, plan.zeros.address, cells.address)
                    strip.prefetch(cells + AHEAD)
                    strip.store(cells, strip.load(Pointer.at(held, out.dtype)) + share)
                    if variant.reduction.is_linear and variant.masks_nan:
                        with when(strip.any(one.cell(tap).is_nan())):
                            sure[0] = plane
                            leave()


class _Windows(NamedTuple):
    """One window in each lane of a strip."""

    variant: Variant
    data: Input
    plan: LanesPlan
    x: Pointer
    row: Value
    strip: Strip

    def taps(self) -> Iterator[Value]:
        return loop(self.plan.starts[self.row + 1], self.plan.starts[self.row])

    def cell(self, tap: Value) -> Value:
        return self.strip.load(self.x + self.plan.offsets[tap])


def _equal_shares(one: _Windows, grad: Value) -> Iterator[tuple[Value, Value]]:
    share = grad.astype(one.variant.work)
    if not one.variant.reduction.sums:
        share /= one.plan.grid.heights[one.row]
    share = share.astype(one.variant.result)
    return ((tap, share) for tap in one.taps())


def _winners_shares(one: _Windows, grad: Value) -> Iterator[tuple[Value, Value]]:
    variant, rules = one.variant, one.data.rules
    extreme = Extreme(variant.cell, variant.reduction.statistic == MAX)
    best = Variable(constant(extreme.empty["best"]).vector(LANES))
    count = Variable(constant(0, variant.work).vector(LANES))
    for tap in one.taps():
        one.strip.prefetch(one.x + one.plan.offsets[tap] + AHEAD)
        valid = is_valid(variant, cell := one.cell(tap), rules)
        cell = (
            where(valid, cell, best.get()) if valid is not None and variant.masks_nodata else cell
        )
        best.set(extreme.merge({"best": best.get()}, {"best": cell})["best"])
        count.set(count.get() + 1 if valid is None else where(valid, count.get() + 1, count.get()))
    found = window(variant, one.data, one.plan.grid, one.row, one.strip, {"count": count.get()})
    # The first extreme takes it all, and leaves nothing for an equal one.
    left = Variable(found.or_else(grad, 0))
    for tap in one.taps():
        wins = (cell := one.cell(tap)) == best.get()
        wins = wins & (cell != rules.nodata) if variant.masks_nodata else wins
        yield tap, where(wins, left.get(), 0)
        left.set(where(wins, 0, left.get()))
