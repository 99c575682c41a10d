"""Percentiles and modes: which method suits a window, and the one for large windows.

The engines sort many small windows side by side. At 1024x1024 that takes a hundred times as long
as going through the windows one at a time.
"""

from collections.abc import Sequence
from itertools import pairwise
from math import prod
from typing import Any

import numpy as np

from xpool_kernels.blocks import Cut, Taps
from xpool_kernels.dtypes import FLOAT64, INT64, Array, DType, is_integer
from xpool_kernels.padding import CLIPPED
from xpool_kernels.pooling import Pooling
from xpool_kernels.reductions import MODE, PERCENTILE, Reduction
from xpool_kernels.stopping import until_stopped
from xpool_kernels.window import Axis

_LARGE_WINDOW = 64 * 64
_HISTOGRAM_WINDOW = 9 * 9


def suits_histogram(
    reduction: Reduction, cell: DType, rows: Axis | Taps, columns: Axis | Taps
) -> bool:
    """Narrow integers, in windows that keep most of their cells from one to the next."""
    is_narrow = is_integer(cell) and cell.itemsize <= 2
    slides = columns.dilation == 1 and columns.window >= 3 * columns.stride
    is_large = rows.window * columns.window >= _HISTOGRAM_WINDOW
    return reduction.statistic == PERCENTILE and is_narrow and slides and is_large


def suits_byte_histograms(
    reduction: Reduction, cell: DType, rows: Axis | Taps, columns: Axis | Taps
) -> bool:
    """A column's counts must fit 7 bits, and a window's 15."""
    fits = cell.itemsize == 1 and rows.window < 2**7 and rows.window * columns.window < 2**15
    by_one = rows.stride == rows.dilation == columns.stride == 1
    return fits and by_one and suits_histogram(reduction, cell, rows, columns)


def slides_histogram(pooling: Pooling) -> bool:
    is_compiled = pooling.engine == "numba" and pooling.footprint is None
    windows = pooling.rows, pooling.columns
    return is_compiled and suits_histogram(pooling.reduction, pooling.cell_type, *windows)


def sorts_singly(pooling: Pooling) -> bool:
    is_large = pooling.window_cells > _LARGE_WINDOW and not pooling.reduction.merges
    is_plain = not pooling.has_shares and pooling.footprint is None
    return is_large and is_plain and not slides_histogram(pooling)


def sort_windows(pooling: Pooling, x: Array, cuts: Sequence[Cut], shape: tuple[int, ...]) -> Array:
    """A result of this shape."""
    rules, reduction, ndim = pooling.rules, pooling.reduction, len(cuts)
    along = [*map(_cells_of_each, cuts)]
    pick = {PERCENTILE: _percentile, MODE: _mode}[reduction.statistic]
    dtype = pooling.cell_type if reduction.selects else FLOAT64
    values, valid, present = (np.zeros(shape, one) for one in (dtype, INT64, INT64))
    for index in until_stopped(np.ndindex(*shape)):
        box, sides = zip(*map(list.__getitem__, along, index[-ndim:]), strict=True)
        window = _gathered(x[index[:-ndim]], box).astype(pooling.cell_type, order="C").ravel()
        if constants := prod(sides) - window.size:
            window = np.append(window, np.full(constants, rules.padding_value))
        found = window[rules.is_valid(window)] if rules.masked else window
        valid[index], present[index] = found.size, window.size
        if found.size:
            # The order of -0.0 and 0.0 depends on the processor, and adding 0 makes them one.
            values[index] = pick(reduction, found) + 0
    return pooling.as_result(values, ~rules.has_result(valid, present))


def between(low: Any, high: Any, part: Any) -> Array:
    """So far from one rank's cell to the next. Unlike their difference, it cannot overflow."""
    with np.errstate(invalid="ignore"):
        mixed = np.clip(low * (1 - part) + high * part, low, high)
    return np.asarray(np.where(low == high, low, mixed))


def _cells_of_each(cut: Cut) -> list[tuple[slice | Array, int]]:
    """Each window's cells in the block, and their number with any constant padding."""
    if cut.axis.tiles:
        edges = (cut.axis.edges(cut.windows[0]) - cut.sources[0].start).tolist()
        return [(slice(start, stop), stop - start) for start, stop in pairwise(edges)]
    found: list[tuple[slice | Array, int]] = []
    for taps in cut.taps.by_window:
        cells, step = taps[taps >= 0], cut.axis.dilation
        is_run = cells.size and (np.diff(cells) == step).all()
        own = slice(cells[0], cells[-1] + 1, step) if is_run else cells
        found.append((own, int((taps != CLIPPED).sum())))
    return found


def _gathered(x: Array, box: Sequence[slice | Array]) -> Array:
    x = x[tuple(one if isinstance(one, slice) else slice(None) for one in box)]
    for axis, cells in enumerate(box):
        x = x if isinstance(cells, slice) else x[(slice(None),) * axis + (cells,)]
    return x


def _percentile(reduction: Reduction, cells: Array) -> Any:
    rank, part = divmod((cells.size - 1) * reduction.percent / 100, 1)
    cells.partition(rank := int(rank))
    high = cells[rank + 1 :].min() if part else cells[rank]
    return between(np.float64(cells[rank]), np.float64(high), part)


def _mode(_: Reduction, cells: Array) -> Any:
    # For narrow integers, that is a radix sort.
    cells.sort(kind="stable" if cells.itemsize <= 2 else None)
    edges = np.concatenate([[True], cells[1:] != cells[:-1], [True]]).nonzero()[0]
    return cells[edges[(edges[1:] - edges[:-1]).argmax()]]
