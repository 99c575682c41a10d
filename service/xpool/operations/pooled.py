"""The expressions that run the kernels, on variables stored in any order of dimensions."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, ClassVar

import numpy as np
import xarray as xr

from xpool.errors import about
from xpool.graph.expr import Expr, Footprint, Mapped, Region, Sizes
from xpool.labels.centres import Axes
from xpool_kernels.blocks import Cut, backward_cut, forward_cut, whole_cut
from xpool_kernels.dtypes import Array
from xpool_kernels.effort import seconds
from xpool_kernels.memory import scratch_bytes
from xpool_kernels.pooling import Pooling
from xpool_kernels.run import (
    MAPPED_CELLS,
    backward_block,
    crop,
    pool_block,
    pool_mapped,
    reads_packed,
)
from xpool_kernels.spans import Spans


@dataclass(frozen=True, kw_only=True, eq=False)
class KernelCall(Expr):
    """An expression that the kernels compute, which want the pooled dimensions last."""

    name: Hashable
    axes: Axes
    is_backward: ClassVar[bool] = False
    checks_for_stop = may_be_staged = True

    @property
    def _kernel_order(self) -> tuple[Hashable, ...]:
        return (*(dim for dim in self.dims if dim not in self.axes), *self.axes)

    def widest(self, region: Region, read: Sizes) -> Sizes:
        if self.is_backward:  # It reads no more than one window to each side of its own cells.
            return read
        most = {dim: axis.most_cells(len(region[dim])) for dim, axis in self.axes.items()}
        return {dim: max(size, most.get(dim, 0)) for dim, size in read.items()}

    def _for_kernel(self, cells: xr.Variable) -> Any:
        """With the pooled dimensions last, and an axis of length 1 for any that it lacks."""
        return cells.set_dims(self._kernel_order).data

    def _weights(self, cells: Sequence[xr.Variable]) -> Any:
        return self._for_kernel(cells[0]) if cells else None

    def _from_kernel(self, values: Array) -> Array:
        return values.transpose([self._kernel_order.index(dim) for dim in self.dims])


@dataclass(frozen=True, kw_only=True, eq=False)
class _Pass(KernelCall):
    """The forward or the backward pass of a pooling."""

    pooling: Pooling

    def _cuts(self, region: Region) -> dict[Hashable, Cut]:
        cut = backward_cut if self.is_backward else forward_cut
        # All the cells of a grid may lie over only a part of the source.
        is_whole = {
            dim: region[dim] == self.whole[dim] and not isinstance(axis, Spans)
            for dim, axis in self.axes.items()
        }
        return {
            dim: whole_cut(axis) if is_whole[dim] else cut(axis, region[dim])
            for dim, axis in self.axes.items()
        }

    def _scratch(self, cells: Sizes, windows: Sizes, weights: Sequence[Sizes]) -> int:
        backward, order = self.is_backward, self._kernel_order
        shapes = [[one.get(dim, 1) for dim in order] for one in (cells, windows, *weights)]
        reordered = any(one.dims != order for one in (self, *self.inputs[: 1 + backward]))
        types = [one.dtype for one in self.inputs]
        return scratch_bytes(self.pooling, shapes, types, reordered=reordered, backward=backward)


@dataclass(frozen=True, kw_only=True, eq=False)
class Pooled(_Pass):
    """A pooled variable. Its inputs are the source, and the weights if there are any."""

    def needs(self, region: Region) -> Sequence[Footprint]:
        return [{dim: cut.sources for dim, cut in self._cuts(region).items()}] * len(self.inputs)

    def working_bytes(self, own: Sizes, inputs: Sequence[Sizes]) -> int:
        result = prod(own.values()) * self.dtype.itemsize
        return result + self._scratch(inputs[0], own, inputs[1:])

    def seconds(self, own: Sizes) -> float:
        return seconds(self.pooling, [own[dim] for dim in self._kernel_order], backward=False)

    def compute(self, region: Region, cells: Sequence[Any]) -> Array:
        x, weights = self._for_kernel(cells[0]), self._weights(cells[1:])
        out = np.empty([len(region[dim]) for dim in self._kernel_order], self.dtype)
        with about(self.name):
            pool_block(self.pooling, x, weights, [*self._cuts(region).values()], out)
        return self._from_kernel(out)


@dataclass(frozen=True, kw_only=True, eq=False)
class PooledMap(Pooled):
    """A pooled variable whose cells are larger than those it reads, and are made as it goes.

    Its inputs are those of the map, and the weights if there are any.
    """

    map: Mapped
    """Without its inputs."""

    def working_bytes(self, own: Sizes, inputs: Sequence[Sizes]) -> int:
        sizes, has_weights = {**own, **inputs[0]}, self.pooling.has_weights
        cells = min(prod(sizes.values()), max(MAPPED_CELLS, self.pooling.window_cells))
        order, weights = self._kernel_order, inputs[-1:] if has_weights else []
        shapes = [[one.get(dim, 1) for dim in order] for one in (sizes, own, *weights)]
        types = [self.map.dtype, self.inputs[-1].dtype]
        flags = {"reordered": self.dims != order, "backward": False}
        scratch = scratch_bytes(self.pooling, shapes, types, **flags)
        made = 2 * self.map.working_bytes({"": cells}, [])
        return prod(own.values()) * self.dtype.itemsize + scratch + made

    def compute(self, region: Region, cells: Sequence[Any]) -> Array:
        arguments, cuts = [*map(self._for_kernel, cells)], [*self._cuts(region).values()]
        weights = arguments.pop() if self.pooling.has_weights else None
        out = np.empty([len(region[dim]) for dim in self._kernel_order], self.dtype)
        with about(self.name):
            if self.map.unpacking and reads_packed(self.pooling):
                pool_block(self.pooling, arguments[0], weights, cuts, out, self.map.unpacking)
            else:
                pool_mapped(self.pooling, self.map.function, arguments, weights, cuts, out)
        return self._from_kernel(out)


@dataclass(frozen=True, kw_only=True, eq=False)
class Gradient(_Pass):
    """The source's gradient. Its inputs are the source, the result's gradient, and any weights."""

    is_backward = True

    def needs(self, region: Region) -> Sequence[Footprint | None]:
        cuts = self._cuts(region)
        sources = {dim: cut.sources for dim, cut in cuts.items()}
        windows = {dim: cut.windows for dim, cut in cuts.items()}
        shape_only = self.pooling.reduction.is_linear and not self.pooling.rules.masked
        return [None if shape_only else sources, windows, sources][: len(self.inputs)]

    def working_bytes(self, own: Sizes, inputs: Sequence[Sizes]) -> int:
        axes = self.axes
        # The gradient is worked out over the halo too, also where the source is not read.
        cells = inputs[0] or {
            dim: min(size + 2 * axes[dim].span, self.sizes[dim]) if dim in axes else size
            for dim, size in own.items()
        }
        # Cropping copies where some cell lies in no window.
        copies = 1 + 2 * any(
            axis.stride > axis.span or axis.dilation > 1 or isinstance(axis, Spans)
            for axis in axes.values()
        )
        result = copies * prod(cells.values()) * self.dtype.itemsize
        return result + self._scratch(cells, inputs[1], inputs[2:])

    def seconds(self, own: Sizes) -> float:
        windows = dict(own)
        for dim, axis in self.axes.items():
            windows[dim] = min((own[dim] + axis.span - 1) // axis.stride + 1, axis.count)
        return seconds(self.pooling, [windows[dim] for dim in self._kernel_order], backward=True)

    def compute(self, region: Region, cells: Sequence[Any]) -> Array:
        grad, weights = self._for_kernel(cells[1]), self._weights(cells[2:])
        cuts = self._cuts(region)
        shape = (*grad.shape[: -len(cuts)], *(cut.size for cut in cuts.values()))
        unread = cells[0] is None
        x = np.zeros(shape, self.pooling.cell_type) if unread else self._for_kernel(cells[0])
        out = np.empty(shape, self.dtype)
        with about(self.name):
            backward_block(self.pooling, x, weights, grad, [*cuts.values()], out)
        for axis, (dim, cut) in enumerate(cuts.items(), -len(cuts)):
            out = crop(out, cut, region[dim], axis)
        return self._from_kernel(out)
