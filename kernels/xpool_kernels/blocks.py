"""Blocks: along one axis, which cells and windows a part of the work needs.

A block is one cut of each pooled axis. Its input is the cut's ``sources``,
joined end to end, and its ``taps`` say which of those cells each padded position stands for.
So an engine never needs to know whether a block's edge is the image's edge. Nor does it know of
more than two axes: the last is its columns, and the taps of all the others are one table of rows.

Planning needs only a cut's ranges, whose cost does not grow with the axis or its padding.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from xpool_kernels.dtypes import Array
from xpool_kernels.padding import CLIPPED, CONSTANT, REPEATING
from xpool_kernels.spans import Spans
from xpool_kernels.stopping import Box
from xpool_kernels.window import Axis, Runs, as_indices

Ranges: TypeAlias = tuple[range, ...]

# Where the padding repeats an axis more often than this, every block reads the whole axis.
_MOST_REPEATS = 64


class Taps(NamedTuple):
    """A table of the cells that windows read along one axis. A tap is one cell of a window.

    Tap ``t`` of window ``j`` reads the block's cell ``cells[j * stride + t * dilation]``.
    """

    cells: Array
    """An index into the block, CLIPPED or CONSTANT."""
    present: Array
    """For each window, how many of its taps are not clipped."""
    window: int
    stride: int
    dilation: int
    start: int
    stop: int
    first: int
    """The interior: ``cells[start:stop]`` counts up from ``first``, and is read as a slice."""
    border: Array
    """The positions outside the interior that are not clipped, in order."""
    origin: int | None
    """How many padded positions of the whole axis come before the block's first. None for several
    axes, and in the backward pass, where a block's windows can come from both ends of the axis."""
    shares: Array | None = None
    """For each position, by how much its cell counts. With shares, there is no interior."""

    @property
    def by_window(self) -> Array:
        """A view of ``cells``, with a row of taps for each window."""
        spans = sliding_window_view(self.cells, (self.window - 1) * self.dilation + 1)
        return np.asarray(spans[:: self.stride, :: self.dilation])


@dataclass(frozen=True)
class Cut:
    """A block along one axis: some windows, and the cells that they read."""

    axis: Axis
    windows: Ranges
    """In the whole result. Only a backward cut near a padded edge has more than one range."""
    sources: Ranges
    """In the whole input. Only ``wrap`` and backward cuts have more than one range."""

    @property
    def size(self) -> int:
        """The block's cells."""
        return sum(map(len, self.sources))

    def part(self, windows: slice) -> tuple["Cut", slice]:
        """Some windows of a forward cut, and the cells of its block that they read."""
        part = forward_cut(self.axis, self.windows[0][windows])
        first, last = locate(np.array([part.sources[0][0], part.sources[-1][-1]]), self.sources)
        if first < 0 or last - first + 1 != part.size:
            return Cut(self.axis, part.windows, self.sources), slice(0, self.size)
        return part, slice(first, last + 1)

    @cached_property
    def slots(self) -> Array:
        """Each window's number in ``taps``, where unused windows fill the gap between ranges."""
        slots, first = [], 0
        for part in self.windows:
            slots.append(first + np.arange(len(part)))
            first += -(-len(self.axis.extent(part)) // self.axis.stride)
        return np.concatenate(slots)

    @cached_property
    def taps(self) -> Taps:
        axis, cells = self.axis, np.empty(0, np.int64)
        for part in self.windows:
            # Each range begins on the stride, so that the engines see one regular row of windows.
            gap = np.full(-len(cells) % axis.stride, CLIPPED)
            copied = axis.source_index(as_indices(axis.extent(part)))
            cells = np.r_[cells, gap, np.where(copied < 0, copied, locate(copied, self.sources))]
        present = np.zeros(self.slots[-1] + 1)
        present[self.slots] = axis.cells_present(as_indices(*self.windows))
        origin = self.windows[0].start * axis.stride
        shares = None if axis.shares is None else axis.shares[as_indices(*self.windows)].ravel()
        return _taps(cells, present, (axis.window, axis.stride, axis.dilation), origin, shares)


def part_of_block(cuts: Sequence[Cut], windows: Box) -> tuple[Box, list[Cut]]:
    """For a box of a forward block's result, the box of its cells, and their cuts."""
    ndim = len(cuts)
    parts, cells = zip(*map(Cut.part, cuts, windows[-ndim:]), strict=True)
    return (*windows[:-ndim], *cells), list(parts)


@lru_cache(maxsize=2)
def row_taps(*cuts: Cut) -> Taps:
    """For a block's leading pooled axes, flattened. Windows and their taps are in C order."""
    if len(cuts) == 1:
        return cuts[0].taps
    table, shares = np.zeros((1, 1), np.int64), np.ones((1, 1))
    has_shares = any(cut.taps.shares is not None for cut in cuts)
    for cut in cuts:
        axis, outer = cut.axis, table[:, None, :, None]
        positions = cut.slots[:, None] * axis.stride + np.arange(axis.window) * axis.dilation
        inner = cut.taps.cells[positions][:, None, :]
        table = outer * cut.size + inner
        for mark in (CONSTANT, CLIPPED):
            table[(outer == mark) | (inner == mark)] = mark
        table = table.reshape(len(outer) * len(inner), -1)
        if has_shares:
            own = (
                np.ones(positions.shape) if cut.taps.shares is None else cut.taps.shares[positions]
            )
            shares = (shares[:, None, :, None] * own[:, None, :]).reshape(table.shape)
    present, window = (table != CLIPPED).sum(1, float), table.shape[1]
    listed = shares.ravel() if has_shares else None
    return _taps(table.ravel(), present, (window, window, 1), None, listed)


def _taps(
    cells: Array,
    present: Array,
    geometry: tuple[int, int, int],
    origin: int | None,
    shares: Array | None,
) -> Taps:
    start, stop = _longest_run(cells) if shares is None else (len(cells), len(cells))
    outside = np.r_[0:start, stop : len(cells)]
    border = outside[cells[outside] != CLIPPED]
    first = int(cells[start]) if stop > start else 0
    return Taps(cells, present, *geometry, start, stop, first, border, origin, shares)


@lru_cache(maxsize=64)
def whole_cut(axis: Axis) -> Cut:
    """All windows, over an input that is passed as it is."""
    return Cut(axis, (range(axis.count),), (range(axis.size),))


@lru_cache(maxsize=256)
def forward_cut(axis: Axis, windows: range) -> Cut:
    """These windows, and the cells that they read."""
    if axis.tiles:
        first, stop = (int(axis.edges(range(n, n))[0]) for n in (windows.start, windows.stop))
        # Empty windows read one unused cell, so that no block is empty.
        return Cut(axis, (windows,), (range(first, stop) or range(1),))
    return Cut(axis, (windows,), _footprint(axis, (windows,)))


@lru_cache(maxsize=256)
def backward_cut(axis: Axis, cells: range) -> Cut:
    """Every window that reads these cells or a padded copy of them, and all that they read."""
    if isinstance(axis, Spans):
        touches = ((axis.cells >= cells.start) & (axis.cells < cells.stop)).any(1)
        return Cut(axis, found := _runs(np.asarray(touches)), _footprint(axis, found))
    if axis.tiles:
        first, last = windows_of(axis, np.array([cells[0], cells[-1]])).tolist()
        return forward_cut(axis, range(first, last + 1))
    if _repeats_often(axis):
        return whole_cut(axis)
    touching = [
        _hull(_touching(axis, range(axis.count), positions))
        for positions in merge_ranges(axis.copies(cells))
    ]
    # Windows that overlap must share a range: a position then has one place in the taps,
    # and its gradient is summed in the same order in every block.
    windows = merge_ranges(touching, gap=(axis.span - 1) // axis.stride)
    if not windows:
        # So that no block is empty, take a window that misses the cells, and so adds nothing.
        nearest = min((cells.start + axis.before) // axis.stride, axis.count - 1)
        windows = (range(nearest, nearest + 1),)
    return Cut(axis, windows, _footprint(axis, windows))


def windows_of(axis: Axis, cells: Array) -> Array:
    """For windows that tile, the one that holds each cell. Past the last window, that one."""
    if isinstance(axis, Runs):
        return np.searchsorted(axis.edges(range(axis.count - 1))[1:], cells, "right")
    return np.asarray(np.minimum(cells // axis.stride, axis.count - 1))


def locate(indices: Array, ranges: Ranges) -> Array:
    """Where each index lies once the ranges are joined end to end; CLIPPED if in none."""
    places = np.full(indices.shape, CLIPPED)
    offset = 0
    for part in ranges:
        inside = (indices >= part.start) & (indices < part.stop)
        places[inside] = indices[inside] + (offset - part.start)
        offset += len(part)
    return places


def _repeats_often(axis: Axis) -> bool:
    return axis.mode in REPEATING and axis.before + axis.after > _MOST_REPEATS * axis.size


def _runs(is_marked: Array) -> Ranges:
    """Of the marked places. If there are none, the first one, so that no block is empty."""
    edges = np.flatnonzero(np.diff(is_marked, prepend=False, append=False)).tolist()
    return tuple(map(range, edges[::2], edges[1::2])) or (range(1),)


def _footprint(axis: Axis, windows: Ranges) -> Ranges:
    if isinstance(axis, Spans):
        is_read = np.zeros(axis.size + 1, bool)  # The last place takes what is clipped.
        for part in windows:
            is_read[axis.cells[part.start : part.stop]] = True
        return _runs(is_read[:-1])
    if _repeats_often(axis):
        return (range(axis.size),)
    hulls: list[range] = []
    for part in windows:
        ends = [_outer_cells(axis, part, run) for run in axis.copies(range(axis.size)) if run]
        hulls += map(_hull, ends if axis.mode == "wrap" else [np.concatenate(ends)])
    # Windows wholly in the padding read one unused cell, so that no block is empty.
    return merge_ranges(hulls) or (range(1),)


def _outer_cells(axis: Axis, windows: range, positions: range) -> Array:
    """Some cells that the windows read at these positions, the first and the last among them."""
    starts = _touching(axis, windows, positions) * axis.stride - axis.before
    taps = axis.taps_before(starts, positions.start), axis.taps_before(starts, positions.stop) - 1
    return axis.source_index((starts + np.array(taps) * axis.dilation).ravel())


def _touching(axis: Axis, windows: range, positions: range) -> Array:
    """The outermost of these windows that have a tap at one of the positions."""
    first = max((positions.start + axis.before - axis.span) // axis.stride + 1, windows.start)
    last = min((positions.stop - 1 + axis.before) // axis.stride, windows.stop - 1)
    near = axis.outermost(range(first, last + 1))
    starts = near * axis.stride - axis.before
    # A dilated window can straddle the positions without a tap on them.
    taps = axis.taps_before(starts, positions.stop) - axis.taps_before(starts, positions.start)
    return np.asarray(near[taps > 0])


def _hull(indices: Array) -> range:
    return range(int(indices.min()), int(indices.max()) + 1) if indices.size else range(0)


def merge_ranges(ranges: Iterable[range], gap: int = 0) -> Ranges:
    """In rising order, with those joined that have at most ``gap`` cells between them."""
    merged: list[range] = []
    for part in sorted(filter(None, ranges), key=lambda part: part.start):
        if merged and part.start <= merged[-1].stop + gap:
            merged[-1] = range(merged[-1].start, max(merged[-1].stop, part.stop))
        else:
            merged.append(part)
    return tuple(merged)


def _longest_run(cells: Array) -> tuple[int, int]:
    edges = np.r_[0, np.flatnonzero((np.diff(cells) != 1) | (cells[:-1] < 0)) + 1, len(cells)]
    lengths = np.diff(edges) * (cells[edges[:-1]] >= 0)
    longest = lengths.argmax()
    return int(edges[longest]), int(edges[longest] + lengths[longest])
