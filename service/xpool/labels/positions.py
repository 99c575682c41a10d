"""The place of each window on a curvilinear grid, from its 2-D latitudes and longitudes."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from math import prod
from typing import Any

import numpy as np
import xarray as xr

from xpool.graph.expr import Expr, Footprint, Region, Sizes
from xpool.labels.centres import Axes, at_centres, centres, interpolated, neighbours, pooled_layout
from xpool.labels.decoding import as_floats
from xpool.labels.roles import Angle, angle, find_bounds
from xpool_kernels.dtypes import FLOAT64, Array, mean_type
from xpool_kernels.window import Axis


@dataclass(frozen=True, kw_only=True, eq=False)
class Positions(Expr):
    """One of the two angles at each window's centre. Its inputs are both, latitudes first."""

    axes: Axes
    angle: Angle

    def needs(self, region: Region) -> Sequence[Footprint]:
        return [{dim: (_reach(axis, region[dim]),) for dim, axis in self.axes.items()}] * 2

    def working_bytes(self, own: Sizes, inputs: Sequence[Sizes]) -> int:
        return 40 * prod(inputs[0].values()) + 320 * prod(own.values())

    def compute(self, region: Region, cells: Sequence[Any]) -> Array:
        order = (*(dim for dim in self.dims if dim not in self.axes), *self.axes)
        latitude, longitude = (one.transpose(*order).data.astype(FLOAT64) for one in cells)
        is_placed = (abs(latitude) <= 90) & (abs(longitude) <= 720)
        latitude[~is_placed] = longitude[~is_placed] = np.nan
        values = self._angles(region, latitude, longitude)
        return xr.Variable(order, values.astype(self.dtype)).transpose(*self.dims).to_numpy()

    def _angles(self, region: Region, latitude: Array, longitude: Array) -> Array:
        (rows, down), (columns, across) = (
            _around(axis, region[dim]) for dim, axis in self.axes.items()
        )
        # The four cells around each centre, along two new first axes.
        north, east = (
            np.array([[one[..., r, :][..., c] for c in columns] for r in rows])
            for one in (latitude, longitude)
        )
        points = _mixed(_mixed(unit_vectors(north, east), down[:, None, None]), across[:, None])
        found = self._degrees(points, np.fmin.reduce(east, (0, 1)), np.fmax.reduce(east, (0, 1)))

        # Rows that are parallels stay so, and a centre on a cell has that cell's exact label.
        is_plain = (north[:, 0] == north[:, 1]).all(0) & (east[0] == east[1]).all(0)
        is_plain |= np.outer(np.isin(down, (0, 1)), np.isin(across, (0, 1))) & np.isfinite(found)
        plain = self._plain(region, latitude if self.angle == "latitude" else longitude)
        found = np.where(is_plain, plain, found)

        for index in np.argwhere(np.isnan(found) & self._has_placed(region, latitude)):
            found[*index] = self._fitted(region, index, latitude, longitude)
        return found

    def _plain(self, region: Region, angles: Array) -> Array:
        for place, (dim, axis) in enumerate(self.axes.items(), start=angles.ndim - 2):
            first = _reach(axis, region[dim]).start
            angles = interpolated(angles, place, axis, region[dim], self.angle, first)
        return angles

    def _has_placed(self, region: Region, latitude: Array) -> Array:
        counts = np.isfinite(latitude)
        for place, (dim, axis) in zip((-2, -1), self.axes.items(), strict=True):
            sums = np.insert(counts.cumsum(place), 0, 0, place)
            starts, stops = _covered(axis, region[dim]) - _reach(axis, region[dim]).start
            counts = sums.take(stops, place) - sums.take(starts, place)
        return np.asarray(counts > 0)

    def _fitted(self, region: Region, index: Array, latitude: Array, longitude: Array) -> Array:
        """From a plane through those of the window's cells that have a place."""
        box, centre = [], []
        for (dim, axis), place in zip(self.axes.items(), index[-2:], strict=True):
            window, first = region[dim][place : place + 1], _reach(axis, region[dim]).start
            (start,), (stop,) = _covered(axis, window)
            box.append(slice(start - first, stop - first))
            centre.append(axis.middles(window)[0] - start)
        north, east = (one[*index[:-2], *box] for one in (latitude, longitude))
        is_placed = np.isfinite(north)
        cells, east = np.argwhere(is_placed), east[is_placed]
        points = unit_vectors(north[is_placed], east)
        slopes, *_ = np.linalg.lstsq(cells - cells.mean(0), points - points.mean(0))
        point = points.mean(0) + (centre - cells.mean(0)) @ slopes
        return self._degrees(point, east.min(), east.max())

    def _degrees(self, points: Array, west: Array, east: Array) -> Array:
        """Longitudes stay in the range of the cells that they come from."""
        x, y, z = (np.ascontiguousarray(points[..., axis]) for axis in range(3))
        if self.angle == "latitude":
            return np.asarray(np.degrees(np.arctan2(z, np.hypot(x, y)))).reshape(points.shape[:-1])
        middle = np.where(east - west > 180, np.where(west < 0, 0, 180), (west + east) / 2)
        degrees = np.degrees(np.arctan2(y, x)).reshape(points.shape[:-1])
        return np.asarray(degrees - 360 * np.round((degrees - middle) / 360))


def placed(dataset: xr.Dataset, name: Hashable, axes: Axes, plane: Axes) -> Expr:
    """A coordinate at the centre of each window. ``plane`` has the horizontal ones."""
    variable = dataset.variables[name]
    kind, source = angle(name, variable), as_floats(name, variable)
    is_curved = len(plane) == 2 and plane.keys() <= {*variable.dims}
    if not is_curved or plane.keys().isdisjoint(axes):
        return centres(source, axes, kind)
    if kind is None or (other := partner(dataset, name)) is None:
        return centres(source, axes, kind)
    both = [source, as_floats(other, dataset.variables[other])]
    positions = Positions(
        **pooled_layout(source, plane),
        dtype=mean_type(source.dtype).newbyteorder("="),
        inputs=tuple(both if kind == "latitude" else both[::-1]),
        axes=plane,
        angle=kind,
    )
    return at_centres(positions, {dim: one for dim, one in axes.items() if dim not in plane}, kind)


def partner(dataset: xr.Dataset, name: Hashable) -> Hashable | None:
    """A latitude's longitude, or the reverse. Ocean models have several, as ULAT and ULONG."""
    own, bounds = dataset.variables[name], find_bounds(dataset).values()
    others = [
        other
        for other, one in dataset.variables.items()
        if {*one.dims} == {*own.dims} and one.dtype.kind in "iuf" and other not in bounds
        if angle(other, one) not in (None, angle(name, own))
    ]
    return max(others, key=lambda n: SequenceMatcher(a=str(name), b=str(n)).ratio(), default=None)


def unit_vectors(latitude: Array, longitude: Array) -> Array:
    """Along a new last axis."""
    north, east = (np.radians(one, dtype=FLOAT64, order="C") for one in (latitude, longitude))
    flat = np.cos(north)
    return np.asarray(np.stack([flat * np.cos(east), flat * np.sin(east), np.sin(north)], -1))


def _mixed(pair: Array, steps: Array) -> Array:
    """A cell that has no part in a centre may have no place either."""
    first, second = pair
    between = np.where(steps == 1, second, first + steps * (second - first))
    return np.asarray(np.where(steps == 0, first, between))


def _around(axis: Axis, windows: range) -> tuple[list[Array], Array]:
    """The two cells that place each centre, counted in the block, and the steps from the first."""
    lower, steps = neighbours(axis, windows)
    first = _reach(axis, windows).start
    upper = np.minimum(lower + 1, axis.size - 1)
    return [lower - first, upper - first], steps * (axis.size > 1)


def _covered(axis: Axis, windows: range) -> Array:
    """Where each window's cells start and stop."""
    first, last = axis.ends(windows)
    return np.array([first, last + 1]).clip(0, axis.size)


def _reach(axis: Axis, windows: range) -> range:
    lower, (starts, stops) = neighbours(axis, windows)[0], _covered(axis, windows)
    start, stop = min(lower.min(), starts.min()), max(lower.max() + 2, stops.max())
    return range(int(start), min(int(stop), axis.size))
