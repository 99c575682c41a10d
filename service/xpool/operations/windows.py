"""From a request's options, in any of their forms, to the windows along each dimension."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, get_args

import xarray as xr

from xpool.errors import listed
from xpool.labels import grids
from xpool.labels.dims import (
    PooledDims,
    check_dims,
    find_horizontal,
    find_planes,
    in_cell_order,
    is_never_spatial,
    is_unnamed,
)
from xpool.labels.georeferencing import raster_order
from xpool.labels.periods import find_periods, holes_in_windows, parse_period
from xpool.labels.placed import Placed
from xpool.labels.timeline import only_time_dim, time_name
from xpool.operations.crs import common_unit
from xpool.operations.like import raster_of
from xpool.operations.request import Request
from xpool_kernels import PoolingError, checks
from xpool_kernels.errors import concerning
from xpool_kernels.geometry import Geometry, is_whole
from xpool_kernels.spans import Overlap
from xpool_kernels.window import Axis

# A row that is shorter costs the kernels more than moving the pooled dimensions to the end.
_SHORT_ROW = 16
_COUNTING = [one for one in fields(Geometry) if one.name not in ("size", "overlap")]


@dataclass(frozen=True)
class Windows:
    """Where the windows lie in a dataset."""

    dims: PooledDims
    planes: Mapping[Hashable, PooledDims]
    """The same for each variable, except in a file that names no dimensions."""
    axes: dict[Hashable, Axis]
    placed: Mapping[Hashable, Placed]
    times: frozenset[Hashable]
    """Those of the dimensions that have dates."""
    horizontal: PooledDims
    """The rows and the columns of the maps, whether they are pooled or not."""
    inseparable: PooledDims
    """Dimensions of which a pooled variable must have all or none: a pooled horizontal pair."""
    warnings: Sequence[str]


def find_windows(dataset: xr.Dataset, data: Sequence[Hashable], request: Request) -> Windows:
    given = (_with_grid if request.grid else _asked_dims)(dataset, data, request)
    with concerning("window" if request.variables is None else "variables"):
        planes = find_planes(dataset, data, given)
    dims = next(iter(planes.values()), tuple(given or ()))
    axes, placed = place_windows(dataset, dims, request)
    times = frozenset(dim for dim in dims if time_name(dataset, dim) is not None)
    if given is None and times and is_whole(request.window):
        raise PoolingError(
            f"window 'all' is for rows and columns, but the last dimensions are {listed(dims)}. "
            f"Name those to pool, as in {dims[-1]}=all.",
            option="window",
        )
    flat = dims if given is None else find_horizontal(dataset, data, dims)
    is_map = given is None or not any(dim in times or is_never_spatial(dim) for dim in flat)
    pair = (
        dims
        if request.has_levels and len(dims) == 2
        else flat
        if is_map and {*flat} <= {*dims}
        else ()
    )
    warnings = [warning for one in placed.values() for warning in one.warnings]
    for dim in (dim for dim in dims if dim in times and dim not in placed):
        warnings += holes_in_windows(dataset, dim, axes[dim])
    return Windows(dims, planes, axes, placed, times, flat, pair, warnings)


def _with_grid(
    dataset: xr.Dataset, data: Sequence[Hashable], request: Request
) -> Sequence[Hashable] | None:
    """``dims`` are then all the pooled dimensions, or the grid's."""
    others = _other_windows(dataset, request)
    sides = 1 if request.grid == "like" else getattr(request, str(request.grid))
    if isinstance(sides, Mapping):
        check_dims(dataset, sides, str(request.grid))
        if not sides:
            raise PoolingError(
                f"{request.grid} is empty. Name a dimension in it.", option=request.grid
            )
    elif isinstance(sides, str):
        raise PoolingError(
            f"{request.grid} must be a number, without units, not {sides!r}.", option=request.grid
        )
    named = [request.dims] if isinstance(request.dims, str | int) else request.dims
    own = named and [dim for dim in named if dim not in others]
    given = _asked_dims(dataset, data, replace(request, window=sides, dims=own or None))
    if not others:
        return given
    grid = next(iter(find_planes(dataset, data, given).values()))
    if both := [dim for dim in grid if dim in others]:
        raise PoolingError(
            f"window and {request.grid} both cut {listed(both)}. Leave it out of one of them.",
            option="window",
        )
    return (
        named
        if named and others.keys() <= {*named}
        else in_cell_order(dataset, data, [*others, *grid])
    )


def _other_windows(dataset: xr.Dataset, request: Request) -> Mapping[Hashable, Any]:
    """Beside a grid."""
    window = request.window
    if isinstance(window, Mapping):
        check_dims(dataset, window, "window")
        return window
    if _is_period(window):
        return {
            only_time_dim(dataset, dataset.dims, f"window {parse_period(window).text!r}"): window
        }
    if window is not None:
        raise PoolingError(
            f"Beside {request.grid}, window is for other dimensions, and must name them, as in "
            f"time=24. Or leave out window {window!r}.",
            option="window",
        )
    return {}


def _asked_dims(
    dataset: xr.Dataset, data: Sequence[Hashable], request: Request
) -> Sequence[Hashable] | None:
    """Names or axis numbers. None stands for the horizontal pair."""
    window, dims = request.window, request.dims
    dims = [dims] if isinstance(dims, str | int) else dims
    if window is None:
        raise PoolingError("Give a window, or a grid by size, resolution or like.", option="window")
    if isinstance(window, Mapping):
        check_dims(dataset, window, "window")
        if not window:
            raise PoolingError(
                "window is empty. Name a dimension in it, as in time=24.", option="window"
            )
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
            f"Name them in it, or in dims, from {listed(dataset.dims)}.",
            option="window",
        )
    return range(-len(sides), 0)


def place_windows(
    dataset: xr.Dataset, dims: PooledDims, request: Request
) -> tuple[dict[Hashable, Axis], dict[Hashable, Placed]]:
    others = _other_windows(dataset, request) if request.grid else dict.fromkeys(dims)
    with concerning(request.grid):
        cells = _place_grid(dataset, [dim for dim in dims if dim not in others], request)
    if request.grid:
        request = replace(request, window={dim: others.get(dim, "all") for dim in dims})
    options = {one.name: _along(dataset, dims, request, one) for one in _COUNTING}
    windows = checks.each("window", options["window"], len(dims), f"along {listed(dims)}")
    closed = checks.choice("closed", request.closed, ("left", "right"))
    periods = {
        dim: find_periods(dataset, dim, parse_period(window), closed)
        for dim, window in zip(dims, windows, strict=True)
        if _is_period(window)
    }
    if closed != "left" and not periods:
        raise PoolingError(
            "closed has no effect without a period, as in time=1D. Leave it out.", option="closed"
        )
    # Like a whole axis, a period or a grid takes no stride, dilation or padding.
    options["window"] = ["all" if _is_period(one) else one for one in windows]
    axes = Geometry(**options).axes([dataset.sizes[d] for d in dims], [repr(str(d)) for d in dims])
    found = dict(zip(dims, axes, strict=True))
    return found | {dim: one.axis for dim, one in (cells | periods).items()}, cells | periods


def _place_grid(
    dataset: xr.Dataset, dims: Sequence[Hashable], request: Request
) -> dict[Hashable, Placed]:
    option, bbox = request.grid, request.bbox
    overlap = checks.choice("overlap", request.overlap, get_args(Overlap))
    align = checks.choice("align", request.align, ("edge", "center", "source"))
    if align != "edge" and option != "resolution":
        raise PoolingError("align has no effect without resolution. Leave it out.", option="align")
    if option is None:
        if overlap != "fraction":
            raise PoolingError(
                "overlap has no effect without size, resolution or like. Leave it out.",
                option="overlap",
            )
        return {}
    if option == "like":
        if len(dims) != 2:
            raise PoolingError(f"like places rows and columns, but the dims are {listed(dims)}.")
        return _place_like(dataset, dims, request.like, overlap, bbox)
    given = getattr(request, option)
    if isinstance(given, Mapping) and {*given} != {*dims}:
        raise PoolingError(f"{option} names {listed(given)}, but dims leave it {listed(dims)}.")
    values = [given[dim] for dim in dims] if isinstance(given, Mapping) else given
    each = dict(
        zip(dims, checks.each(option, values, len(dims), f"along {listed(dims)}"), strict=True)
    )
    if option == "size":
        return {dim: grids.of_size(dataset, dim, size, overlap) for dim, size in each.items()}
    return grids.of_resolution(dataset, each, align, overlap, bbox)


def _place_like(
    dataset: xr.Dataset, dims: Sequence[Hashable], like: Any, overlap: str, bbox: Any
) -> dict[Hashable, Placed]:
    on_map = next(one for one in dataset.variables.values() if {*dims} <= {*one.dims})
    ours, theirs = raster_order(dataset, dims, on_map), raster_of(like)
    # A grid without 1-D coordinates is refused for that, whatever its CRS.
    for dim, other in zip(ours, theirs, strict=True):
        grids.edges_along(dataset, dim, "like", "the source")
        grids.edges_along(like, other, "like", "like")
    unit = common_unit(dataset, ours, like, theirs)
    return {
        dim: grids.of_other(dataset, dim, like, other, unit, overlap, bbox)
        for dim, other in zip(ours, theirs, strict=True)
    }


def kernel_dims(sizes: Mapping[Hashable, int], axes: Mapping[Hashable, Axis]) -> PooledDims:
    """The pooled dimensions, and any that get windows of one cell to save a reordered copy."""
    stored, pooled = tuple(sizes), tuple(axes)
    last = stored[-1]
    if last != pooled[-1] and (len(pooled) > 1 or sizes[last] < _SHORT_ROW):
        return pooled
    if any(axis.stride < axis.span or axis.before or axis.after for axis in axes.values()):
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
                f"dimensions in {option.name} too.",
                option=option.name,
            )
        return given
    check_dims(dataset, given, option.name)
    if {*given} - {*dims} or (option.name == "window" and len(given) < len(dims)):
        raise PoolingError(
            f"{option.name} names {listed(given)}, but the pooled dimensions are {listed(dims)}. "
            "Give each of them a window, and no other.",
            option=option.name,
        )
    return [given.get(dim, option.default) for dim in dims]
