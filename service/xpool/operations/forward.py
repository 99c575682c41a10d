"""The layout of a pooled dataset."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from math import prod

import xarray as xr

from xpool.errors import about, listed
from xpool.graph.evaluator import evaluate
from xpool.graph.expr import Expr
from xpool.labels import attributes
from xpool.labels.bands import BY_BAND
from xpool.labels.bounds import bounds
from xpool.labels.centres import Axes, at_centres
from xpool.labels.decoding import as_floats, with_unsigned_flags
from xpool.labels.georeferencing import growth, is_cell_size, moved, unplaced
from xpool.labels.kinds import CLASS_ATTRIBUTES, MEASURES, gap_flags, has_grey_ramp
from xpool.labels.positions import placed
from xpool.labels.references import named_by, references
from xpool.labels.roles import angle, find_bounds, find_grid_mappings, is_position
from xpool.labels.sizes import cell_sizes
from xpool.operations.choosing import suited
from xpool.operations.coverage import find_covered, only_covered
from xpool.operations.layout import Computed, ResultLayout
from xpool.operations.like import with_mapping_of_like, with_names_of_like
from xpool.operations.masks import find_masks
from xpool.operations.merging import pooled
from xpool.operations.preparing import Prepared, prepare
from xpool.operations.request import Request
from xpool.operations.selection import Selection, only, select
from xpool.operations.storing import rounding_warnings
from xpool.operations.weights import Weights, find_weights
from xpool_kernels.dtypes import as_cell
from xpool_kernels.reductions import REDUCTIONS


def forward(dataset: xr.Dataset, request: Request) -> ResultLayout:
    if request.like is not None:
        dataset, request = with_names_of_like(dataset, request)
    selection = select(dataset, request)
    dataset = _georeferenced(dataset, selection)
    if request.like is not None and selection.raster:
        sides = [selection.placed[dim] for dim in selection.raster]
        dataset = with_mapping_of_like(dataset, request.like, sides, selection.reductions)
        labels = dict.fromkeys([*selection.labels, *find_grid_mappings(dataset)])
        selection = replace(selection, labels=list(labels))
    weights, warnings = find_weights(dataset, selection, request), list(selection.warnings)
    masks = find_masks(dataset, selection, request.mask)
    computed: dict[Hashable, Computed] = {}
    for name, reduction in selection.reductions.items():
        with about(name):
            computed[name] = _pooled(
                dataset, name, reduction, selection, request, weights.get(name), masks.get(name)
            )

    warnings += rounding_warnings(dataset, computed)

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
    ready.attrs = attributes.with_history(
        attributes.still_true(ready.attrs), request.describe("pool")
    )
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
    stale = _stale_measures(dataset, selection, computed)
    if selection.times:
        ready.attrs = attributes.without_time_step(ready.attrs)
        for variable in ready.variables.values():
            variable.attrs = attributes.without_time_step(variable.attrs)
        for name, one in computed.items():
            computed[name] = replace(one, attrs=attributes.without_time_step(one.attrs))
    return ResultLayout.like(dataset, selection, ready, computed, warnings, stale)


def _unknown_sizes(
    dataset: xr.Dataset, names: list[Hashable], selection: Selection
) -> list[Hashable]:
    if not selection.moves_raster or selection.raster_axes:
        return []
    return [name for name in names if is_cell_size(name) and name not in dataset.indexes]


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


def _pooled(
    dataset: xr.Dataset,
    name: Hashable,
    reduction: str,
    selection: Selection,
    request: Request,
    weights: Weights | None,
    mask: Expr | None = None,
) -> Computed:
    variable = dataset.variables[name]
    prepared = prepare(dataset, name, reduction, selection, request, weights, mask)
    expr, pooling, storage = (
        _expr(name, prepared, selection, request),
        prepared.pooling,
        prepared.storage,
    )
    axes = selection.axes_of(name, variable)
    reduced = [dim for dim, axis in axes.items() if axis.window > 1 or dim in selection.placed]
    kept = {*CLASS_ATTRIBUTES} - {*gap_flags(variable)} if pooling.reduction.selects else set()
    if pooling.reduction.is_average and expr.dtype.kind in "iu" and has_grey_ramp(variable):
        kept.add("palette")
    attrs = attributes.of_result(
        with_unsigned_flags(variable),
        pooling.reduction,
        reduced or list(axes),
        kept=kept,
        weight_units=weights.units if weights else None,
    )
    if "band" in reduced and axes["band"].window > 1:
        attrs = attributes.without(attrs, *BY_BAND, "color_interpretation")
    encoding = references(variable)
    if storage:
        attrs |= storage.attrs
        if storage.held_as != storage.dtype and variable.encoding.get("has_one_mask"):
            encoding["masked_type"] = storage.dtype
    elif expr.dtype.kind in "iu" and not pooling.reduction.counts:
        marker = as_cell(pooling.nodata, expr.dtype)
        attrs |= {} if marker is None else {"_FillValue": marker}
    return Computed(expr, attrs, encoding, reduction)


def _expr(name: Hashable, prepared: Prepared, selection: Selection, request: Request) -> Expr:
    prepared, covered = find_covered(name, prepared, selection, request.min_coverage)
    # A pyramid merges its levels in its own way.
    expr = pooled(name, prepared, selection, may_merge=not request.has_levels)
    expr = only_covered(expr, covered, prepared.pooling) if covered else expr
    for step in prepared.afterwards:
        expr = step(expr)
    return expr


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
    takes_weights = REDUCTIONS[suited(kind)].takes_weights and kind is not MEASURES
    is_weights = isinstance(request.weights, str) and request.weights == name
    fitting = (one for one in weights.values() if one.dims <= dims)
    shared = next(fitting, None) if takes_weights and not is_weights else None
    return _pooled(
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
