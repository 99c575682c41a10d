"""Reading a box of a Zarr array.

zarr's own reading spreads over threads, holds ten chunks at once, and costs more for each chunk
than a small one takes to decode.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from xpool.boxes import MIB, Box, grid, overlap, shape_of, spanned, whole
from xpool.formats.compression import check_size
from xpool.formats.zarr.codecs import Encoding
from xpool.formats.zarr.completeness import Counts, LostChunkError, is_required
from xpool.storage.stores import ByteRange, Store, in_full
from xpool_kernels.dtypes import Array, DType

_Index = tuple[int, ...]
_ABSENT = 2**64 - 1
_SHARDS_AT_ONCE = 32
_GAP, _MOST_IN_A_RUN = 2**14, 1024


@dataclass(frozen=True)
class ShardLayout:
    """The shape of an array's shards, and how the index of each one's chunks is stored."""

    shape: tuple[int, ...]
    index: Encoding
    is_index_first: bool

    @property
    def index_bytes(self) -> int:
        return self.index.size + 4 * len(self.index.steps)  # Only checksums are allowed there.


@dataclass(frozen=True)
class ChunkReader:
    """A reader of boxes from one Zarr array."""

    store: Store
    key_of: Callable[[_Index], str]
    metadata_key: str
    """A key that is there for as long as the array is."""
    dtype: DType
    fill: Any
    encoding: Encoding
    shards: ShardLayout | None
    path: str
    required: Counts | None

    @property
    def most(self) -> int:
        """The bytes that one key can hold."""
        if not self.shards:
            return self.encoding.most
        return self.shards.index.size // 16 * self.encoding.most + self.shards.index_bytes

    def __call__(self, box: Box) -> Array:
        reading = _BoxRead(self, box)
        if self.shards:
            reading.read_shards(self.shards)
        else:
            reading.read_chunks()
        if reading.has_gaps:
            # A store that has vanished must not read as one whose chunks were never written.
            self.store.read_ranges([ByteRange(self.metadata_key, 0, 1)], in_full, 1)
        return reading.values


class _BoxRead:
    """One read of one box, with the values that have arrived so far."""

    def __init__(self, array: ChunkReader, box: Box) -> None:
        self._array, self._box, self._most = array, box, array.encoding.most
        self.values = np.empty(shape_of(box), array.dtype)
        self.has_gaps = False
        self._filler = array.encoding.filler(self.values, box)
        self._unpack = array.encoding.unpacker()

    def read_chunks(self) -> None:
        array = self._array
        indices = grid(spanned(self._box, array.encoding.chunk))
        requests = (ByteRange(array.key_of(index), 0, self._most + 1, index) for index in indices)
        array.store.read_ranges(requests, self._place_chunk, array.encoding.size)

    def read_shards(self, shards: ShardLayout) -> None:
        array, touched = self._array, grid(spanned(self._box, shards.shape))
        count = min(max(4 * MIB // shards.index_bytes, 1), _SHARDS_AT_ONCE)
        while batch := list(islice(touched, count)):
            tables = self._tables(shards, batch)
            runs = (run for shard, table in tables.items() for run in self._runs(shard, table))
            array.store.read_ranges(runs, self._place_run, max(array.encoding.size, MIB))

    def _place_chunk(self, request: ByteRange, data: bytes | None) -> None:
        if data is None:
            if is_required(request.purpose, self._array.required):
                raise LostChunkError.of(self._array.path)
            self.has_gaps = True
            self._filler.fill(request.purpose, self._array.fill)
        else:
            check_size(len(data), self._most)
            self._filler.place(request.purpose, data, self._unpack)

    def _tables(self, shards: ShardLayout, batch: Sequence[_Index]) -> Mapping[_Index, Array]:
        """For each shard that is there, the offset and the length of each of its chunks."""
        tables, index, size = {}, shards.index, shards.index_bytes

        def keep(request: ByteRange, data: bytes | None) -> None:
            if data is None:
                self.has_gaps = True
                in_box, _ = overlap(self._box, shards.shape, request.purpose)
                self.values[in_box] = self._array.fill
                return
            table = tables[request.purpose] = np.empty(index.chunk, np.uint64)
            filler = index.filler(table, whole(index.chunk))
            filler.place((0,) * table.ndim, in_full(request, data), index.unpacker())

        start, stop = (0, size) if shards.is_index_first else (-size, None)
        requests = (ByteRange(self._array.key_of(one), start, stop, one) for one in batch)
        self._array.store.read_ranges(requests, keep, size)
        return tables

    def _runs(self, shard: _Index, table: Array) -> Iterator[ByteRange]:
        """One request for chunks that lie side by side."""
        key, first, end = self._array.key_of(shard), 0, 0
        run: list[tuple[_Index, int, int]] = []
        for index, start, stop in self._stored(shard, table):
            if run and (start - end > _GAP or stop - first > MIB or len(run) == _MOST_IN_A_RUN):
                yield ByteRange(key, first, end, run)
                run = []
            first, end = (first, max(end, stop)) if run else (start, stop)
            run.append((index, start - first, stop - first))
        if run:
            yield ByteRange(key, first, end, run)

    def _stored(self, shard: _Index, table: Array) -> Iterator[tuple[_Index, int, int]]:
        """The shard's chunks in the box, in the order of their bytes. Absent ones are filled."""
        numbers = tuple(
            slice(n.start, n.stop) for n in spanned(self._box, self._array.encoding.chunk)
        )
        in_box, in_shard = overlap(numbers, table.shape[:-1], shard)
        corner = [all_.start + part.start for all_, part in zip(numbers, in_box, strict=True)]
        rows = table[in_shard].reshape(-1, 2)
        order = np.argsort(rows[:, 0], kind="stable")
        for at in range(0, len(order), _MOST_IN_A_RUN):
            some = order[at : at + _MOST_IN_A_RUN]
            indices = np.transpose(np.unravel_index(some, shape_of(in_shard))) + corner
            for index, (start, length) in zip(indices.tolist(), rows[some].tolist(), strict=True):
                if start == length == _ABSENT:
                    self._filler.fill(index, self._array.fill)
                else:
                    check_size(length, self._most)
                    yield index, start, start + length

    def _place_run(self, request: ByteRange, data: bytes | None) -> None:
        run = memoryview(in_full(request, data))
        for index, start, stop in request.purpose:
            self._filler.place(index, run[start:stop], self._unpack)
