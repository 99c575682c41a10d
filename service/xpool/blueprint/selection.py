"""Which variables are pooled, with what, and which are copied or left out."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import xarray as xr

from xpool.blueprint.model import Request
from xpool.errors import listed
from xpool.labels.centres import Axes
from xpool.labels.dims import find_dims
from xpool.labels.georeferencing import raster_order
from xpool.labels.roles import find_bounds, find_data
from xpool_kernels import PoolingError
from xpool_kernels.dtypes import is_poolable
from xpool_kernels.reductions import find_reduction


@dataclass(frozen=True)
class Selection:
    dims: tuple[Hashable, Hashable]
    raster: tuple[Hashable, Hashable]
    """The same two as (y, x)."""
    axes: Axes
    reductions: Mapping[Hashable, str]
    """The variables to pool."""
    copied: Sequence[Hashable]
    labels: Sequence[Hashable]
    """Coordinates, bounds and grid mappings that belong with those."""
    warnings: Sequence[str]


def select(dataset: xr.Dataset, request: Request) -> Selection:
    data = find_data(dataset)
    chosen = data if request.variables is None else _chosen(dataset, request.variables)
    dims = find_dims(dataset, chosen, request.dims)
    pooled: list[Hashable] = []
    unusable: list[Hashable] = []
    copied, partial = [], []
    for name in chosen:
        variable = dataset.variables[name]
        shared = sum(dim in dims for dim in variable.dims)
        if shared == 0:
            copied.append(name)
        elif shared != 2 or len(set(variable.dims)) < variable.ndim:
            partial.append(name)
        else:
            (pooled if is_poolable(variable.dtype) else unusable).append(name)

    both = f"both {str(dims[0])!r} and {str(dims[1])!r}"
    reasons = [(partial, f"not along {both}"), (unusable, "not numbers")]
    problems = [f"{listed(names)} ({reason})" for names, reason in reasons if names]
    if problems and request.variables is not None:
        raise PoolingError(f"Cannot pool {' or '.join(problems)}. Choose other variables or dims.")
    if not pooled:
        raise PoolingError(
            f"No variable holds numbers along {both}. Choose other variables or dims."
        )

    names = [repr(str(dim)) for dim in dims]
    axes = request.axes([dataset.sizes[dim] for dim in dims], names)
    return Selection(
        dims=dims,
        raster=raster_order(dataset, dims, dataset.variables[pooled[0]].dims),
        axes=dict(zip(dims, axes, strict=True)),
        reductions=_reductions(dataset, pooled, request.reduction),
        copied=copied,
        labels=labels_of(dataset, [*pooled, *copied]),
        warnings=[f"Left out {problem}." for problem in problems],
    )


def labels_of(dataset: xr.Dataset, kept: Sequence[Hashable]) -> list[Hashable]:
    """All labels, but for those along a dimension that only other variables have."""
    data = {*find_data(dataset), *kept}

    def dims_of(names: set[Hashable]) -> set[Hashable]:
        return {dim for name in names for dim in dataset.variables[name].dims}

    gone = dims_of(data) - dims_of(set(kept))
    owners = {bounds: owner for owner, bounds in find_bounds(dataset).items()}
    return [
        name
        for name in dataset.variables
        if name not in data and not gone & dims_of({owners.get(name, name)})
        if owners.get(name) not in data
    ]


def only(dataset: xr.Dataset, names: Sequence[Hashable]) -> xr.Dataset:
    return dataset.drop_vars(set(dataset.variables) - set(names)).copy()


def _chosen(dataset: xr.Dataset, variables: str | Sequence[Hashable]) -> list[Hashable]:
    several = isinstance(variables, Iterable) and not isinstance(variables, str)
    names = list(dict.fromkeys(variables if several else [variables]))
    if not names:
        raise PoolingError("variables is empty. Name some, or leave it out to pool them all.")
    for name in names:
        _check_exists(dataset, name, "variables")
    return names


def _reductions(
    dataset: xr.Dataset, pooled: Sequence[Hashable], reduction: str | Mapping[str, str]
) -> dict[Hashable, str]:
    if not isinstance(reduction, Mapping):
        return dict.fromkeys(pooled, find_reduction(reduction).name)
    given: dict[Hashable, str] = {key: find_reduction(one).name for key, one in reduction.items()}
    for name in given.keys() - {"*"}:
        _check_exists(dataset, name, "reduction")
    if "*" not in given and (lacking := [name for name in pooled if name not in given]):
        raise PoolingError(
            f"reduction has no entry for {listed(lacking)}. Add '*' for the rest, as in "
            "{'*': 'mean'}, or leave them out with variables."
        )
    return {name: given.get(name) or given["*"] for name in pooled}


def _check_exists(dataset: xr.Dataset, name: Hashable, option: str) -> None:
    if name not in dataset.data_vars:
        raise PoolingError(
            f"{option} names {name!r}, but there is no such variable. "
            f"Choose among {listed(find_data(dataset))}."
        )
