"""The kernel of median and mode: a sorting network sorts a strip of windows at once."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from xpool_kernels.allocation import LANES
from xpool_kernels.blocks import Taps
from xpool_kernels.dtypes import FLOAT64
from xpool_kernels.numba_engine.cells import Cells, CellsPlan, Input, plan_cells
from xpool_kernels.numba_engine.lines import Lines, Scratch, Space, new_scratch
from xpool_kernels.numba_engine.results import as_result
from xpool_kernels.numba_engine.simd.control import Variable, loop, repeat_while
from xpool_kernels.numba_engine.simd.memory import Pointer, strips
from xpool_kernels.numba_engine.simd.values import Value, constant, maximum, minimum, where
from xpool_kernels.numba_engine.variants import Variant
from xpool_kernels.numba_engine.windows import Grid, line_windows, new_grid, window
from xpool_kernels.reductions import MEDIAN, MODE


class RanksPlan(NamedTuple):
    """The sizes, the scratch and the sorting network of ``rank_windows``."""

    grid: Grid
    cells: CellsPlan
    scratch: Scratch
    row_taps: Any
    row_dilation: Any
    pitch: Any
    """Each row tap has a padded line of its own, this far from the one before."""
    stride: Any
    taps: Any
    places: Any
    """Of each of the first window's cells."""
    sorted: Any
    """Room for a vector per tap."""
    passes: Any
    network: Any


def plan_ranks(variant: Variant, rows: Taps, columns: Taps) -> RanksPlan:
    space, geometry = Space(), line_windows(columns)
    cells = plan_cells(rows, columns, geometry.reach, 0, space)
    lines = cells.line + space.length * np.arange(rows.window)
    places = (lines[:, None] + columns.dilation * np.arange(columns.window)).ravel()
    network = _merge_exchange(len(places))
    return RanksPlan(
        grid=new_grid(variant, rows, columns),
        cells=cells,
        scratch=new_scratch(space.length * rows.window, variant.tallies),
        row_taps=rows.window,
        row_dilation=rows.dilation,
        pitch=space.length,
        stride=geometry.stride,
        taps=len(places),
        places=places,
        sorted=np.empty((len(places), LANES), variant.cell),
        passes=len(network),
        network=network,
    )


def rank_windows(
    variant: Variant, data: Input, plan: RanksPlan, missing: Any, out: Pointer, sure: Pointer
) -> None:
    grid, lines = plan.grid, Lines(plan.scratch, variant.tallies)
    cells = Cells(variant, data, plan.cells, variant.tallies, grid.row_stride)
    for plane in loop(data.planes):
        cells.plane.set(plane)
        for row in loop(grid.rows):
            data.leave_if_stopped()
            for tap in loop(plan.row_taps):
                found, read = cells.rows_by_index(
                    row * grid.row_stride + tap * plan.row_dilation, 1, 1
                )
                for strip in cells.strips():
                    state = lines.fold((), found, partial(read, strip))
                    lines.store(plan.cells.landing + tap * plan.pitch, strip, state)
                cells.copy_border(lines, tap * plan.pitch)

            for strip in strips(grid.columns):
                # Cells that are missing or clipped hold the highest value, and so come last.
                count = Variable(constant(0, variant.work).vector())
                for tap in loop(plan.taps):
                    state = lines.load(plan.places[tap], strip, variant.stride or plan.stride)
                    (plan.sorted + tap * LANES).store(state["best"])
                    count.set(count.get() + state["count"])
                _sort(plan, data)
                one = window(variant, data, grid, row, strip, {"count": count.get()})
                pick = {MEDIAN: _median, MODE: _mode}[variant.reduction.statistic]
                result = as_result(variant, pick(plan, one.cells.astype(np.int32)), missing)
                line = out + (plane * grid.rows + row) * grid.columns
                strip.store(line, one.or_else(result, missing))


def _sort(plan: RanksPlan, data: Input) -> None:
    for number in loop(plan.passes):
        data.leave_if_stopped()
        distance, block, phase = (plan.network[3 * number + field] for field in range(3))
        tap = Variable(phase)
        with repeat_while(lambda: tap.get() + distance < plan.taps):  # noqa: B023
            low, high = (plan.sorted + (tap.get() + step) * LANES for step in (0, distance))
            first, second = low.load(), high.load()
            low.store(minimum(first, second))
            high.store(maximum(second, first))
            following = tap.get() + 1
            tap.set(where((following & block) == phase, following, following + block))


def _median(plan: RanksPlan, count: Value) -> Value:
    low, high = Variable(plan.sorted.load()), Variable(plan.sorted.load())
    for tap in loop(plan.taps // 2 + 1):
        value, twice = (plan.sorted + tap * LANES).load(), (tap * 2).astype(np.int32)
        low.set(where(count > twice, value, low.get()))
        high.set(where(count >= twice, value, high.get()))
    first, second = low.get().astype(FLOAT64), high.get().astype(FLOAT64)
    return where(first == second, first, first * 0.5 + second * 0.5)


def _mode(plan: RanksPlan, count: Value) -> Value:
    best = Variable(plan.sorted.load())
    repeats, most = (Variable(constant(0, np.int32).vector()) for _ in range(2))
    for tap in loop(plan.taps, 1):
        value, previous = ((plan.sorted + (tap - back) * LANES).load() for back in (0, 1))
        repeats.set(
            where((value == previous) & (count > tap.astype(np.int32)), repeats.get() + 1, 0)
        )
        best.set(where(repeats.get() > most.get(), value, best.get()))
        most.set(maximum(most.get(), repeats.get()))
    return best.get()


def _merge_exchange(taps: int) -> Any:
    """Batcher's network, as passes of (distance, block, phase).

    A pass orders ``tap`` and ``tap + distance`` for each ``tap & block == phase``.
    """
    powers = [1 << bit for bit in reversed(range((taps - 1).bit_length()))]
    passes = []
    for block in powers:
        passes.append((block, block, 0))
        passes += [(power - block, block, block) for power in powers if power > block]
    return np.array(passes, np.int64).reshape(-1, 3)
