"""What a raster says of each of its bands: colours, transparency, names, units and tags."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import xarray as xr

from xpool.graph.expr import Expr, Footprint, Region, Sizes
from xpool_kernels.dtypes import FLOAT32, Array, mean_type

WHITE_IS_ZERO, PREMULTIPLIED = "white_is_zero", "premultiplied_alpha"
BY_BAND = ("band_names", "band_units", "band_tags")


@dataclass(frozen=True, kw_only=True, eq=False)
class _WithAlpha(Expr):
    """An expression of an image that has an alpha band."""

    alpha: int
    """The index of the alpha band, which hides nothing of itself."""

    def working_bytes(self, own: Sizes, inputs: Sequence[Sizes]) -> int:
        return prod(own.values()) * (self.dtype.itemsize + 2)

    def _is_colour(self, region: Region) -> xr.Variable:
        return xr.Variable("band", np.array(region["band"]) != self.alpha)


class _Visible(_WithAlpha):
    """The image, with the colours of transparent pixels missing."""

    def needs(self, region: Region) -> Sequence[Footprint]:
        # In one range, since a file that interleaves its bands decodes them together.
        bands = region["band"]
        return [{"band": (range(min(bands.start, self.alpha), max(bands.stop, self.alpha + 1)),)}]

    def compute(self, region: Region, cells: Sequence[Any]) -> Array:
        bands, first = region["band"], min(region["band"].start, self.alpha)
        own = cells[0].isel(band=slice(bands.start - first, bands.stop - first))
        hidden = ~(cells[0].isel(band=self.alpha - first) > 0) & self._is_colour(region)
        values: Array = own.data.astype(self.dtype)
        values[hidden.transpose(*self.dims).data] = np.nan
        return values


class _Opacity(_WithAlpha):
    """The weight of each cell: its pixel's alpha for a colour, and 1 for the alpha itself."""

    def needs(self, region: Region) -> Sequence[Footprint]:
        return [{"band": (range(self.alpha, self.alpha + 1),)}]

    def compute(self, region: Region, cells: Sequence[Any]) -> Array:
        alpha = np.fmax(cells[0].data.astype(self.dtype), 0)
        is_colour: Array = self._is_colour(region).set_dims(self.dims).data
        return np.asarray(np.where(is_colour, alpha, FLOAT32.type(1)))


def colours(attrs: dict[Any, Any]) -> list[str]:
    return str(attrs.get("color_interpretation", "")).split()


def has_alpha(attrs: dict[Any, Any]) -> bool:
    return bool({"alpha", PREMULTIPLIED} & {*colours(attrs)})


def find_alpha(variable: xr.Variable, plane: Sequence[Hashable]) -> int | None:
    """Premultiplied colours are weighted already."""
    named = colours(variable.attrs)
    is_by_band = len(named) == variable.sizes.get("band") and "band" not in plane
    is_usable = is_by_band and named[1:] and variable.dtype.kind in "iuf"
    return named.index("alpha") if is_usable and "alpha" in named else None


def visible(source: Expr, alpha: int) -> Expr:
    """With NaN for the colours of wholly transparent pixels."""
    return _Visible(
        sizes=source.sizes, dtype=mean_type(source.dtype), inputs=(source,), alpha=alpha
    )


def opacity(source: Expr, alpha: int) -> Expr:
    """Each cell's weight in an average."""
    return _Opacity(sizes=source.sizes, dtype=FLOAT32, inputs=(source,), alpha=alpha)
