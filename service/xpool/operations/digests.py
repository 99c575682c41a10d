"""A digest for each step of a result, of all that decides its values but the source's own.

When a source grows, a step keeps its digest exactly as long as its windows hold the same cells,
with the same padding and durations, and are merged in the same way. Such a step keeps its bits.
"""

from collections.abc import Callable, Hashable

import numpy as np

from xpool.graph.expr import Expr, Stored
from xpool.graph.taken import Taken
from xpool.labels.centres import Centres, neighbours
from xpool.operations.merging import Merged
from xpool.operations.pooled import Pooled
from xpool_kernels.dtypes import Array
from xpool_kernels.padding import CLIPPED
from xpool_kernels.spans import Spans
from xpool_kernels.window import Axis, as_indices

DIGEST = np.dtype("<u8")


def step_digests(expr: Expr, dim: Hashable, of_stored: Callable[[Stored], Array]) -> Array:
    """``of_stored`` gives the digests of a variable that it reads, if that has the dimension."""
    if isinstance(expr, Stored):
        return of_stored(expr)
    inputs = [step_digests(one, dim, of_stored) for one in expr.inputs if dim in one.sizes]
    size = expr.sizes[dim]
    if isinstance(expr, Pooled | Merged) and dim in expr.axes:
        if not isinstance(axis := expr.axes[dim], Spans):
            pooling = expr.pooling if isinstance(expr, Pooled) else expr.partials.pooling
            return _mixed(_of_windows(axis, np.sum(inputs, 0)), pooling.rules.min_count)
    elif isinstance(expr, Taken) and dim in expr.cells:
        return _mixed(inputs[0][cells := expr.cells[dim].indices], cells)
    elif isinstance(expr, Centres) and dim in expr.axes:
        lower, steps = neighbours(expr.axes[dim], range(size))
        upper = np.minimum(lower + 1, len(inputs[0]) - 1)
        return _mixed(inputs[0][lower], inputs[0][upper], lower, upper, steps.view(DIGEST))
    elif inputs and not any(dim in (needed or {}) for needed in expr.needs(expr.whole)):
        return np.asarray(np.sum(inputs, 0))
    # Any step may depend on any other, as where windows split the whole axis evenly.
    return _mixed(np.arange(size), *(_mixed(one, len(one)).sum() for one in inputs))


def _of_windows(axis: Axis, cells: Array) -> Array:
    """Of all positions from each window's first tap to its last."""
    firsts, lasts = axis.ends(range(axis.count))
    positions = as_indices(range(firsts[0], lasts.max() + 1))
    if axis.tiles:
        read = np.where(positions < axis.size, positions, CLIPPED)
    else:
        read = axis.source_index(positions)
    terms = _mixed(np.where(read < 0, 0, cells[read.clip(0)]), read, positions)
    sums = np.cumsum(np.insert(np.where(read == CLIPPED, 0, terms), 0, 0))
    return np.asarray(sums[lasts + 1 - firsts[0]] - sums[firsts - firsts[0]])


def _mixed(first: Array, *others: Array | int) -> Array:
    """One digest for each place in the arrays, by the steps of SplitMix64."""
    digests = np.zeros(len(first), DIGEST)
    for one in (first, *others):
        digests += np.asarray(one).astype(DIGEST)
        digests += np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            digests = (digests ^ (digests >> np.uint64(shift))) * np.uint64(factor)
    return digests
