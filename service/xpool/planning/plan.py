"""Planning: all that can be known, and refused, before any work."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import xarray as xr

from xpool.errors import listed
from xpool.labelled.objects import undecoded_data
from xpool.operations.classes import Census
from xpool.operations.levels import Levels, PyramidRequest, levels_like, pyramid_levels
from xpool.operations.steps import chained
from xpool.planning.appending import plan_append
from xpool.planning.document import describe
from xpool.planning.requests import open_requests, source_subset
from xpool.planning.tasks import TaskPlan, plan_part
from xpool.results.appending import Append
from xpool.results.extending import check_extendable
from xpool.results.journal import Basis
from xpool.results.lookalikes import check_no_input
from xpool.results.staging import basis_of
from xpool.results.targets import check_target
from xpool.schema.capacity import Capacity
from xpool.schema.documents import PlanDocument
from xpool.schema.formats import Format, choose_format, endings, is_named_ome
from xpool.schema.limits import Limits
from xpool.schema.request import Inputs, JobSpec
from xpool.sources.opening import PathResolver, Report, Sources
from xpool.storage.faults import storage_faults
from xpool.storage.paths import StoragePath
from xpool.storage.stamps import Stamp
from xpool_kernels import PoolingError
from xpool_kernels.classes import MOST_CLASSES
from xpool_kernels.errors import concerning

_OF_VALUES = ("weights", "mask", "classes", "nodata", "dtype", "variables", "min_count", "skipna")


@dataclass(frozen=True)
class Plan:
    """A job that has passed every check but those of its target, and is ready to run."""

    spec: JobSpec
    tasks: TaskPlan
    sources: Sources
    capacity: Capacity
    target: StoragePath | None
    censuses: Sequence[Census]
    again: Callable[[], "Plan"]
    """From the same open files, once the censuses have found more."""
    append: Append | None = None

    @property
    def warnings(self) -> list[str]:
        return self.document().warnings

    @property
    def is_done(self) -> bool:
        """Whether it is an append whose target is up to date."""
        return bool(self.append and self.append.is_done)

    def is_outdated(self) -> bool:
        """Whether it is an append whose target has changed since it was planned."""
        return bool(self.append and self.append.is_outdated())

    def document(self) -> PlanDocument:
        """Without the target, so that it stays the same whatever appears there."""
        return self._document

    def check_target(self, target: StoragePath | None = None) -> None:
        """``target`` is for a result that the service keeps."""
        if (target := target or self.target) is None:
            return
        if self.extends:
            check_extendable(target)
        else:
            overwrite = self.spec.inputs.overwrite or bool(self.append and self.append.rebuilds)
            check_target(target, self.tasks.format, overwrite=overwrite)

    def basis(self, stamp: Stamp) -> Basis:
        document = self._document.model_dump_json() + (self.append.digest if self.append else "")
        return basis_of(self.spec, document, self.sources.fingerprint, stamp, self.capacity)

    @property
    def extends(self) -> bool:
        return self.append is not None and self.append.start is not None

    @cached_property
    def _document(self) -> PlanDocument:
        warnings = list(self.sources.warnings)
        if unknown := [name for one in self.censuses for name in one.deferred]:
            warnings.append(
                f"A first pass finds the classes of {listed(unknown)}, and the plan allows for "
                f"{MOST_CLASSES}. List them in classes to spare that read."
            )
        document = describe(self.tasks, warnings)
        return document.model_copy(update={"append": self.append and self.append.document()})


@storage_faults()
@concerning("source")
def make_plan(
    spec: JobSpec,
    resolver: PathResolver,
    capacity: Capacity,
    report: Report | None = None,
    limits: Limits | None = None,
) -> Plan:
    if limits:
        limits.check_inputs(spec.inputs)
    plan = _make_plan(spec, resolver, capacity, report)
    if limits:
        limits.check_plan(plan.document())
    return plan


def _make_plan(
    spec: JobSpec, resolver: PathResolver, capacity: Capacity, report: Report | None
) -> Plan:
    inputs, sources = spec.inputs, Sources(resolver, spec.inputs, report)
    target = None if inputs.target is None else resolver.target(inputs.target)
    if inputs.append and target is not None:
        format = _choose_format(spec, xr.Dataset())
        tasks, sources, append = plan_append(spec, resolver, target, format, capacity, report)
        made: Plan = Plan(spec, tasks, sources, capacity, target, [], lambda: made, append)
        return made
    images = sources.open_images(inputs.source, inputs.group) if spec.process == "pyramid" else None
    datasets = images.datasets if images else {"": sources.open(inputs.source, inputs.group)}
    format = _choose_format(spec, next(iter(datasets.values())))
    if images and format.name != "ome-zarr":
        datasets, images = {"": images.only_image(format.title, sources.warnings)}, None
    labelled, parts = images.labelled if images else {}, {}
    for path, dataset in datasets.items():
        own = _for_labels(spec, dataset, datasets[labelled[path]]) if path in labelled else spec
        dataset = dataset if inputs.decode else undecoded_data(dataset)
        subset = source_subset(own.inputs, dataset)
        parts[path] = own, subset.of(dataset), open_requests(own, format, sources, subset)
    grad = None if inputs.grad is None else sources.open_grad(inputs.grad)
    if target is not None:
        check_no_input(target, sources, resolver.data_roots(target))

    @storage_faults()
    def plan() -> Plan:
        levels: dict[str, Levels] = {}
        planned = []
        for path, (own, dataset, requests) in parts.items():
            if not isinstance(request := requests[0], PyramidRequest):
                levels[path] = Levels([chained(dataset, grad, requests)])
            elif path in labelled:
                levels[path] = levels_like(dataset, request, levels[labelled[path]])
            else:
                levels[path] = pyramid_levels(dataset, request)
            part = plan_part(own, dataset, levels[path], format, capacity, path)
            # What a mode costs is nothing that the user chose.
            planned.append(replace(part, warnings=[]) if path in labelled else part)
        tasks = TaskPlan(spec.process, format, planned, images.groups if images else {})
        censuses = [one.census for *_, requests in parts.values() for one in requests]
        return Plan(spec, tasks, sources, capacity, target, censuses, plan)

    return plan()


def _for_labels(spec: JobSpec, labels: xr.Dataset, image: xr.Dataset) -> JobSpec:
    """They take the mode, and may stand for all of their image's channels or times."""
    along = [dim for dim, size in labels.sizes.items() if size > 1 or image.sizes.get(dim) == 1]
    own: dict[str, Any] = {name: Inputs.model_fields[name].default for name in _OF_VALUES}
    for name in ("select", "chunks", "target_chunks", "target_shards"):
        own[name] = {d: one for d, one in (getattr(spec.inputs, name) or {}).items() if d in along}
    inputs = spec.inputs.model_copy(update=own | {"reduction": "mode"})
    return spec.model_copy(update={"inputs": inputs})


def _choose_format(spec: JobSpec, source: xr.Dataset) -> Format:
    inputs, process = spec.inputs, spec.process
    stays_ome = bool(source.encoding.get("ome")) and inputs.zarr_format == 3
    prefers_ome = process == "pyramid" and (stays_ome or is_named_ome(inputs.target))
    format = choose_format(inputs.format, inputs.target, prefers_ome=prefers_ome)
    if not format.writer_for(process):
        fix = f"End the target in {endings(process)}."
        raise PoolingError(f"A {process} cannot be {format.name}. {fix}", option="target")
    if inputs.append and format.name != "zarr":
        raise PoolingError(
            f"Only a Zarr store can be appended to, and no {format.title}. "
            "End the target in .zarr.",
            option="append",
        )
    if inputs.target_shards and (format.is_one_file or inputs.zarr_format == 2):
        raise PoolingError(
            "Only Zarr 3 has shards. Leave target_shards out, or write Zarr 3.",
            option="target_shards",
        )
    for dim, shard in inputs.target_shards.items():
        if shard % (chunk := inputs.target_chunks.get(dim, 1)):
            raise PoolingError(
                f"A shard holds whole chunks, and along {dim!r} {shard} is no multiple of {chunk}. "
                "Change target_shards or target_chunks.",
                option="target_shards",
            )
    return format
