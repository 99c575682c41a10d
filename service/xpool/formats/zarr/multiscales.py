"""A pyramid as a Zarr group, in the words of the multiscales, proj and spatial conventions."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import xarray as xr
import zarr
from affine import Affine

from xpool.formats.raster_grid import find_place
from xpool.formats.writer import ChunkSizes
from xpool.formats.zarr.conventions import declared, place_attributes
from xpool.formats.zarr.reader import store_at
from xpool.formats.zarr.writer import ZarrWriter
from xpool.graph.expr import Sizes
from xpool.labels.attributes import Attributes
from xpool.labels.dims import RasterDims
from xpool.storage.paths import StoragePath

_METHODS = {"mean": "average", "median": "med"}


class MultiscalesWriter(ZarrWriter):
    """A Zarr group for each level."""

    def create(self, place: StoragePath, chunks: Sequence[ChunkSizes]) -> None:
        attrs, levels = describe(self.levels, self.plane, self.reductions, self.windows)
        self.create_group(xr.Dataset(attrs=attrs), {}, place)
        for number, (level, own) in enumerate(zip(levels, chunks, strict=True)):
            self.create_group(level, own, place / str(number))
        zarr.consolidate_metadata(store_at(place, read_only=False), zarr_format=self.zarr_format)

    def key(self, level: int, name: Hashable) -> str:
        return f"{level}/{name}"


def describe(
    levels: Sequence[xr.Dataset],
    raster: RasterDims,
    reductions: Mapping[Hashable, str],
    windows: Sequence[Sizes],
) -> tuple[Attributes, list[xr.Dataset]]:
    """The root's attributes, and the levels with theirs."""
    first = next(name for name in reductions if {*raster} <= {*levels[0][name].dims})
    crs, transform = find_place(levels[0], first, raster)
    sides = [[window[dim] for dim in raster] for window in windows]
    places = [
        level_place(crs, transform, raster, [level.sizes[dim] for dim in raster], window)
        for level, window in zip(levels, sides, strict=True)
    ]
    layout = [_entry(number, sides[number], place) for number, place in enumerate(places)]
    root = {"multiscales": {"layout": layout, **_method(reductions)}} | places[0]
    described = [level.copy() for level in levels]
    for level, place in zip(described, places, strict=True):
        level.attrs = declared(level.attrs, place)
    return declared(levels[0].attrs, root), described


def level_place(
    crs: Any,
    transform: Any,
    raster: Sequence[Hashable],
    shape: Sequence[int],
    window: Sequence[int],
) -> Attributes:
    """Windows lie side by side from the first cell on, so all levels share their corner."""
    return place_attributes(
        crs, transform and transform * Affine.scale(*window[::-1]), raster, shape
    )


def _entry(number: int, window: Sequence[int], place: Attributes) -> Attributes:
    transform = {"scale": [*map(float, window)], "translation": [0.0, 0.0]}
    own = {key: place[key] for key in ("spatial:shape", "spatial:transform") if key in place}
    derived = {"derived_from": "0"} if number else {}
    return {"asset": str(number), "transform": transform} | derived | own


def _method(reductions: Mapping[Hashable, str]) -> Attributes:
    """The convention has room for only one. Each variable's cell_methods has its own."""
    first, *others = set(reductions.values())
    return {} if others else {"resampling_method": _METHODS.get(first, first)}
