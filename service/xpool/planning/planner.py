"""From the expressions of one variable to the sweeps that compute it."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass, field
from functools import partial

from dask.utils import format_bytes

from xpool.graph.expr import Expr, Sizes
from xpool.planning.blocks import count_blocks
from xpool.planning.chunks import split_block
from xpool.planning.costs import Costs
from xpool.planning.search import Search
from xpool.planning.sweeps import OutputArray, Sweep, Tiling
from xpool.schema.capacity import Capacity
from xpool_kernels import PoolingError


@dataclass(frozen=True)
class Planner:
    """Cuts variables into blocks that fit the workers."""

    capacity: Capacity
    plane: Collection[Hashable]
    """The pooled dimensions, which are cut last."""
    blocks: Sizes = field(default_factory=dict)
    chunks: Sizes = field(default_factory=dict)
    """The user's wishes, for any dimensions: blocks in source cells, and the result's chunks."""

    def sweep(self, name: Hashable, level: int, expr: Expr) -> Sweep:
        """One with a single output."""
        tiling = self.tile(expr)
        return Sweep(tiling, {OutputArray(name, level, expr, tiling.chunk): {}})

    def tile(self, expr: Expr) -> Tiling:
        if 0 in expr.shape:
            ones = dict.fromkeys(expr.dims, 1)
            return Tiling(expr, ones, ones)
        wished = self.wished(expr)
        costs = Costs(expr, partial(split_block, expr, self.plane, wished=wished))
        tiling = self.search(costs, wished)
        self.check_fit(tiling, "Use smaller chunks, target_chunks or window")
        return tiling

    def wished(self, expr: Expr) -> Sizes:
        return {
            dim: min(self.chunks[dim], n) for dim, n in expr.sizes.items() if dim in self.chunks
        }

    def search(self, costs: Costs, multiples: Sizes, factor: int | None = None) -> Tiling:
        """If no block fits, it has the smallest that was found."""
        grid, blocks = costs.grid, self.blocks
        fixed = {d: -(-blocks[d] // grid.strides.get(d, 1)) for d in grid.dims if d in blocks}
        block = Search(costs, self.capacity, self.plane, fixed, multiples, factor).run()
        seconds = count_blocks(grid, block) * costs.seconds(block)
        figures = costs.memory(block), costs.stored, costs.decoded(block), seconds
        return Tiling(grid, block, costs.chunk_for(block), *figures)

    def check_fit(self, tiling: Tiling, fix: str) -> None:
        if tiling.memory <= self.capacity.memory:
            return
        largest = max(leaf.unit_bytes for leaf in tiling.grid.leaves())
        if 4 * largest > self.capacity.memory:
            stored = format_bytes(largest)
            fix = f"The source is stored in chunks of {stored}: rewrite it in smaller ones"
        raise PoolingError(
            f"A block of {dict(tiling.block)} needs about {format_bytes(tiling.memory)}, and a "
            f"worker thread has {format_bytes(self.capacity.memory)} for it. {fix}, or give the "
            "workers more memory."
        )
