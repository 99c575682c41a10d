"""A job's inputs as flags. Their names and their checks are the request model's."""

import re
from collections.abc import Callable, Mapping
from inspect import Parameter, signature
from typing import Annotated, Any, NamedTuple, TypeVar

import typer
from pydantic import ValidationError

from xpool.schema.request import Inputs, JobSpec, Process, explain_invalid, inputs_of
from xpool_kernels import PoolingError

Command = TypeVar("Command", bound=Callable[..., None])


def _number(text: str) -> Any:
    """Text that is no number is left for the model to accept or refuse."""
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    return text


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def parse_dims(text: str) -> list[Any]:
    """Plain digits stay text, since they may be a dimension's name."""
    return [int(name) if re.fullmatch(r"-\d+", name) else name for name in _names(text)]


def _one_or_more(items: list[Any]) -> Any:
    return items[0] if len(items) == 1 else items


def _pair(text: str) -> Any:
    return _one_or_more(
        [_number(part.strip()) for part in re.split(r"[,xX\u00d7]", text.strip("[]() "))]
    )


def _padding(text: str) -> Any:
    widths = _pair(text)
    return [widths[:2], widths[2:]] if isinstance(widths, list) and len(widths) == 4 else widths


def _mapping(text: str) -> Any:
    entries = [entry.rpartition("=") for entry in _names(text)]
    if not entries or not all(name for name, _, _ in entries):
        return text
    names = [name.strip() for name, _, _ in entries]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise PoolingError(f"{text!r} names {repeated[0]!r} more than once. Give each name once.")
    return {name.strip(): _number(value.strip()) for name, _, value in entries}


class _Flag(NamedTuple):
    example: str
    parse: Callable[[str], Any] = str
    help: str | None = None


_FLAGS = {
    "window": _Flag("N|RxC", _pair),
    "stride": _Flag("N|RxC", _pair),
    "dilation": _Flag("N|RxC", _pair),
    "levels": _Flag("N", _number),
    "factor": _Flag("N", _number),
    "reduction": _Flag("NAME|VAR=NAME,...", _mapping),
    "padding": _Flag("N|RxC|T,B,L,R", _padding, "Cells of padding, or same or same_lower."),
    "padding_mode": _Flag("MODE[,MODE]", lambda text: _one_or_more(_names(text))),
    "padding_value": _Flag("NUMBER", _number),
    "min_count": _Flag("N", _number),
    "nodata": _Flag("NUMBER", _number),
    "weights": _Flag("NAME", help="A variable's name, or area."),
    "weights_source": _Flag("PATH", help="The file that holds the weights, if it is another."),
    "dtype": _Flag("TYPE"),
    "dims": _Flag("ROWS,COLUMNS", parse_dims),
    "variables": _Flag("NAME,...", _names),
    "group": _Flag("PATH"),
    "engine": _Flag("NAME"),
    "format": _Flag("NAME"),
    "chunks": _Flag("DIM=N,...", _mapping),
    "target_chunks": _Flag("DIM=N,...", _mapping),
    "codec": _Flag("NAME"),
    "zarr_format": _Flag("N", _number),
}
_SWITCHES = {
    "ceil_mode": "Keep a last, partial window.",
    "skipna": "Leave missing cells out (the default), or let them make their windows missing.",
    "decode": "Apply the source's fill values, valid range and packing (the default), or not.",
    "overwrite": "Replace an existing target.",
}


def with_job_flags(command: Command) -> Command:
    """Give a command the job's inputs as flags, which it receives as ``**flags``."""
    return _with_flags(command, "pool")


def with_pyramid_flags(command: Command) -> Command:
    """Likewise, with levels and a factor in place of a window's geometry."""
    return _with_flags(command, "pyramid")


def _with_flags(command: Command, process: Process) -> Command:
    taken = {*inputs_of(process), "weights_source"}

    def parameter(name: str, kind: Any, option: Any) -> Parameter:
        default = Parameter.empty if name == "window" else None
        return Parameter(
            name, Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option]
        )

    added = [
        parameter(
            name,
            str | None,
            typer.Option(
                f"--{name.replace('_', '-')}",
                metavar=flag.example,
                help=flag.help or Inputs.model_fields[name].description,
            ),
        )
        for name, flag in _FLAGS.items()
        if name in taken
    ]
    added += [
        parameter(name, bool | None, typer.Option(help=text))
        for name, text in _SWITCHES.items()
        if name in taken
    ]
    own = list(signature(command).parameters.values())[:-1]
    arguments = [one for one in own if one.kind != Parameter.KEYWORD_ONLY]
    parameters = [*arguments, *added, *own[len(arguments) :]]
    command.__signature__ = signature(command).replace(parameters=parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {one.name: one.annotation for one in parameters}
    return command


def parse_spec(process: Process, paths: Mapping[str, Any], flags: Mapping[str, Any]) -> JobSpec:
    inputs = {
        name: _FLAGS[name].parse(value) if name in _FLAGS else value
        for name, value in flags.items()
        if value is not None
    }
    if "weights_source" in inputs:
        inputs["weights"] = {
            "source": inputs.pop("weights_source"),
            "variable": inputs.get("weights"),
        }
    try:
        return JobSpec.model_validate({"process": process, "inputs": {**paths, **inputs}})
    except ValidationError as error:
        raise PoolingError(" ".join(explain_invalid(error.errors()).values())) from error
