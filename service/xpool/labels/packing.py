"""Packing: a scale and an offset between stored numbers and the values that they mean."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from xpool.graph.expr import Expr, Mapped, mapped, stored
from xpool.labels.fills import numbers
from xpool_kernels import PoolingError
from xpool_kernels.dtypes import Array, DType, mean_type

_SHARED = ("scale_factor", "add_offset")
# rioxarray's lists, for bands that differ.
_BY_BAND = ("scales", "offsets")
ATTRIBUTES = (*_SHARED, *_BY_BAND)


@dataclass(frozen=True, eq=False)
class Packing:
    """A scale and an offset, such that a value is ``stored * scale + offset``.

    Each is a number, or an array along ``band``.
    """

    scale: Any
    offset: Any
    attrs: Mapping[str, Any]

    @property
    def is_by_band(self) -> bool:
        return bool(np.ndim(self.scale))

    def of_band(self, band: int) -> tuple[Any, Any]:
        return (
            (self.scale[band], self.offset[band]) if self.is_by_band else (self.scale, self.offset)
        )

    def unpacked_type(self, raw_type: DType) -> DType:
        """As in CF and xarray: the attributes' type, if it holds every stored value."""
        return np.result_type(mean_type(raw_type), *self.attrs.values())

    def unpacked_range(self, lowest: Any, highest: Any) -> tuple[float, float]:
        scale, offset = np.float64(self.scale), np.float64(self.offset)
        ends = [lowest * scale + offset, highest * scale + offset]
        return float(np.min(ends)), float(np.max(ends))

    def applied(
        self, function: Callable[..., Array], source: Expr, dtype: DType, temporary: int = 3
    ) -> Mapped:
        """``function`` is given the cells, and their ``scale`` and ``offset``."""
        if not self.is_by_band:
            shared = partial(function, scale=self.scale, offset=self.offset)
            return mapped(shared, source, dtype, temporary)
        both = [stored("scales", xr.Variable("band", one)) for one in (self.scale, self.offset)]
        return mapped(function, source, dtype, temporary, others=both)


def find_packing(attrs: Mapping[Any, Any], bands: int | None = None) -> Packing | None:
    found: dict[str, Any] = {}
    for key in (key for key in _SHARED if key in attrs):
        given = numbers(attrs, key)
        if len(given) != 1 or not np.isfinite(given[0]):
            raise PoolingError(f"Its {key} is {attrs[key]!r}. Set it to one finite number.")
        narrow = np.asarray(attrs[key]).dtype == np.float32
        found[key] = (np.float32 if narrow else np.float64)(given[0])
    both = [found.get("scale_factor", 1), found.get("add_offset", 0)]
    if bands and any(len(numbers(attrs, key)) == bands for key in _BY_BAND):
        lists = zip(_BY_BAND, both, strict=True)
        both = [np.full(bands, numbers(attrs, key) or one, float) for key, one in lists]
        found = dict(zip(_BY_BAND, both, strict=True))
    # GDAL gives every band a scale of 1 and an offset of 0.
    is_identity = np.all(both[0] == 1) and np.all(both[1] == 0)
    return None if is_identity else Packing(both[0], both[1], found)
