"""Reading a VRT that is a plain mosaic of TIFFs.

GDAL would follow a VRT anywhere, so it sees only the description of the raster, with no sources.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from typing import Any, NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
import xarray as xr
from rasterio.io import MemoryFile

from xpool.boxes import Box, shape_of
from xpool.formats.joining import Piece, joined
from xpool.formats.placing import Placement, georeferenced
from xpool.formats.refusals import in_file
from xpool.formats.tiff import reader
from xpool.formats.tiff.attributes import attributes, nodata_values
from xpool.formats.tiff.gdal_files import HANDLERS
from xpool.formats.variables import UNNAMED, check_declared, unindexed
from xpool.graph.derived import on_demand
from xpool.labels import fills
from xpool.labels.edges import SLIVER
from xpool.schema.formats import TIFF
from xpool.storage import open_store
from xpool.storage.files import File
from xpool.storage.paths import (
    DataRoots,
    StoragePath,
    confined,
    is_url,
    locate,
    locate_beside,
    shown,
)
from xpool_kernels import PoolingError
from xpool_kernels.dtypes import Array, DType, as_cell, limits, mean_type

_DIMS = ("band", "y", "x")
_OF_RASTER = {"SRS", "GeoTransform", "Metadata"}
_OF_BAND = {"NoDataValue", "Description", "UnitType", "Scale", "Offset", "Metadata", "ColorInterp"}
_OF_BAND |= {"ColorTable", "CategoryNames", "GDALRasterAttributeTable"}
_SOURCES = {"SimpleSource", "ComplexSource"}
_OF_SOURCE = {"SourceFilename", "SourceBand", "SourceProperties", "SrcRect", "DstRect", "NODATA"}
_OF_SOURCE |= {"UseMaskBand"}
_UNUSED = {"OverviewList", "Overview", "Histograms", "HideNoDataValue", "MaskBand"}
_TRANSLATE = "Make a GeoTIFF of it with gdal_translate."


class _Tile(NamedTuple):
    """Cells of a file, and where the VRT puts them."""

    name: str
    box: Box
    shift: tuple[int, ...]
    """From a band, row and column of the VRT to those of the file."""
    markers: Sequence[Any]
    """The numbers that stand for missing cells."""


def read(file: File, group: str | None) -> xr.Dataset:
    if (group or "").strip("/") not in ("", "0"):
        raise PoolingError("it has no groups. Leave group out.", option="group")
    check_declared(8 * file.size, "a list of files, once parsed,", "Name the files by a glob.")
    with file.open() as stream:
        root = ElementTree.fromstring(stream.read().lstrip())
    _check_plain(root)
    with (
        HANDLERS,
        MemoryFile(_without_sources(root), ext=".vrt") as bare,
        bare.open("VRT") as raster,
    ):
        attrs, nodata = attributes(raster, {}, is_premultiplied=False), nodata_values(raster)
        place, dtype = Placement(raster.crs, raster.transform), np.result_type(*raster.dtypes)
        shape = raster.count, *raster.shape
    tiles = [*_tiles(root, shape[1:])]
    if not (
        paths := {name: _locate(name, file) for name in dict.fromkeys(one.name for one in tiles)}
    ):
        raise PoolingError("it is a VRT with no file in it. Build it again.")
    with in_file(tiles[0].name):
        chunks = _pixels(paths[tiles[0].name], file.store.roots).encoding["preferred_chunks"]
    encoding = {"rasterio_dtype": dtype.name, "preferred_chunks": chunks}
    # All that joining needs to tell the valid cells. The VRT's scales apply afterwards.
    marks = {key: attrs[key] for key in attrs.keys() & {"color_interpretation"}}
    has_nodata = any(one.markers for one in tiles)
    if (fill := as_cell(nodata[0], dtype) if len({*map(str, nodata)}) == 1 else None) is not None:
        marks["_FillValue"] = nodata[0]
    elif has_nodata or root.find("MaskBand") is not None:
        if dtype.kind in "iu":
            encoding |= {"masked_type": dtype.name, "has_one_mask": not has_nodata}
        dtype, fill = mean_type(dtype), np.nan
    pieces = []
    for tile in tiles:
        cells = _TileReader(paths[tile.name], file.store.roots, tile, dtype, fill)
        pieces.append(
            Piece(tile.name, on_demand(cells, _DIMS, shape_of(tile.box), dtype, marks), tile.box)
        )
        pieces[-1].variable.encoding = encoding
    pixels = joined(UNNAMED, pieces, dict(zip(_DIMS, shape, strict=True)))
    pixels.attrs = attrs | pixels.attrs
    variables = {UNNAMED: pixels, "band": xr.Variable("band", np.arange(shape[0]) + 1)}
    dataset = unindexed(variables, (), {}, {"files": [*paths.values()]})
    return georeferenced(dataset, [UNNAMED], "y", "x", place)


@dataclass(frozen=True)
class _TileReader:
    """A reader of boxes from a rectangle of a TIFF, with the VRT's type and nodata."""

    path: StoragePath
    roots: DataRoots | None
    tile: _Tile
    dtype: DType
    fill: Any

    def __call__(self, box: Box) -> Array:
        corner = (part.start + by for part, by in zip(self.tile.box, self.tile.shift, strict=True))
        own = [slice(at + one.start, at + one.stop) for at, one in zip(corner, box, strict=True)]
        stored = _pixels(self.path, self.roots)[*own].to_numpy()
        if stored.shape != shape_of(box):
            raise PoolingError("it is smaller than the VRT says. Build the VRT again.")
        if self.fill is None:
            return _converted(stored, self.dtype)
        is_missing = stored != stored
        for number in self.tile.markers:
            if (marker := as_cell(number, stored.dtype)) is not None:
                is_missing |= fills.matches(stored, marker, like_gdal=True)
        valid = _converted(np.where(is_missing, stored.dtype.type(0), stored), self.dtype)
        return np.where(is_missing, self.dtype.type(self.fill), valid)


def _converted(cells: Array, dtype: DType) -> Array:
    """As GDAL does it: halves are rounded away from zero, and what does not fit is clamped."""
    if dtype.kind not in "iu" or np.can_cast(cells.dtype, dtype):
        return cells.astype(dtype, copy=False)
    if (cells != cells).any():
        raise PoolingError(
            "it has missing cells, and the VRT has no nodata for them. Build it with -vrtnodata."
        )
    if cells.dtype.kind == "f":
        cells = np.trunc(cells + np.copysign(0.5, cells, dtype=np.float64))
    return np.asarray(cells.clip(*limits(dtype)).astype(dtype))


def _pixels(path: StoragePath, roots: DataRoots | None) -> xr.Variable:
    with File.at(path, roots).cached() as file:
        with file.open() as stream:
            if not stream.read(4).startswith(TIFF):
                raise PoolingError("it is not a TIFF. Name the files by a glob, without the VRT.")
        return reader.read(file, None).variables[UNNAMED]


def _locate(name: str, vrt: File) -> StoragePath:
    given = re.sub(r"^/vsi(s3|gs|az)/", r"\1://", name.removeprefix("/vsicurl/"))
    if re.match(r"/vsi|\w{2,}:(?!//)", given):
        raise PoolingError(f"it names {name!r}, which is no plain file. {_TRANSLATE}")
    is_absolute = is_url(given) or given.startswith("/")
    roots = vrt.store.roots
    path = confined(locate(given) if is_absolute else locate_beside(vrt.store.path, given), roots)
    if roots:
        roots.check(path, name)
    if not open_store(path).is_file():
        raise PoolingError(
            f"it names {shown(name, path)!r}, which is not there (looked for {path}). "
            "Put it back, or build the VRT again."
        )
    return path


def _check_plain(root: Element) -> None:
    known = {
        "VRTDataset": {*_OF_RASTER, *_UNUSED, "VRTRasterBand"},
        "VRTRasterBand": _OF_BAND | _UNUSED | _SOURCES,
        **dict.fromkeys(_SOURCES, _OF_SOURCE),
    }
    for parent in (root, *root.findall("VRTRasterBand"), *root.findall("VRTRasterBand/*")):
        others = (one.tag for one in parent if one.tag not in known.get(parent.tag, [one.tag]))
        kind = parent.get("subClass", "").replace("VRTSourcedRasterBand", "")
        if found := kind or next(others, None):
            raise PoolingError(f"it is a VRT with {found}, and so no plain mosaic. {_TRANSLATE}")


def _without_sources(root: Element) -> bytes:
    bare = Element("VRTDataset", {key: root.get(key, "") for key in ("rasterXSize", "rasterYSize")})
    bare.extend(one for one in root if one.tag in _OF_RASTER and not one.get("domain"))
    for band in root.findall("VRTRasterBand"):
        own = ElementTree.SubElement(bare, band.tag, dataType=band.get("dataType", "Byte"))
        own.extend(one for one in band if one.tag in _OF_BAND)
    return bytes(ElementTree.tostring(bare))


def _tiles(root: Element, shape: Sequence[int]) -> Iterator[_Tile]:
    """Bands from the same files are read together, since a file may interleave them."""
    bands = enumerate(root.findall("VRTRasterBand"))
    start = 0
    for tiles, alike in groupby([*_of_band(band, number, shape)] for number, band in bands):
        along = slice(start, start := start + len([*alike]))
        yield from (tile._replace(box=(along, *tile.box)) for tile in tiles)


def _of_band(band: Element, number: int, shape: Sequence[int]) -> Iterator[_Tile]:
    """Their boxes have only rows and columns."""
    for source in (one for one in band if one.tag in _SOURCES):
        name, own = source.findtext("SourceFilename", ""), source.findtext("SourceBand", "1")
        if not own.isdigit():
            raise PoolingError(f"it makes a band of the mask of {name!r}. {_TRANSLATE}")
        taken, put = (_rectangle(source.find(tag), shape) for tag in ("SrcRect", "DstRect"))
        shift = taken[0] - put[0]
        if max(*abs(taken[1] - put[1]), *abs(shift - shift.round())) > SLIVER:
            raise PoolingError(
                f"{name!r} is not on its grid, so GDAL would resample it. Pool the files of each "
                "grid in a job of their own, or use gdalwarp."
            )
        starts, stops = put.cumsum(0).round().clip(0, shape).astype(int).tolist()
        stated = f"{source.findtext('NODATA', '')} {band.findtext('NoDataValue', '')}"
        if all(shape_of(box := (*map(slice, starts, stops),))):
            shifts = (int(own) - 1 - number, *shift.round().astype(int).tolist())
            yield _Tile(name, box, shifts, _markers(stated))


@lru_cache(maxsize=64)
def _markers(text: str) -> list[Any]:
    """One list for one text, so that tiles with NaN in it compare equal."""
    return fills.numbers({"nodata": text}, "nodata")


def _rectangle(element: Element | None, whole: Sequence[int]) -> Array:
    """Its first row and column, and then its height and width."""
    if element is None:
        return np.array([(0, 0), whole], float)
    return np.array(
        [[element.attrib[axis + key] for axis in "yx"] for key in ("Off", "Size")], float
    )
