"""Pooling of whole NumPy arrays."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from xpool_kernels import checks
from xpool_kernels.allocation import new_result
from xpool_kernels.blocks import whole_cut
from xpool_kernels.classes import check_whole, find_classes, indicators, parse_classes
from xpool_kernels.dtypes import INT64, Array, DType, as_cell, is_integer, is_poolable, mean_type
from xpool_kernels.errors import PoolingError
from xpool_kernels.footprints import FootprintLike
from xpool_kernels.geometry import StepsLike, WindowLike
from xpool_kernels.indices import check_has_indices, find_indices
from xpool_kernels.moving import Layout
from xpool_kernels.padding import ModeLike, PaddingLike, ValueLike
from xpool_kernels.pooling import EngineName, Options
from xpool_kernels.reductions import find_reduction
from xpool_kernels.run import backward_block, pool_block, pool_mapped
from xpool_kernels.spans import Overlap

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
    axes: StepsLike | None = None,
    footprint: FootprintLike | None = None,
    classes: Sequence[int] | None = None,
    skipna: bool = True,
    min_count: int = 1,
    nodata: complex | None = None,
    weights: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
    engine: EngineName = "numba",
    return_indices: bool = False,
    out: Array | None = None,
) -> Any:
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
    axes : int or sequence of int, optional
        The axes to pool, in the order of the window's sides, in place of the last ones.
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
    return_indices : bool
        For "max" and "min", also give each result's cell, counted row by row along the pooled
        axes as PyTorch does. A missing result names a missing cell. Where there is no cell, as
        when constant padding wins, the index is -1.
    out : ndarray, optional
        Receives the result, and must have its shape and type.

    Returns
    -------
    ndarray, or with ``return_indices`` two of them

    Raises
    ------
    PoolingError
        If an option or the data is unusable.

    Examples
    --------
    >>> pool([[1.0, 2.0, 3.0, np.nan]], window=(1, 2))
    array([[1.5, 3. ]])
    """
    cells = _as_array("x", x, nodata)
    layout = Layout.of(Options.among(locals()), cells.shape, axes)
    pooling = layout.options.bind(reduction, layout.axes, cells.dtype, weighted=weights is not None)
    weights, by_class = as_weights(weights, cells.shape), find_reduction(reduction).by_class
    if checks.flag("return_indices", return_indices):
        check_has_indices(find_reduction(reduction))
    if classes is not None and not by_class:
        raise PoolingError("classes has no effect without fractions. Leave it out.")
    found = _classes(cells, classes, nodata) if by_class else None
    shape = layout.result_shape(None if found is None else len(found))
    result = _destination(out, shape, pooling.result_type, cells, weights)
    cells, weights, target = layout.last(cells), layout.last(weights), layout.last(result)
    cuts = [*map(whole_cut, pooling.axes)]
    if found is None:
        pool_block(pooling, cells, weights, cuts, target)
    elif result.size:
        place = cells.ndim - len(cuts)
        found = found.reshape(*[1] * place, len(found), *[1] * len(cuts))
        weights = None if weights is None else np.expand_dims(weights, place)
        arguments = np.expand_dims(cells, place), found
        pool_mapped(pooling, partial(indicators, nodata), arguments, weights, cuts, target)
    if not return_indices:
        return _deliver(result, out)
    find_indices(pooling, cells, layout.last(indices := np.empty(shape, INT64)))
    return _deliver(result, out), indices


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
    axes: StepsLike | None = None,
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
    cells, grad = _as_array("x", x, nodata), _as_array("grad", grad)
    layout = Layout.of(Options.among(locals()), cells.shape, axes)
    pooling = layout.options.bind(
        reduction, layout.axes, cells.dtype, weighted=weights is not None, backward=True
    )
    weights, expected = as_weights(weights, cells.shape), layout.result_shape()
    if grad.shape != expected:
        raise PoolingError(
            f"grad has shape {grad.shape}, but the forward result has shape {expected}. "
            "Use the options of the forward pass."
        )
    pooling.check_grad_type(grad.dtype)
    result = _destination(out, cells.shape, pooling.result_type, cells, grad, weights)
    cells, weights, grad, target = map(layout.last, (cells, weights, grad, result))
    backward_block(pooling, cells, weights, grad, [*map(whole_cut, layout.axes)], target)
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
    axes: StepsLike | None = None,
) -> tuple[int, ...]:
    """The shape of `pool`'s result for an input of this shape.

    Examples
    --------
    >>> output_shape((8, 3, 90, 180), window=3, stride=2, padding=1)
    (8, 3, 45, 90)
    """
    return Layout.of(Options.among(locals()), tuple(map(int, shape)), axes).result_shape()


def _classes(cells: Array, classes: Sequence[int] | None, nodata: Any) -> Array:
    if classes is None:
        return find_classes(nodata, cells)
    parsed = parse_classes(classes, cells.dtype)
    check_whole(nodata, cells)
    return parsed


def _as_array(name: str, values: Any, nodata: Any = None) -> Array:
    if np.ma.is_masked(values) and is_poolable(values.dtype):
        if is_integer(values.dtype) and as_cell(nodata, values.dtype) is not None:
            return np.asarray(values.filled(nodata))
        return np.asarray(values.astype(mean_type(values.dtype)).filled(np.nan))
    try:
        return np.asarray(values)
    except ValueError as error:
        raise PoolingError(f"{name} must be a rectangular array of numbers: {error}") from error


def as_weights(weights: ArrayLike | None, shape: tuple[int, ...]) -> Array | None:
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
