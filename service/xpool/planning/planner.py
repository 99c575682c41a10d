"""From the expressions of one variable to the sweeps that compute it."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Self

from xpool.errors import format_bytes, format_sizes
from xpool.graph.expr import Expr, Sizes
from xpool.operations import ResultLayout
from xpool.planning.chunks import split_block
from xpool.planning.costs import Costs
from xpool.planning.search import Search
from xpool.planning.sweeps import OutputArray, Tiling
from xpool.schema.capacity import Capacity
from xpool_kernels import PoolingError


@dataclass(frozen=True)
class Planner:
    """Cuts variables into blocks that fit the workers."""

    capacity: Capacity
    plane: Collection[Hashable]
    """The dimensions that blocks are cut along last."""
    blocks: Sizes = field(default_factory=dict)
    chunks: Sizes = field(default_factory=dict)
    """The user's wishes, for any dimensions: blocks in source cells, and the result's chunks."""
    is_roomy: bool = False
    long_chunks: Collection[Hashable] | None = None
    """Those that chunks are cut along last, if they are others."""

    @classmethod
    def of(cls, layout: ResultLayout, capacity: Capacity, blocks: Sizes, chunks: Sizes) -> Self:
        """Cutting between windows of time that do not overlap is as good as cutting a batch."""
        maps = layout.map_dims
        plane = [dim for dim, axis in layout.axes.items() if dim in maps or not axis.tiles]
        return cls(capacity, plane, blocks, chunks, long_chunks=maps)

    def tile(
        self, expr: Expr, staged: Mapping[Expr, Tiling | OutputArray], others: Sequence[Expr] = ()
    ) -> Tiling:
        """``others`` are worked out in the same blocks, from what they share with it."""
        if 0 in expr.shape:
            ones = dict.fromkeys(expr.dims, 1)
            return Tiling(expr, ones, ones)
        wished, chunks = self.wished(expr), {one: own.chunk for one, own in staged.items()}
        costs = Costs(
            expr,
            partial(split_block, expr, self.long_chunks or self.plane, wished=wished),
            coarser={one: {} for one in others},
            staged=chunks,
        )
        return self.search(costs, wished)

    def wished(self, expr: Expr) -> Sizes:
        return {
            dim: min(self.chunks[dim], n) for dim, n in expr.sizes.items() if dim in self.chunks
        }

    def search(self, costs: Costs, multiples: Sizes, factors: Sizes | None = None) -> Tiling:
        """If no block fits, it has the smallest that was found."""
        grid, blocks = costs.grid, self.blocks
        fixed = {d: -(-blocks[d] // grid.strides.get(d, 1)) for d in grid.dims if d in blocks}
        search = Search(costs, self.capacity, self.plane, fixed, multiples, factors)
        return costs.tiling(search.run(is_roomy=self.is_roomy))

    def check_fit(
        self, tiling: Tiling, fix: str = "Use smaller chunks, target_chunks or window"
    ) -> None:
        if tiling.memory <= self.capacity.memory:
            return
        option = "chunks" if self.blocks else "target_chunks" if self.chunks else None
        largest = max(leaf.unit_bytes for leaf in tiling.grid.leaves())
        if max(tiling.block.values(), default=1) == 1 and tiling.grid.strides:
            cells = "x".join(map(str, tiling.grid.strides.values()))
            fix = f"It holds just one window, of about {cells} cells. Use a smaller one"
            option = "window"
        if 4 * largest > self.capacity.memory:
            stored = format_bytes(largest)
            fix = f"The source is stored in chunks of {stored}: rewrite it in smaller ones"
            option = "source"
        raise PoolingError(
            f"A block of {format_sizes(tiling.block)} needs about {format_bytes(tiling.memory)}, "
            f"and a worker thread has {format_bytes(self.capacity.memory)} for it. {fix}, or give "
            "the workers more memory.",
            option=option,
        )
