"""The size of a pyramid's blocks and chunks. A block begins where windows begin, so has no halo."""

from collections.abc import Callable, Collection, Hashable, Iterator
from dataclasses import dataclass
from math import lcm, prod

from dask.utils import format_bytes

from xpool.graph.expr import Expr, Sizes
from xpool.planning.costs import Costs
from xpool.planning.search import count_blocks
from xpool.planning.tiling import Tiling, choose_chunk
from xpool.schema.capacity import Capacity
from xpool_kernels import PoolingError

_MIB = 2**20
# In bytes of input. Larger blocks finish more levels at once, but fall out of the caches.
_SMALL_BLOCK, _USUAL_BLOCK = 8 * _MIB, 64 * _MIB
# In memory. Smaller chunks are better than blocks above this.
_LARGE_BLOCK = 512 * _MIB
# Viewers fetch tiles of about this side. Those of bytes are larger, or files would cost the most.
_SIDE, _SIDE_FOR_BYTES = 512, 1024
# For sources that are stored in long strips or columns.
_SMALL_SIDES = (128, 32)
_LARGE_TILE = 2**15


@dataclass(frozen=True)
class Sizer:
    """For the blocks of one level, which is the source's or has been staged."""

    level: Expr
    plane: Collection[Hashable]
    factor: int
    window: int
    """A block is made of whole windows of this side."""
    capacity: Capacity
    memory: Callable[[Sizes], int]
    cell_bytes: int

    def for_source(self, blocks: Sizes, chunks: Sizes) -> Tiling:
        """``blocks`` and ``chunks`` are the user's wishes, for any dimensions."""
        costs, options = Costs(self.level), list(self._options(blocks, chunks))
        fitting = [
            (self._grown(unit, fixed=blocks), chunk)
            for unit, chunk in options
            if self.memory(unit) <= self.capacity.memory
        ]
        if not fitting:
            raise self._cannot_fit(options[-1][0])
        block, chunk = min(
            fitting, key=lambda one: (costs.decoded(one[0]), self.memory(one[0]) > _LARGE_BLOCK)
        )
        if prod(chunk[dim] for dim in self.plane) >= _LARGE_TILE:
            chunk = dict.fromkeys(block, 1) | dict(chunk)
        chunk = choose_chunk(self.level, self.plane, block, chunk)
        return Tiling(
            self.level, block, chunk, self.memory(block), costs.stored, costs.decoded(block)
        )

    def for_staged(self, chunk: Sizes) -> Tiling:
        unit = self._unit({}, chunk)
        if self.memory(unit) > self.capacity.memory:
            raise self._cannot_fit(unit)
        block = self._grown(unit, fixed=())
        return Tiling(self.level, block, chunk, self.memory(block))

    def _options(self, blocks: Sizes, chunks: Sizes) -> Iterator[tuple[Sizes, Sizes]]:
        """Least blocks and their chunks: first those that cut no stored chunk, last the least."""
        sizes = self.level.sizes
        wished = {dim: min(chunks[dim], size) for dim, size in sizes.items() if dim in chunks}
        stored = next(self.level.leaves()).read_unit
        whole = {dim: stored.get(dim, 1) for dim in sizes if dim not in blocks}
        for side, kept in [
            *((one, whole) for one in (self._side, *_SMALL_SIDES)),
            (self._side, {}),
        ]:
            chunk = {dim: self._chunk(dim, side, kept, blocks) for dim in self.plane} | wished
            yield self._unit(blocks, chunk, kept), chunk
        # With blocks that cut the result's chunks, even level 0 has to be staged.
        yield self._unit(blocks, {d: wished[d] for d in wished if d not in self.plane}), chunk

    @property
    def _side(self) -> int:
        return _SIDE_FOR_BYTES if self.level.dtype.itemsize == 1 else _SIDE

    def _chunk(self, dim: Hashable, side: int, stored: Sizes, blocks: Sizes) -> int:
        """Near ``side``, and such that a few chunks end where windows and stored chunks end."""
        size, common = self.level.sizes[dim], lcm(stored.get(dim, 1), self.window)
        if stored.get(dim, 1) >= size:
            side, common = self._side, self.window
        side = min(side, blocks.get(dim, side))
        if size <= side or (size <= common and dim not in blocks):
            return min(side, size)
        if common <= side:
            return min(round(side / common) * common, size)
        divisors = [one for one in range(-(-side // 2), 4 * side) if common % one == 0]
        return min(min(divisors, key=lambda one: max(one / side, side / one), default=side), size)

    def _unit(self, least: Sizes, *multiples: Sizes) -> Sizes:
        unit = {}
        for dim, size in self.level.sizes.items():
            window = self.window if dim in self.plane else 1
            step = lcm(window, *(one.get(dim, 1) for one in multiples))
            unit[dim] = min(-(-least.get(dim, 1) // step) * step, size)
        return unit

    def _grown(self, block: Sizes, fixed: Collection[Hashable]) -> Sizes:
        """The shorter side first: a level is written at once if a block holds a chunk of it."""
        free = [dim for dim in reversed(self.level.dims) if dim not in fixed]
        while True:
            order = sorted(free, key=lambda d: (False, block[d]) if d in self.plane else (True, 0))
            options = (self._larger(block, dim) for dim in order)
            if not (larger := next((one for one in options if self._pays(block, one)), None)):
                return block
            block = larger

    def _larger(self, block: Sizes, dim: Hashable) -> Sizes:
        times = self.factor if dim in self.plane else 2
        return {**block, dim: min(times * block[dim], self.level.sizes[dim])}

    def _pays(self, block: Sizes, larger: Sizes) -> bool:
        plenty = count_blocks(self.level, larger) >= 4 * self.capacity.threads
        small = self.cell_bytes * prod(larger.values()) <= (
            _USUAL_BLOCK if plenty else _SMALL_BLOCK
        )
        limit = min(self.capacity.memory, _LARGE_BLOCK)
        return larger != block and small and self.memory(larger) <= limit

    def _cannot_fit(self, block: Sizes) -> PoolingError:
        return PoolingError(
            f"A block of {dict(block)}, made of whole windows of {self.window}x{self.window} "
            f"cells, needs about {format_bytes(self.memory(block))}, and a worker thread has "
            f"{format_bytes(self.capacity.memory)} for it. Use fewer levels, smaller chunks or "
            "target_chunks, or give the workers more memory."
        )
