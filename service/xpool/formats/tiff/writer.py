"""Writing GeoTIFF: one band for each plane of each pooled variable."""

from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import xarray as xr
from dask.system import CPU_COUNT
from rasterio.io import MemoryFile
from rasterio.windows import Window

from xpool.errors import listed
from xpool.formats.pieces import pieces
from xpool.formats.raster_grid import find_grid
from xpool.formats.tiff import attribute_tables, tags
from xpool.formats.tiff.gdal_files import HANDLERS, writing
from xpool.formats.writer import FileWriter, sidecar_of
from xpool.labels.dims import RasterDims
from xpool.labels.roles import find_data
from xpool.schema.request import Codec
from xpool_kernels import PoolingError
from xpool_kernels.dtypes import DType, mean_type

_TILE = 256
# The job's other tasks are done by now, so compression may use some more cores.
_MOST_THREADS = 4
_LEVELS = {"deflate": "zlevel", "zstd": "zstd_level"}
_MOST_BANDS = 65535
_WIDER = {"bool": "uint8", "float16": "float32"}
# rasterio passes a nodata as a double.
_LARGEST_NODATA = 2**53


class GeoTiffWriter(FileWriter):
    """Writes a result as one tiled GeoTIFF."""

    def check(self) -> list[str]:
        dataset, raster = self.levels[0], self.plane
        if self.codec == "lz4":
            raise PoolingError(
                "GeoTIFF has no codec lz4. Use deflate, zstd or none, or format zarr."
            )
        layers = find_layers(dataset, raster)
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
        return []

    def write(self, path: Path, threads: int) -> None:
        (dataset,) = self.levels
        layers = find_layers(dataset, self.plane)
        write_layers(dataset, layers, find_grid(dataset, layers[0]), path, self.codec or "deflate")


def _can_express(crs: Any) -> bool:
    """GDAL puts others, such as a rotated pole, in a sidecar, and a result is one file."""
    with HANDLERS, rasterio.Env(GDAL_PAM_ENABLED="NO"), MemoryFile() as file:
        file.open("GTiff", width=1, height=1, count=1, dtype="uint8", crs=crs).close()
        with file.open("GTiff") as raster:
            return bool(raster.crs)


def write_layers(
    dataset: xr.Dataset,
    layers: list[xr.DataArray],
    grid: dict[str, Any],
    path: Path,
    codec: Codec,
    shape: tuple[int, ...] | None = None,
    *,
    masks: bool = False,
) -> None:
    """Past the layers' own shape, pixels are missing. ``masks`` asks for a mask to say so."""
    profile = _profile(layers, codec, shape or layers[0].shape[-2:]) | grid
    hidden = layers[0].attrs["_FillValue"] if _has_mask(layers) else None
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True), writing(path, **profile) as (image, errors):
        tags.describe(image, dataset, layers)
        band = 1
        for layer in layers:
            numbers = band + np.arange(_band_count(layer)).reshape(layer.shape[:-2])
            # Whole tiles: one that is written twice is stored twice.
            for box, values in pieces(layer.data, (*[1] * numbers.ndim, _TILE, _TILE)):
                planes = values.reshape(-1, *values.shape[-2:])
                window = Window.from_slices(*box[-2:])
                bands = numbers[box[:-2]].ravel().tolist()
                if (masks or hidden is not None) and bands[0] == 1:
                    shown = np.ones_like(planes[0], bool) if hidden is None else planes[0] != hidden
                    image.write_mask(shown, window=window)
                planes = planes if hidden is None else np.where(planes == hidden, 0, planes)
                image.write(planes.astype(profile["dtype"], copy=False), bands, window=window)
                errors.check()
            band += numbers.size
    if tables := tags.tables(layers):
        sidecar_of(path).write_bytes(attribute_tables.as_sidecar(tables))


def _has_mask(layers: list[xr.DataArray]) -> bool:
    """Whether the source had a mask, and its integers were widened only to mark those cells."""
    return len(layers) == 1 and "masked_type" in layers[0].encoding


def _profile(layers: list[xr.DataArray], codec: Codec, shape: tuple[int, ...]) -> dict[str, Any]:
    first = layers[0]
    dtype = np.result_type(*{_WIDER.get(one.dtype.name, one.dtype) for one in layers})
    nodata = np.nan if dtype.kind == "f" else first.attrs.get("_FillValue")
    if _has_mask(layers):
        dtype, nodata = np.dtype(first.encoding["masked_type"]), None
    return {
        "height": shape[0],
        "width": shape[1],
        "count": sum(map(_band_count, layers)),
        "dtype": dtype,
        "nodata": nodata,
        "interleave": "band",
        "num_threads": min(CPU_COUNT, _MOST_THREADS),
        **tags.colour_options(layers),
        **tile_options(_TILE, codec, dtype),
    }


def tile_options(side: int, codec: Codec, dtype: DType) -> dict[str, Any]:
    """GDAL's creation options for square tiles, compressed at the codec's lowest level."""
    options = {"tiled": True, "blockxsize": side, "blockysize": side, "bigtiff": "if_safer"}
    if codec == "none":
        return options
    predictor = {"f": 3, "c": 1}.get(dtype.kind, 2)
    return options | {"compress": codec, _LEVELS[codec]: 1, "predictor": predictor}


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
    values = layer.data.astype(mean_type(layer.dtype))
    floats = layer.copy(data=np.where(layer.data == layer.attrs.get("_FillValue"), np.nan, values))
    floats.attrs.pop("_FillValue", None)
    return floats


def _band_count(layer: xr.DataArray) -> int:
    return prod(layer.shape[:-2])
