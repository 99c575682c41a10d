"""From a dataset and a request to the blueprints of all levels, which share their reads."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import count
from typing import Any, Self

import xarray as xr

from xpool.blueprint import Blueprint, Computed, Request, forward
from xpool.blueprint.pooled import Pooled
from xpool.blueprint.selection import select
from xpool.errors import listed
from xpool.levels.partials import can_merge
from xpool.levels.ranks import ranked
from xpool.levels.recipes import Merged, finished, merged
from xpool.recipe import Recipe
from xpool_kernels import PoolingError, checks
from xpool_kernels.dtypes import DType, is_integer
from xpool_kernels.pooling import Pooling
from xpool_kernels.window import Geometry

_TOP_SIZE = 256
# Partial results are several wide numbers each. For smaller windows they would cost more than
# pooling the source again.
_FIRST_MERGED_WINDOW = 8
_FIXED = [*(option.name for option in fields(Geometry)), "padding_value"]


@dataclass(frozen=True, kw_only=True)
class PyramidRequest(Request):
    """With its window set, it is the request for one level."""

    levels: int | None = None
    factor: int = 2

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> Self:
        own = {one.name: arguments[one.name] for one in fields(cls) if one.name not in _FIXED}
        return cls(window=1, ceil_mode=True, **own)

    def bind(self, name: str, shape: Sequence[int], dtype: DType, **flags: bool) -> Pooling:
        keeps_type = self.dtype is None and name in ("mean", "median") and dtype.kind in "iu"
        # What a window overhangs changes no result, and would only cost memory.
        sides = checks.pair("window", self.window)
        window = [min(side, size) for side, size in zip(sides, shape, strict=True)]
        request = replace(self, window=window, dtype="same" if keeps_type else self.dtype)
        return Request.bind(request, name, shape, dtype, **flags)

    def describe(self, function: str) -> str:
        """Every level has the history of the whole pyramid."""
        call = Request.describe(replace(self, window=1, ceil_mode=False), "pyramid")
        return call.replace("window=1, ", "", 1)


@dataclass(frozen=True)
class Ladder:
    """One pooled variable, at every level."""

    inputs: tuple[Recipe, ...]
    """The source, and the weights if there are any."""
    pooling: Pooling
    partials: Mapping[int, Merged]
    """By level. Other levels are pooled straight from the source."""

    @property
    def shared(self) -> tuple[Recipe, ...]:
        """What more than one level needs."""
        return *self.inputs, *self.partials.values()


@dataclass(frozen=True)
class Pyramid:
    factor: int
    raster: tuple[Hashable, Hashable]
    """The pooled dimensions as (y, x)."""
    levels: Sequence[Blueprint]
    ladders: Mapping[Hashable, Ladder]
    warnings: Sequence[str]

    @property
    def reductions(self) -> dict[Hashable, str]:
        return {name: one.pooling.reduction.name for name, one in self.ladders.items()}


def design(dataset: xr.Dataset, request: PyramidRequest) -> Pyramid:
    factor = checks.whole_number("factor", request.factor, 2)
    selection = select(dataset, request)
    sizes = [dataset.sizes[dim] for dim in selection.dims]
    windows = [factor**level for level in range(_count_levels(sizes, factor, request.levels))]
    levels = [forward(dataset, replace(request, window=window)) for window in windows]
    computed, ladders = [dict(level.computed) for level in levels], {}
    for name in selection.reductions:
        ladders[name], shared = _ladder([one[name] for one in computed], factor)
        for variables, variable in zip(computed, shared, strict=True):
            variables[name] = variable
    levels = [replace(level, computed=one) for level, one in zip(levels, computed, strict=True)]
    warnings = [*levels[0].warnings, *_doubts(dataset, ladders, windows, request.min_count)]
    return Pyramid(factor, selection.raster, levels, ladders, warnings)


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


def _ladder(levels: Sequence[Computed], factor: int) -> tuple[Ladder, list[Computed]]:
    """The levels with new recipes, which all go back to the same inputs."""
    pooled = [one.recipe for one in levels if isinstance(one.recipe, Pooled)]
    inputs, pooling = pooled[0].inputs, pooled[0].pooling
    direct = (replace(one, inputs=inputs) for one in pooled)
    recipes: list[Recipe] = [one if can_merge(pooling) else ranked(one) for one in direct]
    if _changes_nothing(pooled[0]):
        recipes[0] = inputs[0]
    partials: dict[int, Merged] = {}
    window = factor ** (first := first_merged_level(factor))
    for level in range(first, len(levels)) if can_merge(pooling) else ():
        partials[level] = merged(pooled[level], inputs, window)
        recipes[level] = finished(partials[level])
        inputs, window = (partials[level],), factor
    packs = all(one.packed for one in levels)
    shared = [_with_recipe(*pair, packs) for pair in zip(levels, recipes, strict=True)]
    return Ladder(pooled[0].inputs, pooling, partials), shared


def _changes_nothing(level: Pooled) -> bool:
    """Whether windows of one cell give the source back."""
    pooling = level.pooling
    keeps_value = pooling.reduction.name not in ("count", "var", "std") and not pooling.weighted
    keeps_gaps = is_integer(level.dtype) or not pooling.rules.has_nodata
    same_type = level.dtype == level.inputs[0].dtype
    return keeps_value and keeps_gaps and same_type and pooling.rules.min_count == 1


def _with_recipe(variable: Computed, recipe: Recipe, packs: bool) -> Computed:
    packed = variable.packed if packs else None
    if packed is not None:
        packing = replace(packed.recipe, inputs=(recipe,), strides=recipe.strides)
        packed = replace(packed, recipe=packing)
    return replace(variable, recipe=recipe, packed=packed)


def _doubts(
    dataset: xr.Dataset, ladders: Mapping[Hashable, Ladder], windows: Sequence[int], min_count: int
) -> Iterator[str]:
    """About results that are as defined, but hardly as meant."""
    reductions = {name: one.pooling.reduction.name for name, one in ladders.items()}
    blank = sum(window**2 < min_count for window in windows)
    if blank and set(reductions.values()) != {"count"}:
        which = "level 0" if blank == 1 else f"levels 0 to {blank - 1}"
        yield f"Every cell of {which} is missing: a window there has fewer cells than min_count."
    if classes := [
        name
        for name, reduction in reductions.items()
        if reduction == "mean" and {"palette", "flag_values"} & dataset[name].attrs.keys()
    ]:
        yield f"The mean of classes is no class. Use reduction 'mode' for {listed(classes)}."
