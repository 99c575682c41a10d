"""The directories of a TIFF: for each image, a table of its tags."""

import struct
from collections.abc import Container, Mapping, Sequence
from enum import IntEnum
from typing import Any, BinaryIO, NamedTuple, TypeAlias

import numpy as np

from xpool.storage.files import COPY_AGAIN
from xpool_kernels import PoolingError
from xpool_kernels.dtypes import Array

# The bytes of one value, by the number of its type.
_WIDTHS = {1: 1, 2: 1, 3: 2, 4: 4, 5: 8, 6: 1, 7: 1, 8: 2, 9: 4, 10: 8, 11: 4, 12: 8, 13: 4}
_TYPES = {"<u2": 3, "<u4": 4, "<u8": 16}
_WIDTHS |= {16: 8, 17: 8, 18: 8}


class Tag(IntEnum):
    """Those that say how to decode an image."""

    KIND = 254
    WIDTH = 256
    HEIGHT = 257
    BITS = 258
    COMPRESSION = 259
    PHOTOMETRIC = 262
    FILL_ORDER = 266
    SAMPLES = 277
    PLANAR = 284
    PREDICTOR = 317
    PALETTE = 320
    TILE_WIDTH = 322
    TILE_HEIGHT = 323
    TILE_OFFSETS = 324
    TILE_SIZES = 325
    EXTRA_SAMPLES = 338
    SAMPLE_FORMAT = 339
    NODATA = 42113


KNOWN = frozenset(Tag)


class Entry(NamedTuple):
    type: int
    data: bytes

    def numbers(self, order: str) -> Array:
        """Of a type of whole numbers."""
        return np.frombuffer(self.data, f"{order}u{_WIDTHS[self.type]}").astype(np.int64)


Directory: TypeAlias = Mapping[int, Entry]


def entry(numbers: Any, dtype: str = "<u2") -> Entry:
    return Entry(_TYPES[dtype], np.asarray(numbers, dtype).tobytes())


class DirectoryReader:
    """Reads the directories of a TIFF or a BigTIFF, for what GDAL does not tell."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        stream.seek(0)
        self.order: Any = "<" if stream.read(2) == b"II" else ">"
        # The types of a count of entries and of an offset: TIFF's, or BigTIFF's.
        self._count, self._offset = "HI" if self._read("H") == (42,) else "QQ"
        self._entry = f"HH{self._offset}{struct.calcsize(self._offset)}s"

    def first(self) -> int:
        self._stream.seek(struct.calcsize(self._offset))
        return int(self._read(self._offset)[0])

    def starts(self) -> list[int]:
        """Each page points at the next, and GDAL takes a broken chain for a short one."""
        self._stream.seek(struct.calcsize(self._offset))
        seen: dict[int, None] = {}
        while (start := self._read(self._offset)[0]) and start not in seen:
            seen[start] = None
            self._stream.seek(start)
            self._stream.seek(struct.calcsize(f"<{self._entry}") * self._read(self._count)[0], 1)
        return list(seen)

    def entries(
        self, start: int, tags: Container[int] | None = None, most: int = 2**32
    ) -> Directory:
        """These tags, with at most so many values of each, in the file's byte order."""
        self._stream.seek(start)
        found, fields = {}, [self._read(self._entry) for _ in range(*self._read(self._count))]
        for tag, type, count, data in fields:
            if tags is not None and tag not in tags:
                continue
            width = _WIDTHS.get(type, 0)
            size = width * min(count, most)
            if width * count > len(data):
                self._stream.seek(*struct.unpack(self.order + self._offset, data))
                data = self._stream.read(size)
            found[tag] = Entry(type, data[:size])
        return found

    def numbers(self, start: int) -> dict[int, int]:
        """The first value of each `Tag`, as a whole number."""
        order: Any = {"<": "little", ">": "big"}[self.order]
        entries = self.entries(start, KNOWN, 1)
        return {tag: int.from_bytes(one.data, order) for tag, one in entries.items()}

    def _read(self, codes: str) -> tuple[Any, ...]:
        fields = struct.Struct(self.order + codes)
        if len(data := self._stream.read(fields.size)) < fields.size:
            raise PoolingError(f"it is truncated. {COPY_AGAIN}")
        return fields.unpack(data)


def head(directories: Sequence[Directory], note: bytes, *, is_big: bool) -> bytes:
    """A little-endian file's beginning: its signature, the note and the directories."""
    count, offset = (struct.Struct(f"<{code}") for code in ("QQ" if is_big else "HI"))
    signature = b"II+\0\x08\0\0\0" if is_big else b"II*\0"
    note = _even(note)
    starts = [len(signature) + offset.size + len(note)]
    for one in directories:
        starts.append(starts[-1] + count.size + len(one) * (4 + 2 * offset.size) + offset.size)
    # The shortest first, so that a reader's first request has all but the tables of tiles.
    values = [(len(e.data), n, tag) for n, one in enumerate(directories) for tag, e in one.items()]
    places, longer = {}, bytearray()
    for size, number, tag in sorted(values):
        data = directories[number][tag].data
        if size > offset.size:
            places[number, tag] = offset.pack(starts[-1] + len(longer))
            longer += _even(data)
        else:
            places[number, tag] = data.ljust(offset.size, b"\0")
    parts = [signature, offset.pack(starts[0]), note]
    for number, (one, following) in enumerate(zip(directories, [*starts[1:-1], 0], strict=True)):
        parts.append(count.pack(len(one)))
        for tag, (type, data) in sorted(one.items()):
            cells = offset.pack(len(data) // _WIDTHS[type])
            parts += [struct.pack("<HH", tag, type), cells, places[number, tag]]
        parts.append(offset.pack(following))
    return b"".join([*parts, longer])


def _even(data: bytes) -> bytes:
    return data + bytes(len(data) % 2)
