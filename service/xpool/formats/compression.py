"""A chunk's compression: on one thread, and never undone past the size that the chunk can have.

A step is a codec as numcodecs describes it, whichever format it comes from.
"""

import bz2
import lzma
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

import numcodecs
import numpy as np
import zstandard
from isal import isal_zlib
from numcodecs.compat import ensure_contiguous_ndarray

from xpool_kernels.dtypes import Array

Step: TypeAlias = Mapping[str, Any]
_Undo: TypeAlias = Callable[[Any, int, Array | None], Any]
"""From the data, the most bytes allowed, and bytes that it may fill and return if they fit."""

numcodecs.blosc.use_threads = False

_BLOSC_HEADER = 16
_CACHED_CELLS = 2**15


class Unpacker:
    """For one thread."""

    def __init__(self, steps: Sequence[Step], most: int) -> None:
        self._steps, self._most = [_undoing(step) for step in steps], most

    def __call__(self, data: Any, out: Array | None = None) -> Any:
        for undo in self._steps[:-1]:
            data = undo(data, self._most, None)
        return self._steps[-1](data, self._most, out) if self._steps else data


def packed(values: Array, steps: Sequence[Step]) -> Any:
    """At the lowest level: a higher one takes several times as long to save a few percent."""
    data: Any = np.ascontiguousarray(values).reshape(-1).view(np.uint8)
    for step in steps:
        match step["id"]:
            case "shuffle":
                data = np.ascontiguousarray(data.reshape(-1, step["elementsize"]).T).reshape(-1)
            case "zlib":
                data = isal_zlib.compress(data, 1)
            case "zstd":
                data = zstandard.compress(data, 1)
            case other:
                raise NotImplementedError(other)
    return data


def most_bytes(size: int) -> int:
    """Noise grows a little when it is compressed."""
    return 2 * size + 2**16


def check_size(size: int, most: int) -> None:
    if size > most:
        raise ValueError("a chunk inflates to more than its shape can hold")


def _undoing(step: Step) -> _Undo:
    match step["id"]:
        case "zstd":
            return partial(_zstd, zstandard.ZstdDecompressor())
        case "blosc":
            return _blosc
        case "zlib":
            return partial(_streams, isal_zlib.decompressobj)
        case "gzip":
            return partial(_streams, partial(isal_zlib.decompressobj, 31))
        case "bz2":
            return partial(_streams, bz2.BZ2Decompressor)
        case "lzma":
            raw = step.get("format") == lzma.FORMAT_RAW
            options = (lzma.FORMAT_RAW, None, step["filters"]) if raw else ()
            return partial(_streams, partial(lzma.LZMADecompressor, *options))
        case "shuffle":
            return partial(_unshuffle, max(step.get("elementsize", 4), 1))
    return partial(_other, numcodecs.get_codec(dict(step)))


def _zstd(context: Any, data: Any, most: int, out: Array | None) -> Any:
    reader = context.stream_reader(_bytes(data), read_across_frames=True)
    buffer = np.empty(most, np.uint8) if out is None else out
    filled = 0
    while filled < len(buffer) and (count := reader.readinto(buffer[filled:])):
        filled += count
    check_size(filled + len(reader.read(1)), len(buffer))
    return buffer if filled == len(buffer) else buffer[:filled]


def _blosc(data: Any, most: int, out: Array | None) -> Any:
    data = _bytes(data)
    size, stored = (int.from_bytes(data[at : at + 4], "little") for at in (4, 12))
    if len(data) < max(stored, _BLOSC_HEADER):  # Blosc would read past the end.
        raise EOFError("a chunk ends too early")
    check_size(size, most)
    return numcodecs.blosc.decompress(data, out if out is not None and len(out) == size else None)


def _streams(start: Callable[[], Any], data: Any, most: int, out: Array | None) -> bytes:
    """Parallel compressors write several streams, one after another."""
    parts, data = [], _bytes(data)
    while data:
        stream = start()
        parts.append(stream.decompress(data, most + 1))
        check_size(len(parts[-1]), most)
        if not stream.eof:
            raise EOFError("a chunk ends too early")
        most, data = most - len(parts[-1]), stream.unused_data.lstrip(b"\0")
    return b"".join(parts)


def _unshuffle(width: int, data: Any, most: int, out: Array | None) -> Array:
    source = np.frombuffer(_bytes(data), np.uint8)
    out = out if out is not None and len(out) == len(source) else np.empty_like(source)
    count = len(source) // width
    planes, cells = source[: count * width].reshape(width, count), out[: count * width]
    for start in range(0, count, _CACHED_CELLS):
        part = cells[start * width : (start + _CACHED_CELLS) * width]
        for byte, plane in enumerate(planes):
            part[byte::width] = plane[start : start + _CACHED_CELLS]
    out[count * width :] = source[count * width :]
    return out


def _other(codec: Any, data: Any, most: int, out: Array | None) -> Any:
    # These begin with a count, of bytes or of strings, and allocate that much unchecked.
    if codec.codec_id == "lz4":
        check_size(int.from_bytes(_bytes(data)[:4], "little"), most)
    elif codec.codec_id.startswith("vlen-"):
        check_size(4 * int.from_bytes(_bytes(data)[:4], "little"), len(_bytes(data)))
    return codec.decode(data)


def _bytes(data: Any) -> Any:
    is_array = isinstance(data, np.ndarray)
    return memoryview(ensure_contiguous_ndarray(data).view(np.uint8) if is_array else data)
