"""The cells whose centres lie in a bounding box."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import xarray as xr

from xpool.boxes import slabs, whole
from xpool.errors import listed
from xpool.graph.derived import read_box
from xpool.graph.taken import Cells
from xpool.labels.decoding import as_floats
from xpool.labels.dims import RasterDims, axis_of, find_planes
from xpool.labels.georeferencing import raster_order, stated_transform
from xpool.labels.matching import Numbers
from xpool.labels.positions import partner
from xpool.labels.roles import angle, find_bounds, find_data, text
from xpool_kernels import PoolingError
from xpool_kernels.dtypes import Array

_SLAB_CELLS = 2**19
_CROSSED = "its west beyond its east, which only longitudes allow"


class BBox(NamedTuple):
    """A box in the source's coordinates."""

    west: float
    south: float
    east: float
    north: float

    @classmethod
    def checked(cls, corners: Sequence[float]) -> "BBox":
        box = cls(*map(float, corners))
        if not np.isfinite(box).all():
            raise _malformed(box, "a number that is not finite")
        if box.south > box.north:
            raise _malformed(box, "its south above its north")
        return box

    def turns(self, longitudes: Array, rounding: float) -> Array:
        """The circles to add to each, to make it the first of its kind from ``west`` on."""
        return np.asarray(np.ceil((self.west - rounding - longitudes) / 360))

    def holds_longitudes(self, longitudes: Array, rounding: float) -> Array:
        width = self.east - self.west
        east = self.west + (width if width >= 0 else width % 360)
        return np.asarray(longitudes + 360 * self.turns(longitudes, rounding) <= east + rounding)

    def holds_latitudes(self, latitudes: Array, rounding: float) -> Array:
        return (latitudes >= self.south - rounding) & (latitudes <= self.north + rounding)


class Inside(NamedTuple):
    """The cells in a box along each dimension."""

    cells: dict[Hashable, Cells]
    shifts: dict[Hashable, Array]
    """For each 1-D longitude that changes, the degrees to add to each of the source's cells."""


def find_raster(dataset: xr.Dataset) -> RasterDims | None:
    """The rows and columns of the largest map."""
    with suppress(PoolingError):
        for name, plane in find_planes(dataset, find_data(dataset), None).items():
            if {*plane} <= {*dataset.variables[name].dims}:
                return raster_order(dataset, plane, dataset.variables[name])
    return None


def find_inside(dataset: xr.Dataset, corners: Sequence[float]) -> Inside:
    box = BBox.checked(corners)
    raster, inside = find_raster(dataset), Inside({}, {})
    pairs = list(_angle_pairs(dataset, raster))
    if raster and (axes := _axes(dataset, raster, has_angles=bool(pairs))):
        for name, axis in axes.items():
            add_axis(inside, name, dataset.variables[name], box, is_x=axis == "X")
    elif pairs:
        for pair in pairs:
            if not {*dataset.variables[pair[0]].dims[-2:]} <= {*inside.cells}:
                inside.cells.update(_by_angles(dataset, *pair, box) | inside.cells)
    elif raster and (transform := stated_transform(dataset)):
        inside.cells.update(_by_transform(dataset, raster, transform, box))
    else:
        raise PoolingError(
            "bbox needs horizontal coordinates or a transform, and the source has neither. "
            f"Use select on its dimensions, {listed(dataset.dims)}, as in x=0..99.",
            option="bbox",
        )
    return inside


def _axes(dataset: xr.Dataset, raster: RasterDims, *, has_angles: bool) -> dict[Hashable, str]:
    """Y or X for the raster's 1-D coordinates, and for those of any staggered grid."""
    names = [_along(dataset, dim, has_angles) for dim in raster]
    if None in names or [axis_of(dataset, dim) for dim in raster] != ["Y", "X"]:
        return {}
    kinds = {name: angle(name, dataset.variables[name]) for name in dataset.indexes}
    others = {name: "X" if kind == "longitude" else "Y" for name, kind in kinds.items() if kind}
    return dict(zip(names, "YX", strict=True)) | others


def _along(dataset: xr.Dataset, dim: Hashable, has_angles: bool) -> Hashable | None:
    """The 1-D coordinate. Beside 2-D angles, one without units only numbers the cells."""
    along = {n: one for n, one in dataset.variables.items() if one.dims == (dim,)}
    along = {n: one for n, one in along.items() if one.dtype.kind in "iuf"}
    angles = [name for name, one in along.items() if angle(name, one)]
    if dim in angles or len(angles) == 1:
        return dim if dim in angles else angles[0]
    if dim not in along or " since " in (units := text(along[dim].attrs, "units")):
        return None
    is_projected = "projection" in text(along[dim].attrs, "standard_name")
    return dim if is_projected or units not in ("", "1") or not has_angles else None


def _angle_pairs(
    dataset: xr.Dataset, raster: RasterDims | None
) -> Iterator[tuple[Hashable, Hashable]]:
    """Latitudes and longitudes that share their dimensions, those of the raster first."""
    bounds, variables = find_bounds(dataset).values(), dataset.variables
    names = [n for n, one in variables.items() if angle(n, one) == "latitude" and n not in bounds]
    for name in sorted(names, key=lambda n: not {*(raster or ())} <= {*variables[n].dims}):
        is_usable = variables[name].ndim and variables[name].dtype.kind in "iuf"
        if is_usable and (other := partner(dataset, name)) is not None:
            yield name, other


def add_axis(
    inside: Inside, name: Hashable, variable: xr.Variable, box: BBox, *, is_x: bool
) -> None:
    labels = Numbers(name, variable)
    values, rounding = labels.values.astype(float), labels.rounding
    least, most = (box.west, box.east) if is_x else (box.south, box.north)
    cells = labels.between(least - rounding, most + rounding)
    if angle(name, variable) == "longitude" and len(cells) < len(values):
        indices = np.flatnonzero(box.holds_longitudes(values, rounding))
        shifts = 360 * np.nan_to_num(box.turns(values, rounding))
        turned = (values + shifts)[indices]
        if shifts[indices].any() or (abs(np.diff(turned)) > 180).any():
            order = np.argsort(turned, kind="stable")
            # Some grids repeat their first column at the end.
            indices = indices[order][np.diff(turned[order], prepend=-np.inf) > 2 * rounding]
            inside.shifts[name] = shifts
            steps = np.diff((values + shifts)[indices])
            if steps.max(initial=0) > 1.5 * abs(np.diff(np.unwrap(values, period=360))).max(
                initial=0
            ):
                raise _malformed(
                    box, f"both ends of {str(name)!r} in it, but not what lies between"
                )
        cells = Cells.at(indices)
    elif least > most:
        raise _malformed(box, _CROSSED)
    if not cells:
        raise _empty(box, f"{str(name)!r} {labels.extent}")
    inside.cells[variable.dims[0]] = cells


def _by_angles(
    dataset: xr.Dataset, latitude: Hashable, longitude: Hashable, box: BBox
) -> dict[Hashable, Cells]:
    """The smallest box of indices that holds them, at any time. Of stations, just those inside."""
    dims = dataset.variables[latitude].dims
    exprs = [as_floats(n, dataset.variables[n].transpose(*dims)) for n in (latitude, longitude)]
    shape, unit = exprs[0].shape, next(exprs[0].leaves()).read_unit
    eps = float(np.finfo(np.result_type(exprs[0].dtype, np.float32)).eps)
    hits = [np.zeros(size, bool) for size in shape]
    least, most = np.full(2, np.inf), np.full(2, -np.inf)
    for part in slabs(whole(shape), [unit[dim] for dim in dims], _SLAB_CELLS):
        north, east = both = np.array([read_box(one, part) for one in exprs], float)
        is_placed = (abs(north) <= 90) & (abs(east) <= 720)
        east[~is_placed] = np.nan
        found = box.holds_latitudes(north, 90 * eps) & box.holds_longitudes(east, 180 * eps)
        for axis, along in enumerate(hits):
            along[part[axis]] |= found.any(tuple({*range(len(dims))} - {axis}))
        least = np.minimum(least, both[:, is_placed].min(1, initial=np.inf))
        most = np.maximum(most, both[:, is_placed].max(1, initial=-np.inf))
    if not hits[0].any():
        raise _empty(box, _extents((repr(str(latitude)), repr(str(longitude))), least, most))
    if len(dims) == 1:
        return {dims[0]: Cells.at(np.flatnonzero(hits[0]))}
    return {
        dim: _hull(np.flatnonzero(along)) for dim, along in zip(dims[-2:], hits[-2:], strict=True)
    }


def _by_transform(
    dataset: xr.Dataset, raster: RasterDims, transform: Sequence[float], box: BBox
) -> dict[Hashable, Cells]:
    if box.west > box.east:
        raise _malformed(box, _CROSSED)
    height, width = (dataset.sizes[dim] for dim in raster)
    # For y, then for x: the change across a column and down a row, and the origin.
    terms = np.reshape(transform, (2, 3))[::-1]
    corners = terms @ [[0.5, width - 0.5] * 2, np.repeat([0.5, height - 0.5], 2), [1] * 4]
    slack = 1e-12 * abs(corners).max() * np.array([-1, 1])
    limits = np.array([[box.south, box.north], [box.west, box.east]]) + slack
    found = []
    for top in range(0, height, _SLAB_CELLS):
        rows = np.arange(top, min(top + _SLAB_CELLS, height))
        first, last = _crossings(rows, width, terms, limits)
        if (hit := first <= last).any():
            found.append([rows[hit][[0, -1]], [first[hit].min(), last[hit].max()]])
    if not found:
        raise _empty(box, _extents("yx", corners.min(1), corners.max(1)))
    return {dim: _hull(np.array(found)[:, place]) for place, dim in enumerate(raster)}


def _crossings(rows: Array, width: int, terms: Array, limits: Array) -> tuple[Array, Array]:
    """Each row is a line, which crosses the box in one run of columns: its first and its last."""
    first, last = np.zeros(len(rows)), np.full(len(rows), width - 1.0)
    for (across, down, origin), ends in zip(terms, limits, strict=True):
        offsets = ends[:, None] - (origin + down * (rows + 0.5) + across / 2)
        if across:
            enters, leaves = np.sort(offsets / across, 0)
            first, last = np.maximum(first, np.ceil(enters)), np.minimum(last, np.floor(leaves))
        else:
            last[(offsets[0] > 0) | (offsets[1] < 0)] = -1
    return first, last


def _hull(indices: Array) -> Cells:
    return Cells((range(int(indices.min()), int(indices.max()) + 1),))


def _extents(names: Sequence[str], least: Array, most: Array) -> str:
    ends = zip(names, least, most, strict=True)
    return ", and ".join(f"{name} runs from {low:.8g} to {high:.8g}" for name, low, high in ends)


def _named(box: BBox) -> str:
    return "bbox " + ",".join(f"{one:.12g}" for one in box)


def _malformed(box: BBox, fault: str) -> PoolingError:
    return PoolingError(f"{_named(box)} has {fault}. Give west, south, east, north.", option="bbox")


def _empty(box: BBox, extent: str) -> PoolingError:
    return PoolingError(
        f"{_named(box)} holds no cell's centre: {extent}. "
        "Give west, south, east, north in the source's own coordinates.",
        option="bbox",
    )
