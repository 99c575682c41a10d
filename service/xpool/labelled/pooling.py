"""Pooling of xarray objects."""

import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, TypeAlias, TypeVar

import xarray as xr
from numpy.typing import ArrayLike, DTypeLike

from xpool import operations
from xpool.graph.evaluator import CachingEvaluator, evaluate
from xpool.graph.expr import Expr, Region, by_origin
from xpool.labelled.objects import as_dataset, name_of
from xpool.labels.references import without_dangling
from xpool.operations import Request, ResultLayout
from xpool_kernels.dtypes import Array
from xpool_kernels.footprints import FootprintLike
from xpool_kernels.padding import Mode, Same, ValueLike
from xpool_kernels.pooling import EngineName
from xpool_kernels.spans import Overlap

Labelled = TypeVar("Labelled", xr.DataArray, xr.Dataset)
Asked = TypeVar("Asked", bound=Request)
_T = TypeVar("_T")
Along: TypeAlias = _T | Sequence[_T] | Mapping[Any, _T]
Window: TypeAlias = int | str
Reductions: TypeAlias = str | Sequence[str] | Mapping[str, str | Sequence[str]]


def pool(
    obj: Labelled,
    reduction: Reductions = "auto",
    *,
    window: Along[Window] | None = None,
    stride: Along[int] | None = None,
    dilation: Along[int] = 1,
    padding: Along[int | Same | Sequence[int]] = 0,
    padding_mode: Along[Mode] = "clipped",
    padding_value: ValueLike = 0,
    ceil_mode: bool = False,
    closed: Literal["left", "right"] = "left",
    size: Along[int] | None = None,
    resolution: Along[float] | None = None,
    like: xr.DataArray | xr.Dataset | None = None,
    align: Literal["edge", "center", "source"] = "edge",
    overlap: Overlap = "fraction",
    footprint: FootprintLike | None = None,
    classes: Sequence[int] | None = None,
    skipna: bool = True,
    min_count: int = 1,
    min_coverage: float = 0,
    nodata: complex | None = None,
    weights: ArrayLike | str | Sequence[str] | None = None,
    dtype: DTypeLike | None = None,
    dims: str | Sequence[Hashable] | None = None,
    variables: str | Sequence[Hashable] | None = None,
    decode: bool | None = None,
    engine: EngineName = "numba",
) -> Labelled:
    """Reduce each window to one value, and carry the labels over.

    Parameters
    ----------
    obj : DataArray or Dataset
        If it is backed by Dask, so is the result, and nothing is computed.
    reduction : str, list or mapping
        One for all variables, or one for each name, with ``"*"`` for the rest. ``"auto"`` is the
        mean that suits each: the mode of classes, the sum of cell areas, and so on.
        A list gives a variable for each, such as ``t2m_min``, and so a Dataset.
    window : int, str, or a sequence or mapping of these
        So many cells, ``"all"``, or a period of time such as ``"1D"``, ``"MS"`` or ``"season"``.
        A mapping names the dimensions, as in ``{"time": "1D", "lat": 2, "lon": 2}``. A period alone
        is for time, and any other one value is for the horizontal pair.
    closed : {"left", "right"}
        With "right", a date on the boundary of two periods belongs to the earlier one.
    size, resolution, like
        A grid for the horizontal pair, or for the dimensions of a mapping: so many cells, cells of
        that size in the coordinates' units, or those of another object. It needs no ``window``.
    align : {"edge", "center", "source"}
        Edges or centres lie on multiples of ``resolution``, or it starts where the source does.
    overlap : {"fraction", "touch", "center"}
        A cell on a window's edge counts by its part inside, in full, or by its centre.
    footprint : "disc" or array_like, optional
        The weight of each cell of a window's rows and columns. 0 leaves the cell out.
    classes : sequence of int, optional
        For ``"fractions"``. By default a variable's ``flag_values``, else the values that occur.
    min_coverage : float
        A window is missing if its valid cells cover less than this part of it.
    weights : DataArray, array_like, str or list of str, optional
        A string is a variable's name, ``"area"`` for cell areas in square metres, or
        ``"duration"`` for time steps in seconds. Several are multiplied.
    dims : sequence, optional
        The pooled dimensions, by name or by number. By default the horizontal pair is found from CF
        attributes, then from names, then from latitudes and longitudes, then as the last two.
    variables : sequence of str, optional
        The variables to keep. By default, all.
    decode : bool, optional
        Whether to apply fill values, valid ranges and packing that are still among the attributes.
        By default they are, but it is an error if they would change floats that are no longer as
        a file gave them.
    stride, dilation, padding, padding_mode, padding_value, ceil_mode
        As in `xpool_kernels.pool`. Sequences follow ``dims``, and mappings name dimensions.
    skipna, min_count, nodata, dtype, engine
        As in `xpool_kernels.pool`.

    Returns
    -------
    DataArray or Dataset

    Raises
    ------
    PoolingError
        If an option or the data is unusable.

    Examples
    --------
    >>> sst = xr.DataArray([[1.0, 2.0, 3.0, 5.0]], dims=("lat", "lon"), coords={"lon": range(4)})
    >>> pooled = pool(sst, window=(1, 2))
    >>> pooled.values, pooled.lon.values
    (array([[1.5, 4. ]]), array([0.5, 2.5]))
    """
    request = Request.among(locals())
    source = as_dataset(obj, decode)
    return _realise(operations.forward(source, with_plain_objects(request)), obj)


def pool_backward(
    obj: Labelled,
    grad: xr.DataArray | xr.Dataset | ArrayLike,
    reduction: Reductions = "auto",
    *,
    window: Along[Window] | None = None,
    stride: Along[int] | None = None,
    dilation: Along[int] = 1,
    padding: Along[int | Same | Sequence[int]] = 0,
    padding_mode: Along[Mode] = "clipped",
    padding_value: ValueLike = 0,
    ceil_mode: bool = False,
    closed: Literal["left", "right"] = "left",
    size: Along[int] | None = None,
    resolution: Along[float] | None = None,
    like: xr.DataArray | xr.Dataset | None = None,
    align: Literal["edge", "center", "source"] = "edge",
    overlap: Overlap = "fraction",
    footprint: FootprintLike | None = None,
    skipna: bool = True,
    min_count: int = 1,
    min_coverage: float = 0,
    nodata: complex | None = None,
    weights: ArrayLike | str | Sequence[str] | None = None,
    dtype: DTypeLike | None = None,
    dims: str | Sequence[Hashable] | None = None,
    variables: str | Sequence[Hashable] | None = None,
    decode: bool | None = None,
    engine: EngineName = "numba",
) -> Labelled:
    """The gradient of ``(grad * pool(obj, ...)).sum()`` with respect to ``obj``.

    Parameters
    ----------
    obj : DataArray or Dataset
        The input of the forward pass.
    grad : DataArray, Dataset or array_like
        With the variables, shapes and coordinates of the forward result.
    reduction : str or mapping
        This and the other options are those given to `pool`.

    Returns
    -------
    DataArray or Dataset
        With the names and coordinates of ``obj``.

    Examples
    --------
    >>> sst = xr.DataArray([[1.0, 2.0, 3.0, float("nan")]], dims=("lat", "lon"))
    >>> pool_backward(sst, xr.ones_like(pool(sst, window=(1, 2))), window=(1, 2)).values
    array([[0.5, 0.5, 1. , 0. ]])
    """
    request = Request.among(locals())
    source, request = as_dataset(obj, decode), with_plain_objects(request)
    if not isinstance(grad, xr.DataArray | xr.Dataset):
        grad = xr.DataArray(grad)
    return _realise(operations.backward(source, as_dataset(grad, decode), request), obj)


def with_plain_objects(request: Asked) -> Asked:
    """Weights that were worked out from a variable have its attributes too."""
    if isinstance(request.like, xr.DataArray | xr.Dataset):
        request = replace(request, like=as_dataset(request.like, decode=True))
    if not isinstance(weights := request.weights, xr.DataArray):
        return request
    prepared = as_dataset(weights, request.decode)[name_of(weights)]
    return replace(request, weights=prepared.rename(weights.name))


def _realise(plan: ResultLayout, obj: Labelled) -> Labelled:
    for warning in plan.warnings:
        warnings.warn(warning, stacklevel=3)
    exprs = {name: one.expr for name, one in plan.computed.items()}
    values: dict[Hashable, Any] = {}
    for names in by_origin(exprs):
        evaluator = CachingEvaluator()
        values |= {name: values_of(exprs[name], evaluator.evaluate) for name in names}
    result = plan.assemble(values)
    if isinstance(obj, xr.Dataset) or name_of(obj) not in result:
        return result  # type: ignore[return-value]
    array = result[name_of(obj)].rename(obj.name).assign_attrs(history=result.attrs["history"])
    # An array has no room for the bounds that periods get.
    for variable in array.coords.variables.values():
        variable.attrs = without_dangling(variable.attrs, result.data_vars.keys() - {obj.name})
    return array


def values_of(expr: Expr, evaluate: Callable[[Expr, Region], Array] = evaluate) -> Any:
    """A Dask array if any input is one."""
    if not expr.is_lazy:
        return evaluate(expr, expr.whole)
    # Imported on demand, since it doubles the time that importing xpool takes.
    from xpool.graph.lazy import as_dask

    return as_dask(expr)
