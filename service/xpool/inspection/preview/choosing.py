"""Which plane of the source and of the result to show. Only metadata is read."""

import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from math import prod
from typing import Any

import cftime
import numpy as np
import xarray as xr

from xpool.errors import UnavailableError, listed
from xpool.formats.variables import UNNAMED
from xpool.inspection.describe import as_text
from xpool.inspection.preview.compass import Compass, find_compass
from xpool.inspection.preview.document import Position, Preview
from xpool.inspection.preview.following import Steps
from xpool.inspection.preview.sampling import Plane
from xpool.labels.dims import RasterDims
from xpool.labels.georeferencing import raster_order
from xpool.labels.roles import find_data, text
from xpool.operations import Request
from xpool.operations.selection import Selection, select
from xpool.schema.formats import FORMATS
from xpool.schema.request import FormatName, JobSpec
from xpool.schema.step import Location
from xpool.sources.subsets import find_subset
from xpool_kernels import PoolingError

_SERIES = "This variable is a series, and has no map to draw. Download the result to plot it."
_ONE_CELL = "Each map of the result is one cell. Download it to plot these as a series."


@dataclass(frozen=True)
class PreviewChoice:
    """The variable, slice and level that a caller wants to see."""

    variable: str | None = None
    indexes: Sequence[int] = ()
    """Along the result's dimensions that the picture does not have, in order. The rest are 0."""
    level: int | None = None


@dataclass(frozen=True)
class Planes:
    """What a worker needs to draw a preview."""

    preview: Preview
    """The answer, still without its pictures."""
    source: Plane | None = None
    result: Plane | None = None
    compass: Compass | None = None
    """A series has none of the three."""
    is_gradient: bool = False
    result_compass: Compass | None = None
    """Where the result has another's grid, which may run the other way."""


def choose_planes(
    spec: JobSpec,
    written_as: FormatName,
    open_source: Callable[[], xr.Dataset],
    open_result: Callable[[str | None], xr.Dataset],
    open_grid: Callable[[Location], xr.Dataset],
    choice: PreviewChoice,
) -> Planes:
    """``open_result`` takes a group. A result is shown alone if its source is gone."""
    level, levels = _level(spec, open_result, choice.level)
    result = open_result(None if level is None else str(level))
    try:
        whole = open_source()
        steps = Steps.of(spec, FORMATS[written_as], whole, open_grid)
        source = _shown_part(spec, whole) if spec.process == "pool" else steps.outline
        if steps.has_classes:  # The source has no slice for one class.
            planes = _result_alone(spec, result, choice)
        else:
            planes = _planes(spec, written_as, steps, source, result, choice)
    except _BadChoiceError:
        raise
    except PoolingError as error:
        planes = _result_alone(spec, result, choice)
        planes.preview.notes.append(as_text(f"The source cannot be shown. {error}"))
    if planes.result and planes.result.shape == (1, 1) and spec.process == "pool":
        planes.preview.notes.append(_ONE_CELL)
    planes.preview.level, planes.preview.levels = level, levels
    return planes


class _BadChoiceError(PoolingError):
    """A preview of a variable or slice that does not exist."""


def _shown_part(spec: JobSpec, source: xr.Dataset) -> xr.Dataset:
    select = spec.inputs.select or {}
    # A box may hold cells of a finer grid, and none of the source's.
    with suppress(PoolingError):
        return find_subset(source, select, spec.inputs.bbox).of(source)
    return find_subset(source, select, None).of(source)


def _planes(
    spec: JobSpec,
    written_as: FormatName,
    steps: Steps,
    source: xr.Dataset,
    result: xr.Dataset,
    choice: PreviewChoice,
) -> Planes:
    inputs, is_gradient = spec.inputs, spec.process == "backward"
    name, preview = _chosen(steps.names, choice)
    # A GeoTIFF's bands are maps, whichever dimensions were pooled.
    is_named = inputs.dims is not None and written_as != "geotiff"
    plane = _plane(
        steps.outline,
        _pairs(steps.selections[0], name, is_named, steps.renamed),
        name,
        choice,
        preview,
    )
    if plane is None:
        return Planes(preview)
    if written_as == "geotiff":
        pooled = _band(steps, plane, result)
    else:
        pooled = _like(plane, result.variables.get(UNNAMED if written_as == "ome-zarr" else name))
    preview.shared_scale = not is_gradient and steps.keeps_scale(name)
    found = {dim: steps.source_index(name, dim, index) for dim, index in plane.at.items()}
    at = {dim: index for dim, index in found.items() if index is not None}
    own_names = {new: old for old, new in steps.renamed.items()}
    dims = RasterDims(*(own_names.get(dim, dim) for dim in plane.dims))
    turned = find_compass(steps.outline, plane.dims, plane.at) if steps.renamed else None
    compass = find_compass(source, dims, dict.fromkeys(found, 0) | at)
    if len(at) < len(found):
        preview.notes.append("The source has no cell in this window.")
        return Planes(preview, None, pooled, compass, is_gradient, turned)
    along = steps.pooled_dims(name)
    if spec.process == "pool":
        preview.source_slice = _positions(source, {d: i for d, i in at.items() if d in along})
    unpooled = Plane(name, source.variables[steps.origin(name)], dims, at, inputs.nodata)
    return Planes(preview, unpooled, pooled, compass, is_gradient, turned)


def _result_alone(spec: JobSpec, result: xr.Dataset, choice: PreviewChoice) -> Planes:
    dims = spec.inputs.dims or ()
    pair = dims if len(dims) == 2 and {*dims} <= {*result.dims} else None
    if all(result.variables[name].ndim < 2 for name in find_data(result)):
        _, preview = _chosen(find_data(result), choice)
        preview.notes.append(_SERIES)
        return Planes(preview)
    selection = select(result, Request(window=1, dims=pair, reduction="max"))
    name, preview = _chosen(list(selection.reductions), choice)
    plane = _plane(result, _pairs(selection, name, pair is not None, {}), name, choice, preview)
    compass = find_compass(result, plane.dims, plane.at) if plane else None
    return Planes(preview, None, plane, compass, spec.process == "backward")


def _chosen(pooled: Sequence[Hashable], choice: PreviewChoice) -> tuple[Hashable, Preview]:
    names = {as_text(name): name for name in pooled}
    shown = next(iter(names), "") if choice.variable is None else choice.variable
    if shown not in names:
        raise _BadChoiceError(f"{shown!r} was not pooled. Set variable to one of {listed(names)}.")
    return names[shown], Preview(
        variable=shown, variables=list(names), slice=[], level=None, levels=None, notes=[]
    )


def _pairs(
    selection: Selection, name: Hashable, is_named: bool, renamed: Mapping[Hashable, Hashable]
) -> list[Sequence[Hashable]]:
    """The dimensions to show, best first: a map's, unless ``dims`` named another pair."""
    own = selection.planes.get(name, ())
    pairs = (own if is_named else (), selection.raster or (), own)
    return [[renamed.get(dim, dim) for dim in pair] for pair in pairs]


def _plane(
    dataset: xr.Dataset,
    pairs: Sequence[Sequence[Hashable]],
    name: Hashable,
    choice: PreviewChoice,
    preview: Preview,
) -> Plane | None:
    """Along the first pair that the variable has. It notes its place in the preview."""
    variable = dataset.variables[name]
    if variable.ndim < 2:
        preview.notes.append(_SERIES)
        return None
    pairs = [*pairs, variable.dims[-2:]]
    pair = next(one for one in pairs if len(one) == 2 and {*one} <= {*variable.dims})
    at = _slice(variable, pair, choice.indexes)
    preview.slice = _positions(dataset, at)
    return Plane(name, variable, raster_order(dataset, pair, variable), at)


def _positions(dataset: xr.Dataset, at: Mapping[Hashable, int]) -> list[Position]:
    return [
        Position(dim=as_text(dim), size=dataset.sizes[dim], index=i, label=_label(dataset, dim, i))
        for dim, i in at.items()
    ]


def _slice(
    variable: xr.Variable, pooled: Sequence[Hashable], indexes: Sequence[int]
) -> dict[Hashable, int]:
    others = [dim for dim in variable.dims if dim not in pooled]
    if len(indexes) > len(others):
        raise _BadChoiceError(f"Give at most one index for each of {listed(others)}.")
    at = dict.fromkeys(others, 0) | dict(zip(others, indexes, strict=False))
    for dim, index in at.items():
        if not 0 <= index < (size := variable.sizes[dim]):
            raise _BadChoiceError(f"{str(dim)!r} has size {size}. Give it an index below that.")
    return at


def _label(dataset: xr.Dataset, dim: Hashable, index: int) -> str:
    if dim not in dataset.indexes:
        return ""
    labels = dataset.variables[dim]
    value, units = labels.to_numpy()[index], str(labels.attrs.get("units", ""))
    if " since " in units:
        with (
            suppress(ValueError, TypeError, OverflowError),
            warnings.catch_warnings(action="ignore"),
        ):
            date = cftime.num2date(value, units, text(labels.attrs, "calendar") or "standard")
            return str(date).removesuffix(" 00:00:00")
    shown = f"{value:.6g}" if labels.dtype.kind == "f" else as_text(value)
    return as_text(f"{shown} {units}").strip()


def _like(plane: Plane, variable: xr.Variable | None) -> Plane:
    if variable is None or _others(variable, plane.dims) != _others(plane.variable, plane.dims):
        raise _changed()
    return replace(plane, variable=variable)


def _band(steps: Steps, plane: Plane, result: xr.Dataset) -> Plane:
    """A GeoTIFF has a band for each plane of each variable, in the source's order."""
    names = set(steps.names)
    shapes = {
        name: list(_others(variable, plane.dims).values())
        for name, variable in steps.outline.variables.items()
        if name in names and {*plane.dims} <= {*variable.dims}
    }
    counts = [prod(shape) for shape in shapes.values()]
    if sum(counts) != result.sizes["band"]:
        raise _changed()
    within = np.ravel_multi_index(tuple(plane.at.values()), shapes[plane.name]) if plane.at else 0
    band = sum(counts[: list(shapes).index(plane.name)]) + int(within)
    return Plane(plane.name, result.variables[UNNAMED], RasterDims("y", "x"), {"band": band})


def _others(variable: xr.Variable, pooled: Sequence[Hashable]) -> Mapping[Any, int]:
    return {dim: size for dim, size in variable.sizes.items() if dim not in pooled}


def _changed() -> PoolingError:
    return PoolingError("It has changed since the job ran.")


def _level(
    spec: JobSpec, open_result: Callable[[str | None], xr.Dataset], level: int | None
) -> tuple[int | None, int | None]:
    """The level to show, and how many there are."""
    if spec.process != "pyramid":
        if level is not None:
            raise PoolingError("Only a pyramid has levels. Leave level out.")
        return None, None
    levels = next(number for number in count(1) if not _opens(open_result, str(number)))
    if level is not None and level >= levels:
        raise PoolingError(f"The pyramid has {levels} levels. Set level to 0 to {levels - 1}.")
    return levels - 1 if level is None else level, levels


def _opens(open_result: Callable[[str], xr.Dataset], group: str) -> bool:
    try:
        open_result(group)
    except UnavailableError:
        raise
    except PoolingError:
        return False
    return True
