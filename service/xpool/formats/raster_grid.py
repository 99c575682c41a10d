"""A result's place on the ground, as GDAL wants it."""

import json
from collections.abc import Hashable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import rioxarray  # noqa: F401 (adds the rio accessor)
import xarray as xr
from affine import Affine
from rasterio.crs import CRS
from rasterio.errors import CRSError
from rasterio.rpc import RPC

from xpool.labels.decoding import read_values
from xpool.labels.dims import RasterDims, axis_of
from xpool.labels.edges import find_edges
from xpool.labels.fills import numbers
from xpool.labels.georeferencing import metres_per_unit
from xpool.labels.references import named_by
from xpool.labels.roles import angle, find_grid_mappings
from xpool_kernels import PoolingError

_PLAIN_CRS = ("crs", "epsg", "epsg_code", "proj4", "proj4_params", "proj4string", "esri_pe_string")
_FARTHEST = 7e7


def find_place(dataset: xr.Dataset, name: Hashable, raster: RasterDims) -> tuple[Any, Any]:
    """A variable's CRS and transform. Either is None if it has none that can be expressed."""
    layer = dataset[name].transpose(..., *raster)
    try:
        grid = find_grid(dataset, layer)
    except PoolingError:
        with suppress(PoolingError):
            return find_crs(dataset, layer), None
        return None, None
    return grid["crs"], grid.get("transform")


def find_grid(dataset: xr.Dataset, layer: xr.DataArray) -> dict[str, Any]:
    """Arguments for ``rasterio.open``. The layer's last two dimensions are its y and x."""
    y, x = layer.dims[-2:]
    mapping, crs = _mapping(dataset, layer), find_crs(dataset, layer)
    stated = mapping.attrs.get("GeoTransform")
    transform = Affine.from_gdal(*map(float, stated.split())) if stated else None
    angles = [one for name, one in dataset.variables.items() if angle(name, one)]

    others = {axis_of(dataset, dim) for dim in layer.dims[:-2]}
    if (crs or transform) and others & {"Y", "X"} - {axis_of(dataset, y), axis_of(dataset, x)}:
        raise _irregular(f"{str(y)!r} and {str(x)!r} are not its map's two dimensions")
    if transform is not None and (transform.b or transform.d):
        return {"crs": crs, "transform": transform}
    if points := _rio(mapping).get_gcps():
        return {"crs": crs, "gcps": points}
    if not (crs or transform) and any({y, x} <= set(one.dims) for one in angles):
        raise _irregular("its grid is curvilinear")
    if {y, x} <= set(dataset.indexes):
        left, across = _spacing(dataset, x, transform and (transform.c, transform.a))
        top, down = _spacing(dataset, y, transform and (transform.f, transform.e))
        metres = crs and crs.is_projected and metres_per_unit(dataset, x)
        unit = metres / crs.linear_units_factor[1] if metres else 1
        transform = Affine(*(unit * one for one in (across, 0, left, 0, down, top)))
        kinds = [angle(dim, dataset.variables[dim]) for dim in (y, x)]
        if not crs and kinds == ["latitude", "longitude"] and not mapping.attrs:
            crs = CRS.from_epsg(4326)
    elif transform is None and any({y, x} & set(one.dims) for one in angles):
        raise _irregular("its grid is curvilinear")
    rpcs = RPC(**json.loads(mapping.attrs["rpcs"])) if "rpcs" in mapping.attrs else None
    return {"crs": crs, "transform": transform, "rpcs": rpcs}


def _mapping(dataset: xr.Dataset, layer: xr.DataArray) -> xr.Variable:
    """As a scalar, though some files give it a dimension."""
    mappings = sorted(find_grid_mappings(dataset), key=str)
    names = [name for name in named_by(layer.variable, "grid_mapping") if name in mappings]
    return xr.Variable((), 0, next((dataset[name].attrs for name in names or mappings), {}))


def _rio(mapping: xr.Variable) -> Any:
    """rioxarray's accessor, which parses the grid mapping."""
    return xr.DataArray(0, coords={"spatial_ref": mapping}).rio


def find_crs(dataset: xr.Dataset, layer: xr.DataArray) -> Any:
    mapping = _mapping(dataset, layer)
    metres = metres_per_unit(dataset, layer.dims[-1])
    for key in mapping.attrs.keys() & {"false_easting", "false_northing"} if metres else ():
        # CF gives them in the coordinates' unit. Files that give metres would be far off the Earth.
        if (stated := numbers(mapping.attrs, key)) and abs(stated[0] * metres) < _FARTHEST:
            mapping.attrs[key] = stated[0] * metres
    try:
        crs = _rio(mapping).crs
    except (ValueError, RuntimeError, KeyError):
        crs = None
    plain = (_stated_crs(attrs) for attrs in (mapping.attrs, layer.attrs, dataset.attrs))
    crs = crs or next(filter(None, plain), None)
    if not crs and (name := mapping.attrs.get("grid_mapping_name")):
        raise _irregular(f"PROJ cannot read its grid mapping, {name!r}")
    return crs


def _stated_crs(attrs: Mapping[Any, Any]) -> Any:
    """Open Data Cube, stackstac and others keep the CRS in a plain attribute."""
    for key in (key for key in _PLAIN_CRS if isinstance(attrs.get(key), str | int | np.integer)):
        with suppress(CRSError):
            return CRS.from_user_input(
                f"EPSG:{attrs[key]}" if str(attrs[key]).isdigit() else attrs[key]
            )
    return None


def _spacing(
    dataset: xr.Dataset, dim: Hashable, stated: tuple[float, float] | None
) -> tuple[float, float]:
    """The first cell's outer edge, and the step. The stated ones are exact, unless stale."""
    labels = read_values(dim, dataset.variables[dim])
    if labels.dtype.kind not in "iuf":
        raise _irregular(f"{str(dim)!r} is not labelled with numbers")
    centres, places = labels.astype(float), np.arange(len(labels)) + 0.5
    candidates = [stated] if stated else []
    with suppress(PoolingError):
        candidates += filter(None, [find_edges(dataset, dim, "the result").spacing])
    if len(centres) > 1:
        step = (centres[-1] - centres[0]) / (len(centres) - 1)
        candidates.append((centres[0] - step / 2, step))
    rounding = 2 * np.spacing(abs(labels).max()) if labels.dtype.kind == "f" else 0
    for edge, step in candidates:
        if step and abs(edge + step * places - centres).max() <= abs(step) / 100 + rounding:
            return edge, step
    raise _irregular(
        f"{str(dim)!r} is not evenly spaced"
        if len(centres) > 1
        else f"{str(dim)!r} has one cell, of unknown size"
    )


def _irregular(reason: str) -> PoolingError:
    return PoolingError(
        f"A GeoTIFF cannot hold this result: {reason}. Use format zarr or netcdf.", option="format"
    )
