"""A result's cells as a GeoTIFF's compressed tiles."""

from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any

import numpy as np

from xpool.boxes import padded
from xpool.formats.compression import compress
from xpool.schema.request import Codec
from xpool_kernels.dtypes import Array, DType
from xpool_kernels.stopping import until_stopped

_SIZE = np.dtype("<u4")


@dataclass(frozen=True)
class TileEncoder:
    """Packs a chunk's tiles, plane by plane and row by row, and then those of its mask."""

    side: int
    dtype: DType
    """The file's."""
    codec: Codec
    is_interleaved: bool
    """A tile holds all planes, pixel by pixel."""
    has_mask: bool
    marker: Any
    """What missing cells hold, if the file marks them otherwise."""
    fill: Any
    """What they hold in the file, as do the pixels beyond the array."""

    @property
    def predictor(self) -> int:
        """TIFF's number for what is done before compressing."""
        return 1 if self.codec == "none" else {"f": 3, "c": 1}.get(self.dtype.kind, 2)

    def __call__(self, cells: Array) -> bytes:
        planes, side = cells.reshape(prod(cells.shape[:-2]), *cells.shape[-2:]), self.side
        shown = np.broadcast_to(True, planes.shape[1:])
        if self.marker is not None:
            is_missing = planes == self.marker
            shown, planes = ~is_missing[0], np.where(is_missing, self.fill, planes)
        # A chunk beyond the array has no cells, and is one blank tile.
        starts = (range(0, size or 1, side) for size in shown.shape)
        boxes = [np.s_[y : y + side, x : x + side] for y, x in product(*starts)]
        images = [np.moveaxis(planes, 0, -1)] if self.is_interleaved else planes[..., None]
        tiles = [self._tile(image[box]) for image in images for box in until_stopped(boxes)]
        for box in boxes if self.has_mask else ():
            bits = np.packbits(padded(shown[box], (side, side), shown.dtype))
            tiles.append(compress(bits, "deflate"))
        return b"".join([np.array([len(tiles), *map(len, tiles)], _SIZE).tobytes(), *tiles])

    def _tile(self, pixels: Array) -> bytes:
        side, samples = self.side, pixels.shape[-1]
        dtype = self.dtype.newbyteorder("<")
        rows = padded(pixels, (side, side, samples), dtype, self.fill).reshape(side, -1)
        if self.predictor == 1:
            return compress(rows, self.codec)
        if self.predictor == 3:
            # Each row has the highest bytes of all its numbers first.
            by_byte = rows.view(np.uint8).reshape(side, -1, dtype.itemsize)[..., ::-1]
            rows = np.ascontiguousarray(by_byte.swapaxes(1, 2)).reshape(side, -1)
        steps = np.empty_like(rows)
        np.subtract(rows.ravel()[samples:], rows.ravel()[:-samples], out=steps.ravel()[samples:])
        steps[:, :samples] = rows[:, :samples]
        return compress(steps, self.codec)


def unpack_tiles(packed: bytes) -> list[memoryview]:
    (count,) = np.frombuffer(packed, _SIZE, 1).tolist()
    sizes = np.frombuffer(packed, _SIZE, count, _SIZE.itemsize)
    ends = (np.cumsum(sizes, dtype=int) + _SIZE.itemsize * (count + 1)).tolist()
    view = memoryview(packed)
    return [view[end - size : end] for end, size in zip(ends, sizes.tolist(), strict=True)]
