"""A pyramid's sweeps, as stages for the pipeline."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate

import xarray as xr

from xpool.blueprint import Request
from xpool.documents import VariablePlan
from xpool.errors import about, listed
from xpool.formats.outputs import Output
from xpool.levels.blueprints import Pyramid, PyramidRequest, design
from xpool.levels.partials import can_merge
from xpool.pipeline.chunked import Chunked
from xpool.pipeline.pyramid.climb import Climb
from xpool.pipeline.pyramid.layouts import (
    LAYOUTS,
    Finals,
    Layout,
    choose_pyramid_output,
    chunk_shape,
)
from xpool.pipeline.pyramid.sweeps import Placed, Slot, Sweep, coarser_block
from xpool.pipeline.search import Capacity
from xpool.pipeline.tiling import Tiling, tile
from xpool.pipeline.work import Stage, by_dim
from xpool.pipeline.workspace import Workspace
from xpool.recipe import Sizes
from xpool.spec import JobSpec


@dataclass(frozen=True)
class PyramidWork:
    layout: Layout
    sweeps: Sequence[Sequence[Sweep]]
    """For each stage."""
    warnings: Sequence[str]
    threads: int
    seconds: float = 0

    @property
    def dims(self) -> tuple[Hashable, Hashable]:
        return self.layout.levels[0].dims

    @property
    def output(self) -> Output:
        return self.layout.output

    @property
    def blocks(self) -> int:
        return sum(sweep.tiling.count for stage in self.sweeps for sweep in stage)

    def variables(self) -> dict[str, VariablePlan]:
        """A level has the blocks of the sweep that first computes it."""
        first = {(slot.level, slot.name): (slot, sweep) for slot, sweep in self._slots()[::-1]}
        return {
            f"{level}/{name}": _describe(
                final, *first[level, name], self.layout.levels[level].computed[name].reduction
            )
            for level, slots in enumerate(self._finals())
            for name, final in slots.items()
        }

    def create(self, space: Workspace) -> None:
        self.layout.create(space, self._finals())

    def stages(self, space: Workspace) -> list[Stage]:
        arrays = {
            slot: (slot.is_final and self.layout.place(space, slot))
            or _scratch(space, slot, number)
            for number, (slot, _) in enumerate(self._slots())
        }
        stages = [_stage(n, sweeps, space, arrays) for n, sweeps in enumerate(self.sweeps)]
        finals = [
            {name: arrays[slot].array for name, slot in one.items()} for one in self._finals()
        ]
        return stages + self.layout.last_stages(space, finals, self.threads)

    def _slots(self) -> list[tuple[Slot, Sweep]]:
        return [(slot, sweep) for stage in self.sweeps for sweep in stage for slot in sweep.slots]

    def _finals(self) -> Finals:
        finals: list[dict[Hashable, Slot]] = [{} for _ in self.layout.levels]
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
    layout = LAYOUTS[output.name](output, inputs, pyramid, dataset)
    warnings = [*pyramid.warnings, *layout.check(), *_unmerged(pyramid)]
    blocks = by_dim("chunks", inputs.chunks, dataset)
    chunks = by_dim("target_chunks", inputs.target_chunks, dataset)
    stages = defaultdict(list)
    for name in filter(layout.holds, layout.levels[0].computed):
        with about(name):
            for stage, sweep in _sweeps(layout, name, capacity, blocks, chunks):
                stages[stage].append(sweep)
    return PyramidWork(layout, [stages[n] for n in sorted(stages)], warnings, capacity.threads)


def _sweeps(
    layout: Layout, name: Hashable, capacity: Capacity, blocks: Sizes, chunks: Sizes
) -> Iterator[tuple[int, Sweep]]:
    pyramid, plane = layout.pyramid, layout.levels[0].pooled_dims
    recipes = [level.computed[name].recipe for level in layout.levels]
    if name in pyramid.ladders and 0 not in recipes[0].shape:
        ladder = pyramid.ladders[name]
        climb = Climb(name, ladder, recipes, ladder.plane, pyramid.factor, capacity)
        yield from climb.sweeps(blocks, chunks)
        return
    for level, recipe in enumerate(recipes):
        tiling = tile(recipe, plane, capacity, {} if level else blocks, chunks)
        yield 0, Sweep(tiling, {Slot(name, level, recipe, tiling.chunk, is_final=True): {}})


def _unmerged(pyramid: Pyramid) -> list[str]:
    names = [name for name, ladder in pyramid.ladders.items() if not can_merge(ladder.pooling)]
    if not names or (window := pyramid.factor ** (len(pyramid.levels) - 1)) == 1:
        return []
    return [
        f"A median or a mode cannot be merged, so each block of {listed(names)} holds whole "
        f"windows of {window}x{window} cells, and every level is pooled from all of its cells."
    ]


def _describe(final: Slot, first: Slot, sweep: Sweep, reduction: str | None) -> VariablePlan:
    """What the source holds counts once, and what is decoded counts once for each sweep."""
    swept, block = sweep.tiling, coarser_block(sweep.tiling.block, sweep.slots[first])
    stored = swept.stored if final.level == 0 else 0
    decoded = swept.decoded if first is next(iter(sweep.slots)) else 0
    return Tiling(final.recipe, block, final.chunk, swept.memory, stored, decoded).describe(
        (), reduction
    )


def _scratch(space: Workspace, slot: Slot, number: int) -> Placed:
    recipe = slot.recipe
    layout = (recipe.shape, chunk_shape(slot, recipe.dims), recipe.dtype)
    return Placed(Chunked(space, space.scratch(str(number)), *layout), recipe.dims)


def _stage(
    number: int, sweeps: Sequence[Sweep], space: Workspace, arrays: Mapping[Slot, Placed]
) -> Stage:
    firsts = list(accumulate((sweep.tiling.count for sweep in sweeps), initial=0))
    name = "pyramid_top" if number else "pyramid_block"
    return Stage(name, firsts[-1], partial(_run, sweeps, firsts, space, arrays))


def _run(
    sweeps: Sequence[Sweep],
    firsts: Sequence[int],
    space: Workspace,
    arrays: Mapping[Slot, Placed],
    number: int,
) -> None:
    which = bisect_right(firsts, number) - 1
    sweeps[which].run(number - firsts[which], space, arrays)
