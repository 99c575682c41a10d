"""The forward pass of each reduction, over one band."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import numpy as np

from xpool_kernels import reductions
from xpool_kernels.dtypes import FLOAT64, Array, DType, infinities, is_integer, to_integer
from xpool_kernels.numpy_engine.bands import Band, bands, times
from xpool_kernels.reductions import Reduction, Statistic
from xpool_kernels.slab import Slab
from xpool_kernels.sorting import between
from xpool_kernels.stopping import STEP_CELLS, in_steps


def forward(reduction: Reduction, slab: Slab, out: Array) -> bool:
    statistic = _statistic(reduction, slab)
    missing = 0 if reduction.counts else slab.rules.missing(out.dtype)
    scratch = 1 if reduction.merges else slab.rows.window * slab.columns.window
    rounds = reduction.is_average and is_integer(out.dtype)
    with noting_overflows() as overflows:
        for band in bands(slab, scratch):
            target = out[band.index]
            if not band.row_taps:
                target[...] = missing
                continue
            values = statistic(band, FLOAT64 if rounds else out.dtype)
            values = np.sqrt(values) if reduction.root else values
            target[...] = _rounded(values, band, out.dtype) if rounds else values
            if not reduction.counts and not band.has_result.all():
                np.copyto(target, missing, where=~band.has_result)
    return bool(overflows)


def _statistic(reduction: Reduction, slab: Slab) -> Callable[[Band, DType], Array]:
    if reduction.statistic == reductions.PERCENTILE:
        return partial(_ranked, partial(_percentile, reduction.percent))
    is_voted = slab.has_shares and reduction.statistic == reductions.MODE
    return _heaviest if is_voted else _STATISTICS[reduction.statistic]


@contextmanager
def noting_overflows() -> Iterator[list[str]]:
    overflows: list[str] = []
    with np.errstate(all="ignore", over="call", call=lambda kind, _: overflows.append(kind)):
        yield overflows


def _rounded(values: Array, band: Band, dtype: DType) -> Array:
    nodata = band.rules.nodata if band.rules.has_nodata else None
    return to_integer(np.where(band.has_result, values, 0), None, dtype, nodata)


def _sum(band: Band, dtype: DType, *, squares: bool = False) -> Array:
    terms, padding = band.values, band.rules.padding_value
    if squares:
        terms, padding = np.square(terms, dtype=FLOAT64), np.square(padding, dtype=FLOAT64)
    if band.weights is not None:
        terms = np.where(band.weights > 0, np.multiply(terms, band.weights, dtype=FLOAT64), 0)
    exact = dtype if is_integer(dtype) else FLOAT64
    return band.fold(np.add, terms, padding, 0, exact, weighted=True)


def _mean(band: Band, dtype: DType) -> Array:
    return np.asarray(_sum(band, dtype) / band.total_weight)


def mean_square(band: Band, dtype: DType) -> Array:
    return np.asarray(_sum(band, dtype, squares=True) / band.total_weight)


def extreme(band: Band, dtype: DType, *, largest: bool) -> Array:
    ufunc, empty = (np.maximum if largest else np.minimum), infinities(dtype)[not largest]
    # Which of 0.0 and -0.0 wins depends on a cell's place in a SIMD register; this hides it.
    return band.fold(ufunc, band.values, band.rules.padding_value, empty, dtype) + 0


class Spread(NamedTuple):
    """The windows' variances, and what their gradient needs.

    A window's mean is ``centre + shift``, which one float could not hold as precisely.
    """

    values: Array
    weights: Array
    """Both at each padded column. A cell that does not count has weight 0."""
    centre: Array
    shift: Array
    variance: Array


def spread(band: Band) -> Spread:
    values, valid = band.padded_cells()
    values = values.astype(FLOAT64)
    weights = band.padded_weights(valid)

    def moments(centre: Array) -> tuple[Array, Array]:
        first, second = np.zeros_like(centre), np.zeros_like(centre)
        for rows, columns, share in band.each_tap():
            weight = times(weights[:, rows, columns], share)
            deviation = np.where(weight > 0, values[:, rows, columns] - centre, 0)
            first += weight * deviation
            second += weight * deviation * deviation
        return first / band.total_weight, second / band.total_weight

    # Correcting the mean first makes it exact for equal values, and so their variance 0.
    centre = _mean(band, FLOAT64)
    centre += moments(centre)[0]
    shift, square = moments(centre)
    return Spread(values, weights, centre, shift, np.maximum(square - shift * shift, 0))


def _ranked(pick: Callable[[Array, Array], Array], band: Band, dtype: DType) -> Array:
    """``pick`` gets each window's valid cells in rising order, then filler, and their number."""
    values, valid = band.padded_cells()
    values = np.where(valid, values + 0, infinities(values.dtype)[1])
    cells = _by_tap(band, values)
    *shape, taps = cells.shape
    counts = np.broadcast_to(band.counts, shape).astype(np.int64)[..., None]

    def picked(box: tuple[slice, ...]) -> Array:
        cells[box].sort()
        return pick(cells[box], counts[box])

    return in_steps(picked, shape, STEP_CELLS // taps)


def _by_tap(band: Band, padded: Array, *, weighted: bool = False) -> Array:
    """Each window's values, along a new last axis."""
    taps = band.each_tap()
    return np.stack([times(padded[:, y, x], share if weighted else 1) for y, x, share in taps], -1)


def _heaviest(band: Band, dtype: DType) -> Array:
    """The smallest of the values whose shares add up to the most, to within rounding."""
    values, valid = band.padded_cells()
    cells = _by_tap(band, np.where(valid, values + 0, infinities(values.dtype)[1]))
    order = cells.argsort(kind="stable")
    shares = np.take_along_axis(_by_tap(band, band.padded_weights(valid), weighted=True), order, -1)
    cells, totals = np.take_along_axis(cells, order, -1), shares.cumsum(-1)
    before = np.where(cells != np.roll(cells, 1, -1), totals - shares, 0)
    votes = totals - np.maximum.accumulate(before, axis=-1)
    first = (votes >= votes.max(-1, keepdims=True) * (1 - 1e-9)).argmax(-1, keepdims=True)
    return np.take_along_axis(cells, first, -1)[..., 0]


def _percentile(percent: float, cells: Array, counts: Array) -> Array:
    ranks, part = np.divmod(np.maximum(counts - 1, 0) * percent / 100, 1)
    low, high = (
        np.take_along_axis(cells, one.astype(np.int64), -1).astype(FLOAT64)
        for one in (ranks, ranks + (part > 0))
    )
    return between(low, high, part)[..., 0]


def _mode(cells: Array, counts: Array) -> Array:
    places = np.arange(cells.shape[-1])
    starts = np.zeros(cells.shape, np.int64)
    starts[..., 1:] = places[1:] * (cells[..., 1:] != cells[..., :-1])
    repeats = (places - np.maximum.accumulate(starts, axis=-1)) * (places < counts)
    return np.take_along_axis(cells, repeats.argmax(-1, keepdims=True), -1)[..., 0]


_STATISTICS: dict[Statistic, Callable[[Band, DType], Array]] = {
    reductions.COUNT: lambda band, _: band.total_weight,
    reductions.SUM: _sum,
    reductions.MEAN: _mean,
    reductions.VARIANCE: lambda band, _: spread(band).variance,
    reductions.MEAN_SQUARE: mean_square,
    reductions.MAX: partial(extreme, largest=True),
    reductions.MIN: partial(extreme, largest=False),
    reductions.MODE: partial(_ranked, _mode),
}
