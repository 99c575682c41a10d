"""The kernel of percentiles and modes: a sorting network sorts a strip of windows at once."""

from typing import Any, NamedTuple

import numpy as np

from xpool_kernels.allocation import LANES
from xpool_kernels.dtypes import FLOAT64
from xpool_kernels.numba_engine.cells import Input
from xpool_kernels.numba_engine.each_tap import TapReader, TapsPlan, plan_taps
from xpool_kernels.numba_engine.results import as_result
from xpool_kernels.numba_engine.simd.control import Variable, loop, repeat_while
from xpool_kernels.numba_engine.simd.memory import Pointer, strips
from xpool_kernels.numba_engine.simd.values import Value, constant, maximum, minimum, where
from xpool_kernels.numba_engine.variants import Variant
from xpool_kernels.numba_engine.windows import window
from xpool_kernels.reductions import MODE, PERCENTILE
from xpool_kernels.slab import Slab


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
    pick = {PERCENTILE: _percentile, MODE: _mode}[variant.reduction.statistic]
    for plane, row in taps.rows():
        line = out + (plane * grid.rows + row) * grid.columns
        for strip in strips(grid.columns):
            # Cells that are missing or clipped hold the highest value, and so come last.
            count = Variable(constant(0, variant.work).vector())
            for tap in loop(plan.taps):
                state = taps.read(strip, tap)
                (plan.sorted + tap * LANES).store(state["best"])
                count.set(count.get() + state["count"])
            _sort(plan, data)
            one = window(variant, data, grid, row, strip, {"count": count.get()})
            result = as_result(variant, pick(plan, one.cells.astype(np.int32), percent), missing)
            strip.store(line, one.or_else(result, missing))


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


def _percentile(plan: RanksPlan, count: Value, percent: Value) -> Value:
    *ranks, part = ranks_around(count, percent, np.int32)
    found = [Variable(plan.sorted.load()) for _ in ranks]
    for tap in loop(ranks_around(plan.taps, percent, np.int64)[1] + 1, 1):
        value = (plan.sorted + tap * LANES).load()
        for rank, held in zip(ranks, found, strict=True):
            held.set(where(rank >= tap.astype(np.int32), value, held.get()))
    low, high = (held.get().astype(FLOAT64) for held in found)
    return between(low, high, part)


def _mode(plan: RanksPlan, count: Value, _: Value) -> Value:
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
