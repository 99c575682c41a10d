"""Sweeps: passes over one level, in which each block writes its part of several arrays."""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from xpool.graph.evaluator import CachingEvaluator
from xpool.graph.expr import Expr, Region, Sizes, as_slices
from xpool.planning.tiling import Tiling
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
    is_final: bool
    """If not, a later sweep reads it."""


class Placed(NamedTuple):
    array: Chunked
    dims: Sequence[Hashable]
    """In the array's order, which may not be the expression's."""


@dataclass(frozen=True)
class Sweep:
    tiling: Tiling
    slots: Mapping[OutputArray, Sizes]
    """Each with the cells of the swept level in one of its own, where that is not 1."""
    shared: Collection[Expr] = ()
    staged: Sequence[OutputArray] = ()
    """What it reads in place of the source."""

    def run(self, number: int, space: Workspace, arrays: Mapping[OutputArray, Placed]) -> None:
        # In one batch, so that the disk is waited for once, and not after each level.
        space.put(self._chunks(number, arrays))

    def _chunks(
        self, number: int, arrays: Mapping[OutputArray, Placed]
    ) -> Iterator[tuple[StoragePath, bytes]]:
        given = {slot.expr: partial(_read, arrays[slot].array) for slot in self.staged}
        together, block = CachingEvaluator(self.shared, given), self.tiling.region(number)
        for slot, windows in self.slots.items():
            region = {dim: _coarser(part, windows.get(dim, 1)) for dim, part in block.items()}
            yield from _encoded(arrays[slot], region, together.evaluate(slot.expr, region))


def coarser_block(block: Sizes, windows: Sizes) -> Sizes:
    return {dim: -(-size // windows.get(dim, 1)) for dim, size in block.items()}


def _coarser(cells: range, window: int) -> range:
    return range(cells.start // window, -(-cells.stop // window))


def _read(array: Chunked, region: Region) -> Array:
    return array[as_slices(region)]


def _encoded(target: Placed, region: Region, values: Array) -> Iterator[tuple[StoragePath, bytes]]:
    axes = [list(region).index(dim) for dim in target.dims]
    return target.array.encoded({dim: region[dim] for dim in target.dims}, values.transpose(axes))
