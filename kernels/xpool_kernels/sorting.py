"""The median and the mode of large windows, which are sorted one at a time.

The engines sort many windows side by side. That is quicker for small ones, but at 1024x1024 it
takes a hundred times as long.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from xpool_kernels.blocks import Cut
from xpool_kernels.dtypes import FLOAT64, INT64, Array
from xpool_kernels.pooling import Pooling
from xpool_kernels.reductions import MEDIAN, MODE
from xpool_kernels.stopping import until_stopped

_LARGE_WINDOW = 64 * 64


def sorts_singly(pooling: Pooling) -> bool:
    is_large = pooling.window_cells > _LARGE_WINDOW
    return is_large and not pooling.reduction.merges and all(one.tiles for one in pooling.axes)


def sort_windows(pooling: Pooling, x: Array, cuts: Sequence[Cut], shape: tuple[int, ...]) -> Array:
    """A result of this shape."""
    rules, ndim = pooling.rules, len(cuts)
    edges = (cut.axis.edges(cut.windows[0]) - cut.sources[0].start for cut in cuts)
    runs = [[slice(*ends) for ends in pairwise(along)] for along in edges]
    pick = {MEDIAN: _median, MODE: _mode}[pooling.reduction.statistic]
    dtype = pooling.cell_type if pooling.reduction.selects else FLOAT64
    values, valid, present = (np.zeros(shape, one) for one in (dtype, INT64, INT64))
    for index in until_stopped(np.ndindex(*shape)):
        box = [along[number] for along, number in zip(runs, index[-ndim:], strict=True)]
        window = x[*index[:-ndim], *box]
        window = window.astype(pooling.cell_type, order="C").ravel()
        found = window[rules.is_valid(window)] if rules.masked else window
        valid[index], present[index] = found.size, window.size
        if found.size:
            # For narrow integers, that is a radix sort.
            found.sort(kind="stable" if found.itemsize <= 2 else None)
            # The order of -0.0 and 0.0 depends on the processor, and adding 0 makes them one.
            values[index] = pick(found) + 0
    return pooling.as_result(values, ~rules.has_result(valid, present))


def _median(rising: Array) -> float:
    low, high = float(rising[(rising.size - 1) // 2]), float(rising[rising.size // 2])
    return low if low == high else low / 2 + high / 2


def _mode(rising: Array) -> Any:
    edges = np.concatenate([[True], rising[1:] != rising[:-1], [True]]).nonzero()[0]
    return rising[edges[(edges[1:] - edges[:-1]).argmax()]]
