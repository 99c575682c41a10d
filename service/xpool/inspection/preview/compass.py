"""Turning a plane so that north is up and east is right."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import xarray as xr

from xpool.inspection.preview.sampling import Plane, affordable_part
from xpool.labels.centres import short_way
from xpool.labels.decoding import read_values
from xpool.labels.dims import axis_of
from xpool.labels.edges import angle_of, coordinate_along
from xpool.labels.georeferencing import stated_transform
from xpool.labels.grids import only_numbers_cells
from xpool.labels.roles import angle, text
from xpool.labels.units import in_metres
from xpool_kernels.dtypes import Array

_Steps: TypeAlias = tuple[float, float]
"""How a quantity changes from one row to the next, and from one column to the next."""

_DOWN, _UP, _RIGHT = (1, 0), (-1, 0), (0, 1)
_BUDGET = 32 * 2**20
_MEASURED_CELLS = 8
_INCH = 0.0254


@dataclass(frozen=True)
class Turn:
    """The transposition and the flips, in that order, that put north up."""

    transposes: bool
    flips: tuple[bool, bool]


@dataclass(frozen=True)
class Compass:
    """The directions of north and east: known steps, or planes of latitudes and longitudes."""

    north: _Steps | Plane = _UP
    east: _Steps | Plane = _RIGHT

    def turn(self) -> Turn:
        """It may read coordinates, so it is for a worker."""
        north, east = (
            _measure(one, usual) if isinstance(one, Plane) else one
            for one, usual in ((self.north, _UP), (self.east, _RIGHT))
        )
        if abs(north[1]) > abs(north[0]):
            return Turn(True, (north[1] > 0, east[0] < 0))
        return Turn(False, (north[0] > 0, east[1] < 0))


def find_compass(dataset: xr.Dataset, plane: Plane) -> Compass | None:
    """None if the labels name no north, as those of an image do not."""
    y, x = plane.dims
    angles = _angle_planes(dataset, plane)
    rows = coordinate_along(dataset, y) if axis_of(dataset, y) == "Y" else None
    if (
        rows is not None
        and "latitude" in angles
        and only_numbers_cells(rows, dataset.variables[rows])
    ):
        rows = None
    if rows is not None and not _are_image_rows(dataset, rows, x):
        columns = coordinate_along(dataset, x)
        return Compass((_direction(dataset, rows), 0), (0, _direction(dataset, columns)))
    if transform := stated_transform(dataset):
        east_across, east_down, _, north_across, north_down, _ = transform
        return Compass((north_down, north_across), (east_down, east_across))
    if "latitude" in angles:
        return Compass(angles["latitude"], angles.get("longitude", _RIGHT))
    return Compass(_DOWN) if y == "south_north" else None


def _angle_planes(dataset: xr.Dataset, plane: Plane) -> dict[str | None, Plane]:
    dims, at = plane.dims, plane.at
    return {
        angle(name, one): Plane(name, one, dims, {d: at[d] for d in one.dims if d in at})
        for name, one in dataset.variables.items()
        if {*dims} <= {*one.dims} <= {*dims, *at} and one.dtype.kind in "iuf"
    }


def _are_image_rows(dataset: xr.Dataset, rows: Hashable, x: Hashable) -> bool:
    """An image counts them from the top, and a map from the south."""
    if angle_of(dataset, rows):
        return False
    unit = in_metres(text(dataset.variables[rows].attrs, "units"))
    is_small = unit is not None and unit <= _INCH
    is_named_so = "row" in str(rows).lower() or str(x).lower() in ("width", "w")
    return "ome" in dataset.encoding or is_small or (is_named_so and unit is None)


def _direction(dataset: xr.Dataset, name: Hashable | None) -> float:
    if name is None:
        return 1
    labels = read_values(name, dataset.variables[name][:_MEASURED_CELLS]).astype(float)
    steps = np.diff(labels)
    return _usual(short_way(steps) if angle_of(dataset, name) == "longitude" else steps) or 1


def _measure(angles: Plane, usual: _Steps) -> _Steps:
    """The steps of degrees near the middle of a plane."""
    part = affordable_part(angles, _BUDGET)
    if part is None:
        return usual
    values = angles.read(
        *(cells[max(len(cells) - _MEASURED_CELLS, 0) // 2 :][:_MEASURED_CELLS] for cells in part)
    )
    with np.errstate(invalid="ignore"):
        down, across = (_usual(short_way(np.diff(values, axis=axis))) for axis in (0, 1))
    return (down, across) if down or across else usual


def _usual(steps: Array) -> float:
    known = steps[np.isfinite(steps)]
    return float(np.median(known)) if known.size else 0
