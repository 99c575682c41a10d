"""Cell areas on a sphere, from latitudes and longitudes."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import xarray as xr

from xpool.graph.expr import Expr, Footprint, Region, as_slices
from xpool.labels.centres import short_way
from xpool.labels.decoding import as_floats
from xpool.labels.dims import PooledDims
from xpool.labels.edges import angle_of, latitude_edges, midway
from xpool.labels.positions import unit_vectors
from xpool.labels.roles import Angle, find_bounds
from xpool_kernels import PoolingError
from xpool_kernels.dtypes import FLOAT64, Array

_RADIUS = 6_371_000.0


@dataclass(frozen=True, kw_only=True, eq=False)
class GridAreas(Expr):
    """Cell areas, from 1-D latitudes and longitudes, or their bounds."""

    def needs(self, region: Region) -> Sequence[Footprint]:
        return [{dim: (range(size),) for dim, size in self.sizes.items()}] * 2

    def compute(self, region: Region, cells: Sequence[Any]) -> Array:
        heights, widths = self.sides(cells)
        rows, columns = as_slices(region)
        return np.outer(heights[rows], widths[columns])

    def sides(self, cells: Sequence[Any]) -> tuple[Array, Array]:
        """For each row and each column, its factor of the area."""
        latitudes, longitudes = (
            one.transpose(dim, ...).data.astype(FLOAT64)
            for one, dim in zip(cells, self.dims, strict=True)
        )
        if latitudes.ndim == 1:
            latitudes = _pairs(latitude_edges(latitudes))
        if longitudes.ndim == 1:
            longitudes = _pairs(midway(np.unwrap(longitudes, period=360)))
        heights = abs(np.diff(np.sin(np.radians(latitudes.clip(-90, 90))))[:, 0])
        widths = np.diff(longitudes)[:, 0]
        widths = np.radians(abs(short_way(widths) if len(widths) > 1 else widths))
        return _RADIUS**2 * heights, widths


@dataclass(frozen=True, kw_only=True, eq=False)
class CurvedAreas(Expr):
    """Cell areas, from 2-D latitudes and longitudes, or their four-vertex bounds."""

    plane: PooledDims

    def needs(self, region: Region) -> Sequence[Footprint]:
        return [{dim: (self._with_neighbours(region, dim),) for dim in self.plane}] * 2

    def compute(self, region: Region, cells: Sequence[Any]) -> Array:
        latitude, longitude = (one.transpose(*self.dims, ...).data for one in cells)
        points = unit_vectors(latitude, longitude)
        if latitude.ndim == len(self.dims):
            edges = midway(midway(points, -3), -2)
            edges /= np.sqrt(_dot(edges, edges))[..., None]
            near, far = slice(None, -1), slice(1, None)
            order = [(near, near), (near, far), (far, far), (far, near)]
            a, b, c, d = (edges[..., rows, columns, :] for rows, columns in order)
        else:
            a, b, c, d = np.moveaxis(points, -2, 0)
        # In whatever order the vertices come, the four triangles cover the cell twice.
        twice = sum(_triangle(*three) for three in combinations((a, b, c, d), 3))
        areas: Array = np.asarray(_RADIUS**2 / 2 * twice)
        rows, columns = (
            slice(region[dim].start - self._with_neighbours(region, dim).start, None)
            for dim in self.plane
        )
        height, width = (len(region[dim]) for dim in self.plane)
        # Ocean models often give no position to land cells.
        return np.nan_to_num(areas[..., rows, columns][..., :height, :width])

    def _with_neighbours(self, region: Region, dim: Hashable) -> range:
        return range(max(region[dim].start - 1, 0), min(region[dim].stop + 1, self.sizes[dim]))


def cell_areas(dataset: xr.Dataset, dims: PooledDims) -> Expr:
    """In square metres: from bounds, else from edges midway between the centres."""
    names = [_find(dataset, kind, dims) for kind in ("latitude", "longitude")]
    latitude, longitude = (dataset.variables[name] for name in names)
    bounds = find_bounds(dataset)
    curved = latitude.ndim > 1
    if (set(latitude.dims) == set(longitude.dims)) != curved or (longitude.ndim > 1) != curved:
        raise _no_grid(f"{names[0]!r} and {names[1]!r} do not span the pooled dimensions")
    vertices = 4 if curved else 2
    has_bounds = [
        name in bounds and dataset[bounds[name]].size == dataset[name].size * vertices
        for name in names
    ]
    if curved:
        has_bounds = [all(has_bounds)] * 2
    inputs = []
    for name, bounded in zip(names, has_bounds, strict=True):
        if not bounded and any(dataset[name].sizes.get(dim) == 1 for dim in dims):
            raise _no_grid(f"{name!r} has one cell and no bounds, so its width is unknown")
        chosen = bounds[name] if bounded else name
        inputs.append(as_floats(chosen, dataset.variables[chosen]))
    if not curved:
        return GridAreas(
            sizes={**latitude.sizes, **longitude.sizes}, dtype=FLOAT64, inputs=(*inputs,)
        )
    sizes = dict(latitude.transpose(..., *dims).sizes)
    return CurvedAreas(sizes=sizes, dtype=FLOAT64, inputs=(*inputs,), plane=dims)


def _find(dataset: xr.Dataset, kind: Angle, dims: PooledDims) -> Hashable:
    bounds = find_bounds(dataset).values()
    found = [
        name
        for name, variable in dataset.variables.items()
        if angle_of(dataset, name) == kind and name not in bounds
        if len(set(dims) & set(variable.dims)) == min(variable.ndim, 2) > 0
    ]
    if not found:
        raise _no_grid(f"no {kind} in degrees lies along the pooled dimensions")
    # A rotated pole's 1-D angles give exact areas, and its 2-D ones only close ones.
    return min(found, key=lambda name: dataset.variables[name].ndim)


def _no_grid(reason: str) -> PoolingError:
    return PoolingError(
        f"Cell areas cannot be worked out: {reason}. Give the weights as a variable instead."
    )


def _pairs(edges: Array) -> Array:
    return np.stack([edges[:-1], edges[1:]], -1)


def _dot(a: Array, b: Array) -> Array:
    return np.asarray(a[..., 0] * b[..., 0] + a[..., 1] * b[..., 1] + a[..., 2] * b[..., 2])


def _triangle(a: Array, b: Array, c: Array) -> Array:
    """The solid angle of three unit vectors (Van Oosterom and Strackee)."""
    volume = abs(_dot(a, np.cross(b - a, c - a)))
    return np.asarray(2 * np.arctan2(volume, 1 + _dot(a, b) + _dot(b, c) + _dot(c, a)))
