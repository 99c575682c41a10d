"""Handing a row of windows' gradient back to the cells that they read."""

import numpy as np

from xpool_kernels.blocks import Taps
from xpool_kernels.dtypes import Array
from xpool_kernels.numba_engine.cells import Plane, copy, fill, interior
from xpool_kernels.numba_engine.compiler import jit
from xpool_kernels.numba_engine.folds import mark_missing


@jit
def live_grad(plane: Plane, row: int, counts: Array, grad: Array, shares: Array) -> None:
    """Copy ``grad`` into ``shares``, but 0 where the result is missing."""
    copy(grad, shares)
    mark_missing(plane, row, counts, shares, 0.0)


@jit
def divide_by_weight(shares: Array, totals: Array) -> None:
    for window in range(len(shares)):
        shares[window] = shares[window] / totals[window] if totals[window] > 0 else 0.0


@jit
def spread_shares(shares: Array, columns: Taps, padded: Array) -> None:
    """Give each padded position the sum of the shares of the windows that read it."""
    fill(padded, 0.0)
    for tap in range(columns.window):
        line = padded[tap * columns.dilation :]
        if columns.stride == 1:
            for window in range(len(shares)):
                line[window] += shares[window]
        else:
            for window in range(len(shares)):
                line[np.uint64(window * columns.stride)] += shares[window]


@jit
def unpad(padded: Array, columns: Taps, line: Array) -> None:
    """Add each padded position to the cell that it copies, from left to right."""
    fill(line, 0.0)
    for position in columns.border:
        if position < columns.start and columns.cells[position] >= 0:
            line[columns.cells[position]] += padded[position]
    cells, positions = interior(columns)
    inner, inner_padded = line[cells], padded[positions]
    for column in range(len(inner)):
        inner[column] += inner_padded[column]
    for position in columns.border:
        if position >= columns.stop and columns.cells[position] >= 0:
            line[columns.cells[position]] += padded[position]
