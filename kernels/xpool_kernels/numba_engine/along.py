"""Merging along a line of states, into one state for each window."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from xpool_kernels.numba_engine.lines import Lines, Space
from xpool_kernels.numba_engine.simd import LANES, Strip, Value, Variable, loop, strips
from xpool_kernels.numba_engine.tallies import State
from xpool_kernels.numba_engine.trees import Stage


class AlongPlan(NamedTuple):
    windows: Any
    stride: Any
    levels: Any
    stages: Any
    """For each stage but the last: its line, that line's length, and how many places it reads."""
    places: Any
    """Where the stages read for their first cell, one stage after the other."""
    last_reads: Any


def reach(count: int, window: int, stride: int, dilation: int) -> int:
    """How much of a line is read, given that the last strip is whole."""
    return -(-count // LANES) * LANES * stride + (window - 1) * dilation


def plan_along(
    line: int,
    tree: tuple[Stage, ...],
    count: int,
    window: int,
    stride: int,
    dilation: int,
    space: Space,
) -> AlongPlan:
    length = (count - 1) * stride + (window - 1) * dilation + 1
    lines = [space.take(reach(count, window, stride, dilation)) for _ in tree[:-1]]
    places = [
        part
        for stage in tree
        for part in (
            np.array([lines[source] + tap * dilation for source, tap in stage.runs], np.int64),
            line + dilation * np.arange(stage.length - stage.singles, stage.length),
        )
    ]
    table = [
        (own, length - (stage.length - 1) * dilation, stage.reads)
        for own, stage in zip(lines, tree, strict=False)
    ]
    return AlongPlan(
        count,
        stride,
        len(lines),
        np.array(table, np.int64).ravel(),
        np.concatenate(places),
        tree[-1].reads,
    )


def along(
    plan: AlongPlan, lines: Lines, stride: int | None, *, deep: bool, long: bool = False
) -> Iterator[tuple[Strip, State]]:
    """``stride`` is the plan's, if it is to be compiled in."""
    done = Variable(0)
    for number in loop(plan.levels if deep else 0):
        line, length, reads = (plan.stages[number * 3 + field] for field in range(3))
        for start in loop(length, step=LANES):
            strip = Strip(start, None, None)
            lines.store(line, strip, _fold(lines, plan.places + done.get(), reads, strip, 1, False))
        done.set(done.get() + reads)
    step = plan.stride if stride is None else stride
    for strip in strips(plan.windows):
        yield strip, _fold(lines, plan.places + done.get(), plan.last_reads, strip, step, long)


def _fold(
    lines: Lines, places: Any, count: Any, strip: Strip, stride: int | Value, long: bool
) -> State:
    return lines.fold(count, lambda index: lines.load(places[index], strip, stride), long=long)
