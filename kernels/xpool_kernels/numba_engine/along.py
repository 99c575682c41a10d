"""Merging along a line of states, into one state for each window."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from xpool_kernels.allocation import LANES
from xpool_kernels.numba_engine.lines import Lines, Space
from xpool_kernels.numba_engine.simd.control import loop
from xpool_kernels.numba_engine.simd.memory import Strip, strips
from xpool_kernels.numba_engine.simd.values import Value
from xpool_kernels.numba_engine.tallies import State
from xpool_kernels.numba_engine.trees import Stage, Tree


class LineWindows(NamedTuple):
    windows: Any
    window: Any
    stride: Any
    dilation: Any

    @property
    def reach(self) -> int:
        """How much of a line is read, given that the last strip is whole."""
        whole = -(-self.windows // LANES) * LANES
        return int(whole * self.stride + (self.window - 1) * self.dilation)


class AlongPlan(NamedTuple):
    """The windows and the scratch of ``along``."""

    geometry: LineWindows
    shared_lines: Any
    """One for each stage but the last."""


def plan_along(geometry: LineWindows, tree: Tree | None, space: Space) -> AlongPlan:
    lines = [space.take(geometry.reach) for _ in (tree or ())[:-1]]
    return AlongPlan(geometry, np.array(lines, np.int64))


def along(
    plan: AlongPlan, tree: Tree | None, stride: int | None, lines: Lines, line: Value, *, long: bool
) -> Iterator[tuple[Strip, State]]:
    """``tree`` and ``stride`` are the plan's, where they are compiled in."""
    windows, window, any_stride, dilation = plan.geometry
    *shared, last = tree or (Stage(window, (), window),)
    own = [plan.shared_lines[number] for number in range(len(shared))]

    def merge(stage: Stage, strip: Strip, step: int | Value) -> State:
        runs = [lines.load(own[source] + dilation * tap, strip, step) for source, tap in stage.runs]
        singles = line + dilation * (stage.length - stage.singles)
        return lines.fold(
            runs,
            stage.singles,
            lambda tap: lines.load(singles + dilation * tap, strip, step),
            long=long,
        )

    for stage, target in zip(shared, own, strict=True):
        length = (windows - 1) * any_stride + dilation * (last.length - stage.length) + 1
        for start in loop(length, step=LANES):
            strip = Strip(start, None, None)
            lines.store(target, strip, merge(stage, strip, 1))
    for strip in strips(windows):
        yield strip, merge(last, strip, stride or any_stride)
