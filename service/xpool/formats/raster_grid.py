"""A result's place on the ground, as GDAL wants it."""

import json
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import rioxarray  # noqa: F401 (adds the rio accessor)
import xarray as xr
from affine import Affine
from rasterio.crs import CRS
from rasterio.errors import CRSError
from rasterio.rpc import RPC

from xpool.labels.decoding import as_floats
from xpool.labels.georeferencing import metres_per_unit, unpooled_axes
from xpool.labels.roles import angle, find_grid_mappings
from xpool.recipe import evaluate
from xpool_kernels import PoolingError


def find_grid(dataset: xr.Dataset, layer: xr.DataArray) -> dict[str, Any]:
    """Arguments for ``rasterio.open``. The layer's last two dimensions are its y and x."""
    y, x = layer.dims[-2:]
    mappings = sorted(find_grid_mappings(dataset), key=str)
    mapping = dataset[mappings[0]] if mappings else xr.DataArray(0)
    named = str(layer.attrs.get("grid_mapping", ""))
    mapping = dataset[named] if named in mappings else mapping
    reader = xr.DataArray(0, coords={"spatial_ref": mapping.variable}).rio
    crs = reader.crs or _stated_crs(layer.attrs) or _stated_crs(dataset.attrs)
    stated = mapping.attrs.get("GeoTransform")
    transform = Affine.from_gdal(*map(float, stated.split())) if stated else None
    angles = [one for name, one in dataset.variables.items() if angle(name, one)]

    if (crs or transform) and unpooled_axes(dataset, (y, x), layer.dims):
        raise _irregular(f"{str(y)!r} and {str(x)!r} are not its map's two dimensions")
    if transform is not None and (transform.b or transform.d):
        return {"crs": crs, "transform": transform}
    if points := reader.get_gcps():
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
        crs = crs or ("EPSG:4326" if kinds == ["latitude", "longitude"] and not mappings else None)
    elif transform is None and any({y, x} & set(one.dims) for one in angles):
        raise _irregular("its grid is curvilinear")
    rpcs = RPC(**json.loads(mapping.attrs["rpcs"])) if "rpcs" in mapping.attrs else None
    return {"crs": crs, "transform": transform, "rpcs": rpcs}


def _stated_crs(attrs: Mapping[Any, Any]) -> Any:
    """Open Data Cube and stackstac keep the CRS in a plain attribute."""
    try:
        return CRS.from_user_input(attrs["crs"]) if isinstance(attrs.get("crs"), str) else None
    except CRSError:
        return None


def _spacing(
    dataset: xr.Dataset, dim: Hashable, stated: tuple[float, float] | None
) -> tuple[float, float]:
    """The first cell's outer edge, and the step. The stated ones are exact, unless stale."""
    recipe = as_floats(dim, dataset.variables[dim])
    labels = evaluate(recipe, recipe.whole)
    if labels.dtype.kind not in "iuf":
        raise _irregular(f"{str(dim)!r} is not labelled with numbers")
    centres, places = labels.astype(float), np.arange(len(labels)) + 0.5
    candidates = [stated] if stated else []
    if len(centres) > 1:
        step = (centres[-1] - centres[0]) / (len(centres) - 1)
        candidates.append((centres[0] - step / 2, step))
    rounding = 2 * np.spacing(abs(labels).max()) if labels.dtype.kind == "f" else 0
    for edge, step in candidates:
        if step and abs(edge + step * places - centres).max() <= abs(step) / 100 + rounding:
            return edge, step
    raise _irregular(
        f"{str(dim)!r} is not evenly spaced"
        if centres[1:].size
        else f"{str(dim)!r} has one cell, of unknown size"
    )


def _irregular(reason: str) -> PoolingError:
    return PoolingError(f"A GeoTIFF cannot hold this result: {reason}. Use format zarr or netcdf.")
