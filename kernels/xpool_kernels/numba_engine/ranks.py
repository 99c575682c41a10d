"""median and mode, from each window's valid cells in rising order."""

from typing import Any, NamedTuple

import numpy as np

from xpool_kernels.dtypes import Array, DType
from xpool_kernels.numba_engine.cells import Plane, cell_at, is_missing, read_row, source_of
from xpool_kernels.numba_engine.compiler import jit
from xpool_kernels.numba_engine.folds import mark_missing
from xpool_kernels.padding import CLIPPED


class Ranks(NamedTuple):
    cells: Array
    """One window's worth."""
    counts: Array


def new_ranks(block: Plane, result_type: DType) -> Ranks:
    most = int(block.rows.present.max() * block.columns.present.max())
    return Ranks(np.empty(most, block.x.dtype), np.empty(len(block.columns.present)))


@jit
def rank_row(pick: Any, plane: Plane, row: int, ranks: Ranks, missing: Any, out: Array) -> None:
    for window in range(len(out)):
        cells = ranks.cells[: _gather(plane, row, window, ranks.cells)]
        ranks.counts[window] = len(cells)
        if len(cells):
            _sort(cells)
            out[window] = pick(cells)
    mark_missing(plane, row, ranks.counts, out, missing)


@jit
def middle(cells: Array) -> Any:
    low, high = np.float64(cells[(len(cells) - 1) // 2]), np.float64(cells[len(cells) // 2])
    return low if low == high else low / 2 + high / 2


@jit
def commonest(cells: Array) -> Any:
    best, most, repeats = cells[0], 0, 0
    for index in range(1, len(cells)):
        repeats = repeats + 1 if cells[index] == cells[index - 1] else 0
        if repeats > most:
            best, most = cells[index], repeats
    return best


@jit
def _gather(plane: Plane, row: int, window: int, cells: Array) -> int:
    count = 0
    for row_tap in range(plane.rows.window):
        source = source_of(plane.rows, row, row_tap)
        if source == CLIPPED:
            continue
        values = read_row(plane, source)[0]
        for tap in range(plane.columns.window):
            column = source_of(plane.columns, window, tap)
            if column != CLIPPED:
                cells[count] = cell_at(values, column, plane.rules)
                count += not is_missing(cells[count], plane.rules)
    return count


@jit
def _sort(cells: Array) -> None:
    """Shell sort: Numba's own sort allocates on every call, which dwarfs a small window."""
    gap = 1
    while gap < len(cells) // 9:
        gap = 3 * gap + 1
    while gap > 0:
        for index in range(gap, len(cells)):
            value, place = cells[index], index
            while place >= gap and cells[place - gap] > value:
                cells[place] = cells[place - gap]
                place -= gap
            cells[place] = value
        gap //= 3
