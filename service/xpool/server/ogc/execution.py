"""An execute request, read as a job."""

import re
from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError

from xpool.errors import NotAllowedError, listed
from xpool.jobs.model import Delivery, Subscriber
from xpool.schema.formats import FORMATS
from xpool.schema.request import OPTIONS, JobSpec, Process, explain_invalid
from xpool.schema.syntax import BOX, DATA, STEP
from xpool.server.callable_urls import prefix_of
from xpool.server.ogc.documents import Execution
from xpool.server.ogc.processes import media_types
from xpool.server.problems import InputsError
from xpool_kernels.checks import as_keyword

# What may stand beside 'value' or 'href'.
_QUALIFIERS = {"mediaType", "encoding", "schema", "rel", "type", "title", "hreflang"}
_NOT_CALLED = (
    "The subscriber will not be called. Poll the job, or start the service with --allow-subscriber."
)


def as_spec(process: Process, execution: Execution, base: str) -> JobSpec:
    inputs = {name: _plain(name, one, base) for name, one in execution.inputs.items()}
    if (output := execution.outputs.get("result")) and output.format.mediaType:
        _choose_format(process, output.format.mediaType, inputs)
    try:
        return JobSpec.model_validate({"process": process, "inputs": inputs})
    except ValidationError as error:
        raise InputsError(explain_invalid(error.errors())) from None


def as_delivery(execution: Execution, prefixes: Sequence[str], base: str) -> Delivery:
    raw, urls = execution.response == "raw", execution.subscriber
    if urls is None:
        return Delivery(raw)
    # The request is valid all the same for a service that does not declare callbacks.
    if not prefixes:
        return Delivery(raw, warnings=[_NOT_CALLED])
    for name, url in urls.model_dump(exclude_none=True).items():
        if prefix_of(url, prefixes) is None:
            raise NotAllowedError(
                f"The subscriber's {name} is no URL that this service may call. Give one under "
                "its --allow-subscriber, without a password, or add yours to that setting."
            )
    return Delivery(raw, Subscriber(base, urls.inProgressUri, urls.successUri, urls.failedUri))


def _plain(name: str, given: Any, base: str) -> Any:
    if isinstance(given, list):
        return [_plain(name, one, base) for one in given]
    keys = given.keys() - _QUALIFIERS if isinstance(given, dict) else None
    if keys == {"value"}:
        return given["value"]
    if keys is None or (option := OPTIONS.get(name)) is None:
        return given
    if option.syntax is STEP:
        return {key: _plain(key, one, base) for key, one in given.items()}
    if option.syntax is BOX and keys == {"bbox", "crs"}:
        raise InputsError({name: f"{name} is in the source's own coordinates. Leave crs out."})
    if option.syntax is BOX and keys == {"bbox"}:
        return given["bbox"]
    if keys == {"href"}:
        if option.syntax is DATA:
            return _location(given["href"], base)
        if "source" in option.parts:
            return {"source": _location(given["href"], base)}
    return given


def _location(href: Any, base: str) -> Any:
    """A link to a result names its job. Any other is a path or URL like those of POST /jobs."""
    own = re.fullmatch(rf"{re.escape(base)}jobs/(\w+)/results(/[^/]*/?)?", str(href))
    return f"job:{own[1]}" if own else href


def _choose_format(process: Process, media_type: str, inputs: dict[str, Any]) -> None:
    formats = media_types(process)
    if media_type not in formats:
        raise InputsError({"outputs": f"mediaType must be one of {listed(formats)}."})
    name = as_keyword(inputs.setdefault("format", formats[media_type]))
    if name in OPTIONS["format"].keywords(process) and FORMATS[name].media_type != media_type:
        raise InputsError(
            {"outputs": f"mediaType is {media_type}, but format is {name}. Give one."}
        )
