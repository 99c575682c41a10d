"""From a raster's place on the ground to a grid mapping and coordinates, which any format holds."""

import json
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np
import rioxarray  # noqa: F401 (adds the rio accessor)
import xarray as xr
from affine import Affine

from xpool.formats.variables import check_labels

_MAPPING = "spatial_ref"


class Placement(NamedTuple):
    """Where a raster lies on the ground, in rasterio's terms."""

    crs: Any
    transform: Any = Affine.identity()
    gcps: Any = ([], None)
    rpcs: Any = None


def georeferenced(
    dataset: xr.Dataset, names: Iterable[Hashable], y: Hashable, x: Hashable, place: Placement
) -> xr.Dataset:
    """With these variables put in that place. Coordinates that the dataset has stay."""
    crs, transform, (points, points_crs), rpcs = place
    labels = xr.Dataset(coords={"y": [], "x": []})
    if crs:
        labels.rio.write_crs(crs, inplace=True)
    if not transform.is_identity:
        labels.rio.write_transform(transform, inplace=True)
        if transform.b == transform.d == 0:
            check_labels(8 * (dataset.sizes[y] + dataset.sizes[x]))
            labels.coords["y"] = _centres(transform.f, transform.e, dataset.sizes[y])
            labels.coords["x"] = _centres(transform.c, transform.a, dataset.sizes[x])
            labels.rio.write_coordinate_system(inplace=True)
            labels = labels.rename({"y": y, "x": x})
    elif points:
        labels.rio.write_gcps(points, points_crs, inplace=True)
    if rpcs:
        mapping = labels.coords.get(_MAPPING, xr.DataArray(0))
        labels.coords[_MAPPING] = mapping.assign_attrs(rpcs=json.dumps(rpcs.to_dict()))
    added = {
        n: one for n, one in labels.variables.items() if one.size and n not in dataset.variables
    }
    dataset = dataset.assign_coords(added).copy()
    for name in names if _MAPPING in added else ():
        dataset.variables[name].attrs["grid_mapping"] = _MAPPING
    return dataset


def _centres(edge: float, step: float, count: int) -> Any:
    """Rounded as by rioxarray, so that a result aligns with what that opens."""
    return step * np.arange(count) + (edge + step / 2)
