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
from xpool.inspection.preview.sampling import Plane
from xpool.labels.dims import RasterDims
from xpool.labels.georeferencing import raster_order
from xpool.labels.roles import text
from xpool.operations import Request
from xpool.operations.selection import Selection, select
from xpool.schema.formats import FORMATS
from xpool.schema.request import FormatName, JobSpec
from xpool_kernels import PoolingError
from xpool_kernels.reductions import REDUCTIONS


@dataclass(frozen=True)
class PreviewChoice:
    """The variable, slice and level that a caller wants to see."""

    variable: str | None = None
    indexes: Sequence[int] = ()
    """Along the dimensions that are not pooled, in order. The rest are 0."""
    level: int | None = None


@dataclass(frozen=True)
class Planes:
    """What a worker needs to draw a preview."""

    preview: Preview
    """The answer, still without its pictures."""
    source: Plane | None
    result: Plane
    compass: Compass
    is_gradient: bool


def choose_planes(
    spec: JobSpec,
    written_as: FormatName,
    open_source: Callable[[], xr.Dataset],
    open_result: Callable[[str | None], xr.Dataset],
    choice: PreviewChoice,
) -> Planes:
    """``open_result`` takes a group. A result is shown alone if its source is gone."""
    level, levels = _level(spec, open_result, choice.level)
    result = open_result(None if level is None else str(level))
    try:
        planes = _planes(spec, written_as, open_source(), result, choice)
    except _BadChoiceError:
        raise
    except PoolingError as error:
        planes = _result_alone(spec, result, choice)
        planes.preview.notes.append(as_text(f"The source cannot be shown. {error}"))
    planes.preview.level, planes.preview.levels = level, levels
    return planes


class _BadChoiceError(PoolingError):
    """A preview of a variable or slice that does not exist."""


def _planes(
    spec: JobSpec,
    written_as: FormatName,
    source: xr.Dataset,
    result: xr.Dataset,
    choice: PreviewChoice,
) -> Planes:
    inputs = spec.inputs
    request = Request(
        window=1,
        dims=inputs.dims,
        variables=inputs.variables,
        reduction=inputs.reduction,
        format=FORMATS[written_as],
    )
    selection = select(source, request, backward=spec.process == "backward")
    plane, preview = _chosen(source, selection, choice)
    reduction = REDUCTIONS[selection.reductions[plane.name]]
    preview.shared_scale = spec.process != "backward" and reduction.statistic.in_range
    if written_as == "geotiff":
        pooled = _band(source, selection, plane, result)
    else:
        name = UNNAMED if written_as == "ome-zarr" else plane.name
        pooled = _like(plane, result.variables.get(name))
    compass = find_compass(source, plane.dims, plane.at)
    marked = replace(plane, nodata=inputs.nodata)
    return Planes(preview, marked, pooled, compass, spec.process == "backward")


def _result_alone(spec: JobSpec, result: xr.Dataset, choice: PreviewChoice) -> Planes:
    dims = spec.inputs.dims if {*(spec.inputs.dims or ())} <= {*result.dims} else None
    selection = select(result, Request(window=1, dims=dims, reduction="max"))
    plane, preview = _chosen(result, selection, choice)
    compass = find_compass(result, plane.dims, plane.at)
    return Planes(preview, None, plane, compass, spec.process == "backward")


def _chosen(
    dataset: xr.Dataset, selection: Selection, choice: PreviewChoice
) -> tuple[Plane, Preview]:
    names = {as_text(name): name for name in selection.reductions}
    shown = next(iter(names)) if choice.variable is None else choice.variable
    if shown not in names:
        raise _BadChoiceError(f"{shown!r} was not pooled. Set variable to one of {listed(names)}.")
    variable = dataset.variables[names[shown]]
    pooled = selection.planes[names[shown]]
    at = _slice(variable, pooled, choice.indexes)
    positions = [
        Position(dim=as_text(dim), size=dataset.sizes[dim], index=i, label=_label(dataset, dim, i))
        for dim, i in at.items()
    ]
    preview = Preview(
        variable=shown, variables=list(names), slice=positions, level=None, levels=None, notes=[]
    )
    return Plane(names[shown], variable, raster_order(dataset, pooled, variable), at), preview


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


def _band(source: xr.Dataset, selection: Selection, plane: Plane, result: xr.Dataset) -> Plane:
    """A GeoTIFF has a band for each plane of each variable, in the source's order."""
    shapes = {
        name: list(_others(variable, plane.dims).values())
        for name, variable in source.variables.items()
        if name in selection.reductions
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
