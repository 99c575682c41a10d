"""Which of a result's variables are read while planning, and which are left to the workers."""

from collections.abc import Collection, Hashable
from dataclasses import replace

import xarray as xr

from xpool.graph.evaluator import evaluate
from xpool.graph.expr import stored
from xpool.labels.references import references
from xpool.operations import Computed, ResultLayout

_SMALL_CELLS = 100_000
_MOST_READ_BYTES = 64 * 2**20


def with_small_variables_read(
    result: ResultLayout, always_read: Collection[Hashable] = ()
) -> ResultLayout:
    computed = dict(result.computed)
    ready, room = result.ready.copy(), _MOST_READ_BYTES
    for name, variable in result.ready.variables.items():
        expr = stored(name, variable)
        if name in ready.indexes:
            continue
        # Blocks go by the names of dimensions, and a square matrix may have one twice.
        is_large = expr.source_cells > _SMALL_CELLS or (room < 0 and variable.ndim > 1)
        if is_large and expr.dims == variable.dims and name not in always_read:
            computed[name] = Computed(expr, variable.attrs, references(variable))
            del ready[name]
        else:
            ready.variables[name].data = evaluate(expr, expr.whole)
            room -= expr.nbytes
    for name, one in list(computed.items()):
        # Text has no fixed size, so it cannot be written in blocks.
        if one.expr.dtype.kind not in "biufc":
            values = evaluate(one.expr, one.expr.whole)
            into = ready.coords if name in result.coordinates else ready
            into[name] = xr.Variable(one.expr.dims, values, computed.pop(name).attrs)
    for variable in ready.variables.values():
        kept = {
            key: variable.encoding[key]
            for key in ("char_dim_name", "coordinates")
            if key in variable.encoding
        }
        variable.encoding = kept if "_FillValue" in variable.attrs else kept | {"_FillValue": None}
    return replace(result, ready=ready, computed=computed)
