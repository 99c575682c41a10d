"""The expressions that make partial results, merge them, and finish them."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any

from xpool.errors import about
from xpool.graph.expr import Expr, Footprint, Region, Sizes, mapped
from xpool.operations.pooled import KernelCall, Pooled
from xpool_kernels.dtypes import Array
from xpool_kernels.memory import finish_bytes, partial_bytes
from xpool_kernels.partials import Partials


@dataclass(frozen=True, kw_only=True, eq=False)
class Merged(KernelCall):
    """Partial results, from those of smaller windows, or from the source and its weights."""

    partials: Partials
    window: tuple[int, int]

    def needs(self, region: Region) -> Sequence[Footprint]:
        sizes = self.inputs[0].sizes
        covered = {
            dim: (range(region[dim].start * side, min(region[dim].stop * side, sizes[dim])),)
            for dim, side in zip(self.plane, self.window, strict=True)
        }
        return [covered] * len(self.inputs)

    def compute(self, region: Region, cells: Sequence[Any]) -> Array:
        x, weights = self._for_kernel(cells[0]), self._weights(cells[1:])
        with about(self.name):
            if x.dtype.names:
                return self._from_kernel(self.partials.merge(x, self.window))
            return self._from_kernel(self.partials.partial(x, weights, self.window))

    def working_bytes(self, own: Sizes, inputs: Sequence[Sizes]) -> int:
        cells, merges = prod(inputs[0].values()), bool(self.inputs[0].dtype.names)
        return partial_bytes(self.partials, cells, prod(own.values()), merges=merges)


def merged(level: Pooled, inputs: tuple[Expr, ...], window: int) -> Merged:
    """The partial results of a level."""
    partials = Partials(level.pooling, level.inputs[0].dtype)
    # What a window overhangs changes no result, and would only cost memory.
    height, width = (min(window, inputs[0].sizes[dim]) for dim in level.plane)
    return Merged(
        sizes=level.sizes,
        dtype=partials.dtype,
        inputs=inputs,
        # Those of the first partial results, so that Dask's chunks shrink no further.
        strides=inputs[0].strides or level.strides,
        name=level.name,
        plane=level.plane,
        partials=partials,
        window=(height, width),
    )


def finished(records: Merged) -> Expr:
    finish, pooling = partial(_finish, records.name, records.partials), records.partials.pooling
    return mapped(finish, records, pooling.result_type, temporary=finish_bytes(pooling))


def _finish(name: Hashable, partials: Partials, records: Array) -> Array:
    with about(name):
        return partials.finish(records)
