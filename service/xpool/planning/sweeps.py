"""Sweeps: passes over one grid, in which each block writes its part of one or more arrays."""

from collections.abc import Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from xpool.graph.evaluator import CachingEvaluator
from xpool.graph.expr import Expr, Region, Sizes, as_slices
from xpool.planning.blocks import coarser_region, count_blocks, numbered
from xpool.results.chunked import Chunked
from xpool.results.workspace import Workspace
from xpool.storage.paths import StoragePath
from xpool_kernels.dtypes import Array


@dataclass(frozen=True, eq=False)
class OutputArray:
    """An array that a sweep fills."""

    name: Hashable
    level: int
    expr: Expr
    chunk: Sizes
    is_final: bool = True
    """If not, a later sweep reads it."""
    origin: Sizes = field(default_factory=dict)
    """The chunks of the stored array that lie before it."""


class StoredArray(NamedTuple):
    """Where an output array's chunks go."""

    array: Chunked
    dims: tuple[Hashable, ...]
    """In the stored order, which may not be the expression's."""


@dataclass(frozen=True)
class Tiling:
    """A grid cut into equal blocks and chunks, with what that costs."""

    grid: Expr
    block: Sizes
    chunk: Sizes
    memory: int = 0
    """The most that a task holds at once, in bytes."""
    stored: int = 0
    decoded: int = 0
    """Both of the sources that it reads."""
    restaged: int = 0
    """What it decodes of the arrays that earlier sweeps have stored."""
    seconds: float = 0
    """Of all blocks' arithmetic on one thread, where that can take far longer than reading."""

    @property
    def count(self) -> int:
        return count_blocks(self.grid, self.block)

    def fills(self, units: Sizes) -> bool:
        """Whether no block cuts a box of this size."""
        block, sizes = self.block, self.grid.sizes
        return all(block[dim] == sizes[dim] or block[dim] % units[dim] == 0 for dim in units)


@dataclass(frozen=True)
class Sweep:
    """One task for each block of a tiling."""

    tiling: Tiling
    outputs: Mapping[OutputArray, Sizes]
    """Each with the grid's cells in one of its own, where that is not 1."""
    shared: Collection[Expr] = ()
    """What more than one output needs."""
    staged: Collection[OutputArray] = ()
    """What earlier sweeps have stored for it."""

    def run(self, number: int, space: Workspace, arrays: Mapping[OutputArray, StoredArray]) -> None:
        # In one batch, so that the disk is waited for once, and not after each output.
        space.put(self._chunks(number, arrays))

    def _chunks(
        self, number: int, arrays: Mapping[OutputArray, StoredArray]
    ) -> Iterator[tuple[StoragePath, bytes]]:
        given = {one.expr: partial(_read, arrays[one].array) for one in self.staged}
        evaluator = CachingEvaluator(self.shared, given)
        block = numbered(self.tiling.grid, self.tiling.block, number)
        for output, windows in self.outputs.items():
            region = coarser_region(output.expr, block, windows)
            yield from _encoded(arrays[output], region, evaluator.evaluate(output.expr, region))


def _read(array: Chunked, region: Region) -> Array:
    return array[as_slices(region)]


def _encoded(
    target: StoredArray, region: Region, values: Array
) -> Iterator[tuple[StoragePath, bytes]]:
    axes = [list(region).index(dim) for dim in target.dims]
    return target.array.encoded({dim: region[dim] for dim in target.dims}, values.transpose(axes))
