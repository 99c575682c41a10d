"""Planning: all that can be known, and refused, before any work."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import dask.array as da
import xarray as xr

from xpool import blueprint
from xpool.blueprint import Blueprint, Computed, Request
from xpool.documents import PlanDocument, VariablePlan
from xpool.errors import about, listed
from xpool.formats.outputs import Output, choose_output
from xpool.pipeline.sources import Places, Sources
from xpool.pipeline.targets import check_target
from xpool.pipeline.tiling import Capacity, Tiling, tile
from xpool.recipe import evaluate, stored
from xpool.spec import JobSpec, WeightsSource
from xpool_kernels import PoolingError

# Copied variables up to this size are read while planning; larger ones are left to the workers.
_SMALL_CELLS = 100_000


@dataclass(frozen=True)
class Plan:
    spec: JobSpec
    result: Blueprint
    tilings: Mapping[Hashable, Tiling]
    output: Output
    target: Path | None
    warnings: list[str]

    @property
    def blocks(self) -> int:
        return sum(tiling.count for tiling in self.tilings.values())

    def document(self) -> PlanDocument:
        return PlanDocument(
            process=self.spec.process,
            dims=(str(self.result.dims[0]), str(self.result.dims[1])),
            format=self.output.name,
            blocks=self.blocks,
            variables={str(name): self._describe(one) for name, one in self.tilings.items()},
            warnings=self.warnings,
        )

    def _describe(self, tiling: Tiling) -> VariablePlan:
        plane = [dim for dim in self.result.dims if dim in tiling.block]
        return VariablePlan(
            sizes=_named(tiling.recipe.sizes),
            dtype=str(tiling.recipe.dtype),
            blocks=tiling.count,
            block=_named(tiling.block),
            halo=_named({dim: tiling.halo(dim) for dim in plane if tiling.count}),
            chunks=_named(tiling.chunk),
            memory_per_block=tiling.memory if tiling.count else 0,
        )


def make_plan(spec: JobSpec, places: Places, capacity: Capacity) -> Plan:
    inputs, sources = spec.inputs, Sources(places)
    output = choose_output(inputs.format, inputs.target)
    dataset = sources.open(inputs.source, inputs.group)
    request = Request.among(dict(inputs))
    if isinstance(inputs.weights, WeightsSource):
        request = replace(request, weights=sources.open_weights(inputs.weights))
    if inputs.grad is None:
        result = blueprint.forward(dataset, request)
    else:
        result = blueprint.backward(dataset, sources.open(inputs.grad), request)
    result = _for_file(result)

    blocks = _by_dim("chunks", inputs.chunks, dataset)
    chunks = _by_dim("target_chunks", inputs.target_chunks, dataset)
    tilings = {}
    for name, one in result.computed.items():
        with about(name):
            tilings[name] = tile(one.recipe, result.dims, capacity, blocks, chunks)

    warnings = [*dataset.encoding.get("warnings", []), *result.warnings]
    if output.is_one_file:
        warnings += output.writer.check(template(result), result.dims)
    target = None if inputs.target is None else places.target(inputs.target)
    if target is not None:
        check_target(target, output, sources.paths, overwrite=inputs.overwrite)
    return Plan(spec, result, tilings, output, target, warnings)


def template(result: Blueprint) -> xr.Dataset:
    """The result with placeholders for what the workers compute."""
    return result.assemble(
        {
            name: da.empty(one.recipe.shape, dtype=one.recipe.dtype, chunks=-1)
            for name, one in result.computed.items()
        }
    )


def _by_dim(option: str, sizes: Mapping[str, int], dataset: xr.Dataset) -> dict[Hashable, int]:
    if unknown := [dim for dim in sizes if dim not in dataset.dims]:
        raise PoolingError(
            f"{option} names {listed(unknown)}, but the dimensions are {listed(dataset.dims)}."
        )
    return dict(sizes.items())


def _for_file(result: Blueprint) -> Blueprint:
    """Packed where it can be. What is small is read now; what is large is left to the workers."""
    computed = {name: one.packed or one for name, one in result.computed.items()}
    ready = result.ready.copy()
    for name, variable in result.ready.variables.items():
        recipe = stored(name, variable)
        if name in ready.indexes:
            continue
        # Blocks go by the names of dimensions, and a square matrix may have one twice.
        if variable.size > _SMALL_CELLS and recipe.dims == variable.dims:
            computed[name] = Computed(recipe, variable.attrs)
            del ready[name]
        else:
            ready.variables[name].data = evaluate(recipe, recipe.whole)
    for name, one in list(computed.items()):
        # Text has no fixed size, so it cannot be written in blocks.
        if one.recipe.dtype.kind not in "biufc":
            values = evaluate(one.recipe, one.recipe.whole)
            into = ready.coords if name in result.coordinates else ready
            into[name] = xr.Variable(one.recipe.dims, values, computed.pop(name).attrs)
    for variable in ready.variables.values():
        kept = {
            key: variable.encoding[key] for key in ("char_dim_name",) if key in variable.encoding
        }
        variable.encoding = kept if "_FillValue" in variable.attrs else kept | {"_FillValue": None}
    ready.encoding = {}
    return replace(result, ready=ready, computed=computed)


def _named(sizes: Mapping[Hashable, int]) -> dict[str, int]:
    return {str(dim): size for dim, size in sizes.items()}
