"""An expression as a Dask array: one task per block, which joins the source chunks it needs."""

from bisect import bisect_right
from collections.abc import Hashable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from functools import partial
from itertools import accumulate, product
from math import prod
from typing import Any, TypeAlias

import dask.array as da
import numpy as np
import xarray as xr
from dask.highlevelgraph import HighLevelGraph, Layer, MaterializedLayer
from dask.task_spec import Task, TaskRef
from dask.tokenize import tokenize

from xpool.graph.expr import Expr, Region, Stored, join
from xpool_kernels.blocks import Ranges
from xpool_kernels.dtypes import Array

Chunks: TypeAlias = Mapping[Hashable, tuple[int, ...]]
Pieces: TypeAlias = Mapping[Hashable, Sequence[slice]]


def as_dask(expr: Expr) -> da.Array:
    """The result follows the chunks of the first Dask-backed input along each dimension."""
    chunks: dict[Hashable, tuple[int, ...]] = {}
    for leaf in expr.leaves():
        chunks = {**leaf.variable.chunksizes, **chunks}
    return _build(expr, chunks)


def _build(expr: Expr, guide: Chunks) -> da.Array:
    chunks = {dim: _chunks_along(expr, dim, guide) for dim in expr.dims}
    if isinstance(expr, Stored):
        variable = expr.variable
        array: da.Array = (variable if variable.chunks else variable.chunk(chunks)).data
        return array

    sources: list[Any] = [_build(source, guide) for source in expr.inputs]
    layer = _Blocks(expr, chunks, sources)
    graph = HighLevelGraph.from_collections(layer.name, layer, dependencies=sources)
    meta = np.empty((0,) * len(chunks), expr.dtype)
    return da.Array(graph, layer.name, tuple(chunks.values()), meta=meta)


class _Blocks(Layer):
    """The tasks of one expression. Each is built only when Dask asks for it."""

    has_legacy_tasks = False

    def __init__(self, expr: Expr, chunks: Chunks, sources: Sequence[da.Array]) -> None:
        super().__init__()
        self._step = replace(expr, inputs=())
        # The layer may travel to a scheduler, so it knows of its inputs only their sizes.
        outlines = tuple(Expr(sizes=one.sizes, dtype=one.dtype) for one in expr.inputs)
        self._expr = replace(expr, inputs=outlines)
        self._edges = [_edges(along) for along in chunks.values()]
        self._sources = [(one.name, [_edges(along) for along in one.chunks]) for one in sources]
        token = tokenize(self._step, chunks, [one.name for one in sources])
        self.name = f"{type(expr).__name__.lower()}-{token}"

    def __len__(self) -> int:
        return prod(len(edges) - 1 for edges in self._edges)

    def __iter__(self) -> Iterator[Any]:
        return product([self.name], *(range(len(edges) - 1) for edges in self._edges))

    def __contains__(self, key: object) -> bool:
        if (
            not isinstance(key, tuple)
            or key[:1] != (self.name,)
            or len(key) != 1 + len(self._edges)
        ):
            return False
        return all(
            n in range(len(edges) - 1) for n, edges in zip(key[1:], self._edges, strict=True)
        )

    def __getitem__(self, key: Any) -> Task:
        if key not in self:
            raise KeyError(key)
        along = zip(self._expr.dims, self._edges, key[1:], strict=True)
        region = {dim: range(edges[n], edges[n + 1]) for dim, edges, n in along}
        layouts: list[Pieces | None] = []
        needed = []
        reads = zip(self._sources, self._expr.reads(region), strict=True)
        for (name, edges), (_, footprint) in reads:
            if footprint is None:
                layouts.append(None)
                continue
            found = {
                d: list(_locate(footprint[d], e)) for d, e in zip(footprint, edges, strict=True)
            }
            layouts.append({dim: [part for _, part in pieces] for dim, pieces in found.items()})
            numbers = product(*([number for number, _ in pieces] for pieces in found.values()))
            needed += [TaskRef((name, *number)) for number in numbers]
        return Task(key, partial(_compute, self._step, region, layouts), *needed)

    def is_materialized(self) -> bool:
        return False

    def get_output_keys(self) -> Set[Any]:
        return self.keys()

    def cull(self, keys: set[Any], all_hlg_keys: object) -> tuple[Layer, dict[Any, set[Any]]]:
        tasks = {key: self[key] for key in keys if key in self}
        needs = {key: set(task.dependencies) for key, task in tasks.items()}
        return MaterializedLayer(tasks, self.annotations), needs


def _chunks_along(expr: Expr, dim: Hashable, guide: Chunks) -> tuple[int, ...]:
    size = expr.sizes[dim]
    chunks = guide.get(dim, (size,))
    if sum(chunks) == size:
        return tuple(filter(None, chunks)) or (0,)
    stride = expr.strides.get(dim, sum(chunks) / size)
    # Equal chunks, as Zarr needs them.
    chunk = int(np.ceil(max(chunks) / stride))
    return (chunk,) * (size // chunk) + (size % chunk,) * (size % chunk > 0)


def _edges(chunks: Sequence[int]) -> list[int]:
    return list(accumulate(chunks, initial=0))


def _locate(ranges: Ranges, edges: Sequence[int]) -> Iterator[tuple[int, slice]]:
    """The number of each chunk that holds some of the cells, and where in it they are."""
    for part in ranges:
        number = min(bisect_right(edges, part.start), len(edges) - 1) - 1
        while True:
            start = edges[number]
            yield number, slice(max(part.start - start, 0), part.stop - start)
            number += 1
            if edges[number] >= part.stop:
                break


def _compute(expr: Expr, region: Region, layouts: Sequence[Pieces | None], *chunks: Array) -> Array:
    remaining = iter(chunks)

    def gather(layout: Pieces) -> xr.Variable:
        pieces = [np.asarray(next(remaining))[index] for index in product(*layout.values())]
        return xr.Variable(tuple(layout), join(pieces, [len(one) for one in layout.values()]))

    return expr.compute(region, [None if one is None else gather(one) for one in layouts])
