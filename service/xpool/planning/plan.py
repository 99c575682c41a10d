"""Planning: all that can be known, and refused, before any work."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import xarray as xr

from xpool.errors import listed
from xpool.labelled.objects import undecoded_data
from xpool.operations.classes import Census
from xpool.operations.levels import Levels, PyramidRequest, pyramid_levels
from xpool.operations.steps import chained
from xpool.planning.document import describe
from xpool.planning.requests import open_requests, source_subset
from xpool.planning.tasks import TaskPlan, plan_tasks
from xpool.results.journal import Basis
from xpool.results.lookalikes import check_no_input
from xpool.results.staging import basis_of
from xpool.schema.capacity import Capacity
from xpool.schema.documents import PlanDocument
from xpool.schema.formats import Format, choose_format, endings, is_named_ome
from xpool.schema.request import JobSpec
from xpool.sources.opening import PathResolver, Sources
from xpool.storage import holds_anything
from xpool.storage.faults import storage_faults
from xpool.storage.paths import StoragePath
from xpool.storage.stamps import Stamp
from xpool_kernels import PoolingError
from xpool_kernels.classes import MOST_CLASSES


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

    @property
    def warnings(self) -> list[str]:
        return self.document().warnings

    def document(self) -> PlanDocument:
        """Without the target, so that it stays the same whatever appears there."""
        return self._document

    @storage_faults()
    def document_with_target(self) -> PlanDocument:
        if self.target is None:
            return self._document
        about = {"target": str(self.target), "replaces": holds_anything(self.target)}
        return self._document.model_copy(update=about)

    def basis(self, stamp: Stamp) -> Basis:
        document = self._document.model_dump_json()
        return basis_of(self.spec, document, self.sources.fingerprint, stamp, self.capacity)

    @cached_property
    def _document(self) -> PlanDocument:
        warnings = list(self.sources.warnings)
        if unknown := [name for one in self.censuses for name in one.deferred]:
            warnings.append(
                f"A first pass finds the classes of {listed(unknown)}, and the plan allows for "
                f"{MOST_CLASSES}. List them in classes to spare that read."
            )
        return describe(self.tasks, warnings)


@storage_faults()
def make_plan(spec: JobSpec, resolver: PathResolver, capacity: Capacity) -> Plan:
    inputs, sources = spec.inputs, Sources(resolver, spec.inputs)
    target = None if inputs.target is None else resolver.target(inputs.target)
    dataset = sources.open(inputs.source, inputs.group)
    if not inputs.decode:
        dataset = undecoded_data(dataset)
    subset = source_subset(inputs, dataset)
    dataset, format = subset.of(dataset), _choose_format(spec, dataset)
    requests = open_requests(spec, format, sources, subset)
    grad = None if inputs.grad is None else sources.open(inputs.grad)
    if target is not None:
        check_no_input(target, sources, resolver.data_roots(target))

    @storage_faults()
    def plan() -> Plan:
        if isinstance(requests[0], PyramidRequest):
            levels = pyramid_levels(dataset, requests[0])
        else:
            levels = Levels([chained(dataset, grad, requests)])
        tasks = plan_tasks(spec, dataset, levels, format, capacity)
        return Plan(spec, tasks, sources, capacity, target, [one.census for one in requests], plan)

    return plan()


def _choose_format(spec: JobSpec, source: xr.Dataset) -> Format:
    inputs, process = spec.inputs, spec.process
    stays_ome = bool(source.encoding.get("ome")) and inputs.zarr_format == 3
    prefers_ome = process == "pyramid" and (stays_ome or is_named_ome(inputs.target))
    format = choose_format(inputs.format, inputs.target, prefers_ome=prefers_ome)
    if not format.writer_for(process):
        fix = f"End the target in {endings(process)}."
        raise PoolingError(f"A {process} cannot be {format.name}. {fix}")
    return format
