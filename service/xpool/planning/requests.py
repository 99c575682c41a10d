"""From a job's inputs to the request of each of its steps."""

from dataclasses import replace
from typing import Any

from xpool.operations import Request
from xpool.operations.levels import PyramidRequest
from xpool.operations.masks import Mask, parse_mask
from xpool.schema.formats import Format
from xpool.schema.request import Inputs, JobSpec
from xpool.schema.step import Step, VariableSource
from xpool.sources.opening import Sources
from xpool.sources.subsets import Subset


def boxed_step(inputs: Inputs) -> Step | None:
    """The step whose target cells ``bbox`` picks. None if it picks the source's."""
    for step in inputs.steps:
        names_one = isinstance(step.resolution, dict) and len(step.resolution) < 2
        if step.like is not None or (step.resolution is not None and not names_one):
            return step
    return None


def bare_requests(spec: JobSpec, format: Format) -> list[Request]:
    """Without weights and mask, which change no window and may need other files."""
    kind = PyramidRequest if spec.process == "pyramid" else Request
    requests, engine = [], spec.inputs.engine
    for step in spec.inputs.steps:
        engine = step.engine if "engine" in step.model_fields_set else engine
        own: dict[str, Any] = {
            "engine": engine,
            "format": format,
            "weights": None,
            "mask": None,
            "like": None,
        }
        own["bbox"] = spec.inputs.bbox if step is boxed_step(spec.inputs) else None
        requests.append(kind.among(dict(step) | own))
    return requests


def open_requests(spec: JobSpec, format: Format, sources: Sources, subset: Subset) -> list[Request]:
    first, *later = (
        replace(
            request,
            weights=_weights(step.weights, sources, subset),
            like=step.like and sources.open(step.like),
        )
        for request, step in zip(bare_requests(spec, format), spec.inputs.steps, strict=True)
    )
    return [replace(first, mask=_mask(spec.inputs.mask, sources, subset)), *later]


def _weights(given: Any, sources: Sources, subset: Subset) -> Any:
    if not isinstance(given, VariableSource):
        return given
    return subset.of_companion(sources.open_variable(given.source, given.variable, "the weights'"))


def _mask(given: str | VariableSource | None, sources: Sources, subset: Subset) -> Mask | None:
    if not isinstance(given, VariableSource):
        return None if given is None else parse_mask(given)
    mask = parse_mask(given.variable or "")
    array = sources.open_variable(given.source, mask.name, "the mask's")
    return replace(mask, name=str(array.name), array=subset.of_companion(array))
