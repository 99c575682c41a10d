"""The request model. Each input is declared once, for HTTP, the flags and the web page."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypeAlias, get_args

from pydantic import Field, StrictBool, StrictInt, field_validator, model_validator
from pydantic_core import PydanticCustomError

from xpool.errors import listed
from xpool.schema import syntax
from xpool.schema.formats import WRITTEN
from xpool.schema.option import Choice, Option, Section, choices_of, takes
from xpool.schema.step import (
    MOST_STEPS,
    WINDOWED,
    Location,
    Name,
    OptionsModel,
    Positive,
    Several,
    Step,
    StrictModel,
    VariableSource,
    options_in,
)
from xpool_kernels import PoolingError
from xpool_kernels.checks import as_keyword

Process: TypeAlias = Literal["pool", "backward", "pyramid"]
Codec: TypeAlias = Literal["lz4", "zstd", "deflate", "none"]
PROCESSES: tuple[Process, ...] = get_args(Process)
MOST_ERRORS = 200

_PYRAMID = ("pyramid",)
_FORMATS = {
    name: Choice(one.title, tuple(filter(one.writer_for, PROCESSES)))
    for name, one in WRITTEN.items()
}
_MASK_FILE = Option(
    syntax.PATH, Section.SUBSET, "File of the mask", help="The mask's file, if it is another."
)

if TYPE_CHECKING:
    FormatName: TypeAlias = str
else:
    FormatName = Literal[*WRITTEN]
_Sizes: TypeAlias = dict[str, Positive]
_NO_SIZES: _Sizes = {}
_Factor: TypeAlias = Annotated[StrictInt, Field(ge=2)] | Literal["auto"] | _Sizes | Several[_Sizes]
_ZarrFormat: TypeAlias = Literal[2, 3]
_Finite: TypeAlias = Annotated[float, Field(strict=True, allow_inf_nan=False)]
_Label: TypeAlias = Name | StrictInt | _Finite


class _Files(OptionsModel):
    source: Annotated[
        Location,
        Option(syntax.DATA, None, required=True, placeholder="Browse, upload, or type a path"),
    ]
    """NetCDF, Zarr, GRIB, TIFF, a folder of TIFF slices, or .npy."""
    grad: Annotated[
        Location | None,
        Option(syntax.DATA, label="Gradient of the result", only=("backward",), required=True),
    ] = None
    """A gradient with the forward result's variables and shapes."""
    target: Annotated[
        Name | None, Option(syntax.PATH, Section.OUTPUT, placeholder="Kept by the service")
    ] = None
    """A path in a data root. Default: the service keeps the result."""


# Fields are ordered from the last base on, so the files come first.
class Inputs(Step, _Files):
    """What to pool, how, and where to put it. By default a pair is [rows, columns]."""

    select: Annotated[
        dict[str, _Label | Several[_Label]] | None, Option(syntax.LABELS, Section.SUBSET)
    ] = None
    """The labels to keep."""
    bbox: Annotated[
        tuple[_Finite, _Finite, _Finite, _Finite] | None,
        Option(syntax.BOX, label="Box", placeholder="Everywhere"),
    ] = None
    """The area to keep, in the source's coordinates."""
    mask: Annotated[
        Name | VariableSource | None,
        Option(syntax.MASK, Section.SUBSET, parts={"source": _MASK_FILE}),
    ] = None
    """The cells that count. The others are missing."""
    levels: Annotated[Positive | None, Option(syntax.COUNT, only=_PYRAMID)] = None
    """A pyramid's levels, counting the source's own. Default: until one fits in 256x256."""
    factor: Annotated[_Factor, Option(syntax.FACTOR, only=_PYRAMID)] = 2
    """How many times coarser each level is."""
    decode: Annotated[StrictBool, Option(syntax.SWITCH, Section.VALUES)] = True
    """Apply the file's fill values, valid range and packing."""
    group: Annotated[str | None, Option(syntax.GROUP, None)] = None
    """The path of a group inside the source, such as science/grids, or a GRIB level type."""
    format: Annotated[FormatName | None, Option(syntax.KEYWORD, choices=_FORMATS)] = None
    """The result's format. Default: by the target's suffix, else zarr, or ome-zarr for a pyramid
    of an OME-Zarr or a stack of TIFF pages."""
    chunks: Annotated[_Sizes, Option(syntax.SIZE_PER_DIM, Section.WORK, "Block size")] = _NO_SIZES
    """Block size in source cells. Default: the planner's choice."""
    target_chunks: Annotated[_Sizes, Option(syntax.SIZE_PER_DIM, Section.OUTPUT, "Chunks")] = (
        _NO_SIZES
    )
    """The result's chunk size. Default: what suits the blocks."""
    target_shards: Annotated[_Sizes, Option(syntax.SIZE_PER_DIM, Section.OUTPUT, "Shards")] = (
        _NO_SIZES
    )
    """The size of the files that hold a Zarr 3 result's chunks. Default: one for each chunk."""
    codec: Annotated[
        Codec | None,
        Option(syntax.KEYWORD, Section.OUTPUT, "Compression", choices=choices_of(Codec)),
    ] = None
    """The result's compression. Default: lz4 for Zarr, else deflate."""
    zarr_format: Annotated[
        _ZarrFormat,
        Option(syntax.VERSION, Section.OUTPUT, "Zarr version", choices=choices_of(_ZarrFormat)),
    ] = 3
    """The version of a Zarr result."""
    overwrite: Annotated[StrictBool, Option(syntax.SWITCH, Section.OUTPUT)] = False
    """Replace the target if it exists."""
    append: Annotated[
        Name | None,
        Option(syntax.DIM, Section.OUTPUT, "Append along", only=("pool",), placeholder="No"),
    ] = None
    """A dimension, along which a Zarr target gets what the source has gained."""
    skip_existing: Annotated[StrictBool, Option(syntax.SWITCH, Section.OUTPUT)] = False
    """Leave out a file whose result exists."""
    keep_going: Annotated[StrictBool, Option(syntax.SWITCH, Section.OUTPUT)] = False
    """Go on with the other files if one fails."""
    name: Annotated[
        Annotated[Name, Field(max_length=200)] | None, Option(syntax.TEXT, Section.OUTPUT)
    ] = None
    """A name to find the job by, of at most 200 characters."""


OPTIONS, STEP_OPTIONS = options_in(Inputs), options_in(Step)


def options_of(process: Process) -> dict[str, Option]:
    return {name: option for name, option in OPTIONS.items() if takes(process, option)}


def _refusal(name: str, message: str) -> PydanticCustomError:
    """For an input that is sound in itself, but does not go with the process."""
    return PydanticCustomError("input", "{message}", {"name": name, "message": message})


class JobSpec(StrictModel):
    """A job, as it is submitted."""

    process: Process = Field("pool", description="pool, backward or pyramid.")
    inputs: Inputs = Field(
        description="An object with source and, unless for a pyramid, window or a grid."
    )

    _keyword = field_validator("process", mode="before")(as_keyword)

    @model_validator(mode="after")
    def _inputs_go_with_process(self) -> Self:
        process, inputs = self.process, self.inputs
        given = {name for name in inputs.model_fields_set if getattr(inputs, name) is not None}
        for name, option in OPTIONS.items():
            if name in given and not takes(process, option):
                raise _refusal(name, _why_not_taken(name, option))
        for name, option in options_of(process).items():
            if option.required and name not in given:
                raise _refusal(name, f"{name} is required. {option.help}")
        if inputs.append and inputs.target is None:
            raise _refusal("append", "append needs a Zarr store to add to. Give it as target.")
        if len(inputs.steps) > MOST_STEPS:
            raise _refusal("then", f"A job has at most {MOST_STEPS} steps. Make it several jobs.")
        for depth, step in enumerate(inputs.steps if process in WINDOWED else ()):
            if fault := _fault_of_windows(step):
                raise _refusal(*_in_step(depth, *fault))
        if inputs.format not in (None, *(formats := OPTIONS["format"].keywords(process))):
            raise _refusal(
                "format",
                f"A {process} job cannot write {inputs.format}. "
                f"Set format to one of {listed(formats)}.",
            )
        return self


def _fault_of_windows(step: Step) -> tuple[str, str] | None:
    """The field's name, and the message."""
    if len(grids := step.grids) > 1:
        return grids[1], f"{' and '.join(grids)} each give the grid. Use one of them."
    if grids and not getattr(step, grids[0]):
        return grids[0], f"{grids[0]} is empty. Name a dimension in it."
    if not grids and step.window is None:
        return "window", (
            "window is required, such as 3 or 1D, unless size (so many cells), resolution "
            "(cells this wide) or like (those of other data) gives a grid."
        )
    return None


def _why_not_taken(name: str, option: Option) -> str:
    if option.only == WINDOWED:
        return (
            f"A pyramid takes no {name}: level n has windows of factor**n cells side by side, "
            "and keeps partial ones. Use factor and levels, or set process to 'pool'."
        )
    owners = " or ".join(option.only)
    return f"Only a {owners} job takes {name}. Set process to {option.only[0]!r}."


@contextmanager
def about_step(depth: int) -> Iterator[None]:
    """Name the step in any refusal."""
    try:
        yield
    except PoolingError as error:
        name, message = _in_step(depth, str(error.option), str(error))
        error.args = (message,)
        if error.option in STEP_OPTIONS:
            error.option = name
        raise


def _in_step(depth: int, name: str, message: str) -> tuple[str, str]:
    """The field's name, such as then.window, and the message."""
    return "then." * depth + name, f"In step {depth + 1}: {message}" if depth else message


def explain_invalid(errors: Iterable[Mapping[str, Any]], *, typed: bool = False) -> dict[str, str]:
    """One message per field of a JobSpec; pydantic gives one per way to read a value."""
    messages: dict[str, str] = {}
    for error in islice(errors, MOST_ERRORS):
        if error["loc"]:
            messages.setdefault(*_explain(error, typed))
        else:
            messages[error.get("ctx", {}).get("name", "")] = error["msg"]
    return messages


def _explain(error: Mapping[str, Any], typed: bool) -> tuple[str, str]:
    path, depth = [str(part) for part in error["loc"]], 0
    fields = JobSpec.model_fields
    if is_input := path[0] == "inputs" and len(path) > 1:
        fields, path = Inputs.model_fields, path[1:]
        while path[0] == "then" and path[1:]:
            fields, path, depth = Step.model_fields, path[1:], depth + 1
    name = path[0]
    if depth and name in OPTIONS.keys() - fields.keys():
        message = f"{name} is for the whole job, not for a later step. Give it beside source."
    elif name not in fields:
        message = f"Unknown name {name!r}. Use {listed(fields)}."
    else:
        advice = OPTIONS[name].describe(typed=typed) if is_input else fields[name].description
        is_missing = error["type"] == "missing" and len(path) == 1
        value = _as_typed(error["input"]) if typed else error["input"]
        fault = "is required" if is_missing else f"cannot be {value!r:.80}"
        message = f"{name} {fault}. {advice}"
    return _in_step(depth, name, message)


def _as_typed(value: Any) -> Any:
    if isinstance(value, dict):
        return ", ".join(f"{name}={_as_typed(one)}" for name, one in value.items())
    return ", ".join(str(_as_typed(one)) for one in value) if isinstance(value, list) else value
