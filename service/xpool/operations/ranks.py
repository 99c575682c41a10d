"""The median and the mode of large windows, which are sorted one at a time.

The kernels sort many windows side by side. That is quicker for small ones, but at 1024x1024 it
takes a hundred times as long.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from math import prod
from typing import Any

import numpy as np

from xpool.errors import about
from xpool.graph.expr import Region, Sizes
from xpool.operations.cells import as_result, is_valid
from xpool.operations.pooled import Pooled
from xpool_kernels.dtypes import FLOAT64, INT64, Array
from xpool_kernels.stopping import until_stopped

_LARGE_WINDOW = 64 * 64


@dataclass(frozen=True, kw_only=True, eq=False)
class _Ranked(Pooled):
    def compute(self, region: Region, cells: Sequence[Any]) -> Array:
        x, pooling = self._for_kernel(cells[0]), self.pooling
        pick, dtype = (
            (_mode, pooling.cell_type) if pooling.reduction.selects else (_median, FLOAT64)
        )
        shape = [len(region[dim]) for dim in self._kernel_order]
        values, valid, present = (np.zeros(shape, one) for one in (dtype, INT64, INT64))
        height, width = pooling.rows.window, pooling.columns.window
        for index in until_stopped(np.ndindex(*shape)):
            top, left = index[-2] * height, index[-1] * width
            window = x[index[:-2]][top : top + height, left : left + width]
            window = window.astype(pooling.cell_type, order="C").ravel()
            found = window[is_valid(pooling, window)] if pooling.rules.masked else window
            valid[index], present[index] = found.size, window.size
            if found.size:
                # For narrow integers, that is a radix sort.
                found.sort(kind="stable" if found.itemsize <= 2 else None)
                values[index] = pick(found)
        with about(self.name):
            return self._from_kernel(as_result(pooling, values, valid, present))

    def working_bytes(self, own: Sizes, inputs: Sequence[Sizes]) -> int:
        cells = self.pooling.rows.window * self.pooling.columns.window
        return cells * (3 * self.pooling.cell_type.itemsize + 18) + 80 * prod(own.values())


def ranked(level: Pooled) -> Pooled:
    """The quicker expression for a level of medians or modes. Both give the same values."""
    if level.pooling.rows.window * level.pooling.columns.window <= _LARGE_WINDOW:
        return level
    return _Ranked(**{field.name: getattr(level, field.name) for field in fields(level)})


def _median(rising: Array) -> float:
    low, high = float(rising[(rising.size - 1) // 2]), float(rising[rising.size // 2])
    return low if low == high else low / 2 + high / 2


def _mode(rising: Array) -> Any:
    edges = np.flatnonzero(np.r_[True, rising[1:] != rising[:-1], True])
    return rising[edges[np.diff(edges).argmax()]]
