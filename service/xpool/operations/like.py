"""The dataset whose grid a result takes: its dimensions, its CRS and its names."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import xarray as xr

from xpool.errors import listed
from xpool.graph.derived import renamed
from xpool.labels.bbox import find_raster
from xpool.labels.dims import RasterDims, axis_of
from xpool.labels.edges import coordinate_along
from xpool.labels.references import KEYS
from xpool.labels.roles import angle, find_data
from xpool.operations.request import Request
from xpool_kernels import PoolingError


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


def check_crs(source: xr.Dataset, raster: RasterDims, like: xr.Dataset) -> None:
    """A grid that states none is taken to be in the other's, if both or neither are in degrees."""
    ours, theirs = _system(source, raster), _system(like, raster_of(like))
    (our_crs, our_degrees), (their_crs, their_degrees) = ours, theirs
    is_same = our_degrees == their_degrees
    if our_crs and their_crs:
        is_same = our_crs.equals(their_crs, ignore_axis_order=True)
    # On a sphere or on WGS 84, models' latitudes and longitudes are used as they are.
    if our_degrees and their_degrees:
        is_same = is_same or not any(crs and crs.is_derived for crs in (our_crs, their_crs))
        is_same = (
            is_same and len({bool(crs and crs.is_derived) for crs in (our_crs, their_crs)}) == 1
        )
    if not is_same:
        raise PoolingError(
            f"The source is in {_named(*ours)}, and like in {_named(*theirs)}, but xpool does not "
            "reproject. Use resolution, or reproject one of them with gdalwarp, CDO or xESMF."
        )


def with_names_of_like(dataset: xr.Dataset, request: Request) -> tuple[xr.Dataset, Request]:
    """The source with the other's names for its rows and columns, and for their coordinates."""
    theirs, ours = raster_of(request.like), find_raster(dataset)
    if ours is None or (request.dims is not None and not {*ours} <= {*request.dims}):
        return dataset, request
    names: dict[Hashable, Hashable] = {}
    for own, other in zip(ours, theirs, strict=True):
        coordinates = coordinate_along(dataset, own), coordinate_along(request.like, other)
        if None in coordinates:
            return dataset, request
        if coordinates[0] != own and coordinates[1] == other:
            dataset, own = _swapped(dataset, own, coordinates[0]), coordinates[0]
        names |= {own: coordinates[1] if coordinates[0] == own else other}
        names |= {coordinates[0]: coordinates[1]}
    names = {old: new for old, new in names.items() if old != new}
    if taken := [
        new for new in names.values() if new in {*dataset.variables, *dataset.dims} - {*names}
    ]:
        raise PoolingError(
            f"The result takes the name {listed(taken)} from like, but the source has another use "
            "for it. Rename one of them."
        )
    dims = request.dims and [names.get(dim, dim) for dim in request.dims]
    return _renamed(dataset, names, names) if names else dataset, replace(request, dims=dims)


def _swapped(dataset: xr.Dataset, dim: Hashable, coordinate: Hashable) -> xr.Dataset:
    """With that coordinate as the dimension's own."""
    return _renamed(dataset.drop_vars([dim], errors="ignore"), {}, {dim: coordinate})


def _renamed(
    dataset: xr.Dataset, names: Mapping[Hashable, Hashable], dims: Mapping[Hashable, Hashable]
) -> xr.Dataset:
    def in_words(attrs: Mapping[Any, Any]) -> dict[Any, Any]:
        keys = [key for key in (*KEYS, "cell_methods") if isinstance(attrs.get(key), str)]
        words = {f"{old}{end}": f"{new}{end}" for old, new in names.items() for end in ("", ":")}
        return {**attrs} | {k: " ".join(words.get(w, w) for w in attrs[k].split()) for k in keys}

    variables = {}
    for name, one in dataset.variables.items():
        variables[names.get(name, name)] = new = renamed(one, dims)
        new.attrs, new.encoding = in_words(new.attrs), in_words(new.encoding)
    coords = [names.get(name, name) for name in dataset.coords]
    result = xr.Dataset(variables, attrs=dataset.attrs).set_coords(coords)
    result.encoding = dataset.encoding
    return result


def _system(dataset: xr.Dataset, raster: RasterDims) -> tuple[Any, bool]:
    """Its CRS, and whether its coordinates are degrees."""
    # Imported on demand: GDAL and PROJ take long to load.
    from pyproj import CRS

    from xpool.formats.raster_grid import find_crs

    maps = [dataset[name] for name in find_data(dataset) if {*raster} <= {*dataset[name].dims}]
    crs = find_crs(dataset, maps[0].transpose(..., *raster) if maps else dataset[raster.x])
    name = coordinate_along(dataset, raster.x)
    is_angle = name is not None and angle(name, dataset.variables[name]) is not None
    crs = CRS.from_wkt(crs.to_wkt()) if crs else None
    return crs, is_angle or bool(crs and crs.is_geographic)


def _named(crs: Any, is_in_degrees: bool) -> str:
    if crs is None:
        return "degrees" if is_in_degrees else "no stated CRS"
    return f"EPSG:{code}" if (code := crs.to_epsg()) else repr(crs.name)
