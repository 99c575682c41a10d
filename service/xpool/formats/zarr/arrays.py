"""From a Zarr array's metadata to a variable."""

import base64
import struct
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from xpool.formats.variables import check_declared, default_dims
from xpool.formats.zarr.chunks import ChunkReader, ShardLayout
from xpool.formats.zarr.codecs import of_version_2, of_version_3, parsed, sharding
from xpool.formats.zarr.completeness import required_chunks
from xpool.formats.zarr.nodes import Node, without_nczarr
from xpool.graph.derived import on_demand
from xpool.labels.fills import is_sentinel
from xpool.storage.zipped import ZipStore

_GDALS = {"_CRS", "COLOR_INTERPRETATION"}


def variable(node: Node, unnamed: Sequence[str] = (), *, plain: bool = False) -> xr.Variable:
    """``unnamed`` is for an array without names of dimensions. If ``plain``, no fill is nodata."""
    array, attrs = parsed(node.metadata), without_nczarr(node.attrs)
    dims = attrs.pop("_ARRAY_DIMENSIONS", None) or _nczarr_dims(node)
    if "_FillValue" in attrs and array.dtype.kind in "fc":
        attrs["_FillValue"] = _decoded_fill(attrs["_FillValue"])
    has_fill = node.metadata.get("fill_value") is not None and array.dtype.kind in "iuf"
    # In other stores it is just what an unwritten chunk holds.
    is_xarrays = dims is not None and array.metadata.zarr_format == 2
    # A result of xpool has a grid mapping beside its _CRS, and may have a fill that marks nothing.
    is_gdals = bool(_GDALS & attrs.keys()) and "grid_mapping" not in attrs
    if has_fill and not plain and (is_xarrays or is_gdals or is_sentinel(array.fill_value)):
        attrs.setdefault("_FillValue", array.fill_value)
    names = dims or getattr(array.metadata, "dimension_names", None) or [None] * array.ndim
    usual = unnamed or default_dims(array.ndim)
    dims = [name or other for name, other in zip(names, usual, strict=True)]
    reader = _reader(node, array)
    if isinstance(reader.store, ZipStore):
        reader.store.check_sizes(reader.most)
    found = on_demand(reader, dims, array.shape, reader.dtype, attrs, reader.encoding.chunk)
    found.encoding["array"] = node.path  # A job watches this folder for changes.
    if not any(names):
        found.encoding["unnamed_dims"] = True
    return found


def _nczarr_dims(node: Node) -> list[str] | None:
    """Outside the root group, it names them only here."""
    described = {key.lower(): one for key, one in (node.metadata | node.attrs).items()}
    array = described.get("_nczarr_array", {})
    paths = array.get("dimension_references", array.get("dimrefs"))
    return [path.rpartition("/")[2] for path in paths] if paths else None


def _reader(node: Node, array: Any) -> ChunkReader:
    metadata, shards = node.metadata, None
    dtype = np.dtype(object) if array.dtype.kind == "T" else array.dtype
    chunk = node.key_shape
    if array.metadata.zarr_format == 2:
        encoding = of_version_2(metadata, chunk, dtype)
    elif inner := sharding(metadata):
        shards = _shards(metadata, inner, chunk)
        chunk = tuple(inner["chunk_shape"])
        encoding = of_version_3(metadata, inner["codecs"], chunk, dtype)
    else:
        encoding = of_version_3(metadata, metadata["codecs"], chunk, dtype)
    fill = array.fill_value
    return ChunkReader(
        store=node.documents.store / node.path,
        key_of=array.metadata.encode_chunk_key,
        metadata_key="zarr.json" if array.metadata.zarr_format == 3 else ".zarray",
        dtype=dtype.newbyteorder("="),
        fill=array.metadata.dtype.default_scalar() if fill is None else fill,
        encoding=encoding,
        shards=shards,
        path=node.path,
        required=required_chunks(node),
    )


def _shards(
    metadata: Mapping[str, Any], inner: Mapping[str, Any], shape: tuple[int, ...]
) -> ShardLayout:
    counts = [size // part for size, part in zip(shape, inner["chunk_shape"], strict=True)]
    codecs = inner.get("index_codecs", ["bytes", "crc32c"])
    index = of_version_3(metadata, codecs, (*counts, 2), np.dtype("uint64"))
    check_declared(index.size, "a shard's index", "Save it with fewer chunks in a shard.")
    return ShardLayout(shape, index, inner.get("index_location") == "start")


def _decoded_fill(value: Any) -> Any:
    """In Zarr 3, xarray writes a float's _FillValue as the base64 of a double."""
    if isinstance(value, list) and len(value) == 2:
        return complex(*map(_decoded_fill, value))
    if isinstance(value, str) and len(value) == 12 and value.endswith("="):
        return struct.unpack("<d", base64.b64decode(value))[0]
    return value
