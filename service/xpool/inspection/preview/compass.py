"""Turning a plane so that north is up and east is right."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import xarray as xr

from xpool.inspection.preview.sampling import Plane, affordable_part
from xpool.labels.dims import RasterDims
from xpool.labels.roles import angle, find_grid_mappings, text

_Steps: TypeAlias = tuple[float, float]
"""How a quantity changes from one row to the next, and from one column to the next."""

_AS_STORED: tuple[_Steps, _Steps] = (-1, 0), (0, 1)
_LENGTHS = ("m", "km", "meter", "meters", "metre", "metres", "kilometers", "kilometres")
_BUDGET = 32 * 2**20


@dataclass(frozen=True)
class Turn:
    """The transposition and the flips, in that order, that put north up."""

    transposes: bool
    flips: tuple[bool, bool]


@dataclass(frozen=True)
class Compass:
    """The directions of north and east: known steps, or planes of latitudes and longitudes."""

    north: _Steps | Plane
    east: _Steps | Plane

    def turn(self) -> Turn:
        """It may read coordinates, so it is for a worker."""
        north, east = (
            _measure(one, usual) if isinstance(one, Plane) else one
            for one, usual in zip((self.north, self.east), _AS_STORED, strict=True)
        )
        if abs(north[1]) > abs(north[0]):
            return Turn(True, (north[1] > 0, east[0] < 0))
        return Turn(False, (north[0] > 0, east[1] < 0))


def find_compass(dataset: xr.Dataset, dims: RasterDims, at: Mapping[Hashable, int]) -> Compass:
    """An image, which has no north, keeps its first row on top."""
    y, x = dims
    if y in dataset.indexes and _is_northing(dataset, y):
        return Compass((_direction(dataset, y), 0), (0, _direction(dataset, x)))
    if stated := _by_transform(dataset):
        return stated
    planes = {
        angle(name, one): Plane(name, one, dims, {d: at[d] for d in one.dims if d in at})
        for name, one in dataset.variables.items()
        if {y, x} <= {*one.dims} <= {y, x, *at} and one.dtype.kind in "iuf"
    }
    if "latitude" in planes:
        return Compass(planes["latitude"], planes.get("longitude", _AS_STORED[1]))
    return Compass((1 if y == "south_north" else -1, 0), _AS_STORED[1])


def _is_northing(dataset: xr.Dataset, dim: Hashable) -> bool:
    labels = dataset.variables[dim]
    return bool(
        angle(dim, labels) == "latitude"
        or text(labels.attrs, "axis") == "y"
        or text(labels.attrs, "standard_name") == "projection_y_coordinate"
        or (dim == "y" and (text(labels.attrs, "units") in _LENGTHS or find_grid_mappings(dataset)))
        or dim == "northing"
    )


def _direction(dataset: xr.Dataset, dim: Hashable) -> float:
    """By most steps, since longitudes may jump back."""
    if dim not in dataset.indexes or dataset.variables[dim].dtype.kind not in "iuf":
        return 1
    labels = dataset.variables[dim].to_numpy()[:9]
    falls = (labels[1:] < labels[:-1]).sum() > (labels[1:] > labels[:-1]).sum()
    return -1 if falls else 1


def _by_transform(dataset: xr.Dataset) -> Compass | None:
    for name in sorted(find_grid_mappings(dataset), key=str):
        words = text(dataset.variables[name].attrs, "GeoTransform").replace(",", " ").split()
        try:
            _, east_across, east_down, _, north_across, north_down = map(float, words)
        except ValueError:
            continue
        return Compass((north_down, north_across), (east_down, east_across))
    return None


def _measure(angles: Plane, usual: _Steps) -> _Steps:
    """The steps of degrees near the middle of a plane."""
    part = affordable_part(angles, _BUDGET)
    if part is None or min(map(len, part)) < 2:
        return usual
    rows, columns = (cells[max(len(cells) // 2 - 4, 0) :][:8] for cells in part)
    values = angles.read(rows, columns)
    with np.errstate(invalid="ignore"):
        steps = [(np.diff(values, axis=axis) + 180) % 360 - 180 for axis in (0, 1)]
    known = [one[np.isfinite(one)] for one in steps]
    if not all(one.size for one in known):
        return usual
    return float(np.median(known[0])), float(np.median(known[1]))
