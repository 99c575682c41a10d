"""The sweeps that make every level of one variable from one read of the source.

The first sweep writes each level of which its blocks hold whole chunks. For the coarser ones it
stages partial results, which the next sweep takes for its source. A level that has none is staged
itself, in pieces, which the next sweep joins into chunks.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod

from xpool.graph.expr import Expr, Sizes
from xpool.labels.dims import PooledDims
from xpool.operations.levels import VariableLevels
from xpool.planning.costs import Costs
from xpool.planning.pyramid_blocks import Sizer
from xpool.planning.sweeps import OutputArray, Sweep, coarser_block
from xpool.planning.tiling import Tiling
from xpool.schema.capacity import Capacity

# Reading, merging, finishing and writing each hold a copy of staged records, or of their fields.
_STAGED_COPIES = 6
# A chunk, its shuffled bytes and what they compress to.
_WRITING_COPIES, _USUAL_CHUNK = 3, 2**20


@dataclass(frozen=True)
class PyramidPlanner:
    name: Hashable
    ladder: VariableLevels
    levels: Sequence[Expr]
    plane: PooledDims
    factor: int
    capacity: Capacity

    def sweeps(self, blocks: Sizes, chunks: Sizes) -> Iterator[tuple[int, Sweep]]:
        """Each with the number of the stage that runs it."""
        tiling = self._source_sizer(chunks).for_source(blocks, chunks)
        yield from self._from(0, tiling, range(len(self.levels)), ())

    def _from(
        self, stage: int, tiling: Tiling, pending: range, read: Sequence[OutputArray]
    ) -> Iterator[tuple[int, Sweep]]:
        base = read[0].level if read else 0
        handover = self._handover(tiling, base, pending)
        now = [n for n in pending if n < handover or self._fills_chunks(tiling, n - base)]
        slots = [self._level_slot(tiling, base, level) for level in now]
        if later := pending[len(now) :]:
            slots.append(self._pieces(tiling, base, handover, self.ladder.partials[handover]))
        windows = {slot: self._windows(slot.level - base) for slot in slots}
        yield stage, Sweep(tiling, windows, self.ladder.shared, read)
        for slot in slots[: len(now)]:
            if not slot.is_final:
                yield stage + 1, self._join(slot, tiling.chunk)
        if later:
            tiling = self._staged_tiling(slots[-1], tiling.chunk, self.factor)
            yield from self._from(stage + 1, tiling, later, slots[-1:])

    def _handover(self, tiling: Tiling, base: int, pending: range) -> int:
        """The level whose partial results are staged; past the last if there are none."""
        usable = [n for n in self.ladder.partials if n > base and self._aligns(tiling, n - base)]
        unfinished = (n for n in usable if not self._fills_chunks(tiling, n - base))
        return next(unfinished, max(usable, default=pending.stop))

    def _aligns(self, tiling: Tiling, steps: int, chunk: Sizes | None = None) -> bool:
        return all(
            tiling.block[dim] == tiling.expr.sizes[dim]
            or tiling.block[dim] % (window * (chunk[dim] if chunk else 1)) == 0
            for dim, window in self._windows(steps).items()
        )

    def _fills_chunks(self, tiling: Tiling, steps: int) -> bool:
        return self._aligns(tiling, steps, tiling.chunk)

    def _level_slot(self, tiling: Tiling, base: int, level: int) -> OutputArray:
        if self._fills_chunks(tiling, level - base):
            return self._final(level, tiling.chunk)
        return self._pieces(tiling, base, level, self.levels[level])

    def _final(self, level: int, chunk: Sizes) -> OutputArray:
        expr = self.levels[level]
        chunk = {dim: min(chunk[dim], size) for dim, size in expr.sizes.items()}
        return OutputArray(self.name, level, expr, chunk, is_final=True)

    def _pieces(self, tiling: Tiling, base: int, level: int, expr: Expr) -> OutputArray:
        piece = coarser_block(tiling.block, self._windows(level - base))
        return OutputArray(self.name, level, expr, piece, is_final=False)

    def _join(self, pieces: OutputArray, chunk: Sizes) -> Sweep:
        tiling = self._staged_tiling(pieces, chunk, window=1)
        return Sweep(tiling, {self._final(pieces.level, chunk): {}}, staged=[pieces])

    def _staged_tiling(self, staged: OutputArray, chunk: Sizes, window: int) -> Tiling:
        size, piece = staged.expr.dtype.itemsize, prod(staged.chunk.values())

        def memory(block: Sizes) -> int:
            return size * (_STAGED_COPIES * prod(block.values()) + 2 * piece)

        sizer = Sizer(staged.expr, self.plane, self.factor, window, self.capacity, memory, size)
        return sizer.for_staged(chunk)

    def _source_sizer(self, chunks: Sizes) -> Sizer:
        sizes = self.levels[0].sizes
        chunk = max(
            prod(min(chunks.get(dim, 1), size) for dim, size in sizes.items()), _USUAL_CHUNK
        )

        def memory(block: Sizes) -> int:
            peak = max(
                costs.memory(coarser_block(block, self._windows(level)))
                for level, costs in self._costs.items()
            )
            writing = _WRITING_COPIES * min(chunk, prod(block.values()))
            return peak + writing * self.levels[0].dtype.itemsize

        window, size = self.factor**self._deepest_read, self.ladder.inputs[0].dtype.itemsize
        return Sizer(self.levels[0], self.plane, self.factor, window, self.capacity, memory, size)

    @property
    def _deepest_read(self) -> int:
        """The last level that is pooled from the source's own cells."""
        return min(self.ladder.partials, default=len(self.levels) - 1)

    @cached_property
    def _costs(self) -> dict[int, Costs]:
        """Merged levels take less memory than the partial results that they come from."""
        return {level: Costs(self.levels[level]) for level in range(self._deepest_read + 1)}

    def _windows(self, steps: int) -> Sizes:
        return dict.fromkeys(self.plane, self.factor**steps)
