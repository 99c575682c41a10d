"""The kernel of percentiles and modes: a sorting network sorts a strip of windows at once."""

from collections.abc import Callable, Iterable
from functools import reduce
from operator import add, and_
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from xpool_kernels.allocation import LANES
from xpool_kernels.dtypes import FLOAT64
from xpool_kernels.numba_engine.cells import Input, is_valid, state_of
from xpool_kernels.numba_engine.direct import Patch, PatchReader
from xpool_kernels.numba_engine.each_tap import TapReader, TapsPlan, plan_taps
from xpool_kernels.numba_engine.results import write_values
from xpool_kernels.numba_engine.simd.control import Variable, either, loop, repeat_while
from xpool_kernels.numba_engine.simd.memory import Pointer, strips
from xpool_kernels.numba_engine.simd.values import Value, constant, maximum, minimum, where
from xpool_kernels.numba_engine.variants import Variant
from xpool_kernels.numba_engine.windows import Window, window
from xpool_kernels.reductions import MODE, PERCENTILE
from xpool_kernels.slab import Slab

Sorted: TypeAlias = Callable[[Any], Value]
"""From a rank to each window's cell of that rank."""


class RanksPlan(NamedTuple):
    """The taps and the sorting network of ``rank_windows``."""

    reading: TapsPlan
    taps: Any
    sorted: Any
    """Room for a vector per tap."""
    passes: Any
    network: Any


def plan_ranks(variant: Variant, slab: Slab) -> RanksPlan:
    reading = plan_taps(variant, slab)
    room, network = np.empty((reading.count, LANES), variant.cell), _merge_exchange(reading.count)
    return RanksPlan(reading, reading.count, room, len(network), network)


def rank_windows(
    variant: Variant,
    data: Input,
    plan: RanksPlan,
    percent: Value,
    missing: Any,
    out: Pointer,
    sure: Pointer,
) -> None:
    grid, taps = plan.reading.grid, TapReader(variant, data, plan.reading)
    for plane, row in taps.rows():
        line = out + (plane * grid.rows + row) * grid.columns
        for strip in strips(grid.columns):
            # Cells that are missing or clipped hold the highest value, and so come last.
            count = Variable(constant(0, variant.work).vector(LANES))
            for tap in loop(plan.taps):
                state = taps.read(strip, tap)
                (plan.sorted + tap * LANES).store(state["best"])
                count.set(count.get() + state["count"])
            _sort(plan, data)
            one = window(variant, data, grid, row, strip, {"count": count.get()})
            value = _pick(
                variant, lambda tap: (plan.sorted + tap * LANES).load(), plan.taps, one, percent
            )
            write_values(variant, one, value, missing, line)


def rank_small_windows(
    variant: Variant, data: Input, plan: TapsPlan, missing: Any, out: Pointer, sure: Pointer
) -> None:
    """The same in registers. Where no cell is missing, LLVM keeps only the steps that it needs."""
    grid, reader = plan.grid, PatchReader(variant, data, plan.cells, plan.grid)
    percent = constant(variant.reduction.percent, FLOAT64)

    def write(taps: list[Value], one: Window, line: Pointer) -> None:
        for distance, block, phase in _merge_exchange(len(taps)).tolist():
            for low in (tap for tap in range(len(taps) - distance) if tap & block == phase):
                first, second = taps[low], taps[low + distance]
                taps[low], taps[low + distance] = minimum(first, second), maximum(second, first)
        value = _pick(variant, taps.__getitem__, len(taps), one, percent)
        write_values(variant, one, value, missing, line)

    for plane in loop(data.planes):
        for row in loop(grid.rows):
            data.leave_if_stopped()
            line = out + (plane * grid.rows + row) * grid.columns
            for patch in reader.row(plane, row):
                taps = reader.taps(patch)
                for is_full in _full_or_not(variant, data, patch):
                    if is_full:
                        one = Window(patch.strip, {}, len(taps), None)
                        write([cell.value for cell, _ in taps], one, line)
                        continue
                    states = [state_of(variant, data, variant.tallies, *tap) for tap in taps]
                    count = reduce(add, (state["count"] for state in states))
                    one = window(variant, data, grid, row, patch.strip, {"count": count})
                    write([state["best"] for state in states], one, line)


def _full_or_not(variant: Variant, data: Input, patch: Patch) -> Iterable[bool]:
    """Whether all of its cells are valid. That takes a branch unless it is known in advance."""
    if patch.strip.mask is not None or not (variant.masks_nan or variant.masks_nodata):
        return [patch.strip.mask is None]
    valid: list[Any] = [is_valid(variant, cell.value, data.rules) for cell in patch.rows]
    return either(~(~reduce(and_, valid)).any())


def ranks_around(count: Value, percent: Value, dtype: Any) -> tuple[Value, Value, Value]:
    """The two between which a percentile of so many cells lies, and how far from the first."""
    position = (count - 1).astype(FLOAT64) * percent / 100
    low = position.astype(dtype)
    part = position - low.astype(FLOAT64)
    return low, low + (part > 0).astype(dtype), part


def between(low: Value, high: Value, part: Value) -> Value:
    """With the bits of `sorting.between`."""
    mixed = low * (constant(1, FLOAT64) - part) + high * part
    return where(low == high, low, minimum(maximum(mixed, low), high))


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


def _pick(variant: Variant, at: Sorted, taps: Any, one: Window, percent: Value) -> Value:
    pick = {PERCENTILE: _percentile, MODE: _mode}[variant.reduction.statistic]
    if not isinstance(one.cells, int):
        value = pick(at, taps, one.cells.astype(np.int32), percent)
    elif pick is _percentile and (rank := (taps - 1) * variant.reduction.percent / 100) % 1 == 0:
        value = at(int(rank))
    else:
        value = pick(at, taps, constant(taps, np.int32), percent)
    # Which of -0.0 and 0.0 comes first depends on the network, and adding 0 makes them one.
    return value + 0


def _percentile(at: Sorted, taps: Any, count: Value, percent: Value) -> Value:
    *ranks, part = ranks_around(count, percent, np.int32)
    found = [Variable(at(0)) for _ in ranks]
    stop = taps if isinstance(taps, int) else ranks_around(taps, percent, np.int64)[1] + 1
    for tap in loop(stop, 1):
        for rank, held in zip(ranks, found, strict=True):
            held.set(where(rank >= constant(tap).astype(np.int32), at(tap), held.get()))
    low, high = (held.get().astype(FLOAT64) for held in found)
    return between(low, high, part)


def _mode(at: Sorted, taps: Any, count: Value, _: Value) -> Value:
    best = Variable(first := at(0))
    # In registers, windows are small, and counters as wide as the cells need no conversion.
    dtype = f"i{first.dtype.itemsize if isinstance(taps, int) else 4}"
    repeats, most = (Variable(constant(0, dtype).vector(first.lanes)) for _ in range(2))
    for tap in loop(taps, 1):
        is_again = (at(tap) == at(tap - 1)) & (count > constant(tap).astype(np.int32))
        repeats.set(where(is_again, repeats.get() + 1, 0))
        best.set(where(repeats.get() > most.get(), at(tap), best.get()))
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
