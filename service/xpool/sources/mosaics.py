"""Tiles on one grid: where each lies in the raster that they make."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import xarray as xr

from xpool.formats.variables import check_labels, unindexed
from xpool.labels.attributes import without
from xpool.labels.decoding import ATTRIBUTES, read_values
from xpool.labels.dims import axis_of
from xpool.labels.edges import SLIVER, Spacing, find_edges
from xpool.labels.georeferencing import Pixels, RasterAxes, moved, stated_transform
from xpool.labels.roles import find_bounds
from xpool.sources.members import Member, unlike
from xpool.sources.ordering import Layout, by_labels
from xpool_kernels import PoolingError
from xpool_kernels.dtypes import FLOAT64, Array


class _Tile(NamedTuple):
    """A file's cells along one axis."""

    file: Member
    centres: Array
    step: float | None
    """None for one cell of unknown width."""
    noise: float
    """How far its coordinates may be from the ones that were meant."""

    @property
    def is_even(self) -> bool:
        return not self.step or self.misfit(self.step) <= SLIVER * abs(self.step) + self.noise

    def misfit(self, step: float) -> float:
        line = self.centres[0] + step * np.arange(len(self.centres))
        return float(abs(self.centres - line).max())


def is_horizontal(dataset: xr.Dataset, dim: Hashable) -> bool:
    variable = dataset.variables[dim]
    is_numbers = variable.ndim == 1 and variable.dtype.kind in "iuf"
    return is_numbers and axis_of(dataset, dim) in ("Y", "X")


def on_grid(files: Sequence[Member], dim: Hashable) -> Layout:
    """Tiles may overlap and leave gaps, unless their cells are uneven."""
    keys = [file.key(dim) for file in files]
    distinct = dict(zip(reversed(keys), reversed(files), strict=True))
    tiles = {key: _tile(file, dim) for key, file in reversed(distinct.items())}
    longest = max(tiles.values(), key=lambda one: (one.step is not None, len(one.centres)))
    if not (step := longest.step) or not all(one.is_even for one in tiles.values()):
        return _side_by_side(files, dim)
    for one in tiles.values():
        if abs((one.step or step) - step) * len(one.centres) > _slack(step, longest, one):
            sizes = f"{step:.10g} and {one.step:.10g}"
            raise _other_grids(longest, one, f"their cells are {sizes} along {str(dim)!r}")
    order = sorted(tiles, key=lambda key: tiles[key].centres[0] / step)
    starts = {order[0]: 0}
    for earlier, later in pairwise(order):
        ours, theirs = tiles[earlier], tiles[later]
        cells = (theirs.centres[0] - ours.centres[0]) / step
        # The step's own error grows with the distance.
        slack = _slack(step, ours, theirs) + 2 * longest.noise * cells / len(longest.centres)
        if (offset := abs(cells - round(cells))) * abs(step) > slack:
            reason = f"they are shifted by {offset:.2g} of a cell along {str(dim)!r}"
            raise _other_grids(ours, theirs, reason)
        starts[later] = starts[earlier] + round(cells)
    spans = {key: slice(at, at + len(tiles[key].centres)) for key, at in starts.items()}
    check_labels(8 * (size := max(one.stop for one in spans.values())))
    first = tiles[order[0]]
    if stated_transform(first.file.dataset) and (spacing := _spacing(first.file, dim)):
        centres = spacing.centres(size)
    else:
        centres = np.full(size, np.nan)
        for key, span in spans.items():
            centres[span] = tiles[key].centres
        known = np.flatnonzero(centres == centres)
        centres = np.interp(np.arange(size), known, centres[known])
    stored = first.file.dataset.variables[dim]
    if np.array_equal(stored.data, first.centres):
        labels = xr.Variable([dim], centres.astype(stored.dtype), stored.attrs)
    else:
        labels = xr.Variable([dim], centres, without(stored.attrs, *ATTRIBUTES))
    return Layout([spans[key] for key in keys], labels)


def with_place(mosaic: xr.Dataset, first: Member, spans: Mapping[Hashable, slice]) -> xr.Dataset:
    """It has the attributes of its first tile, which has these of its cells."""
    variables, tile = {**mosaic.variables, **_whole_bounds(mosaic, spans)}, first.dataset
    pixels = {"X": Pixels(0, 1, 0), "Y": Pixels(0, 1, 0)}
    for dim in (dim for dim in tile.dims if dim in tile.variables and is_horizontal(tile, dim)):
        origin, exact = -spans[dim].start if dim in spans else 0, None
        if (spacing := _spacing(first, dim)) and (terms := stated_transform(tile)):
            # A tile that was cut from a larger raster may still have that one's transform.
            stated = terms[2] if axis_of(tile, dim) == "X" else terms[5]
            origin += round((spacing.edge - stated) / spacing.step)
            exact = float(variables[dim].data[0]) - spacing.step / 2, spacing.step
        pixels[str(axis_of(tile, dim))] = Pixels(origin, 1, mosaic.sizes[dim], exact)
    raster = RasterAxes(pixels["Y"], pixels["X"])
    for variable in variables.values():
        variable.attrs = moved(variable.attrs, raster)
    return unindexed(variables, mosaic.coords, moved(mosaic.attrs, raster), mosaic.encoding)


def _whole_bounds(mosaic: xr.Dataset, dims: Collection[Hashable]) -> dict[Hashable, xr.Variable]:
    """For the bounds of these axes that have gaps, where no tile gives them."""
    whole = {}
    for dim, name in find_bounds(mosaic).items():
        if dim in dims:
            variable = mosaic.variables[name].transpose(dim, ...)
            ends, centres = read_values(name, variable), mosaic.variables[dim].data[:, None]
            if np.isnan(ends).any():
                ends = np.where(np.isnan(ends), centres + (ends[0] - centres[0]), ends)
                whole[name] = xr.Variable(variable.dims, ends)
    return whole


def _tile(file: Member, dim: Hashable) -> _Tile:
    stored = read_values(dim, file.dataset.variables[dim])
    centres = stored.astype(FLOAT64)
    noise = 2 * float(np.spacing(abs(stored).max())) if stored.dtype.kind == "f" else 0
    if spacing := _spacing(file, dim):
        return _Tile(file, centres, spacing.step, noise)
    if len(centres) == 1:
        return _Tile(file, centres, None, noise)
    tile = _Tile(file, centres, step := (centres[-1] - centres[0]) / (len(centres) - 1), noise)
    # Files often give coordinates with only a few decimals.
    return tile._replace(noise=max(noise, tile.misfit(step))) if tile.is_even else tile


def _spacing(file: Member, dim: Hashable) -> Spacing | None:
    with suppress(PoolingError):
        return find_edges(file.dataset, dim, "").spacing
    return None


def _slack(step: float, *tiles: _Tile) -> float:
    return SLIVER * abs(step) + 2 * sum(one.noise for one in tiles)


def _side_by_side(files: Sequence[Member], dim: Hashable) -> Layout:
    """Nothing says how many uneven cells a gap would hold."""
    layout = by_labels(files, dim)
    assert layout.labels is not None
    steps = abs(np.diff(layout.labels.data.astype(FLOAT64)))
    ending = {span.stop: file for span, file in zip(layout.spans, files, strict=True)}
    for span, file in zip(layout.spans, files, strict=True):
        beside = [steps[at] for at in (span.start - 2, span.start) if 0 <= at < len(steps)]
        if span.start and beside and steps[span.start - 1] > 1.5 * max(beside):
            reason = f"there is a gap between them along {str(dim)!r}, whose cells are uneven"
            raise unlike(ending[span.start], file, reason)
    return layout


def _other_grids(one: _Tile, other: _Tile, reason: str) -> PoolingError:
    return PoolingError(
        f"{one.file.name!r} and {other.file.name!r} are not on one grid: {reason}. "
        "Pool them in separate jobs, or put them on one grid with like or gdalwarp."
    )
