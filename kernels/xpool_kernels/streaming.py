"""Windows too large to hold at once: the steps that merge them from parts.

The steps follow from the windows alone. So a result's bits do not depend on its blocks.
"""

from collections.abc import Sequence
from math import prod

import numpy as np

from xpool_kernels.pooling import Pooling
from xpool_kernels.spans import Spans
from xpool_kernels.window import Axis, Runs, runs, tiled

# Files keep a map's cells together, and one time or level after another. Longer parts of time
# would hold more maps at once, and shorter ones make more partial results.
_LARGE_MAP, _MAP_PART, _PART = 2**20, 512, 48
_MERGED_AT_ONCE = 16


def merge_steps(
    pooling: Pooling, is_horizontal: Sequence[bool], *, backward: bool
) -> list[tuple[Axis, ...]]:
    """The windows of each step, the first over the cells. One step means that nothing is merged."""
    axes = pooling.axes
    # These tallies compare each cell with its one window, and so does a gradient.
    needs_tiles = backward or pooling.reduction.statistic.tally == "squares"
    is_suited = all(axis.tiles or not (needs_tiles or axis.mode == "constant") for axis in axes)
    if not pooling.reduction.merges or not is_suited or pooling.footprint is not None:
        return [axes]
    on_map = prod(axis.window for axis, flat in zip(axes, is_horizontal, strict=True) if flat)
    map_part = _MAP_PART if on_map > _LARGE_MAP else _LARGE_MAP
    longest, steps = [map_part if flat else _PART for flat in is_horizontal], []
    while any(map(_is_long, axes, longest)):
        parts, axes = zip(*map(_split, axes, longest), strict=True)
        steps.append(parts)
        longest = [_MERGED_AT_ONCE] * len(axes)
    return [*steps, axes]


def _is_long(axis: Axis, longest: int) -> bool:
    """Sliding windows stay whole: each of their parts would need a result at every cell."""
    return axis.window > longest and (axis.tiles or isinstance(axis, Spans))


def _split(axis: Axis, longest: int) -> tuple[Axis, Axis]:
    """Parts that begin anew with each window, and the same windows as runs of those parts."""
    if not _is_long(axis, longest):
        return axis, tiled(axis.count)
    if isinstance(axis, Spans):
        listed = axis.in_parts(longest)
        return listed, tiled(listed.count, listed.count // axis.count)
    if not isinstance(axis, Runs) and axis.window == axis.size:
        parts = tiled(axis.size, longest)
        return parts, tiled(parts.count, parts.count)
    edges = axis.edges(range(axis.count))
    # An empty window keeps one empty part.
    counts = np.maximum(-(-np.diff(edges) // longest), 1)
    firsts = np.r_[0, counts.cumsum()]
    starts = np.repeat(edges[:-1] - firsts[:-1] * longest, counts) + np.arange(firsts[-1]) * longest
    return runs(axis.size, np.r_[starts, edges[-1]]), runs(int(firsts[-1]), firsts)
