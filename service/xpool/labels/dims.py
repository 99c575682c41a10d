"""Finding the two pooled dimensions."""

import re
from collections.abc import Callable, Hashable, Sequence
from itertools import product

import xarray as xr

from xpool.errors import listed
from xpool.labels.roles import angle, angle_by_attributes, text
from xpool_kernels import PoolingError

_NAMES = {
    "Y": r"n?yc?|y_?dim|[nr]?lats?|latitudes?|south_north|northing|n?rows?|n?j|height|h",
    "X": r"n?xc?|x_?dim|[nr]?lon[sg]?|longitudes?|west_east|easting|n?col(umn)?s?|n?i|width|w",
}
_AXES = {
    "latitude": "Y",
    "longitude": "X",
    "projection_y_coordinate": "Y",
    "projection_x_coordinate": "X",
}


def find_dims(
    dataset: xr.Dataset, data: Sequence[Hashable], given: Sequence[Hashable] | None
) -> tuple[Hashable, Hashable]:
    """The (rows, columns) dimensions of the variables named in ``data``."""
    if given is not None:
        return _checked(dataset, given)
    variables = [dataset.variables[name] for name in data]
    planes = [one for one in variables if one.ndim >= 2 and one.dtype.kind in "biufc"]
    if not planes:
        raise PoolingError(
            "There is nothing to pool: no variable holds numbers along two dimensions. "
            f"The variables are {listed(data)}."
        )

    def having(pair: tuple[Hashable, Hashable]) -> int:
        return sum(set(pair) <= set(one.dims) for one in planes)

    finders: list[Callable[[xr.Dataset, Hashable], str | None]] = [_axis_by_attributes, axis_of]
    for finder in finders:
        rows, columns = ([d for d in dataset.dims if finder(dataset, d) == axis] for axis in "YX")
        # Staggered grids have several pairs, and so has (height, y, x).
        pairs = [pair for pair in product(rows, columns) if having(pair)]
        if pairs:
            return max(reversed(pairs), key=lambda pair: (having(pair), _go_together(*pair)))
    largest = max(planes, key=lambda one: one.size)
    for name, variable in dataset.variables.items():
        located = [dim for dim in largest.dims if dim in variable.dims]
        if angle(name, variable) and variable.ndim == len(located) == 2:
            return located[0], located[1]
    return largest.dims[-2], largest.dims[-1]


def axis_of(dataset: xr.Dataset, dim: Hashable) -> str | None:
    """Y or X, if the dimension's attributes or its name say so."""
    by_name = (axis for axis, names in _NAMES.items() if re.fullmatch(names, str(dim).lower()))
    return _axis_by_attributes(dataset, dim) or next(by_name, None)


def _go_together(rows: Hashable, columns: Hashable) -> bool:
    """A height is an image's rows beside a width, and elsewhere more likely an altitude."""
    return (str(rows).lower() in ("height", "h")) == (str(columns).lower() in ("width", "w"))


def _axis_by_attributes(dataset: xr.Dataset, dim: Hashable) -> str | None:
    along = [one for one in dataset.variables.values() if one.dims == (dim,)]
    for variable in [dataset.variables[dim]] if dim in dataset.variables else along:
        meaning = angle_by_attributes(variable) or text(variable.attrs, "standard_name")
        if axis := text(variable.attrs, "axis").upper() or _AXES.get(meaning):
            return axis
    return None


def _checked(dataset: xr.Dataset, dims: Sequence[Hashable]) -> tuple[Hashable, Hashable]:
    if isinstance(dims, str) or not isinstance(dims, Sequence) or len({*dims}) != 2 or dims[2:]:
        raise PoolingError(f"dims must name two dimensions, as (rows, columns), not {dims!r}.")
    for dim in dims:
        if dim not in dataset.dims:
            raise PoolingError(
                f"There is no dimension {dim!r}. Choose dims among {listed(dataset.dims)}."
            )
    return dims[0], dims[1]
