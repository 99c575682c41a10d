"""What it costs to compute a variable in blocks of some size: memory, and bytes to decode."""

from collections.abc import Hashable, Iterator, Mapping
from itertools import product
from math import prod

import numpy as np

from xpool.graph.expr import Expr, Region, Sizes, Stored, sizes_of
from xpool_kernels.dtypes import Array

_SAMPLES = 8
_KEPT_BY_MALLOC = 24 * 2**20
# Steps of this share of an axis spread evenly over it, and match no pattern of chunks.
_GOLDEN = 0.6180339887


class Costs:
    """Both follow from the footprints that the tasks will really read."""

    def __init__(self, expr: Expr) -> None:
        self.expr = expr
        self._units = {leaf: leaf.read_unit for leaf in expr.leaves()}
        self._corner = dict.fromkeys(expr.dims, range(1))
        self._of_corner = self._decoded_for(self._corner)
        self._factors: dict[tuple[Hashable, int], Array] = {}

    @property
    def stored(self) -> int:
        """The size of the inputs that are read, once decoded."""
        return sum(
            one.nbytes for one, read in zip(self._units, self._of_corner, strict=True) if read
        )

    def memory(self, block: Sizes) -> int:
        """A block at an edge may read the far side too, and one in the middle has two halos."""
        first = {dim: range(size) for dim, size in block.items()}
        peak = max(_peak(self.expr, first), _peak(self.expr, middle(self.expr, block)))
        return peak + min(peak // 4, _KEPT_BY_MALLOC)

    def decoded(self, block: Sizes) -> int:
        """By all blocks together. They form a grid, so each dimension adds a factor."""
        factors = [self._factor(dim, size) for dim, size in block.items()]
        return round(float(np.sum(self._of_corner * np.prod(factors, axis=0))))

    def _factor(self, dim: Hashable, size: int) -> Array:
        if (dim, size) not in self._factors:
            cells = range(self.expr.sizes[dim])
            total = sum(
                share * self._decoded_for(self._corner | {dim: cells[number * size :][:size]})
                for number, share in _sample(-(-len(cells) // size))
            )
            self._factors[dim, size] = total / np.maximum(self._of_corner, 1)
        return self._factors[dim, size]

    def _decoded_for(self, region: Region) -> Array:
        """For each stored input."""
        totals = dict.fromkeys(self._units, 0.0)
        for leaf, cells in _reads(self.expr, region):
            totals[leaf] += leaf.dtype.itemsize * prod(
                min(-(-cells[dim].stop // unit) * unit, leaf.sizes[dim])
                - cells[dim].start // unit * unit
                for dim, unit in self._units[leaf].items()
            )
        return np.array(list(totals.values()))


def middle(expr: Expr, block: Sizes) -> Region:
    """A full block that is as far from the edges as any."""
    starts = {dim: size // block[dim] // 2 * block[dim] for dim, size in expr.sizes.items()}
    return {dim: range(start, start + block[dim]) for dim, start in starts.items()}


def _sample(count: int) -> Iterator[tuple[int, float]]:
    """Some blocks' numbers, and how many blocks each stands for."""
    if count <= _SAMPLES + 2:
        yield from ((number, 1) for number in range(count))
        return
    yield from ((0, 1), (count - 1, 1))
    for step in range(1, _SAMPLES + 1):
        yield 1 + int(step * _GOLDEN % 1 * (count - 2)), (count - 2) / _SAMPLES


def _reads(expr: Expr, region: Region) -> Iterator[tuple[Stored, Region]]:
    if isinstance(expr, Stored):
        yield expr, region
    for source, footprint in expr.reads(region):
        for parts in product(*footprint.values()) if footprint is not None else ():
            yield from _reads(source, dict(zip(source.dims, parts, strict=True)))


def _peak(expr: Expr, region: Region) -> int:
    """Inputs are worked out one after another, and held until the expression is done with them."""
    held, peak = 0, 0
    inputs: list[Mapping[Hashable, int]] = []
    for source, footprint in expr.reads(region):
        inputs.append(sizes_of(footprint))
        if footprint is None:
            continue
        size = prod(inputs[-1].values()) * source.dtype.itemsize
        joins = sum(len(ranges) > 1 for ranges in footprint.values())
        reading = _peak(source, {dim: range(cells) for dim, cells in inputs[-1].items()})
        peak = max(peak, held + reading, held + (1 + joins) * size)
        held += size
    own = {dim: len(cells) for dim, cells in region.items()}
    return max(peak, held + expr.working_bytes(own, inputs))
