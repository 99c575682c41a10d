"""From a dataset and a request to the layouts of all levels, which share their reads."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import count
from math import prod
from typing import Any, ClassVar, Self

import xarray as xr

from xpool.errors import listed
from xpool.graph.expr import Expr
from xpool.labels.dims import PooledDims
from xpool.labels.georeferencing import raster_order
from xpool.operations import Computed, Request, ResultLayout, forward
from xpool.operations.merging import Merged, finished, merged
from xpool.operations.pooled import Pooled
from xpool.operations.selection import select
from xpool_kernels import PoolingError, checks
from xpool_kernels.dtypes import DType, is_integer
from xpool_kernels.geometry import Geometry
from xpool_kernels.partials import Partials
from xpool_kernels.pooling import Pooling
from xpool_kernels.window import Axis, tiled

_TOP_SIZE = 256
# Partial results are several wide numbers each. For smaller windows they would cost more than
# pooling the source again.
_FIRST_MERGED_WINDOW = 8
_FIXED = [*(option.name for option in fields(Geometry)), "padding_value", "closed"]
_FIXED += ["resolution", "like", "align", "bbox", "min_coverage", "footprint"]


@dataclass(frozen=True, kw_only=True)
class PyramidRequest(Request):
    """With its window set, it is the request for one level."""

    levels: int | None = None
    factor: int = 2
    has_levels: ClassVar[bool] = True

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> Self:
        own = {name: one for name, one in arguments.items() if name not in _FIXED}
        return super().among(own | {"window": 1, "ceil_mode": True})

    def bind(self, name: str, axes: Sequence[Axis], dtype: DType, **flags: bool) -> Pooling:
        # What a window overhangs changes no result, and would only cost memory.
        axes = [tiled(axis.size, axis.window) for axis in axes]
        # Otherwise the finest levels would be blank.
        min_count = min(self.min_count, prod(axis.window for axis in axes))
        return Request.bind(replace(self, min_count=min_count), name, axes, dtype, **flags)

    def describe(self, function: str) -> str:
        """Every level has the history of the whole pyramid."""
        call = Request.describe(replace(self, window=1, ceil_mode=False), "pyramid")
        return call.replace("window=1, ", "", 1)


@dataclass(frozen=True)
class VariableLevels:
    """One pooled variable, at every level."""

    plane: PooledDims
    inputs: tuple[Expr, ...]
    """The source, and the weights if there are any."""
    pooling: Pooling
    partials: Mapping[int, Merged]
    """By level. Other levels are pooled straight from the source."""

    @property
    def shared(self) -> tuple[Expr, ...]:
        """What more than one level needs."""
        return *self.inputs, *self.partials.values()


@dataclass(frozen=True)
class Levels:
    """The layouts of a result, finest first. Only a pyramid has more than one."""

    layouts: Sequence[ResultLayout]
    factor: int = 1
    variables: Mapping[Hashable, VariableLevels] = field(default_factory=dict)
    """A pyramid's pooled ones."""

    @property
    def warnings(self) -> list[str]:
        """Those that only a job, which cuts blocks, has cause for."""
        names = [name for name, one in self.variables.items() if not one.pooling.reduction.merges]
        if not names or (window := self.factor ** (len(self.layouts) - 1)) == 1:
            return []
        return [
            f"A percentile or a mode cannot be merged, so each block of {listed(names)} holds "
            f"whole windows of {window}x{window} cells, and each level is pooled from all cells."
        ]


def pyramid_levels(dataset: xr.Dataset, request: PyramidRequest) -> Levels:
    factor = checks.whole_number("factor", request.factor, 2)
    selection = select(dataset, request)
    if len(selection.dims) != 2:
        raise PoolingError(f"A pyramid needs two dims, as (rows, columns), not {request.dims!r}.")
    sizes = [dataset.sizes[dim] for dim in selection.dims]
    windows = [factor**level for level in range(_count_levels(sizes, factor, request.levels))]
    if checks.whole_number("min_count", request.min_count, 1) > windows[-1] ** 2:
        raise PoolingError(
            f"min_count is {request.min_count}, but a window of the coarsest level has only "
            f"{windows[-1] ** 2} cells. Lower it, or ask for more levels."
        )
    levels = [forward(dataset, replace(request, window=window)) for window in windows]
    # The formats say of a pyramid's rows and columns that they shrink.
    first = next(
        one for n, one in selection.origins.items() if selection.planes[n] == selection.dims
    )
    raster = raster_order(dataset, selection.dims, dataset.variables[first])
    levels = [replace(level, raster=raster) for level in levels]
    computed, pooled = [dict(level.computed) for level in levels], {}
    for name in selection.reductions:
        pooled[name], shared = _sharing_inputs([one[name] for one in computed], factor)
        for variables, variable in zip(computed, shared, strict=True):
            variables[name] = variable
    levels = [replace(level, computed=one) for level, one in zip(levels, computed, strict=True)]
    return Levels(levels, factor, pooled)


def first_merged_level(factor: int) -> int:
    """It follows from the factor alone, and so does the order of every merge."""
    return next(level for level in count(1) if factor**level >= _FIRST_MERGED_WINDOW)


def _count_levels(sizes: Sequence[int], factor: int, wanted: int | None) -> int:
    def until(side: int) -> int:
        return next(level for level in count() if max(sizes) <= side * factor**level) + 1

    if wanted is None:
        return until(_TOP_SIZE)
    if (levels := checks.whole_number("levels", wanted, 1)) > until(1):
        raise PoolingError(
            f"levels cannot be {levels}: with factor {factor}, level {until(1) - 1} of "
            f"{sizes[0]}x{sizes[1]} cells is already one cell. Ask for at most {until(1)}."
        )
    return levels


def _sharing_inputs(
    levels: Sequence[Computed], factor: int
) -> tuple[VariableLevels, list[Computed]]:
    """The levels with new expressions, which all go back to the same inputs."""
    pooled = [_kernel_of(one.expr) for one in levels]
    inputs, pooling = pooled[0].inputs, pooled[0].pooling
    exprs: list[Expr] = [replace(one, inputs=inputs) for one in pooled]
    if _changes_nothing(pooled[0]):
        exprs[0] = inputs[0]
    partials: dict[int, Merged] = {}
    window = factor ** (first := first_merged_level(factor))
    for level in range(first, len(levels)) if pooling.reduction.merges else ():
        kernels = Partials(pooled[level].pooling, pooled[0].inputs[0].dtype)
        axes = {dim: tiled(inputs[0].sizes[dim], window) for dim in pooled[0].axes}
        # The strides of the first partial results, so that Dask's chunks shrink no further.
        records = merged(pooled[0].name, kernels, inputs, axes)
        partials[level] = replace(records, strides=pooled[first].strides)
        exprs[level] = finished(partials[level])
        inputs, window = (partials[level],), factor
    shared = [
        replace(one, expr=_with_kernel(one.expr, expr))
        for one, expr in zip(levels, exprs, strict=True)
    ]
    return VariableLevels(tuple(pooled[0].axes), pooled[0].inputs, pooling, partials), shared


def _changes_nothing(level: Pooled) -> bool:
    """Whether windows of one cell give the source back."""
    pooling = level.pooling
    keeps_value = pooling.reduction.keeps_lone_cell and not pooling.weighted
    keeps_gaps = is_integer(level.dtype) or not pooling.rules.has_nodata
    same_type = level.dtype == level.inputs[0].dtype
    return keeps_value and keeps_gaps and same_type and pooling.rules.min_count == 1


def _kernel_of(expr: Expr) -> Pooled:
    """Its result may still be packed, or turned back into dates."""
    return expr if isinstance(expr, Pooled) else _kernel_of(expr.inputs[0])


def _with_kernel(expr: Expr, kernel: Expr) -> Expr:
    if isinstance(expr, Pooled):
        return kernel
    first, *others = expr.inputs
    return replace(expr, inputs=(_with_kernel(first, kernel), *others), strides=kernel.strides)
