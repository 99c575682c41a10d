"""From a job's inputs to the request of each of its steps."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any

import xarray as xr

from xpool.labels.bbox import find_raster
from xpool.operations import Request
from xpool.operations.classes import Census
from xpool.operations.levels import PyramidRequest
from xpool.operations.masks import Mask, parse_mask
from xpool.schema.formats import Format
from xpool.schema.request import Inputs, JobSpec, about_step
from xpool.schema.step import Location, Step, VariableSource
from xpool.sources.opening import Sources
from xpool.sources.subsets import Subset, find_subset
from xpool_kernels.errors import concerning


def source_subset(inputs: Inputs, source: xr.Dataset) -> Subset:
    """The cells that a job starts from. Along a grid's dimensions, ``bbox`` leaves them all."""
    _, gridded = _boxed_step(inputs, source)
    select = inputs.select or {}
    if not gridded:
        return find_subset(source, select, inputs.bbox)
    selected = find_subset(source, select, None)
    if len(gridded) == 2:
        return selected
    boxed = find_subset(source, select, inputs.bbox)
    cells = {dim: one for dim, one in boxed.cells.items() if dim not in gridded}
    shifts = {n: one for n, one in boxed.shifts.items() if gridded.isdisjoint(source[n].dims)}
    return Subset(source, {**selected.cells, **cells}, shifts)


def _boxed_step(inputs: Inputs, source: xr.Dataset) -> tuple[Step | None, set[Hashable]]:
    """The step whose target cells ``bbox`` picks, and along which of the rows and columns."""
    steps = [step for step in inputs.steps if step.like or step.resolution]
    if inputs.bbox is None or not steps or (raster := find_raster(source)) is None:
        return None, set()
    for step in steps:
        if gridded := {dim for dim in raster if _has_grid_along(step, dim, source)}:
            return step, gridded
    return None, set()


def _has_grid_along(step: Step, dim: Hashable, source: xr.Dataset) -> bool:
    """For a horizontal dimension."""
    if isinstance(step.resolution, dict):
        return dim in step.resolution
    if isinstance(step.window, dict) and dim in step.window:
        return False
    if step.dims is None:
        return True
    stored = max((one.dims for one in source.variables.values() if dim in one.dims), key=len)
    place = stored.index(dim)
    return not {dim, place, place - len(stored), str(place)}.isdisjoint(step.dims)


def bare_requests(
    spec: JobSpec, format: Format, source: xr.Dataset, open_grid: Callable[[Location], xr.Dataset]
) -> list[Request]:
    """Without weights and mask, which change no window and may need other files."""
    kind = PyramidRequest if spec.process == "pyramid" else Request
    requests, engine = [], spec.inputs.engine
    boxed, _ = _boxed_step(spec.inputs, source)
    for depth, step in enumerate(spec.inputs.steps):
        engine = step.engine if "engine" in step.model_fields_set else engine
        own: dict[str, Any] = {"engine": engine, "format": format, "weights": None, "mask": None}
        own["census"] = Census(defers=True)
        with about_step(depth):
            own["like"] = None if step.like is None else open_grid(step.like)
        own["bbox"] = spec.inputs.bbox if step is boxed else None
        requests.append(kind.among(dict(step) | own))
    return requests


def open_requests(spec: JobSpec, format: Format, sources: Sources, subset: Subset) -> list[Request]:
    requests = bare_requests(spec, format, subset.source, sources.open_grid)
    for depth, step in enumerate(spec.inputs.steps):
        with about_step(depth), concerning("weights"):
            weights = _weights(step.weights, sources, subset)
        requests[depth] = replace(requests[depth], weights=weights)
    return [replace(requests[0], mask=_mask(spec.inputs.mask, sources, subset)), *requests[1:]]


def _weights(given: Any, sources: Sources, subset: Subset) -> Any:
    if not isinstance(given, VariableSource):
        return given
    return subset.of_companion(sources.open_variable("weights", given.source, given.variable))


@concerning("mask")
def _mask(given: str | VariableSource | None, sources: Sources, subset: Subset) -> Mask | None:
    if not isinstance(given, VariableSource):
        return None if given is None else parse_mask(given)
    mask = parse_mask(given.variable or "")
    array = sources.open_variable("mask", given.source, mask.name)
    return replace(mask, name=str(array.name), array=subset.of_companion(array))
