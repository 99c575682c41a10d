"""How one variable of the result is cut into blocks, and its blocks into chunks."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass
from math import prod

from dask.utils import format_bytes

from xpool.graph.expr import Expr, Region, Sizes
from xpool.planning.costs import Costs, middle
from xpool.planning.search import Search, count_blocks
from xpool.schema.capacity import Capacity
from xpool.schema.documents import VariablePlan
from xpool_kernels import PoolingError

_LARGE_CHUNK = 4 * 2**20
_TOO_SMALL = 64


@dataclass(frozen=True)
class Tiling:
    expr: Expr
    block: Sizes
    chunk: Sizes
    """Both in cells of the result. A block is whole chunks, so no two tasks write to one."""
    memory: int = 0
    """The most that a task holds at once, in bytes."""
    stored: int = 0
    decoded: int = 0

    @property
    def count(self) -> int:
        return count_blocks(self.expr, self.block)

    def region(self, number: int) -> Region:
        """Blocks are numbered in row-major order."""
        region = {}
        for dim, size in reversed(list(self.expr.sizes.items())):
            number, place = divmod(number, -(-size // self.block[dim]))
            region[dim] = range(size)[place * self.block[dim] :][: self.block[dim]]
        return dict(reversed(region.items()))

    def halo(self, dim: Hashable) -> int:
        if not self.expr.inputs or self.block[dim] == self.expr.sizes[dim]:
            return 0
        own = self.block[dim] * self.expr.strides.get(dim, 1)
        regions = (self.region(0), middle(self.expr, self.block))
        footprints = [next(self.expr.reads(region))[1] for region in regions]
        return max([0, *(sum(map(len, one[dim])) - own for one in footprints if one)])

    def describe(self, plane: Collection[Hashable], reduction: str | None) -> VariablePlan:
        return VariablePlan(
            reduction=reduction,
            sizes=_named(self.expr.sizes),
            dtype=str(self.expr.dtype),
            blocks=self.count,
            block=_named(self.block),
            halo=_named({dim: self.halo(dim) for dim in plane if dim in self.block and self.count}),
            chunks=_named(self.chunk),
            memory_per_block=self.memory,
            stored_bytes=self.stored,
            decoded_bytes=self.decoded,
        )


def tile(
    expr: Expr, plane: Collection[Hashable], capacity: Capacity, blocks: Sizes, chunks: Sizes
) -> Tiling:
    """``blocks`` (in source cells) and ``chunks`` are the user's wishes, for any dimensions."""
    if 0 in expr.shape:
        ones = dict.fromkeys(expr.dims, 1)
        return Tiling(expr, ones, ones)
    wished = {dim: min(chunks[dim], size) for dim, size in expr.sizes.items() if dim in chunks}
    fixed = {d: -(-blocks[d] // expr.strides.get(d, 1)) for d in expr.dims if d in blocks}
    costs = Costs(expr)

    def memory(block: Sizes) -> int:
        # Writing holds a chunk, its shuffled bytes and what they compress to.
        writing = 3 * prod(choose_chunk(expr, plane, block, wished).values())
        holding = (prod(block.values()) + writing) * expr.dtype.itemsize
        return max(costs.memory(block), holding)

    block = Search(costs, memory, plane, capacity, fixed, wished).run()
    if memory(block) > capacity.memory:
        raise _cannot_fit(expr, block, memory(block), capacity)
    chunk = choose_chunk(expr, plane, block, wished)
    return Tiling(expr, block, chunk, memory(block), costs.stored, costs.decoded(block))


def choose_chunk(expr: Expr, plane: Collection[Hashable], block: Sizes, wished: Sizes) -> Sizes:
    """Split the block until its chunks are quick to read one at a time: by planes, then rows."""
    chunk = {**block, **wished}
    while prod(chunk.values()) * expr.dtype.itemsize > _LARGE_CHUNK:
        splits = {}
        for dim in (dim for dim in expr.dims if dim not in wished and chunk[dim] > 1):
            parts = next((n for n in range(2, _TOO_SMALL) if chunk[dim] % n == 0), None)
            if block[dim] == expr.sizes[dim]:
                splits[dim] = -(-chunk[dim] // 2)
            elif parts or dim not in plane:
                splits[dim] = chunk[dim] // parts if parts else 1
        if not splits:
            break
        dim = max(splits, key=lambda dim: (dim not in plane, splits[dim]))
        chunk[dim] = splits[dim]
    return chunk


def _cannot_fit(expr: Expr, block: Sizes, memory: int, capacity: Capacity) -> PoolingError:
    largest = max(leaf.unit_bytes for leaf in expr.leaves())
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
