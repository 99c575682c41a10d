"""Spreading a row of windows' shares over the block's columns, into a ring of lines."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from xpool_kernels.blocks import Taps
from xpool_kernels.numba_engine.along import AlongPlan, LineWindows, along, plan_along
from xpool_kernels.numba_engine.down import ReadRow
from xpool_kernels.numba_engine.lines import Lines, Space
from xpool_kernels.numba_engine.simd.control import Variable, loop, when
from xpool_kernels.numba_engine.simd.memory import Strip, strips
from xpool_kernels.numba_engine.simd.values import Value, where
from xpool_kernels.numba_engine.tallies import State, scaled
from xpool_kernels.numba_engine.trees import stages
from xpool_kernels.numba_engine.variants import Variant
from xpool_kernels.numba_engine.windows import batch_rows, line_windows


class SpreadPlan(NamedTuple):
    """The tables and the scratch of a ``Spreader``."""

    shares: Any
    """The place of the first window's share."""
    stride: Any
    line: Any
    pitch: Any
    """Each row of windows in a batch has a line of shares, this far from the one before."""
    along: AlongPlan
    width: Any
    padded: Any
    start: Any
    stop: Any
    first: Any
    """The interior, as in ``Taps``."""
    copies: Any
    copies_before: Any
    copy_positions: Any
    copy_columns: Any
    copy_shares: Any
    """The padded positions that copy a column, of which so many precede the interior."""
    row_extent: Any
    row_lines: Any
    """For each position in a column of shares, the line of the row of windows there."""
    empty_line: Any
    """Stands for those where none is."""
    selected: Any


def plan_spread(
    variant: Variant, rows: Taps, columns: Taps, width: int, space: Space
) -> SpreadPlan:
    windows, positions = line_windows(columns), len(columns.cells)
    copies = columns.border[columns.cells[columns.border] >= 0]
    # Without copies, only the interior is needed, and it goes straight to its columns.
    wanted = range(positions) if copies.size else range(columns.start, columns.stop)
    every_position = LineWindows(len(wanted), windows.window, 1, windows.dilation)
    batch = batch_rows(columns)
    shares_pitch = Space.pitch(max(windows.reach, wanted.start + every_position.reach))
    line = space.take(batch * shares_pitch)

    row_extent = (rows.window - 1) * rows.dilation
    looked_back = (stages(rows.window, rows.stride)[0].length - 1) * rows.dilation
    capacity, pitch = min(looked_back // rows.stride + batch, len(rows.present)), Space.pitch(width)
    empty_line = space.take(width)
    row_lines = np.full(len(rows.cells) + row_extent, empty_line)
    ring = space.take(capacity * pitch) + np.arange(len(rows.present)) % capacity * pitch
    row_lines[row_extent :: rows.stride][: len(ring)] = ring
    return SpreadPlan(
        shares=line + (windows.window - 1) * windows.dilation,
        stride=windows.stride,
        line=line + wanted.start,
        pitch=shares_pitch,
        along=plan_along(every_position, variant.spread, space),
        width=width,
        padded=space.take(positions),
        start=columns.start,
        stop=columns.stop,
        first=columns.first,
        copies=len(copies),
        copies_before=int((copies < columns.start).sum()),
        copy_positions=copies,
        copy_columns=columns.cells[copies],
        copy_shares=None if columns.shares is None else columns.shares[copies],
        row_extent=row_extent,
        row_lines=row_lines,
        empty_line=empty_line,
        selected=np.empty(rows.window, np.int64),
    )


class Spreader:
    """Spreads each row of windows' shares over the columns, as a source for ``RowMerger``."""

    def __init__(self, variant: Variant, plan: SpreadPlan, lines: Lines) -> None:
        self._variant, self._plan, self._lines = variant, plan, lines

    def put(self, slot: Value, strip: Strip, shares: State, live: Value | None) -> None:
        stride = self._variant.stride or self._plan.stride
        first = self._plan.shares + slot * self._plan.pitch + strip.start * stride
        for name, field in self._lines.fields.items():
            share, empty = shares[name], self._lines.empty[name]
            for mask in (live, strip.mask):
                share = share if mask is None else where(mask, share, empty)
            (field + first).store_every(stride, share, empty)

    def spread(self, slot: Value, position: Value) -> None:
        """Once all shares are put, for the row of windows that begins at this position."""
        plan, lines = self._plan, self._lines
        line = plan.row_lines[position + plan.row_extent]
        target = where(plan.copies > 0, plan.padded, line + plan.first)
        for strip, state in along(
            plan.along, self._variant.spread, 1, lines, plan.line + slot * plan.pitch, long=False
        ):
            lines.store(target, strip, state)
        with when(plan.copies > 0):
            self._unpad(line)

    def rows(self, first: Value, count: Any, step: Value) -> Iterator[tuple[Any, ReadRow]]:
        plan = self._plan
        if isinstance(count, int) and self._variant.stride == 1:
            # Few rows are absent, and merging an empty line is quicker than looking for them.
            lines = [plan.row_lines[first + tap * step] for tap in range(count)]
            yield count, lambda strip, tap: self._lines.load(lines[tap], strip)
            return
        found = Variable(0)
        for tap in loop(count):
            line = plan.row_lines[first + tap * step]
            with when(line != plan.empty_line):
                plan.selected[found.get()] = line
                found.set(found.get() + 1)
        yield found.get(), lambda strip, index: self._lines.load(plan.selected[index], strip)

    def strips(self) -> Iterator[Strip]:
        return strips(self._plan.width)

    def _unpad(self, line: Value) -> None:
        """From left to right, so that the order is the same whichever run is the interior."""
        plan, lines = self._plan, self._lines

        def add_copies(start: Any, stop: Value) -> None:
            for index in loop(stop, start):
                column = line + plan.copy_columns[index]
                state = lines[plan.padded + plan.copy_positions[index]]
                if plan.copy_shares is not None:
                    state = scaled(state, plan.copy_shares[index])
                lines[column] = lines.merge(lines[column], state)

        lines.clear(line, plan.width)
        add_copies(0, plan.copies_before)
        for strip in strips(plan.stop - plan.start):
            own, padded = (
                lines.load(line + plan.first, strip),
                lines.load(plan.padded + plan.start, strip),
            )
            lines.store(line + plan.first, strip, lines.merge(own, padded))
        add_copies(plan.copies_before, plan.copies)
