"""A job's inputs as flags, all made from the request model."""

from collections.abc import Mapping
from inspect import Parameter
from typing import Annotated, Any

import typer
from pydantic import ValidationError

from xpool.schema.option import Option
from xpool.schema.request import OPTIONS, JobSpec, Process, explain_invalid, options_of
from xpool.schema.syntax import SWITCH
from xpool_kernels import PoolingError


def job_flags(process: Process) -> dict[str, Parameter]:
    options = {}
    for name, option in options_of(process).items():
        options[name] = option
        if "source" in option.parts:
            options[f"{name}_source"] = option.parts["source"]
    return {name: _flag(name, option, process) for name, option in options.items()}


def _flag(name: str, option: Option, process: Process) -> Parameter:
    syntax = option.syntax
    if syntax is SWITCH:
        kind: Any = Annotated[bool | None, typer.Option(help=option.describe(""))]
    else:
        text = option.describe(syntax.as_text or syntax.as_json, process)
        flag = typer.Option(f"--{name.replace('_', '-')}", metavar=syntax.metavar, help=text)
        kind = Annotated[str | None, flag]
    # A flag that is not given is not sent, so the model's default holds.
    unset = Parameter.empty if option.required else None
    return Parameter(name, Parameter.KEYWORD_ONLY, default=unset, annotation=kind)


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
