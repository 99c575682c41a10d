"""Pooling of whole NumPy arrays."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from xpool_kernels.allocation import new_result
from xpool_kernels.blocks import whole_cut
from xpool_kernels.classes import check_whole, find_classes, indicators, parse_classes
from xpool_kernels.dtypes import Array, DType, as_cell, is_integer, is_poolable, mean_type
from xpool_kernels.errors import PoolingError
from xpool_kernels.footprints import FootprintLike
from xpool_kernels.geometry import Geometry, StepsLike, WindowLike
from xpool_kernels.padding import ModeLike, PaddingLike, ValueLike
from xpool_kernels.pooling import EngineName, Options
from xpool_kernels.reductions import find_reduction
from xpool_kernels.run import backward_block, pool_block, pool_mapped
from xpool_kernels.spans import Overlap
from xpool_kernels.window import Axis

_ROUNDING = 1e-6


def pool(
    x: ArrayLike,
    reduction: str = "mean",
    *,
    window: WindowLike | None = None,
    stride: StepsLike | None = None,
    dilation: StepsLike = 1,
    padding: PaddingLike = 0,
    padding_mode: ModeLike = "clipped",
    padding_value: ValueLike = 0,
    ceil_mode: bool = False,
    size: StepsLike | None = None,
    overlap: Overlap = "fraction",
    footprint: FootprintLike | None = None,
    classes: Sequence[int] | None = None,
    skipna: bool = True,
    min_count: int = 1,
    nodata: complex | None = None,
    weights: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
    engine: EngineName = "numba",
    out: Array | None = None,
) -> Array:
    """Reduce each window of the last axes to one value.

    A window of k sides pools the last k axes, and one value pools the last two. The other options
    that place windows have one value for all these axes, or one for each.

    Parameters
    ----------
    x : array_like
        The masked cells of a masked array are missing.
    reduction : str
        A name in `xpool_kernels.reductions.REDUCTIONS`, such as "mean", "max", "std" or "median",
        or a percentile such as "p90". "fractions" adds an axis of classes before the pooled ones.
    window : int, "all", or a sequence of these
        Cells per window. With "all", the whole axis is one window.
    stride : int or sequence, default: ``window``
        Step between windows.
    dilation : int or sequence
        Step between a window's cells.
    padding : int, "same", "same_lower", or a sequence of these or of (before, after)
    padding_mode : {"clipped", "constant", "edge", "reflect", "symmetric", "wrap"} or sequence
        Clipped cells do not exist; the other modes follow `numpy.pad`.
    padding_value : number, "lowest" or "highest"
        Only for constant padding.
    ceil_mode : bool
        Keep a last, partial window.
    size : int or sequence
        In place of ``window``: so many windows, which split the axis evenly.
    overlap : {"fraction", "touch", "center"}
        With ``size``, a cell on a window's edge counts by its part inside, in full, or in the
        window that holds its centre. "touch" is PyTorch's adaptive pooling.
    footprint : "disc" or array_like, optional
        For the last two axes, the weight of each cell of a window. 0 leaves the cell out.
    classes : sequence of int, optional
        For "fractions". By default, the values that occur, in rising order.
    skipna : bool
        Leave missing cells out. If false, one missing cell makes its windows missing.
    min_count : int
        A window with fewer valid cells is missing.
    nodata : number, optional
        Marks missing cells, besides NaN, and missing results of an integer type.
    weights : array_like, optional
        Finite, not negative, and broadcast against ``x``.
    dtype : dtype or "same", optional
        The result's type.
    engine : {"numba", "numpy"}
    out : ndarray, optional
        Receives the result, and must have its shape and type.

    Returns
    -------
    ndarray

    Raises
    ------
    PoolingError
        If an option or the data is unusable.

    Examples
    --------
    >>> pool([[1.0, 2.0, 3.0, np.nan]], window=(1, 2))
    array([[1.5, 3. ]])
    """
    options = Options.among(locals())
    cells = _as_array("x", x, nodata)
    axes = options.axes(cells.shape)
    pooling = options.bind(reduction, axes, cells.dtype, weighted=weights is not None)
    weights = _as_weights(weights, cells.shape)
    shape, cuts = _pooled_shape(cells.shape, axes), [*map(whole_cut, pooling.axes)]
    if not find_reduction(reduction).by_class:
        if classes is not None:
            raise PoolingError("classes has no effect without fractions. Leave it out.")
        result = _destination(out, shape, pooling.result_type, cells, weights)
        pool_block(pooling, cells, weights, cuts, result)
        return _deliver(result, out)

    place = cells.ndim - len(axes)
    if classes is None:
        found = find_classes(nodata, cells)
    else:
        found = parse_classes(classes, cells.dtype)
        check_whole(nodata, cells)
    shape = (*shape[:place], len(found), *shape[place:])
    result = _destination(out, shape, pooling.result_type, cells, weights)
    arguments = (
        np.expand_dims(cells, place),
        found.reshape(*[1] * place, len(found), *[1] * len(axes)),
    )
    if weights is not None:
        weights = np.expand_dims(np.array(weights, copy=None, ndmin=cells.ndim), place)
    if result.size:
        pool_mapped(pooling, partial(indicators, nodata), arguments, weights, cuts, result)
    return _deliver(result, out)


def pool_backward(
    x: ArrayLike,
    grad: ArrayLike,
    reduction: str = "mean",
    *,
    window: WindowLike | None = None,
    stride: StepsLike | None = None,
    dilation: StepsLike = 1,
    padding: PaddingLike = 0,
    padding_mode: ModeLike = "clipped",
    padding_value: ValueLike = 0,
    ceil_mode: bool = False,
    size: StepsLike | None = None,
    overlap: Overlap = "fraction",
    footprint: FootprintLike | None = None,
    skipna: bool = True,
    min_count: int = 1,
    nodata: complex | None = None,
    weights: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
    engine: EngineName = "numba",
    out: Array | None = None,
) -> Array:
    """The gradient of ``(grad * pool(x, ...)).sum()`` with respect to ``x``.

    Parameters
    ----------
    x : array_like
        The input of the forward pass.
    grad : array_like
        Shaped like the result of the forward pass.
    reduction : str
        One that has a gradient. This and the other options are those given to `pool`.

    Returns
    -------
    ndarray
        With the shape of ``x`` and the type of its mean. A missing cell gets 0.

    Examples
    --------
    >>> pool_backward([[1.0, 5.0, 3.0, 2.0]], [[10.0, 20.0]], "max", window=(1, 2))
    array([[ 0., 10., 20.,  0.]])
    """
    options = Options.among(locals())
    cells, grad = _as_array("x", x, nodata), _as_array("grad", grad)
    axes = options.axes(cells.shape)
    pooling = options.bind(
        reduction, axes, cells.dtype, weighted=weights is not None, backward=True
    )
    weights = _as_weights(weights, cells.shape)
    expected = _pooled_shape(cells.shape, axes)
    if grad.shape != expected:
        raise PoolingError(
            f"grad has shape {grad.shape}, but the forward result has shape {expected}. "
            "Use the options of the forward pass."
        )
    pooling.check_grad_type(grad.dtype)
    result = _destination(out, cells.shape, pooling.result_type, cells, grad, weights)
    backward_block(pooling, cells, weights, grad, [*map(whole_cut, axes)], result)
    return _deliver(result, out)


def output_shape(
    shape: Sequence[int],
    *,
    window: WindowLike | None = None,
    stride: StepsLike | None = None,
    dilation: StepsLike = 1,
    padding: PaddingLike = 0,
    padding_mode: ModeLike = "clipped",
    ceil_mode: bool = False,
    size: StepsLike | None = None,
    overlap: Overlap = "fraction",
) -> tuple[int, ...]:
    """The shape of `pool`'s result for an input of this shape.

    Examples
    --------
    >>> output_shape((8, 3, 90, 180), window=3, stride=2, padding=1)
    (8, 3, 45, 90)
    """
    return _pooled_shape(shape, Geometry.among(locals()).axes(shape))


def _pooled_shape(shape: Sequence[int], axes: Sequence[Axis]) -> tuple[int, ...]:
    return (*shape[: -len(axes)], *(axis.count for axis in axes))


def _as_array(name: str, values: Any, nodata: Any = None) -> Array:
    if np.ma.is_masked(values) and is_poolable(values.dtype):
        if is_integer(values.dtype) and as_cell(nodata, values.dtype) is not None:
            return np.asarray(values.filled(nodata))
        return np.asarray(values.astype(mean_type(values.dtype)).filled(np.nan))
    try:
        return np.asarray(values)
    except ValueError as error:
        raise PoolingError(f"{name} must be a rectangular array of numbers: {error}") from error


def _as_weights(weights: ArrayLike | None, shape: tuple[int, ...]) -> Array | None:
    if weights is None:
        return None
    weights = _as_array("weights", weights)
    if weights.dtype.kind not in "biuf":
        raise PoolingError(f"weights must be real numbers, not {weights.dtype}.")
    try:
        np.broadcast_to(weights, shape)
    except ValueError:
        raise PoolingError(
            f"weights of shape {weights.shape} do not broadcast against the input's {shape}. "
            "For one weight per row, use shape (rows, 1)."
        ) from None
    # In float32, the cosine of 90 degrees is -4e-8.
    if weights.size and -_ROUNDING * float(weights.max()) <= float(weights.min()) < 0:
        return np.asarray(np.maximum(weights, 0))
    return weights


def _destination(
    out: Array | None, shape: tuple[int, ...], dtype: DType, *inputs: Array | None
) -> Array:
    """``out`` if it is safe to write while the inputs are read, else a new array."""
    if out is None:
        return new_result(shape, dtype)
    fits = isinstance(out, np.ndarray) and out.shape == shape and out.flags.writeable
    if not fits or out.dtype.newbyteorder("=") != dtype:
        raise PoolingError(f"out must be a writable array of shape {shape} and type {dtype}.")
    overlaps = any(one is not None and np.may_share_memory(out, one) for one in inputs)
    return np.empty(shape, dtype) if overlaps else out


def _deliver(result: Array, out: Array | None) -> Array:
    if out is None or out is result:
        return result
    out[...] = result
    return out
