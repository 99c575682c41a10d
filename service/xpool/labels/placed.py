"""Windows that a coordinate places, and that bring the result's labels with them."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

import xarray as xr

from xpool.labels.edges import Spacing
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
    spacing: Spacing | None = None
    """That of ``like``, in its own units."""


def with_bounds(
    dataset: xr.Dataset,
    name: Hashable,
    coordinate: xr.Variable,
    ends: Array,
    names: tuple[Hashable, Hashable] | None = None,
) -> dict[Hashable, xr.Variable]:
    """A new coordinate and its bounds.

    The bounds and their vertices take the ``names``, else the source's, where those are free.
    """
    own = find_bounds(dataset).get(name)
    known = [] if own is None else [d for d in dataset[own].dims if d not in coordinate.dims]
    bounds, vertex = names or (own or f"{name}_bnds", next(iter(known), "bnds"))
    while bounds != own and bounds in {*dataset.variables, *dataset.dims}:
        bounds = f"{bounds}_"
    for choice in (vertex, *known, "bnds", f"{name}_ends"):
        if dataset.sizes.get(vertex := choice, 0 if choice in dataset.variables else 2) == 2:
            break
    coordinate.attrs["bounds"] = bounds
    return {name: coordinate, bounds: xr.Variable((*coordinate.dims, vertex), ends)}
