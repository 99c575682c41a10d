"""Where the cells along a 1-D coordinate begin and end."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import xarray as xr

from xpool.labels.centres import short_way
from xpool.labels.decoding import read_values
from xpool.labels.dims import axis_of
from xpool.labels.georeferencing import stated_transform
from xpool.labels.roles import Angle, angle, find_bounds, find_grid_mappings, text
from xpool_kernels import PoolingError
from xpool_kernels.dtypes import FLOAT64, Array

# Coordinates in float64 are often sums of many steps, and so are off by more than their last bit.
LEAST_ROUNDING = 1e-12
# Of a cell. Files often give coordinates with only a few decimals.
SLIVER = 1 / 50


class Spacing(NamedTuple):
    """Of cells that are evenly spaced."""

    edge: float
    """The first cell's outer one."""
    step: float

    def at(self, places: Array) -> Array:
        return self.edge + self.step * places

    def centres(self, count: int) -> Array:
        """Rounded as by rioxarray, so that a result aligns with what that opens."""
        return self.step * np.arange(count) + (self.edge + self.step / 2)


@dataclass(frozen=True)
class Edges:
    """Cells that follow one another in one direction, in the coordinate's units.

    They may leave gaps. Longitudes have no jump, and latitudes stop at the poles.
    """

    name: Hashable
    angle: Angle | None
    centres: Array
    starts: Array
    stops: Array
    spacing: Spacing | None
    """That of the centres."""
    rounding: float

    @property
    def sign(self) -> int:
        return 1 if self.stops[0] > self.starts[0] else -1

    @property
    def length(self) -> float:
        return float(abs(self.stops[-1] - self.starts[0]))

    @property
    def narrowest(self) -> float:
        return float(abs(self.stops - self.starts).min())


def coordinate_along(dataset: xr.Dataset, dim: Hashable) -> Hashable | None:
    """The dimension's own coordinate, or else the one latitude or longitude along it."""
    along = {n: one for n, one in dataset.variables.items() if one.dims == (dim,)}
    angles = [name for name, one in along.items() if angle(name, one)]
    has_units = dim in along and text(along[dim].attrs, "units") not in ("", "1")
    name = angles[0] if len(angles) == 1 and dim not in angles and not has_units else dim
    is_usable = name in along and along[name].dtype.kind in "iuf"
    return name if is_usable and " since " not in text(along[name].attrs, "units") else None


def angle_of(dataset: xr.Dataset, name: Hashable) -> Angle | None:
    """Also for the x and y of a geographic CRS, to which rioxarray gives no attributes."""
    variable = dataset.variables[name]
    found = angle(name, variable)
    if found or variable.ndim != 1 or text(variable.attrs, "units"):
        return found
    mappings = (dataset.variables[one].attrs for one in find_grid_mappings(dataset))
    if not any(text(attrs, "crs_wkt").startswith("geog") for attrs in mappings):
        return None
    kinds: dict[str | None, Angle] = {"Y": "latitude", "X": "longitude"}
    return kinds.get(axis_of(dataset, variable.dims[0]))


def midway(centres: Array, axis: int = 0) -> Array:
    """The edges between the centres, and half a step beyond the outer ones."""
    centres = np.moveaxis(centres, axis, 0)
    first, last = 2 * centres[:1] - centres[1:2], 2 * centres[-1:] - centres[-2:-1]
    extended = np.concatenate([first, centres, last])
    edges: Array = (extended[:-1] + extended[1:]) / 2
    return np.moveaxis(edges, 0, axis)


def latitude_edges(centres: Array) -> Array:
    """Midway, but a Gaussian grid's outer rows reach the poles, a quarter of a row further on."""
    edges, steps = midway(centres), abs(np.diff(centres))
    if np.ptp(steps) > steps.max() / 1000:
        is_near = 90 - abs(edges[[0, -1]]) < steps[[0, -1]] / 3
        edges[[0, -1]] = np.where(is_near, np.copysign(90, edges[[0, -1]]), edges[[0, -1]])
    return edges


def find_edges(dataset: xr.Dataset, name: Hashable, whose: str) -> Edges:
    """From bounds, else the transform, else midway between the centres."""
    stored, kind = read_values(name, dataset.variables[name]), angle_of(dataset, name)
    centres = stored.astype(FLOAT64)
    centres = np.unwrap(centres, period=360) if kind == "longitude" else centres
    steps = np.diff(centres)
    is_sorted = (steps > 0).all() or (steps < 0).all()
    if not (centres.size and np.isfinite(centres).all() and is_sorted):
        raise PoolingError(
            f"{str(name)!r} of {whose} neither rises nor falls throughout, so its cells have no "
            "edges. Sort it, and drop any repeated or missing values."
        )
    # A raster's rows may reach a little past the poles. Centres far beyond are no latitudes.
    kind = None if kind == "latitude" and abs(centres).max() > 90 + _rounding(stored) else kind
    ends, of_bounds = _from_bounds(dataset, name, centres, kind)
    rounding = max(_rounding(stored), of_bounds)
    # Longitudes that were turned by 360 in float32 keep the rounding of the larger numbers.
    if kind == "longitude" and not (centres % 2**-16).any() and np.diff(steps).any():
        rounding = max(rounding, _rounding(np.array([360], np.float32)))
    rounding = min(rounding, SLIVER * abs(steps).min(initial=np.inf))
    places = np.arange(len(centres))
    spacings = _spacings(dataset, name, centres, ends)
    fitting = (one for one in spacings if abs(one.at(places + 0.5) - centres).max() <= rounding)
    if spacing := next((one for one in fitting if one.step), None):
        even = spacing.at(np.array([places, places + 1]))
        ends = even if ends is None or abs(even - ends).max() <= rounding else ends
    elif ends is None and steps.size:
        edges = latitude_edges(centres) if kind == "latitude" else midway(centres)
        ends = np.array([edges[:-1], edges[1:]])
    if ends is None:
        raise PoolingError(
            f"{str(name)!r} of {whose} has one cell and no bounds, so its width is unknown. "
            "Give it bounds."
        )
    starts, stops = ends.clip(-90, 90) if kind == "latitude" else ends
    return Edges(name, kind, centres, starts, stops, spacing, rounding)


def _rounding(values: Array) -> float:
    eps = float(np.finfo(values.dtype).eps) if values.dtype.kind == "f" else 0
    # Many tools widen float32 coordinates, whose steps then stay uneven.
    if eps and np.diff(values, 2, axis=0).any() and abs(values).max() < 1e38:
        is_widened = (values.astype(np.float32) == values).all() and (values % 0.125).any()
        eps = max(eps, float(np.finfo(np.float32).eps)) if is_widened else eps
    return 2 * max(eps, LEAST_ROUNDING) * float(abs(values.astype(FLOAT64)).max())


def _spacings(
    dataset: xr.Dataset, name: Hashable, centres: Array, ends: Array | None
) -> Iterator[Spacing]:
    """Those that it may have, the most exact first."""
    if (terms := stated_transform(dataset)) and not (terms[1] or terms[3]):
        is_x = axis_of(dataset, dataset.variables[name].dims[0]) != "Y"
        edge, step = (terms[2], terms[0]) if is_x else (terms[5], terms[4])
        # A slice keeps the transform of the whole raster.
        skipped = round((centres[0] - edge) / step - 0.5) if step else 0
        yield Spacing(edge + skipped * step, step)
    if len(centres) > 1:
        step = float(centres[-1] - centres[0]) / (len(centres) - 1)
        edge = float(centres[0]) - step / 2
        # Whoever stored 0.1 or 1/12 in float32 meant the fraction.
        for most in (1, 20, 400, 10_000):
            simple = Fraction(edge).limit_denominator(2 * most)
            yield Spacing(float(simple), float(Fraction(step).limit_denominator(most)))
        yield Spacing(edge, step)
    elif ends is not None:
        yield Spacing(float(ends[0, 0]), float(ends[1, 0] - ends[0, 0]))


def _from_bounds(
    dataset: xr.Dataset, name: Hashable, centres: Array, kind: Angle | None
) -> tuple[Array | None, float]:
    """The starts and the stops, and their rounding. None if it has no bounds, or they overlap."""
    variable, bounds = dataset.variables[name], find_bounds(dataset).get(name)
    if bounds is None or dataset.variables[bounds].size != 2 * len(centres):
        return None, 0
    stored = read_values(bounds, dataset.variables[bounds].transpose(*variable.dims, ...))
    if stored.dtype.kind not in "iuf" or not np.isfinite(stored).all():
        return None, 0
    ends = stored.T.astype(FLOAT64)
    if kind == "longitude" and (len(centres) > 1 or not ends.min() <= centres[0] <= ends.max()):
        ends += 360 * np.round((short_way(ends - centres) - (ends - centres)) / 360)
    # One cell runs as its bounds do.
    sign = np.sign(centres[-1] - centres[0] or ends[1, 0] - ends[0, 0])
    starts, stops = np.sort(sign * ends, 0)
    gaps, slack = starts[1:] - stops[:-1], SLIVER * (stops - starts).min()
    if not slack or (gaps < -slack).any():
        return None, 0
    stops[:-1] = np.where(gaps <= min(slack, 2 * _rounding(stored)), starts[1:], stops[:-1])
    return sign * np.array([starts, stops]), _rounding(stored)
