"""Planning: all that can be known, and refused, before any work."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import prod

import numpy as np
from dask.utils import format_bytes

from xpool.blueprint import Request
from xpool.documents import PlanDocument
from xpool.faults import storage_faults
from xpool.objects import undecoded_data
from xpool.pipeline.places import holds_anything
from xpool.pipeline.pooling import plan_pooling
from xpool.pipeline.pyramid import plan_pyramid
from xpool.pipeline.search import DECODED_PER_SECOND, Capacity
from xpool.pipeline.sources import Places, Sources
from xpool.pipeline.work import Work
from xpool.spec import JobSpec, WeightsSource
from xpool.storage import Place

_WASTEFUL_RATIO, _WASTEFUL_BYTES = 2, 2**28


@dataclass(frozen=True)
class Plan:
    spec: JobSpec
    work: Work
    sources: Sources
    capacity: Capacity
    target: Place | None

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
def make_plan(spec: JobSpec, places: Places, capacity: Capacity) -> Plan:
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
        sources.check_apart_from(target)
    work: Work
    if spec.process == "pyramid":
        work = plan_pyramid(spec, dataset, request, capacity)
    else:
        work = plan_pooling(spec, dataset, grad, request, capacity)
    return Plan(spec, work, sources, capacity, target)
