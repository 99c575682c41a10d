"""Packed integers, which the compiled kernels unpack as they read them."""

from typing import Any, NamedTuple

import numpy as np

from xpool_kernels.dtypes import Array


class Unpacking(NamedTuple):
    """A cell's value is ``cell * scale + offset``, in the type of those two."""

    scale: Any
    offset: Any
    fill: Any
    """The cell that stands for NaN, or None."""

    def apply(self, cells: Array) -> Array:
        values = cells.astype(self.scale.dtype) * self.scale + self.offset
        return np.asarray(
            values if self.fill is None else np.where(cells == self.fill, np.nan, values)
        )
