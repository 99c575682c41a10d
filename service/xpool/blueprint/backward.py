"""The blueprint of a gradient."""

from collections.abc import Hashable, Mapping

import xarray as xr

from xpool.blueprint.model import Blueprint, Computed, Request
from xpool.blueprint.pooled import Gradient, prepare
from xpool.blueprint.selection import Selection, labels_of, only, select
from xpool.blueprint.weights import find_weights
from xpool.errors import about, listed
from xpool.labels import attributes
from xpool.labels.alignment import check_coordinates
from xpool.labels.centres import centres, pooled_layout
from xpool.labels.decoding import as_floats
from xpool.labels.roles import angle, find_data, references
from xpool.recipe import Recipe, evaluate
from xpool_kernels import PoolingError


def backward(dataset: xr.Dataset, grad: xr.Dataset, request: Request) -> Blueprint:
    selection = select(dataset, request)
    weights = find_weights(dataset, selection, request)
    grid = _forward_grid(dataset, selection)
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
            sizes = pooled_layout(source, selection.axes)["sizes"]
            incoming = _incoming(_grad_of(grad, name, selection), sizes, grid)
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


def _forward_grid(dataset: xr.Dataset, selection: Selection) -> xr.Dataset:
    """The dimension coordinates of the forward result."""
    grid = {dim: dataset.variables[dim] for dim in dataset.dims if dim in dataset.indexes}
    for dim in grid.keys() & {*selection.dims}:
        recipe = centres(as_floats(dim, grid[dim]), selection.axes, angle(dim, grid[dim]))
        attrs = attributes.still_true(grid[dim].attrs)
        grid[dim] = xr.Variable([dim], evaluate(recipe, recipe.whole), attrs)
    return xr.Dataset(coords=grid)


def _grad_of(grad: xr.Dataset, name: Hashable, selection: Selection) -> xr.DataArray:
    if name in grad.data_vars:
        return grad[name]
    offered = [one for one in find_data(grad) if grad[one].ndim >= 2]
    # Formats that store one array do not store its name.
    if len(offered) == len(selection.reductions) == 1:
        return grad[offered[0]]
    raise PoolingError(
        f"grad has no variable of that name, only {listed(offered)}. "
        "Add it to grad, or leave it out with variables."
    )


def _incoming(grad: xr.DataArray, sizes: Mapping[Hashable, int], grid: xr.Dataset) -> Recipe:
    """Dimensions are matched by name, or by position if the names are others."""
    variable = grad.variable
    in_place = all(
        dim == own or dim not in sizes for dim, own in zip(grad.dims, sizes, strict=False)
    )
    if set(grad.dims) != set(sizes) and grad.shape == tuple(sizes.values()) and in_place:
        variable = variable.copy(deep=False).to_base_variable()
        variable.dims = tuple(sizes)
    if dict(variable.sizes) != sizes:
        raise PoolingError(
            f"grad has shape {dict(grad.sizes)}, but the forward result has shape {dict(sizes)}. "
            "Use the options of the forward pass."
        )
    check_coordinates(grad, grid, sizes, what="grad", whose="the forward result")
    return as_floats(f"{grad.name} of grad", variable)
