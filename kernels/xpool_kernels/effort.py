"""Roughly how long a block takes on one core of about 3 GHz. It is for sizing blocks."""

from collections.abc import Sequence
from math import log2, prod

from xpool_kernels.allocation import LANES
from xpool_kernels.pooling import Pooling
from xpool_kernels.reductions import MAX, MIN, MODE, PERCENTILE, RANGE, VARIANCE
from xpool_kernels.sorting import slides_histogram, sorts_singly

# In nanoseconds for each cell of each window, where NumPy cannot go by rows and then columns.
_NUMPY_FORWARD = {PERCENTILE: 8, MODE: 24, VARIANCE: 9}
_NUMPY_BACKWARD = {MAX: 1, MIN: 1, RANGE: 2, VARIANCE: 14}
# Likewise, where windows are sorted one at a time.
_SORTED_SINGLY = 10
# And for a footprint's, in each engine.
_UNDER_FOOTPRINT = {"numba": 0.2, "numpy": 1.5}


def seconds(pooling: Pooling, windows: Sequence[int], *, backward: bool) -> float:
    """``windows`` is how many there are along each axis, with the pooled ones last."""
    rows, columns, reduction = pooling.rows, pooling.columns, pooling.reduction
    taps, lines, width = pooling.window_cells, prod(windows[:-1]), windows[-1]
    if sorts_singly(pooling):
        return lines * width * taps * _SORTED_SINGLY / 1e9
    if slides_histogram(pooling):
        return lines * width * (40 + 4 * rows.window * columns.stride) / 1e9
    each_tap = 0 if pooling.footprint is None else _UNDER_FOOTPRINT[pooling.engine]
    if pooling.engine == "numpy":
        per_tap = (_NUMPY_BACKWARD if backward else _NUMPY_FORWARD).get(reduction.statistic, 0)
        separable = rows.window * columns.stride + columns.window
        return lines * width * ((per_tap + each_tap) * taps + 0.7 * separable) / 1e9
    if reduction.merges:
        # Without a footprint, a cell takes a few nanoseconds, whatever the window.
        return lines * width * taps * each_tap / 1e9
    # A sorting network works on whole vectors of windows.
    per_tap_sorted = 0.035 * min(pooling.cell_type.itemsize, 4) * log2(taps) ** 2
    return lines * -(-width // LANES) * LANES * taps * per_tap_sorted / 1e9
