"""The layout of a gradient."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr

from xpool.errors import about
from xpool.graph.expr import Expr, mapped
from xpool.labels import attributes
from xpool.labels.references import references
from xpool.operations.coverage import find_covered
from xpool.operations.incoming import find_incoming
from xpool.operations.layout import Computed, ResultLayout
from xpool.operations.masks import find_masks
from xpool.operations.merging import MergedGradient, streamed
from xpool.operations.pooled import Gradient
from xpool.operations.preparing import Prepared, prepare
from xpool.operations.request import Request
from xpool.operations.selection import Selection, labels_of, only, select
from xpool.operations.weights import find_weights
from xpool_kernels.dtypes import Array


def backward(dataset: xr.Dataset, grad: xr.Dataset, request: Request) -> ResultLayout:
    selection = select(dataset, request, backward=True)
    weights = find_weights(dataset, selection, request)
    masks = find_masks(dataset, selection, request.mask)
    gradients = find_incoming(grad, dataset, selection)
    computed = {}
    for name, reduction in selection.reductions.items():
        variable, inputs = dataset.variables[name], (weights.get(name), masks.get(name))
        with about(name):
            prepared = prepare(dataset, name, reduction, selection, request, *inputs, backward=True)
            incoming = gradients(name)
            prepared.pooling.check_grad_type(incoming.dtype)
        expr = _expr(name, prepared, incoming, selection, request.min_coverage)
        attrs = attributes.of_gradient(variable.attrs, name)
        computed[name] = Computed(expr, attrs, references(variable), reduction)

    ready = only(dataset, labels_of(dataset, list(computed)))
    ready.attrs = attributes.with_history(ready.attrs, request.describe("pool_backward"))
    return ResultLayout.like(dataset, selection, ready, computed, selection.warnings)


def _or_nothing(grad: Array, covered: Array) -> Array:
    return np.where(covered, grad, grad.dtype.type(0))


def _expr(
    name: Hashable, prepared: Prepared, incoming: Expr, selection: Selection, min_coverage: float
) -> Expr:
    prepared, covered = find_covered(name, prepared, selection, min_coverage)
    incoming = (
        mapped(_or_nothing, incoming, incoming.dtype, others=[covered]) if covered else incoming
    )
    (source, *weights), pooling = prepared.inputs, prepared.pooling
    common: dict[str, Any] = {
        "sizes": source.sizes,
        "strides": source.strides,
        "dtype": pooling.result_type,
        "name": name,
        "axes": dict(zip(prepared.dims, pooling.axes, strict=True)),
    }
    if records := streamed(name, prepared, selection, backward=True):
        inputs = (source, incoming, records, *weights)
        return MergedGradient(**common, inputs=inputs, partials=records.partials)
    return Gradient(**common, inputs=(source, incoming, *weights), pooling=pooling)
