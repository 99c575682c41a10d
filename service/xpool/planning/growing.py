"""The arrays and the sweeps of a result that grows along one dimension.

Nothing about how it is stored may depend on its length, or on the workers of the first job.
"""

from collections.abc import Collection, Hashable, Iterator, Mapping
from dataclasses import replace
from math import prod

import xarray as xr

from xpool.boxes import MIB
from xpool.errors import about
from xpool.formats.writer import ChunkSizes
from xpool.graph.evaluator import evaluate
from xpool.graph.expr import Expr, Sizes, by_origin, stored
from xpool.graph.tails import continued
from xpool.labels.references import references
from xpool.operations import Computed, ResultLayout
from xpool.planning.chunks import split_block
from xpool.planning.planner import Planner
from xpool.planning.small_variables import with_small_variables_read
from xpool.planning.sweeps import OutputArray, Sweep
from xpool.planning.together import sweeps_together

# Steps share a chunk up to this size, since each append writes the last chunk again.
_SHARED_CHUNK, _MOST_STEPS = MIB, 1024
_LABELS_IN_A_CHUNK = 4096


def with_labels_read(
    result: ResultLayout, dim: Hashable, data: Collection[Hashable]
) -> ResultLayout:
    """What grows is left to the workers if it reads the source's ``data``, and else read now."""

    def reads_data(expr: Expr) -> bool:
        return any(dim in leaf.sizes and leaf.name in data for leaf in expr.leaves())

    ready, computed = result.ready.copy(), dict(result.computed)
    for name, variable in result.ready.variables.items():
        if reads_data(expr := stored(name, variable)):
            unmarked = {} if "_FillValue" in variable.attrs else {"_FillValue": None}
            computed[name] = Computed(expr, variable.attrs, references(variable) | unmarked)
            del ready[name]
    labels = [name for name, one in ready.variables.items() if dim in one.dims]
    result = with_small_variables_read(replace(result, ready=ready, computed=computed), labels)
    ready, computed = result.ready, dict(result.computed)
    for name, one in result.computed.items():
        if dim in one.expr.sizes and not reads_data(one.expr):
            values = evaluate(computed.pop(name).expr, one.expr.whole)
            into = ready.coords if name in result.coordinates else ready
            into[name] = xr.Variable(one.expr.dims, values, one.attrs, one.encoding)
    for variable in (one for one in ready.variables.values() if dim in one.dims):
        variable.encoding["chunks"] = tuple({**variable.sizes, dim: _LABELS_IN_A_CHUNK}.values())
    return replace(result, ready=ready, computed=computed)


def steady_chunks(planner: Planner, exprs: Mapping[Hashable, Expr], dim: Hashable) -> ChunkSizes:
    """Variables from one source get the same, so that one block can fill them all."""
    found = {}
    for names in by_origin(exprs):
        largest = max((exprs[name] for name in names), key=lambda one: (len(one.dims), one.nbytes))
        shared = _steady_chunk(planner, largest, dim)
        for name in names:
            own = _steady_chunk(planner, exprs[name], dim)
            found[name] = {along: shared.get(along, size) for along, size in own.items()}
    return found


def _steady_chunk(planner: Planner, expr: Expr, dim: Hashable) -> Sizes:
    one_step = {dim: 1} if dim in expr.sizes else {}
    whole = {along: max(size, 1) for along, size in expr.sizes.items()} | one_step
    wished = {along: max(size, 1) for along, size in planner.wished(expr).items()} | one_step
    chunk = split_block(expr, planner.long_chunks or planner.plane, whole, wished)
    fitting = max(_SHARED_CHUNK // (prod(chunk.values()) * expr.dtype.itemsize), 1)
    steps = planner.chunks.get(dim, min(1 << (fitting.bit_length() - 1), _MOST_STEPS))
    return {**chunk, **dict.fromkeys(one_step, steps)}


def sweeps_from(
    planner: Planner,
    tails: Mapping[Hashable, Expr],
    chunks: ChunkSizes,
    dim: Hashable,
    start: int,
    earlier: Mapping[Hashable, xr.Variable],
) -> Iterator[tuple[int, Sweep]]:
    """Each with its stage. They write the chunks that hold the steps from ``start`` on.

    Blocks that fill no chunks are stored, and then joined with each other and with the
    ``earlier`` steps of the target's last chunk. So chunks never make a block too large.
    """

    def placed(output: OutputArray) -> OutputArray:
        chunk = chunks[output.name]
        return replace(output, chunk=chunk, origin={dim: start // chunk.get(dim, 1)})

    def fills_chunks(output: OutputArray, sweep: Sweep) -> bool:
        chunk, block = chunks[output.name], sweep.tiling.block
        is_large = all(block[d] >= min(chunk[d], size) for d, size in output.expr.sizes.items())
        return is_large and not start % chunk.get(dim, 1)

    for names in by_origin(tails):
        exprs = {name: tails[name] for name in names}
        sweeps = list(sweeps_together(replace(planner, chunks={}), 0, exprs))
        finals = [(one, sweep) for _, sweep in sweeps for one in sweep.outputs if one.is_final]
        wished = {along: size for name in names for along, size in chunks[name].items()}
        agree = all(chunks[name].items() <= wished.items() for name in names)
        if agree and all(fills_chunks(*one) for one in finals):
            for stage, sweep in sweeps_together(replace(planner, chunks=wished), 0, exprs):
                outputs = {placed(a) if a.is_final else a: by for a, by in sweep.outputs.items()}
                yield stage, replace(sweep, outputs=outputs)
            continue
        for stage, sweep in sweeps:
            pieces = {one: replace(one, is_final=False) for one in sweep.outputs if one.is_final}
            yield stage, replace(sweep, outputs={pieces.get(one, one): {} for one in sweep.outputs})
            for final, piece in pieces.items():
                name, expr = final.name, final.expr
                if kept := start % chunks[name].get(dim, 1):
                    old = earlier[name].isel({dim: slice(start - kept, start)})
                    expr = continued(stored(name, old), expr, dim)
                joiner = replace(planner, blocks={}, chunks=chunks[name])
                with about(name):
                    joiner.check_fit(tiling := joiner.tile(expr, {piece.expr: piece}))
                output = placed(replace(final, expr=expr))
                yield stage + 1, Sweep(tiling, {output: {}}, staged=[piece])
