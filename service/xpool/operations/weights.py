"""Weights, from any of the ways to give them."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import xarray as xr

from xpool.errors import listed
from xpool.graph.evaluator import evaluate
from xpool.graph.expr import Expr, mapped, stored
from xpool.labels.alignment import check_coordinates, check_places, curved
from xpool.labels.areas import cell_areas
from xpool.labels.decoding import as_floats, own_marker
from xpool.labels.dims import axis_of
from xpool.labels.kinds import MEASURES
from xpool.operations.request import Request
from xpool.operations.selection import Selection
from xpool_kernels import PoolingError
from xpool_kernels.dtypes import Array
from xpool_kernels.reductions import REDUCTIONS, names_with

_SAMPLE = 512


@dataclass(frozen=True)
class Weights:
    """The weights of one variable. Their units are "" if unknown."""

    expr: Expr
    units: str


def find_weights(
    dataset: xr.Dataset, selection: Selection, request: Request
) -> dict[Hashable, Weights]:
    """The weights of each variable that takes them. A variable is not weighted by itself."""
    given = request.weights
    if given is None:
        return {}
    weighted = [name for name, one in selection.reductions.items() if REDUCTIONS[one].takes_weights]
    if not weighted:
        raise PoolingError(
            f"{listed(sorted(set(selection.reductions.values())))} takes no weights. "
            f"Leave them out, or use one of {names_with('takes_weights')}."
        )
    if isinstance(given, str) and weighted != [given]:
        weighted = [name for name in weighted if name != given]
    # A cell's area is the plain sum of its parts.
    summed = [n for n in weighted if selection.kinds.get(n) is MEASURES]
    weighted = [n for n in weighted if n not in summed or selection.reductions[n] != "sum"]
    shared = _labelled(dataset, selection, given) if isinstance(given, str | xr.DataArray) else None
    found = {}
    for name in weighted:
        sizes = dataset.variables[name].sizes
        found[name] = shared or Weights(_without_rounding(_positional(given, sizes)), "")
        _check_fit(found[name].expr, name, sizes)
    return found


def _labelled(dataset: xr.Dataset, selection: Selection, given: str | xr.DataArray) -> Weights:
    if isinstance(given, str):
        if given not in dataset.variables:
            if given == "area":
                return Weights(cell_areas(dataset, selection.dims), "m2")
            raise PoolingError(
                f"weights names {given!r}, but there is no such variable. "
                f"Use 'area' or one of {listed(dataset.variables)}."
            )
        given, foreign = dataset[given], {}
    else:
        foreign = {name: as_floats(name, dataset.variables[name]) for name in curved(dataset)}
    # One time step of cell areas serves all of them.
    given = given.squeeze(
        [d for d, size in given.sizes.items() if size == 1 and d not in selection.dims]
    )
    given = given.rename(_plane_names(given, dataset, selection))
    check_coordinates(given, dataset, given.dims, what="the weights", whose="the source")
    expr, marker = as_floats(given.name or "weights", given.variable), own_marker(given.variable)
    if marker is not None and marker == marker:
        # Ocean models give land cells no area. A NaN that nothing declares is still an error.
        expr = mapped(_zero_if_missing, expr, expr.dtype)
    checked = check_places(given.coords.to_dataset(), dataset, foreign, "the weights", "the source")
    return Weights(checked(_without_rounding(expr)), str(given.attrs.get("units", "")))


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
    plane = dict(zip("YX", selection.raster, strict=True))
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


def _check_fit(weights: Expr, name: Hashable, sizes: Mapping[Hashable, int]) -> None:
    if weights.dtype.kind not in "biuf":
        raise PoolingError(f"weights must be real numbers, not {weights.dtype}.")
    if any(sizes.get(dim) != size for dim, size in weights.sizes.items()):
        raise PoolingError(
            f"The weights have sizes {dict(weights.sizes)}, which do not fit {str(name)!r} with "
            f"{dict(sizes)}. Put them on its grid, or leave it out with variables."
        )
