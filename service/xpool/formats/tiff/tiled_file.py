"""Laying out a TIFF of ready tiles: all directories first, as in a Cloud Optimized GeoTIFF."""

from collections.abc import Sequence
from typing import BinaryIO

import numpy as np

from xpool.boxes import chunk_counts
from xpool.formats.tiff.directories import KNOWN, Directory, Tag, entry, head

_OVERVIEW, _MASK, _DEFLATE = 1, 4, 8
_MASK_TAGS = {
    Tag.BITS: 1,
    Tag.COMPRESSION: _DEFLATE,
    Tag.PHOTOMETRIC: _MASK,
    Tag.SAMPLES: 1,
    Tag.PLANAR: 1,
}
_COG = [
    "LAYOUT=IFDS_BEFORE_DATA",
    "BLOCK_ORDER=ROW_MAJOR",
    "BLOCK_LEADER=SIZE_AS_UINT4",
    "BLOCK_TRAILER=LAST_4_BYTES_REPEATED",
    # GDAL turns this into YES when it edits the file, and the space is room for that.
    "KNOWN_INCOMPATIBLE_EDITION=NO\n ",
]


class TiledFile:
    """A TIFF that is being written. The tiles of a COG must be added in their order."""

    def __init__(
        self,
        stream: BinaryIO,
        tags: Directory,
        shapes: Sequence[tuple[int, ...]],
        *,
        side: int,
        planes: int,
        has_mask: bool,
        is_cog: bool,
        is_big: bool,
    ) -> None:
        """``tags`` are the full image's. ``planes`` have tiles of their own, and the mask is -1."""
        self._stream, self._tags, self._shapes, self._side = stream, tags, shapes, side
        self._has_mask, self._is_cog, self._is_big = has_mask, is_cog, is_big
        self._note = _cog_note(has_mask and planes == 1) if is_cog else b""
        counts = (chunk_counts(shape, (side, side)) for shape in shapes)
        self._tables = [np.zeros((planes + has_mask, *one, 2), np.uint64) for one in counts]
        stream.write(self._head())

    def add(self, level: int, place: tuple[int, ...], tile: memoryview) -> None:
        """``place`` is its plane, row and column."""
        stream = self._stream
        stream.write(len(tile).to_bytes(4, "little") if self._is_cog else b"")
        self._tables[level][place] = stream.tell(), len(tile)
        stream.write(tile)
        stream.write(tile[-4:] if self._is_cog else b"")

    def finish(self) -> None:
        self._stream.seek(0)
        self._stream.write(self._head())

    def _head(self) -> bytes:
        levels = range(len(self._shapes))
        images = [self._directory(level, is_mask=False) for level in levels]
        masks = [self._directory(level, is_mask=True) for level in levels if self._has_mask]
        in_order = [images[0], *masks[:1], *images[1:], *masks[1:]]
        return head(in_order, self._note, is_big=self._is_big)

    def _directory(self, level: int, *, is_mask: bool) -> Directory:
        table, (height, width) = self._tables[level], self._shapes[level]
        if is_mask:
            sides = dict.fromkeys([Tag.TILE_WIDTH, Tag.TILE_HEIGHT], self._side)
            tags = {int(tag): entry(number) for tag, number in (_MASK_TAGS | sides).items()}
        else:
            # An overview repeats only what is needed to decode it.
            tags = {tag: one for tag, one in self._tags.items() if not level or tag in KNOWN}
        if kind := _MASK * is_mask | _OVERVIEW * bool(level):
            tags[Tag.KIND] = entry(kind, "<u4")
        table = table[-1] if is_mask else table[: len(table) - self._has_mask]
        return tags | {
            Tag.WIDTH: entry(width, "<u4"),
            Tag.HEIGHT: entry(height, "<u4"),
            Tag.TILE_OFFSETS: entry(table[..., 0], "<u8" if self._is_big else "<u4"),
            Tag.TILE_SIZES: entry(table[..., 1], "<u4"),
        }


def _cog_note(has_interleaved_mask: bool) -> bytes:
    """What GDAL reads to learn that it can fetch a tile without its size."""
    text = "\n".join(_COG) + "MASK_INTERLEAVED_WITH_IMAGERY=YES\n" * has_interleaved_mask
    return f"GDAL_STRUCTURAL_METADATA_SIZE={len(text):06d} bytes\n{text}".encode()
