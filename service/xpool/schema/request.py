"""The request model. Each input is declared here alone, for HTTP, the flags and the web page."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypeAlias, TypeVar, get_args

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    StrictBool,
    StrictInt,
    StringConstraints,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_core import PydanticCustomError

from xpool.errors import listed
from xpool.schema import syntax
from xpool.schema.formats import WRITTEN
from xpool.schema.option import Choice, Option, Section, choices_of, takes
from xpool_kernels.checks import as_keyword
from xpool_kernels.padding import Extreme, Mode, Same
from xpool_kernels.pooling import EngineName
from xpool_kernels.reductions import REDUCTIONS

Process: TypeAlias = Literal["pool", "backward", "pyramid"]
Codec: TypeAlias = Literal["lz4", "zstd", "deflate", "none"]
PROCESSES: tuple[Process, ...] = get_args(Process)
MOST_ERRORS = 200

_WINDOWED, _FORWARD, _PYRAMID = ("pool", "backward"), ("pool", "pyramid"), ("pyramid",)
_REDUCTIONS = {"auto": Choice("Automatic")} | {
    name: Choice(one.summary, () if one.has_gradient else _FORWARD)
    for name, one in REDUCTIONS.items()
}
_WEIGHTED = ", ".join(name for name, one in REDUCTIONS.items() if one.takes_weights)
_MODES = choices_of(
    Mode,
    clipped="Nothing (clipped)",
    constant="A constant",
    edge="The edge cell",
    reflect="A reflection",
    symmetric="A reflection with the edge",
    wrap="The far side (wrap)",
)
_FORMATS = {
    name: Choice(one.title, tuple(filter(one.writer_for, PROCESSES)))
    for name, one in WRITTEN.items()
}
_ENGINES = choices_of(EngineName, numba="Numba", numpy="NumPy")
_PER_VARIABLE = Option(
    syntax.KEYWORD_MAP, Section.VALUES, "Reduction per variable", help="For some variables."
)
_COLUMNS = Option(
    syntax.KEYWORD,
    Section.EDGES,
    "Pad the columns with",
    choices=_MODES,
    placeholder="The same",
    help="Wrap suits global longitudes.",
)
_WEIGHTS_FILE = Option(
    syntax.PATH, Section.VALUES, "File of the weights", help="The weights' file, if it is another."
)

if TYPE_CHECKING:
    _Reduction: TypeAlias = str
    FormatName: TypeAlias = str
else:
    _Reduction = Literal[*_REDUCTIONS]
    FormatName = Literal[*WRITTEN]
_Positive: TypeAlias = Annotated[StrictInt, Field(ge=1)]
_T = TypeVar("_T")
_Along: TypeAlias = _T | list[_T] | dict[str, _T]
_Width: TypeAlias = Annotated[StrictInt, Field(ge=0)]
_Widths: TypeAlias = _Width | tuple[_Width, _Width]
_Sizes: TypeAlias = dict[str, _Positive]
_Dim: TypeAlias = str | StrictInt
_Closed: TypeAlias = Literal["left", "right"]
_ZarrFormat: TypeAlias = Literal[2, 3]
# A stray space after a suffix would change the format.
_Name: TypeAlias = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, pattern=r"^[^\x00]*$")
]
Location: TypeAlias = _Name | Annotated[list[_Name], Field(min_length=1)]


class _StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, ser_json_inf_nan="strings")


class WeightsSource(_StrictModel):
    """Weights from another file."""

    source: Location
    variable: str | None = Field(None, description="Needed if the file has several.")


def _add_accepted_values(schema: dict[str, Any]) -> None:
    for name, one in schema["properties"].items():
        one["description"] = OPTIONS[name].describe()


class Inputs(_StrictModel):
    """What to pool, how, and where to put it. A pair is [rows, columns]."""

    model_config = ConfigDict(use_attribute_docstrings=True, json_schema_extra=_add_accepted_values)

    source: Annotated[
        Location,
        Option(syntax.DATA, None, required=True, placeholder="Browse, upload, or type a path"),
    ]
    """NetCDF, Zarr, GeoTIFF or .npy."""
    grad: Annotated[
        Location | None,
        Option(syntax.DATA, label="Gradient of the result", only=("backward",), required=True),
    ] = None
    """A gradient with the forward result's variables and shapes."""
    target: Annotated[
        _Name | None, Option(syntax.PATH, Section.OUTPUT, placeholder="Kept by the service")
    ] = None
    """A path in a data root. Default: the service keeps the result."""
    reduction: Annotated[
        _Reduction | dict[str, _Reduction],
        Option(syntax.KEYWORD_OR_MAP, choices=_REDUCTIONS, parts={"per_variable": _PER_VARIABLE}),
    ] = "auto"
    """How cells are combined. Default: auto, which is what suits each variable."""
    window: Annotated[
        _Along[_Positive | str] | None,
        Option(syntax.PAIR, only=_WINDOWED, required=True, initial="2"),
    ] = None
    """Cells per window."""
    stride: Annotated[
        _Along[_Positive] | None, Option(syntax.PAIR, only=_WINDOWED, placeholder="As the window")
    ] = None
    """Step between windows. Default: window."""
    dilation: Annotated[_Along[_Positive], Option(syntax.PAIR, Section.EDGES, only=_WINDOWED)] = 1
    """Step between a window's cells."""
    padding: Annotated[
        _Width | Same | list[_Widths | Same] | dict[str, _Widths | Same],
        Option(syntax.WIDTHS, Section.EDGES, only=_WINDOWED),
    ] = 0
    """Cells of padding."""
    padding_mode: Annotated[
        _Along[Mode],
        Option(
            syntax.KEYWORD_OR_PAIR,
            Section.EDGES,
            "Pad with",
            only=_WINDOWED,
            choices=_MODES,
            parts={"columns": _COLUMNS},
        ),
    ] = "clipped"
    """What lies beyond the edges."""
    padding_value: Annotated[
        StrictInt | float | Extreme,
        Option(syntax.NUMBER, Section.EDGES, "Constant", only=_WINDOWED),
    ] = 0
    """For constant padding: a number, lowest or highest."""
    ceil_mode: Annotated[StrictBool, Option(syntax.SWITCH, Section.EDGES, only=_WINDOWED)] = False
    """Keep a last window that only partly fits."""
    closed: Annotated[
        _Closed, Option(syntax.KEYWORD, Section.EDGES, only=_WINDOWED, choices=choices_of(_Closed))
    ] = "left"
    """The end of a period that belongs to it."""
    levels: Annotated[_Positive | None, Option(syntax.COUNT, only=_PYRAMID)] = None
    """A pyramid's levels, counting the source's own. Default: until one fits in 256x256."""
    factor: Annotated[StrictInt, Field(ge=2), Option(syntax.FACTOR, only=_PYRAMID)] = 2
    """How many times coarser each level is."""
    skipna: Annotated[StrictBool, Option(syntax.SWITCH, Section.VALUES)] = True
    """Leave missing cells out of their windows."""
    min_count: Annotated[_Positive, Option(syntax.COUNT, Section.VALUES, "Fewest valid cells")] = 1
    """The fewest valid cells that give a result."""
    nodata: Annotated[
        StrictInt | float | None, Option(syntax.NUMBER, Section.VALUES, "Missing marker")
    ] = None
    """A number that marks missing cells, besides the file's own."""
    decode: Annotated[StrictBool, Option(syntax.SWITCH, Section.VALUES)] = True
    """Apply the file's fill values, valid range and packing."""
    weights: Annotated[
        str | list[str] | WeightsSource | None,
        Option(
            syntax.VARIABLE,
            Section.VALUES,
            parts={"source": _WEIGHTS_FILE},
            help=f"For {_WEIGHTED}.",
        ),
    ] = None
    """Each cell's weight."""
    dtype: Annotated[str | None, Option(syntax.TYPE, Section.OUTPUT, "Type")] = None
    """The result's type. Default: what suits the reduction."""
    dims: Annotated[list[_Dim] | None, Option(syntax.DIMS, None)] = None
    """The two pooled dimensions, as names or axis numbers. Default: found from the labels."""
    variables: Annotated[str | list[str] | None, Option(syntax.NAMES, None)] = None
    """The names of the variables to keep. Default: all."""
    group: Annotated[str | None, Option(syntax.GROUP, None)] = None
    """The path of a group inside the source, such as science/grids."""
    engine: Annotated[EngineName, Option(syntax.KEYWORD, Section.WORK, choices=_ENGINES)] = "numba"
    """What computes the windows."""
    format: Annotated[FormatName | None, Option(syntax.KEYWORD, choices=_FORMATS)] = None
    """The result's format. Default: by the target's suffix, else zarr, or ome-zarr for a pyramid
    of an OME-Zarr."""
    chunks: Annotated[_Sizes, Option(syntax.SIZE_PER_DIM, Section.WORK, "Block size")] = {}
    """Block size in source cells. Default: the planner's choice."""
    target_chunks: Annotated[_Sizes, Option(syntax.SIZE_PER_DIM, Section.OUTPUT, "Chunks")] = {}
    """The result's chunk size. Default: what suits the blocks."""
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

    @field_validator("*", mode="before")
    @classmethod
    def _normalise(cls, value: Any, info: ValidationInfo) -> Any:
        return OPTIONS[str(info.field_name)].syntax.normalise(value)


OPTIONS = {
    name: next(one for one in info.metadata if isinstance(one, Option)).completed(name, info)
    for name, info in Inputs.model_fields.items()
}


def options_of(process: Process) -> dict[str, Option]:
    return {name: option for name, option in OPTIONS.items() if takes(process, option)}


def _refusal(name: str, message: str) -> PydanticCustomError:
    """For an input that is sound in itself, but does not go with the process."""
    return PydanticCustomError("input", "{message}", {"name": name, "message": message})


class JobSpec(_StrictModel):
    """A job, as it is submitted."""

    process: Process = Field("pool", description="pool, backward or pyramid.")
    inputs: Inputs = Field(description="An object with source and, unless for a pyramid, window.")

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
                raise _refusal(name, f"{name} is required. {option.describe(process)}")
        if inputs.format not in (None, *(formats := OPTIONS["format"].keywords(process))):
            raise _refusal(
                "format",
                f"A {process} job cannot write {inputs.format}. "
                f"Set format to one of {listed(formats)}.",
            )
        return self


def _why_not_taken(name: str, option: Option) -> str:
    if option.only == _WINDOWED:
        return (
            f"A pyramid takes no {name}: level n has windows of factor**n cells side by side, "
            "and keeps partial ones. Use factor and levels, or set process to 'pool'."
        )
    owners = " or ".join(option.only)
    return f"Only a {owners} job takes {name}. Set process to {option.only[0]!r}."


def explain_invalid(errors: Iterable[Mapping[str, Any]]) -> dict[str, str]:
    """One message per field of a JobSpec; pydantic gives one per way to read a value."""
    messages: dict[str, str] = {}
    for error in islice(errors, MOST_ERRORS):
        path = [str(part) for part in error["loc"]]
        model: type[BaseModel] = JobSpec
        if path[:1] == ["inputs"] and path[1:]:
            model, path = Inputs, path[1:]
        if not path:
            messages[error.get("ctx", {}).get("name", "")] = error["msg"]
            continue
        name = path[0]
        if (field := model.model_fields.get(name)) is None:
            messages[name] = f"Unknown name {name!r}. Use {listed(model.model_fields)}."
            continue
        advice = OPTIONS[name].describe() if model is Inputs else field.description
        if error["type"] == "missing" and len(path) == 1:
            messages[name] = f"{name} is required. {advice}"
        else:
            messages.setdefault(name, f"{name} cannot be {error['input']!r:.80}. {advice}")
    return messages
