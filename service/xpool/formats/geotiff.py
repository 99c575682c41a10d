"""Writing GeoTIFF: one band for each plane of each pooled variable."""

import warnings
from collections.abc import Hashable
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import xarray as xr
from dask.system import CPU_COUNT
from rasterio.enums import ColorInterp
from rasterio.errors import NotGeoreferencedWarning
from rasterio.io import MemoryFile
from rasterio.windows import Window

from xpool.errors import listed
from xpool.formats.gdal_files import HANDLERS, writing
from xpool.formats.pieces import pieces
from xpool.formats.raster_grid import find_grid
from xpool.labels.attributes import without
from xpool.labels.decoding import ATTRIBUTES
from xpool.labels.georeferencing import raster_order
from xpool.labels.roles import find_data
from xpool.spec import Codec
from xpool_kernels import PoolingError

warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)

_TILE = 256
# The job's other tasks are done by now, so compression may use some more cores.
_MOST_THREADS = 4
_LEVELS = {"deflate": "zlevel", "zstd": "zstd_level"}
_MOST_BANDS = 65535
_WIDER = {"bool": "uint8", "float16": "float32"}
_NOT_TAGS = (*ATTRIBUTES, "palette", "color_interpretation", "band_names", "grid_mapping")


def check(
    dataset: xr.Dataset, dims: tuple[Hashable, Hashable], codec: Codec | None = None
) -> list[str]:
    if codec == "lz4":
        raise PoolingError("GeoTIFF has no codec lz4. Use deflate, zstd or none, or format zarr.")
    layers = _layers(dataset, dims)
    crs = find_grid(dataset, layers[0])["crs"]
    kinds = {(one.dtype, str(one.attrs.get("_FillValue"))) for one in layers}
    if len(kinds) > 1 and any(one.dtype.kind != "f" for one in layers):
        raise PoolingError(
            f"{listed(one.name for one in layers)} differ in type or nodata, which a GeoTIFF's "
            "bands cannot. Choose some with variables, set a float dtype, or use format zarr."
        )
    if not 0 < (bands := sum(map(_band_count, layers))) <= _MOST_BANDS:
        raise PoolingError(
            f"A GeoTIFF holds 1 to {_MOST_BANDS} planes, not {bands}. Use format zarr."
        )
    others = [name for name in find_data(dataset) if not {*dims} <= {*dataset[name].dims}]
    notes = [f"Left out {listed(others)} (a GeoTIFF holds only planes)."] if others else []
    if crs and not _holds(crs):
        notes.append("Left out the CRS (a GeoTIFF cannot express it). Use format zarr or netcdf.")
    return notes


def _holds(crs: Any) -> bool:
    """GDAL puts others, such as a rotated pole, in a sidecar, and a result is one file."""
    with HANDLERS, rasterio.Env(GDAL_PAM_ENABLED="NO"), MemoryFile() as file:
        file.open("GTiff", width=1, height=1, count=1, dtype="uint8", crs=crs).close()
        with file.open("GTiff") as raster:
            return bool(raster.crs)


def write(
    dataset: xr.Dataset, dims: tuple[Hashable, Hashable], path: Path, codec: Codec | None = None
) -> None:
    layers = _layers(dataset, dims)
    profile = _profile(layers, codec or "deflate") | find_grid(dataset, layers[0])
    with writing(path, **profile) as (raster, watch):
        _describe(raster, dataset, layers)
        band = 1
        for layer in layers:
            numbers = band + np.arange(_band_count(layer)).reshape(layer.shape[:-2])
            # Whole tiles: one that is written twice is stored twice.
            for box, values in pieces(layer.data, (*[1] * numbers.ndim, _TILE, _TILE)):
                planes = values.reshape(-1, *values.shape[-2:]).astype(profile["dtype"], copy=False)
                window = Window.from_slices(*box[-2:])
                raster.write(planes, numbers[box[:-2]].ravel().tolist(), window=window)
                watch.check()
            band += numbers.size


def _profile(layers: list[xr.DataArray], codec: Codec) -> dict[str, Any]:
    first = layers[0]
    dtype = np.result_type(*{_WIDER.get(one.dtype.name, one.dtype) for one in layers})
    predictor = {"predictor": {"f": 3, "c": 1}.get(dtype.kind, 2)}
    return {
        "height": first.shape[-2],
        "width": first.shape[-1],
        "count": sum(map(_band_count, layers)),
        "dtype": dtype,
        "nodata": np.nan if dtype.kind == "f" else first.attrs.get("_FillValue"),
        "tiled": True,
        "blockxsize": _TILE,
        "blockysize": _TILE,
        "interleave": "band",
        "num_threads": min(CPU_COUNT, _MOST_THREADS),
        "bigtiff": "if_safer",
        # Otherwise GDAL takes any three or four planes of bytes for colours and transparency.
        "photometric": "minisblack",
        **({} if codec == "none" else {"compress": codec, _LEVELS[codec]: 1, **predictor}),
    }


def _layers(dataset: xr.Dataset, dims: tuple[Hashable, Hashable]) -> list[xr.DataArray]:
    layers = [dataset[name] for name in find_data(dataset) if {*dims} <= {*dataset[name].dims}]
    order = raster_order(dataset, dims, layers[0].dims)
    return [layer.transpose(..., *order) for layer in layers]


def _band_count(layer: xr.DataArray) -> int:
    return prod(layer.shape[:-2])


def _describe(raster: Any, dataset: xr.Dataset, layers: list[xr.DataArray]) -> None:
    bands = [(layer, name) for layer in layers for name in _band_names(layer)]
    raster.descriptions = [name for _, name in bands]
    raster.scales = [float(layer.attrs.get("scale_factor", 1)) for layer, _ in bands]
    raster.offsets = [float(layer.attrs.get("add_offset", 0)) for layer, _ in bands]
    raster.units = [str(layer.attrs.get("units", "")) for layer, _ in bands]
    _tag(raster, 0, dataset.attrs)
    for number, (layer, _) in enumerate(bands, start=1):
        _tag(raster, number, layer.attrs)
    colours = str(layers[0].attrs.get("color_interpretation", "")).split()
    if len(colours) == len(bands) and set(colours) <= set(ColorInterp.__members__):
        raster.colorinterp = [ColorInterp[name] for name in colours]
    palette = layers[0].attrs.get("palette")
    if palette is not None and len(bands) == 1 and raster.dtypes[0] in ("uint8", "uint16"):
        raster.write_colormap(1, dict(enumerate(np.reshape(palette, (-1, 4)).tolist())))


def _tag(raster: Any, band: int, attrs: dict[Any, Any]) -> None:
    # "ns" and "bidx" are the names of update_tags's own arguments.
    tags = without(attrs, *_NOT_TAGS, "AREA_OR_POINT", "ns", "bidx")
    raster.update_tags(band, **{str(key): value for key, value in tags.items()})


def _band_names(layer: xr.DataArray) -> list[str]:
    """The labels that a band's number cannot hold, such as its variable and its time."""
    if len(given := np.ravel(layer.attrs.get("band_names", []))) == _band_count(layer):
        return [str(name) for name in given]
    labels = [
        [
            f"{dim}={value} {layer[dim].attrs.get('units', '')}".strip()
            for value in layer[dim].to_numpy().tolist()
        ]
        for dim in layer.dims[:-2]
    ]
    return [", ".join([str(layer.name), *parts]) for parts in product(*labels)]
