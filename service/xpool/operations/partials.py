"""Partial results: what must be known of each window to merge it with its neighbours.

They are records. ``valid`` counts a window's valid cells, ``cells`` counts all of them where
one missing cell would spoil the result, and the other fields depend on the reduction. Where
a mean or a spread would overflow, ``scale`` says at which of ``SCALES`` the record was made.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias, cast

import numpy as np

from xpool.operations.cells import as_result, is_valid
from xpool_kernels import pool
from xpool_kernels.dtypes import (
    FLOAT64,
    INT64,
    Array,
    DType,
    is_integer,
    sum_type,
)
from xpool_kernels.pooling import EngineName, Pooling
from xpool_kernels.reductions import ReductionName
from xpool_kernels.scaling import (
    SCALES,
    Scale,
    can_overflow,
    scaled_weights,
    times_power_of_two,
    unscaled,
)

Pair: TypeAlias = tuple[int, int]

_HALVINGS = np.array(SCALES)
# The powers of the weights and of the values that each field is proportional to.
_DEGREES = {"total": (1, 1), "pivot": (0, 1), "offset": (0, 1), "squares": (1, 2)}


def can_merge(pooling: Pooling) -> bool:
    return pooling.reduction.name not in ("median", "mode")


@dataclass(frozen=True)
class Partials:
    """Of one variable. Every array has the plane last, and begins where a window begins."""

    pooling: Pooling
    source_type: DType

    @property
    def dtype(self) -> DType:
        fields = {"valid": INT64}
        if not self.pooling.rules.skipna:
            fields["cells"] = INT64
        if self.is_spread or (self.pooling.weighted and self._name != "sum"):
            fields["weight"] = FLOAT64
        if self.is_spread:
            fields |= dict.fromkeys(("pivot", "offset", "squares"), FLOAT64)
        elif self.pooling.reduction.selects:
            fields["best"] = self.source_type.newbyteorder("=")
        elif self._name != "count":
            fields["total"] = self._total_type
        if self._may_overflow:
            fields["scale"] = np.dtype("uint8")
        return np.dtype(list(fields.items()), align=True)

    @property
    def is_spread(self) -> bool:
        return self._name in ("var", "std")

    def of_cells(self, x: Array, weights: Array | None, window: Pair) -> Array:
        nodata = self.pooling.nodata
        if transform := self.pooling.reduction.transform:
            x, nodata = np.where(is_valid(self.pooling, x), transform.apply(x), np.nan), None

        def at(scale: Scale) -> Array:
            if not any(scale):
                return self._of_cells(x, weights, window, nodata)
            cells = x if nodata is None else np.where(is_valid(self.pooling, x), x, np.nan)
            own = None if weights is None else scaled_weights(weights, -scale.weights)
            return self._of_cells(times_power_of_two(cells, -scale.values), own, window, None)

        records = at(SCALES[0])
        if self._has_overflowed(records) and can_overflow(x, weights, nodata):
            self._try_scales(records, at)
        return records

    def merged(self, partials: Array, factor: Pair) -> Array:
        def at(scale: Scale) -> Array:
            return self._merged(self._rescaled(partials, scale), factor)

        records = at(SCALES[0])
        if self._has_overflowed(records):
            self._try_scales(records, at)
        return records

    def result(self, partials: Array) -> Array:
        values = self._values(partials)
        if self._may_overflow and partials["scale"].any():
            values = unscaled(
                values, _HALVINGS[partials["scale"], 1], self.pooling.reduction.degree
            )
        if transform := self.pooling.reduction.transform:
            values = transform.invert(values, self.pooling.result_type, self.pooling.nodata)
        cells = None if self.pooling.rules.skipna else partials["cells"]
        return as_result(self.pooling, values, partials["valid"], cells)

    def _has_overflowed(self, records: Array) -> bool:
        return self._may_overflow and not self._is_finite(records).all()

    def _try_scales(self, records: Array, at: Callable[[Scale], Array]) -> None:
        """Give each record the first scale at which it is finite. Infinite cells have none."""
        left = ~self._is_finite(records)
        for number, scale in enumerate(SCALES[1:], 1):
            if left.any() and (self.pooling.weighted or not scale.weights):
                scaled = at(scale)
                scaled["scale"] = number
                found = left & self._is_finite(scaled)
                records[found] = scaled[found]
                left &= ~found

    def _is_finite(self, records: Array) -> Array:
        weight = self._weight(records)
        return np.asarray(
            np.isfinite(weight) & (np.isfinite(self._values(records)) | (weight == 0))
        )

    def _rescaled(self, records: Array, scale: Scale) -> Array:
        if not self._may_overflow or not (any(scale) or records["scale"].any()):
            return records
        weights, values = np.moveaxis(_HALVINGS[records["scale"]] - scale, -1, 0)
        records = records.copy()
        for name in records.dtype.names or ():
            if name == "weight":
                records[name] = scaled_weights(records[name], weights)
            elif name in _DEGREES:
                exponent = _DEGREES[name][0] * weights + _DEGREES[name][1] * values
                records[name] = times_power_of_two(records[name], exponent)
        return records

    def _of_cells(self, x: Array, weights: Array | None, window: Pair, nodata: Any) -> Array:
        names = self.dtype.names or ()
        fields = {"cells": _cells_present(x.shape, window)}
        masked = self.pooling.rules.masked
        fields["valid"] = (
            self._pool(x, "count", window, nodata=nodata) if masked else fields["cells"]
        )
        if self.is_spread:
            fields |= self._spread(self._spread_of_cells(x, weights, nodata), window)
        elif "best" in names:
            fields["best"] = self._pool(x, self._name, window, nodata=nodata)
        else:
            fields |= self._sums_of_cells(x, weights, window, fields["valid"], nodata)
        return self._records(fields)

    def _merged(self, partials: Array, factor: Pair) -> Array:
        names = self.dtype.names or ()
        fields = {
            name: self._add(partials[name], factor)
            for name in names
            if name in ("valid", "cells", "weight", "total")
        }
        if self.is_spread:
            fields |= self._spread({name: partials[name] for name in names}, factor)
        elif "best" in names:
            fields["best"] = self._pool(
                partials["best"], self._name, factor, nodata=self.pooling.nodata
            )
        return self._records(fields)

    @property
    def _may_overflow(self) -> bool:
        pooling = self.pooling
        is_wide = pooling.cell_type.char in "dD" or pooling.reduction.name == "dbmean"
        return (is_wide or pooling.weighted) and self._name in ("mean", "var", "std")

    @property
    def _name(self) -> str:
        return "mean" if self.pooling.reduction.transform else self.pooling.reduction.name

    @property
    def _total_type(self) -> DType:
        pooling = self.pooling
        if pooling.reduction.transform:
            return pooling.reduction.transform.dtype
        whole = is_integer(pooling.cell_type) and is_integer(pooling.result_type)
        if whole and self._name == "sum" and not pooling.weighted:
            return sum_type(pooling.cell_type)
        return np.result_type(pooling.cell_type, FLOAT64)

    def _weight(self, partials: Array) -> Array:
        return partials["weight" if "weight" in (self.dtype.names or ()) else "valid"]

    @np.errstate(all="ignore")
    def _values(self, partials: Array) -> Array:
        weight = self._weight(partials)
        match self._name:
            case "count":
                return weight
            case "sum":
                return partials["total"]
            case "mean":
                return _divided(partials["total"], weight)
            case "var":
                return _divided(partials["squares"], weight)
            case "std":
                return np.asarray(np.sqrt(partials["squares"] / weight))
        return partials["best"]

    def _sums_of_cells(
        self, x: Array, weights: Array | None, window: Pair, valid: Array, nodata: Any
    ) -> dict[str, Array]:
        sums, names = {}, self.dtype.names or ()
        if "weight" in names:
            sums["weight"] = self._pool(
                x, "count", window, nodata=nodata, weights=weights, dtype=FLOAT64
            )
        if "total" in names and is_integer(self._total_type):
            # With a nodata, the kernels would move a total that happens to equal it.
            sums["total"] = self._add(
                np.where(is_valid(self.pooling, x), x, x.dtype.type(0)), window
            )
        elif "total" in names:
            total = self._pool(
                x, "sum", window, nodata=nodata, weights=weights, dtype=self._total_type
            )
            sums["total"] = np.where(valid > 0, total, 0)
        return sums

    def _spread_of_cells(self, x: Array, weights: Array | None, nodata: Any) -> dict[str, Any]:
        valid = x == x if nodata is None else is_valid(self.pooling, x)
        weight = valid if weights is None else np.where(valid, weights, 0)
        return {"weight": weight.astype(FLOAT64), "pivot": x, "offset": 0, "squares": None}

    def _spread(self, parts: Mapping[str, Any], window: Pair) -> dict[str, Array]:
        """A mean is ``pivot + offset``, and the pivot is one of the cells. So a large mean costs
        no precision, and equal cells have no spread at all."""
        counts = parts["weight"] > 0
        pivots = np.where(counts, parts["pivot"], np.float64(np.nan))
        pivot, weight = self._pool(pivots, "max", window), self._add(parts["weight"], window)
        with np.errstate(all="ignore"):
            pivots -= _spread_out(pivot, window, pivots.shape)
            pivots += parts["offset"]
            pivots[~counts] = 0
            # The kernels refuse an infinite weight, and its window is tried again anyway.
            shares = np.nan_to_num(parts["weight"]) if np.isinf(weight).any() else parts["weight"]
            offset, variance = (
                self._pool(pivots, name, window, weights=shares, skipna=False)
                for name in ("mean", "var")
            )
            within = 0 if parts["squares"] is None else self._add(parts["squares"], window)
            squares = np.where(weight > 0, within + variance * weight, 0)
        return {"weight": weight, "pivot": pivot, "offset": offset, "squares": squares}

    def _add(self, values: Array, window: Pair) -> Array:
        """NaN stands for infinities of both signs here, and must not be skipped."""
        return self._pool(values, "sum", window, skipna=False)

    def _pool(self, x: Array, reduction: str, window: Pair, **options: Any) -> Array:
        name, engine = cast(ReductionName, reduction), cast(EngineName, self.pooling.engine)
        return pool(x, name, window=window, ceil_mode=True, engine=engine, **options)

    def _records(self, fields: Mapping[str, Array]) -> Array:
        names = [name for name in self.dtype.names or () if name != "scale"]
        records = np.zeros(np.broadcast_shapes(*(fields[name].shape for name in names)), self.dtype)
        for name in names:
            records[name] = fields[name]
        return records


def _cells_present(shape: tuple[int, ...], window: Pair) -> Array:
    rows, columns = (
        np.minimum(size - np.arange(0, size, side), side)
        for size, side in zip(shape[-2:], window, strict=True)
    )
    return np.broadcast_to(np.outer(rows, columns), (*shape[:-2], len(rows), len(columns)))


def _spread_out(values: Array, window: Pair, shape: tuple[int, ...]) -> Array:
    """Each window's value, at each of its cells."""
    rows, columns = (np.arange(size) // side for size, side in zip(shape[-2:], window, strict=True))
    return values.take(columns, -1).take(rows, -2)


def _divided(total: Array, weight: Array) -> Array:
    """Part by part, so that an infinite real part leaves the imaginary one alone."""
    if total.dtype.kind != "c":
        return np.asarray(total / weight)
    quotient = np.empty_like(total)
    quotient.real, quotient.imag = total.real / weight, total.imag / weight
    return quotient
