"""A job's sweeps as stages of numbered tasks. Every process makes this one kind of job."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import accumulate, chain, zip_longest
from typing import Any

import xarray as xr

from xpool.errors import about
from xpool.formats.writer import ChunkSizes, FileWriter, StoreWriter
from xpool.formats.zarr.shards import Chunking
from xpool.graph.expr import Sizes, by_origin
from xpool.labels.attributes import Attributes
from xpool.labels.bbox import find_raster
from xpool.labels.dims import check_dims
from xpool.operations import ResultLayout
from xpool.operations.levels import Levels
from xpool.planning.planner import Planner
from xpool.planning.pyramids import PyramidPlanner
from xpool.planning.small_variables import with_small_variables_read
from xpool.planning.sweeps import OutputArray, StoredArray, Sweep
from xpool.planning.tiles import sweeps_in_tiles
from xpool.results.chunked import Chunked
from xpool.results.workspace import Workspace
from xpool.schema.capacity import Capacity
from xpool.schema.formats import Format, load
from xpool.schema.request import JobSpec
from xpool.storage.stores import inner_path
from xpool_kernels.errors import concerning


@dataclass(frozen=True)
class Stage:
    """Tasks that can run in any order, and more than once. The next stage waits for them all."""

    name: str
    """The tasks' name on the dashboard."""
    count: int
    run: Callable[[int], None]
    """Is given a task's number. It is pickled once, and each worker loads it once."""
    message: str | None = None
    """Shown in place of the count of blocks, to which such a stage adds none."""


@dataclass(frozen=True)
class Part:
    """One dataset of a result, with any levels. Only an OME-Zarr can have several."""

    path: str
    writer: StoreWriter | FileWriter
    layouts: Sequence[ResultLayout]
    """For each level."""
    sweeps: Sequence[Sequence[Sweep]]
    """For each stage."""
    warnings: Sequence[str]
    kept: ChunkSizes = field(default_factory=dict)
    """The chunks of the arrays that the target already has in full."""

    @property
    def outputs(self) -> list[tuple[OutputArray, Sweep]]:
        """In the order in which they are written."""
        return [(one, sweep) for stage in self.sweeps for sweep in stage for one in sweep.outputs]

    def finals(self) -> list[list[OutputArray]]:
        finals = [one for one, _ in self.outputs if one.is_final]
        return [[one for one in finals if one.level == n] for n in range(len(self.layouts))]

    def stored(self, space: Workspace, output: OutputArray, number: int) -> StoredArray:
        expr, writer, place = output.expr, self.writer, space.scratch(str(number))
        dims = writer.order(expr.dims) if output.is_final else expr.dims
        shape, chunk = (tuple(sizes[dim] for dim in dims) for sizes in (expr.sizes, output.chunk))
        encoding: dict[str, Any] = {}
        if output.is_final and isinstance(writer, StoreWriter):
            place = space.result / inner_path(self.path, writer.key(output.level, output.name))
            encoding = {"codec": writer.codec, "zarr_format": writer.zarr_format}
            encoding["is_nested"] = writer.nests_chunks
            encoding["chunking"] = Chunking.of(writer, dims, output.chunk)
            encoding["origin"] = tuple(output.origin.get(dim, 0) for dim in dims)
        elif output.is_final and isinstance(writer, FileWriter):
            encoding = {"encoder": writer.encoder(output.name, chunk)}
        return StoredArray(Chunked(space, place, shape, chunk, expr.dtype, **encoding), dims)


@dataclass(frozen=True)
class TaskPlan:
    """What a job has to do. The same request, files and capacity give the same tasks, so that a
    job can resume."""

    process: str
    format: Format
    parts: Sequence[Part]
    groups: Mapping[str, Attributes]
    """Those that link the parts, by their paths."""

    @cached_property
    def sweeps(self) -> list[list[Sweep]]:
        """For each stage."""
        stages = zip_longest(*(part.sweeps for part in self.parts), fillvalue=())
        return [[*chain(*stage)] for stage in stages]

    @cached_property
    def blocks(self) -> int:
        """The tasks of all stages that have no message."""
        return sum(sweep.tiling.count for stage in self.sweeps for sweep in stage)

    @property
    def seconds(self) -> float:
        """Of arithmetic, on one thread, by the cost model."""
        return sum(sweep.tiling.seconds for stage in self.sweeps for sweep in stage)

    def create(self, space: Workspace) -> None:
        """Write all of a store that the tasks do not. A resumed job skips this."""
        for part in self.parts:
            if isinstance(part.writer, StoreWriter):
                chunks = [{one.name: one.chunk for one in level} for level in part.finals()]
                chunks[0] |= part.kept
                part.writer.create(space.result / part.path if part.path else space.result, chunks)
        if isinstance(writer := self.parts[0].writer, StoreWriter):
            writer.link(space.result, self.groups)

    def stages(self, space: Workspace) -> list[Stage]:
        outputs = [(part, one) for part in self.parts for one, _ in part.outputs]
        arrays = {one: part.stored(space, one, n) for n, (part, one) in enumerate(outputs)}
        stages = []
        for number, sweeps in enumerate(self.sweeps):
            firsts = list(accumulate((sweep.tiling.count for sweep in sweeps), initial=0))
            name = f"{self.process}_{'top' if number else 'block'}"
            stages.append(Stage(name, firsts[-1], partial(_run, sweeps, firsts, space, arrays)))
        if isinstance((part := self.parts[0]).writer, FileWriter):
            finals = [{one.name: arrays[one].array for one in level} for level in part.finals()]
            write = partial(_write_file, part.writer, space, finals)
            stages.append(Stage(f"write_{self.format.name}", 1, write, "Writing the file"))
        return stages


def plan_part(
    spec: JobSpec, source: xr.Dataset, levels: Levels, format: Format, capacity: Capacity, path: str
) -> Part:
    levels = replace(levels, layouts=[with_small_variables_read(one) for one in levels.layouts])
    part, planner = begin_part(spec, source, levels, format, capacity, path)
    computed, tile = levels.layouts[0].computed, part.writer.tile()
    held = {name: one.expr for name, one in computed.items() if part.writer.holds(name)}
    sweeps = (one for group in by_origin(held) for one in _sweeps(planner, levels, group, tile))
    return replace(part, sweeps=in_stages(sweeps))


def begin_part(
    spec: JobSpec, source: xr.Dataset, levels: Levels, format: Format, capacity: Capacity, path: str
) -> tuple[Part, Planner]:
    """Without its sweeps, and with the planner for those."""
    inputs, layouts = spec.inputs, levels.layouts
    writer = load(str(format.writer_for(spec.process)))(
        levels=[one.with_placeholders() for one in layouts],
        raster=layouts[0].raster,
        reductions=layouts[0].reductions,
        windows=levels.windows,
        codec=inputs.codec,
        zarr_format=inputs.zarr_format,
        target=inputs.target,
        source=source.encoding,
    )
    with concerning("format"):
        warnings = [*layouts[0].warnings, *writer.check(), *levels.warnings]
    # With like, the result's rows and columns may have other names than the source's.
    raster = layouts[0].raster or ()
    is_renamed = not {*raster} <= {*source.dims}
    names = dict(zip(find_raster(source) or (), raster, strict=False)) if is_renamed else {}
    blocks = _by_dim("chunks", inputs.chunks, source, names)
    classes = (one.classes for one in layouts[0].computed.values() if one.classes is not None)
    names |= {one.dims[0]: one.dims[0] for one in classes}
    chunks = _by_dim("target_chunks", inputs.target_chunks, source, names)
    shards = _by_dim("target_shards", inputs.target_shards, source, names)
    writer = replace(writer, shards=shards, chunks=chunks)
    planner = Planner.of(layouts[0], capacity, blocks, {**chunks, **shards})
    return Part(path, writer, layouts, [], warnings), planner


def in_stages(sweeps: Iterable[tuple[int, Sweep]]) -> list[list[Sweep]]:
    stages = defaultdict(list)
    for stage, sweep in sweeps:
        stages[stage].append(sweep)
    return [stages[number] for number in sorted(stages)]


def _sweeps(
    planner: Planner, levels: Levels, names: Sequence[Hashable], tile: Sizes
) -> Iterator[tuple[int, Sweep]]:
    """Each with the number of the stage that runs it."""
    exprs = {name: [layout.computed[name].expr for layout in levels.layouts] for name in names}
    for name in names:
        if (variable := levels.variables.get(name)) and 0 not in exprs[name][0].shape:
            own = replace(planner, plane=variable.plane, chunks={**planner.chunks, **tile})
            with about(name):
                yield from PyramidPlanner(own, name, variable, exprs.pop(name)).sweeps()
    for level in range(len(levels.layouts)) if exprs else ():
        own = replace(planner, blocks={}) if level else planner
        yield from sweeps_in_tiles(own, level, {n: one[level] for n, one in exprs.items()}, tile)


def _by_dim(
    option: str, sizes: Mapping[str, int], source: xr.Dataset, names: Mapping[Hashable, Hashable]
) -> Sizes:
    check_dims(source, sizes.keys() - names.values(), option)
    return {names.get(dim, dim): size for dim, size in sizes.items()}


def _run(
    sweeps: Sequence[Sweep],
    firsts: Sequence[int],
    space: Workspace,
    arrays: Mapping[OutputArray, StoredArray],
    number: int,
) -> None:
    which = bisect_right(firsts, number) - 1
    sweeps[which].run(number - firsts[which], space, arrays)


def _write_file(
    writer: FileWriter, space: Workspace, arrays: Sequence[Mapping[Hashable, Chunked]], _: int
) -> None:
    with space.new_file() as path:
        writer.write(path, arrays)
