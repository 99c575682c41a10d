"""The blueprint of a gradient."""

import xarray as xr

from xpool.blueprint.incoming import find_incoming
from xpool.blueprint.model import Blueprint, Computed, Request
from xpool.blueprint.pooled import Gradient
from xpool.blueprint.preparing import prepare
from xpool.blueprint.selection import labels_of, only, select
from xpool.blueprint.weights import find_weights
from xpool.errors import about
from xpool.labels import attributes
from xpool.labels.references import references


def backward(dataset: xr.Dataset, grad: xr.Dataset, request: Request) -> Blueprint:
    selection = select(dataset, request, backward=True)
    weights = find_weights(dataset, selection, request)
    gradients = find_incoming(grad, dataset, selection)
    computed = {}
    for name, reduction in selection.reductions.items():
        variable, plane = dataset.variables[name], selection.planes[name]
        own = weights[name].recipe if name in weights else None
        with about(name):
            prepared = prepare(
                name,
                variable,
                plane,
                reduction,
                selection.request_for(name, request),
                own,
                assumed=selection.assumed.get(name),
                backward=True,
            )
            incoming = gradients(name)
            prepared.pooling.check_grad_type(incoming.dtype)
        source, *others = prepared.inputs
        recipe = Gradient(
            sizes=source.sizes,
            dtype=prepared.pooling.result_type,
            inputs=(source, incoming, *others),
            name=name,
            pooling=prepared.pooling,
            plane=plane,
        )
        attrs = attributes.of_gradient(variable.attrs, name)
        computed[name] = Computed(recipe, attrs, references(variable), reduction)

    ready = only(dataset, labels_of(dataset, list(computed)))
    ready.attrs = attributes.with_history(ready.attrs, request.describe("pool_backward"))
    return Blueprint.like(dataset, selection.grid, ready, computed, selection.warnings)
