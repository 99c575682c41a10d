"""The coordinates, bounds and copied variables of a result."""

from collections.abc import Hashable
from dataclasses import replace
from math import prod
from typing import NamedTuple

import xarray as xr

from xpool.errors import about, listed
from xpool.graph.evaluator import evaluate
from xpool.graph.expr import Expr
from xpool.labels import attributes
from xpool.labels.bounds import bounds
from xpool.labels.centres import Axes, at_centres
from xpool.labels.decoding import as_floats
from xpool.labels.georeferencing import growth, is_cell_size
from xpool.labels.kinds import MEASURES
from xpool.labels.positions import placed
from xpool.labels.references import references
from xpool.labels.roles import angle, find_bounds, is_position
from xpool.labels.sizes import cell_sizes
from xpool.operations.choosing import suited
from xpool.operations.layout import Computed
from xpool.operations.request import Request
from xpool.operations.selection import Selection, only
from xpool.operations.variables import pooled_variable
from xpool.operations.weights import Weights
from xpool_kernels.reductions import find_reduction


class Labels(NamedTuple):
    """All of a result but its pooled variables."""

    ready: xr.Dataset
    computed: dict[Hashable, Computed]
    warnings: list[str]


def relabelled(
    dataset: xr.Dataset, selection: Selection, request: Request, weights: dict[Hashable, Weights]
) -> Labels:
    computed: dict[Hashable, Computed] = {}
    warnings = []
    given = {name: one for along in selection.placed.values() for name, one in along.labels.items()}
    replaced = {*given, *(bounds for name, bounds in find_bounds(dataset).items() if name in given)}
    others = [name for name in (*selection.copied, *selection.labels) if name not in replaced]
    if sizes := _unknown_sizes(dataset, others, selection):
        warnings.append(f"Left out {listed(sizes)} (cell sizes, on a grid that is not even).")
        others = [name for name in others if name not in sizes]
    moving = [
        name
        for name in others
        if selection.axes.keys() & dataset[name].dims or _growth(dataset, name, selection)
    ]
    ready = only(dataset, [name for name in others if name not in moving])
    for name, variable in given.items():
        (ready.coords if name in dataset.coords else ready)[name] = variable
    for name in moving:
        with about(name):
            label = _label(dataset, name, selection, request, weights)
        if label is None:
            warnings.append(f"Left out {str(name)!r} (bounds of cells that are not four-sided).")
        elif name in dataset.indexes:
            values = evaluate(label.expr, label.expr.whole)
            ready.coords[name] = (label.expr.dims, values, label.attrs, label.encoding)
        else:
            computed[name] = label
    return Labels(ready, computed, warnings)


def _unknown_sizes(
    dataset: xr.Dataset, names: list[Hashable], selection: Selection
) -> list[Hashable]:
    if not selection.moves_raster or selection.raster_axes:
        return []
    return [name for name in names if is_cell_size(name) and name not in dataset.indexes]


def _growth(dataset: xr.Dataset, name: Hashable, selection: Selection) -> float | None:
    """For a cell's size, or an area that does not vary along both dimensions."""
    variable, raster = dataset.variables[name], selection.raster_axes
    if raster is None or variable.dtype.kind not in "iuf" or name in dataset.indexes:
        return None
    if selection.kinds.get(name) is MEASURES and not {*selection.horizontal} <= {*variable.dims}:
        sides = zip(selection.raster or (), raster, strict=True)
        return prod(
            abs(p.step) if d in selection.placed else selection.horizontal[d].window
            for d, p in sides
        )
    return growth(name, raster)


def _label(
    dataset: xr.Dataset,
    name: Hashable,
    selection: Selection,
    request: Request,
    weights: dict[Hashable, Weights],
) -> Computed | None:
    variable = dataset.variables[name]
    owners = {bounds_name: owner for owner, bounds_name in find_bounds(dataset).items()}
    flat = selection.horizontal
    expr: Expr | None
    if name in owners:
        expr = _bounds(dataset, name, owners, selection)
    elif times := _growth(dataset, name, selection):
        expr = _beyond(flat, cell_sizes(as_floats(name, variable), flat, times), selection)
    elif flat and flat.keys() <= {*variable.dims} and not is_position(name, variable):
        return _field(dataset, name, selection, request, weights)
    else:
        expr = placed(dataset, name, selection.axes, flat)
    attrs = attributes.still_true(variable.attrs)
    return Computed(expr, attrs, references(variable)) if expr else None


def _field(
    dataset: xr.Dataset,
    name: Hashable,
    selection: Selection,
    request: Request,
    weights: dict[Hashable, Weights],
) -> Computed:
    """A coordinate such as orography is pooled like data, and with the data's weights."""
    kind, dims = selection.kinds.get(name), {*dataset.variables[name].dims}
    takes_weights = find_reduction(suited(kind)).takes_weights and kind is not MEASURES
    is_weights = isinstance(request.weights, str) and request.weights == name
    fitting = (one for one in weights.values() if one.dims <= dims)
    shared = next(fitting, None) if takes_weights and not is_weights else None
    return pooled_variable(
        dataset, name, suited(kind), selection, replace(request.for_the_grid(), dtype=None), shared
    )


def _bounds(
    dataset: xr.Dataset, name: Hashable, owners: dict[Hashable, Hashable], selection: Selection
) -> Expr | None:
    variables = dataset.variables

    def read(one: Hashable) -> tuple[Expr, bool]:
        circular = angle(owners[one], variables[owners[one]]) == "longitude"
        return as_floats(one, variables[one]), circular

    (vertex,) = set(variables[name].dims) - set(variables[owners[name]].dims)
    siblings = [read(one) for one in owners if variables[one].dims == variables[name].dims]
    is_curved = dataset.sizes[vertex] == 4 and selection.horizontal.keys() <= {
        *variables[name].dims
    }
    axes = selection.horizontal if is_curved else selection.axes
    expr = bounds(read(name), siblings, vertex, axes)
    return expr and _beyond(axes, expr, selection)


def _beyond(done: Axes, label: Expr, selection: Selection) -> Expr:
    """Along the other pooled dimensions, a label of a map is that at each window's centre."""
    return at_centres(label, {dim: one for dim, one in selection.axes.items() if dim not in done})
