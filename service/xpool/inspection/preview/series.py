"""Planes that are too thin for a picture, as line plots."""

import warnings
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass, replace

import cftime
import numpy as np
import xarray as xr

from xpool.inspection.describe import as_text
from xpool.inspection.preview.document import Plot
from xpool.inspection.preview.sampling import ONE_ROW, Plane, sample, spread
from xpool.labels.decoding import read_values
from xpool.labels.dims import RasterDims
from xpool.labels.edges import coordinate_along
from xpool.labels.roles import text
from xpool.labels.timeline import time_name
from xpool_kernels.dtypes import Array

POINTS = 8192


@dataclass(frozen=True)
class Series:
    """A line of cells to plot, as a plane of one row."""

    plane: Plane
    axis: Hashable
    labels: xr.Variable | None
    marked: int | None
    """The cell of the chosen slice, if the line runs through the slices."""

    def plot(self, part: tuple[range, range]) -> Plot:
        cells, (values,) = spread(part[1], POINTS), sample(self.plane, part, POINTS)
        labels = self.labels
        positions = None if labels is None else _positions(self.axis, labels)
        units = "" if labels is None else str(labels.attrs.get("units", ""))
        is_numeric = positions is not None and " since " not in units
        if positions is None:
            positions = np.arange(self.plane.shape[1])
        ticks = []
        if labels is not None and not is_numeric:
            named = sorted({cells[0], cells[len(cells) // 2], cells[-1]})
            ticks = [(positions[cell], label_at(labels, cell)) for cell in named]
        return Plot(
            axis=as_text(f"{self.axis} ({units})" if units and is_numeric else self.axis),
            positions=positions[cells].tolist(),
            ticks=ticks,
            values=[one if np.isfinite(one) else None for one in values],
            units=as_text(self.plane.variable.attrs.get("units", "")),
            size=len(positions),
            cells=(part[1].start, part[1].stop),
            thinned=cells.step > 1,
            mark=None if self.marked is None else positions[self.marked],
        )


def find_series(dataset: xr.Dataset, plane: Plane) -> Series | None:
    """Along a plane's only long side. Through a single cell, along time or the longest other."""
    sizes = plane.variable.sizes
    sides = [dim for dim, size in zip(plane.dims, plane.shape, strict=True) if size > 1]
    # Each band may have its own units and packing.
    others = [dim for dim in plane.at if sizes[dim] > 1 and dim != "band"]
    if len(sides) == 2 or not (sides or others):
        return None
    along = max(sides or others, key=lambda d: (time_name(dataset, d) is not None, sizes[d]))
    at = {dim: plane.at.get(dim, 0) for dim in sizes if dim != along}
    name = time_name(dataset, along) or coordinate_along(dataset, along) or along
    line = replace(plane, dims=RasterDims(ONE_ROW, along), at=at)
    return Series(line, name, dataset.variables.get(name), plane.at.get(along))


def label_at(labels: xr.Variable, index: int) -> str:
    value, units = labels[index].to_numpy()[()], str(labels.attrs.get("units", ""))
    if " since " in units:
        with (
            suppress(ValueError, TypeError, OverflowError),
            warnings.catch_warnings(action="ignore"),
        ):
            date = cftime.num2date(value, units, text(labels.attrs, "calendar") or "standard")
            return str(date).removesuffix(" 00:00:00")
    shown = f"{value:.6g}" if labels.dtype.kind == "f" else as_text(value)
    return as_text(f"{shown} {units}").strip()


def _positions(name: Hashable, labels: xr.Variable) -> Array | None:
    """None unless they are numbers that only rise or only fall: a line must not double back."""
    if labels.dtype.kind not in "iuf":
        return None
    positions = read_values(name, labels).astype(float)
    steps = np.diff(positions)
    is_ordered = (steps > 0).all() or (steps < 0).all()
    return positions if is_ordered and np.isfinite(positions).all() else None
