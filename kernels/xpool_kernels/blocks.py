"""Blocks: along one axis, which cells and windows a part of the work needs.

A block is one cut of the rows and one of the columns. Its input is the cut's ``sources``,
joined end to end, and its ``taps`` say which of those cells each padded position stands for.
So an engine never needs to know whether a block's edge is the image's edge.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np

from xpool_kernels.dtypes import Array
from xpool_kernels.padding import CLIPPED
from xpool_kernels.window import Axis

Ranges: TypeAlias = tuple[range, ...]


class Taps(NamedTuple):
    """Tap ``t`` of window ``j`` reads the block's cell ``cells[j * stride + t * dilation]``."""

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
    """How many padded positions of the whole axis come before the block's first. None in the
    backward pass, where a block's windows can come from both ends of the axis."""


@dataclass(frozen=True)
class Cut:
    windows: Ranges
    """In the whole result. Only a backward cut near a padded edge has more than one range."""
    sources: Ranges
    """In the whole input. Only ``wrap`` and backward cuts have more than one range."""
    taps: Taps
    slots: Array
    """Each window's number in ``taps``, which has idle windows between two ranges."""


@lru_cache(maxsize=64)
def whole_cut(axis: Axis) -> Cut:
    """All windows, over an input that is passed as it is."""
    return _cut(axis, (range(axis.count),), (range(axis.size),))


@lru_cache(maxsize=256)
def forward_cut(axis: Axis, windows: range) -> Cut:
    """These windows, and the cells that they read."""
    return _cut(axis, (windows,), _footprint(axis, (windows,)))


@lru_cache(maxsize=256)
def backward_cut(axis: Axis, cells: range) -> Cut:
    """Every window that reads these cells or a padded copy of them, and all that they read."""
    candidates = np.r_[
        -axis.before : 0, cells.start : cells.stop, axis.size : axis.size + axis.after
    ]
    copied = axis.source_index(candidates)
    positions = candidates[(copied >= cells.start) & (copied < cells.stop)]
    stretches = np.split(positions, np.flatnonzero(np.diff(positions) > 1) + 1)
    touching = [_windows_touching(axis, int(one[0]), int(one[-1]) + 1) for one in stretches]
    # Windows that overlap must share a range: a position then has one place in the taps,
    # and its gradient is summed in the same order in every block.
    windows = _merge(touching, gap=(axis.span - 1) // axis.stride)
    if not windows:
        # No reader need handle an empty block: a window that misses the cells adds nothing.
        nearest = min((cells.start + axis.before) // axis.stride, axis.count - 1)
        windows = (range(nearest, nearest + 1),)
    return _cut(axis, windows, _footprint(axis, windows))


def locate(indices: Array, ranges: Ranges) -> Array:
    """Where each index lies once the ranges are joined end to end; CLIPPED if in none."""
    places = np.full(indices.shape, CLIPPED)
    offset = 0
    for part in ranges:
        inside = (indices >= part.start) & (indices < part.stop)
        places[inside] = indices[inside] + (offset - part.start)
        offset += len(part)
    return places


def _extent(axis: Axis, windows: range) -> Array:
    return np.arange(axis.start(windows[0]), axis.start(windows[-1]) + axis.span)


def _footprint(axis: Axis, windows: Ranges) -> Ranges:
    hulls = []
    for part in windows:
        positions = _extent(axis, part)[_is_tapped(axis, len(part))]
        laps = positions // axis.size * (axis.mode == "wrap")
        for lap in np.split(axis.source_index(positions), np.flatnonzero(np.diff(laps)) + 1):
            if (cells := lap[lap >= 0]).size:
                hulls.append(range(int(cells.min()), int(cells.max()) + 1))
    # Windows wholly in the padding read one idle cell, so that no block is empty.
    return _merge(hulls) or (range(1),)


def _is_tapped(axis: Axis, count: int) -> Array:
    tapped = np.zeros((count - 1) * axis.stride + axis.span, bool)
    (few, outer_step), (many, inner_step) = sorted(
        [(count, axis.stride), (axis.window, axis.dilation)]
    )
    for index in range(few):
        tapped[index * outer_step :: inner_step][:many] = True
    return tapped


def _windows_touching(axis: Axis, start: int, stop: int) -> range:
    first = max((start + axis.before - axis.span) // axis.stride + 1, 0)
    last = min((stop - 1 + axis.before) // axis.stride, axis.count - 1)
    windows = np.arange(first, last + 1)
    starts = windows * axis.stride - axis.before
    # A dilated window can straddle the positions without a tap on them.
    windows = windows[axis.taps_before(starts, stop) > axis.taps_before(starts, start)]
    return range(int(windows[0]), int(windows[-1]) + 1) if windows.size else range(0)


def _merge(ranges: Iterable[range], gap: int = 0) -> Ranges:
    merged: list[range] = []
    for part in sorted(filter(None, ranges), key=lambda part: part.start):
        if merged and part.start <= merged[-1].stop + gap:
            merged[-1] = range(merged[-1].start, max(merged[-1].stop, part.stop))
        else:
            merged.append(part)
    return tuple(merged)


def _cut(axis: Axis, windows: Ranges, sources: Ranges) -> Cut:
    cells = np.empty(0, np.int64)
    slots = []
    for part in windows:
        # Each range begins on the stride, so that the engines see one regular row of windows.
        cells = np.r_[cells, np.full(-len(cells) % axis.stride, CLIPPED)]
        slots.append(len(cells) // axis.stride + np.arange(len(part)))
        copied = axis.source_index(_extent(axis, part))
        cells = np.r_[cells, np.where(copied < 0, copied, locate(copied, sources))]
    slot = np.concatenate(slots)
    present = np.zeros(slot[-1] + 1)
    present[slot] = axis.cells_present(
        np.concatenate([np.arange(w.start, w.stop) for w in windows])
    )

    start, stop = _longest_run(cells)
    outside = np.r_[0:start, stop : len(cells)]
    border = outside[cells[outside] != CLIPPED]
    first = int(cells[start]) if stop > start else 0
    geometry, origin = (axis.window, axis.stride, axis.dilation), windows[0].start * axis.stride
    taps = Taps(cells, present, *geometry, start, stop, first, border, origin)
    return Cut(windows, sources, taps, slot)


def _longest_run(cells: Array) -> tuple[int, int]:
    edges = np.r_[0, np.flatnonzero((np.diff(cells) != 1) | (cells[:-1] < 0)) + 1, len(cells)]
    lengths = np.diff(edges) * (cells[edges[:-1]] >= 0)
    longest = lengths.argmax()
    return int(edges[longest]), int(edges[longest] + lengths[longest])
