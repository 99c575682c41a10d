"""How one variable of the result is cut into blocks, and its blocks into chunks."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass
from math import prod

from dask.utils import format_bytes

from xpool.documents import VariablePlan
from xpool.pipeline.costs import Costs, middle
from xpool.pipeline.search import Capacity, Search, count_blocks
from xpool.recipe import Recipe, Region, Sizes
from xpool_kernels import PoolingError

_LARGE_CHUNK = 4 * 2**20
_TOO_SMALL = 64


@dataclass(frozen=True)
class Tiling:
    recipe: Recipe
    block: Sizes
    chunk: Sizes
    """Both in cells of the result. A block is whole chunks, so no two tasks write to one."""
    memory: int = 0
    """The most that a task holds at once, in bytes."""
    stored: int = 0
    decoded: int = 0

    @property
    def count(self) -> int:
        return count_blocks(self.recipe, self.block)

    def region(self, number: int) -> Region:
        """Blocks are numbered in row-major order."""
        region = {}
        for dim, size in reversed(list(self.recipe.sizes.items())):
            number, place = divmod(number, -(-size // self.block[dim]))
            region[dim] = range(size)[place * self.block[dim] :][: self.block[dim]]
        return dict(reversed(region.items()))

    def halo(self, dim: Hashable) -> int:
        if not self.recipe.inputs or self.block[dim] == self.recipe.sizes[dim]:
            return 0
        own = self.block[dim] * self.recipe.strides.get(dim, 1)
        regions = (self.region(0), middle(self.recipe, self.block))
        footprints = [next(self.recipe.reads(region))[1] for region in regions]
        return max([0, *(sum(map(len, one[dim])) - own for one in footprints if one)])

    def describe(self, plane: Collection[Hashable], reduction: str | None) -> VariablePlan:
        return VariablePlan(
            reduction=reduction,
            sizes=_named(self.recipe.sizes),
            dtype=str(self.recipe.dtype),
            blocks=self.count,
            block=_named(self.block),
            halo=_named({dim: self.halo(dim) for dim in plane if dim in self.block and self.count}),
            chunks=_named(self.chunk),
            memory_per_block=self.memory,
            stored_bytes=self.stored,
            decoded_bytes=self.decoded,
        )


def tile(
    recipe: Recipe, plane: Collection[Hashable], capacity: Capacity, blocks: Sizes, chunks: Sizes
) -> Tiling:
    """``blocks`` (in source cells) and ``chunks`` are the user's wishes, for any dimensions."""
    if 0 in recipe.shape:
        ones = dict.fromkeys(recipe.dims, 1)
        return Tiling(recipe, ones, ones)
    wished = {dim: min(chunks[dim], size) for dim, size in recipe.sizes.items() if dim in chunks}
    fixed = {d: -(-blocks[d] // recipe.strides.get(d, 1)) for d in recipe.dims if d in blocks}
    costs = Costs(recipe)

    def memory(block: Sizes) -> int:
        # Writing holds a chunk, its shuffled bytes and what they compress to.
        writing = 3 * prod(choose_chunk(recipe, plane, block, wished).values())
        holding = (prod(block.values()) + writing) * recipe.dtype.itemsize
        return max(costs.memory(block), holding)

    block = Search(costs, memory, plane, capacity, fixed, wished).run()
    if memory(block) > capacity.memory:
        raise _cannot_fit(recipe, block, memory(block), capacity)
    chunk = choose_chunk(recipe, plane, block, wished)
    return Tiling(recipe, block, chunk, memory(block), costs.stored, costs.decoded(block))


def choose_chunk(recipe: Recipe, plane: Collection[Hashable], block: Sizes, wished: Sizes) -> Sizes:
    """Split the block until its chunks are quick to read one at a time: by planes, then rows."""
    chunk = {**block, **wished}
    while prod(chunk.values()) * recipe.dtype.itemsize > _LARGE_CHUNK:
        splits = {}
        for dim in (dim for dim in recipe.dims if dim not in wished and chunk[dim] > 1):
            parts = next((n for n in range(2, _TOO_SMALL) if chunk[dim] % n == 0), None)
            if block[dim] == recipe.sizes[dim]:
                splits[dim] = -(-chunk[dim] // 2)
            elif parts or dim not in plane:
                splits[dim] = chunk[dim] // parts if parts else 1
        if not splits:
            break
        dim = max(splits, key=lambda dim: (dim not in plane, splits[dim]))
        chunk[dim] = splits[dim]
    return chunk


def _cannot_fit(recipe: Recipe, block: Sizes, memory: int, capacity: Capacity) -> PoolingError:
    largest = max(leaf.unit_bytes for leaf in recipe.leaves())
    fix = "Use smaller chunks, target_chunks or window"
    if 4 * largest > capacity.memory:
        fix = f"The source is stored in chunks of {format_bytes(largest)}: rewrite it in smaller"
        fix += " ones"
    return PoolingError(
        f"A block of {dict(block)} needs about {format_bytes(memory)}, and a worker thread has "
        f"{format_bytes(capacity.memory)} for it. {fix}, or give the workers more memory."
    )


def _named(sizes: Sizes) -> dict[str, int]:
    return {str(dim): size for dim, size in sizes.items()}
