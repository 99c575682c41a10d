"""Windows that a coordinate places, and that bring the result's labels with them."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

import xarray as xr

from xpool.labels.georeferencing import Pixels
from xpool.labels.roles import find_bounds
from xpool_kernels.dtypes import Array
from xpool_kernels.window import Axis


@dataclass(frozen=True)
class Placed:
    """The periods, or the cells of a grid, along one dimension."""

    axis: Axis
    labels: Mapping[Hashable, xr.Variable]
    """The result's coordinate, and any bounds."""
    warnings: Sequence[str] = ()
    pixels: Pixels | None = None
    """None unless they are evenly spaced among the source's cells."""


def with_bounds(
    dataset: xr.Dataset, name: Hashable, coordinate: xr.Variable, ends: Array
) -> dict[Hashable, xr.Variable]:
    """A new coordinate and its bounds, under the names that the source has for them."""
    bounds = find_bounds(dataset).get(name, f"{name}_bnds")
    known = dataset.variables[bounds].dims if bounds in dataset.variables else ()
    choices = (*(dim for dim in known if dim not in coordinate.dims), "bnds", f"{name}_ends")
    vertex = next(dim for dim in choices if dataset.sizes.get(dim, 2) == 2)
    coordinate.attrs["bounds"] = bounds
    return {name: coordinate, bounds: xr.Variable((*coordinate.dims, vertex), ends)}
