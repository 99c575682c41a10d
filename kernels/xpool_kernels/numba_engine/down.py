"""Merging rows: from the rows that a window reads, one line of states."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from xpool_kernels.blocks import Taps
from xpool_kernels.numba_engine.lines import Lines, Space
from xpool_kernels.numba_engine.simd import (
    Strip,
    Value,
    Variable,
    constant,
    loop,
    when,
)
from xpool_kernels.numba_engine.tallies import State
from xpool_kernels.numba_engine.trees import stages


class RowSource(Protocol):
    def select(self, first: Value, count: Any, step: Value) -> Any:
        """Get ready to read the rows at these positions. Returns how many of them exist."""

    def strips(self) -> Iterator[Strip]: ...

    def read(self, index: Value, strip: Strip) -> State: ...


class DownPlan(NamedTuple):
    """Each stage but the last keeps its latest lines in a ring."""

    dilation: Any
    pitch: Any
    last_stage: Any
    stages: Any
    """A row for each, of the ``_Stage`` fields."""
    runs: Any
    """The stage, and the first position, of each run that a stage reads."""
    found: Any
    """Room for the places of one stage's runs."""


class _Stage(NamedTuple):
    extent: Any
    first_run: Any
    runs: Any
    first_single: Any
    singles: Any
    ring: Any
    capacity: Any


def plan_down(rows: Taps, width: int, space: Space) -> DownPlan:
    tree, dilation, pitch = stages(rows.window, rows.stride), rows.dilation, Space.pitch(width)
    table: list[_Stage] = []
    runs: list[tuple[int, int]] = []
    for number, stage in enumerate(tree):
        # Shorter runs lie nearer a window's end, so only the next stage's length is looked back.
        capacity = (
            (tree[number + 1].length - stage.length) * dilation + 1 if tree[number + 1 :] else 0
        )
        ring = space.take(capacity * pitch) if capacity else 0
        extent, first_single = (
            (stage.length - 1) * dilation,
            (stage.length - stage.singles) * dilation,
        )
        table.append(
            _Stage(extent, len(runs), len(stage.runs), first_single, stage.singles, ring, capacity)
        )
        runs += [(source, tap * dilation) for source, tap in stage.runs]
    return DownPlan(
        dilation,
        pitch,
        len(tree) - 1,
        np.array(table),
        np.array(runs, np.int64).ravel(),
        np.empty(len(runs), np.int64),
    )


class Down:
    def __init__(
        self, plan: DownPlan, lines: Lines, source: RowSource, *, deep: bool, long: bool = False
    ) -> None:
        """``deep`` says that there are several stages."""
        self._plan, self._lines, self._source = plan, lines, source
        self._deep, self._long = deep, long
        self._last = self._stage(plan.last_stage)
        self._reached = Variable(0)

    def restart(self) -> None:
        self._reached.set(0)

    def advance(self, first: Value) -> None:
        """Fill the rings as far as the window that begins at this position."""
        if not self._deep:
            return
        stop = first + self._last.extent + 1
        for position in loop(stop, self._reached.get()):
            for number in loop(self._plan.last_stage):
                stage = self._stage(number)
                start = position - stage.extent
                with when(start >= 0):
                    line = self._line(stage, start)
                    for strip, state in self._merge(stage, start):
                        self._lines.store(line, strip, state)
        self._reached.set(stop)

    def window(self, first: Value) -> Iterator[tuple[Strip, State]]:
        """The line of the window that was last advanced to."""
        return self._merge(self._last, first)

    def _merge(self, stage: _Stage, first: Value) -> Iterator[tuple[Strip, State]]:
        lines, source, found = self._lines, self._source, self._plan.found
        for index in loop(stage.runs if self._deep else 0):
            run = self._plan.runs + 2 * (stage.first_run + index)
            found[index] = self._line(self._stage(run[0]), first + run[1])
        singles = source.select(first + stage.first_single, stage.singles, self._plan.dilation)
        for strip in source.strips():
            state = lines.fold(
                stage.runs if self._deep else 0, lambda i, s=strip: lines.load(found[i], s)
            )
            yield (
                strip,
                lines.fold(singles, lambda i, s=strip: source.read(i, s), state, long=self._long),
            )

    def _stage(self, number: Any) -> _Stage:
        row = self._plan.stages + constant(number) * len(_Stage._fields)
        return _Stage(*(row[index] for index in range(len(_Stage._fields))))

    def _line(self, stage: _Stage, position: Value) -> Value:
        line: Value = stage.ring + position % stage.capacity * self._plan.pitch
        return line
