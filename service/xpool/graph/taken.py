"""Some of an expression's cells, chosen along each dimension."""

from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from math import prod
from typing import Any, Self

import numpy as np

from xpool.graph.expr import Expr, Footprint, Region, Sizes, Stored
from xpool_kernels.blocks import merge_ranges
from xpool_kernels.dtypes import Array
from xpool_kernels.window import as_indices


@dataclass(frozen=True)
class Cells:
    """Cells along one axis, in any order. As runs of neighbours, millions take no room."""

    runs: tuple[range, ...]

    @classmethod
    def at(cls, indices: Array) -> Self:
        """
        >>> Cells.at(np.array([7, 8, 9, 0, 1])).runs
        (range(7, 10), range(0, 2))
        """
        if not indices.size:
            return cls(())
        breaks = np.flatnonzero(np.diff(indices) != 1)
        firsts, lasts = indices[np.append(0, breaks + 1)], indices[np.append(breaks, -1)]
        return cls(tuple(map(range, firsts.tolist(), (lasts + 1).tolist())))

    def __len__(self) -> int:
        return self._offsets[-1]

    @property
    def indices(self) -> Array:
        return as_indices(*self.runs)

    @property
    def step(self) -> int | None:
        """From each cell to the next; None if that varies."""
        if len(self.runs) == 1:
            return 1
        steps = {*np.diff([run.start for run in self.runs]).tolist()}
        return steps.pop() if len(steps) == 1 and len(self) == len(self.runs) else None

    def part(self, places: range) -> list[range]:
        """The runs that hold the cells at these places among them."""
        offsets = self._offsets
        first, end = bisect_right(offsets, places.start) - 1, bisect_left(offsets, places.stop)
        return [
            self.runs[n][max(places.start - offsets[n], 0) : places.stop - offsets[n]]
            for n in range(first, min(end, len(self.runs)))
        ]

    def among(self, other: Self) -> Self:
        """Those that the other has too."""
        indices = self.indices
        return self.at(indices[np.isin(indices, other.indices)])

    @cached_property
    def _offsets(self) -> list[int]:
        return list(accumulate(map(len, self.runs), initial=0))


@dataclass(frozen=True, kw_only=True, eq=False)
class Taken(Expr):
    """The chosen cells of its input. It reads no chunk that holds none of them."""

    cells: Mapping[Hashable, Cells]
    units: Sizes
    """Runs with fewer cells than this between them are read as one, as they may share a chunk."""

    def needs(self, region: Region) -> Sequence[Footprint]:
        return [{dim: self._read(dim, region[dim]) for dim in self.cells}]

    def widest(self, region: Region, read: Sizes) -> Sizes:
        """An uneven list may be dense where the plan looks, and sparse elsewhere."""
        most = {dim: self._most_read(dim, len(region[dim])) for dim in self.cells}
        return {dim: max(size, most.get(dim, 0)) for dim, size in read.items()}

    def working_bytes(self, own: Sizes, inputs: Sequence[Sizes]) -> int:
        scattered = [own[dim] for dim, cells in self.cells.items() if cells.runs[1:]]
        # A copy for each such dimension, of which two exist at once, and three arrays of indices.
        copies = min(len(scattered), 2) * prod(inputs[0].values()) * self.dtype.itemsize
        return copies + 3 * 8 * max(scattered, default=0)

    def compute(self, region: Region, cells: Sequence[Any]) -> Array:
        values: Array = cells[0].data
        for dim, chosen in self.cells.items():
            wanted, read = chosen.part(region[dim]), self._read(dim, region[dim])
            if wanted != list(read):
                starts = np.array([run.start for run in read])
                skipped = starts - np.cumsum([0, *map(len, read[:-1])])
                indices = as_indices(*wanted)
                indices -= skipped[np.searchsorted(starts, indices, "right") - 1]
                values = values.take(indices, self.dims.index(dim))
        return values

    def _read(self, dim: Hashable, places: range) -> tuple[range, ...]:
        return merge_ranges(self.cells[dim].part(places), self.units[dim] - 1) or (range(0),)

    def _most_read(self, dim: Hashable, count: int) -> int:
        gap, total = self._limits[dim]
        return min(count + gap * (min(count, len(self.cells[dim].runs)) - 1), total)

    @cached_property
    def _limits(self) -> dict[Hashable, tuple[int, int]]:
        """The longest gap that may be read between two runs, and what all the cells need."""
        found = {}
        for dim, cells in self.cells.items():
            gaps = [two.start - one.stop for one, two in pairwise(cells.runs)]
            gap = self.units[dim] - 1
            if min(gaps, default=0) >= 0:
                gap = max((one for one in gaps if one <= gap), default=0)
            found[dim] = gap, sum(map(len, self._read(dim, range(len(cells)))))
        return found


def taken(source: Expr, cells: Mapping[Hashable, Cells]) -> Taken:
    own = {dim: cells[dim] for dim in source.dims if dim in cells}
    units = dict.fromkeys(source.dims, 1)
    if isinstance(source, Stored):
        units.update(source.read_unit)
        if not (encoding := source.variable.encoding).get("preferred_chunks"):
            # Nothing is decoded twice, and the gap may be a whole file of a series.
            units[encoding.get("stored_order", source.dims)[0]] = 1
    sizes = {**source.sizes, **{dim: len(one) for dim, one in own.items()}}
    return Taken(sizes=sizes, dtype=source.dtype, inputs=(source,), cells=own, units=units)
