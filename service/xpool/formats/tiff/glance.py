"""A glance at a GeoTIFF's tags, which takes a tenth of the time that GDAL does to open it."""

import re
import struct
from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from xpool.formats.glances import Glance, Matters, like
from xpool.formats.placing import MAPPING
from xpool.formats.tiff.directories import Directory, DirectoryReader, Tag
from xpool.formats.tiff.gdal_files import IMAGE
from xpool.formats.tiff.sidecars import with_sidecars
from xpool.formats.variables import UNNAMED
from xpool.graph.derived import reader_of
from xpool.labels.edges import Spacing
from xpool.labels.georeferencing import stated_transform
from xpool.storage.files import File

_PIXEL_SIZE, _TIE_POINTS, _DATE, _METADATA = 33550, 33922, 306, 42112
# The offsets and the sizes of strips, and of tiles.
_BLOCKS = ((273, 279), (Tag.TILE_OFFSETS, Tag.TILE_SIZES))
_OWN = {_TIE_POINTS, _DATE, _METADATA, *_BLOCKS[0], *_BLOCKS[1]}
_ITEM = re.compile(rb'(?s)<Item name="([^"]*)"([^>]*)>.*?</Item>')
_OVERVIEW = 1


def glance(file: File, matters: Matters) -> Glance | None:
    """None unless it is one unmasked image, which its first corner places, with no sidecars."""
    with file.open() as stream:
        first, *others = (reader := DirectoryReader(stream)).starts()
        tags = reader.entries(first)
        if any(reader.numbers(one).get(Tag.KIND) != _OVERVIEW for one in others):
            return None
    tie = tags[_TIE_POINTS].data if {_PIXEL_SIZE, _TIE_POINTS} <= tags.keys() else b""
    if len(tie) != 48 or any(tie[:24]) or len(with_sidecars(file)) > 1:
        return None
    if not _is_whole(tags, reader.order, file.size):
        return None
    items = _ITEM.finditer(tags[_METADATA].data if _METADATA in tags else b"")
    stated = (
        item[0] if b"role=" in item[2] or matters(item[1].decode(errors="replace")) else item[1]
        for item in items
    )
    kind = (tie[40:], *stated, *(item for item in tags.items() if item[0] not in _OWN))
    return Glance(kind, partial(_variables, file, *struct.unpack(f"{reader.order}2d", tie[24:40])))


def _is_whole(tags: Directory, order: str, size: int) -> bool:
    ends = (tags[tag].numbers(order) for pair in _BLOCKS if pair[0] in tags for tag in pair)
    return bool(np.max(sum(ends)) <= size)


def _variables(
    file: File, left: float, top: float, model: xr.Dataset
) -> dict[Hashable, xr.Variable]:
    variables, (across, _, _, _, down, _) = model.variables, stated_transform(model) or []
    pixels = variables[UNNAMED]
    cells: Any = reader_of(pixels)
    if pixels.attrs.get("AREA_OR_POINT") == "Point":  # The tie point is then a pixel's centre.
        left, top = left - across / 2, top - down / 2
    transform = " ".join(map(str, (left, across, 0.0, top, 0.0, down)))
    return {
        UNNAMED: like(pixels, replace(cells, files={IMAGE: file}), {}),
        "y": like(variables["y"], Spacing(top, down).centres(pixels.shape[1]), {}),
        "x": like(variables["x"], Spacing(left, across).centres(pixels.shape[2]), {}),
        MAPPING: like(variables[MAPPING], np.array(0), {"GeoTransform": transform}),
    }
