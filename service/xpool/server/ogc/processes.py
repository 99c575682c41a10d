"""The processes, described from the request model."""

from functools import cache
from typing import Any

from xpool import __version__
from xpool.schema.documents import Link
from xpool.schema.formats import FORMATS
from xpool.schema.option import Option
from xpool.schema.request import OPTIONS, FormatName, Inputs, Process, options_of
from xpool.schema.step import GRIDS
from xpool.schema.syntax import DATA
from xpool.server.job_documents import OGC_RELATIONS
from xpool.server.ogc.documents import (
    InputDescription,
    OutputDescription,
    ProcessDescription,
    ProcessSummary,
)

_WORDS: dict[Process, tuple[str, str]] = {
    "pool": ("Pool", "Reduces each window, in space or time, to one cell."),
    "backward": ("Backward pass", "The gradient of a pooling with respect to its source."),
    "pyramid": ("Pyramid", "Ever coarser levels of a source, each pooled from its own cells."),
}


def summarise(process: Process, base: str) -> ProcessSummary:
    title, description = _WORDS[process]
    own = f"{base}processes/{process}"
    links = [
        Link(href=own, rel="self"),
        Link(href=f"{own}/execution", rel=f"{OGC_RELATIONS}/execute"),
    ]
    return ProcessSummary(
        id=process, title=title, description=description, version=__version__, links=links
    )


def describe(process: Process, base: str) -> ProcessDescription:
    kinds = [{"type": "string", "contentMediaType": one} for one in media_types(process)]
    result = OutputDescription(
        title="Result", description="A link to a file or a Zarr store.", schema_={"oneOf": kinds}
    )
    target = OutputDescription(
        title="Target",
        description="The result's path or URL in a data root, if the job has a target.",
        schema_={"type": "string"},
    )
    return ProcessDescription(
        **dict(summarise(process, base)),
        inputs={name: _input(process, name, one) for name, one in options_of(process).items()},
        outputs={"result": result, "target": target},
    )


def media_types(process: Process) -> dict[str, FormatName]:
    """The default is first. Of two formats with one media type, the earlier has it."""
    formats: dict[str, FormatName] = {}
    for name in OPTIONS["format"].keywords(process):
        formats.setdefault(FORMATS[name].media_type, name)
    return formats


def _input(process: Process, name: str, option: Option) -> InputDescription:
    schema = _as_openapi_30(_model()["properties"][name])
    if "enum" in schema and option.choices:
        schema["enum"] = option.keywords(process)
    del schema["description"]  # That names the keywords of all processes.
    if is_series := option.syntax is DATA:  # The schema is that of one occurrence.
        schema |= schema.pop("anyOf")[0]
    return InputDescription(
        title=schema.pop("title", option.label),
        description=option.describe(process),
        schema_=schema,
        minOccurs=int(option.required),
        maxOccurs="unbounded" if is_series else 1,
    )


@cache
def _model() -> dict[str, Any]:
    model = Inputs.model_json_schema()
    # References are written out, so a step's own `then` must not lead back to it.
    later = model["$defs"]["Step"]["properties"]["then"]
    later["anyOf"] = [{"type": "object"}]
    model["$defs"]["Step"]["anyOf"] = [{"required": [one]} for one in ("window", *GRIDS)]
    return model


def _as_openapi_30(given: Any) -> Any:
    """The standard's dialect of JSON Schema has no null, constant, tuple or open bound."""
    if isinstance(given, list):
        return [_as_openapi_30(one) for one in given if one != {"type": "null"}]
    if not isinstance(given, dict):
        return given
    if "$ref" in given:
        return _as_openapi_30(_model()["$defs"][given["$ref"].rpartition("/")[2]])
    schema = {key: _as_openapi_30(one) for key, one in given.items() if one is not None}
    if "const" in schema:
        schema["enum"] = [schema.pop("const")]
    if "exclusiveMinimum" in schema:
        schema |= {"minimum": schema["exclusiveMinimum"], "exclusiveMinimum": True}
    if "prefixItems" in schema:
        # All the items of each tuple are of one kind.
        schema["items"] = schema.pop("prefixItems")[0]
    if len(schema.get("anyOf", ())) == 1:
        return schema.pop("anyOf")[0] | schema
    return schema
