"""Which reader a TIFF takes. Each is imported on demand: GDAL and tifffile are slow to load."""

import re
from collections.abc import Sequence

import xarray as xr

from xpool.formats.refusals import in_member
from xpool.formats.tiff.directories import DirectoryReader
from xpool.schema.formats import load
from xpool.storage.files import File
from xpool.storage.paths import DataRoots, StoragePath
from xpool_kernels import PoolingError

_DESCRIPTION = 270
# A pixel's size, tie points, a transform and GDAL's nodata: it is a map, whatever else it says.
_GEOTIFF = (33550, 33922, 34264, 42113)
_HEAD = 4096


def read(file: File, group: str | None) -> xr.Dataset:
    description = _description(file) or b""
    dataset: xr.Dataset | None = None
    if _is_ome(description):
        dataset = load("tiff.ome_tiff:read")(file, group)
    elif re.match(rb"(?s)ImageJ=.*\bimages=(?!1\b)\d", description):
        _check_no_group(group)
        dataset = load("tiff.imagej:read")(file)
    whole: xr.Dataset = load("tiff.reader:read")(file, group) if dataset is None else dataset
    return whole


def read_folder(
    paths: Sequence[StoragePath], group: str | None, roots: DataRoots | None
) -> xr.Dataset:
    """The TIFFs in a folder, in counting order: slices, or the files of one OME-TIFF."""
    if roots:
        for path in paths:
            roots.check(path, path.name)
    first = File.at(paths[0], roots)
    with in_member(paths[0]):
        description, spacing = _description(first), None
    if len(paths) == 1 or _is_ome(description or b""):
        dataset = read(first, group)
        if {*paths} <= {*dataset.encoding.setdefault("files", paths[:1])}:
            return dataset
        spacing = dataset.encoding.get("spacing")
    if description is None:
        raise PoolingError("it is a folder of GeoTIFFs. To join them, use a glob such as '*.tif'.")
    _check_no_group(group)
    slices: xr.Dataset = load("tiff.imagej:read_slices")(first, paths, spacing)
    return slices


def _check_no_group(group: str | None) -> None:
    if (group or "").strip("/") not in ("", "0"):
        raise PoolingError(f"it has no group {group!r}. Leave group out.", option="group")


def _is_ome(description: bytes) -> bool:
    return re.match(rb"(?s)\s*(<\?xml.*?)?<(\w+:)?OME\b", description) is not None


def _description(file: File) -> bytes | None:
    """None for a map."""
    with file.open() as stream:
        reader = DirectoryReader(stream)
        entries = reader.entries(reader.first(), {_DESCRIPTION, *_GEOTIFF}, _HEAD)
    if entries.keys() - {_DESCRIPTION}:
        return None
    return entries[_DESCRIPTION].data if entries else b""
