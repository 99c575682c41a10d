"""The layout of a pooled dataset."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial

import xarray as xr

from xpool.errors import about, listed
from xpool.graph.expr import shared, stored
from xpool.labels import attributes
from xpool.labels.georeferencing import moved, unplaced
from xpool.labels.references import named_by
from xpool.labels.roles import find_grid_mappings
from xpool.operations.layout import Computed, ResultLayout
from xpool.operations.like import with_mapping_of_like, with_names_of_like
from xpool.operations.masks import find_masks
from xpool.operations.relabelling import relabelled
from xpool.operations.request import Request
from xpool.operations.selection import Selection, select
from xpool.operations.storing import rounding_warnings
from xpool.operations.variables import pooled_variable
from xpool.operations.weights import find_weights
from xpool_kernels import PoolingError


def forward(dataset: xr.Dataset, request: Request) -> ResultLayout:
    if request.like is not None:
        dataset, request = with_names_of_like(dataset, request)
    selection = select(dataset, request)
    dataset = _georeferenced(with_listed(dataset, selection), selection)
    if request.like is not None and selection.raster:
        sides = [selection.placed[dim] for dim in selection.raster]
        dataset = with_mapping_of_like(dataset, request.like, sides, selection.reductions)
        names = dict.fromkeys([*selection.labels, *find_grid_mappings(dataset)])
        selection = replace(selection, labels=list(names))
    weights, warnings = find_weights(dataset, selection, request), list(selection.warnings)
    masks = find_masks(dataset, selection, request.mask)
    computed: dict[Hashable, Computed] = {}
    for name, reduction in selection.reductions.items():
        with about(name):
            computed[name] = pooled_variable(
                dataset, name, reduction, selection, request, weights.get(name), masks.get(name)
            )

    warnings += rounding_warnings(dataset, computed)

    ready, labels, left_out = relabelled(dataset, selection, request, weights)
    ready = _with_classes(ready, dataset, computed, request)
    ready.attrs = attributes.with_history(
        attributes.still_true(ready.attrs), request.describe("pool")
    )
    computed, warnings = computed | labels, warnings + left_out
    stale = _stale_measures(dataset, selection, computed)
    if selection.times:
        ready.attrs = attributes.without_time_step(ready.attrs)
        for variable in ready.variables.values():
            variable.attrs = attributes.without_time_step(variable.attrs)
        for name, one in computed.items():
            computed[name] = replace(one, attrs=attributes.without_time_step(one.attrs))
    return ResultLayout.like(dataset, selection, ready, computed, warnings, stale)


def with_listed(dataset: xr.Dataset, selection: Selection) -> xr.Dataset:
    """With a variable for each result of a list. They share one read of their origin."""
    origins = {name: origin for name, origin in selection.origins.items() if name != origin}
    if not origins:
        return dataset
    read = {one: shared(stored(one, dataset.variables[one])) for one in {*origins.values()}}
    copies = {name: dataset.variables[one].copy(deep=False) for name, one in origins.items()}
    for name, variable in copies.items():
        variable.encoding["expr"] = read[origins[name]]
    return dataset.assign(copies)


def _with_classes(
    ready: xr.Dataset, source: xr.Dataset, computed: dict[Hashable, Computed], request: Request
) -> xr.Dataset:
    axes = {
        one.classes.dims[0]: one.classes for one in computed.values() if one.classes is not None
    }
    if request.classes is not None and not axes:
        raise PoolingError(
            "classes has no effect without fractions. Leave it out.", option="classes"
        )
    if taken := axes.keys() & {*source.variables, *source.dims}:
        raise PoolingError(
            f"The classes would be named {listed(taken)}, which is taken. Rename it.",
            option="reduction",
        )
    return ready.assign_coords(axes) if axes else ready


def _stale_measures(
    dataset: xr.Dataset, selection: Selection, computed: dict[Hashable, Computed]
) -> list[Hashable]:
    """Areas and volumes are those of the result's cells only if they were summed."""
    if {*selection.dims} <= selection.times:
        return []
    measures = {n for one in dataset.variables.values() for n in named_by(one, "cell_measures")}
    return [n for n in measures if n not in computed or computed[n].reduction != "sum"]


def _georeferenced(dataset: xr.Dataset, selection: Selection) -> xr.Dataset:
    """The same data, with the transforms of the result."""
    if not selection.moves_raster:
        return dataset
    raster = selection.raster_axes
    move = partial(moved, raster=raster) if raster else unplaced
    dataset = dataset.copy()
    dataset.attrs = move(dataset.attrs)
    for name in (*find_grid_mappings(dataset), *selection.reductions):
        dataset.variables[name].attrs = move(dataset.variables[name].attrs)
    return dataset
