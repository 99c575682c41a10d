"""The sweeps of variables that come from one source, such as its mean and its maximum.

Each is planned alone. Sweeps that would then read the same cells in the same stage become one.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace

from xpool.graph.expr import Expr
from xpool.planning.planner import Planner
from xpool.planning.staging import StagingPlanner
from xpool.planning.sweeps import OutputArray, Sweep


def sweeps_together(
    planner: Planner, level: int, exprs: Mapping[Hashable, Expr]
) -> Iterator[tuple[int, Sweep]]:
    """Each with the number of its stage."""
    staging = StagingPlanner(planner)
    chains = [staging.sweeps(name, level, expr) for name, expr in exprs.items()]
    stored: dict[Expr, OutputArray] = {}
    for stage in range(max(map(len, chains))):
        alike = defaultdict(list)
        for sweep in (chain[stage] for chain in chains if chain[stage:]):
            (output,) = sweep.outputs
            if output.is_final or stored.setdefault(output.expr, output) is output:
                sweep = replace(sweep, staged=[stored[one.expr] for one in sweep.staged])
                alike[_what_it_reads(sweep, output)].append(sweep)
        for sweeps in alike.values():
            for sweep in _joined(planner, sweeps) if sweeps[1:] else sweeps:
                stored |= {one.expr: one for one in sweep.outputs if not one.is_final}
                yield stage, sweep


def _what_it_reads(sweep: Sweep, output: OutputArray) -> Hashable:
    source = expr = output.expr
    staged = {one.expr for one in sweep.staged}
    while source.inputs and source not in staged:
        source = source.inputs[0]
    # Fractions have a dimension more.
    sizes = tuple((dim, size) for dim, size in expr.sizes.items() if dim in source.sizes)
    return source, sizes, frozenset(expr.strides.items()), output.is_final


def _joined(planner: Planner, sweeps: Sequence[Sweep]) -> Sequence[Sweep]:
    """One sweep, unless its blocks would not fit."""
    outputs = [output for sweep in sweeps for output in sweep.outputs]
    outputs.sort(key=lambda one: (len(one.expr.dims), one.expr.nbytes), reverse=True)
    grid, *others = (one.expr for one in outputs)
    if any({*one.dims} - {*grid.dims} for one in others):
        return sweeps
    whole = {dim: grid.sizes[dim] for one in others for dim in {*grid.dims} - {*one.dims}}
    planner = replace(planner, blocks={**planner.blocks, **whole})
    if not outputs[0].is_final:
        # Later sweeps were planned for these chunks, and smaller ones take no more memory.
        chunks = {d: min(one.chunk.get(d, n) for one in outputs) for d, n in grid.sizes.items()}
        planner = replace(planner, chunks=chunks)
    staged = {one.expr: one for sweep in sweeps for one in sweep.staged}
    tiling = planner.tile(grid, staged, others)
    if tiling.memory > planner.capacity.memory:
        return sweeps
    chunked = (replace(one, chunk={d: tiling.chunk[d] for d in one.expr.dims}) for one in outputs)
    return [Sweep(tiling, {one: {} for one in chunked}, staged=tuple(staged.values()))]
