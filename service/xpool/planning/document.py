"""A plan as users see it."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import chain

from xpool.errors import format_bytes
from xpool.graph.expr import Sizes
from xpool.planning.blocks import coarser_block, count_blocks, middle, numbered
from xpool.planning.search import DECODED_PER_SECOND
from xpool.planning.sweeps import OutputArray, Sweep, Tiling
from xpool.planning.tasks import Part, TaskPlan
from xpool.schema.documents import PlanDocument, VariablePlan

_WASTEFUL_RATIO, _WASTEFUL_BYTES = 2, 2**28


def describe(tasks: TaskPlan, of_sources: Sequence[str]) -> PlanDocument:
    """``of_sources`` are the warnings from opening them."""
    variables = {name: one for part in tasks.parts for name, one in _variables(tasks, part)}
    finals = [one for part in tasks.parts for level in part.finals() for one in level]
    stored = sum(one.stored_bytes for one in variables.values())
    decoded = sum(one.decoded_bytes for one in variables.values())
    seconds = tasks.seconds
    warnings = [*of_sources, *dict.fromkeys(one for part in tasks.parts for one in part.warnings)]
    if decoded > max(_WASTEFUL_RATIO * stored, _WASTEFUL_BYTES, seconds * DECODED_PER_SECOND / 2):
        warnings.append(
            f"The blocks decode {format_bytes(decoded)} of inputs that hold "
            f"{format_bytes(stored)}. Larger blocks, from more memory or other chunks, "
            "would decode less."
        )
    return PlanDocument(
        process=tasks.process,
        dims=list(map(str, tasks.parts[0].layouts[0].dims)),
        format=tasks.format.name,
        blocks=tasks.blocks,
        stored_bytes=stored,
        decoded_bytes=decoded,
        read_ratio=round(decoded / stored, 3) if stored else 1,
        result_bytes=sum(one.expr.nbytes for one in finals),
        variables=variables,
        warnings=warnings,
    )


def _variables(tasks: TaskPlan, part: Part) -> Iterator[tuple[str, VariablePlan]]:
    own, is_pyramid = defaultdict(list), tasks.process == "pyramid"
    for one, sweep in part.outputs:
        own[one.level, one.name].append((one, sweep))
    for one in chain(*part.finals()):
        name = f"{part.path}/{one.level}/{one.name}".lstrip("/") if is_pyramid else str(one.name)
        yield name, _variable(part, is_pyramid, one, own[one.level, one.name])


def _variable(
    part: Part, is_pyramid: bool, final: OutputArray, outputs: Sequence[tuple[OutputArray, Sweep]]
) -> VariablePlan:
    """What the source holds counts once, and what is decoded counts once for each sweep."""
    # A later sweep may only join its pieces.
    output, sweep = next(one for one in outputs if is_pyramid or one[0].expr is final.expr)
    tiling, layout = sweep.tiling, part.layouts[final.level]
    block = coarser_block({d: tiling.block[d] for d in final.expr.dims}, sweep.outputs[output])
    tilings = [one.tiling for first, one in outputs if _leads(first, one)]
    # Of a list's results, the first in a sweep accounts for what that reads.
    is_counted = final.level == 0 and (is_pyramid or _leads(*outputs[0]))
    is_cut = tiling.count and not is_pyramid
    return VariablePlan(
        reduction=layout.computed[final.name].reduction,
        sizes=_named(final.expr.sizes),
        dtype=str(final.expr.dtype),
        blocks=count_blocks(final.expr, block)
        if is_pyramid
        else sum(one.tiling.count for _, one in outputs),
        sweeps=len(outputs),
        block=_named(block),
        halo={str(d): halo(tiling, d) for d in layout.axes if is_cut and d in block},
        chunks=_named(final.chunk),
        memory_per_block=max(one.tiling.memory for _, one in outputs),
        stored_bytes=max(one.tiling.stored for _, one in outputs) if is_counted else 0,
        decoded_bytes=sum(one.decoded for one in tilings),
    )


def _leads(output: OutputArray, sweep: Sweep) -> bool:
    return output is next(iter(sweep.outputs))


def halo(tiling: Tiling, dim: Hashable) -> int:
    """The source cells that a block reads beyond its own."""
    grid, block = tiling.grid, tiling.block
    if not grid.inputs or block[dim] == grid.sizes[dim]:
        return 0
    own = block[dim] * grid.strides.get(dim, 1) // grid.inputs[0].strides.get(dim, 1)
    regions = numbered(grid, block, 0), middle(grid, block)
    footprints = [next(grid.reads(region))[1] for region in regions]
    return max([0, *(sum(map(len, one[dim])) - own for one in footprints if one)])


def _named(sizes: Sizes) -> dict[str, int]:
    return {str(dim): size for dim, size in sizes.items()}
