"""var and std, and their gradient, from each cell's distance to its window's mean."""

from typing import Any, NamedTuple

import numpy as np

from xpool_kernels.dtypes import FLOAT64, Array, DType
from xpool_kernels.numba_engine.cells import (
    Plane,
    Term,
    cell_at,
    fill,
    is_missing,
    read_row,
    source_of,
)
from xpool_kernels.numba_engine.compiler import jit
from xpool_kernels.numba_engine.folds import add, fold_windows, mark_missing
from xpool_kernels.numba_engine.shares import divide_by_weight, live_grad, unpad
from xpool_kernels.numba_engine.sums import Sums, count_and_weigh, new_sums
from xpool_kernels.padding import CLIPPED


class Spreads(NamedTuple):
    sums: Sums
    values: Array
    weights: Array
    """One row, at each padded column. A cell that does not count has weight 0."""
    centre: Array
    shift: Array
    """A window's mean is ``centre + shift``, which one float could not hold as precisely."""
    variance: Array
    root: bool


def new_spreads(block: Plane, result_type: DType, *, root: bool) -> Spreads:
    values, weights = np.zeros((2, len(block.columns.cells)))
    centre, shift, variance = np.empty((3, len(block.columns.present)))
    sums = new_sums(block, FLOAT64)
    return Spreads(sums, values, weights, centre, shift, variance, root)


@jit
def spread_row(term: Term, plane: Plane, row: int, own: Spreads, missing: Any, out: Array) -> None:
    _measure(term, plane, row, own)
    for window in range(len(out)):
        out[window] = np.sqrt(own.variance[window]) if own.root else own.variance[window]
    mark_missing(plane, row, own.sums.counts.results, out, missing)


@jit
def spread_gradient(
    term: Term, plane: Plane, row: int, own: Spreads, grad: Array, out: Array
) -> None:
    columns, slopes, padded, line = plane.columns, own.sums.shares, own.sums.padded, own.sums.line
    _measure(term, plane, row, own)
    live_grad(plane, row, own.sums.counts.results, grad, slopes)
    divide_by_weight(slopes, own.sums.weights.results)
    for window in range(len(slopes)):
        if not own.root:
            slopes[window] *= 2
        elif slopes[window] != 0:
            deviation = np.sqrt(own.variance[window])
            slopes[window] = 0.0 if deviation == 0 else slopes[window] / deviation

    for row_tap in range(plane.rows.window):
        source = source_of(plane.rows, row, row_tap)
        if source < 0:
            continue
        _load_row(term, plane, source, own)
        fill(padded, 0.0)
        for tap in range(columns.window):
            for window in range(len(slopes)):
                position = window * columns.stride + tap * columns.dilation
                if own.weights[position] > 0 and slopes[window] != 0:
                    distance = own.values[position] - own.centre[window] - own.shift[window]
                    padded[position] += slopes[window] * own.weights[position] * distance
        unpad(padded, columns, line)
        for column in range(len(line)):
            out[source, column] += line[column]


@jit
def _measure(term: Term, plane: Plane, row: int, own: Spreads) -> None:
    count_and_weigh(plane, row, own.sums)
    fold_windows(term, add, plane, row, own.sums.totals)
    sums, totals = own.sums.totals.results, own.sums.weights.results
    for window in range(len(totals)):
        own.centre[window] = sums[window] / totals[window]
    # Correcting the mean first makes it exact for equal values, and so their variance 0.
    _moments(term, plane, row, totals, own)
    for window in range(len(totals)):
        own.centre[window] += own.shift[window]
    _moments(term, plane, row, totals, own)


@jit
def _moments(term: Term, plane: Plane, row: int, totals: Array, own: Spreads) -> None:
    columns, first, second = plane.columns, own.shift, own.variance
    fill(first, 0.0)
    fill(second, 0.0)
    for row_tap in range(plane.rows.window):
        source = source_of(plane.rows, row, row_tap)
        if source == CLIPPED:
            continue
        _load_row(term, plane, source, own)
        for tap in range(columns.window):
            for window in range(len(totals)):
                position = np.uint64(window * columns.stride + tap * columns.dilation)
                weight = own.weights[position]
                distance = own.values[position] - own.centre[window] if weight > 0 else 0.0
                first[window] += weight * distance
                second[window] += weight * distance * distance
    for window in range(len(totals)):
        first[window] /= totals[window]
        variance = second[window] / totals[window] - first[window] * first[window]
        second[window] = 0.0 if variance < 0 else variance


@jit
def _load_row(term: Term, plane: Plane, source: int, own: Spreads) -> None:
    values, weights = read_row(plane, source)
    for position in range(len(own.values)):
        column = plane.columns.cells[position]
        if column != CLIPPED:
            value = cell_at(values, column, plane.rules)
            missing = is_missing(value, plane.rules)
            own.values[position] = value
            own.weights[position] = 0.0 if missing else term(1.0, weights[max(column, 0)])
