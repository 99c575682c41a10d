"""An array in a workspace, as Zarr chunks.

Zarr's own writer does not sync, brings a removed folder back, and leaves half-written files in the
store when it is killed. Its reader takes a lost chunk for missing values.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from math import prod
from operator import add
from typing import Any

import numpy as np

from xpool.boxes import Box, grid, overlap, padded, shape_of, spanned
from xpool.formats.writer import Encoder
from xpool.formats.zarr.completeness import HAS_FILL_CHUNKS
from xpool.formats.zarr.keys import chunk_codec, chunk_key
from xpool.formats.zarr.shards import Chunking
from xpool.graph.expr import Region, as_slices
from xpool.results.workspace import Workspace
from xpool.schema.request import Codec
from xpool.storage import open_store
from xpool.storage.paths import StoragePath, is_inside
from xpool.storage.stores import ByteRange
from xpool_kernels import PoolingError
from xpool_kernels.dtypes import Array, DType

_READ_AT_ONCE = 8


@dataclass(frozen=True, eq=False)
class Chunked:
    """An array whose chunks tasks write into a workspace, and later tasks read."""

    space: Workspace
    path: StoragePath
    """An array of the result's store, or scratch, which needs no metadata."""
    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    dtype: DType
    codec: Codec | None = None
    zarr_format: int = 3
    is_nested: bool = False
    chunking: Chunking | None = None
    """A store's, in which ``chunks`` may be shards."""
    encoder: Encoder | None = None
    """For the chunks of a file, which only its writer reads."""
    origin: tuple[int, ...] = ()
    """The number of its first chunk in the store's array, if it is only a part of that."""

    def encoded(self, region: Region, values: Array) -> Iterator[tuple[StoragePath, bytes]]:
        """The region must be whole chunks."""
        needs_note = is_inside(self.path, self.space.result)
        box = as_slices(region)
        for index in grid(spanned(box, self.chunks)):
            cells = np.asarray(values[overlap(box, self.chunks, index)[0]])
            if needs_note and self._is_fill(cells):
                self.space.put([(self.path / HAS_FILL_CHUNKS, b"")])
                needs_note = False
            yield self.path / self._key(index), (self.encoder or self._as_zarr)(cells)

    def stored(self, indices: Iterable[tuple[int, ...]]) -> Iterator[bytes]:
        """The bytes of these chunks, in their order."""
        store, keys, found = open_store(self.path), map(self._key, indices), {}

        def keep(request: ByteRange, data: bytes | None) -> None:
            if data is None:
                self.space.check_wanted()
                path = self.path / request.key
                raise PoolingError(f"The finished block {path} is gone. Run the job again.")
            found[request.key] = data

        while batch := list(islice(keys, _READ_AT_ONCE if store.is_remote else 1)):
            size = prod(self.chunks) * self.dtype.itemsize
            store.read_ranges([ByteRange(key, 0, None) for key in batch], keep, size)
            yield from map(found.pop, batch)

    def __getitem__(self, box: Box) -> Array:
        self.space.check_wanted()
        codec, numbers = chunk_codec(self.codec), spanned(box, self.chunks)
        values = np.empty(shape_of(box), self.dtype)
        for index, data in zip(grid(numbers), self.stored(grid(numbers)), strict=True):
            in_box, in_chunk = overlap(box, self.chunks, index)
            cells = np.frombuffer(codec.decode(data) if codec else data, self._stored_type)
            values[in_box] = cells.reshape(self.chunks)[in_chunk]
        return values

    def _key(self, index: tuple[int, ...]) -> str:
        index = tuple(map(add, index, self.origin)) or index
        return chunk_key(index, self.zarr_format, is_nested=self.is_nested)

    def _as_zarr(self, cells: Array) -> bytes:
        codec, chunking = chunk_codec(self.codec), self.chunking or Chunking(self.chunks)

        def encode(part: Array) -> bytes:
            chunk = padded(part, chunking.chunks, self._stored_type)
            return bytes(codec.encode(chunk.reshape(-1))) if codec else chunk.tobytes()

        return chunking.encode(encode, cells)

    @property
    def _stored_type(self) -> DType:
        return self.dtype.newbyteorder("<")

    @cached_property
    def _fill(self) -> Any:
        # Imported on demand: a job from one file to another needs no zarr.
        import zarr

        from xpool.formats.zarr.reader import store_at

        return zarr.open_array(store_at(self.path, read_only=True), mode="r").fill_value or 0

    def _is_fill(self, cells: Array) -> bool:
        """A few cells settle it for most chunks."""
        fill, parts = self._fill, (cells.flat[:: cells.size // 64 + 1], cells)
        return all((np.isnan(one) if fill != fill else one == fill).all() for one in parts)
