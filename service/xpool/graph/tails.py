"""The last cells of expressions along one dimension, as expressions of their own.

Everything that they are computed from is cut too, so a job that stores an inner expression stores
only its tail. Each cell is still computed at its place in the whole, and so has the same bits.
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np

from xpool.graph.expr import Expr, Footprint, Region, Sizes, Stored
from xpool_kernels.dtypes import Array


class Tails:
    """Cuts some expressions at one cell. What they share stays shared."""

    def __init__(self, exprs: Iterable[Expr], dim: Hashable, start: int) -> None:
        self._dim = dim
        self.firsts: dict[Expr, int] = {}
        """The first cell that is needed of each expression and input that has the dimension."""
        self._tails: dict[Expr, Expr] = {}
        for expr in exprs:
            self._need(expr, start)

    def of(self, expr: Expr) -> Expr:
        if expr not in self._tails:
            self._tails[expr] = self._cut(expr) if any(self._firsts_below(expr)) else expr
        return self._tails[expr]

    def _need(self, expr: Expr, first: int) -> None:
        dim = self._dim
        if dim not in expr.sizes or first >= self.firsts.get(expr, expr.sizes[dim]):
            return
        self.firsts[expr] = first
        for source, needed in expr.reads({**expr.whole, dim: range(first, expr.sizes[dim])}):
            if needed and dim in needed:
                self._need(source, min(cells.start for cells in needed[dim]))

    def _firsts_below(self, expr: Expr) -> Iterable[int]:
        yield self.firsts.get(expr, 0)
        for source in expr.inputs:
            yield from self._firsts_below(source)

    def _cut(self, expr: Expr) -> Expr:
        dim, first = self._dim, self.firsts.get(expr, 0)
        if isinstance(expr, Stored):
            # At the start of a stored chunk, so that the plan still knows where the chunks lie.
            first -= first % expr.variable.encoding.get("preferred_chunks", {}).get(dim, 1)
            variable = expr.variable.isel({dim: slice(first, None)})
            return replace(expr, sizes=dict(variable.sizes), variable=variable)
        inputs = tuple(map(self.of, expr.inputs))
        return (_StagedTail if expr.may_be_staged else _Tail)(
            sizes={**expr.sizes, dim: expr.sizes[dim] - first},
            dtype=expr.dtype,
            inputs=inputs,
            strides=expr.strides,
            is_shared=expr.is_shared,
            uncut=expr,
            dim=dim,
            first=first,
            skipped=tuple(
                whole.sizes.get(dim, 0) - tail.sizes.get(dim, 0)
                for whole, tail in zip(expr.inputs, inputs, strict=True)
            ),
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class _Tail(Expr):
    """An expression from its cell ``first`` on. Its inputs are the tails of that one's."""

    uncut: Expr
    dim: Hashable
    first: int
    skipped: tuple[int, ...]
    """The cells that each input lacks."""

    def needs(self, region: Region) -> Sequence[Footprint | None]:
        reads = zip(self.uncut.reads(self._in_whole(region)), self.skipped, strict=True)
        return [
            {**needed, self.dim: tuple(_earlier(cells, skipped) for cells in needed[self.dim])}
            if needed and skipped
            else needed
            for (_, needed), skipped in reads
        ]

    def compute(self, region: Region, cells: Sequence[Any]) -> Array:
        return self.uncut.compute(self._in_whole(region), cells)

    def working_bytes(self, own: Sizes, inputs: Sequence[Sizes]) -> int:
        return self.uncut.working_bytes(own, inputs)

    def widest(self, region: Region, read: Sizes) -> Sizes:
        widest = self.uncut.widest(self._in_whole(region), read)
        most = max(one.sizes.get(self.dim, 0) for one in self.inputs)
        return {dim: min(size, most) if dim == self.dim else size for dim, size in widest.items()}

    def seconds(self, own: Sizes) -> float:
        return self.uncut.seconds(own)

    def _in_whole(self, region: Region) -> Region:
        cells = region[self.dim]
        return {**region, self.dim: range(cells.start + self.first, cells.stop + self.first)}


class _StagedTail(_Tail):
    """That of a kernel."""

    checks_for_stop = may_be_staged = True


def _earlier(cells: range, skipped: int) -> range:
    """Empty windows ask for the first cell and do not use it, so any will do."""
    return cells if cells == range(1) else range(cells.start - skipped, cells.stop - skipped)


@dataclass(frozen=True, kw_only=True, eq=False)
class Continued(Expr):
    """Its first input, and after that along one dimension its second."""

    dim: Hashable

    def needs(self, region: Region) -> Sequence[Footprint | None]:
        cells, seam = region[self.dim], self.inputs[0].sizes[self.dim]
        before = range(cells.start, min(cells.stop, seam))
        after = range(max(cells.start - seam, 0), cells.stop - seam)
        return [{self.dim: (part,)} if part else None for part in (before, after)]

    def compute(self, region: Region, cells: Sequence[Any]) -> Array:
        parts = [one.data for one in cells if one is not None]
        return np.concatenate(parts, self.dims.index(self.dim), dtype=self.dtype, casting="unsafe")

    def working_bytes(self, own: Sizes, inputs: Sequence[Sizes]) -> int:
        return prod(own.values()) * self.dtype.itemsize


def continued(earlier: Expr, later: Expr, dim: Hashable) -> Continued:
    sizes = {**later.sizes, dim: earlier.sizes[dim] + later.sizes[dim]}
    return Continued(sizes=sizes, dtype=later.dtype, inputs=(earlier, later), dim=dim)
