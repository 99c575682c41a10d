"""A job's inputs as flags, all made from the request model."""

import json
from collections.abc import Iterator, Mapping
from inspect import Parameter
from typing import Any, BinaryIO

from pydantic import ValidationError

from xpool.cli.command import flag
from xpool.schema.option import Option
from xpool.schema.request import OPTIONS, JobSpec, Process, explain_invalid, options_of
from xpool.schema.syntax import STEP, SWITCH, each_once
from xpool_kernels import PoolingError
from xpool_kernels.checks import as_keyword


def job_flags(process: Process) -> Iterator[Parameter]:
    for name, option in options_of(process).items():
        yield _flag(name, option, process)
        if source := option.parts.get("source"):
            yield _flag(f"{name}_source", source, process)


def _flag(name: str, option: Option, process: Process) -> Parameter:
    syntax, text = option.syntax, option.describe(process, typed=True)
    kind = bool if syntax in (SWITCH, STEP) else list[str] if syntax.repeats else str
    return flag(name, kind, text, syntax.metavar, option.required, negates=syntax is SWITCH)


def read_inputs(file: BinaryIO, process: Process) -> dict[str, Any]:
    """They may stand alone, in a request's body, or in a job's document."""
    try:
        found = json.load(file, object_pairs_hook=each_once)
    except (ValueError, RecursionError) as error:
        raise PoolingError(f"The file of --inputs is not valid JSON ({error}). Mend it.") from error
    if isinstance(found, dict) and "inputs" in found:
        if (own := as_keyword(found.get("process") or found.get("processID"))) not in (
            None,
            process,
        ):
            raise PoolingError(
                f"The file of --inputs is for the process {own!r}. Run that command."
            )
        found = found["inputs"]
    if not isinstance(found, dict):
        raise PoolingError('The file of --inputs must hold a JSON object, such as {"window": 2}.')
    return found


def parse_spec(process: Process, given: Mapping[str, Any], flags: Mapping[str, Any]) -> JobSpec:
    """``flags["then"]`` is a list, with the flags of each later step."""
    inputs = {**given, **_inputs(flags, *flags.get("then") or ())}
    try:
        return JobSpec.model_validate({"process": process, "inputs": inputs})
    except ValidationError as error:
        messages = explain_invalid(error.errors(), typed=True)
        raise PoolingError(" ".join(messages.values())) from error


def _inputs(flags: Mapping[str, Any], *later: Mapping[str, Any]) -> dict[str, Any]:
    inputs: dict[str, Any] = {"then": _inputs(*later)} if later else {}
    for name, option in OPTIONS.items():
        value = flags.get(name)
        if option.syntax.repeats and isinstance(value, list):
            value = ",".join(dict.fromkeys(value))
        if value is not None and option.syntax is not STEP:
            inputs[name] = option.syntax.parse(value) if isinstance(value, str) else value
        if (source := flags.get(f"{name}_source")) is not None:
            inputs[name] = {"source": source, "variable": inputs.get(name)}
    return inputs
