"""Planning: all that can be known, and refused, before any work."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import prod

import numpy as np
from dask.utils import format_bytes

from xpool.labelled.objects import undecoded_data
from xpool.operations import Request
from xpool.planning.pooling import plan_pooling
from xpool.planning.pyramid_job import plan_pyramid
from xpool.planning.search import DECODED_PER_SECOND
from xpool.planning.work import TaskPlan
from xpool.results.journal import Basis
from xpool.results.lookalikes import check_no_input
from xpool.results.staging import basis_of
from xpool.schema.capacity import Capacity
from xpool.schema.documents import PlanDocument
from xpool.schema.request import JobSpec, WeightsSource
from xpool.sources.opening import PathResolver, Sources
from xpool.storage import holds_anything
from xpool.storage.faults import storage_faults
from xpool.storage.paths import StoragePath
from xpool.storage.stamps import Stamp

_WASTEFUL_RATIO, _WASTEFUL_BYTES = 2, 2**28


@dataclass(frozen=True)
class Plan:
    spec: JobSpec
    work: TaskPlan
    sources: Sources
    capacity: Capacity
    target: StoragePath | None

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
        variables = self.work.variables()
        stored = sum(one.stored_bytes for one in variables.values())
        decoded = sum(one.decoded_bytes for one in variables.values())
        warnings = [*self.sources.warnings, *self.work.warnings]
        unnoticed = self.work.seconds * DECODED_PER_SECOND / 2
        if decoded > max(_WASTEFUL_RATIO * stored, _WASTEFUL_BYTES, unnoticed):
            warnings.append(
                f"The blocks decode {format_bytes(decoded)} of inputs that hold "
                f"{format_bytes(stored)}. Larger blocks, from more memory or other chunks, "
                "would decode less."
            )
        return PlanDocument(
            process=self.spec.process,
            dims=(str(self.work.dims[0]), str(self.work.dims[1])),
            format=self.work.output.name,
            blocks=self.work.blocks,
            stored_bytes=stored,
            decoded_bytes=decoded,
            read_ratio=round(decoded / stored, 3) if stored else 1,
            result_bytes=sum(
                prod(one.sizes.values()) * np.dtype(one.dtype).itemsize
                for one in variables.values()
            ),
            variables=variables,
            warnings=warnings,
        )


@storage_faults()
def make_plan(spec: JobSpec, places: PathResolver, capacity: Capacity) -> Plan:
    inputs, sources = spec.inputs, Sources(places, spec.inputs)
    target = None if inputs.target is None else places.target(inputs.target)
    dataset = sources.open(inputs.source, inputs.group)
    request = Request.among(dict(inputs))
    if request.decode is False:
        dataset = undecoded_data(dataset)
    if isinstance(inputs.weights, WeightsSource):
        request = replace(request, weights=sources.open_weights(inputs.weights))
    grad = None if inputs.grad is None else sources.open(inputs.grad)
    if target is not None:
        check_no_input(target, sources, places.data_roots(target))
    work: TaskPlan
    if spec.process == "pyramid":
        work = plan_pyramid(spec, dataset, request, capacity)
    else:
        work = plan_pooling(spec, dataset, grad, request, capacity)
    return Plan(spec, work, sources, capacity, target)
