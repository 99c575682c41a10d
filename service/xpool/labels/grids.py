"""Grid windows along one dimension, with the labels of the result."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from math import prod
from typing import Any

import numpy as np
import xarray as xr

from xpool.labels.attributes import still_true
from xpool.labels.bbox import BBox, Inside, add_axis
from xpool.labels.dims import axis_of
from xpool.labels.edges import Edges, Spacing, coordinate_along, find_edges
from xpool.labels.georeferencing import Pixels, metres_per_unit, stated_transform
from xpool.labels.placed import Placed, with_bounds
from xpool.labels.roles import angle, find_bounds, text
from xpool.labels.targets import Target, by_resolution, by_size, cells_at, cells_under
from xpool_kernels import PoolingError, checks
from xpool_kernels.geometry import checked_size
from xpool_kernels.spans import split_evenly

# A grid that is finer than this is more likely in the wrong units.
_MOST_GROWTH, _MODEST_GRID = 100, 2**22
_NO_REPROJECTION = "Use size or window, or reproject it with gdalwarp, CDO or xESMF."


def of_size(dataset: xr.Dataset, dim: Hashable, size: Any, overlap: str) -> Placed:
    cells = dataset.sizes[dim]
    count = checked_size(size, cells, repr(str(dim)))
    axis, pixels = split_evenly(cells, count, overlap), Pixels(0, cells / count, count)
    # Labels that have no edges are interpolated, as for counted windows.
    with suppress(PoolingError):
        source = _edges(dataset, dim, "size", "the source")
        target = by_size(source, count)
        if source.angle == "latitude" and overlap == "fraction":
            axis = cells_under(source, target, overlap)
        return Placed(axis, _labels(dataset, source, target), pixels=pixels)
    return Placed(axis, {}, pixels=pixels)


def of_resolution(
    dataset: xr.Dataset,
    resolutions: dict[Hashable, Any],
    align: str,
    overlap: str,
    bbox: Sequence[float] | None,
) -> dict[Hashable, Placed]:
    sources = {dim: _edges(dataset, dim, "resolution", "the source") for dim in resolutions}
    grids = {dim: cells_at(sources[dim], _positive(one), align) for dim, one in resolutions.items()}
    _check_units(dataset, sources, grids, is_cut=bbox is not None)
    found = {}
    for dim, source in sources.items():
        target = by_resolution(source, *grids[dim])
        target = target.part(*_inside(dataset, source, target, bbox)) if bbox else target
        labels = _labels(dataset, source, target)
        found[dim] = Placed(
            cells_under(source, target, overlap), labels, pixels=_pixels(source, target)
        )
    return found


def of_other(
    dataset: xr.Dataset,
    dim: Hashable,
    other: xr.Dataset,
    other_dim: Hashable,
    overlap: str,
    bbox: Sequence[float] | None,
) -> Placed:
    """The other's own labels, under this dataset's names."""
    source, theirs = (
        _edges(dataset, dim, "like", "the source"),
        _edges(other, other_dim, "like", "like"),
    )
    metres = metres_per_unit(other, other_dim) or 1, metres_per_unit(dataset, dim) or 1
    unit = 1 if source.angle else metres[0] / metres[1]
    spacing = theirs.spacing and Spacing(*(unit * one for one in theirs.spacing))
    target = Target.between(
        unit * theirs.edges, unit * theirs.centres, spacing, unit * theirs.rounding
    )
    coordinate, bounds = other.variables[theirs.name], find_bounds(other).get(theirs.name)
    labels = {source.name: coordinate}
    if bounds is not None:
        labels[bounds] = other.variables[bounds].transpose(other_dim, ...)
    if bbox:
        indices, shifts = _inside(dataset, source, target, bbox)
        target = target.part(indices, shifts)
        labels = {name: one[indices] for name, one in labels.items()}
        if shifts[indices].any():
            labels = _labels(dataset, source, target, coordinate)
    axis = cells_under(source, target, overlap)
    if not axis.cells_present(np.arange(axis.count)).any():
        raise PoolingError(
            f"The grid of like lies beside the source: its {str(theirs.name)!r} {_extent(theirs)}, "
            f"and the source's {_extent(source)}. Check that they have one CRS and the same units."
        )
    renamed = {name: _along(dim, one.load()) for name, one in labels.items()}
    return Placed(axis, renamed, pixels=_pixels(source, target))


def _along(dim: Hashable, label: xr.Variable) -> xr.Variable:
    kept = {key: label.encoding[key] for key in {"bounds"} & {*label.encoding}}
    return xr.Variable((dim, *label.dims[1:]), label.to_numpy(), label.attrs, kept)


def _edges(dataset: xr.Dataset, dim: Hashable, option: str, whose: str) -> Edges:
    name = coordinate_along(dataset, dim)
    curved = [
        one for one in dataset.variables.items() if dim in one[1].dims[-2:] and one[1].ndim > 1
    ]
    curved = [one for one in curved if angle(*one) and one[0] not in find_bounds(dataset).values()]
    # Beside 2-D angles, a coordinate without units only numbers the cells.
    if curved and (name is None or text(dataset.variables[name].attrs, "units") in ("", "1")):
        raise PoolingError(
            f"{option} needs 1-D coordinates, and the grid of {whose} is curvilinear. "
            + _NO_REPROJECTION
        )
    if name is None:
        is_rotated = (terms := stated_transform(dataset)) and (terms[1] or terms[3])
        cause = "lies on a rotated raster" if is_rotated else "has no coordinate of numbers"
        raise PoolingError(
            f"{option} needs 1-D coordinates, and {str(dim)!r} of {whose} {cause}. "
            + _NO_REPROJECTION
        )
    return find_edges(dataset, name, whose)


def _positive(resolution: Any) -> float:
    number = None if isinstance(resolution, bool) else checks.number("resolution", resolution)
    if not isinstance(number, int | float) or not 1e-300 < number < 1e300:
        raise PoolingError(f"resolution must be a number above 0, not {resolution!r}.")
    return float(number)


def _check_units(
    dataset: xr.Dataset,
    sources: dict[Hashable, Edges],
    grids: dict[Hashable, tuple[Spacing, int]],
    *,
    is_cut: bool,
) -> None:
    counts, cells = (
        [count for _, count in grids.values()],
        [len(s.centres) for s in sources.values()],
    )
    widths = [abs(grids[dim][0].step) / np.ptp(one.edges) for dim, one in sources.items()]
    is_fine = prod(counts) > max(_MOST_GROWTH * prod(cells), _MODEST_GRID)
    # A box may leave little of a fine grid.
    is_fine = max(counts) > _MODEST_GRID + max(cells) or (is_fine and not is_cut)
    if is_fine or min(widths) > 2:
        dim, source = next(reversed(sources.items()))
        units = text(dataset.variables[source.name].attrs, "units")
        units = "degrees" if source.angle else units or "the coordinates' own units"
        raise PoolingError(
            f"resolution {abs(grids[dim][0].step):g} is in {units}, and would turn "
            f"{'x'.join(map(str, cells))} cells of about {np.ptp(source.edges) / cells[-1]:.6g} "
            "into "
            f"{'x'.join(f'{one:,}' for one in counts)}. Give it in {units}"
            + ("." if is_fine else ", or use window 'all' for one cell.")
        )


def _inside(
    dataset: xr.Dataset, source: Edges, target: Target, bbox: Sequence[float]
) -> tuple[Any, Any]:
    """The target's cells in the box, and the degrees to add to each of them all."""
    variable, inside = dataset.variables[source.name], Inside({}, {})
    (dim,) = variable.dims
    centres = xr.Variable([dim], target.centres, still_true(variable.attrs))
    add_axis(inside, source.name, centres, BBox.checked(bbox), is_x=axis_of(dataset, dim) != "Y")
    return inside.cells[dim].indices, inside.shifts.get(source.name, 0 * target.centres)


def _labels(
    dataset: xr.Dataset, source: Edges, target: Target, like: xr.Variable | None = None
) -> dict[Hashable, xr.Variable]:
    variable = dataset.variables[source.name]
    attrs = still_true((variable if like is None else like).attrs)
    ends = np.stack([target.starts, target.stops], 1)
    return with_bounds(
        dataset, source.name, xr.Variable(variable.dims, target.centres, attrs), ends
    )


def _pixels(source: Edges, target: Target) -> Pixels | None:
    if source.spacing is None or target.spacing is None:
        return None
    (edge, step), count = source.spacing, len(target.centres)
    origin = (target.spacing.edge - edge) / step
    return Pixels(origin, target.spacing.step / step, count, exact=target.spacing)


def _extent(edges: Edges) -> str:
    return f"runs from {edges.edges[0]:.8g} to {edges.edges[-1]:.8g}"
