"""Reading GRIB: each variable's messages, stacked along the axes in which they differ."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime
from math import prod

import numpy as np
import xarray as xr

from xpool.errors import listed
from xpool.formats.grib import attributes
from xpool.formats.grib.axes import Labels, find_axes
from xpool.formats.grib.choosing import choose
from xpool.formats.grib.fields import Field, find_fields
from xpool.formats.grib.grids import GRID_MAPPING, Grid, GridSource, find_grid
from xpool.formats.grib.handles import blaming
from xpool.formats.grib.messages import Address
from xpool.formats.grib.values import DTYPE, Messages, have_same_values
from xpool.formats.variables import check_declared, unindexed
from xpool.graph.derived import on_demand
from xpool.storage.files import File
from xpool_kernels import PoolingError


def read(file: File, group: str | None, variables: Collection[str] = ()) -> xr.Dataset:
    """``group`` is a level type. If ``variables`` names some of the file's, only they are read."""
    chosen = choose(find_fields(file), group, variables)
    grid, (labels, coordinates) = _shared_grid(chosen), find_axes(chosen)
    data, warnings = {}, []
    for name, fields in chosen.items():
        axes = {axis: coordinates[axis] for axis in labels[name] if coordinates[axis].ndim}
        places = _places(fields, labels[name], axes)
        kept = {place: _only(file, grid, name, rivals) for place, rivals in places.items()}
        data[name] = _variable(file, grid, axes, kept)
        if (product := fields[0].product).level_type not in labels[name]:
            data[name].attrs["GRIB_level"] = product.level
        if any(one.start != kept[place].start for place in places for one in places[place]):
            warnings.append(f"{name!r} has several periods that end together. The longest is read.")
    if not grid.coordinates:
        warnings.append(f"A grid of type {grid.kind} is read without coordinates.")
    coordinates |= {name: one.to_base_variable() for name, one in grid.coordinates.items()}
    dataset = unindexed(data | coordinates, coordinates, attributes.of_file(product.header))
    if warnings:
        dataset.encoding["warnings"] = warnings
    return dataset


def _shared_grid(variables: Mapping[str, Sequence[Field]]) -> Grid:
    users: dict[Grid, dict[str, None]] = {}
    for name, fields in variables.items():
        for section, field in {one.product.grid_section: one for one in fields}.items():
            with blaming(field.address.offset):
                grid = find_grid(GridSource(section, field.product.header))
            users.setdefault(next(filter(grid.is_like, users), grid), {})[name] = None
    if len(users) > 1:
        grids = "; ".join(f"{grid} for {listed(names)}" for grid, names in users.items())
        raise PoolingError(
            f"it has several grids: {grids}. Set variables to those of one, or split the file "
            "with grib_copy."
        )
    return next(iter(users))


def _places(
    fields: Sequence[Field], labels: Labels, axes: Mapping[str, xr.Variable]
) -> dict[tuple[int, ...], list[Field]]:
    """The fields at each index along the axes."""
    indices = []
    for axis, coordinate in axes.items():
        index_of = {label: index for index, label in enumerate(coordinate.values.tolist())}
        indices.append([index_of[label] for label in labels[axis]])
    places = defaultdict(list)
    for field, *place in zip(fields, *indices, strict=True):
        places[tuple(place)].append(field)
    return places


def _only(file: File, grid: Grid, name: str, rivals: Sequence[Field]) -> Field:
    """Of the fields at one place. NCEP gives rain both since the start and for the last hours."""
    start = min(one.start for one in rivals)
    first, *repeats = (one for one in rivals if one.start == start)
    for other in repeats:
        if not have_same_values(file, grid.scanning, first.address, other.address):
            raise PoolingError(
                f"its messages at bytes {first.address.offset} and {other.address.offset} both "
                f"hold {name!r} for {datetime.fromtimestamp(first.time, UTC):%Y-%m-%d %H:%M}, step "
                f"{first.step / 3600:g} h, {first.product.level_type} {first.product.level:g}, "
                "with different values. Leave it out with variables, or keep one with grib_copy."
            )
    return first


def _variable(
    file: File, grid: Grid, axes: Mapping[str, xr.Variable], fields: Mapping[tuple[int, ...], Field]
) -> xr.Variable:
    shape = [one.size for one in axes.values()]
    table = (*shape, len(Address._fields))
    check_declared(8 * prod(table), "a table of messages", "Split it with grib_copy.")
    addresses = np.zeros(table, np.int64)
    for place, field in fields.items():
        addresses[place] = field.address
    first = next(iter(fields.values()))
    with blaming(first.address.offset):
        attrs = attributes.of_variable(first.product.header)
    if GRID_MAPPING in grid.coordinates:
        attrs = attrs | {"grid_mapping": GRID_MAPPING}
    reader, plane = Messages(file, grid.scanning, addresses), grid.scanning.shape
    chunks = (*[1] * len(axes), *plane)
    return on_demand(reader, (*axes, *grid.dims), (*shape, *plane), DTYPE, attrs, chunks)
