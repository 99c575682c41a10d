"""Which variables are pooled, and which are copied or left out."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import xarray as xr

from xpool.errors import listed
from xpool.labels.centres import Axes
from xpool.labels.dims import (
    PooledDims,
    RasterDims,
    is_on_another_grid,
)
from xpool.labels.georeferencing import Pixels, RasterAxes, is_cell_size, raster_order
from xpool.labels.kinds import MEASURES, Kind, find_kinds
from xpool.labels.placed import Placed
from xpool.labels.references import claims, formula_terms
from xpool.labels.roles import angle, find_bounds, find_data, find_grid_mappings
from xpool.labels.times import holds_times, lacks_reduction
from xpool.operations.choosing import check_exists, choose_reductions
from xpool.operations.request import Request
from xpool.operations.windows import find_windows, place_windows
from xpool_kernels import PoolingError
from xpool_kernels.dtypes import is_poolable
from xpool_kernels.reductions import find_reduction
from xpool_kernels.window import Axis, tiled


@dataclass(frozen=True)
class Selection:
    """What becomes of each variable of a dataset."""

    dims: PooledDims
    """Those of the largest pooled variable. Only in a file that names none have others theirs."""
    raster: RasterDims | None
    """None if there are only series."""
    axes: Axes
    placed: Mapping[Hashable, Placed]
    times: frozenset[Hashable]
    """The pooled dimensions that have dates."""
    horizontal: Axes
    """The raster's, in the options' order. One that is not pooled has windows of one cell."""
    planes: Mapping[Hashable, PooledDims]
    reductions: Mapping[Hashable, str]
    origins: Mapping[Hashable, Hashable]
    """All three by the names of the pooled results. Those of a list are not their variable's."""
    kinds: Mapping[Hashable, Kind]
    assumed: Mapping[Hashable, Kind]
    """Those kinds for which ``"auto"`` chose the reduction."""
    copied: Sequence[Hashable]
    labels: Sequence[Hashable]
    """Coordinates, bounds and grid mappings that belong with those."""
    warnings: Sequence[str]

    def axes_of(self, name: Hashable, variable: xr.Variable) -> dict[Hashable, Axis]:
        """Also for a coordinate that is pooled like data."""
        dims = self.planes.get(name, self.dims)
        return {dim: self.axes[dim] for dim in dims if dim in variable.dims}

    def result_sizes(self, name: Hashable, variable: xr.Variable) -> dict[Hashable, int]:
        return {**variable.sizes} | {
            d: one.count for d, one in self.axes_of(name, variable).items()
        }

    @property
    def moves_raster(self) -> bool:
        return not self.axes.keys().isdisjoint(self.raster or ())

    @property
    def raster_axes(self) -> RasterAxes | None:
        """None unless the raster's cells change, and stay evenly spaced."""
        if self.raster is None or not self.moves_raster:
            return None
        y, x = (
            self.placed[dim].pixels if dim in self.placed else Pixels.of(self.horizontal[dim])
            for dim in self.raster
        )
        return y and x and RasterAxes(y, x)


def select(dataset: xr.Dataset, request: Request, *, backward: bool = False) -> Selection:
    asked = find_data(dataset) if request.variables is None else _asked(dataset, request.variables)
    windows = find_windows(dataset, asked, request)
    image = request.format if request.format and request.format.is_image else None
    # An image has no room for the terms, and a gradient no use for them.
    takes_terms = not (backward or image)
    terms = formula_terms(dataset, labels_of(dataset, asked)) if takes_terms else []
    terms = [name for name in terms if name in dataset.data_vars and name not in asked]

    dims, axes, kinds = windows.dims, dict(windows.axes), find_kinds(dataset)
    # The coefficients of model levels say where these lie, as a coordinate does.
    of_levels = {
        name
        for name in formula_terms(dataset, dataset.variables)
        if {*windows.horizontal, *windows.times}.isdisjoint(dataset[name].dims)
    }
    of_levels |= {bounds for name, bounds in find_bounds(dataset).items() if name in of_levels}
    pooled: dict[Hashable, PooledDims] = {}
    copied: list[Hashable] = []
    left_out: dict[Hashable, str] = {}
    # Many variables share their dimensions, and each look goes through all the labels.
    layouts = {one.dims: one for one in dataset.variables.values() if windows.inseparable}
    maps = {
        d for d, one in layouts.items() if is_on_another_grid(dataset, one, windows.inseparable)
    }
    for name in (*asked, *terms):
        variable, plane = dataset.variables[name], windows.planes.get(name, dims)
        flat, pair = (windows.horizontal, windows.inseparable) if plane == dims else (plane, plane)
        own = tuple(dim for dim in plane if dim in variable.dims)
        is_map = variable.dims in maps or not {*pair}.isdisjoint(own)
        if image and not (backward or is_map) and {*flat}.isdisjoint(variable.dims):
            left_out[name] = f"format {image.name} holds only planes, unlike zarr"
        elif not is_map and (not own or name in of_levels or (pair and is_cell_size(name))):
            copied.append(name)
        elif is_map and not {*pair} <= {*own}:
            left_out[name] = f"not along {_all_of(pair)}"
        elif kinds.get(name) is MEASURES and windows.times & {*own} and {*own} - windows.times:
            left_out[name] = "cell measures that change with time, which needs a step of its own"
        elif reason := _obstacle(variable, backward):
            left_out[name] = reason
        elif plane != dims and (misfit := _misfit(dataset, plane, axes, request)):
            left_out[name] = misfit
        else:
            pooled[name] = own
            axes |= {} if plane == dims else place_windows(dataset, plane, request)[0]

    # Over time, a cell's area or volume is a value like any other.
    over_time = {name for name, own in pooled.items() if windows.times.intersection(own)}
    kinds = {n: kind for n, kind in kinds.items() if kind is not MEASURES or n not in over_time}
    chosen = choose_reductions(dataset, list(pooled), terms, kinds, request)
    reductions, origins, assumed, doubts = chosen
    if backward and origins.keys() != pooled.keys():
        raise PoolingError(
            "A gradient is that of one reduction for each variable. Give no list.",
            option="reduction",
        )
    pooled = {name: pooled[origin] for name, origin in origins.items()}
    kinds |= {name: kinds[origin] for name, origin in origins.items() if origin in kinds}
    variables = {name: dataset.variables[origin] for name, origin in origins.items()}
    fixed = [name for name in assumed if not find_reduction(reductions[name]).has_gradient]
    if backward and len(fixed) < len(pooled):
        left_out |= {name: f"{kinds[name].name} have no gradient" for name in fixed}
    timeless = [n for n in pooled if lacks_reduction(variables[n], reductions[n])]
    if len(timeless) < len(pooled):
        left_out |= {name: f"times have no {reductions[name]}" for name in timeless}
    pooled = {name: plane for name, plane in pooled.items() if name not in left_out}

    if request.variables is not None and (refused := _problems(left_out, asked)):
        raise PoolingError(
            f"Cannot pool {' or '.join(refused)}. Choose other variables or dims.",
            option="variables",
        )
    if not pooled:
        raise PoolingError(
            f"No variable holds numbers along {_all_of(dims)}. Choose other variables or dims.",
            option="variables" if request.variables is not None else "dims",
        )
    flat = windows.horizontal
    if all(windows.planes.get(origins[name], dims) != dims for name in pooled):
        dims = next(iter(pooled.values()))
        flat = dims[-2:] if dims[1:] else ()
    on_map = [one for name in pooled if {*flat} <= {*(one := variables[name]).dims}]
    warnings = [f"Left out {one}." for one in _problems(left_out, left_out)] + doubts
    return Selection(
        dims=dims,
        raster=raster_order(dataset, flat, on_map[0]) if flat and on_map else None,
        axes=axes,
        placed=windows.placed,
        horizontal={dim: axes.get(dim) or tiled(dataset.sizes[dim]) for dim in flat},
        times=windows.times,
        planes=pooled,
        reductions={name: reductions[name] for name in pooled},
        origins={name: origins[name] for name in pooled},
        kinds=kinds,
        assumed=assumed,
        copied=copied,
        labels=labels_of(dataset, [*map(origins.get, pooled), *copied]),
        warnings=[*warnings, *windows.warnings],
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
        raise PoolingError(
            "variables is empty. Name some, or leave it out to pool them all.", option="variables"
        )
    for name in names:
        check_exists(dataset, name, "variables")
    # Beside data, latitudes and longitudes come along as its labels.
    data = [name for name in names if not angle(name, dataset.variables[name])]
    return data if any(dataset.variables[name].ndim >= 2 for name in data) else names


def _obstacle(variable: xr.Variable, backward: bool) -> str | None:
    if len({*variable.dims}) < variable.ndim:
        return "twice along one dimension"
    is_usable = is_poolable(variable.dtype) or (holds_times(variable) and not backward)
    return None if is_usable else "not numbers"


def _misfit(dataset: xr.Dataset, plane: PooledDims, axes: Axes, request: Request) -> str | None:
    """For an array that is pooled along dimensions of its own."""
    try:
        own, _ = place_windows(dataset, plane, request)
    except PoolingError:
        return "smaller than a window"
    agrees = all(axes.get(dim, axis) == axis for dim, axis in own.items())
    return None if agrees else "its rows are another's columns"


def _all_of(dims: PooledDims) -> str:
    return f"both {str(dims[0])!r} and {str(dims[1])!r}" if len(dims) == 2 else listed(dims)


def _problems(left_out: Mapping[Hashable, str], among: Iterable[Hashable]) -> list[str]:
    names: dict[str, list[Hashable]] = {}
    for name in filter(left_out.__contains__, among):
        names.setdefault(left_out[name], []).append(name)
    return [f"{listed(some)} ({reason})" for reason, some in names.items()]
