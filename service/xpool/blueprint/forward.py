"""The blueprint of a pooled dataset."""

from collections.abc import Hashable
from dataclasses import replace

import xarray as xr

from xpool.blueprint.model import Blueprint, Computed, Request
from xpool.blueprint.pooled import Pooled, prepare
from xpool.blueprint.selection import Selection, only, select
from xpool.blueprint.weights import Weights, find_weights
from xpool.errors import about
from xpool.labels import attributes
from xpool.labels.bounds import bounds
from xpool.labels.centres import centres, pooled_layout
from xpool.labels.decoding import Decoding, as_floats
from xpool.labels.georeferencing import Raster, moved, unpooled_axes
from xpool.labels.roles import angle, find_bounds, find_grid_mappings, references
from xpool.recipe import Recipe, evaluate, mapped
from xpool_kernels.dtypes import as_cell, is_integer
from xpool_kernels.pooling import Pooling
from xpool_kernels.window import Geometry


def forward(dataset: xr.Dataset, request: Request) -> Blueprint:
    selection = select(dataset, request)
    dataset = _georeferenced(dataset, selection)
    weights = find_weights(dataset, selection, request)
    computed = {}
    for name in selection.reductions:
        with about(name):
            computed[name] = _pooled(dataset, name, selection, request, weights.get(name))

    warnings = list(selection.warnings)
    unchanged = [n for n in selection.labels if {*selection.dims}.isdisjoint(dataset[n].dims)]
    ready = only(dataset, [*selection.copied, *unchanged])
    ready.attrs = attributes.with_history(
        attributes.still_true(ready.attrs), request.describe("pool")
    )
    labels = {}
    for name in (name for name in selection.labels if name not in unchanged):
        with about(name):
            labels[name] = _label(dataset, name, selection)
    unbounded = [
        owner for owner, name in find_bounds(dataset).items() if not labels.get(name, True)
    ]
    for name, recipe in labels.items():
        source, gone = dataset.variables[name], ["bounds"] * (name in unbounded)
        attrs = attributes.without(attributes.still_true(source.attrs), *gone)
        encoding = attributes.without(references(source), *gone)
        if recipe is None:
            warnings.append(f"Left out {str(name)!r} (bounds of cells that are not four-sided).")
        elif name in dataset.indexes:
            ready.coords[name] = (recipe.dims, evaluate(recipe, recipe.whole), attrs, encoding)
        else:
            computed[name] = Computed(recipe, attrs, encoding)
    return Blueprint.like(dataset, selection.dims, ready, computed, warnings)


def _georeferenced(dataset: xr.Dataset, selection: Selection) -> xr.Dataset:
    """The same data, with the transforms of the result."""
    stored_order = dataset.variables[next(iter(selection.reductions))].dims
    axes = dict(selection.axes)
    for dim, unpooled in unpooled_axes(dataset, selection.raster, stored_order).items():
        axes[dim], _ = Geometry(window=1).axes([dataset.sizes[unpooled], 1])
    raster = Raster(*(axes[dim] for dim in selection.raster))
    dataset = dataset.copy()
    dataset.attrs = moved(dataset.attrs, raster)
    for name in (*find_grid_mappings(dataset), *selection.reductions):
        dataset.variables[name].attrs = moved(dataset.variables[name].attrs, raster)
    return dataset


def _pooled(
    dataset: xr.Dataset,
    name: Hashable,
    selection: Selection,
    request: Request,
    weights: Weights | None,
) -> Computed:
    variable, reduction = dataset.variables[name], selection.reductions[name]
    decoding, pooling = prepare(
        variable, selection.dims, reduction, request, weighted=bool(weights), backward=False
    )
    source = decoding.apply(name, variable)
    recipe = Pooled(
        **pooled_layout(source, selection.axes),
        dtype=pooling.result_type,
        inputs=(source, weights.recipe) if weights else (source,),
        name=name,
        pooling=pooling,
        plane=selection.dims,
    )
    attrs = attributes.of_result(
        variable.attrs,
        reduction,
        selection.dims,
        selects=pooling.reduction.selects,
        weight_units=weights.units if weights else None,
    )
    marker = as_cell(pooling.nodata, recipe.dtype)
    if marker is not None and recipe.dtype.kind in "iu" and reduction != "count":
        attrs["_FillValue"] = marker
    result = Computed(recipe, attrs, references(variable))
    return replace(result, packed=_packed(result, decoding, pooling, request))


def _packed(
    result: Computed, decoding: Decoding, pooling: Pooling, request: Request
) -> Computed | None:
    """A result made of the source's own values can be packed as they were."""
    constant = "constant" in (pooling.rows.mode, pooling.columns.mode)
    own_values = pooling.reduction.selects and not constant and not pooling.converts
    if not (own_values and decoding.packing and is_integer(decoding.raw_type)):
        return None
    attrs = result.attrs | dict(decoding.packing)
    if decoding.marker is not None:
        attrs["_FillValue"] = decoding.marker
    elif request.nodata is not None or decoding.masks_unpacked or pooling.has_sparse_windows:
        return None
    packed = mapped(decoding.pack, result.recipe, decoding.raw_type, temporary=3 * 8)
    return replace(result, recipe=packed, attrs=attrs)


def _label(dataset: xr.Dataset, name: Hashable, selection: Selection) -> Recipe | None:
    variables = dataset.variables
    owners = {bounds_name: owner for owner, bounds_name in find_bounds(dataset).items()}
    if name not in owners:
        return centres(
            as_floats(name, variables[name]), selection.axes, angle(name, variables[name])
        )

    def read(one: Hashable) -> tuple[Recipe, bool]:
        circular = angle(owners[one], variables[owners[one]]) == "longitude"
        return as_floats(one, variables[one]), circular

    (vertex,) = set(variables[name].dims) - set(variables[owners[name]].dims)
    siblings = [read(one) for one in owners if variables[one].dims == variables[name].dims]
    return bounds(read(name), siblings, vertex, selection.axes)
