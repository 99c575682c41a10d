"""One variable made of a like variable from each of many files: a series, or a mosaic of tiles."""

import pickle
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from math import prod
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from xpool.boxes import MIB, Box, shape_of, slabs, view, within
from xpool.formats.refusals import in_file
from xpool.graph.derived import on_demand, read_box
from xpool.graph.expr import Expr, Sizes, Stored, stored
from xpool.labels import decoding
from xpool.labels.attributes import without
from xpool.labels.bands import PREMULTIPLIED, colours
from xpool.labels.decoding import UNBOUNDED
from xpool.labels.kinds import gap_flags
from xpool_kernels.dtypes import Array, DType, mean_type

_SLAB = 8 * MIB
_DECODING = ("default_fill", "masked_type", "has_one_mask", "rasterio_dtype")
_LABELS = ("coordinates", "unnamed_dims")


class Piece(NamedTuple):
    """One file's part of a variable. It is repeated along any dimension that it lacks."""

    file: str
    variable: xr.Variable
    box: Box


def joined(name: Hashable, pieces: Sequence[Piece], sizes: Sizes) -> xr.Variable:
    """Cells that no piece covers are missing. Where pieces overlap, the last valid cell wins."""
    first, dims, shape = pieces[0].variable, tuple(sizes), tuple(sizes.values())
    ends = np.array([_ends(one.box) for one in pieces], np.int64).reshape(len(pieces), -1, 2)
    covered = count_covered(ends)
    has_gaps, overlaps = covered < prod(shape), covered < np.diff(ends).prod(1, float).sum()
    kinds = {packing_of(one.variable): one.variable for one in pieces}.values()
    # Each file may be packed in its own way, and then only decoded values can be joined.
    is_raw = len(kinds) == 1 and not (has_gaps and _marker(first) is None)
    if is_raw:
        dtype, attrs, fill = (
            first.dtype,
            first.attrs,
            _marker(first) if has_gaps or overlaps else None,
        )
        meaning = {key: one for key, one in first.encoding.items() if key in _DECODING}
    else:
        dtype = np.result_type(*{decoding.as_floats(name, one).dtype for one in kinds})
        dtype = mean_type(dtype) if has_gaps and dtype.kind in "biu" else dtype
        attrs, fill = without(first.attrs, *decoding.ATTRIBUTES, *gap_flags(first)), _blank(dtype)
        meaning = _as_masked(kinds) if dtype.kind == "f" else {}
    if is_raw and not (has_gaps or overlaps) and all(one.variable._in_memory for one in pieces):
        variable = xr.Variable(dims, values := np.empty(shape, dtype), attrs)
        for one in pieces:
            values[one.box] = one.variable.data[_spread(one.variable.dims, dims)]
    else:
        frozen = [pickle.dumps((one.file, one.variable)) for one in pieces]
        fill = fill if has_gaps or overlaps else None
        reader = _Joined(name, frozen, ends, dims, dtype, is_raw, fill, overlaps)
        variable = on_demand(reader, dims, shape, dtype, attrs)
    labels = {key: one for key, one in first.encoding.items() if key in _LABELS}
    variable.encoding = _layout(pieces, dims) | labels | meaning
    return variable


def count_covered(ends: Array) -> int:
    """The cells that lie in any box. ``ends`` has each box's start and stop along each axis."""
    is_shared = (ends == ends[0]).all((0, 2))
    shared, ends = prod(np.diff(ends[0, is_shared]).ravel().tolist()), ends[:, ~is_shared]
    if not ends.shape[1]:
        return int(shared)
    starts, stops = ends[np.argsort(ends[:, 0, 0]), 0].T
    if ends.shape[1] == 1:
        reached = np.maximum.accumulate(np.append(starts[0], stops))
        return int(shared * (reached[1:] - np.maximum(starts, reached[:-1])).sum())
    strips = (
        (stop - start, ends[(ends[:, 0, 0] <= start) & (ends[:, 0, 1] >= stop), 1:])
        for start, stop in pairwise(np.unique(ends[:, 0]).tolist())
    )
    return int(shared * sum(length * count_covered(rest) for length, rest in strips if len(rest)))


@dataclass(frozen=True, eq=False)
class _Joined:
    """A reader of boxes from the pieces of a variable."""

    name: Hashable
    pieces: Sequence[bytes]
    """Each one's file and variable, pickled apart so that a block rebuilds only its own."""
    ends: Array
    dims: tuple[Hashable, ...]
    dtype: DType
    is_raw: bool
    """The cells stay as they are stored. Otherwise they are decoded."""
    fill: Any
    """What marks a missing cell, if any may get no value."""
    overlaps: bool

    def __call__(self, box: Box) -> Array:
        wanted = np.array(_ends(box), np.int64).reshape(-1, 2)
        shared = self.ends.clip(wanted[:, :1], wanted[:, 1:])
        values = np.empty(shape_of(box), self.dtype)
        if self.fill is not None:
            values[...] = self.fill
        for number in np.flatnonzero(np.diff(shared).all((1, 2))).tolist():
            file, variable = pickle.loads(self.pieces[number])
            expr = (stored if self.is_raw else decoding.as_floats)(self.name, variable)
            whole = tuple(slice(*one) for one in self.ends[number].tolist())
            # Both are counted from the piece's first cell.
            there = within(tuple(slice(*one) for one in shared[number].tolist()), whole)
            here = within(box, whole)
            with in_file(file):
                is_plain = isinstance(expr, Stored) and (expr.dims, expr.dtype) == (
                    self.dims,
                    self.dtype,
                )
                if there == here and is_plain and not self.overlaps:
                    return read_box(expr, there)
                for part in slabs(there, self._unit(variable), _SLAB // self.dtype.itemsize):
                    cells = self._read(expr, part)
                    is_valid = (
                        self._is_valid(variable, expr, part, cells) if self.overlaps else True
                    )
                    np.copyto(view(values, within(part, here)), cells, "unsafe", is_valid)
        return values

    def _read(self, expr: Expr, part: Box) -> Array:
        own = tuple(part[self.dims.index(dim)] for dim in expr.dims)
        return np.asarray(read_box(expr, own)[_spread(expr.dims, self.dims)])

    def _is_valid(self, variable: xr.Variable, expr: Expr, part: Box, cells: Array) -> Any:
        if (alpha := _alpha(variable)) is not None:
            at = self.dims.index("band")
            return self._read(expr, (*part[:at], slice(alpha, alpha + 1), *part[at + 1 :])) > 0
        if self.is_raw and cells.dtype.kind in "iuf":
            # Whether a cell is missing depends on its stored number alone.
            how = replace(decoding.find_decoding(variable), packing=None, unpacked_range=UNBOUNDED)
            cells = how.as_float().decode(cells)
        return cells == cells

    def _unit(self, variable: xr.Variable) -> tuple[int, ...]:
        """What is best read in one go: a chunk, or in a reordered file its fastest lines."""
        chunks = variable.encoding.get("preferred_chunks", {})
        if order := variable.encoding.get("stored_order"):
            chunks, room = {}, _SLAB // variable.dtype.itemsize
            for dim in reversed(order):
                chunks[dim] = max(min(variable.sizes[dim], room), 1)
                room //= chunks[dim]
        return tuple(chunks.get(dim, 1) for dim in self.dims)


def _ends(box: Box) -> list[tuple[int, int]]:
    return [(part.start, part.stop) for part in box]


def _spread(own: Sequence[Hashable], dims: Sequence[Hashable]) -> Any:
    """The index that gives an array an axis for each dimension that it lacks."""
    return tuple(slice(None) if dim in own else None for dim in dims)


def packing_of(variable: xr.Variable) -> str:
    """All that decides how its cells are decoded, as text, in which NaN equals NaN."""
    attrs, encoding = variable.attrs, variable.encoding
    stated = [(key, attrs[key]) for key in decoding.ATTRIBUTES if key in attrs]
    return ascii([variable.dtype.str, stated, *map(encoding.get, _DECODING)])


def _alpha(variable: xr.Variable) -> int | None:
    named = colours(variable.attrs)
    found = [number for number, name in enumerate(named) if name in ("alpha", PREMULTIPLIED)]
    return found[0] if found and len(named) == variable.sizes.get("band") else None


def _marker(variable: xr.Variable) -> Any:
    """What to store for a missing cell. None if its type has nothing to spare."""
    if _alpha(variable) is not None:
        return 0
    if variable.dtype.kind not in "iu":
        return _blank(variable.dtype)
    marker = (how := decoding.find_decoding(variable)).marker(how.raw_type)
    return None if marker is None else marker.astype(variable.dtype)


def _blank(dtype: DType) -> Any:
    return None if dtype.kind in "biu" else "" if dtype.kind in "SUO" else np.nan


def _as_masked(kinds: Collection[xr.Variable]) -> dict[str, Any]:
    """Whole numbers that are floats only for NaN's sake still give whole maxima and modes."""
    found = [decoding.find_decoding(one) for one in kinds if one.dtype.kind in "iu"]
    if len(found) < len(kinds) or any(one.packing for one in found):
        return {}
    whole = np.result_type(*(one.raw_type for one in found))
    return {"masked_type": whole.name, "has_one_mask": all(one.nodata is None for one in found)}


def _layout(pieces: Sequence[Piece], dims: Sequence[Hashable]) -> dict[Any, Any]:
    """Files may be chunked differently, and the largest chunk sets the memory."""
    chunks = [one.variable.encoding.get("preferred_chunks", {}) for one in pieces]
    if largest := max(chunks, key=lambda one: (bool(one), prod(one.values()))):
        return {"preferred_chunks": {dim: largest.get(dim, 1) for dim in dims}}
    order = pieces[0].variable.encoding.get("stored_order")
    return {"stored_order": (*(dim for dim in dims if dim not in order), *order)} if order else {}
