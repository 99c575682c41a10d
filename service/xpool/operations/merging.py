"""The expressions that make partial results, merge them, and finish them."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any

import xarray as xr

from xpool.errors import about
from xpool.graph.expr import Expr, Footprint, Region, Sizes, mapped
from xpool.labels.dims import PooledDims
from xpool.operations.partials import Partials
from xpool.operations.pooled import Pooled
from xpool.operations.scratch import TRANSFORM_COPIES
from xpool_kernels.dtypes import Array
from xpool_kernels.stopping import STEP_CELLS, in_steps, part_of

_SPREAD_BYTES = 48
_MOST_CELLS = 2**24


@dataclass(frozen=True, kw_only=True, eq=False)
class Merged(Expr):
    """Partial results, from those of smaller windows, or from the source and its weights."""

    name: Hashable
    partials: Partials
    plane: PooledDims
    window: int
    extent: tuple[int, int]
    """The size of the input's plane."""
    checks_for_stop = True

    def needs(self, region: Region) -> Sequence[Footprint]:
        covered = {
            dim: (range(region[dim].start * self.window, min(region[dim].stop * self.window, end)),)
            for dim, end in zip(self.plane, self.extent, strict=True)
        }
        return [covered] * len(self.inputs)

    def compute(self, region: Region, cells: Sequence[Any]) -> Array:
        order = (*(dim for dim in self.dims if dim not in self.plane), *self.plane)
        x, *weights = (one.set_dims(order).data for one in cells)
        # What a window overhangs changes no result, and would only cost memory.
        window = min(self.window, self.extent[0]), min(self.window, self.extent[1])

        def merge(box: tuple[slice, ...]) -> Array:
            plane = (slice(n.start * self.window, n.stop * self.window) for n in box[-2:])
            box = (*box[:-2], *plane)
            if x.dtype.names:
                return self.partials.merged(x[box], window)
            own = part_of(weights[0], box) if weights else None
            return self.partials.of_cells(x[box], own, window)

        # Ordinary blocks are one step, and so are not copied.
        step = STEP_CELLS if x.size > _MOST_CELLS else _MOST_CELLS * prod(window)
        with about(self.name):
            merged = in_steps(merge, [len(region[dim]) for dim in order], step // prod(window))
        return xr.Variable(order, merged).transpose(*self.dims).to_numpy()

    def working_bytes(self, own: Sizes, inputs: Sequence[Sizes]) -> int:
        partials, source = self.partials, self.partials.source_type
        # Cells may be masked or reordered, each in a copy. A spread takes float64 copies as well.
        per_cell = _SPREAD_BYTES if partials.is_spread else 2 * source.itemsize + 2
        if self.inputs[0].dtype.names:
            # Each field is copied out, and records that overflow are copied at another scale.
            per_cell += self.dtype.itemsize + 48
        elif transform := partials.pooling.reduction.transform:
            per_cell += TRANSFORM_COPIES * transform.dtype.itemsize
        return per_cell * prod(inputs[0].values()) + 4 * self.dtype.itemsize * prod(own.values())


def merged(level: Pooled, inputs: tuple[Expr, ...], window: int) -> Merged:
    """The partial results of a level."""
    partials = Partials(level.pooling, level.inputs[0].dtype)
    rows, columns = (inputs[0].sizes[dim] for dim in level.plane)
    return Merged(
        sizes=level.sizes,
        dtype=partials.dtype,
        inputs=inputs,
        # Those of the first partial results, so that Dask's chunks shrink no further.
        strides=inputs[0].strides or level.strides,
        name=level.name,
        partials=partials,
        plane=level.plane,
        window=window,
        extent=(rows, columns),
    )


def finished(partials: Merged) -> Expr:
    finish = partial(_finish, partials.name, partials.partials)
    pooling = partials.partials.pooling
    temporary = 96 if pooling.reduction.transform else 48
    return mapped(finish, partials, pooling.result_type, temporary=temporary)


def _finish(name: Hashable, partials: Partials, records: Array) -> Array:
    with about(name):
        return partials.result(records)
