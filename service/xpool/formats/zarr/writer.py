"""A result as a Zarr store, as xarray lays one out."""

import json
from collections.abc import Hashable, Mapping, Sequence
from contextlib import closing
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import ZarrStore
from zarr.codecs import BloscCodec

from xpool.formats.writer import ChunkSizes, StoreWriter, write_outline
from xpool.formats.zarr.conventions import declared, place_attributes
from xpool.formats.zarr.keys import chunk_codec
from xpool.formats.zarr.reader import store_at
from xpool.formats.zarr.shards import Chunking
from xpool.labels.attributes import without
from xpool.labels.dims import RasterDims
from xpool.labels.fills import numbers
from xpool.labels.georeferencing import metres_per_unit
from xpool.labels.roles import find_data, find_grid_mappings
from xpool.schema.formats import is_named_ome
from xpool.schema.request import Codec
from xpool.storage.paths import StoragePath
from xpool.storage.stores import METADATA
from xpool_kernels import PoolingError


class ZarrWriter(StoreWriter):
    """Writes a result as a Zarr group, as xarray lays one out."""

    def check(self) -> list[str]:
        """A variable's name becomes its folder's."""
        for name in map(str, self.levels[0].variables):
            if name in (*METADATA, ".zattrs", ".", "..") or {"/", "\\"} & {*name}:
                raise PoolingError(
                    f"Zarr does not allow the name {name!r}. Rename it, or use format netcdf."
                )
        if not self.windows and is_named_ome(self.target):
            return ["The result is plain Zarr, whatever its name. Only a pyramid is OME-Zarr."]
        return []

    def create(self, place: StoragePath, chunks: Sequence[ChunkSizes]) -> None:
        self.create_group(_placed_for_gdal(self.levels[0], self.raster), chunks[0], place)

    def key(self, level: int, name: Hashable) -> str:
        return str(name)

    def create_group(self, template: xr.Dataset, chunks: ChunkSizes, place: StoragePath) -> None:
        """Write the metadata and the variables in memory. Those in ``chunks`` are left empty."""
        version = self.zarr_format
        template = template.copy()
        template.attrs = storable(template.attrs)
        crs = [template[name].attrs.get("crs_wkt") for name in find_grid_mappings(template)]
        for one in template.variables.values():
            one.attrs = storable(one.attrs)
        for name, sizes in chunks.items():
            one = template.variables[name]
            one.encoding.update(
                Chunking.of(self, one.dims, sizes)._asdict(),
                compressors=compressors(self.codec, version, one.dtype),
            )
            if version == 3 and "_FillValue" in one.attrs:
                one.encoding["fill_value"] = one.attrs["_FillValue"]
            elif version == 3 and one.dtype.kind in "iu":
                # Zarr 3 must have one, and GDAL takes it for nodata. 0 would hide many cells there.
                one.encoding["fill_value"] = min(np.iinfo(one.dtype).max, 2**63 - 1)
            if len(crs) == 1 and crs[0] and one.ndim > 1 and name in find_data(template):
                one.attrs.setdefault("_CRS", {"wkt": crs[0]})  # Where GDAL looks for it.
        store = ZarrStore.open_group(
            store_at(place, read_only=False),
            mode="w-",
            zarr_format=version,
            consolidate_on_close=True,
            # With every chunk stored, a missing one is a fault and never just missing data.
            write_empty=True,
        )
        with closing(store):
            write_outline(template, store, chunks)


def _placed_for_gdal(result: xr.Dataset, raster: RasterDims | None) -> xr.Dataset:
    """GDAL takes neither a rotated transform nor the coordinates' unit from a grid mapping."""
    mappings = [result[name].attrs for name in find_grid_mappings(result)]
    is_rotated = any(any(numbers(attrs, "GeoTransform")[2:5:2]) for attrs in mappings)
    metres = metres_per_unit(result, raster.x) if mappings and raster else None
    if raster is None or not (is_rotated or metres):
        return result
    # Imported on demand: GDAL takes long to load.
    from xpool.formats.raster_grid import find_place

    result, shape = result.copy(), [result.sizes[dim] for dim in raster]
    for name in (name for name in find_data(result) if {*raster} <= {*result[name].dims}):
        crs, transform = find_place(result, name, raster)
        variable = result.variables[name]
        if is_rotated:
            variable.attrs = declared(
                variable.attrs, place_attributes(crs, transform, raster, shape)
            )
        elif crs and crs.is_projected:
            terms = without(crs.to_dict(), "units") | {"to_meter": metres}
            variable.attrs["_CRS"] = {"wkt": crs.from_dict(terms).to_wkt()}
    return result


def compressors(codec: Codec | None, version: int, dtype: np.dtype[Any]) -> list[Any] | None:
    """`chunk_codec`, for the store's metadata."""
    if (blosc := chunk_codec(codec)) is None:
        return None
    if version == 2:
        return [blosc]
    return [
        BloscCodec(
            cname=blosc.cname, clevel=blosc.clevel, shuffle="shuffle", typesize=dtype.itemsize
        )
    ]


def storable(attrs: Mapping[Any, Any]) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        return value.decode(errors="replace") if isinstance(value, bytes) else value.tolist()

    return {
        key: value if key == "_FillValue" else json.loads(json.dumps(value, default=plain))
        for key, value in attrs.items()
    }
