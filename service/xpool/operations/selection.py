"""Which variables are pooled, and which are copied or left out."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import xarray as xr

from xpool.errors import listed
from xpool.labels.centres import Axes
from xpool.labels.dims import PooledDims, RasterDims, find_planes, is_on_another_grid
from xpool.labels.georeferencing import raster_order
from xpool.labels.kinds import Kind, find_kinds
from xpool.labels.references import claims, formula_terms
from xpool.labels.roles import angle, find_bounds, find_data, find_grid_mappings
from xpool.labels.times import holds_times, lacks_reduction
from xpool.operations.choosing import check_exists, choose_reductions
from xpool.operations.request import Request
from xpool_kernels import PoolingError
from xpool_kernels.dtypes import is_poolable
from xpool_kernels.reductions import REDUCTIONS
from xpool_kernels.window import Axis


@dataclass(frozen=True)
class Selection:
    """What becomes of each variable of a dataset."""

    dims: PooledDims
    """Those of the largest pooled variable. Only in a file that names none have others theirs."""
    raster: RasterDims
    axes: Axes
    planes: Mapping[Hashable, PooledDims]
    reductions: Mapping[Hashable, str]
    """Both for the variables to pool."""
    kinds: Mapping[Hashable, Kind]
    assumed: Mapping[Hashable, Kind]
    """Those kinds for which ``"auto"`` chose the reduction."""
    copied: Sequence[Hashable]
    labels: Sequence[Hashable]
    """Coordinates, bounds and grid mappings that belong with those."""
    warnings: Sequence[str]

    def plane_of(self, name: Hashable) -> PooledDims:
        """Also for a coordinate that is pooled like data."""
        return self.planes.get(name, self.dims)


def select(dataset: xr.Dataset, request: Request, *, backward: bool = False) -> Selection:
    asked = find_data(dataset) if request.variables is None else _asked(dataset, request.variables)
    planes = find_planes(dataset, asked, request.dims)
    image = request.format if request.format and request.format.is_image else None
    # An image has no room for the terms, and a gradient no use for them.
    takes_terms = not (backward or image)
    terms = formula_terms(dataset, labels_of(dataset, asked)) if takes_terms else []
    terms = [name for name in terms if name in dataset.data_vars and name not in asked]

    dims = next(iter(planes.values()))
    axes = _axes(dataset, dims, request)
    pooled: dict[Hashable, PooledDims] = {}
    copied: list[Hashable] = []
    left_out: dict[Hashable, str] = {}
    # Many variables share their dimensions, and each look goes through all the labels.
    layouts = {one.dims: one for one in dataset.variables.values()}
    maps = {own for own, one in layouts.items() if is_on_another_grid(dataset, one, dims)}
    for name in (*asked, *terms):
        variable, plane = dataset.variables[name], planes.get(name, dims)
        if {*plane}.isdisjoint(variable.dims) and variable.dims not in maps:
            if image and not backward:
                left_out[name] = f"format {image.name} holds only planes, unlike zarr"
            else:
                copied.append(name)
        elif reason := _obstacle(variable, plane, backward) or _misfit(
            dataset, plane, axes, request
        ):
            left_out[name] = reason
        else:
            pooled[name], axes = plane, axes | _axes(dataset, plane, request)

    kinds = find_kinds(dataset)
    reductions, assumed, doubts = choose_reductions(dataset, list(pooled), terms, kinds, request)
    flat = [name for name in assumed if not REDUCTIONS[reductions[name]].has_gradient]
    if backward and len(flat) < len(pooled):
        left_out |= {name: f"{kinds[name].name} have no gradient" for name in flat}
    timeless = [n for n in pooled if lacks_reduction(dataset.variables[n], reductions[n])]
    if len(timeless) < len(pooled):
        left_out |= {name: f"times have no {reductions[name]}" for name in timeless}
    pooled = {name: plane for name, plane in pooled.items() if name not in left_out}

    if request.variables is not None and (refused := _problems(left_out, asked)):
        raise PoolingError(f"Cannot pool {' or '.join(refused)}. Choose other variables or dims.")
    if not pooled:
        raise PoolingError(
            f"No variable holds numbers along {_both(dims)}. Choose other variables or dims."
        )
    first = next(iter(pooled))
    dims = dims if dims in pooled.values() else pooled[first]
    first = next(name for name, plane in pooled.items() if plane == dims)
    return Selection(
        dims=dims,
        raster=raster_order(dataset, dims, dataset.variables[first]),
        axes=axes,
        planes=pooled,
        reductions={name: reductions[name] for name in pooled},
        kinds=kinds,
        assumed=assumed,
        copied=copied,
        labels=labels_of(dataset, [*pooled, *copied]),
        warnings=[f"Left out {one}." for one in _problems(left_out, left_out)] + doubts,
    )


def labels_of(dataset: xr.Dataset, kept: Sequence[Hashable]) -> list[Hashable]:
    """All labels, but for those that only other variables have, by their dimensions or by name."""
    data = {*find_data(dataset), *kept}

    def dims_of(names: set[Hashable]) -> set[Hashable]:
        return {dim for name in names for dim in dataset.variables[name].dims}

    gone = dims_of(data) - dims_of(set(kept))
    foreign = claims(dataset, data) - claims(dataset, kept) - find_grid_mappings(dataset)
    owners = {bounds: owner for owner, bounds in find_bounds(dataset).items()}
    return [
        name
        for name in dataset.variables
        if name not in data and not gone & dims_of({owners.get(name, name)})
        if owners.get(name) not in data and owners.get(name, name) not in foreign
    ]


def only(dataset: xr.Dataset, names: Sequence[Hashable]) -> xr.Dataset:
    return dataset.drop_vars(set(dataset.variables) - set(names)).copy()


def _asked(dataset: xr.Dataset, variables: str | Sequence[Hashable]) -> list[Hashable]:
    several = isinstance(variables, Iterable) and not isinstance(variables, str)
    names = list(dict.fromkeys(variables if several else [variables]))
    if not names:
        raise PoolingError("variables is empty. Name some, or leave it out to pool them all.")
    for name in names:
        check_exists(dataset, name, "variables")
    # Beside data, latitudes and longitudes come along as its labels.
    data = [name for name in names if not angle(name, dataset.variables[name])]
    return data if any(dataset.variables[name].ndim >= 2 for name in data) else names


def _axes(dataset: xr.Dataset, plane: PooledDims, request: Request) -> dict[Hashable, Axis]:
    axes = request.axes([dataset.sizes[dim] for dim in plane], [repr(str(dim)) for dim in plane])
    return dict(zip(plane, axes, strict=True))


def _obstacle(variable: xr.Variable, plane: PooledDims, backward: bool) -> str | None:
    if not {*plane} <= {*variable.dims} or len({*variable.dims}) < variable.ndim:
        return f"not along {_both(plane)}"
    is_usable = is_poolable(variable.dtype) or (holds_times(variable) and not backward)
    return None if is_usable else "not numbers"


def _misfit(dataset: xr.Dataset, plane: PooledDims, axes: Axes, request: Request) -> str | None:
    """For an array that is pooled along dimensions of its own."""
    try:
        own = _axes(dataset, plane, request)
    except PoolingError:
        return "smaller than a window"
    agrees = all(axes.get(dim, axis) == axis for dim, axis in own.items())
    return None if agrees else "its rows are another's columns"


def _both(plane: PooledDims) -> str:
    return f"both {str(plane[0])!r} and {str(plane[1])!r}"


def _problems(left_out: Mapping[Hashable, str], among: Iterable[Hashable]) -> list[str]:
    names: dict[str, list[Hashable]] = {}
    for name in filter(left_out.__contains__, among):
        names.setdefault(left_out[name], []).append(name)
    return [f"{listed(some)} ({reason})" for reason, some in names.items()]
