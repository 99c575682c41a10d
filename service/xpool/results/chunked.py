"""An array in a workspace, as Zarr chunks.

Zarr's own writer does not sync, brings a removed folder back, and leaves half-written files in the
store when it is killed. Its reader takes a lost chunk for missing values.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import dask.array as da
import numpy as np
import zarr

from xpool.boxes import Box, grid, overlap, spanned
from xpool.formats.zarr.completeness import HAS_FILL_CHUNKS
from xpool.formats.zarr.reader import store_at
from xpool.formats.zarr.writer import chunk_codec, chunk_key
from xpool.graph.expr import Region, as_slices
from xpool.results.workspace import Workspace
from xpool.schema.request import Codec
from xpool.storage import open_store
from xpool.storage.paths import StoragePath, is_inside
from xpool_kernels import PoolingError
from xpool_kernels.dtypes import Array, DType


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

    def encoded(self, region: Region, values: Array) -> Iterator[tuple[StoragePath, bytes]]:
        """The region must be whole chunks."""
        codec = chunk_codec(self.codec)
        needs_note = is_inside(self.path, self.space.result)
        for path, in_box, in_chunk in self._pieces(as_slices(region)):
            chunk = piece = np.asarray(values[in_box], self._stored_type, order="C")
            if needs_note and self._is_fill(piece):
                self.space.put([(self.path / HAS_FILL_CHUNKS, b"")])
                needs_note = False
            if piece.shape != self.chunks:
                chunk = np.zeros(self.chunks, self._stored_type)
                chunk[in_chunk] = piece
            cells = chunk.reshape(-1)
            yield path, codec.encode(cells) if codec else cells.tobytes()

    def __getitem__(self, box: Box) -> Array:
        self.space.check_wanted()
        codec = chunk_codec(self.codec)
        box = tuple(slice(*one.indices(size)) for one, size in zip(box, self.shape, strict=True))
        values = np.empty([one.stop - one.start for one in box], self.dtype)
        for path, in_box, in_chunk in self._pieces(box):
            if (data := open_store(path).read()) is None:
                raise PoolingError(f"The finished block {path} is gone. Run the job again.")
            cells = np.frombuffer(codec.decode(data) if codec else data, self._stored_type)
            values[in_box] = cells.reshape(self.chunks)[in_chunk]
        return values

    def as_dask(self) -> da.Array:
        meta = np.empty((0,) * len(self.shape), self.dtype)
        array: da.Array = da.from_array(self, self.chunks, name=False, fancy=False, meta=meta)
        return array

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def _stored_type(self) -> DType:
        return self.dtype.newbyteorder("<")

    @cached_property
    def _fill(self) -> Any:
        return zarr.open_array(store_at(self.path, read_only=True), mode="r").fill_value or 0

    def _is_fill(self, cells: Array) -> bool:
        """A few cells settle it for most chunks."""
        fill, cells = self._fill, cells.reshape(-1)
        parts = (cells[:: cells.size // 64 + 1], cells)
        return all((np.isnan(one) if fill != fill else one == fill).all() for one in parts)

    def _pieces(self, box: Box) -> Iterator[tuple[StoragePath, Box, Box]]:
        """Each chunk that the box touches, and their overlap in the box and in the chunk."""
        for index in grid(spanned(box, self.chunks)):
            yield self.path / chunk_key(index, self.zarr_format), *overlap(box, self.chunks, index)
