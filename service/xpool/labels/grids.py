"""Grid windows along one dimension, with the labels of the result."""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
import xarray as xr

from xpool.labels.attributes import still_true, without
from xpool.labels.bbox import BBox, Inside, add_axis
from xpool.labels.dims import axis_of
from xpool.labels.edges import Edges, coordinate_along, find_edges
from xpool.labels.georeferencing import Pixels, stated_transform
from xpool.labels.placed import Placed, with_bounds
from xpool.labels.roles import angle, find_bounds, text
from xpool.labels.targets import by_resolution, by_size, cells_at, cells_under, part, scaled
from xpool.labels.timeline import time_name
from xpool_kernels import PoolingError, checks
from xpool_kernels.dtypes import Array
from xpool_kernels.geometry import checked_size
from xpool_kernels.spans import split_evenly

# A grid that is finer or coarser than this is more likely in the wrong units.
_MOST_GROWTH, _MODEST_GRID = 100, 2**22
_MOST_WIDTHS, _MANY_DEGREES = 10, 20
_NO_REPROJECTION = "Use size or window, or reproject it with gdalwarp, CDO or xESMF."
_UNITS = {"m": "metres", "metre": "metres", "meter": "metres", "km": "kilometres"}


def of_size(dataset: xr.Dataset, dim: Hashable, size: Any, overlap: str) -> Placed:
    cells = dataset.sizes[dim]
    count = checked_size(size, cells, repr(str(dim)))
    axis, pixels = split_evenly(cells, count, overlap), Pixels(0, cells / count, count)
    # Labels that have no edges are interpolated, as for counted windows.
    with suppress(PoolingError):
        source = edges_along(dataset, dim, "size", "the source")
        target = by_size(source, count)
        if source.angle == "latitude" and overlap == "fraction":
            axis = cells_under(source, target, overlap)
        return Placed(axis, _labels(dataset, target), pixels=pixels)
    return Placed(axis, {}, pixels=pixels)


def of_resolution(
    dataset: xr.Dataset,
    resolutions: Mapping[Hashable, Any],
    align: str,
    overlap: str,
    bbox: Sequence[float] | None,
) -> dict[Hashable, Placed]:
    sources = {dim: edges_along(dataset, dim, "resolution", "the source") for dim in resolutions}
    steps = {dim: _positive(one) for dim, one in resolutions.items()}
    grids = {dim: cells_at(sources[dim], step, align) for dim, step in steps.items()}
    counts = [count for _, count in grids.values()]
    # A box may leave little of a fine grid, so that is checked once it is cut.
    if not bbox or max(counts) > _MODEST_GRID or _is_too_coarse(sources, steps):
        _check_units(dataset, sources, steps, counts)
    targets = {dim: by_resolution(sources[dim], *grid) for dim, grid in grids.items()}
    if bbox:
        flat = [dim for dim in targets if axis_of(dataset, dim)]
        targets |= {dim: part(targets[dim], *_inside(dataset, targets[dim], bbox)) for dim in flat}
        _check_units(dataset, sources, steps, [len(one.centres) for one in targets.values()])
    return {
        dim: _placed(sources[dim], target, overlap, _labels(dataset, target))
        for dim, target in targets.items()
    }


def of_other(
    dataset: xr.Dataset,
    dim: Hashable,
    other: xr.Dataset,
    other_dim: Hashable,
    unit: float,
    overlap: str,
    bbox: Sequence[float] | None,
) -> Placed:
    """The other's own labels, under this dataset's names. ``unit`` is its unit in this one's."""
    source = edges_along(dataset, dim, "like", "the source")
    theirs = edges_along(other, other_dim, "like", "like")
    target = replace(scaled(theirs, unit), name=source.name, angle=source.angle)
    indices, shifts = np.arange(len(theirs.centres)), np.zeros(len(theirs.centres))
    if bbox:
        indices, shifts = _inside(dataset, target, bbox)
        target = part(target, indices, shifts)
    labels = _labels_of_other(dataset, source.name, other, theirs, indices, shifts)
    if other_dim != theirs.name and other_dim in other.indexes and dim in dataset.indexes:
        labels[dim] = xr.Variable([dim], other[other_dim].values[indices], other[other_dim].attrs)
    placed = _placed(source, target, overlap, labels)
    if not cells_under(source, target, "touch").cells_present(np.arange(len(indices))).any():
        raise PoolingError(
            f"The grid of like lies beside the source: its {str(theirs.name)!r} {_extent(theirs)}, "
            f"and the source's {_extent(source)}. Check that they have one CRS and the same units."
        )
    return replace(placed, spacing=(part(theirs, indices, shifts) if bbox else theirs).spacing)


def _labels_of_other(
    dataset: xr.Dataset,
    name: Hashable,
    other: xr.Dataset,
    theirs: Edges,
    indices: Array,
    shifts: Array,
) -> dict[Hashable, xr.Variable]:
    """As they are stored, unless a box turns them round the circle."""
    ours, coordinate = dataset.variables[name], other.variables[theirs.name]
    cut, is_turned = part(theirs, indices, shifts), shifts[indices].any()
    is_whole = len(indices) == coordinate.size and not is_turned
    attrs = coordinate.attrs if is_whole else without(coordinate.attrs, "actual_range")
    attrs = still_true(attrs) if is_turned else attrs
    # Bare numbers are in the source's units, unless they come with a CRS.
    if "units" not in attrs and (theirs.angle or not stated_transform(other)):
        attrs = still_true(ours.attrs) | attrs
    values = cut.centres if is_turned else coordinate.to_numpy()[indices]
    label = xr.Variable(ours.dims, values, without(attrs, "bounds"))
    bounds = find_bounds(other).get(theirs.name)
    if bounds is None or other.variables[bounds].size != 2 * coordinate.size:
        return {name: label}
    stored = other.variables[bounds].transpose(*coordinate.dims, ...)
    ends = _pairs(cut) if is_turned else stored.to_numpy()[indices]
    labels = with_bounds(dataset, name, label, ends, (bounds, stored.dims[1]))
    labels[label.attrs["bounds"]].attrs = {} if is_turned else stored.attrs
    return labels


def edges_along(dataset: xr.Dataset, dim: Hashable, option: str, whose: str) -> Edges:
    name, bounds = coordinate_along(dataset, dim), find_bounds(dataset).values()
    is_under_angles = any(
        one.ndim > 1 and dim in one.dims[-2:] and angle(other, one) and other not in bounds
        for other, one in dataset.variables.items()
    )
    terms, needs = stated_transform(dataset), f"{option} needs 1-D coordinates, and"
    if terms and (terms[1] or terms[3]) and axis_of(dataset, dim):
        raise PoolingError(f"{needs} {whose} is a rotated raster. {_NO_REPROJECTION}")
    if is_under_angles and (name is None or only_numbers_cells(name, dataset.variables[name])):
        raise PoolingError(f"{needs} the grid of {whose} is curvilinear. {_NO_REPROJECTION}")
    if name is None:
        advice = "a period, as in window time=1D" if time_name(dataset, dim) else "size or window"
        raise PoolingError(f"{needs} {str(dim)!r} of {whose} has none in numbers. Use {advice}.")
    return find_edges(dataset, name, whose)


def only_numbers_cells(name: Hashable, variable: xr.Variable) -> bool:
    is_projected = "projection" in text(variable.attrs, "standard_name")
    return text(variable.attrs, "units") in ("", "1") and not (
        is_projected or angle(name, variable)
    )


def _positive(resolution: Any) -> float:
    number = None if isinstance(resolution, bool) else checks.number("resolution", resolution)
    if not isinstance(number, int | float) or not 1e-100 < number < 1e100:
        raise PoolingError(f"resolution must be a number above 0, not {resolution!r}.")
    # A float32's 0.1 stands for 0.1.
    return float(str(resolution)) if isinstance(resolution, np.floating) else float(number)


def _is_too_coarse(sources: Mapping[Hashable, Edges], steps: Mapping[Hashable, float]) -> bool:
    widths = min(steps[dim] / source.length for dim, source in sources.items())
    return widths > _MOST_WIDTHS or any(
        steps[dim] > (180 if source.angle == "latitude" else 360)
        or (steps[dim] >= _MANY_DEGREES and widths > 1)
        for dim, source in sources.items()
        if source.angle
    )


def _check_units(
    dataset: xr.Dataset,
    sources: Mapping[Hashable, Edges],
    steps: Mapping[Hashable, float],
    counts: Sequence[int],
) -> None:
    cells = [len(source.centres) for source in sources.values()]
    is_fine = prod(counts) > max(_MOST_GROWTH * prod(cells), _MODEST_GRID)
    if is_fine or max(counts) > _MODEST_GRID + max(cells) or _is_too_coarse(sources, steps):
        worst = max(sources, key=lambda d: abs(np.log(steps[d] / sources[d].narrowest)))
        source, units = sources[worst], _units(dataset, sources[worst])
        raise PoolingError(
            f"resolution {steps[worst]:g} is taken in {units}, and would turn {_shape(cells)} "
            f"cells, each about {source.length / len(source.centres):.4g} wide, into "
            f"{_shape(counts)}. Give it in {units}"
            + (", or use window 'all' for one cell." if _is_too_coarse(sources, steps) else ".")
        )


def _units(dataset: xr.Dataset, source: Edges) -> str:
    units = str(dataset.variables[source.name].attrs.get("units", ""))
    systems = "".join(text(one.attrs, "crs_wkt") for one in dataset.variables.values())
    units = units or ("m" if '"metre",1' in systems else "the coordinates' units")
    return "degrees" if source.angle else _UNITS.get(units, units)


def _shape(counts: Sequence[int]) -> str:
    return " x ".join(f"{one:,}" if one < 10**15 else f"{one:.1e}" for one in counts)


def _inside(dataset: xr.Dataset, target: Edges, bbox: Sequence[float]) -> tuple[Array, Array]:
    """The target's cells in the box, and the degrees to add to each of them all."""
    (dim,), inside = dataset.variables[target.name].dims, Inside({}, {})
    attrs = {"units": "degrees_east"} if target.angle == "longitude" else {}
    centres, box = xr.Variable([dim], target.centres, attrs), BBox.checked(bbox)
    slack = np.array([-1, -1, 1, 1]) * target.rounding
    box = BBox(*(box + slack)) if target.rounding > 1e-9 * target.length else box
    add_axis(inside, target.name, centres, box, is_x=axis_of(dataset, dim) != "Y")
    return inside.cells[dim].indices, inside.shifts.get(target.name, 0 * target.centres)


def _labels(dataset: xr.Dataset, target: Edges) -> dict[Hashable, xr.Variable]:
    variable = dataset.variables[target.name]
    centres = xr.Variable(variable.dims, target.centres, still_true(variable.attrs))
    return with_bounds(dataset, target.name, centres, _pairs(target))


def _pairs(target: Edges) -> Array:
    # A box across the seam makes descending longitudes rise.
    is_reversed = (target.centres[-1] - target.centres[0]) * target.sign < 0
    return np.stack([target.starts, target.stops][:: -1 if is_reversed else 1], 1)


def _placed(
    source: Edges, target: Edges, overlap: str, labels: Mapping[Hashable, xr.Variable]
) -> Placed:
    pixels = None
    if source.spacing and target.spacing:
        edge, step = source.spacing
        origin, count = (target.spacing.edge - edge) / step, len(target.centres)
        pixels = Pixels(origin, target.spacing.step / step, count, exact=target.spacing)
    return Placed(cells_under(source, target, overlap), labels, pixels=pixels)


def _extent(edges: Edges) -> str:
    return f"runs from {edges.starts[0]:.8g} to {edges.stops[-1]:.8g}"
