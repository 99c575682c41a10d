"""Windows too large to hold at once: the steps that merge them from parts.

The steps follow from the windows alone. So a result's bits do not depend on its blocks.
"""

from collections.abc import Sequence
from math import prod

import numpy as np

from xpool_kernels.pooling import Pooling
from xpool_kernels.window import Axis, Runs, runs, tiled

# Files keep a map's cells together, and one time or level after another. Longer parts of time
# would hold more maps at once, and shorter ones make more partial results.
_LARGE_MAP, _MAP_PART, _PART = 2**20, 512, 48
_MERGED_AT_ONCE = 16


def merge_steps(pooling: Pooling, is_horizontal: Sequence[bool]) -> list[tuple[Axis, ...]]:
    """The windows of each step, the first over the cells. One step means that nothing is merged."""
    axes = pooling.axes
    if not pooling.reduction.merges or not all(axis.tiles for axis in axes):
        return [axes]
    on_map = prod(axis.window for axis, flat in zip(axes, is_horizontal, strict=True) if flat)
    map_part = _MAP_PART if on_map > _LARGE_MAP else _LARGE_MAP
    longest, steps = [map_part if flat else _PART for flat in is_horizontal], []
    while any(axis.window > most for axis, most in zip(axes, longest, strict=True)):
        parts, axes = zip(*map(_split, axes, longest), strict=True)
        steps.append(parts)
        longest = [_MERGED_AT_ONCE] * len(axes)
    return [*steps, axes]


def _split(axis: Axis, longest: int) -> tuple[Axis, Axis]:
    """Parts that begin anew with each window, and the same windows as runs of those parts."""
    if axis.window <= longest:
        return axis, tiled(axis.count)
    if not isinstance(axis, Runs) and axis.window == axis.size:
        parts = tiled(axis.size, longest)
        return parts, tiled(parts.count, parts.count)
    edges = axis.edges(range(axis.count))
    # An empty window keeps one empty part.
    counts = np.maximum(-(-np.diff(edges) // longest), 1)
    firsts = np.r_[0, counts.cumsum()]
    starts = np.repeat(edges[:-1] - firsts[:-1] * longest, counts) + np.arange(firsts[-1]) * longest
    return runs(axis.size, np.r_[starts, edges[-1]]), runs(int(firsts[-1]), firsts)
