"""A pyramid as a Cloud Optimized GeoTIFF, whose overviews are its levels."""

import os
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import rasterio
import rasterio.shutil
import xarray as xr
from rasterio.enums import ColorInterp

from xpool.formats import geotiff
from xpool.labels.roles import find_data
from xpool.spec import Codec

_TILE = 512
# Viewers fetch a tile of all bands at once, but one of very many bands would fill the memory.
_MOST_INTERLEAVED = 16


def check(
    dataset: xr.Dataset, dims: tuple[Hashable, Hashable], top_window: int, codec: Codec | None
) -> list[str]:
    """``dataset`` is level 0. Returns warnings."""
    warnings = geotiff.check(dataset, dims, codec)
    overhangs = {str(dim): -dataset.sizes[dim] % top_window for dim in dims}
    if shifts := [f"{cells} along {dim!r}" for dim, cells in overhangs.items() if cells]:
        warnings.append(
            "A GeoTIFF's overviews share the image's extent, and its size is no multiple of "
            f"{top_window}. So the coarsest is drawn shifted, at its far edge by these many source "
            f"cells: {' and '.join(shifts)}. Format zarr places every level exactly."
        )
    return warnings


def write(
    levels: Sequence[xr.Dataset],
    raster: tuple[Hashable, Hashable],
    path: Path,
    codec: Codec | None,
    threads: int,
) -> None:
    """Each level becomes a plain file beside ``path``, and GDAL copies them tile by tile."""
    parts = [path.with_name(f"level-{number}.tif") for number in range(len(levels))]
    geotiff.write(levels[0], raster, parts[0], "none")
    for level, part in zip(levels[1:], parts[1:], strict=True):
        geotiff.write(_pixels(level, raster), ("y", "x"), part, "none")
    _join(parts, joined := path.with_name("levels.vrt"))
    options = _options(parts[0], codec or "deflate", threads)
    with rasterio.Env(GDAL_TIFF_OVR_BLOCKSIZE=_TILE):
        rasterio.shutil.copy(joined, path, driver="GTiff", copy_src_overviews=True, **options)


def _pixels(level: xr.Dataset, raster: tuple[Hashable, Hashable]) -> xr.Dataset:
    """An overview has no labels of its own, and those of a single cell would be no grid."""
    layers = [level[name] for name in find_data(level) if {*raster} <= {*level[name].dims}]
    return xr.Dataset(
        {
            number: xr.Variable(
                (*(f"{number}_{axis}" for axis in range(layer.ndim - 2)), "y", "x"),
                layer.transpose(..., *raster).data,
                {key: layer.attrs[key] for key in layer.attrs.keys() & {"_FillValue"}},
            )
            for number, layer in enumerate(layers)
        }
    )


def _join(parts: Sequence[Path], path: Path) -> None:
    """A virtual raster of the first part, with the others for its overviews."""
    rasterio.shutil.copy(parts[0], path, driver="VRT")
    document = ElementTree.parse(path)
    for band in document.iter("VRTRasterBand"):
        for part in parts[1:]:
            overview = ElementTree.SubElement(band, "Overview")
            ElementTree.SubElement(overview, "SourceFilename", relativeToVRT="1").text = part.name
            ElementTree.SubElement(overview, "SourceBand").text = band.get("band")
    document.write(path, encoding="utf-8")


def _options(first: Path, codec: Codec, threads: int) -> dict[str, Any]:
    with rasterio.open(first) as image:
        bands, kind, colour = image.count, np.dtype(image.dtypes[0]).kind, image.colorinterp[0]
    plain = colour not in (ColorInterp.red, ColorInterp.palette)
    return {
        "tiled": True,
        "blockxsize": _TILE,
        "blockysize": _TILE,
        "compress": codec,
        "predictor": 1 if codec == "none" else {"f": 3, "c": 1}.get(kind, 2),
        "interleave": "pixel" if bands <= _MOST_INTERLEAVED else "band",
        "bigtiff": "if_safer",
        # The job's other threads are idle by now.
        "num_threads": min(max(threads, 1), os.cpu_count() or 1),
    } | ({"photometric": "minisblack"} if plain else {})
