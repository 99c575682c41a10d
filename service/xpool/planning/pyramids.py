"""The sweeps that make every level of one variable from one read of the source.

The first sweep writes each level of which its blocks hold whole chunks. For the coarser ones it
stages partial results, which the next sweep takes for its source. A level that has none is staged
itself, in pieces, which the next sweep joins into chunks.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod

from xpool.graph.expr import Expr, Sizes
from xpool.operations.levels import VariableLevels, as_text, between
from xpool.planning.blocks import coarser_block, count_blocks
from xpool.planning.chunks import common_multiples, pyramid_tiles, split_into_tiles
from xpool.planning.costs import Costs
from xpool.planning.planner import Planner
from xpool.planning.search import LARGE_BLOCK
from xpool.planning.sweeps import OutputArray, Sweep, Tiling
from xpool_kernels import PoolingError

# In memory. Smaller chunks are better than blocks above this.
_MODEST = 2 * LARGE_BLOCK
# One more chunk costs about as much as decoding this.
_BYTES_PER_FILE = 2**16
_MOST_STAGED = 2**22
_LARGE_WINDOWS = (
    "It holds whole windows of {} cells. Use fewer levels, smaller chunks or target_chunks"
)


@dataclass(frozen=True)
class PyramidPlanner:
    """Decides which sweep writes which level. The planner sizes each sweep's blocks."""

    planner: Planner
    name: Hashable
    variable: VariableLevels
    levels: Sequence[Expr]

    def sweeps(self) -> list[tuple[int, Sweep]]:
        """Each with the number of the stage that runs it."""
        refusals = []
        for tiling in self._tilings_of_source():
            try:
                window = as_text(self._windows(self._deepest))
                self.planner.check_fit(tiling, _LARGE_WINDOWS.format(window))
                return list(self._from(0, tiling, range(len(self.levels)), None))
            except PoolingError as refusal:  # With smaller chunks, the later sweeps may fit too.
                refusals.append(refusal)
        raise refusals[0]

    @property
    def _deepest(self) -> int:
        """The last level that is pooled from the source's own cells."""
        return min(self.variable.partials, default=len(self.levels) - 1)

    def _tilings_of_source(self) -> Iterator[Tiling]:
        """Best first. One that reads the source once, in modest blocks, needs no rival."""
        source, plane, planner = self.levels[0], self.variable.plane, self.planner
        coarser = {self.levels[n]: self._windows(n) for n in range(1, self._deepest + 1)}
        window, wished = self._windows(self._deepest), planner.wished(source)
        memory, others = planner.capacity.memory, []
        for tile, multiples in pyramid_tiles(source, plane, window, planner.blocks, wished):
            chunk_for = partial(split_into_tiles, source, plane, tile=tile)
            costs = Costs(source, chunk_for, coarser, self.variable.shared)
            tiling = planner.search(costs, multiples, self._factors)
            is_direct = tiling.decoded <= tiling.stored and tiling.fills(tiling.chunk)
            if is_direct and tiling.memory <= min(memory, _MODEST):
                yield tiling
            else:
                others.append(tiling)
        yield from sorted(
            others, key=lambda one: (max(one.memory, memory), _traffic(one), one.memory > _MODEST)
        )

    def _from(
        self, stage: int, tiling: Tiling, pending: range, staged: OutputArray | None
    ) -> Iterator[tuple[int, Sweep]]:
        base = staged.level if staged else 0
        handover = self._handover(tiling, base, pending)
        now = [n for n in pending if n < handover or self._fills_chunks(tiling, n, base)]
        outputs = [self._level(tiling, base, level) for level in now]
        if later := pending[len(now) :]:
            outputs.append(self._pieces(tiling, base, handover, self.variable.partials[handover]))
        windows = {one: self._windows(one.level, base) for one in outputs}
        yield stage, Sweep(tiling, windows, self.variable.shared, [staged] if staged else [])
        for pieces in (one for one in outputs[: len(now)] if not one.is_final):
            joined: dict[OutputArray, Sizes] = {self._final(pieces.level, tiling.chunk): {}}
            yield stage + 1, Sweep(self._tile(pieces, tiling.chunk, 0), joined, staged=[pieces])
        if later:
            tiling = self._tile(outputs[-1], tiling.chunk, 1)
            yield from self._from(stage + 1, tiling, later, outputs[-1])

    def _tile(self, staged: OutputArray, chunk: Sizes, steps: int) -> Tiling:
        """For a sweep that makes the staged array's level, and at least so many more."""
        numbers = range(len(self.levels))[staged.level :][: steps + 1]
        coarser = {self.levels[n]: self._windows(n, staged.level) for n in numbers}
        costs = Costs(
            staged.expr, lambda _: chunk, coarser, self.variable.shared, {staged.expr: staged.chunk}
        )
        planner = replace(self.planner, blocks={})
        multiples = common_multiples(self._windows(numbers[-1], staged.level), chunk)
        tiling = planner.search(costs, multiples, self._factors)
        planner.check_fit(
            tiling, f"It is a block of level {staged.level}. Use smaller target_chunks"
        )
        return tiling

    def _handover(self, tiling: Tiling, base: int, pending: range) -> int:
        """The level whose partial results are staged; past the last if there are none."""
        partials = self.variable.partials
        usable = [n for n in partials if n > base and tiling.fills(self._windows(n, base))]
        unfinished = (n for n in usable if not self._fills_chunks(tiling, n, base))
        # A level's own cells are far smaller than its partial results, and can be staged instead.
        few = (n for n in unfinished if self._bytes(tiling, base, n) <= _MOST_STAGED)
        return next(few, max(usable, default=pending.stop))

    def _bytes(self, tiling: Tiling, base: int, level: int) -> int:
        """Of one block's partial results."""
        piece = coarser_block(tiling.block, self._windows(level, base))
        return prod(piece.values()) * self.variable.partials[level].dtype.itemsize

    def _fills_chunks(self, tiling: Tiling, level: int, base: int) -> bool:
        windows = self._windows(level, base)
        return tiling.fills({dim: n * tiling.chunk[dim] for dim, n in windows.items()})

    def _level(self, tiling: Tiling, base: int, level: int) -> OutputArray:
        if self._fills_chunks(tiling, level, base):
            return self._final(level, tiling.chunk)
        return self._pieces(tiling, base, level, self.levels[level])

    def _final(self, level: int, chunk: Sizes) -> OutputArray:
        expr = self.levels[level]
        chunk = {dim: min(chunk[dim], size) for dim, size in expr.sizes.items()}
        return OutputArray(self.name, level, expr, chunk)

    def _pieces(self, tiling: Tiling, base: int, level: int, expr: Expr) -> OutputArray:
        piece = coarser_block(tiling.block, self._windows(level, base))
        return OutputArray(self.name, level, expr, piece, is_final=False)

    def _windows(self, level: int, base: int = 0) -> Sizes:
        """In cells of the base."""
        return between(self.variable.windows[base], self.variable.windows[level])

    @property
    def _factors(self) -> Sizes:
        """Along each dimension, that of the last step that shrinks it."""
        steps = (self._windows(level, level - 1) for level in range(1, len(self.levels)))
        factors = {dim: n for step in steps for dim, n in step.items() if n > 1}
        return dict.fromkeys(self.variable.plane, 2) | factors


def _traffic(tiling: Tiling) -> int:
    """Blocks that cut the result's chunks are written and read once more, to be joined."""
    joining = 0 if tiling.fills(tiling.chunk) else 2 * tiling.grid.nbytes
    return tiling.decoded + joining + _BYTES_PER_FILE * count_blocks(tiling.grid, tiling.chunk)
