"""How one variable of the result is cut into blocks, and its blocks into chunks."""

from collections.abc import Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import TypeAlias

from dask.utils import format_bytes

from xpool.recipe import Recipe, Region
from xpool_kernels import PoolingError

Sizes: TypeAlias = Mapping[Hashable, int]

_MIB = 2**20
# Larger blocks are no faster, and make progress and cancelling coarse.
_LARGE_BLOCK = 256 * _MIB
# Below this, a block costs more to schedule than to run.
_SMALL_BLOCK = 8 * _MIB
_MERGED_BLOCK = 64 * _MIB
_LARGE_CHUNK = 8 * _MIB


@dataclass(frozen=True)
class Capacity:
    threads: int
    memory: int
    """What one thread may use, in bytes."""


@dataclass(frozen=True)
class Tiling:
    recipe: Recipe
    block: Sizes
    chunk: Sizes
    """Both in cells of the result. A block is whole chunks, so no two tasks write to one."""

    @property
    def count(self) -> int:
        return _count(self.recipe, self.block)

    @property
    def memory(self) -> int:
        return _memory(self.recipe, _typical(self.recipe, self.block))

    def halo(self, dim: Hashable) -> int:
        if not self.recipe.inputs or self.block[dim] == self.recipe.sizes[dim]:
            return 0
        _, footprint = next(self.recipe.reads(_typical(self.recipe, self.block)))
        own = self.block[dim] * self.recipe.strides.get(dim, 1)
        return max(sum(map(len, footprint[dim])) - own, 0) if footprint else 0

    def regions(self) -> Iterator[Region]:
        sizes = self.recipe.sizes
        for starts in product(*(range(0, sizes[dim], self.block[dim]) for dim in sizes)):
            yield {
                dim: range(start, min(start + self.block[dim], sizes[dim]))
                for dim, start in zip(sizes, starts, strict=True)
            }


def tile(
    recipe: Recipe, plane: Collection[Hashable], capacity: Capacity, blocks: Sizes, chunks: Sizes
) -> Tiling:
    """``blocks`` (in source cells) and ``chunks`` are the user's wishes, for any dimensions."""
    sizes = {dim: max(size, 1) for dim, size in recipe.sizes.items()}
    fixed = {dim: _ceil(blocks[dim], recipe.strides.get(dim, 1)) for dim in sizes if dim in blocks}
    block = {dim: min(size, sizes[dim]) for dim, size in fixed.items()}
    if 0 not in recipe.shape:
        block = _Search(recipe, plane, capacity, block).run()
    wished = {dim: min(chunks[dim], sizes[dim]) for dim in sizes if dim in chunks}
    block = {
        dim: min(_round_up(block.get(dim, 1), wished.get(dim, 1)), sizes[dim]) for dim in sizes
    }
    tiling = Tiling(recipe, block, _chunk(recipe, plane, block, wished))
    if tiling.count and tiling.memory > capacity.memory:
        raise PoolingError(
            f"A block of {dict(block)} needs about {format_bytes(tiling.memory)}, and a worker "
            f"thread has {format_bytes(capacity.memory)}. Use smaller chunks, target_chunks or "
            "window, or give the workers more memory."
        )
    return tiling


class _Search:
    """Starts from whole planes of one stored chunk, which need no halo and decode nothing twice."""

    def __init__(
        self, recipe: Recipe, plane: Collection[Hashable], capacity: Capacity, fixed: Sizes
    ) -> None:
        self._recipe, self._capacity = recipe, capacity
        stored = next(recipe.leaves()).variable.encoding.get("preferred_chunks", {})
        self._unit = {
            dim: min(_ceil(stored.get(dim, 1), recipe.strides.get(dim, 1)), size)
            for dim, size in recipe.sizes.items()
        }
        self._spatial = [dim for dim in recipe.dims if dim in plane and dim not in fixed]
        self._leading = [dim for dim in recipe.dims if dim not in plane and dim not in fixed]
        # In a contiguous file, what is stored after the plane (channels last) is read with it.
        first = min(
            (recipe.dims.index(dim) for dim in recipe.dims if dim in plane),
            default=len(recipe.dims),
        )
        if not stored:
            self._unit |= {
                dim: recipe.sizes[dim] for dim in recipe.dims[first:] if dim not in plane
            }
        self._block = self._unit | {dim: recipe.sizes[dim] for dim in self._spatial} | dict(fixed)

    def run(self) -> dict[Hashable, int]:
        budget = min(_LARGE_BLOCK, self._capacity.memory // 2)
        for dims, whole_chunks in (
            (self._spatial, True),
            (self._leading, False),
            (self._spatial, False),
        ):
            while self._memory() > budget and self._halve(dims, whole_chunks):
                pass
        for dim in reversed(self._leading):
            while self._merge(dim, min(budget, _MERGED_BLOCK)):
                pass
        while (
            _count(self._recipe, self._block) < self._capacity.threads
            and self._memory() > 2 * _SMALL_BLOCK
            and self._halve(self._spatial, whole_chunks=True)
        ):
            pass
        return self._block

    def _memory(self) -> int:
        return self._memory_of(self._block)

    def _memory_of(self, block: Sizes) -> int:
        return _memory(self._recipe, _typical(self._recipe, block))

    def _halve(self, dims: Collection[Hashable], whole_chunks: bool) -> bool:
        """Rows go first unless the block is already very flat: files store rows together."""
        memory = self._memory()
        order = {dim: self._block[dim] * 16**-place for place, dim in enumerate(dims)}
        for dim in sorted(dims, key=order.__getitem__, reverse=True):
            size = _round_up(_ceil(self._block[dim], 2), self._unit[dim] if whole_chunks else 1)
            smaller = self._block | {dim: size}
            # Once the halo is most of a block, smaller ones only multiply the work.
            enough = memory if memory > self._capacity.memory else 0.8 * memory
            if size < self._block[dim] and self._memory_of(smaller) < enough:
                self._block = smaller
                return True
        return False

    def _merge(self, dim: Hashable, budget: int) -> bool:
        larger = self._block | {dim: min(2 * self._block[dim], self._recipe.sizes[dim])}
        memory = self._memory_of(larger)
        spare = _count(self._recipe, larger) >= 8 * self._capacity.threads
        if larger == self._block or memory > (budget if spare else min(budget, _SMALL_BLOCK)):
            return False
        self._block = larger
        return True


def _chunk(recipe: Recipe, plane: Collection[Hashable], block: Sizes, wished: Sizes) -> Sizes:
    """Split the block until its chunks are quick to read one at a time: by planes, then rows."""
    chunk = {**block, **wished}
    while prod(chunk.values()) * recipe.dtype.itemsize > _LARGE_CHUNK:
        splits = {}
        for dim in (dim for dim in recipe.dims if dim not in wished and chunk[dim] > 1):
            if chunk[dim] % 2 == 0 or block[dim] == recipe.sizes[dim]:
                splits[dim] = _ceil(chunk[dim], 2)
            elif dim not in plane:
                splits[dim] = 1
        if not splits:
            break
        dim = max(splits, key=lambda dim: (dim not in plane, chunk[dim]))
        chunk[dim] = splits[dim]
    return chunk


def _typical(recipe: Recipe, block: Sizes) -> Region:
    """A block in the middle, which has a halo on both sides."""
    starts = {dim: (size // block[dim] - 1) // 2 * block[dim] for dim, size in recipe.sizes.items()}
    return {dim: range(start, start + block[dim]) for dim, start in starts.items()}


def _memory(recipe: Recipe, region: Region) -> int:
    """Each step's values count twice: a codec, a conversion or a join holds a second copy."""
    total = 2 * prod(map(len, region.values())) * recipe.dtype.itemsize
    for source, footprint in recipe.reads(region):
        if footprint is not None:
            joined = {dim: range(sum(map(len, ranges))) for dim, ranges in footprint.items()}
            total += _memory(source, joined)
    return total


def _count(recipe: Recipe, block: Sizes) -> int:
    return prod(_ceil(size, block[dim]) for dim, size in recipe.sizes.items())


def _ceil(size: int, unit: int) -> int:
    return -(-size // unit)


def _round_up(size: int, unit: int) -> int:
    return _ceil(size, unit) * unit
