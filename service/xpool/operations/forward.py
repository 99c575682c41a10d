"""The layout of a pooled dataset."""

from collections.abc import Hashable
from dataclasses import replace

import xarray as xr

from xpool.errors import about
from xpool.graph.evaluator import evaluate
from xpool.graph.expr import Expr
from xpool.labels import attributes
from xpool.labels.bounds import bounds
from xpool.labels.centres import pooled_layout
from xpool.labels.decoding import as_floats, with_unsigned_flags
from xpool.labels.dims import PooledDims
from xpool.labels.georeferencing import RasterAxes, growth, moved, unpooled_axes
from xpool.labels.kinds import CLASS_ATTRIBUTES, MEASURES, gap_flags, has_grey_ramp
from xpool.labels.positions import placed
from xpool.labels.references import named_by, references
from xpool.labels.roles import angle, find_bounds, find_grid_mappings, is_position
from xpool.labels.sizes import cell_sizes
from xpool.operations.choosing import suited
from xpool.operations.layout import Computed, ResultLayout
from xpool.operations.pooled import Pooled
from xpool.operations.preparing import Prepared, prepare
from xpool.operations.request import Request
from xpool.operations.selection import Selection, only, select
from xpool.operations.storing import rounding_warnings
from xpool.operations.weights import Weights, find_weights
from xpool_kernels.dtypes import as_cell
from xpool_kernels.reductions import REDUCTIONS
from xpool_kernels.window import Geometry


def forward(dataset: xr.Dataset, request: Request) -> ResultLayout:
    selection = select(dataset, request)
    raster = _raster(dataset, selection)
    dataset = _georeferenced(dataset, selection, raster)
    weights, warnings = find_weights(dataset, selection, request), list(selection.warnings)
    computed: dict[Hashable, Computed] = {}
    for name, reduction in selection.reductions.items():
        with about(name):
            computed[name] = _pooled(
                dataset, name, reduction, selection, request, weights.get(name)
            )

    warnings += rounding_warnings(dataset, computed)

    sizes = [
        n for n in (*selection.copied, *selection.labels) if _growth(dataset, n, selection, raster)
    ]
    moving = [n for n in selection.labels if not selection.axes.keys().isdisjoint(dataset[n].dims)]
    kept = [n for n in (*selection.copied, *selection.labels) if n not in (*sizes, *moving)]
    ready = only(dataset, kept)
    ready.attrs = attributes.with_history(
        attributes.still_true(ready.attrs), request.describe("pool")
    )
    for name in dict.fromkeys([*moving, *sizes]):
        with about(name):
            label = _label(dataset, name, selection, request, raster, weights)
        if label is None:
            warnings.append(f"Left out {str(name)!r} (bounds of cells that are not four-sided).")
        elif name in dataset.indexes:
            values = evaluate(label.expr, label.expr.whole)
            ready.coords[name] = (label.expr.dims, values, label.attrs, label.encoding)
        else:
            computed[name] = label
    measures = {n for one in dataset.variables.values() for n in named_by(one, "cell_measures")}
    stale = [n for n in measures if n not in computed or computed[n].reduction != "sum"]
    return ResultLayout.like(dataset, selection, ready, computed, warnings, stale)


def _raster(dataset: xr.Dataset, selection: Selection) -> RasterAxes:
    stored_order = dataset.variables[next(iter(selection.reductions))].dims
    axes = dict(selection.axes)
    for dim, unpooled in unpooled_axes(dataset, selection.raster, stored_order).items():
        axes[dim], _ = Geometry(window=1).axes([dataset.sizes[unpooled], 1])
    return RasterAxes(*(axes[dim] for dim in selection.raster))


def _georeferenced(dataset: xr.Dataset, selection: Selection, raster: RasterAxes) -> xr.Dataset:
    """The same data, with the transforms of the result."""
    dataset = dataset.copy()
    dataset.attrs = moved(dataset.attrs, raster)
    for name in (*find_grid_mappings(dataset), *selection.reductions):
        dataset.variables[name].attrs = moved(dataset.variables[name].attrs, raster)
    return dataset


def _pooled(
    dataset: xr.Dataset,
    name: Hashable,
    reduction: str,
    selection: Selection,
    request: Request,
    weights: Weights | None,
) -> Computed:
    variable, plane = dataset.variables[name], selection.plane_of(name)
    prepared = prepare(dataset, name, reduction, selection, request, weights)
    expr, pooling, storage = _expr(name, plane, prepared), prepared.pooling, prepared.storage
    kept = {*CLASS_ATTRIBUTES} - {*gap_flags(variable)} if pooling.reduction.selects else set()
    if pooling.reduction.is_average and expr.dtype.kind in "iu" and has_grey_ramp(variable):
        kept.add("palette")
    attrs = attributes.of_result(
        with_unsigned_flags(variable),
        pooling.reduction,
        plane,
        kept=kept,
        weight_units=weights.units if weights else None,
    )
    encoding = references(variable)
    if storage:
        attrs |= storage.attrs
        if storage.held_as != storage.dtype and variable.encoding.get("has_one_mask"):
            encoding["masked_type"] = storage.dtype
    elif expr.dtype.kind in "iu" and not pooling.reduction.counts:
        marker = as_cell(pooling.nodata, expr.dtype)
        attrs |= {} if marker is None else {"_FillValue": marker}
    return Computed(expr, attrs, encoding, reduction)


def _expr(name: Hashable, plane: PooledDims, prepared: Prepared) -> Expr:
    pooling = prepared.pooling
    axes = dict(zip(plane, (pooling.rows, pooling.columns), strict=True))
    expr: Expr = Pooled(
        **pooled_layout(prepared.inputs[0], axes),
        dtype=pooling.result_type,
        inputs=prepared.inputs,
        name=name,
        pooling=pooling,
        plane=plane,
    )
    for step in prepared.afterwards:
        expr = step(expr)
    return expr


def _growth(
    dataset: xr.Dataset, name: Hashable, selection: Selection, raster: RasterAxes
) -> float | None:
    """For a cell's size, or an area that does not vary along both dimensions."""
    variable = dataset.variables[name]
    if variable.dtype.kind not in "iuf" or name in dataset.indexes:
        return None
    if selection.kinds.get(name) is MEASURES and not {*selection.dims} <= {*variable.dims}:
        return raster.y.window * raster.x.window
    return growth(name, raster)


def _label(
    dataset: xr.Dataset,
    name: Hashable,
    selection: Selection,
    request: Request,
    raster: RasterAxes,
    weights: dict[Hashable, Weights],
) -> Computed | None:
    variable = dataset.variables[name]
    owners = {bounds_name: owner for owner, bounds_name in find_bounds(dataset).items()}
    expr: Expr | None
    if name in owners:
        expr = _bounds(dataset, name, owners, selection)
    elif times := _growth(dataset, name, selection, raster):
        expr = cell_sizes(as_floats(name, variable), selection.axes, times)
    elif {*selection.dims} <= {*variable.dims} and not is_position(name, variable):
        return _field(dataset, name, selection, request, weights)
    else:
        expr = placed(dataset, name, selection.axes)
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
    fitting = (one for one in weights.values() if {*one.expr.dims} <= dims)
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
    return bounds(read(name), siblings, vertex, selection.axes)
