"""The layout of a pooled dataset."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial

import xarray as xr

from xpool.errors import about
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


def forward(dataset: xr.Dataset, request: Request) -> ResultLayout:
    if request.like is not None:
        dataset, request = with_names_of_like(dataset, request)
    selection = select(dataset, request)
    dataset = _georeferenced(dataset, selection)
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
