"""From a dataset and a request to the layouts of all levels, which share their reads."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from math import prod
from numbers import Integral
from typing import Any, ClassVar, Self

import xarray as xr

from xpool.errors import listed
from xpool.graph.expr import Expr, Sizes
from xpool.labels.dims import PooledDims
from xpool.labels.georeferencing import raster_order
from xpool.operations import Computed, Request, ResultLayout, forward
from xpool.operations.factors import level_windows
from xpool.operations.merging import Merged, finished, merged
from xpool.operations.pooled import Pooled
from xpool.operations.selection import select
from xpool_kernels import PoolingError, checks
from xpool_kernels.dtypes import DType, is_integer
from xpool_kernels.geometry import Geometry
from xpool_kernels.partials import Partials
from xpool_kernels.pooling import Pooling
from xpool_kernels.window import Axis, tiled

# Partial results are several wide numbers each. For smaller windows they would cost more than
# pooling the source again.
_FIRST_MERGED_CELLS = 64
_FIXED = [*(option.name for option in fields(Geometry)), "padding_value", "closed"]
_FIXED += ["resolution", "like", "align", "bbox", "min_coverage", "footprint"]


@dataclass(frozen=True, kw_only=True)
class PyramidRequest(Request):
    """With its window set, it is the request for one level."""

    levels: int | None = None
    factor: Any = 2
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
    windows: Sequence[Sizes]
    """For each level, along the plane."""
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
    windows: Sequence[Sizes] = ()
    """A pyramid's, for each level."""
    variables: Mapping[Hashable, VariableLevels] = field(default_factory=dict)
    """A pyramid's pooled ones."""

    @property
    def warnings(self) -> list[str]:
        """Those that only a job, which cuts blocks, has cause for."""
        names = [name for name, one in self.variables.items() if not one.pooling.reduction.merges]
        if not names or len(self.windows) == 1:
            return []
        return [
            f"A percentile or a mode cannot be merged, so each block of {listed(names)} holds "
            f"whole windows of {as_text(self.windows[-1])} cells, and each level is pooled from "
            "all cells."
        ]


def as_text(window: Sizes) -> str:
    return "x".join(map(str, window.values()))


def pyramid_levels(dataset: xr.Dataset, request: PyramidRequest) -> Levels:
    dims = select(dataset, request).dims
    if len(dims) < 2:
        raise PoolingError(
            f"A pyramid needs two dims, as (rows, columns), not {request.dims!r}.", option="dims"
        )
    windows = level_windows(dataset, dims, request.factor, request.levels)
    if checks.whole_number("min_count", request.min_count, 1) > prod(windows[-1].values()):
        raise PoolingError(
            f"min_count is {request.min_count}, but a window of the coarsest level has only "
            f"{prod(windows[-1].values())} cells. Lower it, or ask for more levels.",
            option="min_count",
        )
    if isinstance(request.factor, Integral):
        # In a file that names no dimensions, a number also serves arrays that have others.
        return _levels_with(dataset, request, windows, [one[dims[0]] for one in windows])
    own = request.dims if len(windows[0]) == len(dims) else None
    return _levels_with(dataset, replace(request, dims=own), windows, windows)


def levels_like(dataset: xr.Dataset, request: PyramidRequest, other: Levels) -> Levels:
    """With the other's windows, along those of its dimensions that the dataset has."""
    windows = [{d: n for d, n in one.items() if d in dataset.dims} for one in other.windows]
    return _levels_with(dataset, replace(request, dims=None), windows, windows)


def _levels_with(
    dataset: xr.Dataset, request: PyramidRequest, windows: Sequence[Sizes], options: Sequence[Any]
) -> Levels:
    """``options`` are the windows as the request takes them."""
    levels = [forward(dataset, replace(request, window=window)) for window in options]
    selection = select(dataset, replace(request, window=options[0]))
    # The formats say of a pyramid's rows and columns that they shrink.
    if len(selection.dims) == 2:
        first = next(
            one for n, one in selection.origins.items() if selection.planes[n] == selection.dims
        )
        raster = raster_order(dataset, selection.dims, dataset.variables[first])
        levels = [replace(level, raster=raster) for level in levels]
    dims = dict.fromkeys([*selection.dims, *(levels[0].raster or ())])
    windows = [{dim: one.get(dim, 1) for dim in dims} for one in windows]
    computed, pooled = [dict(level.computed) for level in levels], {}
    for name in selection.reductions:
        pooled[name], shared = _sharing_inputs([one[name] for one in computed], options)
        for variables, variable in zip(computed, shared, strict=True):
            variables[name] = variable
    levels = [replace(level, computed=one) for level, one in zip(levels, computed, strict=True)]
    return Levels(levels, windows, pooled)


def _sharing_inputs(
    levels: Sequence[Computed], options: Sequence[Any]
) -> tuple[VariableLevels, list[Computed]]:
    """The levels with new expressions, which all go back to the same inputs."""
    pooled = [_kernel_of(one.expr) for one in levels]
    inputs, pooling = pooled[0].inputs, pooled[0].pooling
    exprs: list[Expr] = [replace(one, inputs=inputs) for one in pooled]
    if _changes_nothing(pooled[0]):
        exprs[0] = inputs[0]
    partials: dict[int, Merged] = {}
    windows = [
        {dim: one.get(dim, 1) if isinstance(one, Mapping) else one for dim in pooled[0].axes}
        for one in options
    ]
    # These follow from the factors alone, and so does the order of every merge.
    large = [n for n, one in enumerate(windows) if prod(one.values()) >= _FIRST_MERGED_CELLS]
    for level in large if pooling.reduction.merges else ():
        kernels = Partials(pooled[level].pooling, pooled[0].inputs[0].dtype)
        step = between(windows[level - 1 if partials else 0], windows[level])
        axes = {dim: tiled(inputs[0].sizes[dim], window) for dim, window in step.items()}
        # The strides of the first partial results, so that Dask's chunks shrink no further.
        records = merged(pooled[0].name, kernels, inputs, axes)
        partials[level] = replace(records, strides=pooled[large[0]].strides)
        exprs[level] = finished(partials[level])
        inputs = (partials[level],)
    shared = [
        replace(one, expr=_with_kernel(one.expr, expr))
        for one, expr in zip(levels, exprs, strict=True)
    ]
    plane, source = tuple(pooled[0].axes), pooled[0].inputs
    return VariableLevels(plane, source, pooling, windows, partials), shared


def between(finer: Sizes, coarser: Sizes) -> Sizes:
    """The cells of one level in a window of another."""
    return {dim: window // finer[dim] for dim, window in coarser.items()}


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
