"""An expression as a Dask array: one task per block, which joins the source chunks it needs."""

from bisect import bisect_right
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise, product
from typing import Any, TypeAlias

import dask.array as da
import numpy as np
import xarray as xr
from dask.highlevelgraph import HighLevelGraph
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
    edges = [[_edges(along) for along in source.chunks] for source in sources]
    step = replace(expr, inputs=())
    name = f"{type(expr).__name__.lower()}-{tokenize(step, chunks, [s.name for s in sources])}"
    layer: dict[Any, Task] = {}
    blocks = [enumerate(range(*ends) for ends in pairwise(_edges(one))) for one in chunks.values()]
    for block in product(*blocks):
        region = {dim: part for dim, (_, part) in zip(chunks, block, strict=True)}
        layouts: list[Pieces | None] = []
        needed = []
        for source, along, (_, footprint) in zip(sources, edges, expr.reads(region), strict=True):
            if footprint is None:
                layouts.append(None)
                continue
            found = {
                d: list(_locate(footprint[d], e)) for d, e in zip(footprint, along, strict=True)
            }
            layouts.append({dim: [part for _, part in pieces] for dim, pieces in found.items()})
            numbers = product(*([number for number, _ in pieces] for pieces in found.values()))
            needed += [TaskRef((source.name, *number)) for number in numbers]
        key = (name, *(number for number, _ in block))
        layer[key] = Task(key, partial(_compute, step, region, layouts), *needed)
    graph = HighLevelGraph.from_collections(name, layer, dependencies=sources)
    meta = np.empty((0,) * len(chunks), expr.dtype)
    return da.Array(graph, name, tuple(chunks.values()), meta=meta)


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
