"""One pooled variable of a result, with its attributes."""

from collections.abc import Hashable

import xarray as xr

from xpool.graph.expr import Expr
from xpool.labels import attributes
from xpool.labels.bands import BY_BAND
from xpool.labels.decoding import with_unsigned_flags
from xpool.labels.kinds import CLASS_ATTRIBUTES, gap_flags, has_grey_ramp
from xpool.labels.references import references
from xpool.operations.coverage import find_covered, only_covered
from xpool.operations.layout import Computed
from xpool.operations.merging import pooled
from xpool.operations.preparing import Prepared, prepare
from xpool.operations.request import Request
from xpool.operations.selection import Selection
from xpool.operations.weights import Weights
from xpool_kernels.dtypes import as_cell
from xpool_kernels.reductions import find_reduction


def pooled_variable(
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
    expr = _expr(name, prepared, selection, request)
    pooling, storage, record = prepared.pooling, prepared.storage, find_reduction(reduction)
    axes = selection.axes_of(name, variable)
    reduced = [dim for dim, axis in axes.items() if axis.window > 1 or dim in selection.placed]
    kept = {*CLASS_ATTRIBUTES} - {*gap_flags(variable)} if record.selects else set()
    if record.is_average and expr.dtype.kind in "iu" and has_grey_ramp(variable):
        kept.add("palette")
    attrs = attributes.of_result(
        with_unsigned_flags(variable),
        record,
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
    elif expr.dtype.kind in "iu" and not record.counts:
        marker = as_cell(pooling.nodata, expr.dtype)
        attrs |= {} if marker is None else {"_FillValue": marker}
    return Computed(expr, attrs, encoding, reduction, prepared.classes)


def _expr(name: Hashable, prepared: Prepared, selection: Selection, request: Request) -> Expr:
    prepared, covered = find_covered(name, prepared, selection, request.min_coverage)
    expr = pooled(name, prepared, selection, is_alone=not request.has_levels)
    expr = only_covered(expr, covered, prepared.pooling) if covered else expr
    for step in prepared.afterwards:
        expr = step(expr)
    return expr
