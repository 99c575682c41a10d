"""Zarr 3's shards: files of many chunks, with an index of those at the end."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple, Self

import numpy as np
from numcodecs import CRC32C

from xpool.boxes import chunk_counts, grid, overlap, whole
from xpool.formats.writer import Encoder, Writer
from xpool.graph.expr import Sizes
from xpool_kernels.dtypes import Array

_ABSENT = 2**64 - 1
# A chunk's usual side in a shard of a plane, and in one of a volume.
_SIDE, _SIDE_IN_A_VOLUME = 512, 64


class Chunking(NamedTuple):
    """How an array is stored."""

    chunks: tuple[int, ...]
    shards: tuple[int, ...] | None = None

    @classmethod
    def of(cls, writer: Writer, dims: Sequence[Hashable], sizes: Sizes) -> Self:
        """``sizes`` are those of one file. They are less than a shard's only in a small array."""
        sharded = [dim for dim in dims if dim in writer.shards]
        if not sharded:
            return cls(tuple(sizes[dim] for dim in dims))
        usual = _SIDE if sum(writer.shards[dim] > 1 for dim in sharded) < 3 else _SIDE_IN_A_VOLUME
        chunks = dict(sizes)
        for dim in sharded:
            side = writer.chunks.get(dim) or _divisor_near(writer.shards[dim], usual)
            chunks[dim] = min(side, sizes[dim])
        shards = (-(-sizes[dim] // chunks[dim]) * chunks[dim] for dim in dims)
        return cls(tuple(chunks[dim] for dim in dims), tuple(shards))

    def encode(self, encode_chunk: Encoder, cells: Array) -> bytes:
        if self.shards is None:
            return encode_chunk(cells)
        index = np.full((*chunk_counts(self.shards, self.chunks), 2), _ABSENT, "<u8")
        parts, offset = [], 0
        for number in grid([*map(range, chunk_counts(cells.shape, self.chunks))]):
            parts.append(encode_chunk(cells[overlap(whole(cells.shape), self.chunks, number)[0]]))
            index[number] = offset, len(parts[-1])
            offset += len(parts[-1])
        return b"".join([*parts, bytes(CRC32C(location="end").encode(index.tobytes()))])


def _divisor_near(size: int, usual: int) -> int:
    divisors = (one for one in range(usual // 4, min(4 * usual, size)) if size % one == 0)
    return min([size, *divisors], key=lambda one: max(one / usual, usual / one))
