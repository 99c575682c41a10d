"""What a sweep costs in blocks of some size: memory, bytes to decode, and time."""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from itertools import product
from math import gcd, prod
from typing import Any

import numpy as np

from xpool.graph.expr import Expr, Region, Sizes, Stored, region_sizes, sizes_of
from xpool.planning.blocks import coarser_block, coarser_region, count_blocks, middle
from xpool.planning.sweeps import Tiling
from xpool_kernels.dtypes import Array

_SAMPLES = 8
KEPT_BY_MALLOC = 24 * 2**20
# Steps of this share of an axis spread evenly over it, and match no pattern of chunks.
_GOLDEN = 0.6180339887


class Costs:
    """The cost model of one sweep. It follows the footprints that the tasks will really read."""

    def __init__(
        self,
        grid: Expr,
        chunk_for: Callable[[Sizes], Sizes],
        coarser: Mapping[Expr, Sizes] | None = None,
        shared: Collection[Expr] = (),
        staged: Mapping[Expr, Sizes] | None = None,
    ) -> None:
        """Blocks are cut from ``grid``, and written in the chunks that ``chunk_for`` gives them.

        ``coarser`` are further outputs, with their windows, which read only what is ``shared``.
        ``staged`` is what earlier sweeps have stored, with the size of its chunks.
        """
        self.grid, self.chunk_for, self._shared, self._staged = (
            grid,
            chunk_for,
            shared,
            staged or {},
        )
        self._outputs: Mapping[Expr, Sizes] = {grid: {}, **(coarser or {})}
        self._units = {one: unit for out in self._outputs for one, unit in self._inputs(out)}
        self._is_source = np.array([one not in self._staged for one in self._units], bool)
        self._corner = dict.fromkeys(grid.dims, range(1))
        self._of_corner = self._decoded_for(self._corner)
        self._factors: dict[tuple[Hashable, int], Array] = {}
        self._memories: dict[tuple[int, ...], int] = {}

    def _inputs(self, expr: Expr) -> Iterator[tuple[Expr, Sizes]]:
        """What is read, each with the cells that are decoded together."""
        if expr in self._staged:
            yield expr, self._staged[expr]
        elif isinstance(expr, Stored):
            yield expr, expr.read_unit
        else:
            yield from (found for source in expr.inputs for found in self._inputs(source))

    def aligned(self, dim: Hashable) -> int:
        """The fewest cells of the grid that end where a chunk of the first input ends."""
        source, unit = next(iter(self._units.items()))
        stride = -(-self.grid.strides.get(dim, 1) // source.strides.get(dim, 1))
        return unit.get(dim, 1) // gcd(unit.get(dim, 1), stride)

    def tiling(self, block: Sizes) -> Tiling:
        is_read = self._is_source & (self._of_corner > 0)
        stored = sum(one.nbytes for one, read in zip(self._units, is_read, strict=True) if read)
        decoded = round(float(self._decoded_of_each(block)[self._is_source].sum()))
        seconds = count_blocks(self.grid, block) * self.seconds(block)
        figures = self.memory(block), stored, decoded, self.decoded(block) - decoded, seconds
        return Tiling(self.grid, block, self.chunk_for(block), *figures)

    def seconds(self, block: Sizes) -> float:
        """Of one block's arithmetic."""
        return sum(one.seconds(coarser_block(block, by)) for one, by in self._outputs.items())

    def memory(self, block: Sizes) -> int:
        """A block at an edge may read the far side too, and one in the middle has two halos."""
        if (key := tuple(block.values())) not in self._memories:
            first, inner = {dim: range(n) for dim, n in block.items()}, middle(self.grid, block)
            regions = [first] if first == inner else [first, inner]
            self._memories[key] = max(self._memory_of(region) for region in regions)
        return self._memories[key]

    def _memory_of(self, region: Region) -> int:
        kept: dict[Expr, int] = {}
        peak = max(
            self._peak(one, coarser_region(one, region, by), kept)
            for one, by in self._outputs.items()
        )
        block = region_sizes(region)
        # Writing holds the values, a chunk, its shuffled bytes and what they compress to.
        cells = prod(block.values()) + 3 * prod(self.chunk_for(block).values())
        writing = sum(kept.values()) + cells * self.grid.dtype.itemsize
        return max(peak + min(peak // 4, KEPT_BY_MALLOC), writing)

    def _peak(self, expr: Expr, region: Region, kept: dict[Expr, int]) -> int:
        """As the evaluator does it: inputs are worked out one after another, and held until the
        expression is done with them. Shared ones go into ``kept``."""
        if expr in kept:
            return sum(kept.values())
        own, held, peak = region_sizes(region), 0, 0
        inputs: list[Sizes] = []
        for source, footprint in () if expr in self._units else expr.reads(region):
            inputs.append(expr.widest(region, sizes_of(footprint)))
            if footprint is None:
                continue
            part = {dim: range(cells) for dim, cells in inputs[-1].items()}
            peak = max(peak, held + self._peak(source, part, kept))
            size = prod(inputs[-1].values()) * source.dtype.itemsize
            held += 0 if source in kept else size
            joins = sum(len(ranges) > 1 for ranges in footprint.values())
            peak = max(peak, sum(kept.values()) + held + joins * size)
        if chunk := self._staged.get(expr):
            # Its values, and a chunk before and after decoding.
            working = (prod(own.values()) + 2 * prod(chunk.values())) * expr.dtype.itemsize
        else:
            working = expr.working_bytes(own, inputs)
        peak = max(peak, sum(kept.values()) + held + working)
        if expr.is_shared or expr in self._shared:
            kept[expr] = prod(own.values()) * expr.dtype.itemsize
        return peak

    def decoded(self, block: Sizes) -> int:
        """By all blocks together."""
        return round(float(self._decoded_of_each(block).sum()))

    def _decoded_of_each(self, block: Sizes) -> Array:
        """The blocks form a grid, so each dimension adds a factor."""
        factors = [self._factor(dim, size) for dim, size in block.items()]
        return np.asarray(self._of_corner * np.prod(factors, axis=0))

    def _factor(self, dim: Hashable, size: int) -> Array:
        if (dim, size) not in self._factors:
            cells = range(self.grid.sizes[dim])
            total = sum(
                share * self._decoded_for(self._corner | {dim: cells[number * size :][:size]})
                for number, share in _sample(-(-len(cells) // size))
            )
            self._factors[dim, size] = total / np.maximum(self._of_corner, 1)
        return self._factors[dim, size]

    def _decoded_for(self, region: Region) -> Array:
        """For each stored input."""
        totals = dict.fromkeys(self._units, 0.0)
        for leaf, cells in self._reads(self.grid, region, set()):
            totals[leaf] += leaf.dtype.itemsize * prod(
                min(-(-cells[dim].stop // unit) * unit, leaf.sizes[dim])
                - cells[dim].start // unit * unit
                for dim, unit in self._units[leaf].items()
            )
        return np.array(list(totals.values()))

    def _reads(self, expr: Expr, region: Region, seen: set[Any]) -> Iterator[tuple[Expr, Region]]:
        if expr.is_shared and (key := (expr, *region.values())) in seen:
            return
        seen.update([key] if expr.is_shared else [])
        if expr in self._units:
            yield expr, region
            return
        for source, footprint in expr.reads(region):
            for parts in product(*footprint.values()) if footprint is not None else ():
                yield from self._reads(source, dict(zip(source.dims, parts, strict=True)), seen)


def _sample(count: int) -> Iterator[tuple[int, float]]:
    """Some blocks' numbers, and how many blocks each stands for."""
    if count <= _SAMPLES + 2:
        yield from ((number, 1) for number in range(count))
        return
    yield from ((0, 1), (count - 1, 1))
    for step in range(1, _SAMPLES + 1):
        yield 1 + int(step * _GOLDEN % 1 * (count - 2)), (count - 2) / _SAMPLES
