"""Reading enough of a plane for a picture, within a budget."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby
from math import prod, sqrt

import numpy as np
import xarray as xr

from xpool.graph.evaluator import evaluate
from xpool.graph.expr import stored
from xpool.labels.decoding import find_decoding
from xpool.labels.dims import RasterDims
from xpool_kernels.dtypes import Array, as_cell

PIXELS = 1024
ONE_ROW = None
"""Stands for the rows of a plane that is a line, and has no dimension for them."""
# Opening a chunk takes time too, however small it is.
_LEAST_CHUNK = 32 * 2**10
_TILE = 16 * 2**20
_UNCHUNKED = 256


@dataclass(frozen=True)
class Plane:
    """One slice of a variable as it is stored. It holds no values, and can go to a worker."""

    name: Hashable
    variable: xr.Variable
    dims: RasterDims
    at: Mapping[Hashable, int]
    nodata: float | None = None

    @property
    def shape(self) -> tuple[int, int]:
        rows, columns = (self.variable.sizes.get(dim, 1) for dim in self.dims)
        return rows, columns

    @property
    def chunk(self) -> tuple[int, int]:
        rows, columns = (self._stored_chunk.get(dim, 1) for dim in self.dims)
        return min(rows, self.shape[0]), min(columns, self.shape[1])

    @property
    def chunk_bytes(self) -> int:
        """A chunk is decoded whole, with all the other slices that it holds."""
        return max(prod(self._stored_chunk.values()) * self.variable.dtype.itemsize, _LEAST_CHUNK)

    @property
    def _stored_chunk(self) -> dict[Hashable, int]:
        chunks = self.variable.encoding.get("preferred_chunks", {})
        return {d: chunks.get(d, _UNCHUNKED if d in self.dims else 1) for d in self.variable.dims}

    def read(self, rows: range, columns: range) -> Array:
        """Every cell of the ranges, which may have steps, as floats. Missing ones are NaN."""
        region = {dim: range(index, index + 1) for dim, index in self.at.items()}
        region |= {
            d: range(r[0], r[-1] + 1) for d, r in zip(self.dims, (rows, columns), strict=True)
        }
        order = self.variable.dims
        cells = evaluate(stored(self.name, self.variable), {dim: region[dim] for dim in order})
        plane = cells.transpose([order.index(dim) for dim in region if dim in order])
        plane = plane.reshape([len(region[dim]) for dim in self.dims])
        return self._decoded(plane[:: rows.step, :: columns.step])

    def _decoded(self, raw: Array) -> Array:
        decoding = find_decoding(self.variable)
        factors = decoding.packing.of_band(self.at.get("band", 0)) if decoding.packing else ()
        if decoding.nodata is not None:
            decoding = decoding.as_float()
        values = decoding.decode(raw, *factors)
        marker = as_cell(self.nodata, values.dtype)
        floats: Array = (abs(values) if values.dtype.kind == "c" else values).astype(np.float64)
        return floats if marker is None else np.where(values == marker, np.nan, floats)


def affordable_part(plane: Plane, budget: int) -> tuple[range, range] | None:
    """Whole chunks about the middle, as near a square as they allow. None if one is too much."""
    if not (count := budget // plane.chunk_bytes):
        return None
    sides = zip(plane.shape, plane.chunk, _grid(plane, count), strict=True)
    rows, columns = (_middle(*side) for side in sides)
    return rows, columns


def sample(plane: Plane, part: tuple[range, range], most: int = PIXELS) -> Array:
    """At most so many evenly spread cells each way, read a tile at a time."""
    chosen = [spread(cells, most) for cells in part]
    counts = _grid(plane, max(_TILE // plane.chunk_bytes, 1))
    rows, columns = (
        list(_by_tile(cells, chunk * count))
        for cells, chunk, count in zip(chosen, plane.chunk, counts, strict=True)
    )
    return np.block([[plane.read(down, across) for across in columns] for down in rows])


def spread(cells: range, most: int) -> range:
    step = -(-len(cells) // most)
    return cells[step // 2 :: step]


def _grid(plane: Plane, count: int) -> tuple[int, int]:
    """How many chunks down and across make the squarest box of at most so many."""
    height, width = plane.chunk
    most_down, most_across = -(-plane.shape[0] // height), -(-plane.shape[1] // width)
    down = min(max(round(sqrt(count * width / height)), 1), most_down, count)
    across = min(count // down, most_across)
    return min(count // across, most_down), across


def _middle(size: int, chunk: int, count: int) -> range:
    start = (-(-size // chunk) - count) // 2 * chunk
    return range(start, min(start + count * chunk, size))


def _by_tile(cells: range, tile: int) -> Iterator[range]:
    """The runs of the cells that lie in one tile each."""
    for _, group in groupby(cells, lambda cell: cell // tile):
        run = list(group)
        yield range(run[0], run[-1] + 1, cells.step)
