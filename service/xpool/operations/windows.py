"""From a request's options, in any of their forms, to the windows along each dimension."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import xarray as xr

from xpool.errors import listed
from xpool.labels.dims import (
    PooledDims,
    check_dims,
    find_horizontal,
    find_planes,
    in_cell_order,
    is_never_spatial,
    is_unnamed,
)
from xpool.labels.periods import Periods, find_periods, parse_period
from xpool.labels.timeline import only_time_dim, time_name
from xpool.operations.request import Request
from xpool_kernels import PoolingError, checks
from xpool_kernels.window import Axis, Geometry, is_whole

# A row that is shorter costs the kernels more than moving the pooled dimensions to the end.
_SHORT_ROW = 16


@dataclass(frozen=True)
class Windows:
    """Where the windows lie in a dataset."""

    dims: PooledDims
    planes: Mapping[Hashable, PooledDims]
    """The same for each variable, except in a file that names no dimensions."""
    axes: dict[Hashable, Axis]
    periods: Mapping[Hashable, Periods]
    times: frozenset[Hashable]
    """Those of the dimensions that have dates."""
    horizontal: PooledDims
    """The rows and the columns of the maps, whether they are pooled or not."""
    inseparable: PooledDims
    """Dimensions of which a pooled variable must have all or none: a pooled horizontal pair."""


def find_windows(dataset: xr.Dataset, data: Sequence[Hashable], request: Request) -> Windows:
    given = _asked_dims(dataset, data, request)
    planes = find_planes(dataset, data, given)
    dims = next(iter(planes.values()), tuple(given or ()))
    axes, periods = place_windows(dataset, dims, request)
    times = frozenset(dim for dim in dims if time_name(dataset, dim) is not None)
    if given is None and times and is_whole(request.window):
        raise PoolingError(
            f"window 'all' is for rows and columns, but the last dimensions are {listed(dims)}. "
            f"Name those to pool, as in {dims[-1]}=all."
        )
    flat = dims if given is None else find_horizontal(dataset, data, dims)
    is_map = given is None or not any(dim in times or is_never_spatial(dim) for dim in flat)
    pair = dims if request.has_levels else flat if is_map and {*flat} <= {*dims} else ()
    return Windows(dims, planes, axes, periods, times, flat, pair)


def _asked_dims(
    dataset: xr.Dataset, data: Sequence[Hashable], request: Request
) -> Sequence[Hashable] | None:
    """Names or axis numbers. None stands for the horizontal pair."""
    window, dims = request.window, request.dims
    dims = [dims] if isinstance(dims, str | int) else dims
    if isinstance(window, Mapping):
        check_dims(dataset, window, "window")
        if not window:
            raise PoolingError("window is empty. Name a dimension in it, as in {'time': 24}.")
        return in_cell_order(dataset, data, window) if dims is None else dims
    if dims is None and _is_period(window):
        period = parse_period(str(window))
        return [only_time_dim(dataset, dataset.dims, f"window {period.text!r}")]
    sides = checks.as_sequence(window)
    if dims is not None or not sides or len(sides) == 2:
        return dims
    arrays = [one for name in data if (one := dataset.variables[name]).ndim >= len(sides)]
    ends = {one.dims[-len(sides) :] for one in arrays if not is_unnamed(one)}
    if len(ends) > 1:
        raise PoolingError(
            f"The variables end in different dimensions, so window {window!r} could mean several. "
            f"Name them in it, or in dims, from {listed(dataset.dims)}."
        )
    return range(-len(sides), 0)


def place_windows(
    dataset: xr.Dataset, dims: PooledDims, request: Request
) -> tuple[dict[Hashable, Axis], dict[Hashable, Periods]]:
    options = {one.name: _along(dataset, dims, request, one) for one in fields(Geometry)}
    windows = checks.each("window", options["window"], len(dims), f"along {listed(dims)}")
    closed = checks.choice("closed", request.closed, ("left", "right"))
    periods = {
        dim: find_periods(dataset, dim, parse_period(window), closed)
        for dim, window in zip(dims, windows, strict=True)
        if _is_period(window)
    }
    if closed != "left" and not periods:
        raise PoolingError("closed has no effect without a period, as in time=1D. Leave it out.")
    # Like a whole axis, a period takes no stride, dilation or padding.
    options["window"] = ["all" if _is_period(one) else one for one in windows]
    axes = Geometry(**options).axes([dataset.sizes[d] for d in dims], [repr(str(d)) for d in dims])
    found = dict(zip(dims, axes, strict=True))
    return found | {dim: one.axis for dim, one in periods.items()}, periods


def kernel_dims(sizes: Mapping[Hashable, int], axes: Mapping[Hashable, Axis]) -> PooledDims:
    """The pooled dimensions, and any that get windows of one cell to save a reordered copy."""
    stored, pooled = tuple(sizes), tuple(axes)
    last = stored[-1]
    if last != pooled[-1] and (len(pooled) > 1 or sizes[last] < _SHORT_ROW):
        return pooled
    if not all(axis.tiles for axis in axes.values()):
        return tuple(dict.fromkeys((*pooled, last)))
    is_in_order = pooled == tuple(dim for dim in stored if dim in axes)
    return stored[stored.index(pooled[0]) :] if is_in_order and len(pooled) != 2 else pooled


def _is_period(window: Any) -> bool:
    return isinstance(window, str) and not is_whole(window)


def _along(dataset: xr.Dataset, dims: PooledDims, request: Request, option: Any) -> Any:
    """A map becomes a sequence that follows the dimensions."""
    given = getattr(request, option.name)
    if not isinstance(given, Mapping):
        is_unordered = isinstance(request.window, Mapping) and request.dims is None and dims[1:]
        if is_unordered and checks.as_sequence(given):
            raise PoolingError(
                f"{option.name} is a sequence, but window is a map, which has no order. Name the "
                f"dimensions in {option.name} too."
            )
        return given
    check_dims(dataset, given, option.name)
    if {*given} - {*dims} or (option.name == "window" and len(given) < len(dims)):
        raise PoolingError(
            f"{option.name} names {listed(given)}, but the pooled dimensions are {listed(dims)}. "
            "Give each of them a window, and no other."
        )
    return [given.get(dim, option.default) for dim in dims]
