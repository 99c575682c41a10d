"""From a raster's place on the ground to a grid mapping and coordinates, which any format holds."""

import json
from collections.abc import Hashable, Iterable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import rioxarray  # noqa: F401 (adds the rio accessor)
import xarray as xr
from affine import Affine
from rasterio.crs import CRS

from xpool.formats.variables import check_labels, unindexed
from xpool.labels.edges import Spacing

MAPPING = "spatial_ref"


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
    system = _coordinate_system(crs.to_wkt() if isinstance(crs, CRS) else crs)
    mapping, added = dict(system[MAPPING]), {}
    if not transform.is_identity:
        mapping["GeoTransform"] = " ".join(map(str, transform.to_gdal()))
        if transform.b == transform.d == 0:
            check_labels(8 * (dataset.sizes[y] + dataset.sizes[x]))
            down = Spacing(transform.f, transform.e).centres(dataset.sizes[y])
            across = Spacing(transform.c, transform.a).centres(dataset.sizes[x])
            added = {
                y: xr.Variable([y], down, system["y"]),
                x: xr.Variable([x], across, system["x"]),
            }
    elif points:
        mapping |= xr.Dataset().rio.write_gcps(points, points_crs)[MAPPING].attrs
    if rpcs:
        mapping["rpcs"] = json.dumps(rpcs.to_dict())
    if mapping:
        added[MAPPING] = xr.Variable((), np.array(0), mapping)
    added = {name: one for name, one in added.items() if name not in dataset.variables}
    variables = {**dataset.variables, **added}
    for name in names if MAPPING in added else ():
        variables[name] = variables[name].copy(deep=False)
        variables[name].attrs["grid_mapping"] = MAPPING
    return unindexed(variables, [*dataset.coords, *added], dataset.attrs, dataset.encoding)


@lru_cache(maxsize=64)
def _coordinate_system(crs: str | int | None) -> dict[Hashable, dict[str, Any]]:
    """The attributes that rioxarray gives the mapping and the axes. All tiles share them."""
    labels = xr.Dataset(coords={"y": [], "x": [], MAPPING: 0})
    labels = (labels.rio.write_crs(crs) if crs else labels).rio.write_coordinate_system()
    return {name: one.attrs for name, one in labels.variables.items()}
