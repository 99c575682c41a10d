"""Weights, from any of the ways to give them."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any

import numpy as np
import xarray as xr

from xpool.errors import format_sizes, listed
from xpool.graph.evaluator import evaluate
from xpool.graph.expr import Expr, mapped, stored
from xpool.graph.taken import taken
from xpool.labels.alignment import check_coordinates, check_places, curved
from xpool.labels.areas import GridAreas, cell_areas
from xpool.labels.decoding import as_floats, own_marker
from xpool.labels.dims import axis_of
from xpool.labels.kinds import MEASURES
from xpool.labels.roles import text
from xpool.labels.timeline import Timeline, only_time_dim, time_name
from xpool.operations.request import Request, is_by_name
from xpool.operations.selection import Selection
from xpool_kernels import PoolingError
from xpool_kernels.dtypes import FLOAT64, Array
from xpool_kernels.errors import concerning
from xpool_kernels.reductions import find_reduction, names_with
from xpool_kernels.spans import Spans

_SAMPLE = 512


@dataclass(frozen=True)
class Weights:
    """The weights of one variable. Their units are "" if unknown."""

    expr: Expr | None
    units: str
    areas: Expr | None = None
    """The factor that is the cells' areas, if one is."""
    sides: Mapping[Hashable, Array] = field(default_factory=dict)
    """Factors for the rows and for the columns, which a grid's shares take up at no cost."""

    @property
    def dims(self) -> set[Hashable]:
        return {*self.sides, *(self.expr.dims if self.expr else ())}


@concerning("weights")
def find_weights(
    dataset: xr.Dataset, selection: Selection, request: Request
) -> dict[Hashable, Weights]:
    """The weights of each variable that takes them. A variable is not weighted by itself."""
    given = request.weights
    if given is None:
        return {}
    weighted = [
        name for name, one in selection.reductions.items() if find_reduction(one).takes_weights
    ]
    if not weighted:
        raise PoolingError(
            f"{listed(sorted(set(selection.reductions.values())))} takes no weights. "
            f"Leave them out, or use one of {names_with('takes_weights')}."
        )
    factors = list(given) if is_by_name(given) and not isinstance(given, str) else [given]
    names = [one for one in factors if isinstance(one, str)]
    if len({*names}) < len(names):
        raise PoolingError(f"weights {names} has a name twice. Give each once.")
    weighted = [name for name in weighted if selection.origins[name] not in names] or weighted
    # A cell's area is the plain sum of its parts.
    summed = [n for n in weighted if selection.kinds.get(n) is MEASURES]
    weighted = [n for n in weighted if n not in summed or selection.reductions[n] != "sum"]
    is_labelled = isinstance(factors[0], str | xr.DataArray)
    shared = [_labelled(dataset, selection, request, one) for one in factors if is_labelled]
    found = {}
    for name in weighted:
        sizes = dataset.variables[name].sizes
        own = shared or [Weights(_without_rounding(_positional(given, sizes)), "")]
        if own := [
            one
            for one in own
            if (fits(one.expr, name, sizes, "the weights") if one.expr else one.dims <= {*sizes})
        ]:
            found[name] = reduce(_product, own)
    return found


def on_the_grid(
    dataset: xr.Dataset, selection: Selection, given: xr.DataArray, what: str, *, is_foreign: bool
) -> Expr:
    """Weights or a mask, once their coordinates are found to be the source's."""
    places = {n: as_floats(n, dataset.variables[n]) for n in curved(dataset) if is_foreign}
    # One time step of cell areas serves all of them.
    lone = [
        d
        for d, size in given.sizes.items()
        if size == 1 and (d not in selection.horizontal or dataset.sizes[d] > 1)
    ]
    given = given.squeeze(lone)
    given = given.rename(_plane_names(given, dataset, selection))
    known = dict.fromkeys(d for name in selection.reductions for d in dataset.variables[name].dims)
    if foreign := [dim for dim in given.dims if dim not in known]:
        raise PoolingError(
            f"The dimensions {listed(foreign)} of {what} do not fit those of the pooled "
            f"variables, {listed(known)}. Put them on one grid."
        )
    check_coordinates(given, dataset, given.dims, what=what, whose="the source")
    checked = check_places(given.coords.to_dataset(), dataset, places, what, "the source")
    return checked(as_floats(given.name or what, given.variable))


def fits(values: Expr, name: Hashable, sizes: Mapping[Hashable, int], what: str) -> bool:
    """False if the variable has none of their dimensions, as a map has no durations."""
    if values.dtype.kind not in "biuf":
        raise PoolingError(f"{what.capitalize()} must be real numbers, not {values.dtype}.")
    if values.dims and sizes.keys().isdisjoint(values.dims):
        return False
    if any(sizes.get(dim) != size for dim, size in values.sizes.items()):
        raise PoolingError(
            f"The sizes of {what}, {format_sizes(values.sizes)}, do not fit {str(name)!r} with "
            f"{format_sizes(sizes)}. Put them on its grid, or leave it out with variables."
        )
    return True


def _labelled(dataset: xr.Dataset, selection: Selection, request: Request, given: Any) -> Weights:
    is_foreign = not isinstance(given, str)
    if not is_foreign and given not in dataset.variables:
        return _implied(dataset, selection, request, given)
    array = given if is_foreign else dataset[given]
    is_area = array.name == "area" or text(array.attrs, "standard_name") == "cell_area"
    expr = on_the_grid(dataset, selection, array, "the weights", is_foreign=is_foreign)
    if (marker := own_marker(array.variable)) is not None and marker == marker:
        # Ocean models give land cells no area. A NaN that nothing declares is still an error.
        expr = mapped(_zero_if_missing, expr, expr.dtype)
    expr, is_area = _without_rounding(expr), is_area or selection.kinds.get(array.name) is MEASURES
    return Weights(expr, str(array.attrs.get("units", "")), expr if is_area else None)


def _implied(dataset: xr.Dataset, selection: Selection, request: Request, name: str) -> Weights:
    # In a subset, a cell's neighbours may not be those that it has in the source.
    whole, cells = dataset.encoding.get("whole", dataset), dataset.encoding.get("cells")

    def cut(expr: Expr) -> Expr:
        return taken(expr, cells) if cells and cells.keys() & expr.dims else expr

    if name == "area":
        flat = tuple(selection.horizontal)
        if all(isinstance(selection.axes.get(dim), Spans) for dim in flat):
            return _areas_on_grid(cell_areas(dataset, flat))
        areas = cut(cell_areas(whole, flat))
        return Weights(areas, "m2", areas)
    if name != "duration":
        raise PoolingError(
            f"weights names {name!r}, but there is no such variable. "
            f"Use 'area', 'duration' or one of {listed(dataset.variables)}."
        )
    pooled = [dim for dim in selection.dims if time_name(dataset, dim) is not None]
    dim = only_time_dim(dataset, pooled or dataset.dims, "weights 'duration'")
    seconds = Timeline(whole, time_name(dataset, dim)).durations(request.closed)
    return Weights(cut(stored(name, xr.Variable([dim], seconds))), "s")


def _areas_on_grid(areas: Expr) -> Weights:
    if isinstance(areas, GridAreas):
        sides = areas.sides(
            [xr.Variable(one.dims, evaluate(one, one.whole)) for one in areas.inputs]
        )
        if all((side > 0).all() for side in sides):
            return Weights(None, "m2", sides=dict(zip(areas.dims, sides, strict=True)))
    return Weights(areas, "m2", areas)


def _product(first: Weights, second: Weights) -> Weights:
    expr = first.expr or second.expr
    if first.expr and second.expr:
        expr = mapped(
            partial(np.multiply, dtype=FLOAT64), first.expr, FLOAT64, others=[second.expr]
        )
    units = f"{first.units} {second.units}" if first.units and second.units else ""
    return Weights(expr, units, first.areas or second.areas, {**first.sides, **second.sides})


def _without_rounding(weights: Expr) -> Expr:
    """In float32, the cosine of a pole's latitude is a little below 0."""
    if weights.dtype.kind != "f":
        return weights
    largest = 1.0
    if not weights.is_lazy:
        middle = {
            dim: cells[max(len(cells) - _SAMPLE, 0) // 2 :][: _SAMPLE if place >= -2 else 1]
            for place, (dim, cells) in enumerate(weights.whole.items(), start=-len(weights.dims))
        }
        largest = np.fmax.reduce(evaluate(weights, middle), None, initial=0)
    return mapped(partial(_clipped, -1e-6 * largest), weights, weights.dtype)


def _clipped(least: float, weights: Array) -> Array:
    if not weights.size or weights.min() >= 0:
        return weights
    return np.where((weights < 0) & (weights >= least), weights.dtype.type(0), weights)


def _plane_names(
    weights: xr.DataArray, dataset: xr.Dataset, selection: Selection
) -> dict[Hashable, Hashable]:
    """The source's names for the y and x of weights that call them otherwise, as a TIFF does."""
    plane = dict(zip("YX", selection.raster or (), strict=False))
    labels = weights.to_dataset(name=object())
    axes = {axis_of(labels, dim): dim for dim in weights.dims if dim not in dataset.dims}
    return {axes[key]: dim for key, dim in plane.items() if key in axes and dim not in weights.dims}


def _zero_if_missing(values: Array) -> Array:
    return np.where(np.isnan(values), 0, values)


def _positional(given: object, sizes: Mapping[Hashable, int]) -> Expr:
    """A plain array broadcasts against the variable as it is stored."""
    try:
        values = given if hasattr(given, "dask") else np.asarray(given)
    except ValueError as error:
        raise PoolingError("weights must be real numbers, in rows of one length.") from error
    shape: tuple[int, ...] = values.shape  # type: ignore[attr-defined]
    if len(shape) > len(sizes):
        raise PoolingError(f"weights of shape {shape} have more dimensions than {dict(sizes)}.")
    variable = xr.Variable(list(sizes)[len(sizes) - len(shape) :], values)
    return stored("weights", variable.squeeze())
