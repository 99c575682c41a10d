"""A message's grid: its shape, the order of its points, and its place on the Earth."""

import re
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from xpool.boxes import Box
from xpool.formats.grib.handles import Handle, gaussian_latitudes, opened
from xpool.formats.variables import check_labels
from xpool.graph.derived import on_demand
from xpool_kernels import PoolingError
from xpool_kernels.dtypes import FLOAT64, Array

GRID_MAPPING = "crs"

_ANGLES = {
    "latitude": {"units": "degrees_north", "standard_name": "latitude", "long_name": "latitude"},
    "longitude": {"units": "degrees_east", "standard_name": "longitude", "long_name": "longitude"},
}
# Each with the keys of its cells' width and height.
_PROJECTED = {
    "lambert": ("DxInMetres", "DyInMetres"),
    "polar_stereographic": ("DxInMetres", "DyInMetres"),
    "mercator": ("DiInMetres", "DjInMetres"),
    "lambert_azimuthal_equal_area": ("DxInMetres", "DyInMetres"),
}
_MOST_GAUSSIAN_ROWS = 2**14
# By the first of these keys that a message has.
_IRREGULAR = {
    "pl": ("its rows differ in length, as on a reduced Gaussian grid", "cdo setgridtype,regular"),
    "J": ("it holds spectral coefficients", "cdo sp2gp"),
    "edition": ("it is unstructured, or its rows and columns are not stated", "cdo remapcon"),
}
# GRIB 1 gives angles to a thousandth of a degree, which is some 100 m.
_ROUNDING = {"degrees": 1.5e-3, "m": 200.0}


class Scanning(NamedTuple):
    """How a message's values lie on its grid. Directions are left to the coordinates."""

    shape: tuple[int, int]
    is_by_column: bool
    alternates: bool

    def arranged(self, values: Array) -> Array:
        lines = values.reshape(self.shape[::-1] if self.is_by_column else self.shape)
        if self.alternates:
            lines = lines.copy()
            lines[1::2] = lines[1::2, ::-1]
        return lines.T if self.is_by_column else lines


@dataclass(frozen=True, eq=False)
class Grid:
    """A rectangular grid, with no coordinates if its projection is not known here."""

    kind: str
    scanning: Scanning
    dims: tuple[str, str]
    coordinates: dict[str, xr.Variable] = field(default_factory=dict)

    def __str__(self) -> str:
        return "{}x{} {}".format(*self.scanning.shape, self.kind)

    def is_like(self, other: "Grid") -> bool:
        """The two editions differ in precision, and in the range of their longitudes."""
        if self is other:
            return True
        if len({(one.kind, one.scanning, *one.coordinates) for one in (self, other)}) > 1:
            return False
        for dim in self.coordinates.keys() & self.dims:
            own, unit = self.coordinates[dim], self.coordinates[dim].attrs["units"].split("_")[0]
            apart = own.values - other.coordinates[dim].values
            if abs(apart if unit == "m" else (apart + 180) % 360 - 180).max() > _ROUNDING[unit]:
                return False
        own_crs, other_crs = (one.coordinates.get(GRID_MAPPING) for one in (self, other))
        return own_crs is None or other_crs is None or own_crs.attrs == other_crs.attrs


@dataclass(frozen=True)
class GridSource:
    """A header that stands for all those with its grid section."""

    section: bytes
    header: bytes = field(compare=False)


@lru_cache(maxsize=64)
def find_grid(source: GridSource) -> Grid:
    with opened(source.header) as keys:
        kind, scanning = str(keys["gridType"]), _scanning(keys)
        if kind in ("regular_ll", "regular_gg"):
            return Grid(kind, scanning, ("latitude", "longitude"), _geographic(keys))
        if kind in ("rotated_ll", "rotated_gg") and not keys["angleOfRotationInDegrees"]:
            return Grid(kind, scanning, ("y", "x"), _rotated(keys))
        if kind in _PROJECTED:
            return Grid(kind, scanning, ("y", "x"), _projected(keys, scanning.shape))
        return Grid(kind, scanning, ("y", "x"))


def _scanning(keys: Handle) -> Scanning:
    sizes = keys.found(["Nj", "Ni"]) or keys.found(["Ny", "Nx"])
    if len(sizes) < 2:
        cause, tool = next(said for key, said in _IRREGULAR.items() if key in keys)
        raise PoolingError(
            f"its grid is not rectangular: {cause}. Put it on a regular grid first, "
            f"as with {tool}, or download it on one."
        )
    rows, columns = sizes.values()
    if not 0 < rows * columns == keys["numberOfDataPoints"]:
        raise ValueError("the grid's size is not its number of points")
    check_labels(FLOAT64.itemsize * (rows + columns))
    flags = keys.found(["jPointsAreConsecutive", "alternativeRowScanning"]).get
    is_by_column, alternates = flags("jPointsAreConsecutive"), flags("alternativeRowScanning")
    return Scanning((rows, columns), bool(is_by_column), bool(alternates))


def _geographic(keys: Handle) -> dict[str, xr.Variable]:
    latitudes = _latitudes(keys)
    direction = {"stored_direction": "decreasing"} if latitudes[0] > latitudes[-1] else {}
    return {
        "latitude": xr.IndexVariable("latitude", latitudes, _ANGLES["latitude"] | direction),
        "longitude": xr.IndexVariable("longitude", _longitudes(keys), _ANGLES["longitude"]),
    }


def _ends(keys: Handle, angle: str) -> list[float]:
    return [keys.real(f"{angle}Of{end}GridPointInDegrees") for end in ("First", "Last")]


def _latitudes(keys: Handle) -> Array:
    first, last = _ends(keys, "latitude")
    if keys["gridType"].endswith("_ll"):
        return np.linspace(first, last, keys["Nj"])
    if keys["N"] > _MOST_GAUSSIAN_ROWS:  # The time to find them grows with its square.
        raise ValueError("no Gaussian grid is so fine")
    rows = np.array(gaussian_latitudes(keys["N"]))[:: 1 if first > last else -1]
    return rows[abs(rows - first).argmin() :][: keys["Nj"]]


def _longitudes(keys: Handle) -> Array:
    """From the ends, since the stated increment is rounded."""
    (first, last), count = _ends(keys, "longitude"), keys["Ni"]
    if count > 1 and keys["iScansNegatively"]:
        last -= 360 * (last >= first)
    elif count > 1 and last <= first:
        first, last = (first - 360, last) if first > 0 else (first, last + 360)
    return np.linspace(first, last, count)


def _rotated(keys: Handle) -> dict[str, xr.Variable]:
    mapping = {
        "grid_mapping_name": "rotated_latitude_longitude",
        "grid_north_pole_latitude": -keys["latitudeOfSouthernPoleInDegrees"],
        "grid_north_pole_longitude": keys["longitudeOfSouthernPoleInDegrees"] % 360 - 180,
    }
    return _placed(_latitudes(keys), _longitudes(keys), "degrees", mapping)


def _projected(keys: Handle, shape: tuple[int, int]) -> dict[str, xr.Variable]:
    from pyproj import CRS, Proj  # It takes long to import, and most grids do not need it.

    # GRIB 1 states a positive latitude of true scale at either pole, which PROJ takes for north.
    crs = CRS(re.sub(r"lat_ts=(?=\d\S* \+lat_0=-90)", "lat_ts=-", keys["projString"]))
    left, top = Proj(crs)(
        keys["longitudeOfFirstGridPointInDegrees"], keys["latitudeOfFirstGridPointInDegrees"]
    )
    across, down = map(keys.real, _PROJECTED[keys["gridType"]])
    y = top + np.arange(shape[0]) * (down if keys["jScansPositively"] else -down)
    x = left + np.arange(shape[1]) * (-across if keys["iScansNegatively"] else across)
    return _placed(y, x, "m", crs.to_cf())


def _placed(y: Array, x: Array, units: str, mapping: dict[str, Any]) -> dict[str, xr.Variable]:
    names = {
        "m": ("projection_y_coordinate", "projection_x_coordinate"),
        "degrees": ("grid_latitude", "grid_longitude"),
    }
    coordinates: dict[str, xr.Variable] = {
        dim: xr.IndexVariable(dim, values, {"units": units, "standard_name": name})
        for dim, values, name in zip("yx", (y, x), names[units], strict=True)
    }
    for angle, attrs in _ANGLES.items():
        read = partial(_unprojected, angle, mapping, y, x)
        coordinates[angle] = on_demand(read, ("y", "x"), (len(y), len(x)), FLOAT64, attrs)
        coordinates[angle].encoding["follows_axes"] = True
    return coordinates | {GRID_MAPPING: xr.Variable((), np.int32(0), mapping)}


def _unprojected(angle: str, mapping: dict[str, Any], y: Array, x: Array, box: Box) -> Array:
    from pyproj import CRS, Transformer

    # Looking up the default prime meridian by its name would take a third of a second.
    crs = CRS.from_cf({"longitude_of_prime_meridian": 0.0} | mapping)
    transformer = Transformer.from_crs(crs, crs.source_crs, always_xy=True)
    longitudes, latitudes = transformer.transform(*np.meshgrid(x[box[1]], y[box[0]]))
    if angle == "latitude":
        return np.asarray(latitudes)
    return np.asarray(longitudes % 360 if crs.is_projected else longitudes)
