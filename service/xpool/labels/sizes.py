"""Cell sizes that a file holds as variables, such as dx and dy."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from xpool.graph.expr import Expr, Footprint, Region
from xpool.labels.centres import Axes, pooled_layout
from xpool_kernels.dtypes import FLOAT64, Array, mean_type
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
            sizes = sum(sizes.take(tap - taps.min(), self.dims.index(dim)) for tap in taps)
            sizes = sizes / axis.window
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
    return (starts + np.arange(axis.window)[:, None] * axis.dilation).clip(0, axis.size - 1)
