"""Run one block on an engine: all the conversions that the engines have in common."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from importlib import import_module
from math import prod
from typing import Any, NamedTuple

import numpy as np

from xpool_kernels import dtypes
from xpool_kernels.blocks import Cut, Taps, locate, part_of_block, row_taps
from xpool_kernels.dtypes import FLOAT32, FLOAT64, INT64, Array, DType, is_integer
from xpool_kernels.errors import PoolingError
from xpool_kernels.packed import Unpacking
from xpool_kernels.pooling import Pooling
from xpool_kernels.reductions import RANGE
from xpool_kernels.slab import Slab
from xpool_kernels.sorting import sort_windows, sorts_singly
from xpool_kernels.stopping import Box, boxes, cell_by_cell, part_of, until_stopped

# Planes are converted this many cells at a time, so that no copy of the whole input is made.
SLAB_CELLS = 1 << 22
MAPPED_CELLS = 1 << 21


class Repeated(NamedTuple):
    """What a caller keeps, who runs one pooling on the same cuts over and over."""

    rows: Taps
    plans: dict[Hashable, Any]


def pool_block(
    pooling: Pooling,
    x: Array,
    weights: Array | None,
    cuts: Sequence[Cut],
    out: Array,
    unpacking: Unpacking | None = None,
    repeated: Repeated | None = None,
) -> None:
    """Fill ``out`` with the cuts' windows. ``x`` holds the cuts' sources, which may be packed if
    the pooling `reads_packed`."""
    if x.size and sorts_singly(pooling):
        out[...] = sort_windows(pooling, x, cuts, out.shape)
        return
    engine_type = _engine_type(pooling)
    # Integers that are converted have yet to get their nodata.
    is_final = pooling.engine_rounds or not (pooling.converts and is_integer(engine_type))
    direct = is_final and not pooling.reduction.transform and _is_plain(out, engine_type)
    for index, slab in _slabs(pooling, x, weights, cuts, unpacking, repeated, direct=direct):
        target = out[index]
        if direct:
            slab.forward(pooling.reduction, target.reshape(slab.result_shape))
        else:
            values = _forward(pooling, slab, engine_type)
            target[...] = _convert(pooling, slab, values).reshape(target.shape)


def reads_packed(pooling: Pooling) -> bool:
    reduction, is_compiled = pooling.reduction, pooling.engine == "numba"
    is_one_call = reduction.merges and reduction.statistic != RANGE and not reduction.transform
    return is_compiled and is_one_call and all(axis.mode != "constant" for axis in pooling.axes)


def pool_mapped(
    pooling: Pooling,
    function: Callable[..., Array],
    arguments: Sequence[Array],
    weights: Array | None,
    cuts: Sequence[Cut],
    out: Array,
) -> None:
    """As `pool_block` of ``function(*arguments)``, but a part at a time: fresh memory for all of
    its cells would cost more than pooling them. All arrays have as many axes as ``out``."""
    per_window = prod(min(axis.window, axis.stride) for axis in pooling.axes)
    for box in until_stopped(boxes(out.shape, MAPPED_CELLS // per_window)):
        cells, parts = part_of_block(cuts, box)
        x = function(*(part_of(one, cells) for one in arguments))
        own = None if weights is None else part_of(weights, cells)
        pool_block(pooling, x, own, parts, out[box])


def backward_block(
    pooling: Pooling,
    x: Array,
    weights: Array | None,
    grad: Array,
    cuts: Sequence[Cut],
    out: Array,
    repeated: Repeated | None = None,
) -> None:
    """Fill ``out``, shaped like ``x``, with the gradient that the cuts' windows send it."""
    reduction, engine_type = pooling.reduction, _float_type(pooling)
    direct = _is_plain(out, engine_type) and _is_plain(grad, engine_type)
    for index, slab in _slabs(
        pooling, x, weights, cuts, None, repeated, direct=direct, backward=True
    ):
        target = out[index]
        slotted = _slotted(_planes(grad[index], engine_type, len(cuts)), cuts, slab.result_shape)
        if _is_plain(target, engine_type):
            slab.backward(reduction, slotted, target.reshape(slab.x.shape))
        else:
            values = slab.backward(reduction, slotted, np.empty(slab.x.shape, engine_type))
            target[...] = _convert(pooling, slab, values).reshape(target.shape)


def winners_block(pooling: Pooling, x: Array, cuts: Sequence[Cut], out: Array) -> None:
    """Fill ``out`` with the number of the cell that would get each window's gradient, or -1."""
    if pooling.footprint is not None:  # As for gradients.
        pooling = replace(pooling, engine="numpy")
    for index, slab in _slabs(pooling, x, None, cuts, direct=False, backward=True):
        winners = slab.winners(pooling.reduction, np.empty(slab.result_shape, INT64))
        out[index] = winners.reshape(out[index].shape)


def crop(gradient: Array, cut: Cut, cells: range, axis: int) -> Array:
    """These cells of a block's gradient. The rest is halo, which lacks other blocks' windows."""
    places = locate(np.arange(cells.start, cells.stop), cut.sources)
    if places[0] >= 0 and (np.diff(places) == 1).all():
        return gradient.swapaxes(0, axis)[places[0] : places[-1] + 1].swapaxes(0, axis)
    cropped = gradient.take(places, axis)
    cropped.swapaxes(0, axis)[places < 0] = 0
    return cropped


def _forward(pooling: Pooling, slab: Slab, engine_type: DType) -> Array:
    if transform := pooling.reduction.transform:
        means = slab.mapped(transform.apply).means(transform.dtype)
        return cell_by_cell(pooling.transformed_back, means)
    return slab.forward(pooling.reduction, np.empty(slab.result_shape, engine_type))


def _slabs(
    pooling: Pooling,
    x: Array,
    weights: Array | None,
    cuts: Sequence[Cut],
    unpacking: Unpacking | None = None,
    repeated: Repeated | None = None,
    *,
    direct: bool,
    backward: bool = False,
) -> Iterator[tuple[Box, Slab]]:
    """Each slab, with its index in ``x``. ``direct``: the engine writes the result in place."""
    # Imported on demand: loading Numba takes longer than most jobs' planning.
    engine = import_module(f"xpool_kernels.{pooling.engine}_engine")
    rows, plans = repeated or (row_taps(*cuts[:-1]), None)
    rows, columns = rows._replace(origin=None) if backward else rows, cuts[-1].taps
    if not pooling.has_shares:
        rows, columns = rows._replace(shares=None), columns._replace(shares=None)
    if (footprint := pooling.footprint) is not None:
        footprint = np.tile(footprint, (rows.window // len(footprint), 1))
    planes, weights_vary, ndim = None, False, len(pooling.axes)
    if weights is not None:
        _check_weights(weights)
        weights_vary = prod(weights.shape[:-ndim]) != 1
        if not weights_vary:
            planes = _weight_planes(weights, (*weights.shape[:-ndim], *x.shape[-ndim:]), (), ndim)
    if not x.size:
        return
    read_as = pooling.cell_type if unpacking is None else x.dtype.newbyteorder("=")
    copies_input = x.dtype.kind == "c" or not _is_plain(x, read_as)
    at_once = direct and not (copies_input or pooling.reduction.transform or weights_vary)
    most_planes = x.size if at_once else SLAB_CELLS // prod(x.shape[-ndim:])
    for index in boxes(x.shape[:-ndim], most_planes):
        if weights is not None and weights_vary:
            planes = _weight_planes(weights, x.shape, index, ndim)
        cells = _planes(x[index], read_as, ndim)
        how = pooling.rules, footprint, unpacking, plans
        yield index, Slab(engine, cells, planes, rows, columns, *how)


def _weight_planes(weights: Array, shape: tuple[int, ...], index: Box, ndim: int) -> Array:
    width = 1 if weights.shape[-1:] in ((), (1,)) else shape[-1]
    dtype = FLOAT32 if np.can_cast(weights.dtype, FLOAT32) else FLOAT64
    return _planes(np.broadcast_to(weights, (*shape[:-1], width))[index], dtype, ndim)


def _planes(values: Array, dtype: DType, ndim: int) -> Array:
    """The last ``ndim`` axes become rows and columns."""
    with np.errstate(over="ignore"):
        if not _is_plain(values, dtype):
            values = cell_by_cell(lambda one: np.require(one, dtype, ["C", "A"]), values)
    return values.reshape(-1, prod(values.shape[-ndim:-1]), values.shape[-1])


def _is_plain(values: Array, dtype: DType) -> bool:
    return values.dtype == dtype and values.flags.c_contiguous and values.flags.aligned


def _check_weights(weights: Array) -> None:
    if weights.size and not (weights.min() >= 0 and weights.max() < np.inf):
        bad = weights[~((weights >= 0) & (weights < np.inf))][0]
        raise PoolingError(
            f"Weights must be finite and not negative, but one is {bad}. "
            "Give weight 0 to the cells that should not count."
        )


def _slotted(grad: Array, cuts: Sequence[Cut], shape: tuple[int, ...]) -> Array:
    """The gradient of each window in the taps, with 0 for those that only fill a gap."""
    if grad.shape == shape:
        return grad
    slotted = np.zeros(shape, grad.dtype)
    rows = cuts[0].slots if len(cuts) == 2 else np.arange(shape[1])
    slotted[:, rows[:, None], cuts[-1].slots] = grad
    return slotted


def _float_type(pooling: Pooling) -> DType:
    narrow = pooling.result_type == FLOAT32 and not pooling.converts
    narrow = narrow and not pooling.reduction.transform
    if pooling.cell_type.kind == "c" and not pooling.reduction.counts:
        return np.dtype("complex128")
    return FLOAT32 if narrow else FLOAT64


def _engine_type(pooling: Pooling) -> DType:
    """What the engine writes: the result itself if it can, else a type that loses nothing."""
    if pooling.reduction.selects or pooling.engine_rounds:
        return pooling.cell_type
    if is_integer(pooling.result_type) and not pooling.weighted:
        if pooling.reduction.counts:
            return INT64
        if pooling.reduction.sums and is_integer(pooling.cell_type):
            return dtypes.sum_type(pooling.cell_type)
    return _float_type(pooling)


def _convert(pooling: Pooling, slab: Slab, values: Array) -> Array:
    if pooling.engine_rounds:
        return values
    # Among floats, the engine has marked the missing windows with NaN.
    is_unmarked = is_integer(values.dtype) and not pooling.reduction.counts
    return cell_by_cell(pooling.as_result, values, slab.missing() if is_unmarked else None)
