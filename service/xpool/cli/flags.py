"""A job's inputs as flags, all made from the request model."""

from collections.abc import Iterator, Mapping
from inspect import Parameter
from typing import Any

from pydantic import ValidationError

from xpool.cli.command import flag
from xpool.schema.option import Option
from xpool.schema.request import OPTIONS, JobSpec, Process, explain_invalid, options_of
from xpool.schema.syntax import SWITCH
from xpool_kernels import PoolingError


def job_flags(process: Process) -> Iterator[Parameter]:
    for name, option in options_of(process).items():
        yield _flag(name, option, process)
        if source := option.parts.get("source"):
            yield _flag(f"{name}_source", source, process)


def _flag(name: str, option: Option, process: Process) -> Parameter:
    kind = bool if option.syntax is SWITCH else str
    text = option.describe(process, typed=True)
    return flag(name, kind, text, option.syntax.metavar, option.required)


def parse_spec(process: Process, paths: Mapping[str, Any], flags: Mapping[str, Any]) -> JobSpec:
    inputs = dict(paths)
    for name, option in OPTIONS.items():
        if (value := flags.get(name)) is not None:
            inputs[name] = option.syntax.parse(value) if isinstance(value, str) else value
        if (source := flags.get(f"{name}_source")) is not None:
            inputs[name] = {"source": source, "variable": inputs.get(name)}
    try:
        return JobSpec.model_validate({"process": process, "inputs": inputs})
    except ValidationError as error:
        raise PoolingError(" ".join(explain_invalid(error.errors()).values())) from error
