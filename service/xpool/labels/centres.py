"""Coordinates at the centre of each window."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import cftime
import numpy as np

from xpool.graph.expr import Expr, Footprint, Region
from xpool.labels.roles import Angle
from xpool_kernels.dtypes import FLOAT64, INT64, Array
from xpool_kernels.window import Axis

Axes: TypeAlias = Mapping[Hashable, Axis]


@dataclass(frozen=True, kw_only=True, eq=False)
class Centres(Expr):
    """A coordinate, interpolated to the centre of each window."""

    axes: Axes
    angle: Angle | None

    def needs(self, region: Region) -> Sequence[Footprint]:
        needed = {}
        for dim, axis in self.axes.items():
            lower, _ = neighbours(axis, region[dim])
            needed[dim] = (range(lower.min(), min(lower.max() + 2, axis.size)),)
        return [needed]

    def compute(self, region: Region, cells: Sequence[Any]) -> Array:
        values = cells[0].data
        if self.dtype.kind in "iuf":
            values = values.astype(FLOAT64 if self.dtype.kind == "f" else self.dtype)
        for dim, axis in self.axes.items():
            first = neighbours(axis, region[dim])[0].min()
            values = interpolated(
                values, self.dims.index(dim), axis, region[dim], self.angle, first
            )
        return np.asarray(values, self.dtype)


def interpolated(
    values: Array, index: int, axis: Axis, windows: range, angle: Angle | None, start: int
) -> Array:
    """Along the array's axis ``index``, which begins at the cell ``start``."""
    lower, steps = neighbours(axis, windows)
    lower = lower - start
    # From the nearest cell, so that a centre on a cell has that cell's exact label.
    beyond = (steps > 0.5) & (axis.size > 1)
    nearest = values.take(lower + beyond, index)
    is_date = isinstance(next(values.flat, None), cftime.datetime)
    if axis.size == 1 or not (values.dtype.kind in "iufmM" or is_date):
        return np.asarray(nearest)
    first, second = values.take(lower, index), values.take(lower + 1, index)
    steps = (steps - beyond).reshape(-1, *[1] * (values.ndim - index - 1))
    if values.dtype.kind in "iu":
        steps = steps.astype(INT64)
    with np.errstate(invalid="ignore"):
        if angle == "longitude":
            moved = _longitudes(first, second, nearest, steps)
        else:
            moved = nearest + steps * (second - first)
    if angle == "latitude":
        moved = np.where(abs(nearest) <= 90, moved.clip(-90, 90), moved)
    return np.where(steps == 0, nearest, moved)


def centres(source: Expr, axes: Axes, angle: Angle | None) -> Centres:
    axes = {dim: axis for dim, axis in axes.items() if dim in source.sizes}
    dtype = source.dtype
    if dtype.kind in "iu":
        on_cells = all(axis.span % 2 and type(axis) is Axis for axis in axes.values())
        dtype = INT64 if on_cells else FLOAT64
    return Centres(
        **pooled_layout(source, axes),
        dtype=dtype.newbyteorder("=") if dtype.kind == "f" else dtype,
        inputs=(source,),
        axes=axes,
        angle=angle if dtype.kind in "if" else None,
    )


def at_centres(source: Expr, axes: Axes, angle: Angle | None = None) -> Expr:
    """Likewise, but unchanged if it lies along none of the axes."""
    return source if axes.keys().isdisjoint(source.dims) else centres(source, axes, angle)


def pooled_layout(source: Expr, axes: Axes) -> dict[str, Any]:
    """The ``sizes`` and ``strides`` of an expression that has one cell per window."""
    return {
        "sizes": {d: axes[d].count if d in axes else size for d, size in source.sizes.items()},
        "strides": {**source.strides}
        | {dim: axis.step * source.strides.get(dim, 1) for dim, axis in axes.items()},
    }


def short_way(degrees: Array) -> Array:
    """A difference of longitudes, taken the short way round the circle."""
    crosses = (abs(degrees) > 180) & (abs(degrees) <= 540)
    return np.where(crosses, degrees - 360 * np.sign(degrees), degrees)


def _longitudes(first: Array, second: Array, nearest: Array, steps: Array) -> Array:
    step = short_way(second - first)
    moved = nearest + steps * step
    # Across the seam, stay in the source's own range: -180 to 180, or 0 to 360.
    west = np.where(np.minimum(first, second) < 0, -180, 0)
    outside = (step != second - first) & ((moved < west) | (moved > west + 360))
    return np.asarray(np.where(outside, (moved - west) % 360 + west, moved))


def neighbours(axis: Axis, windows: range) -> tuple[Array, Array]:
    """The first of the two cells that place each window's centre, and the steps from it."""
    centre = axis.middles(windows)
    lower = np.floor(centre).clip(0, max(axis.size - 2, 0)).astype(INT64)
    return lower, centre - lower
