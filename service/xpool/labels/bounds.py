"""Cell bounds: the outer edges of the cells that each window covers."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from xpool.graph.expr import Expr, Footprint, Region
from xpool.labels.centres import Axes, pooled_layout, short_way
from xpool_kernels.dtypes import FLOAT64, Array
from xpool_kernels.window import Axis

# Which vertices lie towards the next cell along each axis, in CF's order of vertices.
_CF_SIDES = {2: [[False, True]], 4: [[False, False, True, True], [False, True, True, False]]}
_SAMPLE = 9


@dataclass(frozen=True, kw_only=True, eq=False)
class CellBounds(Expr):
    """The bounds of each window.

    Its inputs are the source's bounds, then those that show how the vertices are ordered.
    """

    axes: Axes
    vertex: Hashable
    circular: tuple[bool, ...]
    """For each input, whether it holds longitudes."""

    def needs(self, region: Region) -> Sequence[Footprint]:
        vertices = {self.vertex: (range(self.sizes[self.vertex]),)}
        covered = {dim: (_hull(axis, region[dim]),) for dim, axis in self.axes.items()}
        sample = {dim: (_middle(size),) for dim, size in self.inputs[0].sizes.items()}
        return [covered | vertices] + [sample] * (len(self.inputs) - 1)

    def compute(self, region: Region, cells: Sequence[Any]) -> Array:
        source, *samples = cells
        sides = self._sides(samples)
        corners = []
        for vertex in region[self.vertex]:
            corner = source.isel({self.vertex: [vertex]})
            for (dim, axis), is_far in zip(self.axes.items(), sides[:, vertex], strict=True):
                laps, index = np.divmod(_covered(axis, region[dim])[int(is_far)], axis.size)
                corner = corner.isel({dim: index - _hull(axis, region[dim]).start})
                if laps.any() and len(self.axes) == 1 and source.dtype.kind in "iufmM":
                    corner = corner + xr.Variable(dim, laps) * self._period(source, dim, sides[0])
            corners.append(corner.transpose(*self.dims).data)
        return np.concatenate(corners, self.dims.index(self.vertex)).astype(self.dtype)

    def _period(self, source: xr.Variable, dim: Hashable, is_far: Array) -> xr.Variable:
        """The signed length of the whole axis, by which bounds go on past the seam."""
        near, far = (source.isel({self.vertex: vertex}) for vertex in np.argsort(is_far))
        if self.circular[0]:
            return far.copy(data=short_way((far - near).data)).sum([dim])
        return far.isel({dim: -1}) - near.isel({dim: 0})

    def _sides(self, samples: Sequence[xr.Variable]) -> Array:
        """For each axis and vertex, whether the vertex lies towards the next cell.

        Files order their vertices in every way, so this looks at where they really are.
        """
        usual = np.array(_CF_SIDES[self.sizes[self.vertex]])
        offsets, steps = [], []
        for sample, circular in zip(samples, self.circular[1:], strict=True):
            if sample.dtype.kind not in "iufmM":
                return usual
            values = sample.transpose(*self.axes, ..., self.vertex).data.astype(FLOAT64)
            differ = short_way if circular else np.asarray
            around = differ(values - values[..., :1])
            centre = around.mean(-1, keepdims=True)
            offsets.append([_typical(one) for one in np.moveaxis(around - centre, -1, 0)])
            moves = (np.diff(values[..., :1] + centre, axis=axis) for axis in range(len(self.axes)))
            steps.append([_typical(differ(move)) for move in moves])
        solution, _, rank, _ = np.linalg.lstsq(np.array(steps), np.array(offsets))
        return (
            solution > 0 if rank >= sum(axis.size > 1 for axis in self.axes.values()) > 0 else usual
        )


def bounds(
    source: tuple[Expr, bool],
    siblings: Sequence[tuple[Expr, bool]],
    vertex: Hashable,
    axes: Axes,
) -> CellBounds | None:
    """Each expression comes with whether it holds longitudes. None if the cells are no rectangles.

    ``siblings`` are all the bounds with the source's dimensions, itself included.
    """
    expr = source[0]
    axes = {dim: axes[dim] for dim in expr.dims if dim in axes}
    if expr.sizes[vertex] != 2 * len(axes):
        return None
    inputs, circular = zip(source, *(siblings if len(axes) == 2 else [source]), strict=True)
    return CellBounds(
        **pooled_layout(expr, axes),
        dtype=expr.dtype,
        inputs=inputs,
        axes=axes,
        vertex=vertex,
        circular=circular,
    )


def _covered(axis: Axis, windows: range) -> tuple[Array, Array]:
    """The first and last cell of each window. They leave the axis only across a seam."""
    starts, ends = axis.ends(windows)
    least, stop = (-axis.before, axis.size + axis.after) if axis.mode == "wrap" else (0, axis.size)
    first = starts + axis.taps_before(starts, least) * axis.dilation
    last = np.minimum(starts + (axis.taps_before(starts, stop) - 1) * axis.dilation, ends)
    # A window wholly in the padding takes the nearest cell.
    nearest = ((starts + ends + 1) // 2).clip(least, stop - 1)
    return np.where(first <= last, first, nearest), np.where(first <= last, last, nearest)


def _hull(axis: Axis, windows: range) -> range:
    first, last = _covered(axis, windows)
    start, stop = int(first.min()), int(last.max()) + 1
    return range(start, stop) if start >= 0 and stop <= axis.size else range(axis.size)


def _middle(size: int) -> range:
    start = max((size - _SAMPLE) // 2, 0)
    return range(start, min(start + _SAMPLE, size))


def _typical(values: Array) -> float:
    finite = values[np.isfinite(values)]
    return float(np.median(finite)) if finite.size else 0.0
