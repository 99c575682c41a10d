"""The part of ``grad`` that belongs to each variable, checked against the forward result."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import xarray as xr

from xpool.errors import format_sizes, listed
from xpool.graph.evaluator import evaluate
from xpool.graph.expr import Expr, Footprint, Region
from xpool.labels import attributes
from xpool.labels.alignment import check_coordinates, check_places, curved
from xpool.labels.centres import centres
from xpool.labels.decoding import as_floats
from xpool.labels.dims import axis_of
from xpool.labels.georeferencing import metres_per_unit
from xpool.labels.positions import placed
from xpool.labels.roles import angle, find_data, find_grid_mappings
from xpool.operations.selection import Selection
from xpool_kernels import PoolingError
from xpool_kernels.dtypes import Array
from xpool_kernels.errors import concerning


@dataclass(frozen=True, kw_only=True, eq=False)
class FromBands(Expr):
    """A variable whose planes, its last two dimensions, are consecutive bands of a raster."""

    first: int

    def needs(self, region: Region) -> Sequence[Footprint]:
        bands = self.first + np.arange(prod(self.shape[:-2])).reshape(self.shape[:-2])
        wanted = np.ravel(bands[np.ix_(*(region[dim] for dim in self.dims[:-2]))])
        runs = np.split(wanted, np.flatnonzero(np.diff(wanted) > 1) + 1)
        return [{"band": tuple(range(run[0], run[-1] + 1) for run in runs)}]

    def compute(self, region: Region, cells: Sequence[Any]) -> Array:
        return np.reshape(cells[0].data, [len(region[dim]) for dim in self.dims])


@concerning("grad")
def find_incoming(
    grad: xr.Dataset, dataset: xr.Dataset, selection: Selection
) -> Callable[[Hashable], Expr]:
    """From a pooled variable's name to its part. What they share is worked out once."""
    grid = _forward_grid(dataset, selection)
    expected = {
        name: placed(dataset, name, selection.axes, selection.horizontal)
        for name in curved(dataset)
    }
    with_places_checked = check_places(grad, dataset, expected, "grad", "the forward result")
    return lambda name: with_places_checked(_part(grad, name, dataset, selection, grid))


@concerning("grad")
def _part(
    grad: xr.Dataset, name: Hashable, dataset: xr.Dataset, selection: Selection, grid: xr.Dataset
) -> Expr:
    sizes = selection.result_sizes(name, dataset.variables[name])
    data = find_data(grad)
    offered = [one for one in data if grad[one].ndim >= 2] or data
    planes = _count_planes(dataset, selection)
    if len(offered) == 1 and _is_raster(grad[offered[0]], sum(planes.values()), dataset):
        plane = {dim: sizes.pop(dim) for dim in selection.raster or ()}
        raster = _renamed(grad[offered[0]].drop_vars("band"), ("band", *plane))
        for dim in plane.keys() & raster.indexes.keys():
            if (metres := dim in grid.coords and metres_per_unit(grid, dim)) and _has_crs(grad):
                raster = raster.assign_coords({dim: raster[dim].to_numpy() / metres})
        bands = _checked(raster, {"band": raster.shape[0], **plane}, grid)
        first = sum(list(planes.values())[: list(planes).index(name)])
        return FromBands(sizes=sizes | plane, dtype=bands.dtype, inputs=(bands,), first=first)
    # Formats that store one array do not store its name.
    if name not in grad.data_vars and not len(offered) == len(planes) == 1:
        raise PoolingError(
            f"grad has no variable of that name, only {listed(offered)}. "
            "Add it to grad, or leave it out with variables."
        )
    found = grad[name if name in grad.data_vars else offered[0]]
    # With like, the rows and columns have its names.
    own = dict(zip("YX", selection.raster or (), strict=False))
    dims = [d if d in sizes else own.get(axis_of(grad, d) or "", d) for d in found.dims]
    found = _renamed(found, tuple(dims)) if {*dims} == {*sizes} else found
    # Dimensions are matched by name, or by position if the names are others.
    in_place = all(d == one or d not in sizes for d, one in zip(found.dims, sizes, strict=False))
    if found.shape == tuple(sizes.values()) and in_place:
        found = _renamed(found, tuple(sizes))
    return _checked(found, sizes, grid)


def _count_planes(dataset: xr.Dataset, selection: Selection) -> dict[Hashable, int]:
    """For each pooled variable, in the order of a GeoTIFF's bands."""
    names = [name for name in dataset.variables if name in selection.reductions]
    return {name: prod(_leading_sizes(name, dataset, selection)) for name in names}


def _leading_sizes(name: Hashable, dataset: xr.Dataset, selection: Selection) -> list[int]:
    sizes = selection.result_sizes(name, dataset.variables[name])
    return [size for dim, size in sizes.items() if dim not in (selection.raster or ())]


def _is_raster(grad: xr.DataArray, planes: int, dataset: xr.Dataset) -> bool:
    """Whether its bands are numbered as a GeoTIFF's, and not just the source's own reordered."""
    numbers = list(range(1, planes + 1))
    if grad.dims != ("band", "y", "x") or list(grad.indexes.get("band", [])) != numbers:
        return False
    own = list(dataset.indexes.get("band", []))
    return planes > 0 and (own == numbers or set(own) != set(numbers))


def _has_crs(grad: xr.Dataset) -> bool:
    """Then a GeoTIFF's coordinates are in the units of its CRS, and not those of its source."""
    return any("crs_wkt" in one.attrs for one in grad.variables.values())


def _renamed(grad: xr.DataArray, dims: Sequence[Hashable]) -> xr.DataArray:
    if grad.dims == dims:
        return grad
    variable = grad.variable.to_base_variable().copy(deep=False)
    variable.dims = tuple(dims)
    labels = {
        new: (new, grad[old].to_numpy(), grad[old].attrs)
        for old, new in zip(grad.dims, dims, strict=True)
        if old in grad.indexes
    }
    return xr.Dataset({"grad": variable}, labels)["grad"].rename(grad.name)


def _checked(grad: xr.DataArray, sizes: Mapping[Hashable, int], grid: xr.Dataset) -> Expr:
    if dict(grad.sizes) != sizes:
        raise PoolingError(
            f"grad has shape {format_sizes(grad.sizes)}, but the forward result has shape "
            f"{format_sizes(sizes)}. Use the options of the forward pass."
        )
    check_coordinates(grad, grid, sizes, what="grad", whose="the forward result")
    return as_floats(f"{grad.name} of grad", grad.variable)


def _forward_grid(dataset: xr.Dataset, selection: Selection) -> xr.Dataset:
    """The dimension coordinates of the forward result."""
    grid = {dim: dataset.variables[dim] for dim in dataset.dims if dim in dataset.indexes}
    for dim in grid.keys() & selection.axes.keys():
        expr = centres(as_floats(dim, grid[dim]), selection.axes, angle(dim, grid[dim]))
        attrs = attributes.still_true(grid[dim].attrs)
        grid[dim] = xr.Variable([dim], evaluate(expr, expr.whole), attrs)
    for placed_along in selection.placed.values():
        grid |= {name: one for name, one in placed_along.labels.items() if name in grid}
    mappings = {name: dataset.variables[name] for name in find_grid_mappings(dataset)}
    return xr.Dataset(mappings, grid)
