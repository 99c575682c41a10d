"""The blueprint of a gradient."""

import xarray as xr

from xpool.blueprint.incoming import find_incoming
from xpool.blueprint.model import Blueprint, Computed, Request
from xpool.blueprint.pooled import Gradient, prepare
from xpool.blueprint.selection import labels_of, only, select
from xpool.blueprint.weights import find_weights
from xpool.errors import about
from xpool.labels import attributes
from xpool.labels.roles import references


def backward(dataset: xr.Dataset, grad: xr.Dataset, request: Request) -> Blueprint:
    selection = select(dataset, request)
    weights = find_weights(dataset, selection, request)
    computed = {}
    for name, reduction in selection.reductions.items():
        variable = dataset.variables[name]
        with about(name):
            decoding, pooling = prepare(
                variable,
                selection.dims,
                reduction,
                request,
                weighted=name in weights,
                backward=True,
            )
            source = decoding.apply(name, variable)
            incoming = find_incoming(grad, name, dataset, selection)
            pooling.check_grad_type(incoming.dtype)
        recipe = Gradient(
            sizes=source.sizes,
            dtype=pooling.result_type,
            inputs=(source, incoming, *([weights[name].recipe] if name in weights else [])),
            name=name,
            pooling=pooling,
            plane=selection.dims,
        )
        attrs = attributes.of_gradient(variable.attrs, name)
        computed[name] = Computed(recipe, attrs, references(variable))

    ready = only(dataset, labels_of(dataset, list(computed)))
    ready.attrs = attributes.with_history(ready.attrs, request.describe("pool_backward"))
    return Blueprint.like(dataset, selection.dims, ready, computed, selection.warnings)
