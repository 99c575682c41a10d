"""The work of a pool or backward job: each variable's blocks, then the file if there is one."""

from bisect import bisect_right
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate

import dask.array as da
import xarray as xr

from xpool import blueprint
from xpool.blueprint import Blueprint, Computed, Request
from xpool.documents import VariablePlan
from xpool.errors import about
from xpool.formats import zarr_result
from xpool.formats.outputs import Output, choose_output
from xpool.labels.references import references
from xpool.pipeline.chunked import Chunked
from xpool.pipeline.search import Capacity
from xpool.pipeline.tiling import Tiling, tile
from xpool.pipeline.work import Stage, by_dim
from xpool.pipeline.workspace import Workspace
from xpool.recipe import evaluate, stored
from xpool.spec import JobSpec

# Copied variables up to this size are read while planning; larger ones are left to the workers.
_SMALL_CELLS = 100_000
_MOST_READ_BYTES = 64 * 2**20


@dataclass(frozen=True)
class PoolingWork:
    spec: JobSpec
    result: Blueprint
    tilings: Mapping[Hashable, Tiling]
    output: Output
    warnings: Sequence[str]

    @property
    def dims(self) -> tuple[Hashable, Hashable]:
        return self.result.dims

    @property
    def blocks(self) -> int:
        return sum(tiling.count for tiling in self.tilings.values())

    @property
    def seconds(self) -> float:
        return sum(one.count * one.recipe.seconds(one.block) for one in self.tilings.values())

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
        layout = (tiling.recipe.shape, tuple(tiling.chunk.values()), tiling.recipe.dtype)
        if self.output.is_one_file:
            return Chunked(space, space.scratch(str(place)), *layout)
        return Chunked(space, space.result / str(name), *layout, inputs.codec, inputs.zarr_format)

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
        result = for_file(blueprint.forward(dataset, request))
    else:
        result = for_file(blueprint.backward(dataset, grad, request))

    blocks = by_dim("chunks", inputs.chunks, dataset)
    chunks = by_dim("target_chunks", inputs.target_chunks, dataset)
    tilings = {}
    for name, one in result.computed.items():
        with about(name):
            tilings[name] = tile(one.recipe, result.pooled_dims, capacity, blocks, chunks)

    warnings = list(result.warnings)
    if output.is_one_file:
        output.writer.check(template(result), result.raster, inputs.codec)
    else:
        zarr_result.check_names(result.order)
    if str(inputs.target).lower().rstrip("/").endswith(".ome.zarr"):
        warnings.append("The result is plain Zarr, whatever its name. Only a pyramid is OME-Zarr.")
    return PoolingWork(spec, result, tilings, output, warnings)


def template(result: Blueprint) -> xr.Dataset:
    """The result with placeholders for what the workers compute."""
    return result.assemble(
        {
            name: da.empty(one.recipe.shape, dtype=one.recipe.dtype, chunks=-1)
            for name, one in result.computed.items()
        }
    )


def for_file(result: Blueprint) -> Blueprint:
    """What is small is read now; what is large is left to the workers."""
    computed = dict(result.computed)
    ready, room = result.ready.copy(), _MOST_READ_BYTES
    for name, variable in result.ready.variables.items():
        recipe = stored(name, variable)
        if name in ready.indexes:
            continue
        # Blocks go by the names of dimensions, and a square matrix may have one twice.
        is_large = variable.size > _SMALL_CELLS or (room < 0 and variable.ndim > 1)
        if is_large and recipe.dims == variable.dims:
            computed[name] = Computed(recipe, variable.attrs, references(variable))
            del ready[name]
        else:
            ready.variables[name].data = evaluate(recipe, recipe.whole)
            room -= recipe.nbytes
    for name, one in list(computed.items()):
        # Text has no fixed size, so it cannot be written in blocks.
        if one.recipe.dtype.kind not in "biufc":
            values = evaluate(one.recipe, one.recipe.whole)
            into = ready.coords if name in result.coordinates else ready
            into[name] = xr.Variable(one.recipe.dims, values, computed.pop(name).attrs)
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
    arrays[which].write(region, evaluate(tilings[which].recipe, region))
