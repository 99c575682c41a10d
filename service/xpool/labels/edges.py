"""Where the cells along a 1-D coordinate begin and end."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import xarray as xr

from xpool.graph.evaluator import evaluate
from xpool.labels.centres import short_way
from xpool.labels.decoding import as_floats
from xpool.labels.dims import axis_of
from xpool.labels.georeferencing import stated_transform
from xpool.labels.roles import Angle, angle, find_bounds, text
from xpool_kernels import PoolingError
from xpool_kernels.dtypes import FLOAT64, Array

# Coordinates in float64 are often sums of many steps, and so are off by more than their last bit.
_LEAST_ROUNDING = 1e-12


class Spacing(NamedTuple):
    """Of cells that are evenly spaced."""

    edge: float
    """The first cell's outer one."""
    step: float


@dataclass(frozen=True)
class Edges:
    """Cells that follow one another in one direction, in the coordinate's units."""

    name: Hashable
    centres: Array
    edges: Array
    """One more than the centres. Longitudes have no jump, and latitudes stop at the poles."""
    rounding: float
    angle: Angle | None
    spacing: Spacing | None

    @property
    def sign(self) -> int:
        return 1 if self.edges[-1] > self.edges[0] else -1

    @property
    def is_circle(self) -> bool:
        return self.angle == "longitude" and np.ptp(self.edges) >= 360 - 2 * self.rounding


def coordinate_along(dataset: xr.Dataset, dim: Hashable) -> Hashable | None:
    """The dimension's own coordinate, or else the one latitude or longitude along it."""
    along = {n: one for n, one in dataset.variables.items() if one.dims == (dim,)}
    angles = [name for name, one in along.items() if angle(name, one)]
    name = angles[0] if len(angles) == 1 and dim not in angles else dim
    is_usable = name in along and along[name].dtype.kind in "iuf"
    return name if is_usable and " since " not in text(along[name].attrs, "units") else None


def find_edges(dataset: xr.Dataset, name: Hashable, whose: str) -> Edges:
    """From bounds, else the transform, else midway between the centres."""
    variable = dataset.variables[name]
    stored, kind = _values(name, variable), angle(name, variable)
    centres = stored.astype(FLOAT64)
    centres = np.unwrap(centres, period=360) if kind == "longitude" else centres
    steps = np.diff(centres)
    if not (np.isfinite(centres).all() and ((steps > 0).all() or (steps < 0).all())):
        raise PoolingError(
            f"{str(name)!r} of {whose} neither rises nor falls throughout, so its cells have no "
            "edges. Sort it, and drop any repeated or missing values."
        )
    eps = float(np.finfo(stored.dtype).eps) if stored.dtype.kind == "f" else 0
    rounding = 2 * max(eps, _LEAST_ROUNDING) * float(abs(stored).max())
    rounding = min(rounding, abs(steps).min(initial=np.inf) / 50)

    edges, spacing = _from_bounds(dataset, name, centres, rounding), None
    places = np.arange(len(centres) + 1)
    for even in _spacings(dataset, variable, centres, edges):
        if (
            even.step
            and abs(even.edge + even.step * (places[1:] - 0.5) - centres).max() <= rounding
        ):
            spacing = even
            break
    if edges is None and spacing:
        edges = spacing.edge + spacing.step * places
    elif edges is None and steps.size:
        edges = np.r_[
            centres[0] - steps[0] / 2, centres[:-1] + steps / 2, centres[-1] + steps[-1] / 2
        ]
    elif edges is None:
        raise PoolingError(
            f"{str(name)!r} of {whose} has one cell and no bounds, so its width is unknown. "
            "Give it bounds."
        )
    edges = edges.clip(-90, 90) if kind == "latitude" and abs(centres).max() <= 90 else edges
    return Edges(name, centres, edges, rounding, kind, spacing)


def _spacings(
    dataset: xr.Dataset, variable: xr.Variable, centres: Array, edges: Array | None
) -> list[Spacing]:
    """Those that it may have, the most exact first."""
    found = []
    if (terms := stated_transform(dataset)) and not (terms[1] or terms[3]):
        is_x = axis_of(dataset, variable.dims[0]) != "Y"
        found.append(Spacing(terms[2], terms[0]) if is_x else Spacing(terms[5], terms[4]))
    if len(centres) > 1:
        step = float(centres[-1] - centres[0]) / (len(centres) - 1)
        found.append(Spacing(float(centres[0]) - step / 2, step))
    elif edges is not None:
        found.append(Spacing(float(edges[0]), float(edges[1] - edges[0])))
    return found


def _from_bounds(
    dataset: xr.Dataset, name: Hashable, centres: Array, rounding: float
) -> Array | None:
    """None if it has none, or if they leave gaps or overlap."""
    variable, bounds = dataset.variables[name], find_bounds(dataset).get(name)
    if bounds is None or dataset.variables[bounds].size != 2 * len(centres):
        return None
    offsets = _values(bounds, dataset.variables[bounds].transpose(*variable.dims, ...))
    offsets = offsets.astype(FLOAT64) - centres[:, None]
    if angle(name, variable) == "longitude" and len(centres) > 1:
        offsets = short_way(offsets)
    ends = np.sort(offsets)[:, :: -1 if centres[-1] < centres[0] else 1] + centres[:, None]
    slack = max(2 * rounding, 1e-3 * abs(np.diff(ends)).min())
    meet = (abs(ends[1:, 0] - ends[:-1, 1]) <= slack).all() and (np.diff(ends) != 0).all()
    return np.r_[ends[:, 0], ends[-1, 1]] if meet and np.isfinite(ends).all() else None


def _values(name: Hashable, variable: xr.Variable) -> Array:
    expr = as_floats(name, variable)
    return evaluate(expr, expr.whole)
