"""Merging rows: from the rows that a window reads, one line of states."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from xpool_kernels.blocks import Taps
from xpool_kernels.numba_engine.lines import Lines, Space
from xpool_kernels.numba_engine.simd.control import Variable, loop, when
from xpool_kernels.numba_engine.simd.memory import Strip
from xpool_kernels.numba_engine.simd.values import Value
from xpool_kernels.numba_engine.tallies import State
from xpool_kernels.numba_engine.trees import Stage, Tree, stages

ReadRow: TypeAlias = Callable[[Strip, Any], State]


class RowSource(Protocol):
    """What is merged down a window: rows of cells, or in the backward pass rows of shares."""

    def rows(self, first: Value, count: Any, step: Value) -> Iterator[tuple[Any, ReadRow]]:
        """How many rows exist at these positions, and how to read the one with an index.

        For use in ``for``, whose body runs once for each case that the source tells apart.
        """

    def strips(self) -> Iterator[Strip]: ...


class DownPlan(NamedTuple):
    """The scratch of a ``RowMerger``: each stage but the last keeps its latest lines in a ring."""

    window: Any
    dilation: Any
    pitch: Any
    rings: Any
    capacities: Any


def plan_down(rows: Taps, width: int, space: Space) -> DownPlan:
    # Shorter runs lie nearer a window's end, so none is read from beyond the next stage's length.
    capacities = [
        (following.length - stage.length) * rows.dilation + 1
        for stage, following in pairwise(stages(rows.window, rows.stride))
    ]
    pitch = Space.pitch(width)
    rings = [space.take(capacity * pitch) for capacity in capacities]
    return DownPlan(rows.window, rows.dilation, pitch, *np.array([rings, capacities], np.int64))


class RowMerger:
    """Merges the rows under each row of windows into one line, along a tree of stages."""

    def __init__(
        self, plan: DownPlan, tree: Tree | None, lines: Lines, source: RowSource, *, long: bool
    ) -> None:
        self._plan, self._lines, self._source, self._long = plan, lines, source, long
        self._tree = tree or (Stage(plan.window, (), plan.window),)
        self._reached = Variable(0)

    def restart(self) -> None:
        self._reached.set(0)

    def advance(self, first: Value) -> None:
        """Fill the rings as far as the window that begins at this position."""
        *shared, last = self._tree
        stop = first + self._plan.dilation * (last.length - 1) + 1
        for position in loop(stop, self._reached.get()) if shared else ():
            for number, stage in enumerate(shared):
                start = position - self._plan.dilation * (stage.length - 1)
                with when(start >= 0):
                    line = self._line(number, start)
                    for strip, state in self._merge(stage, start):
                        self._lines.store(line, strip, state)
        self._reached.set(stop)

    def window(self, first: Value) -> Iterator[tuple[Strip, State]]:
        """The line of the window that was last advanced to."""
        return self._merge(self._tree[-1], first)

    def _merge(self, stage: Stage, first: Value) -> Iterator[tuple[Strip, State]]:
        lines, step = self._lines, self._plan.dilation
        runs = [self._line(source, first + step * tap) for source, tap in stage.runs]
        first_single = first + step * (stage.length - stage.singles)
        for count, read in self._source.rows(first_single, stage.singles, step):
            for strip in self._source.strips():
                start = [lines.load(run, strip) for run in runs]
                yield strip, lines.fold(start, count, partial(read, strip), long=self._long)

    def _line(self, stage: int, position: Value) -> Value:
        plan = self._plan
        line: Value = plan.rings[stage] + position % plan.capacities[stage] * plan.pitch
        return line
