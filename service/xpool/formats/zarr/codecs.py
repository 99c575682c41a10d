"""How a Zarr array's chunks are encoded, in terms that need no event loop to undo."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any, Self

import numcodecs
import numpy as np
import zarr
from numcodecs.compat import ensure_bytes
from numcodecs.errors import UnknownCodecError
from zarr.abc.codec import BytesBytesCodec
from zarr.buffer import cpu
from zarr.registry import get_codec_class, register_codec
from zarr.storage import MemoryStore, StorePath

from xpool.boxes import MIB, Box
from xpool.formats.chunks import BoxFiller, Unpack
from xpool.formats.compression import (
    ChunkLayout,
    Step,
    Unpacker,
    check_size,
    check_vlen_count,
    most_bytes,
)
from xpool.formats.variables import lacks_codec
from xpool.formats.zarr.nodes import without_nczarr
from xpool_kernels.dtypes import Array, DType

_BYTES_TO_BYTES = {"blosc", "zstd", "gzip", "zlib", "bz2", "lzma", "lz4", "shuffle"}
_BYTES_TO_BYTES |= {"crc32c", "crc32", "adler32", "fletcher32", "jenkins_lookup3"}
_MOST_TEXT = 256 * MIB
_WIDEST_FILTER = 8
_TYPE_SETTINGS = {"dtype", "astype", "encode_dtype", "decode_dtype"}
_BOUNDED = "xpool.bounded"


@dataclass(frozen=True)
class Encoding:
    """How one chunk is stored: its shape, type and order of axes, and the steps to undo."""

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
        is_plain = not self.rest and all(step["id"] in _BYTES_TO_BYTES for step in self.steps)
        if is_plain and not self.dtype.hasobject:
            return most_bytes(self.size)
        return _most_filtered(self.chunk, self.dtype)

    def filler(self, values: Array, box: Box) -> BoxFiller:
        return BoxFiller(values, box, self.chunk, self.dtype, self.order)

    def unpacker(self) -> Unpack:
        if self.rest:
            return partial(_by_zarr, self.rest, self.dtype, Unpacker(self.steps, self.most))
        cells = ChunkLayout(tuple(self.chunk[axis] for axis in self.order), self.dtype)
        return Unpacker(self.steps, self.most, cells)


@dataclass(frozen=True)
class _Bounded(BytesBytesCodec):
    """Takes a codec's place among those that are left to zarr, which would decode any size."""

    step: Step
    is_fixed_size = False

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        return cls(settings(data))

    def to_dict(self) -> dict[str, Any]:
        return {"name": _BOUNDED, "configuration": self.step}

    def compute_encoded_size(self, input_byte_length: int, chunk_spec: Any) -> int:
        raise NotImplementedError

    async def _decode_single(self, data: Any, spec: Any) -> Any:
        raw = data.to_bytes()
        if self.step["id"].startswith("vlen-"):  # It is only checked here, and decoded next.
            check_vlen_count(memoryview(raw))
            return data
        dtype = spec.dtype.to_native_dtype()
        unpack = Unpacker(
            [self.step], _most_filtered(spec.shape, dtype), ChunkLayout(spec.shape, dtype)
        )
        return cpu.Buffer.from_bytes(ensure_bytes(unpack(raw)))

    def __hash__(self) -> int:
        return hash(self.step["id"])


register_codec(_BOUNDED, _Bounded)


def parsed(metadata: Mapping[str, Any], store: dict[str, Any] | None = None) -> Any:
    """A zarr array that parses the type, fill value and keys. It has only ``store``'s chunks."""
    _check_installed([metadata.get("compressor"), *(metadata.get("filters") or [])], metadata)
    known = without_nczarr(metadata)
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
    codecs = list(codecs)
    steps = []
    while _name(codecs[-1]) in _BYTES_TO_BYTES:
        codec = codecs.pop()
        steps.append({**settings(codec), "id": _name(codec)})
    encoding = Encoding(chunk, dtype, tuple(range(len(chunk))), tuple(steps))
    *leading, last = codecs
    if _name(last) not in ("bytes", "vlen-utf8", "vlen-bytes") or any(
        _name(codec) != "transpose" for codec in leading
    ):
        return replace(encoding, rest=_one_chunk(metadata, _bounded(codecs, dtype), chunk))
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


def _most_filtered(chunk: Sequence[int], dtype: DType) -> int:
    size = prod(chunk) * dtype.itemsize * _WIDEST_FILTER
    return max(_MOST_TEXT, size) if dtype.hasobject else most_bytes(size)


def _bounded(codecs: Sequence[Any], dtype: DType) -> list[Any]:
    """The same codecs, in shards too, but none that makes more bytes than the cells can have."""
    found = []
    for codec in codecs:
        name, own = _name(codec), settings(codec)
        bounded = {"name": _BOUNDED, "configuration": {**own, "id": name}}
        for key in own.keys() & _TYPE_SETTINGS:
            check_size(np.dtype(own[key]).itemsize, _WIDEST_FILTER * dtype.itemsize)
        if name == "sharding_indexed":
            inner = _bounded(own["codecs"], dtype)
            found.append({"name": name, "configuration": {**own, "codecs": inner}})
        elif name in ("pcodec", "zfpy"):
            found += [{"name": "bytes", "configuration": {"endian": sys.byteorder}}, bounded]
        elif name.startswith("vlen-"):
            found += [codec, bounded]
        else:
            found.append(bounded if name in _BYTES_TO_BYTES else codec)
    return found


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
