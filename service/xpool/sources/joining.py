"""One variable made of a like variable from each file of a series."""

import pickle
from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
import xarray as xr

from xpool.boxes import MIB, Box, shape_of, slabs, within
from xpool.graph.derived import on_demand, read_box
from xpool.graph.expr import Expr, Stored, stored
from xpool.labels import decoding
from xpool.labels.attributes import without
from xpool.labels.kinds import gap_flags
from xpool_kernels.dtypes import Array, DType

_SLAB = 8 * MIB
_DECODING = ("default_fill", "masked_type", "rasterio_dtype")


def joined(name: Hashable, parts: Sequence[xr.Variable], dim: Hashable) -> xr.Variable:
    first = parts[0]
    # Each file may be packed in its own way, and then only decoded values can be joined.
    alike = len({_packing(one) for one in parts}) == 1
    exprs = [(stored if alike else decoding.as_floats)(name, one) for one in parts]
    axis = first.get_axis_num(dim)
    edges = list(accumulate((one.shape[axis] for one in parts), initial=0))
    dtype = np.result_type(*{expr.dtype for expr in exprs})
    frozen = [pickle.dumps(one) for one in zip(exprs, map(_unit, parts), strict=True)]
    variable = on_demand(
        _Joined(frozen, edges, axis, dtype),
        first.dims,
        tuple({**first.sizes, dim: edges[-1]}.values()),
        dtype,
        first.attrs if alike else without(first.attrs, *decoding.ATTRIBUTES, *gap_flags(first)),
    )
    variable.encoding = _layout(parts) | _meaning(first, alike)
    return variable


def repeated(name: Hashable, variable: xr.Variable, dim: Hashable, count: int) -> xr.Variable:
    """Along a new first dimension."""
    chunks = "preferred_chunks" in variable.encoding
    result = on_demand(
        partial(_read_repeated, stored(name, variable)),
        (dim, *variable.dims),
        (count, *variable.shape),
        variable.dtype,
        variable.attrs,
        (1, *_unit(variable)) if chunks else None,
    )
    result.encoding |= _meaning(variable, True)
    if order := variable.encoding.get("stored_order"):
        result.encoding["stored_order"] = (dim, *order)
    return result


@dataclass(frozen=True)
class _Joined:
    """A reader of boxes from files that follow one another along an axis."""

    files: Sequence[bytes]
    """Each one's expression and chunk, pickled apart so that a block rebuilds only its own."""
    edges: Sequence[int]
    axis: int
    dtype: DType

    def __call__(self, box: Box) -> Array:
        along = box[self.axis]
        first, end = bisect_right(self.edges, along.start) - 1, bisect_left(self.edges, along.stop)
        values = np.empty(shape_of(box), self.dtype)
        for number in range(first, end):
            expr, unit = pickle.loads(self.files[number])
            start, stop = self.edges[number : number + 2]
            # Both are counted from the file's first cell.
            wanted = self._with(box, along.start - start, along.stop - start)
            there = self._with(box, max(along.start - start, 0), min(along.stop, stop) - start)
            if there == wanted and isinstance(expr, Stored) and expr.dtype == self.dtype:
                return read_box(expr, there)
            for part in slabs(there, unit, _SLAB // self.dtype.itemsize):
                values[within(part, wanted)] = read_box(expr, part)
        return values

    def _with(self, box: Box, start: int, stop: int) -> Box:
        return (*box[: self.axis], slice(start, stop), *box[self.axis + 1 :])


def _packing(variable: xr.Variable) -> str:
    """All that decides how its cells are decoded, as text, in which NaN equals NaN."""
    attrs = map(variable.attrs.get, decoding.ATTRIBUTES)
    return repr([variable.dtype, *attrs, *map(variable.encoding.get, _DECODING)])


def _unit(variable: xr.Variable) -> tuple[int, ...]:
    """What is best read in one go: a chunk, or in a reordered file its fastest lines."""
    chunks = variable.encoding.get("preferred_chunks", {})
    if order := variable.encoding.get("stored_order"):
        chunks, room = {}, _SLAB // variable.dtype.itemsize
        for dim in reversed(order):
            chunks[dim] = max(min(variable.sizes[dim], room), 1)
            room //= chunks[dim]
    return tuple(chunks.get(dim, 1) for dim in variable.dims)


def _meaning(variable: xr.Variable, is_as_stored: bool) -> dict[Any, Any]:
    keys = ("coordinates", "unnamed_dims", *(_DECODING if is_as_stored else ()))
    return {key: one for key, one in variable.encoding.items() if key in keys}


def _layout(parts: Sequence[xr.Variable]) -> dict[Any, Any]:
    """Files may be chunked differently, and the largest chunk sets the memory."""
    chunks = [one.encoding.get("preferred_chunks", {}) for one in parts]
    if largest := max(chunks, key=lambda one: (bool(one), np.prod([*one.values()]))):
        return {"preferred_chunks": largest}
    return {key: order for key, order in parts[0].encoding.items() if key == "stored_order"}


def _read_repeated(expr: Expr, box: Box) -> Array:
    values = read_box(expr, box[1:])[None]
    return values if shape_of(box)[0] == 1 else values.repeat(shape_of(box)[0], 0)
