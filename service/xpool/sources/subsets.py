"""The part of a source that ``select`` and ``bbox`` ask for, still unread."""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import xarray as xr

from xpool.graph.derived import derived
from xpool.graph.expr import stored
from xpool.graph.taken import Cells, taken
from xpool.labels import decoding
from xpool.labels.alignment import check_coordinates
from xpool.labels.attributes import without
from xpool.labels.bbox import find_inside, find_raster
from xpool.labels.dims import axis_of, check_dims
from xpool.labels.georeferencing import Pixels, RasterAxes, moved, moved_east, unplaced
from xpool.labels.matching import Choice, find_cells
from xpool.labels.roles import find_bounds
from xpool.labels.subset_attributes import of_bands, of_image, without_ranges
from xpool_kernels import PoolingError
from xpool_kernels.dtypes import Array


@dataclass(frozen=True)
class Subset:
    """The cells to keep along some dimensions of a source."""

    source: xr.Dataset
    cells: Mapping[Hashable, Cells] = field(default_factory=dict)
    shifts: Mapping[Hashable, Array] = field(default_factory=dict)
    """For each longitude that changes, the degrees to add to each cell that is kept."""

    def of(self, dataset: xr.Dataset) -> xr.Dataset:
        """The subset of the source, or of a dataset with the same labels."""
        if not self.cells:
            return dataset
        variables = {name: _cut(name, one, self.cells) for name, one in dataset.variables.items()}
        for name, shifts in self.shifts.items():
            variables[name] = _shifted(name, variables[name], shifts)
            if (bounds := find_bounds(dataset).get(name)) is not None:
                variables[bounds] = _shifted(bounds, variables[bounds], shifts, variables[name])
        coords = {name: variables.pop(name) for name in dataset.coords}
        subset = xr.Dataset(variables, coords, without_ranges(dataset.attrs))
        # In the source's order, which the result keeps.
        subset = subset[list(dataset.variables)]
        self._move_transforms(subset)
        subset.encoding = dataset.encoding | {"whole": dataset, "cells": self.cells}
        if ome := dataset.encoding.get("ome"):
            subset.encoding["ome"] = of_image(ome, self.cells)
        return subset

    def of_companion(self, array: xr.DataArray) -> xr.DataArray:
        """Weights or a mask from another file. What is not on the source's grid stays as it is."""
        cells, labels = {}, {}
        for own, dim in self._source_dims(array).items():
            if dim not in self.cells or array.sizes[own] != self.source.sizes[dim]:
                continue
            if own in array.indexes and dim in self.source.indexes:
                theirs = xr.Dataset(coords={dim: (dim, array[own].data, array[own].attrs)})
                ours = self._coordinate(dim)
                if _lies_at(theirs, ours):
                    continue
                what = "the weights or the mask"
                check_coordinates(theirs, self.source, [dim], what=what, whose="the source")
                labels[own] = xr.Variable([own], ours.data, ours.attrs)
            cells[own] = self.cells[dim]
        if not cells:
            return array
        coords = {name: _cut(name, one, cells) for name, one in array.coords.variables.items()}
        values = _cut(array.name, array.variable, cells)
        # A DataArray that is built from a variable loses its encoding.
        result = xr.DataArray(values, coords | labels, name=array.name)
        result.encoding = values.encoding
        return result

    def _coordinate(self, dim: Hashable) -> xr.Variable:
        cut = _cut(dim, self.source.variables[dim], self.cells)
        return _shifted(dim, cut, self.shifts[dim]) if dim in self.shifts else cut

    def _source_dims(self, array: xr.DataArray) -> dict[Hashable, Hashable]:
        """For each of its dimensions, the source's name. A TIFF has only y and x."""
        if not self.cells:
            return {}
        plane = dict(zip("YX", find_raster(self.source) or (), strict=False))
        plane = {axis: dim for axis, dim in plane.items() if dim not in array.dims}
        labels = array.to_dataset(name=object())
        return {
            dim: dim if dim in self.source.dims else plane.get(axis_of(labels, dim) or "")
            for dim in array.dims
        }

    def _move_transforms(self, subset: xr.Dataset) -> None:
        raster = find_raster(self.source)
        if raster is None or self.cells.keys().isdisjoint(raster):
            return
        y, x = (self._pixels(dim) for dim in raster)
        east = sum(one[0] for n, one in self.shifts.items() if subset[n].dims == (raster.x,))
        owners: list[xr.Dataset | xr.Variable] = [subset, *subset.variables.values()]
        for owner in owners:
            if y and x:
                owner.attrs = moved_east(moved(owner.attrs, RasterAxes(y, x)), east)
            else:
                owner.attrs = unplaced(owner.attrs)

    def _pixels(self, dim: Hashable) -> Pixels | None:
        """Pixels that are centred on the kept cells; None if these are uneven."""
        cells = self.cells.get(dim, Cells((range(self.source.sizes[dim]),)))
        first, step = cells.runs[0].start, cells.step
        for name, shifts in self.shifts.items():
            if self.source[name].dims == (dim,) and np.ptp(shifts):
                degrees = decoding.read_values(name, self.source.variables[name]).astype(float)
                steps = np.diff(degrees[cells.indices] + shifts) / np.median(np.diff(degrees))
                step = round(steps[0]) if np.allclose(steps, round(steps[0]), atol=0.01) else None
        return Pixels(first + (1 - step) / 2, step, len(cells)) if step else None


def find_subset(
    dataset: xr.Dataset, select: Mapping[str, Choice], bbox: Sequence[float] | None
) -> Subset:
    """It reads only coordinates. Along a dimension that both name, a cell must satisfy both."""
    check_dims(dataset, select, "select")
    cells: dict[Hashable, Cells] = {dim: find_cells(dataset, dim, select[dim]) for dim in select}
    inside, shifts = ({}, {}) if bbox is None else find_inside(dataset, bbox)
    for dim, own in inside.items():
        cells[dim] = own.among(cells[dim]) if dim in cells else own
        if not cells[dim]:
            raise PoolingError(
                f"select and bbox have no cell of {str(dim)!r} in common. Widen or drop one.",
                option="bbox",
            )
    kept = {name: one[cells[dataset[name].dims[0]].indices] for name, one in shifts.items()}
    kept = {name: one for name, one in kept.items() if one.any()}
    turned = {dataset[name].dims[0] for name in kept}
    cut = {d: c for d, c in cells.items() if d in turned or c.runs != (range(dataset.sizes[d]),)}
    return Subset(dataset, cut, kept)


def _cut(name: Hashable, variable: xr.Variable, cells: Mapping[Hashable, Cells]) -> xr.Variable:
    if cells.keys().isdisjoint(variable.dims):
        return variable.copy(deep=False)
    # An index is in memory, and an expression cannot have a dimension twice.
    if variable.dims == (name,) or len({*variable.dims}) < variable.ndim:
        result = variable[
            tuple(cells[d].indices if d in cells else slice(None) for d in variable.dims)
        ]
    else:
        result = derived(taken(stored(name, variable), cells))
        result.encoding = variable.encoding | result.encoding
    result.attrs = without_ranges(variable.attrs)
    if "band" in cells and "band" in variable.dims:
        result.attrs = of_bands(result.attrs, cells["band"], variable.sizes["band"])
    return result


def _shifted(
    name: Hashable, variable: xr.Variable, shifts: Array, centres: xr.Variable | None = None
) -> xr.Variable:
    """Longitudes, or with ``centres`` their bounds. They may no longer fit their packing."""
    values = decoding.read_values(name, variable)
    degrees = xr.Variable(variable.dims, values)
    degrees = degrees + xr.Variable((variable if centres is None else centres).dims, shifts)
    if centres is not None:  # The cell on the source's seam may have a bound at each end.
        degrees = degrees + 360 * ((centres - degrees) / 360).round()
    data = degrees.transpose(*variable.dims).data.astype(np.result_type(values, np.int16))
    attrs = without(variable.attrs, *decoding.ATTRIBUTES)
    return xr.Variable(variable.dims, data, attrs, without(variable.encoding, "expr"))


def _lies_at(found: xr.Dataset, coordinate: xr.Variable) -> bool:
    if found.sizes == coordinate.sizes:
        with suppress(PoolingError):
            expected = xr.Dataset(coords={coordinate.dims[0]: coordinate})
            check_coordinates(found, expected, coordinate.dims, what="", whose="")
            return True
    return False
