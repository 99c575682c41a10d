"""Partial results: what must be known of each window to merge it with its neighbours.

They are NumPy records, one for each window. ``valid`` counts its valid cells, ``cells`` counts all
of them where one missing cell would spoil the result, and the other fields are its statistic's
tallies. Where an average would overflow, ``scale`` says at which of ``SCALES`` it was made.

A record does not depend on where its window lies, so records merge along any axis that is put
last. Each tally is summed by the pooling's own engine.
"""

from collections.abc import Callable
from math import prod
from typing import Any, TypeAlias

import numpy as np

from xpool_kernels import scaling
from xpool_kernels.arrays import pool
from xpool_kernels.dtypes import FLOAT64, INT64, Array, DType, is_integer, sum_type
from xpool_kernels.pooling import Pooling
from xpool_kernels.scaling import SCALES, Scale
from xpool_kernels.stopping import STEP_CELLS, Box, in_steps, part_of
from xpool_kernels.transforms import DECIBELS
from xpool_kernels.window import Geometry

Pair: TypeAlias = tuple[int, int]
Fields: TypeAlias = dict[str, Any]

_HALVINGS = np.array(SCALES)
# Up to this size a block is one step, and so its result is not copied.
_MOST_CELLS = 2**24


class Partials:
    """Makes, merges and finishes the partial results of one variable.

    Windows tile the last two axes from their first cell on, and the last ones may overhang.
    """

    def __init__(self, pooling: Pooling, source_type: DType) -> None:
        self.pooling, self.source_type = pooling, source_type
        reduction = pooling.reduction
        self._statistic = statistic = reduction.statistic
        is_wide = pooling.cell_type.char in "dD" or reduction.transform == DECIBELS
        self._may_overflow = (is_wide or pooling.weighted) and statistic.averages

        fields = {"valid": INT64} if pooling.rules.skipna else {"valid": INT64, "cells": INT64}
        if statistic.tally == "squares" or (pooling.weighted and not reduction.sums):
            fields["weight"] = FLOAT64
        tallies: dict[str | None, dict[str, DType]] = {
            "weight": {},
            "total": {"total": _total_type(pooling)},
            "squares": dict.fromkeys(("pivot", "offset", "squares"), FLOAT64),
            "best": {"best": source_type.newbyteorder("=")},
        }
        self._fields = fields | tallies[statistic.tally]
        scale = [("scale", np.dtype("uint8"))] if self._may_overflow else []
        self.dtype = np.dtype([*self._fields.items(), *scale], align=True)

    def partial(self, x: Array, weights: Array | None, window: Pair) -> Array:
        """The records of windows of cells."""

        def step(box: Box) -> Array:
            return self._partial(x[box], None if weights is None else part_of(weights, box), window)

        return _by_windows(step, x.shape, window)

    def merge(self, records: Array, window: Pair) -> Array:
        """The records of windows of records."""

        def step(box: Box) -> Array:
            def at(scale: Scale) -> Array:
                return self._of_records(self._rescaled(records[box], scale), window)

            return self._try_scales(at(SCALES[0]), at)

        return _by_windows(step, records.shape, window)

    def finish(self, records: Array) -> Array:
        pooling, values = self.pooling, self._values(records)
        if self._may_overflow and records["scale"].any():
            halvings = _HALVINGS[records["scale"], 1]
            values = scaling.unscaled(values, halvings, pooling.reduction.degree)
        values = pooling.transformed_back(values)
        cells = None if pooling.rules.skipna else records["cells"]
        return pooling.as_result(values, ~pooling.rules.has_result(records["valid"], cells))

    def _partial(self, x: Array, weights: Array | None, window: Pair) -> Array:
        nodata, is_valid = self.pooling.nodata, self.pooling.rules.is_valid
        if transform := self.pooling.reduction.transform:
            x, nodata = np.where(is_valid(x), transform.apply(x), np.nan), None

        def at(scale: Scale) -> Array:
            cells = x if nodata is None else np.where(is_valid(x), x, np.nan)
            own = None if weights is None else scaling.scaled_weights(weights, -scale.weights)
            cells = scaling.times_power_of_two(cells, -scale.values)
            return self._of_cells(cells, own, window, None)

        records = self._of_cells(x, weights, window, nodata)
        can_mend = self._overflowed(records).any() and scaling.can_overflow(x, weights, nodata)
        return self._try_scales(records, at) if can_mend else records

    def _of_cells(self, x: Array, weights: Array | None, window: Pair, nodata: Any) -> Array:
        rules, tally = self.pooling.rules, self._statistic.tally
        axes = Geometry(window=window, ceil_mode=True).axes(x.shape)
        cells = np.outer(*(axis.cells_present(np.arange(axis.count)) for axis in axes))
        valid = self._pool(x, "count", window, nodata=nodata) if rules.masked else cells
        fields = {"cells": cells, "valid": np.broadcast_to(valid, x.shape[:-2] + cells.shape)}
        weighted = {"nodata": nodata, "weights": weights}
        if tally == "squares":
            counts = x == x if nodata is None else rules.is_valid(x)
            weight = counts if weights is None else np.where(counts, weights, 0)
            fields |= self._spread(weight.astype(FLOAT64), x, 0, None, window)
        elif "weight" in self._fields:
            fields["weight"] = self._pool(x, "count", window, dtype=FLOAT64, **weighted)
        if tally == "best":
            fields["best"] = self._pool(x, self._statistic.name, window, nodata=nodata)
        elif tally == "total" and is_integer(self.dtype["total"]):
            # With a nodata, the kernels would move a total that happens to equal it.
            fields["total"] = self._add(np.where(rules.is_valid(x), x, x.dtype.type(0)), window)
        elif tally == "total":
            if self._statistic.degree == 2:
                with np.errstate(over="ignore"):
                    x = x if nodata is None else np.where(rules.is_valid(x), x, np.nan)
                    x, weighted["nodata"] = np.square(x, dtype=FLOAT64), None
            total = self._pool(x, "sum", window, dtype=self.dtype["total"], **weighted)
            fields["total"] = np.where(valid > 0, total, 0)
        return self._records(fields)

    def _of_records(self, parts: Array, window: Pair) -> Array:
        fields: Fields = {}
        if self._statistic.tally == "squares":
            means = parts["pivot"], parts["offset"]
            fields = self._spread(parts["weight"], *means, parts["squares"], window)
        elif self._statistic.tally == "best":
            name, nodata = self._statistic.name, self.pooling.nodata
            fields["best"] = self._pool(parts["best"], name, window, nodata=nodata)
        sums = {name: self._add(parts[name], window) for name in self._fields if name not in fields}
        return self._records(fields | sums)

    def _spread(
        self, weights: Array, pivots: Array, offsets: Any, squares: Array | None, window: Pair
    ) -> Fields:
        """A mean is ``pivot + offset``, and the pivot is one of the cells. So a large mean costs
        no precision, and equal cells have no spread at all."""
        counts = weights > 0
        means = np.where(counts, pivots, np.float64(np.nan))
        pivot, weight = self._pool(means, "max", window), self._add(weights, window)
        with np.errstate(all="ignore"):
            means -= _at_each_cell(pivot, window, means.shape)
            means += offsets
            means[~counts] = 0
            # The kernels refuse an infinite weight, and its window is tried again anyway.
            shares = np.nan_to_num(weights) if np.isinf(weight).any() else weights
            offset, variance = (
                self._pool(means, name, window, weights=shares, skipna=False)
                for name in ("mean", "var")
            )
            within = 0 if squares is None else self._add(squares, window)
            squares = np.where(weight > 0, within + variance * weight, 0)
        return {"weight": weight, "pivot": pivot, "offset": offset, "squares": squares}

    @np.errstate(all="ignore")
    def _values(self, records: Array) -> Array:
        finish, weight = self.pooling.reduction.finish, self._weight(records)
        tally = weight if self.pooling.reduction.counts else records[str(self._statistic.tally)]
        if tally.dtype.kind != "c":
            return np.asarray(finish(tally, weight))
        # Part by part, so that an infinite real part leaves the imaginary one alone.
        values = np.empty_like(tally)
        values.real, values.imag = finish(tally.real, weight), finish(tally.imag, weight)
        return values

    def _overflowed(self, records: Array) -> Array:
        if not self._may_overflow:
            return np.zeros((), bool)
        weight, values = self._weight(records), self._values(records)
        return np.asarray(~np.isfinite(weight) | (~np.isfinite(values) & (weight != 0)))

    def _try_scales(self, records: Array, at: Callable[[Scale], Array]) -> Array:
        """Give each record the first scale at which it is finite. Infinite cells have none."""
        left = self._overflowed(records)
        for number, scale in enumerate(SCALES[1:], 1):
            if left.any() and (self.pooling.weighted or not scale.weights):
                scaled = at(scale)
                scaled["scale"] = number
                found = left & ~self._overflowed(scaled)
                records[found] = scaled[found]
                left &= ~found
        return records

    def _rescaled(self, records: Array, scale: Scale) -> Array:
        if not self._may_overflow or not (any(scale) or records["scale"].any()):
            return records
        weights, values = np.moveaxis(_HALVINGS[records["scale"]] - scale, -1, 0)
        records = records.copy()
        for name in self._fields:
            if name == "weight":
                records[name] = scaling.scaled_weights(records[name], weights)
            elif name == self._statistic.tally:
                exponent = weights + self._statistic.degree * values
                records[name] = scaling.times_power_of_two(records[name], exponent)
            elif name in ("pivot", "offset"):
                records[name] = scaling.times_power_of_two(records[name], values)
        return records

    def _weight(self, records: Array) -> Array:
        return records["weight" if "weight" in self._fields else "valid"]

    def _add(self, values: Array, window: Pair) -> Array:
        """NaN stands for infinities of both signs here, and must not be skipped."""
        return self._pool(values, "sum", window, skipna=False)

    def _pool(self, x: Array, reduction: Any, window: Pair, **options: Any) -> Array:
        options["engine"] = self.pooling.engine
        return pool(x, reduction, window=window, ceil_mode=True, **options)

    def _records(self, fields: Fields) -> Array:
        records = np.zeros(fields["valid"].shape, self.dtype)
        for name in self._fields:
            records[name] = fields[name]
        return records


def _total_type(pooling: Pooling) -> DType:
    if pooling.reduction.transform:
        return pooling.reduction.transform.dtype
    whole = is_integer(pooling.cell_type) and is_integer(pooling.result_type)
    if whole and pooling.reduction.sums and not pooling.weighted:
        return sum_type(pooling.cell_type)
    return np.result_type(pooling.cell_type, FLOAT64)


def _by_windows(compute: Callable[[Box], Array], shape: tuple[int, ...], window: Pair) -> Array:
    """``compute`` gets boxes of whole windows, small enough that a stop is soon obeyed."""
    sides = [*[1] * (len(shape) - len(window)), *window]

    def of_windows(box: Box) -> Array:
        pairs = zip(box, sides, strict=True)
        return compute(tuple(slice(part.start * side, part.stop * side) for part, side in pairs))

    counts = [-(-size // side) for size, side in zip(shape, sides, strict=True)]
    step = STEP_CELLS // prod(window) if prod(shape) > _MOST_CELLS else _MOST_CELLS
    return in_steps(of_windows, counts, step)


def _at_each_cell(values: Array, window: Pair, shape: tuple[int, ...]) -> Array:
    """Each window's value, at each of its cells."""
    rows, columns = (np.arange(size) // side for size, side in zip(shape[-2:], window, strict=True))
    return values.take(columns, -1).take(rows, -2)
