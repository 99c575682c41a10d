"""Partial results: what must be known of each window to merge it with its neighbours.

They are NumPy records, one for each window. ``valid`` counts its valid cells, ``cells`` counts all
of them where one missing cell would spoil the result, and the other fields are its statistic's
tallies. Where an average would overflow, ``scale`` says at which of ``SCALES`` it was made.
For the gradient of an extreme, a field such as ``best_place`` numbers the first cell that has it.

Each tally is summed by the pooling's own engine.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from math import prod
from typing import Any, TypeAlias

import numpy as np

from xpool_kernels import scaling
from xpool_kernels.blocks import Cut, part_of_block, windows_of
from xpool_kernels.dtypes import (
    FLOAT64,
    INT64,
    Array,
    DType,
    as_cell,
    distance,
    infinities,
    is_integer,
    sum_type,
)
from xpool_kernels.pooling import Options, Pooling
from xpool_kernels.run import pool_block
from xpool_kernels.scaling import SCALES, Scale
from xpool_kernels.stopping import STEP_CELLS, Box, in_steps, part_of
from xpool_kernels.transforms import DECIBELS
from xpool_kernels.window import as_indices

Cuts: TypeAlias = Sequence[Cut]
Fields: TypeAlias = dict[str, Any]

HALVINGS = np.array(SCALES)
_NOWHERE = np.iinfo(INT64).max
# Up to this size a block is one step, and so its result is not copied.
MOST_CELLS = 2**24


class Partials:
    """Makes, merges and finishes the partial results of one variable.

    The cuts are forward ones of the last axes. Their windows tile, except that those of cells need
    not if each tally is a plain sum or extreme.
    """

    def __init__(self, pooling: Pooling, source_type: DType, *, backward: bool = False) -> None:
        self.pooling, self.source_type = pooling, source_type
        reduction = pooling.reduction
        self._statistic = statistic = reduction.statistic
        is_wide = pooling.cell_type.char in "dD" or reduction.transform == DECIBELS
        # Without skipna, a linear gradient takes every cell for valid.
        self._ignores_cells = backward and reduction.is_linear and not pooling.rules.masked
        self._may_overflow = (is_wide or pooling.has_weights) and statistic.averages

        fields = {"valid": INT64} if pooling.rules.skipna else {"valid": INT64, "cells": INT64}
        if statistic.tally == "squares" or (pooling.weighted and not reduction.sums):
            fields["weight"] = FLOAT64
        by_tally: dict[str | None, dict[str, str]] = {
            "best": {"best": statistic.name},
            "extremes": {"best": "max", "least": "min"},
        }
        self._extremes = by_tally.get(statistic.tally, {})
        tallies: dict[str | None, dict[str, DType]] = {
            "weight": {},
            "total": {"total": _total_type(pooling)},
            "squares": dict.fromkeys(("pivot", "offset", "squares"), FLOAT64),
            **dict.fromkeys(by_tally, dict.fromkeys(self._extremes, source_type.newbyteorder("="))),
        }
        fields |= {f"{name}_place": INT64 for name in self._extremes if backward}
        self._fields = fields | tallies[statistic.tally]
        scale = [("scale", np.dtype("uint8"))] if self._may_overflow else []
        self.dtype = np.dtype([*self._fields.items(), *scale], align=True)

    @property
    def copies_cells(self) -> bool:
        """False if the engines alone make the partial results, from cells where they lie."""
        pooling, statistic = self.pooling, self._statistic
        is_exact = statistic.tally == "total" and is_integer(self.dtype["total"])
        is_changed = (
            pooling.reduction.transform is not None
            or statistic.degree > 1
            or is_exact
            or self._ignores_cells
        )
        is_converted = self.source_type != pooling.cell_type or self.source_type.kind == "c"
        return (
            is_changed
            or is_converted
            or self._may_overflow
            or pooling.has_weights
            or "best_place" in self._fields
        )

    def partial(self, x: Array, weights: Array | None, cuts: Cuts) -> Array:
        """The records of windows of cells."""
        if x.flags.c_contiguous and not self.copies_cells:
            return self._partial(x, weights, cuts)

        def step(box: Box, cuts: Cuts) -> Array:
            return self._partial(x[box], None if weights is None else part_of(weights, box), cuts)

        return _by_windows(step, x.shape, cuts)

    def merge(self, records: Array, cuts: Cuts) -> Array:
        """The records of windows of records."""

        def step(box: Box, cuts: Cuts) -> Array:
            def at(scale: Scale) -> Array:
                return self._of_records(self._rescaled(records[box], scale), cuts)

            return self._try_scales(at(SCALES[0]), at)

        return _by_windows(step, records.shape, cuts)

    def finish(self, records: Array) -> Array:
        values = self.pooling.transformed_back(self.statistic(records))
        return self.pooling.as_result(values, ~self.has_result(records))

    def statistic(self, records: Array) -> Array:
        """The result before it is transformed back, rounded or marked as missing."""
        values = self._values(records)
        if self._may_overflow and records["scale"].any():
            halvings = HALVINGS[records["scale"], 1]
            return scaling.unscaled(values, halvings, self.pooling.reduction.degree)
        return values

    def has_result(self, records: Array) -> Array:
        rules = self.pooling.rules
        return rules.has_result(records["valid"], None if rules.skipna else records["cells"])

    def places(self, block: Sequence[range]) -> Array:
        """Each cell's number in the whole of the pooled axes."""
        shape = [axis.size for axis in self.pooling.axes]
        return np.asarray(np.ravel_multi_index(np.ix_(*map(as_indices, block)), shape))

    def weight(self, records: Array) -> Array:
        return records["weight" if "weight" in self._fields else "valid"]

    def _partial(self, x: Array, weights: Array | None, cuts: Cuts) -> Array:
        nodata, is_valid = self.pooling.nodata, self.pooling.rules.is_valid
        if self._ignores_cells:
            x, nodata = np.zeros(x.shape, x.dtype), None
        if transform := self.pooling.reduction.transform:
            x, nodata = np.where(is_valid(x), transform.apply(x), np.nan), None

        def at(scale: Scale) -> Array:
            cells = x if nodata is None else np.where(is_valid(x), x, np.nan)
            own = None if weights is None else scaling.scaled_weights(weights, -scale.weights)
            cells = scaling.times_power_of_two(cells, -scale.values)
            return self._of_cells(cells, own, cuts, None)

        records = self._of_cells(x, weights, cuts, nodata)
        can_mend = self._overflowed(records).any() and scaling.can_overflow(x, weights, nodata)
        return self._try_scales(records, at) if can_mend else records

    def _of_cells(self, x: Array, weights: Array | None, cuts: Cuts, nodata: Any) -> Array:
        rules, tally = self.pooling.rules, self._statistic.tally
        present = (cut.axis.cells_present(as_indices(*cut.windows)) for cut in cuts)
        cells = reduce(np.multiply.outer, present)
        valid = self._pool(x, "count", cuts, nodata=nodata, shares=False) if rules.masked else cells
        fields = {
            "cells": cells,
            "valid": np.broadcast_to(valid, x.shape[: -len(cuts)] + cells.shape),
        }
        weighted = {"nodata": nodata, "weights": weights}
        if tally == "squares":
            counts = x == x if nodata is None else rules.is_valid(x)
            weight = counts if weights is None else np.where(counts, weights, 0)
            fields |= self._spread(weight.astype(FLOAT64), x, 0, None, cuts)
        elif "weight" in self._fields:
            fields["weight"] = self._pool(x, "count", cuts, dtype=FLOAT64, **weighted)
        block = [cut.sources[0] for cut in cuts]
        for name in self._extremes:
            fields |= self._extreme(name, x, lambda _: self.places(block), cuts)
        if tally == "total" and is_integer(self.dtype["total"]):
            # With a nodata, the kernels would move a total that happens to equal it.
            terms = np.where(rules.is_valid(x), x, x.dtype.type(0))
            # An empty part needs a marker, and no sum that fits is the type's lowest value.
            has_gaps = not all(cut.axis.fewest_cells for cut in cuts)
            marked = {"nodata": -(2**63), "dtype": INT64} if has_gaps else {}
            total = self._pool(terms, "sum", cuts, **marked)
            fields["total"] = np.where(cells > 0, total, 0)
        elif tally == "total":
            if self._statistic.degree == 2:
                with np.errstate(over="ignore"):
                    x = x if nodata is None else np.where(rules.is_valid(x), x, np.nan)
                    x, weighted["nodata"] = np.square(x, dtype=FLOAT64), None
            total = self._pool(x, "sum", cuts, dtype=self.dtype["total"], **weighted)
            fields["total"] = np.where(valid > 0, total, 0)
        return self._records(fields)

    def _of_records(self, parts: Array, cuts: Cuts) -> Array:
        fields: Fields = {}
        if self._statistic.tally == "squares":
            means = parts["pivot"], parts["offset"]
            fields = self._spread(parts["weight"], *means, parts["squares"], cuts)
        for name in self._extremes:
            fields |= self._extreme(name, parts[name], parts.__getitem__, cuts)
        sums = {name: self._add(parts[name], cuts) for name in self._fields if name not in fields}
        return self._records(fields | sums)

    def _extreme(
        self, field: str, values: Array, places: Callable[[str], Array], cuts: Cuts
    ) -> Fields:
        name, nodata = self._extremes[field], self.pooling.nodata
        has_gaps = not all(cut.axis.fewest_cells for cut in cuts)
        if has_gaps and is_integer(values.dtype) and as_cell(nodata, values.dtype) is None:
            # An empty part needs a value that never wins.
            nodata = infinities(values.dtype.newbyteorder("="))[name == "min"]
        best = self._pool(values, name, cuts, nodata=nodata)
        if (place := f"{field}_place") not in self._fields:
            return {field: best}
        candidates = np.where(values == _at_each_cell(best, cuts), places(place), _NOWHERE)
        return {field: best, place: self._pool(candidates, "min", cuts, nodata=_NOWHERE)}

    def _spread(
        self, weights: Array, pivots: Array, offsets: Any, squares: Array | None, cuts: Cuts
    ) -> Fields:
        """A mean is ``pivot + offset``, and the pivot is one of the cells. So a large mean costs
        no precision, and equal cells have no spread at all."""
        counts = weights > 0
        means = np.where(counts, pivots, np.float64(np.nan))
        # The sum of an empty window is NaN.
        pivot, weight = self._pool(means, "max", cuts), np.fmax(self._add(weights, cuts), 0)
        with np.errstate(all="ignore"):
            means -= _at_each_cell(pivot, cuts)
            means += offsets
            means[~counts] = 0
            # The kernels refuse an infinite weight, and its window is tried again anyway.
            shares = np.nan_to_num(weights) if np.isinf(weight).any() else weights
            offset, variance = (
                self._pool(means, name, cuts, weights=shares, skipna=False)
                for name in ("mean", "var")
            )
            within = 0 if squares is None else self._add(squares, cuts)
            squares = np.where(weight > 0, within + variance * weight, 0)
        return {"weight": weight, "pivot": pivot, "offset": offset, "squares": squares}

    @np.errstate(all="ignore")
    def _values(self, records: Array) -> Array:
        if "least" in self._fields:
            return distance(records["least"], records["best"])
        finish, weight = self.pooling.reduction.finish, self.weight(records)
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
        weight, values = self.weight(records), self._values(records)
        return np.asarray(~np.isfinite(weight) | (~np.isfinite(values) & (weight != 0)))

    def _try_scales(self, records: Array, at: Callable[[Scale], Array]) -> Array:
        """Give each record the first scale at which it is finite. Infinite cells have none."""
        left = self._overflowed(records)
        for number, scale in enumerate(SCALES[1:], 1):
            if left.any() and (self.pooling.has_weights or not scale.weights):
                scaled = at(scale)
                scaled["scale"] = number
                found = left & ~self._overflowed(scaled)
                records[found] = scaled[found]
                left &= ~found
        return records

    def _rescaled(self, records: Array, scale: Scale) -> Array:
        if not self._may_overflow or not (any(scale) or records["scale"].any()):
            return records
        weights, values = np.moveaxis(HALVINGS[records["scale"]] - scale, -1, 0)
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

    def _add(self, values: Array, cuts: Cuts) -> Array:
        """NaN stands for infinities of both signs here, and must not be skipped."""
        return self._pool(values, "sum", cuts, skipna=False)

    def _pool(self, x: Array, reduction: Any, cuts: Cuts, **options: Any) -> Array:
        weights, axes = options.pop("weights", None), [cut.axis for cut in cuts]
        takes_shares = options.pop("shares", True)
        asked = Options(engine=self.pooling.engine, **options)
        pooling = asked.bind(
            reduction, axes, x.dtype, weighted=weights is not None, takes_shares=takes_shares
        )
        out = np.empty(_result_shape(x.shape, cuts), pooling.result_type)
        pool_block(pooling, x, weights, cuts, out)
        return out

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


def _result_shape(shape: tuple[int, ...], cuts: Cuts) -> tuple[int, ...]:
    return (*shape[: -len(cuts)], *(len(cut.windows[0]) for cut in cuts))


def _by_windows(compute: Callable[[Box, Cuts], Array], shape: tuple[int, ...], cuts: Cuts) -> Array:
    """``compute`` gets boxes of whole windows, which keep copies small and a stop near."""

    counts = _result_shape(shape, cuts)
    if prod(shape) <= MOST_CELLS:
        return compute(tuple(slice(0, size) for size in shape), cuts)
    step = STEP_CELLS // prod(cut.axis.window for cut in cuts)
    return in_steps(lambda box: compute(*part_of_block(cuts, box)), counts, step)


def _at_each_cell(values: Array, cuts: Cuts) -> Array:
    """Each window's value, at each of its cells."""
    for axis, cut in enumerate(reversed(cuts), 1):
        windows = windows_of(cut.axis, as_indices(*cut.sources)) - cut.windows[0].start
        values = values.take(windows, -axis, mode="clip")
    return values
