"""How a Zarr array's chunks are encoded, in terms that need no event loop to undo."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any

import numcodecs
import numpy as np
import zarr
from numcodecs.errors import UnknownCodecError
from zarr.buffer import cpu
from zarr.registry import get_codec_class
from zarr.storage import MemoryStore, StorePath

from xpool.formats.boxes import MIB, Box
from xpool.formats.chunks import Mosaic, Unpack
from xpool.formats.compression import Step, Unpacker, most_bytes
from xpool.formats.variables import lacks_codec
from xpool_kernels.dtypes import Array, DType

_BYTES_TO_BYTES = {"blosc", "zstd", "gzip", "zlib", "bz2", "lzma", "lz4", "shuffle"}
_BYTES_TO_BYTES |= {"crc32c", "crc32", "adler32", "fletcher32", "jenkins_lookup3"}
_MOST_TEXT = 256 * MIB
_WIDEST_FILTER = 8


@dataclass(frozen=True)
class Encoding:
    chunk: tuple[int, ...]
    dtype: DType
    order: tuple[int, ...]
    steps: tuple[Step, ...]
    rest: Mapping[str, Any] | None = None
    """Metadata for an array of one chunk, with the rare codecs that are left to zarr."""

    @property
    def size(self) -> int:
        return prod(self.chunk) * self.dtype.itemsize

    @property
    def most(self) -> int:
        """The bytes that a chunk can have at any step."""
        if self.dtype.hasobject:
            return max(_MOST_TEXT, self.size * _WIDEST_FILTER)
        is_plain = not self.rest and all(step["id"] in _BYTES_TO_BYTES for step in self.steps)
        return most_bytes(self.size * (1 if is_plain else _WIDEST_FILTER))

    def mosaic(self, values: Array, box: Box) -> Mosaic:
        return Mosaic(values, box, self.chunk, self.dtype, self.order)

    def unpacker(self) -> Unpack:
        unpack = Unpacker(self.steps, self.most)
        return partial(_by_zarr, self.rest, self.dtype, unpack) if self.rest else unpack


def parsed(metadata: Mapping[str, Any], store: dict[str, Any] | None = None) -> Any:
    """An array that knows its type, fill value and keys, and is cut off from its chunks."""
    _check_installed([metadata.get("compressor"), *(metadata.get("filters") or [])], metadata)
    known = {key: one for key, one in metadata.items() if not key.lower().startswith("_nc")}
    if known.get("zarr_format") == 3 and known.get("fill_value") is None:
        known["fill_value"] = 0  # GDAL writes null for an array without nodata.
    return zarr.Array.from_dict(StorePath(MemoryStore(store)), known | {"attributes": {}})


def _check_installed(steps: Sequence[Any], holder: Mapping[str, Any]) -> None:
    """Zarr 2 has steps, and Zarr 3 has codecs, of which a shard's hold more."""
    for step in filter(None, steps):
        try:
            numcodecs.get_codec(dict(step))
        except UnknownCodecError:
            raise lacks_codec(step["id"]) from None
    for codec in holder.get("codecs", []):
        name = codec if isinstance(codec, str) else codec["name"]
        try:
            get_codec_class(name)
        except KeyError:
            raise lacks_codec(name) from None
        _check_installed([], settings(codec))


def of_version_2(metadata: Mapping[str, Any], chunk: tuple[int, ...], dtype: DType) -> Encoding:
    steps = [metadata.get("compressor"), *reversed(metadata.get("filters") or [])]
    order = tuple(range(len(chunk)))[:: -1 if metadata["order"] == "F" else 1]
    return Encoding(chunk, dtype, order, tuple(filter(None, steps)))


def of_version_3(
    metadata: Mapping[str, Any], codecs: Sequence[Any], chunk: tuple[int, ...], dtype: DType
) -> Encoding:
    codecs, steps = list(codecs), []
    while _name(codecs[-1]) in _BYTES_TO_BYTES:
        steps.append({**settings(codecs[-1]), "id": _name(codecs.pop())})
    encoding = Encoding(chunk, dtype, tuple(range(len(chunk))), tuple(steps))
    *leading, last = codecs
    if _name(last) not in ("bytes", "vlen-utf8", "vlen-bytes") or any(
        _name(codec) != "transpose" for codec in leading
    ):
        return replace(encoding, rest=_one_chunk(metadata, codecs, chunk))
    for codec in leading:
        order = tuple(encoding.order[axis] for axis in settings(codec)["order"])
        encoding = replace(encoding, order=order)
    if _name(last) != "bytes":
        return replace(encoding, steps=(*steps, {"id": _name(last)}))
    is_big = settings(last).get("endian") == "big"
    return replace(encoding, dtype=dtype.newbyteorder(">" if is_big else "<"))


def sharding(metadata: Mapping[str, Any]) -> Mapping[str, Any] | None:
    """With a codec around it, a shard can only be decoded whole, like a plain chunk."""
    codecs = metadata.get("codecs", [])
    return settings(codecs[0]) if list(map(_name, codecs)) == ["sharding_indexed"] else None


def settings(codec: Any) -> Mapping[str, Any]:
    return {} if isinstance(codec, str) else codec.get("configuration") or {}


def _name(codec: Any) -> str:
    return str(codec if isinstance(codec, str) else codec["name"]).removeprefix("numcodecs.")


def _one_chunk(
    metadata: Mapping[str, Any], codecs: Sequence[Any], chunk: tuple[int, ...]
) -> dict[str, Any]:
    grid = {"name": "regular", "configuration": {"chunk_shape": chunk}}
    return {**metadata, "shape": chunk, "chunk_grid": grid, "codecs": codecs, "attributes": {}}


def _by_zarr(
    metadata: Mapping[str, Any], dtype: DType, unpack: Unpack, data: Any, out: Array | None
) -> Array:
    store: dict[str, Any] = {}
    array = parsed(metadata, store)
    key = array.metadata.encode_chunk_key((0,) * array.ndim)
    store[key] = cpu.Buffer.from_bytes(bytes(unpack(data, None)))
    return np.ascontiguousarray(array[...], dtype)
