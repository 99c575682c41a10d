"""Compressing a chunk, and decompressing one: on one thread, and never past its size.

A step is a codec as numcodecs describes it, whichever format it comes from.
"""

import bz2
import lzma
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib import import_module
from math import prod
from typing import Any, NamedTuple, TypeAlias

import deflate
import numcodecs
import numpy as np
import zstandard
from isal import isal_zlib
from numcodecs.compat import ensure_contiguous_ndarray

from xpool_kernels.dtypes import Array, DType

Step: TypeAlias = Mapping[str, Any]
_Undo: TypeAlias = Callable[[Any, int, Array | None], Any]
"""Takes the data, the most bytes that it may make, and a buffer that it may fill and return."""

numcodecs.blosc.use_threads = False

_BLOSC_HEADER = 16
_VLEN_COUNT = 4
_CACHED_CELLS = 2**15
_CELL_FILTERS = {"astype", "bitround", "categorize", "delta", "fixedscaleoffset", "quantize"}


class InflationError(ValueError):
    """A chunk's data stands for more bytes than its metadata declares."""


class ChunkLayout(NamedTuple):
    """The shape and type of a decoded chunk, with its axes in the stored order."""

    shape: tuple[int, ...]
    dtype: DType


class Unpacker:
    """Undoes a chunk's steps, none of which may make more than ``most`` bytes. Not thread-safe."""

    def __init__(self, steps: Sequence[Step], most: int, cells: ChunkLayout | None = None) -> None:
        """``cells`` is what the last step makes."""
        self._most = most
        self._steps: list[_Undo] = []
        for step in reversed(steps):
            self._steps.insert(0, _undoing(step, cells))
            cells = cells and _encoded_layout(step, cells)

    def __call__(self, data: Any, out: Array | None = None) -> Any:
        for undo in self._steps[:-1]:
            data = undo(data, self._most, None)
        return self._steps[-1](data, self._most, out) if self._steps else data


def compress(data: Array, codec: str) -> bytes:
    """At the lowest level: a higher one takes several times as long to save a few percent."""
    if codec == "none":
        return data.tobytes()
    method: Any = {"deflate": isal_zlib, "zstd": zstandard}[codec]
    return bytes(method.compress(data.reshape(-1).view(np.uint8), 1))


def most_bytes(size: int) -> int:
    """Noise grows a little when it is compressed."""
    return 2 * size + 2**16


def check_size(size: int, most: int) -> None:
    if size > most:
        raise InflationError("a chunk inflates to more than its shape can hold")


def check_vlen_count(data: memoryview) -> None:
    """Items of any length begin with their count, and the data must have room for each length."""
    count = int.from_bytes(data[:_VLEN_COUNT], "little")
    check_size(_VLEN_COUNT * count, len(data))


def _encoded_layout(step: Step, cells: ChunkLayout) -> ChunkLayout | None:
    """What a step makes of the cells when it encodes them, if that is known."""
    if step["id"] not in _CELL_FILTERS:
        return None
    codec = numcodecs.get_codec(dict(step))
    stored = getattr(codec, "encode_dtype", getattr(codec, "astype", cells.dtype))
    return cells._replace(dtype=stored)


def _undoing(step: Step, cells: ChunkLayout | None) -> _Undo:
    match step["id"]:
        case "zstd":
            return partial(_zstd, zstandard.ZstdDecompressor())
        case "blosc":
            return _blosc
        case "zlib":
            return _zlib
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
        case "h5py-lzf":
            return _lzf
        case "pcodec":
            return partial(_pcodec, cells)
    codec = numcodecs.get_codec(dict(step))
    if cells and not cells.dtype.hasobject and not type(codec).__module__.startswith("numcodecs."):
        # Another package's codec has a format of its own, but must fit what it makes into ``out``.
        return lambda data, most, out: codec.decode(data, np.empty(*cells))
    return partial(_other, codec)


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


def _zlib(data: Any, most: int, out: Array | None) -> Any:
    try:
        return deflate.zlib_decompress(_bytes(data), most)
    except deflate.DeflateError:  # libdeflate is the quicker, but does not say what is wrong.
        return _streams(isal_zlib.decompressobj, data, most, out)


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
    if width == 2:  # NumPy has vector loops for these steps, and none for a strided copy.
        pairs = np.multiply(planes[1], np.uint16(256), out=cells.view("<u2"))
        pairs |= planes[0]
    for start in range(0, count, _CACHED_CELLS) if width != 2 else ():
        part = cells[start * width : (start + _CACHED_CELLS) * width]
        for byte, plane in enumerate(planes):
            part[byte::width] = plane[start : start + _CACHED_CELLS]
    out[count * width :] = source[count * width :]
    return out


def _lzf(data: Any, most: int, out: Array | None) -> Array:
    # Imported on demand: Numba takes long to load.
    from xpool.formats.lzf import inflate

    buffer = np.empty(most, np.uint8) if out is None else out
    size = inflate(np.frombuffer(_bytes(data), np.uint8), buffer)
    check_size(size, len(buffer))
    return buffer if size == len(buffer) else buffer[:size]


def _pcodec(cells: ChunkLayout | None, data: Any, most: int, out: Array | None) -> Array:
    """numcodecs would either take any size, or not tell whether the cells were all filled."""
    if cells is None:
        raise ValueError("pcodec is applied to something other than the array's cells")
    values = np.empty(prod(cells.shape), cells.dtype)
    progress = import_module("numcodecs.pcodec").standalone.simple_decompress_into(
        bytes(_bytes(data)), values
    )
    check_size(progress.n_processed + (not progress.finished), values.size)
    return values[: progress.n_processed]


def _other(codec: Any, data: Any, most: int, out: Array | None) -> Any:
    if codec.codec_id.startswith("vlen-"):
        check_vlen_count(_bytes(data))
    check_size(_decoded_size(codec, _bytes(data)), most)
    return codec.decode(data)


def _decoded_size(codec: Any, data: memoryview) -> int:
    """What a codec that takes no limit would make, in bytes. 0 if it does not enlarge its data."""
    match codec.codec_id:
        case "lz4":
            return int.from_bytes(data[:4], "little")
        case "astype":
            return int(len(data) // codec.encode_dtype.itemsize * codec.decode_dtype.itemsize)
        case "delta" | "fixedscaleoffset" | "quantize" | "categorize":
            return int(len(data) // codec.astype.itemsize * codec.dtype.itemsize)
        case "packbits":
            return 8 * len(data)
        case "json2" | "msgpack2":
            # They state a shape of their own, and zarr has no type whose cells they could hold.
            raise ValueError(f"the codec {codec.codec_id} is for Python objects")
        case "zfpy":
            return _zfp_size(data)
    return 0


def _zfp_size(data: memoryview) -> int:
    """After the signature, two bits hold the type, two the rank, and 48 the lengths."""
    bits = int.from_bytes(data[4:11], "little")
    width, rank = (8 if bits & 1 else 4), (bits >> 2 & 3) + 1
    each = 48 // rank
    return width * prod((bits >> 4 + axis * each) % (1 << each) + 1 for axis in range(rank))


def _bytes(data: Any) -> Any:
    is_array = isinstance(data, np.ndarray)
    return memoryview(ensure_contiguous_ndarray(data).view(np.uint8) if is_array else data)
