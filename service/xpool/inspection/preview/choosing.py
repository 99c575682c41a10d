"""Which plane of the source and of the result to show. Only metadata is read."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from math import prod
from typing import Any

import numpy as np
import xarray as xr

from xpool.errors import UnavailableError, listed
from xpool.formats.variables import UNNAMED
from xpool.inspection.describe import as_text
from xpool.inspection.preview.compass import Compass, find_compass
from xpool.inspection.preview.document import Position, Preview
from xpool.inspection.preview.following import Steps
from xpool.inspection.preview.sampling import ONE_ROW, Plane
from xpool.inspection.preview.series import Series, find_series, label_at
from xpool.labels.dims import RasterDims, with_dims
from xpool.labels.georeferencing import raster_order
from xpool.labels.roles import find_data
from xpool.operations import Request
from xpool.operations.selection import Selection, select
from xpool.schema.formats import FORMATS
from xpool.schema.request import FormatName, JobSpec
from xpool.schema.step import Location
from xpool.sources.subsets import find_subset
from xpool_kernels import PoolingError

_ONE_CELL = "Each map of the result is one cell."


@dataclass(frozen=True)
class PreviewChoice:
    """The variable, slice and level that a caller wants to see."""

    variable: str | None = None
    indexes: Sequence[int] = ()
    """Along the result's dimensions that the picture does not have, in order. The rest are 0."""
    level: int | None = None


@dataclass(frozen=True)
class Map:
    """A plane to paint. Without a compass, its first row is on top."""

    plane: Plane
    compass: Compass | None


@dataclass(frozen=True)
class Planes:
    """What a worker needs to draw a preview."""

    preview: Preview
    """The answer, still without its pictures."""
    source: Map | Series | None
    result: Map | Series
    is_gradient: bool
    is_mode: bool = False
    """Then whole numbers are classes, though no attribute may say so."""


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
        steps = Steps.of(spec, FORMATS[written_as], whole, open_grid, level)
        source = _shown_part(spec, whole) if steps.changes_slices else steps.outline
        if steps.has_classes:  # The source has no slice for one class.
            planes = _result_alone(spec, result, choice)
        else:
            planes = _planes(spec, written_as, steps, source, result, choice)
    except _BadChoiceError:
        raise
    except PoolingError as error:
        planes = _result_alone(spec, result, choice)
        is_grown = spec.inputs.append and isinstance(error, _ChangedError)
        reason = "It is only a part of what the target was made from." if is_grown else error
        planes.preview.notes.append(as_text(f"The source cannot be shown. {reason}"))
    if planes.result.plane.shape == (1, 1) and spec.process == "pool":
        planes.preview.notes.append(_ONE_CELL)
    planes.preview.level, planes.preview.levels = level, levels
    return planes


class _BadChoiceError(PoolingError):
    """A preview of a variable or slice that does not exist."""


class _ChangedError(PoolingError):
    """The source does not fit the result."""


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
    pooled = _stored(written_as, steps, plane, result)
    preview.shared_scale = not is_gradient and steps.keeps_scale(name)
    found = {dim: steps.source_index(name, dim, index) for dim, index in plane.at.items()}
    at = {dim: index for dim, index in found.items() if index is not None}
    own_names = {new: old for old, new in steps.renamed.items()}
    dims = RasterDims(*(own_names.get(dim, dim) for dim in plane.dims))
    origin = source.variables[steps.origin(name)]
    unpooled = Plane(name, origin, dims, dict.fromkeys(found, 0) | at, inputs.nodata)
    compass = find_compass(source, unpooled)
    # An .npy file has no labels. A result with none of its own runs as its source does.
    labelled = steps.outline if written_as == "npy" and steps.renamed else result
    # A GeoTIFF's transform would make a map of an image.
    result_compass = compass and (find_compass(labelled, pooled) or compass)
    shown: Map | Series | None = None
    if len(at) < len(found):
        preview.notes.append("The source has no cell in this window.")
    else:
        shown = _figure(spec, source, unpooled, compass)
    if isinstance(shown, Map) and steps.changes_slices:
        along = steps.pooled_dims(name)
        preview.source_slice = _positions(source, {d: i for d, i in at.items() if d in along})
    figure = _figure(spec, labelled, pooled, result_compass)
    return Planes(preview, shown, figure, is_gradient, steps.is_mode(name))


def _figure(
    spec: JobSpec, dataset: xr.Dataset, plane: Plane, compass: Compass | None
) -> Map | Series:
    """A pyramid's level is a picture, however few rows it has."""
    series = None if spec.process == "pyramid" else find_series(dataset, plane)
    return series or Map(plane, compass)


def _result_alone(spec: JobSpec, result: xr.Dataset, choice: PreviewChoice) -> Planes:
    if all(result.variables[name].ndim < 2 for name in find_data(result)):
        name, preview = _chosen([one for one in find_data(result) if result[one].ndim], choice)
        pairs = []
    else:
        dims = spec.inputs.dims or ()
        pair = dims if len(dims) == 2 and {*dims} <= {*result.dims} else None
        selection = select(result, Request(window=1, dims=pair, reduction="max"))
        # Those with fewer dimensions may only have been copied.
        names = sorted(selection.reductions, key=lambda one: -result.variables[one].ndim)
        name, preview = _chosen(names, choice)
        pairs = _pairs(selection, name, pair is not None, {})
    plane = _plane(result, pairs, name, choice, preview)
    figure = _figure(spec, result, plane, find_compass(result, plane))
    return Planes(
        preview, None, figure, spec.process == "backward", spec.inputs.reduction == "mode"
    )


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
) -> Plane:
    """Along the first pair that the variable has. It notes its place in the preview."""
    variable = dataset.variables[name]
    if variable.ndim < 2:
        return Plane(
            name,
            variable,
            RasterDims(ONE_ROW, *variable.dims),
            _slice(variable, variable.dims, choice.indexes),
        )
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
    return label_at(dataset.variables[dim], index) if dim in dataset.indexes else ""


def _stored(written_as: FormatName, steps: Steps, plane: Plane, result: xr.Dataset) -> Plane:
    """A plane of the outline, where the result's file has it."""
    if written_as == "geotiff":
        return _band(steps, plane, result)
    variable = result.variables.get(UNNAMED if written_as in ("ome-zarr", "npy") else plane.name)
    if written_as == "npy" and variable is not None and variable.ndim == plane.variable.ndim:
        variable = with_dims(variable, plane.variable.dims)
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
    return _ChangedError("It has changed since the job ran.")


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
