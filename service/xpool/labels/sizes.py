"""Cell sizes that a file holds as variables, such as dx and dy."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from xpool.graph.expr import Expr, Footprint, Region
from xpool.labels.centres import Axes, pooled_layout
from xpool_kernels.dtypes import FLOAT64, Array, mean_type
from xpool_kernels.padding import CLIPPED
from xpool_kernels.spans import Spans
from xpool_kernels.window import Axis


@dataclass(frozen=True, kw_only=True, eq=False)
class _CellSizes(Expr):
    """The size of each cell of the result, from the sizes of the source's."""

    axes: Axes
    growth: float

    def needs(self, region: Region) -> Sequence[Footprint]:
        cells = {dim: _cells(axis, region[dim]) for dim, axis in self.axes.items()}
        return [{dim: (range(one.min(), one.max() + 1),) for dim, one in cells.items()}]

    def compute(self, region: Region, cells: Sequence[Any]) -> Array:
        sizes = cells[0].data.astype(FLOAT64)
        for dim, axis in self.axes.items():
            taps = _cells(axis, region[dim])
            place = self.dims.index(dim)
            shares = _shares(axis, region[dim]).reshape(
                *taps.shape, *[1] * (sizes.ndim - place - 1)
            )
            parts = zip(taps - taps.min(), shares, strict=True)
            sizes = sum(sizes.take(tap, place) * share for tap, share in parts) / shares.sum(0)
        return np.asarray(sizes * self.growth, self.dtype)


def cell_sizes(source: Expr, axes: Axes, growth: float) -> Expr:
    """Each window's mean, times ``growth``. Past the ends, the last cell's size goes on."""
    axes = {dim: axis for dim, axis in axes.items() if dim in source.sizes}
    dtype = mean_type(source.dtype).newbyteorder("=")
    return _CellSizes(
        **pooled_layout(source, axes), dtype=dtype, inputs=(source,), axes=axes, growth=growth
    )


def _cells(axis: Axis, windows: range) -> Array:
    """For each tap, its cell in each window."""
    starts, _ = axis.ends(windows)
    if isinstance(axis, Spans):
        cells = axis.cells[windows.start : windows.stop].T
        return np.where(cells == CLIPPED, starts, cells)
    return (starts + np.arange(axis.window)[:, None] * axis.dilation).clip(0, axis.size - 1)


def _shares(axis: Axis, windows: range) -> Array:
    """Likewise. A window beside the source takes the nearest cell."""
    if not isinstance(axis, Spans):
        return np.ones((axis.window, len(windows)))
    shares = axis.cells != CLIPPED if axis.shares is None else axis.shares
    shares = shares[windows.start : windows.stop].T
    return np.where(shares.any(0), shares, 1.0)
