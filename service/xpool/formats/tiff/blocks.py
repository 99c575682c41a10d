"""A TIFF's tiles or strips. The commonest kinds are decoded here, twice as fast as by GDAL."""

from collections.abc import Container, Iterator
from math import prod
from typing import Any

import numpy as np
from rasterio.enums import Interleaving

from xpool.boxes import Box, grid, overlap, spanned
from xpool.formats.compression import Unpacker
from xpool.formats.tiff.directories import DirectoryReader, Tag
from xpool.storage.files import File
from xpool_kernels.dtypes import Array, DType

_CODECS = {8: "zlib", 32946: "zlib", 50000: "zstd"}
# Grey, inverted grey, RGB and a palette. GDAL converts the others' colours.
_PLAIN_COLOURS = (0, 1, 2, 3)
# For smaller blocks, Python's work on each outweighs the gain.
_SMALL_BLOCK = 2**16


def block_shape(raster: Any) -> tuple[int, ...]:
    """The bands, rows and columns that are decoded together."""
    bands = raster.count if raster.interleaving == Interleaving.pixel else 1
    return bands, *raster.block_shapes[0]


def stored_blocks(raster: Any, box: Box) -> Iterator[tuple[int, int]]:
    """The offset and the length of each block that the box touches, or zeros if it is absent."""
    for band, row, column in grid(spanned(box, block_shape(raster))):
        names = (f"BLOCK_{name}_{column}_{row}" for name in ("OFFSET", "SIZE"))
        offset, size = (int(raster.get_tag_item(n, "TIFF", bidx=band + 1) or 0) for n in names)
        yield offset, size


def decode_blocks(file: File, raster: Any, box: Box, values: Array) -> bool:
    """False if GDAL must read the box: for another kind of block, or one that is absent."""
    block = block_shape(raster)
    if (size := prod(block) * values.itemsize) < _SMALL_BLOCK:
        return False
    with file.open() as stream:
        reader = DirectoryReader(stream)
        tags = reader.numbers(int(raster.get_tag_item("IFD_OFFSET", "TIFF", bidx=1)))
        if not is_plain(tags, values.dtype):
            return False
        unpack = Unpacker([{"id": _CODECS[tags[Tag.COMPRESSION]]}], size)
        dtype, predictor = values.dtype.newbyteorder(reader.order), tags.get(Tag.PREDICTOR, 1)
        places = zip(grid(spanned(box, block)), stored_blocks(raster, box), strict=True)
        for index, (offset, length) in places:
            if not 0 < length <= 2 * size:
                return False
            stream.seek(offset)
            data, (in_box, (bands, rows, columns)) = stream.read(length), overlap(box, block, index)
            lines = np.frombuffer(unpack(data), dtype).reshape(-1, block[2], block[0])
            if len(lines) < rows.stop:
                raise EOFError("a tile or strip ends too early")
            target = values[in_box].transpose(1, 2, 0)
            _restore(lines[rows], predictor, np.s_[:, columns, bands], target)
    return True


def is_plain(tags: dict[int, int], dtype: DType, codecs: Container[int] = _CODECS) -> bool:
    """Whether GDAL would give the cells just as they are stored."""
    predictors = {"u": (1, 2), "i": (1, 2), "f": (1, 2, 3)}.get(dtype.kind, ())
    return (
        tags.get(Tag.COMPRESSION) in codecs
        and tags.get(Tag.PHOTOMETRIC) in _PLAIN_COLOURS
        and tags.get(Tag.PREDICTOR, 1) in predictors
        and tags.get(Tag.BITS) == 8 * dtype.itemsize
        and tags.get(Tag.FILL_ORDER, 1) == 1
    )


def _restore(lines: Array, predictor: int, part: Box, target: Array) -> None:
    """Fills the target with a part of these rows, from the steps between their pixels."""
    (height, _, samples), dtype = lines.shape, lines.dtype.newbyteorder("=")
    if predictor == 2:
        whole = np.dtype(f"u{dtype.itemsize}")
        steps = lines.astype(dtype, copy=False).view(whole)
        if steps.shape == target.shape:
            steps.cumsum(1, whole, out=target.view(whole))
            return
        lines = steps.cumsum(1, whole).view(dtype)
    elif predictor == 3:
        by_byte = lines.view(np.uint8).reshape(height, -1, samples).cumsum(1, np.uint8)
        cells = np.stack(np.split(by_byte, dtype.itemsize, 1), -1)
        lines = cells.view(dtype.newbyteorder(">"))[..., 0]
    target[...] = lines[part]
