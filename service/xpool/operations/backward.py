"""The layout of a gradient."""

import xarray as xr

from xpool.errors import about
from xpool.labels import attributes
from xpool.labels.references import references
from xpool.operations.incoming import find_incoming
from xpool.operations.layout import Computed, ResultLayout
from xpool.operations.pooled import Gradient
from xpool.operations.preparing import prepare
from xpool.operations.request import Request
from xpool.operations.selection import labels_of, only, select
from xpool.operations.weights import find_weights


def backward(dataset: xr.Dataset, grad: xr.Dataset, request: Request) -> ResultLayout:
    selection = select(dataset, request, backward=True)
    weights = find_weights(dataset, selection, request)
    gradients = find_incoming(grad, dataset, selection)
    computed = {}
    for name, reduction in selection.reductions.items():
        variable, plane = dataset.variables[name], selection.planes[name]
        with about(name):
            prepared = prepare(
                dataset, name, reduction, selection, request, weights.get(name), backward=True
            )
            incoming = gradients(name)
            prepared.pooling.check_grad_type(incoming.dtype)
        source, *others = prepared.inputs
        expr = Gradient(
            sizes=source.sizes,
            dtype=prepared.pooling.result_type,
            inputs=(source, incoming, *others),
            name=name,
            pooling=prepared.pooling,
            plane=plane,
        )
        attrs = attributes.of_gradient(variable.attrs, name)
        computed[name] = Computed(expr, attrs, references(variable), reduction)

    ready = only(dataset, labels_of(dataset, list(computed)))
    ready.attrs = attributes.with_history(ready.attrs, request.describe("pool_backward"))
    return ResultLayout.like(dataset, selection, ready, computed, selection.warnings)
