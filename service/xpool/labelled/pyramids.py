"""A pyramid of an xarray object."""

import warnings
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import xarray as xr
from numpy.typing import ArrayLike, DTypeLike

from xpool.graph.evaluator import CachingEvaluator
from xpool.graph.expr import Expr, Stored
from xpool.labelled.objects import as_dataset
from xpool.labelled.pooling import Reductions, values_of, with_plain_objects
from xpool.operations.levels import PyramidRequest, pyramid_levels
from xpool_kernels.pooling import EngineName


def pyramid(
    obj: xr.DataArray | xr.Dataset,
    reduction: Reductions = "auto",
    *,
    levels: int | None = None,
    factor: int | str | Mapping[Hashable, int] | Sequence[Mapping[Hashable, int]] = 2,
    classes: Sequence[int] | None = None,
    skipna: bool = True,
    min_count: int = 1,
    nodata: complex | None = None,
    weights: ArrayLike | str | Sequence[str] | None = None,
    dtype: DTypeLike | None = None,
    dims: str | Sequence[Hashable] | None = None,
    variables: str | Sequence[Hashable] | None = None,
    decode: bool | None = None,
    engine: EngineName = "numba",
) -> xr.DataTree:
    """Ever coarser levels, of which level n is `pool` with the product of n factors as window.

    Parameters
    ----------
    obj : DataArray or Dataset
        If it is backed by Dask, so are the levels, and nothing is computed. Levels that are
        computed together read it once.
    levels : int, optional
        How many, counting level 0. By default they go on until one fits in 256x256.
    factor : int, dict, list of dict, or "auto"
        How many times coarser each level is than the one before: along the rows and the columns,
        along each dimension that a map names, or by a map for each step, of which the last repeats.
        "auto" halves the spatial axes whose cells are under twice the finest one's.
    dtype : dtype or "same", optional
        As in `pool`, but the mean and the median of unpacked integers keep their type by default.
    reduction, classes, skipna, min_count, nodata, weights, dims, variables, decode, engine
        As in `pool`.

    Returns
    -------
    DataTree
        With the children "0", "1", ..., under a root described by Zarr's multiscales convention.
        An unnamed array is their variable ``data``.

    Raises
    ------
    PoolingError
        If an option or the data is unusable.

    Examples
    --------
    >>> sst = xr.DataArray([[1.0, float("nan"), 4.0, 7.0]], dims=("lat", "lon"), name="sst")
    >>> [level["sst"].values for level in pyramid(sst, levels=3).children.values()]
    [array([[ 1., nan,  4.,  7.]]), array([[1. , 5.5]]), array([[4.]])]
    """
    request = with_plain_objects(PyramidRequest.among(locals()))
    result = pyramid_levels(as_dataset(obj, decode), request)
    layouts, finest = result.layouts, result.layouts[0]
    for warning in finest.warnings:
        warnings.warn(warning, stacklevel=2)
    values: list[dict[Hashable, Any]] = [{} for _ in layouts]
    for name in finest.computed:
        evaluator = CachingEvaluator(
            result.variables[name].shared if name in result.variables else ()
        )
        for layout, found in zip(layouts, values, strict=True):
            found[name] = _own_values(layout.computed[name].expr, evaluator)
    datasets = [layout.assemble(found) for layout, found in zip(layouts, values, strict=True)]
    # Imported on demand, since it loads GDAL.
    from xpool.formats.zarr.multiscales import describe

    # The levels stay as ``pool`` gives them: NetCDF could not hold the conventions' attributes.
    assert finest.raster is not None
    attrs, _ = describe(datasets, finest.raster, finest.reductions, result.windows)
    children = {str(number): xr.DataTree(level) for number, level in enumerate(datasets)}
    return xr.DataTree(xr.Dataset(attrs=attrs), children)


def _own_values(expr: Expr, evaluator: CachingEvaluator) -> Any:
    """Writing to level 0 must not change the source."""
    values = values_of(expr, evaluator.evaluate)
    return values.copy() if isinstance(expr, Stored) else values
