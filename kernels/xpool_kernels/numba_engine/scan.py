"""Merging the rows of tall, overlapping windows at a cost that does not grow with them.

This is van Herk's scheme. The padded rows are cut into groups as tall as a window, so a window
is the end of one group and the start of the next. The groups are counted from the top of the
whole image, so a window is split at the same row in any block.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from xpool_kernels.blocks import Taps
from xpool_kernels.numba_engine.down import RowSource
from xpool_kernels.numba_engine.lines import Lines, Scratch, Space, new_scratch
from xpool_kernels.numba_engine.simd.control import Variable, either, loop, when
from xpool_kernels.numba_engine.simd.memory import Strip
from xpool_kernels.numba_engine.simd.values import Value, constant
from xpool_kernels.numba_engine.tallies import State, Tally


class ScanPlan(NamedTuple):
    """The scratch of a ``RowScanner``."""

    window: Any
    dilation: Any
    phase: Any
    """How far into its group the block's first row lies."""
    pitch: Any
    ends: Any
    """A line for each row of a group: the merge of that row and those below it."""
    running: Scratch


def plan_scan(rows: Taps, width: int, wide: Sequence[Tally], space: Space) -> ScanPlan:
    pitch = Space.pitch(width)
    ends = space.take(rows.window * pitch)
    return ScanPlan(
        rows.window, 1, (rows.origin or 0) % rows.window, pitch, ends, new_scratch(pitch, wide)
    )


class RowScanner:
    """Merges the rows of tall windows in place of a ``RowMerger``.

    Its running line takes up to a window's worth of roundings, so the source gives ``wide`` states.
    """

    def __init__(
        self, plan: ScanPlan, wide: Sequence[Tally], lines: Lines, source: RowSource
    ) -> None:
        self._plan, self._lines, self._source = plan, lines, source
        self._running = Lines(plan.running, wide)
        self._group_stop, self._reached = Variable(0), Variable(0)

    def restart(self) -> None:
        self._group_stop.set(0)

    def advance(self, first: Value) -> None:
        plan = self._plan
        with when(first >= self._group_stop.get()):
            rows = plan.window - (first + plan.phase) % plan.window
            self._group_stop.set(first + rows)
            self._reached.set(first + rows)
            self._running.clear(constant(0), plan.pitch)
            for back in loop(rows):
                for strip, state in self._take(first + rows - 1 - back, 1):
                    self._lines.store(plan.ends + back * plan.pitch, strip, state)
            self._running.clear(constant(0), plan.pitch)

    def window(self, first: Value) -> Iterator[tuple[Strip, State]]:
        plan, lines, start = self._plan, self._lines, self._reached.get()
        end = plan.ends + (self._group_stop.get() - 1 - first) * plan.pitch
        rows = first + plan.window - start
        self._reached.set(start + rows)
        for just_one in either(rows == 1):
            for strip, state in self._take(start, 1 if just_one else rows):
                yield strip, lines.merge(lines.load(end, strip), state)

    def _take(self, first: Value, count: Any) -> Iterator[tuple[Strip, State]]:
        """Merge these rows into the running line, and give it in the ordinary types."""
        running, line = self._running, constant(0)
        for found, read in self._source.rows(first, count, constant(1)):
            for strip in self._source.strips():
                state = running.fold([running.load(line, strip)], found, partial(read, strip))
                running.store(line, strip, state)
                yield strip, {n: state[n].astype(one.dtype) for n, one in self._lines.empty.items()}
