"""Writing GeoTIFF: one band for each plane of each pooled variable."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import xarray as xr
from rasterio.io import MemoryFile

from xpool.boxes import Box, chunk_counts, grid, overlap, shape_of, spanned, whole
from xpool.errors import listed
from xpool.formats.raster_grid import find_grid
from xpool.formats.tiff import attribute_tables, tags
from xpool.formats.tiff.directories import Directory, DirectoryReader
from xpool.formats.tiff.gdal_files import HANDLERS, writing
from xpool.formats.tiff.tiled_file import TiledFile
from xpool.formats.tiff.tiles import TileEncoder, unpack_tiles
from xpool.formats.writer import FileWriter, Staged, sidecar_of
from xpool.graph.expr import Sizes
from xpool.labels.dims import RasterDims
from xpool.labels.roles import find_data
from xpool_kernels import PoolingError
from xpool_kernels.dtypes import mean_type

# In bytes before compression, which can enlarge them a little.
_LARGEST_CLASSIC = 2**31
_MOST_BANDS = 65535
_WIDER = {"bool": "uint8", "float16": "float32"}
# rasterio passes a nodata as a double.
_LARGEST_NODATA = 2**53


class GeoTiffWriter(FileWriter):
    """Writes a result as one tiled GeoTIFF."""

    side = 256
    is_cog = False

    def holds(self, name: Hashable) -> bool:
        return any(layer.name == name for layer in self._layers)

    def order(self, dims: tuple[Hashable, ...]) -> tuple[Hashable, ...]:
        return (*(dim for dim in dims if dim not in self.plane), *self.plane)

    def tile(self) -> Sizes:
        planes = self._layers[0].sizes if self._is_interleaved else {}
        return {**planes, **dict.fromkeys(self.plane, self.side)}

    def check(self) -> list[str]:
        dataset, raster = self.levels[0], self.plane
        if self.codec == "lz4":
            raise PoolingError(
                "GeoTIFF has no codec lz4. Use deflate, zstd or none, or format zarr.",
                option="codec",
            )
        layers = self._layers
        if (crs := find_grid(dataset, layers[0])["crs"]) and not _can_express(crs):
            raise PoolingError("A GeoTIFF cannot express this CRS. Use format zarr or netcdf.")
        nodata = layers[0].attrs.get("_FillValue", 0)
        if layers[0].dtype.kind in "iu" and abs(int(nodata)) > _LARGEST_NODATA:
            raise PoolingError(
                f"A GeoTIFF cannot be given the nodata {nodata}. Set a smaller nodata or a float "
                "dtype, or use format zarr or netcdf."
            )
        kinds = {(one.dtype, str(one.attrs.get("_FillValue"))) for one in layers}
        if len(kinds) > 1 and any(one.dtype.kind != "f" for one in layers):
            raise PoolingError(
                f"{listed(one.name for one in layers)} differ in type or nodata, which a GeoTIFF's "
                "bands cannot. Set a float dtype, ask for fewer variables or reductions, or use "
                "format zarr."
            )
        if not 0 < (bands := sum(map(_band_count, layers))) <= _MOST_BANDS:
            raise PoolingError(
                f"A GeoTIFF holds 1 to {_MOST_BANDS} planes, not {bands}. Use format zarr."
            )
        others = [name for name in find_data(dataset) if not {*raster} <= {*dataset[name].dims}]
        if others:
            raise PoolingError(
                f"A GeoTIFF holds one grid, and {listed(others)} would need another. "
                "Choose some with variables, or use format zarr or netcdf."
            )
        if (self.target or "").lower().endswith((".ome.tif", ".ome.tiff")):
            return ["The result is a plain TIFF, whatever its name. Zarr keeps a stack's axes."]
        return []

    def encoder(self, name: Hashable, chunk: tuple[int, ...]) -> TileEncoder:
        (dtype, nodata), own = self._band_type, self.levels[0].variables[name]
        is_marked_anew = _has_mask(self._layers) or (dtype.kind == "f" != own.dtype.kind)
        return TileEncoder(
            side=self.side,
            dtype=dtype,
            codec=self.codec or "deflate",
            is_interleaved=self._is_interleaved,
            has_mask=self._has_mask and name == self._layers[0].name,
            marker=own.attrs.get("_FillValue") if is_marked_anew else None,
            fill=0 if nodata is None else nodata,
        )

    def write(self, path: Path, staged: Sequence[Mapping[Hashable, Staged]]) -> None:
        described, bands = self._described_by_gdal(path), sum(map(_band_count, self._layers))
        tiles = sum(prod(chunk_counts(shape, [self.side] * 2)) for shape in self._shapes)
        size = bands * tiles * self.side**2 * self._band_type[0].itemsize
        with path.open("wb") as stream:
            file = TiledFile(
                stream,
                described,
                self._shapes,
                side=self.side,
                planes=1 if self._is_interleaved else bands,
                has_mask=self._has_mask,
                is_cog=self.is_cog,
                is_big=size > _LARGEST_CLASSIC,
            )
            for level in reversed(range(len(self.levels))):
                first = 0
                for layer in find_layers(self.levels[level], self.plane):
                    self._place(file, level, layer, staged[level].get(layer.name), first)
                    first += _band_count(layer)
            file.finish()
        if tables := tags.tables(self._layers):
            sidecar_of(path).write_bytes(attribute_tables.as_sidecar(tables))

    def _place(
        self, file: TiledFile, level: int, layer: xr.DataArray, array: Staged | None, first: int
    ) -> None:
        numbers = first + np.arange(_band_count(layer)).reshape(layer.shape[:-2])
        for box, packed in self._chunks(level, layer, array):
            planes = [0] if self._is_interleaved else numbers[box[:-2]].ravel().tolist()
            planes += [-1] if self._has_mask and planes[0] == 0 else []
            places = product(planes, *spanned(box[-2:], (self.side, self.side)))
            # Only the first band's mask is wanted.
            for place, tile in zip(places, unpack_tiles(packed), strict=False):
                file.add(level, place, tile)

    def _chunks(
        self, level: int, layer: xr.DataArray, array: Staged | None
    ) -> Iterator[tuple[Box, bytes]]:
        """With blank ones where the file is larger than the layer."""
        encode, shape = self.encoder(layer.name, ()), (*layer.shape[:-2], *self._shapes[level])
        if array is None:  # It needed no work, and is in memory.
            yield whole(shape), encode(self.levels[level][layer.name].transpose(*layer.dims).data)
            return
        chunk = (*array.chunks[:-2], *(-(-n // self.side) * self.side for n in array.chunks[-2:]))
        held = spanned(whole(layer.shape), chunk)
        stored = array.stored(grid(held))
        for index in grid(spanned(whole(shape), chunk)):
            box, _ = overlap(whole(shape), chunk, index)
            if all(map(range.__contains__, held, index)):
                yield box, next(stored)
            else:
                yield box, encode(np.empty((*shape_of(box[:-2]), 0, 0), layer.dtype))

    def _described_by_gdal(self, path: Path) -> Directory:
        """The tags that GDAL gives a file like this one, but of one pixel."""
        dataset, layers, (dtype, nodata) = self.levels[0], self._layers, self._band_type
        encoder = self.encoder(layers[0].name, ())
        profile: dict[str, Any] = {"width": 1, "height": 1, "count": sum(map(_band_count, layers))}
        profile |= {"dtype": dtype, "nodata": nodata, **find_grid(dataset, layers[0])}
        options: dict[str, Any] = {"tiled": True, "blockxsize": self.side, "blockysize": self.side}
        options |= {"sparse_ok": True, "bigtiff": "no", "endianness": "little"}
        options["interleave"] = "pixel" if self._is_interleaved else "band"
        if encoder.codec != "none":
            options |= {"compress": encoder.codec, "predictor": encoder.predictor}
        with writing(path, **profile, **options, **tags.colour_options(layers)) as image:
            tags.describe(image, dataset, layers)
        with path.open("rb") as stream:
            return (reader := DirectoryReader(stream)).entries(reader.first())

    @cached_property
    def _layers(self) -> list[xr.DataArray]:
        return find_layers(self.levels[0], self.plane)

    @cached_property
    def _band_type(self) -> tuple[np.dtype[Any], Any]:
        """With the nodata."""
        first = self._layers[0]
        if _has_mask(self._layers):
            return np.dtype(first.encoding["masked_type"]), None
        dtype = np.result_type(*{_WIDER.get(one.dtype.name, one.dtype) for one in self._layers})
        return dtype, np.nan if dtype.kind == "f" else first.attrs.get("_FillValue")

    @property
    def _shapes(self) -> list[tuple[int, ...]]:
        """Of each level in the file."""
        return [self._layers[0].shape[-2:]]

    @property
    def _has_mask(self) -> bool:
        return _has_mask(self._layers)

    @property
    def _is_interleaved(self) -> bool:
        return False


def _can_express(crs: Any) -> bool:
    """GDAL puts others, such as a rotated pole, in a sidecar, and a result is one file."""
    with HANDLERS, rasterio.Env(GDAL_PAM_ENABLED="NO"), MemoryFile() as file:
        file.open("GTiff", width=1, height=1, count=1, dtype="uint8", crs=crs).close()
        with file.open("GTiff") as raster:
            return bool(raster.crs)


def _has_mask(layers: list[xr.DataArray]) -> bool:
    """Whether the source had a mask, and its integers were widened only to mark those cells."""
    return len(layers) == 1 and "masked_type" in layers[0].encoding


def find_layers(dataset: xr.Dataset, raster: RasterDims) -> list[xr.DataArray]:
    """The variables that are planes, with y and x last."""
    layers = [dataset[name] for name in find_data(dataset) if {*raster} <= {*dataset[name].dims}]
    if any(layer.dtype.kind == "f" for layer in layers):  # All bands have one type.
        layers = [
            _as_floats(one) if one.dtype.kind in "biu" and one.dtype.itemsize <= 4 else one
            for one in layers
        ]
    return [layer.transpose(..., *raster) for layer in layers]


def _as_floats(layer: xr.DataArray) -> xr.DataArray:
    """The encoder converts its values."""
    floats = layer.copy(False, np.broadcast_to(mean_type(layer.dtype).type(0), layer.shape))
    floats.attrs.pop("_FillValue", None)
    return floats


def _band_count(layer: xr.DataArray) -> int:
    return prod(layer.shape[:-2])
