"""A pyramid's sweeps, as stages for the pipeline."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate

import xarray as xr

from xpool.errors import about, listed
from xpool.formats.outputs import Output
from xpool.graph.expr import Sizes
from xpool.labels.dims import PooledDims
from xpool.operations import Request
from xpool.operations.levels import Pyramid, PyramidRequest, design
from xpool.planning.climb import PyramidPlanner
from xpool.planning.layouts import LAYOUTS, Container, Finals, choose_pyramid_output, chunk_shape
from xpool.planning.sweeps import OutputArray, Placed, Sweep, coarser_block
from xpool.planning.tiling import Tiling, tile
from xpool.planning.work import Stage, by_dim
from xpool.results.chunked import Chunked
from xpool.results.workspace import Workspace
from xpool.schema.capacity import Capacity
from xpool.schema.documents import VariablePlan
from xpool.schema.request import JobSpec


@dataclass(frozen=True)
class PyramidWork:
    container: Container
    sweeps: Sequence[Sequence[Sweep]]
    """For each stage."""
    warnings: Sequence[str]
    threads: int
    seconds: float = 0

    @property
    def dims(self) -> PooledDims:
        return self.container.levels[0].dims

    @property
    def output(self) -> Output:
        return self.container.output

    @property
    def blocks(self) -> int:
        return sum(sweep.tiling.count for stage in self.sweeps for sweep in stage)

    def variables(self) -> dict[str, VariablePlan]:
        """A level has the blocks of the sweep that first computes it."""
        first = {(slot.level, slot.name): (slot, sweep) for slot, sweep in self._slots()[::-1]}
        return {
            f"{level}/{name}": _describe(
                final, *first[level, name], self.container.levels[level].computed[name].reduction
            )
            for level, slots in enumerate(self._finals())
            for name, final in slots.items()
        }

    def create(self, space: Workspace) -> None:
        self.container.create(space, self._finals())

    def stages(self, space: Workspace) -> list[Stage]:
        arrays = {
            slot: (slot.is_final and self.container.place(space, slot))
            or _scratch(space, slot, number)
            for number, (slot, _) in enumerate(self._slots())
        }
        stages = [_stage(n, sweeps, space, arrays) for n, sweeps in enumerate(self.sweeps)]
        finals = [
            {name: arrays[slot].array for name, slot in one.items()} for one in self._finals()
        ]
        return stages + self.container.last_stages(space, finals, self.threads)

    def _slots(self) -> list[tuple[OutputArray, Sweep]]:
        return [(slot, sweep) for stage in self.sweeps for sweep in stage for slot in sweep.slots]

    def _finals(self) -> Finals:
        finals: list[dict[Hashable, OutputArray]] = [{} for _ in self.container.levels]
        for slot, _ in self._slots():
            if slot.is_final:
                finals[slot.level][slot.name] = slot
        return finals


def plan_pyramid(
    spec: JobSpec, dataset: xr.Dataset, request: Request, capacity: Capacity
) -> PyramidWork:
    inputs = spec.inputs
    output = choose_pyramid_output(inputs, dataset)
    chosen = {"weights": request.weights, "format": output.name}
    pyramid = design(dataset, PyramidRequest.among(dict(inputs) | chosen))
    container = LAYOUTS[output.name](output, inputs, pyramid, dataset)
    warnings = [*pyramid.warnings, *container.check(), *_unmerged(pyramid)]
    blocks = by_dim("chunks", inputs.chunks, dataset)
    chunks = by_dim("target_chunks", inputs.target_chunks, dataset)
    stages = defaultdict(list)
    for name in filter(container.holds, container.levels[0].computed):
        with about(name):
            for stage, sweep in _sweeps(container, name, capacity, blocks, chunks):
                stages[stage].append(sweep)
    return PyramidWork(container, [stages[n] for n in sorted(stages)], warnings, capacity.threads)


def _sweeps(
    container: Container, name: Hashable, capacity: Capacity, blocks: Sizes, chunks: Sizes
) -> Iterator[tuple[int, Sweep]]:
    pyramid, plane = container.pyramid, container.levels[0].pooled_dims
    exprs = [level.computed[name].expr for level in container.levels]
    if name in pyramid.ladders and 0 not in exprs[0].shape:
        ladder = pyramid.ladders[name]
        climb = PyramidPlanner(name, ladder, exprs, ladder.plane, pyramid.factor, capacity)
        yield from climb.sweeps(blocks, chunks)
        return
    for level, expr in enumerate(exprs):
        tiling = tile(expr, plane, capacity, {} if level else blocks, chunks)
        yield 0, Sweep(tiling, {OutputArray(name, level, expr, tiling.chunk, is_final=True): {}})


def _unmerged(pyramid: Pyramid) -> list[str]:
    names = [name for name, one in pyramid.ladders.items() if not one.pooling.reduction.merges]
    if not names or (window := pyramid.factor ** (len(pyramid.levels) - 1)) == 1:
        return []
    return [
        f"A median or a mode cannot be merged, so each block of {listed(names)} holds whole "
        f"windows of {window}x{window} cells, and every level is pooled from all of its cells."
    ]


def _describe(
    final: OutputArray, first: OutputArray, sweep: Sweep, reduction: str | None
) -> VariablePlan:
    """What the source holds counts once, and what is decoded counts once for each sweep."""
    swept, block = sweep.tiling, coarser_block(sweep.tiling.block, sweep.slots[first])
    stored = swept.stored if final.level == 0 else 0
    decoded = swept.decoded if first is next(iter(sweep.slots)) else 0
    return Tiling(final.expr, block, final.chunk, swept.memory, stored, decoded).describe(
        (), reduction
    )


def _scratch(space: Workspace, slot: OutputArray, number: int) -> Placed:
    expr = slot.expr
    container = (expr.shape, chunk_shape(slot, expr.dims), expr.dtype)
    return Placed(Chunked(space, space.scratch(str(number)), *container), expr.dims)


def _stage(
    number: int, sweeps: Sequence[Sweep], space: Workspace, arrays: Mapping[OutputArray, Placed]
) -> Stage:
    firsts = list(accumulate((sweep.tiling.count for sweep in sweeps), initial=0))
    name = "pyramid_top" if number else "pyramid_block"
    return Stage(name, firsts[-1], partial(_run, sweeps, firsts, space, arrays))


def _run(
    sweeps: Sequence[Sweep],
    firsts: Sequence[int],
    space: Workspace,
    arrays: Mapping[OutputArray, Placed],
    number: int,
) -> None:
    which = bisect_right(firsts, number) - 1
    sweeps[which].run(number - firsts[which], space, arrays)
