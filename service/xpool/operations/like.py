"""The dataset whose grid a result takes: its dimensions, its CRS and its names."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import xarray as xr

from xpool.errors import listed
from xpool.graph.derived import renamed
from xpool.labels.bbox import find_raster
from xpool.labels.dims import RasterDims, axis_of
from xpool.labels.edges import coordinate_along
from xpool.labels.georeferencing import metres_per_unit, unplaced
from xpool.labels.placed import Placed
from xpool.labels.references import KEYS
from xpool.labels.roles import angle, find_bounds, find_grid_mappings
from xpool.operations.request import Request
from xpool_kernels import PoolingError, checks
from xpool_kernels.errors import concerning


@concerning("like")
def raster_of(like: Any) -> RasterDims:
    if not isinstance(like, xr.Dataset):
        raise PoolingError(f"like must be a DataArray or a Dataset, not {type(like).__name__}.")
    labelled = {axis_of(like, dim): dim for dim in like.dims}
    if raster := find_raster(like):
        return raster
    if {"Y", "X"} <= labelled.keys():
        return RasterDims(labelled["Y"], labelled["X"])
    raise PoolingError(
        f"like has no rows and columns among its dimensions, {listed(like.dims)}. Give it a map, "
        "or coordinates such as lat and lon."
    )


@concerning("like")
def with_names_of_like(dataset: xr.Dataset, request: Request) -> tuple[xr.Dataset, Request]:
    """The source with the other's names for its rows and columns, and for their coordinates."""
    theirs, ours = raster_of(request.like), find_raster(dataset)
    given = checks.as_sequence(request.dims)
    named = {dim for dim in given or () if not isinstance(dim, int)}
    if ours is None or (len(named) > 1 and not {*ours} <= named):
        return dataset, request
    dims = dict(zip(ours, theirs, strict=True))
    names = {
        coordinate_along(dataset, own): coordinate_along(request.like, other)
        for own, other in dims.items()
    }
    if None in (*names, *names.values()):
        return dataset, request
    # Beside a latitude, an index only numbers the cells. Those of the result are like's.
    dataset = dataset.drop_vars([dim for dim in dims if dim not in names], errors="ignore")
    new = {*names.values(), *theirs}
    if taken := new & {*dataset.variables, *dataset.dims} - {*names, *dims}:
        raise PoolingError(
            f"The result takes the name {listed(sorted(taken, key=str))} from like, but the source "
            "has another use for it. Rename one of them."
        )
    dataset = _renamed(dataset, names, dims)
    for dim in {*theirs} & {*request.like.indexes} - {*names.values()}:
        dataset.coords[dim] = range(dataset.sizes[dim])
    return dataset, replace(
        request, dims=[dims.get(d, d) for d in given] if given else request.dims
    )


def _renamed(
    dataset: xr.Dataset, names: Mapping[Hashable, Hashable], dims: Mapping[Hashable, Hashable]
) -> xr.Dataset:
    def in_words(attrs: Mapping[Any, Any]) -> dict[Any, Any]:
        keys = [key for key in (*KEYS, "cell_methods") if isinstance(attrs.get(key), str)]
        words = {str(old): str(new) for old, new in names.items()}
        words |= {f"{old}:": f"{new}:" for old, new in dims.items()}
        return {**attrs} | {k: " ".join(words.get(w, w) for w in attrs[k].split()) for k in keys}

    variables, bounds = {}, find_bounds(dataset)
    for name, one in dataset.variables.items():
        variables[names.get(name, name)] = new = renamed(one, dims)
        new.attrs, new.encoding = in_words(new.attrs), in_words(new.encoding)
        # Degrees and bounds may have been known only by the coordinate's name.
        if name in names and (kind := angle(name, one)) and not angle(names[name], new):
            new.attrs = {"standard_name": kind, **new.attrs}
        if name in names and name in bounds and "bounds" not in new.encoding:
            new.attrs["bounds"] = bounds[name]
    coords = [names.get(name, name) for name in dataset.coords]
    result = xr.Dataset(variables, attrs=dataset.attrs).set_coords(coords)
    result.encoding = dataset.encoding
    return result


def with_mapping_of_like(
    dataset: xr.Dataset, like: xr.Dataset, placed: Sequence[Placed], data: Collection[Hashable]
) -> xr.Dataset:
    """With its CRS and its transform, to the bit. ``placed`` are the rows and the columns."""
    theirs = min(find_grid_mappings(like), key=str, default=None)
    if theirs is None:
        return dataset
    attrs = unplaced(like.variables[theirs].attrs)
    (y, x), unit = (one.spacing for one in placed), metres_per_unit(like, raster_of(like).x)
    # A transform is not in kilometres or scan angles.
    if y and x and (unit or 1) <= 1:
        attrs["GeoTransform"] = " ".join(map(repr, (x.edge, x.step, 0.0, y.edge, 0.0, y.step)))
    dataset, ours = dataset.copy(), find_grid_mappings(dataset)
    if not ours and theirs not in {*dataset.variables, *dataset.dims}:
        dataset.coords[theirs] = xr.Variable((), 0, attrs)
        for name in data:
            dataset.variables[name].attrs.pop("grid_mapping", None)
            dataset.variables[name].encoding["grid_mapping"] = theirs
    elif len(ours) == 1:
        mapping = dataset.variables[ours.pop()]
        has_crs = attrs.keys() & {"crs_wkt", "spatial_ref", "grid_mapping_name"}
        mapping.attrs = attrs if has_crs else mapping.attrs | attrs
    return dataset
