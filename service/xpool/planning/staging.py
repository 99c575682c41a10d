"""What one variable's sweeps store for each other: partial results, a step's result, or a copy.

Whatever is stored, each expression is computed in the same way, so the choice changes no bit.
"""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from xpool.errors import about
from xpool.graph.expr import Expr, Sizes, sizes_of
from xpool.planning.blocks import count_blocks, middle
from xpool.planning.planner import Planner
from xpool.planning.sweeps import OutputArray, Sweep, Tiling

_MIB = 2**20
# In bytes decoded, what takes about as long as a stage, as a file, and as writing one byte.
_STAGE, _FILE, _WRITING = 16 * _MIB, 2**16, 2
# Memory that the system must hand out afresh is slow. A block of this size takes twice as long.
_SLOW_BLOCK = 2048 * _MIB
_WASTEFUL_RATIO = 3

_Chain: TypeAlias = Mapping[Expr, Tiling]
"""Expressions that get a sweep each, in the order in which these run."""


@dataclass(frozen=True)
class StagingPlanner:
    """Weighs working everything out in one sweep against storing what lies between."""

    planner: Planner
    _chains: dict[Expr, _Chain] = field(default_factory=dict)

    def sweeps(self, name: Hashable, level: int, expr: Expr) -> list[Sweep]:
        """One for each stage. The last writes the result."""
        sweeps = []
        staged: list[OutputArray] = []
        for one, tiling in self._best(expr, self.planner).items():
            with about(name):
                self.planner.check_fit(tiling)
            output = OutputArray(name, level, one, tiling.chunk, is_final=one is expr)
            sweeps.append(Sweep(tiling, {output: {}}, staged=tuple(staged)))
            staged.append(output)
        return sweeps

    def _best(self, expr: Expr, planner: Planner) -> _Chain:
        if expr not in self._chains:
            options = list(self._options(expr, planner))
            self._chains[expr] = min(options, key=self._price) if options[1:] else options[0]
        return self._chains[expr]

    def _options(self, expr: Expr, planner: Planner) -> Iterator[_Chain]:
        kernel = _under_maps(expr)
        # What the kernel reads together is best stored together.
        pooled = [dim for dim, size in kernel.sizes.items() if kernel.strides.get(dim, 1) > 1]
        inner = replace(planner, chunks={}, long_chunks=pooled)
        below = dict.fromkeys(_stageable(expr, kernel))
        stored = {one: own for first in below for one, own in self._best(first, inner).items()}
        earlier = {one: own for one, own in stored.items() if one not in below}
        tiling = planner.tile(expr, earlier)
        yield {**earlier, expr: tiling}
        if below:
            yield {**stored, expr: (tiling := planner.tile(expr, stored))}
        # Blocks that the user has chosen get a warning instead.
        is_wasteful = tiling.decoded > _WASTEFUL_RATIO * tiling.stored and not planner.blocks
        can_copy = kernel.may_be_staged and kernel.inputs[0] not in stored
        if can_copy and (is_wasteful or tiling.memory > planner.capacity.memory):
            yield self._with_copy(expr, kernel, planner, stored)

    def _with_copy(self, expr: Expr, kernel: Expr, planner: Planner, stored: _Chain) -> _Chain:
        """The kernel's input is stored in chunks that suit both its own blocks and the kernel's."""
        source, roomy = kernel.inputs[0], replace(planner, is_roomy=True)
        ones = dict.fromkeys(source.dims, 1)
        ideal = roomy.tile(expr, {**stored, source: Tiling(source, ones, ones)})
        needed: Sizes = sizes_of(next(kernel.reads(middle(expr, ideal.block)))[1])
        writer = replace(roomy, blocks={}, chunks={})
        written = writer.tile(source, stored).block
        chunks = {dim: min(size, written[dim]) for dim, size in needed.items()}
        copied = {**stored, source: replace(writer, chunks=chunks).tile(source, stored)}
        return {**copied, expr: roomy.tile(expr, copied)}

    def _price(self, chain: _Chain) -> tuple[int, float, float]:
        """First a fit, then the blocks that the user asked for, then the time."""
        capacity, tilings = self.planner.capacity, [*chain.values()]
        threads, total = max(capacity.threads, 1), 0.0
        for tiling in tilings:
            files = count_blocks(tiling.grid, tiling.chunk)
            traffic = (
                tiling.decoded + tiling.restaged + _WRITING * tiling.grid.nbytes + _FILE * files
            )
            busy = min(max(tiling.count, 1), threads) / threads
            total += _STAGE + traffic / busy * (1 + tiling.memory / _SLOW_BLOCK)
        strides = tilings[0].grid.strides
        excess = max([1, *(strides.get(dim, 1) / n for dim, n in self.planner.blocks.items())])
        return max(capacity.memory, *(tiling.memory for tiling in tilings)), excess, total


def _under_maps(expr: Expr) -> Expr:
    """The kernel whose result is only finished or packed on its way to this expression."""
    is_map = not expr.may_be_staged and expr.inputs and expr.inputs[0].sizes == expr.sizes
    return _under_maps(expr.inputs[0]) if is_map else expr


def _stageable(expr: Expr, kernel: Expr) -> Iterator[Expr]:
    """The nearest ones among its inputs and theirs, but for its own kernel."""
    for source in expr.inputs:
        is_found = source.may_be_staged and source is not kernel
        yield from [source] if is_found else _stageable(source, kernel)
