"""The backward pass of each reduction, over one band.

A cell must receive its shares in one order however the rows are cut into blocks and bands:
that of the windows. Within a band, going through the row taps in reverse gives that order.
"""

from collections.abc import Callable

import numpy as np

from xpool_kernels import reductions
from xpool_kernels.blocks import Taps
from xpool_kernels.dtypes import FLOAT64, Array
from xpool_kernels.numpy_engine.bands import Band, RowTap, bands, times
from xpool_kernels.numpy_engine.results import extreme, mean_square, noting_overflows, spread
from xpool_kernels.reductions import Reduction, Statistic
from xpool_kernels.slab import Slab
from xpool_kernels.stopping import until_stopped


def backward(reduction: Reduction, slab: Slab, grad: Array, out: Array) -> bool:
    gradient = _GRADIENTS[reduction.statistic]
    out[...] = 0
    with noting_overflows() as overflows:
        for band in bands(slab):
            if band.row_taps:
                live = np.where(band.has_result, grad[band.index], 0)
                gradient(reduction, band, live, out[band.index[0]])
    return bool(overflows)


def winners(reduction: Reduction, slab: Slab, out: Array) -> None:
    out[...] = -1
    for band in bands(slab):
        if band.row_taps:
            found = _winners(reduction, band, slab.x.shape[2])
            out[band.index] = np.where(band.has_result, found, -1)


def _of_total(reduction: Reduction, band: Band, grad: Array, out: Array) -> None:
    shares = _per_weight(band, grad) if reduction.statistic.averages else grad
    if squares := reduction.statistic == reductions.MEAN_SQUARE:
        shares = _slope(reduction, shares, mean_square(band, FLOAT64))

    def line_of(tap: RowTap) -> Array:
        padded = np.zeros((*grad.shape[:-1], len(band.columns.cells)))
        for columns, share in until_stopped(band.columns_in(tap)):
            padded[..., columns] += times(shares, share)
        if band.columns.shares is not None:
            padded *= band.columns.shares
        return _unpad(padded, band.columns, out.shape[-1])

    of_every_row = line_of(band.row_taps[0]) if band.footprint is None else None
    for tap in until_stopped(reversed(band.row_taps)):
        if tap.source is None:
            continue
        line = line_of(tap) if of_every_row is None else of_every_row
        share = np.where(line != 0, line * band.values[:, tap.rows], 0) if squares else line
        if band.weights is not None:
            weights = band.weights[:, tap.rows]
            share = np.where(weights > 0, share * weights, 0)
        out[:, tap.source] += (
            share if band.valid is None else np.where(band.valid[:, tap.rows], share, 0)
        )


def _to_winners(reduction: Reduction, band: Band, grad: Array, out: Array) -> None:
    cells = _winners(reduction, band, out.shape[2])
    in_planes = cells + np.arange(len(out))[:, None, None] * out[0].size
    np.add.at(out.reshape(-1), in_planes[cells >= 0], grad[cells >= 0])


def _winners(reduction: Reduction, band: Band, width: int) -> Array:
    """Each one's number in its plane, or -1."""
    best = extreme(band, band.values.dtype, largest=reduction.statistic == reductions.MAX)
    values, valid = band.padded_cells()
    taps = band.columns
    winning_row = np.full(best.shape, -1)
    winning_column = np.full(best.shape, -1)
    for tap in reversed(band.row_taps):
        rows = -1 if tap.source is None else np.r_[tap.source][:, None]
        for columns, _ in until_stopped(reversed(band.columns_in(tap))):
            wins = (values[:, tap.rows, columns] == best) & valid[:, tap.rows, columns]
            np.copyto(winning_row, rows, where=wins)
            np.copyto(winning_column, taps.cells[columns], where=wins)
    inside = (winning_row >= 0) & (winning_column >= 0)
    return np.where(inside, winning_row * width + winning_column, -1)


def _of_spread(reduction: Reduction, band: Band, grad: Array, out: Array) -> None:
    values, weights, centre, shift, variance = spread(band)
    shares = _per_weight(band, grad)
    slope = _slope(reduction, shares, variance)
    for tap in reversed(band.row_taps):
        if tap.source is None:
            continue
        padded = np.zeros((*grad.shape[:-1], len(band.columns.cells)))
        for columns, part in until_stopped(band.columns_in(tap)):
            weight = times(weights[:, tap.rows, columns], part)
            share = slope * weight * (values[:, tap.rows, columns] - centre - shift)
            padded[..., columns] += np.where((weight > 0) & (shares != 0), share, 0)
        out[:, tap.source] += _unpad(padded, band.columns, out.shape[-1])


def _slope(reduction: Reduction, shares: Array, squares: Array) -> Array:
    """How fast a cell's share grows with the cell, given each window's mean of squares."""
    if not reduction.root:
        return 2 * shares
    return np.where((squares == 0) | (shares == 0), 0, shares / np.sqrt(squares))


def _per_weight(band: Band, grad: Array) -> Array:
    return np.where(band.total_weight > 0, grad / band.total_weight, 0)


def _unpad(padded: Array, taps: Taps, width: int) -> Array:
    """Add each padded position to the cell that it copies, from left to right."""
    line = np.zeros((*padded.shape[:-1], width), FLOAT64)
    copies = taps.border[taps.cells[taps.border] >= 0]
    for position in copies[copies < taps.start]:
        line[..., taps.cells[position]] += padded[..., position]
    interior = padded[..., taps.start : taps.stop]
    line[..., taps.first : taps.first + interior.shape[-1]] += interior
    for position in copies[copies >= taps.stop]:
        line[..., taps.cells[position]] += padded[..., position]
    return line


_GRADIENTS: dict[Statistic, Callable[[Reduction, Band, Array, Array], None]] = {
    reductions.SUM: _of_total,
    reductions.MEAN: _of_total,
    reductions.MEAN_SQUARE: _of_total,
    reductions.VARIANCE: _of_spread,
    reductions.MAX: _to_winners,
    reductions.MIN: _to_winners,
}
