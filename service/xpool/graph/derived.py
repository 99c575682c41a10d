"""Variables of xarray whose values are read or computed on demand."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from xpool.boxes import Box
from xpool.graph.evaluator import evaluate
from xpool.graph.expr import Expr, Footprint, Region, Sizes
from xpool_kernels.dtypes import Array, DType

Reader: TypeAlias = Callable[[Box], Any]


class _OnDemand(BackendArray):
    """An xarray backend array that gets its values from a reader of boxes."""

    def __init__(self, read: Reader, shape: tuple[int, ...], dtype: DType) -> None:
        self.read, self.shape, self.dtype = read, shape, dtype

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        support = indexing.IndexingSupport.BASIC
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _read(self, key: tuple[int | slice, ...]) -> Array:
        """Readers get plain boxes that are not empty."""
        box: list[slice] = []
        within: list[int | slice] = []
        for index, size in zip(key, self.shape, strict=True):
            cells = range(size)[index]
            if isinstance(cells, int):
                box.append(slice(cells, cells + 1))
                within.append(0)
            else:
                box.append(slice(cells.start, max(cells.stop, cells.start)))
                within.append(slice(None, None, cells.step))
        shape = [part.stop - part.start for part in box]
        values = self.read(tuple(box)) if all(shape) else np.empty(shape, self.dtype)
        return np.asarray(values, self.dtype)[*within, ...]


def on_demand(
    read: Reader,
    dims: Sequence[Hashable],
    shape: Sequence[int],
    dtype: DType,
    attrs: Mapping[str, Any],
    chunks: Sequence[int] | None = None,
) -> xr.Variable:
    """``chunks`` is the unit that the file decodes at once, if it has one."""
    dtype = dtype if dtype.isnative else dtype.newbyteorder("=")
    data = indexing.LazilyIndexedArray(_OnDemand(read, tuple(shape), dtype))
    encoding = {"preferred_chunks": dict(zip(dims, chunks, strict=True))} if chunks else {}
    return xr.Variable(dims, data, dict(attrs), encoding)


def reader_of(variable: xr.Variable) -> Reader:
    """Of a variable just as `on_demand` made it."""
    lazy: Any = variable._data
    read: Reader = lazy.array.read
    return read


def placeholder(dims: Sequence[Hashable], shape: Sequence[int], dtype: DType) -> xr.Variable:
    return on_demand(_not_computed, dims, shape, dtype, {})


def _not_computed(_: Box) -> Array:
    raise AssertionError("A placeholder has no values.")


def derived(expr: Expr) -> xr.Variable:
    """`stored` gives the expression back, so that a plan sees what it reads."""
    variable = on_demand(partial(read_box, expr), expr.dims, expr.shape, expr.dtype, {})
    variable.encoding["expr"] = expr
    return variable


def renamed(variable: xr.Variable, names: Mapping[Hashable, Hashable]) -> xr.Variable:
    """With other names for its dimensions."""
    new, dims = variable.to_base_variable().copy(deep=False), variable.dims
    new.dims = tuple(names.get(dim, dim) for dim in dims)
    if chunks := variable.encoding.get("preferred_chunks"):
        new.encoding["preferred_chunks"] = {names.get(dim, dim): n for dim, n in chunks.items()}
    if order := variable.encoding.get("stored_order"):
        new.encoding["stored_order"] = tuple(names.get(dim, dim) for dim in order)
    if (expr := variable.encoding.get("expr")) and expr.dims == dims != new.dims:
        sizes = dict(zip(new.dims, expr.shape, strict=True))
        strides = {names.get(dim, dim): stride for dim, stride in expr.strides.items()}
        new.encoding["expr"] = _Renamed(
            sizes=sizes, dtype=expr.dtype, inputs=(expr,), strides=strides
        )
    return new


class _Renamed(Expr):
    """Its input, under other names."""

    def needs(self, region: Region) -> Sequence[Footprint]:
        return [
            {dim: (cells,) for dim, cells in zip(self.inputs[0].dims, region.values(), strict=True)}
        ]

    def compute(self, region: Region, cells: Sequence[Any]) -> Array:
        return np.asarray(cells[0].data)

    def working_bytes(self, own: Sizes, inputs: Sequence[Sizes]) -> int:
        return 0


def read_box(expr: Expr, box: Box) -> Array:
    return evaluate(expr, {d: range(s.start, s.stop) for d, s in zip(expr.dims, box, strict=True)})
