"""Whether two grids lie in one coordinate reference system."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from xpool.labels.dims import RasterDims
from xpool.labels.edges import angle_of, coordinate_along
from xpool.labels.georeferencing import metres_per_unit
from xpool.labels.roles import find_data, text
from xpool_kernels import PoolingError

_DEGREES, _ROTATED, _OTHER = "degrees", "degrees about a rotated pole", "no stated CRS"
_METRES = ("m", "metre", "metres", "meter", "meters")


class _System(NamedTuple):
    """What a grid says of its coordinates."""

    crs: Any
    kind: str
    metres: float | None
    """In one unit."""

    def __str__(self) -> str:
        if self.crs is None:
            return self.kind
        if code := self.crs.to_epsg():
            return f"EPSG:{code}"
        method = self.crs.coordinate_operation
        is_unnamed = self.crs.name.lower() in ("undefined", "unknown", "unnamed")
        if is_unnamed and self.kind != _OTHER:
            return self.kind
        return (
            f"a {method.method_name} projection" if is_unnamed and method else repr(self.crs.name)
        )


def common_unit(
    source: xr.Dataset, raster: RasterDims, like: xr.Dataset, its_raster: RasterDims
) -> float:
    """The unit of like's coordinates, in the source's. Another CRS is refused.

    A grid that states no CRS is taken to be in the other's, if their coordinates are of one kind.
    """
    ours, theirs = _system(source, raster), _system(like, its_raster)
    if ours.kind != theirs.kind or (ours.crs and theirs.crs and not _agree(ours.crs, theirs.crs)):
        other = f"{theirs} with other parameters" if str(ours) == str(theirs) else theirs
        raise PoolingError(
            f"The source is in {ours}, and like in {other}, but xpool does not reproject. "
            "Use resolution, or reproject one of them with gdalwarp, CDO or xESMF."
        )
    return theirs.metres / ours.metres if ours.metres and theirs.metres else 1


@lru_cache(maxsize=64)
def is_one_crs(ours: str, theirs: str) -> bool:
    """Given as WKT."""
    from pyproj import CRS
    from pyproj.exceptions import CRSError

    try:
        return _agree(CRS(ours), CRS(theirs))
    except CRSError:
        return False


def _system(dataset: xr.Dataset, raster: RasterDims) -> _System:
    # Imported on demand: GDAL and PROJ take long to load.
    from pyproj import CRS

    from xpool.formats.raster_grid import find_crs

    maps = [dataset[name] for name in find_data(dataset) if {*raster} <= {*dataset[name].dims}]
    crs = find_crs(dataset, maps[0].transpose(..., *raster) if maps else dataset[raster.x])
    crs = CRS.from_wkt(crs.to_wkt()) if crs else None
    name = coordinate_along(dataset, raster.x)
    attrs = {} if name is None else dataset.variables[name].attrs
    is_rotated = text(attrs, "standard_name") == "grid_longitude" or name == "rlon"
    if is_rotated or (crs and crs.is_geographic and crs.is_derived):
        return _System(crs, _ROTATED, None)
    if crs.is_geographic if crs else name is not None and angle_of(dataset, name):
        return _System(crs, _DEGREES, None)
    stated = 1 if text(attrs, "units") in _METRES else metres_per_unit(dataset, raster.x)
    return _System(
        crs, _OTHER, stated or (crs.axis_info[0].unit_conversion_factor if crs else None)
    )


def _agree(ours: Any, theirs: Any) -> bool:
    """Formats spell one CRS in many ways, and models put latitudes on a sphere of their own."""
    from pyproj import Transformer
    from pyproj.exceptions import ProjError

    if ours.equals(theirs, ignore_axis_order=True):
        return True
    if all(codes := [ours.to_epsg(), theirs.to_epsg()]):
        return bool(codes[0] == codes[1])
    points = np.array([[5.0, 30.0], [40.0, 10.0]]) * (1 if ours.is_geographic else 20_000)
    try:
        moved = Transformer.from_crs(ours, theirs, always_xy=True).transform(*points)
    except ProjError:
        return False
    return np.allclose(moved, points, rtol=1e-7, atol=0)
