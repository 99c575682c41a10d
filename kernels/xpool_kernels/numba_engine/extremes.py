"""max and min, and their gradient."""

from typing import Any, NamedTuple

import numpy as np

from xpool_kernels.blocks import Taps
from xpool_kernels.dtypes import Array, DType, infinities
from xpool_kernels.numba_engine.cells import (
    Plane,
    Term,
    cell_at,
    copy,
    fill,
    interior,
    is_missing,
    read_row,
    source_of,
    value_term,
)
from xpool_kernels.numba_engine.compiler import jit
from xpool_kernels.numba_engine.folds import Fold, count_valid, fold_windows, mark_missing, new_fold
from xpool_kernels.numba_engine.shares import live_grad
from xpool_kernels.padding import CLIPPED

_NO_TAP = np.int32(2**31 - 1)


class Extremes(NamedTuple):
    best: Fold
    counts: Fold
    shares: Array
    column_winners: Array
    """For each padded column, the row tap of its first extreme."""
    row_taps: Array
    column_taps: Array
    """For each window, the taps of its winner."""


def new_extremes(block: Plane, result_type: DType, *, largest: bool) -> Extremes:
    windows = len(block.columns.present)
    return Extremes(
        best=new_fold(block, infinities(block.x.dtype)[not largest]),
        counts=new_fold(block, np.float64(0)),
        shares=np.empty(windows),
        column_winners=np.empty(len(block.columns.cells), np.int32),
        row_taps=np.empty(windows, np.int32),
        column_taps=np.empty(windows, np.int32),
    )


@jit
def extreme_row(
    better: Term, plane: Plane, row: int, scratch: Extremes, missing: Any, out: Array
) -> None:
    fold_windows(value_term, better, plane, row, scratch.best)
    count_valid(plane, row, scratch.counts)
    copy(scratch.best.results, out)
    mark_missing(plane, row, scratch.counts.results, out, missing)


@jit
def extreme_gradient(
    better: Term, plane: Plane, row: int, scratch: Extremes, grad: Array, out: Array
) -> None:
    fold_windows(value_term, better, plane, row, scratch.best)
    count_valid(plane, row, scratch.counts)
    live_grad(plane, row, scratch.counts.results, grad, scratch.shares)
    _find_column_winners(plane, row, scratch.best.columns[-1], scratch.column_winners)
    _find_winners(plane.columns, scratch.best.results, scratch)
    for window in range(len(grad)):
        if scratch.row_taps[window] != _NO_TAP:
            source = source_of(plane.rows, row, scratch.row_taps[window])
            column = source_of(plane.columns, window, scratch.column_taps[window])
            if source >= 0 and column >= 0:
                out[source, column] += scratch.shares[window]


@jit
def _find_column_winners(plane: Plane, row: int, best: Array, winners: Array) -> None:
    columns, rules = plane.columns, plane.rules
    cells, positions = interior(columns)
    inner, inner_best = winners[positions], best[positions]
    fill(winners, _NO_TAP)
    for tap in range(plane.rows.window - 1, -1, -1):
        source = source_of(plane.rows, row, tap)
        if source == CLIPPED:
            continue
        values = read_row(plane, source)[0]
        inner_values = values[cells]
        for column in range(len(inner)):
            value = inner_values[column]
            wins = (value == inner_best[column]) & (not is_missing(value, rules))
            inner[column] = np.int32(tap) if wins else inner[column]
        for position in columns.border:
            value = cell_at(values, columns.cells[position], rules)
            if value == best[position] and not is_missing(value, rules):
                winners[position] = tap


@jit
def _find_winners(columns: Taps, best: Array, scratch: Extremes) -> None:
    """Of the columns that hold a window's extreme, the one that has it highest up comes first."""
    row_taps, column_taps = scratch.row_taps, scratch.column_taps
    fill(row_taps, _NO_TAP)
    for tap in range(columns.window):
        values = scratch.best.columns[-1][tap * columns.dilation :]
        winners = scratch.column_winners[tap * columns.dilation :]
        if columns.stride == 2:
            for window in range(len(best)):
                _contest(
                    values, winners, np.uint64(2 * window), tap, best, window, row_taps, column_taps
                )
        else:
            for window in range(len(best)):
                position = np.uint64(columns.stride * window)
                _contest(values, winners, position, tap, best, window, row_taps, column_taps)


@jit
def _contest(
    values: Array,
    winners: Array,
    position: Any,
    tap: int,
    best: Array,
    window: int,
    row_taps: Array,
    column_taps: Array,
) -> None:
    # Arithmetic instead of a branch, which random data would mispredict half of the time.
    row_tap = winners[position] | (_NO_TAP * (values[position] != best[window]))
    column_taps[window] += (tap - column_taps[window]) * (row_tap < row_taps[window])
    row_taps[window] = min(row_tap, row_taps[window])
