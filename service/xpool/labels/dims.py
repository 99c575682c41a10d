"""Finding the pooled dimensions, and the raster's y and x."""

import re
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from itertools import product, starmap
from typing import NamedTuple, TypeAlias

import xarray as xr

from xpool.errors import listed
from xpool.graph import derived
from xpool.labels.roles import angle, angle_by_attributes, text
from xpool_kernels import PoolingError

PooledDims: TypeAlias = tuple[Hashable, ...]
"""The dimensions that windows move along, in the order in which options give their values."""

_NAMES = {
    "Y": r"n?yc?|y_?dim|[nr]?lats?|latitudes?|south_north|northing|n?rows?|n?j|height|h",
    "X": r"n?xc?|x_?dim|[nr]?lon[sg]?|longitudes?|west_east|easting|n?col(umn)?s?|n?i|width|w",
}
# As staggered and coarser grids are called: eta_u, yq, lat_2, y_20m, grid_yt, slat, j_g.
_OTHER_NAMES = {
    "Y": r"(\w+_)?(eta|s?lat(itude)?[uv\d]?|n?[yj][cfghqtuv]?\d*|south_north)(_\w+)?",
    "X": r"(\w+_)?(xi|s?lon(gitude)?[uv\d]?|n?[xi][cfghqtuv]?\d*|west_east)(_\w+)?",
}
_AXES = {
    "latitude": "Y",
    "longitude": "X",
    "projection_y_coordinate": "Y",
    "projection_x_coordinate": "X",
}
_NEVER_SPATIAL = re.compile(
    r"n?_?(bands?|channels?|wavelengths?(_\w+)?|times?|(number_of_\w*)bands)"
)
_MOST_CHANNELS, _SMALLEST_IMAGE = 4, 16


class RasterDims(NamedTuple):
    """The dimensions that a map, an image or a geotransform has for its rows and its columns."""

    y: Hashable
    x: Hashable


def find_planes(
    dataset: xr.Dataset, data: Sequence[Hashable], given: Sequence[Hashable] | None
) -> dict[Hashable, PooledDims]:
    """For each of these variables that has enough dimensions, those to pool it along.

    They are the same for all, unless the file names no dimensions. The largest comes first.
    """
    if given is not None and not _are_numbers(dataset, given):
        return dict.fromkeys(data, tuple(given))
    count = 2 if given is None else len(given)
    if not (arrays := _arrays(dataset, data, count)):
        raise PoolingError(
            f"There is nothing to pool: no variable holds numbers along {count} dimensions. "
            f"The variables are {listed(data)}. For fewer, name them in window, as in time=2."
        )
    are_unnamed = all(map(is_unnamed, arrays.values()))
    shared = None if given else _labelled_plane(dataset, [*arrays.values()], not are_unnamed)
    if not are_unnamed:
        return dict.fromkeys(arrays, shared or _by_number(*next(iter(arrays.items())), given))
    return {
        name: shared if shared and {*shared} & {*one.dims} else _by_number(name, one, given)
        for name, one in arrays.items()
    }


def find_horizontal(dataset: xr.Dataset, data: Sequence[Hashable], dims: PooledDims) -> PooledDims:
    """The rows and the columns of the maps that are pooled along ``dims``; () if there are none."""
    arrays = [one for one in _arrays(dataset, data, 2).values() if {*dims} & {*one.dims}]
    arrays = [one for one in arrays if {*dims} <= {*one.dims}] or arrays
    if not arrays:
        return ()
    plane = _labelled_plane(dataset, arrays, not all(map(is_unnamed, arrays)))
    if plane and {*plane} != {*dims}:
        return plane
    if len(pooled := [dim for dim in dims if not is_never_spatial(dim)]) >= 2 or len(dims) == 2:
        return tuple(pooled[-2:]) if pooled[1:] else dims
    spatial = [dim for dim in arrays[0].dims if not is_never_spatial(dim)]
    return tuple(spatial if spatial[1:] else arrays[0].dims)[-2:]


def in_cell_order(
    dataset: xr.Dataset, data: Sequence[Hashable], dims: Collection[Hashable]
) -> PooledDims:
    """The others as they are stored, then rows, then columns."""
    arrays = _arrays(dataset, data, 1).values()
    stored = [dim for one in sorted(arrays, key=lambda one: -one.ndim) for dim in one.dims]
    ordered = tuple(dim for dim in dict.fromkeys((*stored, *dims)) if dim in dims)
    maps = [one for one in arrays if one.ndim >= 2]
    plane = _labelled_plane(dataset, maps, not all(map(is_unnamed, maps))) or ()
    return (*(dim for dim in ordered if dim not in plane), *(dim for dim in plane if dim in dims))


def check_dims(dataset: xr.Dataset, dims: Iterable[Hashable], option: str) -> None:
    if unknown := [dim for dim in dims if dim not in dataset.dims]:
        raise PoolingError(
            f"{option} names {listed(unknown)}, but the dimensions are {listed(dataset.dims)}.",
            option=option,
        )


def is_never_spatial(dim: Hashable) -> bool:
    return _NEVER_SPATIAL.fullmatch(str(dim).lower()) is not None


def _arrays(
    dataset: xr.Dataset, data: Sequence[Hashable], ndim: int
) -> dict[Hashable, xr.Variable]:
    """Those that may hold numbers along so many dimensions, the largest first."""
    arrays = {name: one for name in data if (one := dataset.variables[name]).ndim >= ndim}
    arrays = {name: one for name, one in arrays.items() if one.dtype.kind in "biufcmMO"}
    return dict(sorted(arrays.items(), key=lambda item: (item[1].dtype == object, -item[1].size)))


def is_unnamed(variable: xr.Variable) -> bool:
    """Whether a reader or xarray made up the names of its dimensions."""
    made_up = all(re.search(r"(^|_)dim_\d+$", str(dim)) for dim in variable.dims)
    return made_up or "unnamed_dims" in variable.encoding


def with_own_dims(dataset: xr.Dataset) -> xr.Dataset:
    """Unnamed axes of one length share a name, though one array's rows are another's channels."""
    arrays = {name: one for name, one in dataset.variables.items() if one.ndim >= 2}
    if not all(map(is_unnamed, arrays.values())) or any(starmap(angle, dataset.variables.items())):
        return dataset
    places: dict[Hashable, int] = {}
    renamed = {}
    for name, one in sorted(arrays.items(), key=lambda item: -item[1].size):
        dims = [
            dim if places.setdefault(dim, place) == place else f"{name}_{dim}"
            for place, dim in enumerate(one.dims, start=-one.ndim)
        ]
        if tuple(dims) != one.dims:
            renamed[name] = with_dims(one, dims)
    return dataset.assign(renamed) if renamed else dataset


def with_dims(variable: xr.Variable, dims: Sequence[Hashable]) -> xr.Variable:
    return derived.renamed(variable, dict(zip(variable.dims, dims, strict=True)))


def axis_of(dataset: xr.Dataset, dim: Hashable) -> str | None:
    """Y or X, if the dimension's attributes, its name, or the angles along it say so."""
    by_name = (axis for axis, names in _NAMES.items() if re.fullmatch(names, str(dim).lower()))
    return _axis_by_attributes(dataset, dim) or next(by_name, None) or _axis_by_angles(dataset, dim)


def is_on_another_grid(dataset: xr.Dataset, variable: xr.Variable, plane: PooledDims) -> bool:
    """Whether a variable without these dimensions is a map all the same, as a staggered wind."""
    if variable.ndim < 2:
        return False
    axes = {axis_of(dataset, dim) for dim in variable.dims} | {
        axis
        for (axis, names), dim in product(_OTHER_NAMES.items(), variable.dims)
        if re.fullmatch(names, str(dim).lower())
    }
    sizes = [dataset.sizes[dim] for dim in plane]
    is_staggered = all(
        size >= _SMALLEST_IMAGE and abs(size - own) <= 1
        for size, own in zip(sizes, variable.shape[-2:], strict=True)
    )
    return is_staggered or {"Y", "X"} <= axes or _under_angles(dataset, variable) is not None


def _labelled_plane(
    dataset: xr.Dataset, arrays: Sequence[xr.Variable], trusts_names: bool
) -> PooledDims | None:
    def having(pair: PooledDims) -> int:
        return sum(len({*pair} & {*one.dims}) == 2 for one in arrays)

    finders: list[Callable[[xr.Dataset, Hashable], str | None]]
    finders = [_axis_by_attributes, axis_of if trusts_names else _axis_by_angles]
    for finder in finders:
        rows, columns = ([d for d in dataset.dims if finder(dataset, d) == axis] for axis in "YX")
        # Staggered grids have several pairs, and so has (height, y, x).
        pairs: list[PooledDims] = [pair for pair in product(rows, columns) if having(pair)]
        if pairs:
            return max(reversed(pairs), key=lambda pair: (having(pair), _go_together(*pair)))
    layouts = {one.dims: one for one in arrays}.values()
    pairs = [pair for one in layouts if (pair := _under_angles(dataset, one))]
    return max(pairs, key=having, default=None)


def _under_angles(dataset: xr.Dataset, array: xr.Variable) -> PooledDims | None:
    """The dimensions of a 2-D latitude or longitude, which may also have times of its own."""
    for name, variable in dataset.variables.items():
        is_inside = variable.ndim >= 2 and {*variable.dims} <= {*array.dims}
        if is_inside and angle(name, variable):
            located = [dim for dim in array.dims if dim in variable.dims]
            return located[-2], located[-1]
    return None


def _by_number(name: Hashable, array: xr.Variable, given: Sequence[Hashable] | None) -> PooledDims:
    if given is None and not is_unnamed(array):
        spatial = [dim for dim in array.dims if not is_never_spatial(dim)]
        if len(spatial) >= 2 and spatial[-1] != array.dims[-1]:
            return spatial[-2], spatial[-1]
    *leading, last = array.shape[-3:]
    is_image = len(leading) == 2 and min(leading) >= _SMALLEST_IMAGE
    if given is None and is_image and last <= _MOST_CHANNELS:
        first = array.ndim - 3
        raise PoolingError(
            f"{str(name)!r} has shape {array.shape}, and no label says if its last axis holds "
            f"channels. If so, set dims to {first},{first + 1}; "
            f"if not, to {first + 1},{first + 2}.",
            option="dims",
        )
    axes = [int(str(axis)) for axis in given or (-2, -1)]
    inside = {axis % array.ndim for axis in axes if -array.ndim <= axis < array.ndim}
    if len(inside) < len(axes):
        raise PoolingError(
            f"{str(name)!r} has no {len(axes)} axes {', '.join(map(str, axes))}. Choose dims among "
            f"0 to {array.ndim - 1}, or leave it out with variables.",
            option="dims",
        )
    return tuple(array.dims[axis] for axis in axes)


def _go_together(rows: Hashable, columns: Hashable) -> bool:
    """A height is an image's rows beside a width, and elsewhere more likely an altitude."""
    return (str(rows).lower() in ("height", "h")) == (str(columns).lower() in ("width", "w"))


def _axis_by_attributes(dataset: xr.Dataset, dim: Hashable) -> str | None:
    along = [one for one in dataset.variables.values() if one.dims == (dim,)]
    for variable in [dataset.variables[dim]] if dim in dataset.variables else along:
        meaning = angle_by_attributes(variable) or text(variable.attrs, "standard_name")
        if axis := text(variable.attrs, "axis").upper() or _AXES.get(meaning):
            return axis
    stated = dataset.attrs.get("spatial:dimensions")
    return (
        dict(zip(stated[::-1], "XY", strict=False)).get(dim) if isinstance(stated, list) else None
    )


def _axis_by_angles(dataset: xr.Dataset, dim: Hashable) -> str | None:
    """A track has both angles along one dimension, which is then neither axis."""
    kinds = {angle(name, one) for name, one in dataset.variables.items() if one.dims == (dim,)}
    axes = {_AXES[kind] for kind in kinds if kind}
    return axes.pop() if len(axes) == 1 else None


def _are_numbers(dataset: xr.Dataset, dims: Sequence[Hashable]) -> bool:
    """False if they are the dataset's own names. Anything else is refused."""
    if not isinstance(dims, Sequence) or not dims or len({*dims}) < len(dims):
        raise PoolingError(
            f"dims must name one or more dimensions, each once, not {dims!r}.", option="dims"
        )
    unknown = [dim for dim in dims if dim not in dataset.dims]
    if unknown and not all(re.fullmatch(r"-?[0-9]+", str(dim)) for dim in dims):
        raise PoolingError(
            f"There is no dimension {unknown[0]!r}. Choose dims among {listed(dataset.dims)}, "
            "or give axis numbers.",
            option="dims",
        )
    return bool(unknown)
