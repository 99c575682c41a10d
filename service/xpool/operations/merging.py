"""The expressions that make partial results, merge them, and finish them."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any

import numpy as np

from xpool.errors import about
from xpool.graph.expr import Expr, Footprint, Mapped, Region, Sizes, mapped
from xpool.labels.centres import Axes, pooled_layout
from xpool.labels.dims import is_never_spatial
from xpool.operations.pooled import KernelCall, Pooled, PooledMap
from xpool.operations.preparing import Prepared
from xpool.operations.selection import Selection
from xpool_kernels.blocks import backward_cut, forward_cut
from xpool_kernels.dtypes import Array
from xpool_kernels.memory import finish_bytes, gradient_bytes, partial_bytes
from xpool_kernels.merged_gradients import share_out
from xpool_kernels.partials import Partials
from xpool_kernels.streaming import merge_steps


@dataclass(frozen=True, kw_only=True, eq=False)
class Merged(KernelCall):
    """Partial results, from those of smaller windows, or from the source and its weights."""

    partials: Partials

    def needs(self, region: Region) -> Sequence[Footprint]:
        covered = {dim: forward_cut(axis, region[dim]).sources for dim, axis in self.axes.items()}
        return [covered] * len(self.inputs)

    def compute(self, region: Region, cells: Sequence[Any]) -> Array:
        x, weights = self._for_kernel(cells[0]), self._weights(cells[1:])
        cuts = [forward_cut(axis, region[dim]) for dim, axis in self.axes.items()]
        with about(self.name):
            if x.dtype.names:
                return self._from_kernel(self.partials.merge(x, cuts))
            return self._from_kernel(self.partials.partial(x, weights, cuts))

    def working_bytes(self, own: Sizes, inputs: Sequence[Sizes]) -> int:
        cells, merges = prod(inputs[0].values()), bool(self.inputs[0].dtype.names)
        flags = {"merges": merges, "reordered": self.inputs[0].dims != self._kernel_order}
        return partial_bytes(self.partials, cells, prod(own.values()), **flags)


@dataclass(frozen=True, kw_only=True, eq=False)
class MergedGradient(KernelCall):
    """The source's gradient. Its inputs are the source, the result's gradient, the result's
    partial results, and any weights."""

    partials: Partials
    is_backward = True

    def needs(self, region: Region) -> Sequence[Footprint]:
        windows = {dim: backward_cut(axis, region[dim]).windows for dim, axis in self.axes.items()}
        return [{}, windows, windows, {}][: len(self.inputs)]

    def compute(self, region: Region, cells: Sequence[Any]) -> Array:
        x, grad, records = map(self._for_kernel, cells[:3])
        block, out = [region[dim] for dim in self.axes], np.empty(x.shape, self.dtype)
        with about(self.name):
            share_out(self.partials, x, self._weights(cells[3:]), grad, records, block, out)
        return self._from_kernel(out)

    def working_bytes(self, own: Sizes, inputs: Sequence[Sizes]) -> int:
        cells = prod(own.values())
        return cells * self.dtype.itemsize + gradient_bytes(cells, prod(inputs[1].values()))


def merged(name: Hashable, partials: Partials, inputs: tuple[Expr, ...], axes: Axes) -> Merged:
    layout = pooled_layout(inputs[0], axes)
    return Merged(
        **layout, dtype=partials.dtype, inputs=inputs, name=name, axes=axes, partials=partials
    )


def pooled(
    name: Hashable, prepared: Prepared, selection: Selection, *, is_alone: bool = True
) -> Expr:
    """A level of a pyramid is not alone: it shares its inputs, and merges in its own way."""
    if is_alone and (records := streamed(name, prepared, selection)):
        return finished(records)
    pooling, inputs = prepared.pooling, prepared.inputs
    axes = dict(zip(prepared.dims, pooling.axes, strict=True))
    layout = pooled_layout(inputs[0], axes)
    layout |= {"dtype": pooling.result_type, "name": name, "pooling": pooling, "axes": axes}
    # Where windows overlap much, each part would make its halo again.
    is_apart = all(axis.stride >= axis.span for axis in pooling.axes)
    source, *weights = inputs
    if is_alone and is_apart and isinstance(source, Mapped) and _grows(source, weights):
        return PooledMap(
            **layout, inputs=(*source.inputs, *weights), map=replace(source, inputs=())
        )
    return Pooled(**layout, inputs=inputs)


def _grows(source: Mapped, weights: Sequence[Expr]) -> bool:
    """Whether it unpacks integers, or makes a plane for each class."""
    first, *others = source.inputs
    # Each part would check and convert a plane of weights again.
    is_plain = not others and all(prod(one.shape) == max(one.shape, default=1) for one in weights)
    unpacks = source.dtype.kind == "f" and first.dtype.kind in "iu" and is_plain
    return not source.is_shared and (unpacks or len(source.dims) > len(first.dims))


def streamed(
    name: Hashable, prepared: Prepared, selection: Selection, *, backward: bool = False
) -> Merged | None:
    """The partial results of windows that are too large to hold. None for smaller ones."""
    dims, inputs = prepared.dims, prepared.inputs
    # In a file that names no dimensions, each array has a pair of its own.
    on_map = {*selection.horizontal} | ({*selection.axes} - {*selection.dims})
    on_map -= {dim for dim in dims if is_never_spatial(dim) or dim in selection.times}
    steps = merge_steps(prepared.pooling, [dim in on_map for dim in dims], backward=backward)
    if len(steps) == 1:
        return None
    partials = Partials(prepared.pooling, inputs[0].dtype, backward=backward)
    for axes in steps:
        inputs = (records := merged(name, partials, inputs, dict(zip(dims, axes, strict=True))),)
    # The product of the steps' windows may be far longer than the axis.
    whole = dict(zip(dims, prepared.pooling.axes, strict=True))
    return replace(records, **pooled_layout(prepared.inputs[0], whole))


def finished(records: Merged) -> Expr:
    finish, pooling = partial(_finish, records.name, records.partials), records.partials.pooling
    return mapped(finish, records, pooling.result_type, temporary=finish_bytes(pooling))


def _finish(name: Hashable, partials: Partials, records: Array) -> Array:
    with about(name):
        return partials.finish(records)
