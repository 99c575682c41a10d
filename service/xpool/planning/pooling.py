"""The work of a pool or backward job: each variable's blocks, then the file if there is one."""

from bisect import bisect_right
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate

import dask.array as da
import xarray as xr

from xpool import operations
from xpool.errors import about
from xpool.formats.outputs import Output, choose_output
from xpool.formats.zarr import writer as zarr_result
from xpool.graph.expr import evaluate, stored
from xpool.labels.dims import PooledDims
from xpool.labels.references import references
from xpool.operations import Computed, Request, ResultLayout
from xpool.planning.tiling import Tiling, tile
from xpool.planning.work import Stage, by_dim
from xpool.results.chunked import Chunked
from xpool.results.workspace import Workspace
from xpool.schema.capacity import Capacity
from xpool.schema.documents import VariablePlan
from xpool.schema.request import JobSpec

# Copied variables up to this size are read while planning; larger ones are left to the workers.
_SMALL_CELLS = 100_000
_MOST_READ_BYTES = 64 * 2**20


@dataclass(frozen=True)
class PoolingWork:
    spec: JobSpec
    result: ResultLayout
    tilings: Mapping[Hashable, Tiling]
    output: Output
    warnings: Sequence[str]

    @property
    def dims(self) -> PooledDims:
        return self.result.dims

    @property
    def blocks(self) -> int:
        return sum(tiling.count for tiling in self.tilings.values())

    @property
    def seconds(self) -> float:
        return sum(one.count * one.expr.seconds(one.block) for one in self.tilings.values())

    def variables(self) -> dict[str, VariablePlan]:
        return {
            str(name): tiling.describe(
                self.result.pooled_dims, self.result.computed[name].reduction
            )
            for name, tiling in self.tilings.items()
        }

    def create(self, space: Workspace) -> None:
        if not self.output.is_one_file:
            chunks = {name: tuple(one.chunk.values()) for name, one in self.tilings.items()}
            inputs = self.spec.inputs
            result = zarr_result.placed_for_gdal(template(self.result), self.result.raster)
            zarr_result.create(result, chunks, space.result, inputs.zarr_format, inputs.codec)

    def stages(self, space: Workspace) -> list[Stage]:
        arrays = {name: self._array(space, name, place) for place, name in enumerate(self.tilings)}
        tilings = list(self.tilings.values())
        firsts = list(accumulate((tiling.count for tiling in tilings), initial=0))
        block = partial(_write_block, tilings, list(arrays.values()), firsts)
        stages = [Stage(f"{self.spec.process}_block", self.blocks, block)]
        if self.output.is_one_file:
            file = partial(self._write_file, space, arrays)
            stages.append(Stage(f"write_{self.output.name}", 1, file, "Writing the file"))
        return stages

    def _array(self, space: Workspace, name: Hashable, place: int) -> Chunked:
        tiling, inputs = self.tilings[name], self.spec.inputs
        container = (tiling.expr.shape, tuple(tiling.chunk.values()), tiling.expr.dtype)
        if self.output.is_one_file:
            return Chunked(space, space.scratch(str(place)), *container)
        return Chunked(
            space, space.result / str(name), *container, inputs.codec, inputs.zarr_format
        )

    def _write_file(self, space: Workspace, arrays: Mapping[Hashable, Chunked], _: int) -> None:
        dataset = self.result.assemble({name: array.as_dask() for name, array in arrays.items()})
        with space.new_file() as path:
            self.output.writer.write(dataset, self.result.raster, path, self.spec.inputs.codec)


def plan_pooling(
    spec: JobSpec,
    dataset: xr.Dataset,
    grad: xr.Dataset | None,
    request: Request,
    capacity: Capacity,
) -> PoolingWork:
    inputs = spec.inputs
    output = choose_output(inputs.format, inputs.target)
    request = replace(request, format=output.name)
    if grad is None:
        result = for_file(operations.forward(dataset, request))
    else:
        result = for_file(operations.backward(dataset, grad, request))

    blocks = by_dim("chunks", inputs.chunks, dataset)
    chunks = by_dim("target_chunks", inputs.target_chunks, dataset)
    tilings = {}
    for name, one in result.computed.items():
        with about(name):
            tilings[name] = tile(one.expr, result.pooled_dims, capacity, blocks, chunks)

    warnings = list(result.warnings)
    if output.is_one_file:
        output.writer.check(template(result), result.raster, inputs.codec)
    else:
        zarr_result.check_names(result.order)
    if str(inputs.target).lower().rstrip("/").endswith(".ome.zarr"):
        warnings.append("The result is plain Zarr, whatever its name. Only a pyramid is OME-Zarr.")
    return PoolingWork(spec, result, tilings, output, warnings)


def template(result: ResultLayout) -> xr.Dataset:
    """The result with placeholders for what the workers compute."""
    return result.assemble(
        {
            name: da.empty(one.expr.shape, dtype=one.expr.dtype, chunks=-1)
            for name, one in result.computed.items()
        }
    )


def for_file(result: ResultLayout) -> ResultLayout:
    """What is small is read now; what is large is left to the workers."""
    computed = dict(result.computed)
    ready, room = result.ready.copy(), _MOST_READ_BYTES
    for name, variable in result.ready.variables.items():
        expr = stored(name, variable)
        if name in ready.indexes:
            continue
        # Blocks go by the names of dimensions, and a square matrix may have one twice.
        is_large = variable.size > _SMALL_CELLS or (room < 0 and variable.ndim > 1)
        if is_large and expr.dims == variable.dims:
            computed[name] = Computed(expr, variable.attrs, references(variable))
            del ready[name]
        else:
            ready.variables[name].data = evaluate(expr, expr.whole)
            room -= expr.nbytes
    for name, one in list(computed.items()):
        # Text has no fixed size, so it cannot be written in blocks.
        if one.expr.dtype.kind not in "biufc":
            values = evaluate(one.expr, one.expr.whole)
            into = ready.coords if name in result.coordinates else ready
            into[name] = xr.Variable(one.expr.dims, values, computed.pop(name).attrs)
    for variable in ready.variables.values():
        kept = {
            key: variable.encoding[key]
            for key in ("char_dim_name", "coordinates")
            if key in variable.encoding
        }
        variable.encoding = kept if "_FillValue" in variable.attrs else kept | {"_FillValue": None}
    return replace(result, ready=ready, computed=computed)


def _write_block(
    tilings: Sequence[Tiling], arrays: Sequence[Chunked], firsts: Sequence[int], number: int
) -> None:
    which = bisect_right(firsts, number) - 1
    region = tilings[which].region(number - firsts[which])
    arrays[which].write(region, evaluate(tilings[which].expr, region))
