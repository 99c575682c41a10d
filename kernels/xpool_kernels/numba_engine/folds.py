"""Separable reductions of one row of windows: down the rows into a line, then along it.

Each window's cells are combined in the order of its own taps, so its result is the same
wherever a block begins. Every inner loop runs along a line, where it can be vectorised.
"""

from typing import Any, NamedTuple

import numpy as np

from xpool_kernels.dtypes import Array
from xpool_kernels.numba_engine.cells import (
    Plane,
    Term,
    cell_at,
    fill,
    interior,
    is_missing,
    meets_missing,
    read_row,
    source_of,
    unit_term,
)
from xpool_kernels.numba_engine.compiler import jit
from xpool_kernels.padding import CLIPPED

# A long sum is carried up a level every so many taps, so that rounding errors stay small.
_TAPS_PER_LEVEL = 64


class Fold(NamedTuple):
    """Scratch for one fold: at each level, a line of padded columns and a line of windows."""

    columns: Array
    windows: Array
    results: Array
    """The top level of ``windows``."""
    empty: Any


def new_fold(block: Plane, empty: np.generic) -> Fold:
    def lines(taps: int, length: int) -> Array:
        levels = 1
        while _TAPS_PER_LEVEL**levels < taps:
            levels += 1
        return np.full((levels, length), empty)

    windows = lines(block.columns.window, len(block.columns.present))
    return Fold(lines(block.rows.window, len(block.columns.cells)), windows, windows[-1], empty)


@jit
def add(total: Any, term: Any) -> Any:
    return total + term


@jit
def larger(best: Any, value: Any) -> Any:
    return value if value > best else best


@jit
def smaller(best: Any, value: Any) -> Any:
    return value if value < best else best


@jit
def fold_windows(term: Term, combine: Term, plane: Plane, row: int, fold: Fold) -> None:
    """Combine the terms of each window's valid cells."""
    rows, columns = plane.rows, plane.columns
    fill(fold.columns[-1], fold.empty)
    for tap in range(rows.window):
        source = source_of(rows, row, tap)
        if source != CLIPPED:
            _fold_row(term, combine, plane, source, fold.columns[0], fold.empty)
        _carry(combine, fold.columns, tap + 1, rows.window, fold.empty)

    fill(fold.results, fold.empty)
    for tap in range(columns.window):
        line = fold.columns[-1][tap * columns.dilation :]
        _fold_line(combine, fold.windows[0], line, columns.stride)
        _carry(combine, fold.windows, tap + 1, columns.window, fold.empty)


@jit
def count_valid(plane: Plane, row: int, fold: Fold) -> None:
    if meets_missing(plane, row):
        fold_windows(unit_term, add, plane, row, fold)
        return
    counts, height, widths = fold.results, plane.rows.present[row], plane.columns.present
    for window in range(len(counts)):
        counts[window] = height * widths[window]


@jit
def mark_missing(plane: Plane, row: int, counts: Array, results: Array, missing: Any) -> None:
    """Overwrite the results of windows with too few valid cells."""
    height = 0.0 if plane.rules.skipna else plane.rows.present[row]
    widths, least = plane.columns.present, float(plane.rules.min_count)
    for window in range(len(results)):
        if (counts[window] < least) | (counts[window] < height * widths[window]):
            results[window] = missing


@jit
def _fold_row(
    term: Term, combine: Term, plane: Plane, source: int, line: Array, empty: Any
) -> None:
    columns, rules = plane.columns, plane.rules
    values, weights = read_row(plane, source)
    cells, positions = interior(columns)
    inner_values, inner_weights, inner = values[cells], weights[cells], line[positions]
    for column in range(len(inner)):
        value = inner_values[column]
        part = empty if is_missing(value, rules) else term(value, inner_weights[column])
        inner[column] = combine(inner[column], part)
    for position in columns.border:
        column = columns.cells[position]
        value = cell_at(values, column, rules)
        if not is_missing(value, rules):
            line[position] = combine(line[position], term(value, weights[max(column, 0)]))


@jit
def _fold_line(combine: Term, totals: Array, line: Array, stride: int) -> None:
    # The compiler vectorises a strided read only when it knows the stride.
    if stride == 1:
        for window in range(len(totals)):
            totals[window] = combine(totals[window], line[window])
    elif stride == 2:
        for window in range(len(totals)):
            totals[window] = combine(totals[window], line[np.uint64(2 * window)])
    else:
        for window in range(len(totals)):
            totals[window] = combine(totals[window], line[np.uint64(stride * window)])


@jit
def _carry(combine: Term, levels: Array, done: int, taps: int, empty: Any) -> None:
    period = _TAPS_PER_LEVEL
    for level in range(len(levels) - 1):
        if done % period == 0 or done == taps:
            _fold_line(combine, levels[level + 1], levels[level], 1)
            fill(levels[level], empty)
        period *= _TAPS_PER_LEVEL
