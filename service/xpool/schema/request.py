"""The one request model, for HTTP and the command line."""

from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    StrictBool,
    StrictInt,
    StringConstraints,
    field_validator,
    model_validator,
)

from xpool.errors import listed
from xpool_kernels.checks import as_keyword, as_type_name, as_whole
from xpool_kernels.padding import Extreme, Mode, Same
from xpool_kernels.pooling import EngineName
from xpool_kernels.reductions import REDUCTIONS, ReductionName

Process: TypeAlias = Literal["pool", "backward", "pyramid"]
FormatName: TypeAlias = Literal["zarr", "netcdf", "geotiff", "ome-zarr"]
Codec: TypeAlias = Literal["lz4", "zstd", "deflate", "none"]

_Reduction: TypeAlias = Literal["auto", ReductionName]
_Positive: TypeAlias = Annotated[StrictInt, Field(ge=1)]
_Pair: TypeAlias = _Positive | tuple[_Positive, _Positive]
_Width: TypeAlias = Annotated[StrictInt, Field(ge=0)]
_Widths: TypeAlias = _Width | tuple[_Width, _Width]
# A stray space after a suffix would change the format.
_Name: TypeAlias = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, pattern=r"^[^\x00]*$")
]
Location: TypeAlias = _Name | Annotated[list[_Name], Field(min_length=1)]


def _each(tidy: Callable[[Any], Any], value: Any) -> Any:
    """Tidy each item of a pair, and each value of a map. A map's names are the source's own."""
    if isinstance(value, list | tuple):
        return [_each(tidy, one) for one in value]
    if isinstance(value, dict):
        return {name: _each(tidy, one) for name, one in value.items()}
    return tidy(value)


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, ser_json_inf_nan="strings")


class WeightsSource(_Strict):
    """Weights from another file."""

    source: Location
    variable: str | None = Field(None, description="Needed if the file has several.")


class Inputs(_Strict):
    """What to pool, how, and where to put it. A pair is [rows, columns]."""

    source: Location = Field(
        description="A path or glob in a data root, a list of them, 'upload:ID' or 'job:ID'."
    )
    grad: Location | None = Field(
        None,
        description="For backward: like source, with the forward result's variables and shapes.",
    )
    target: _Name | None = Field(
        None, description="A path in a data root. Without one, the service keeps the result."
    )
    reduction: _Reduction | dict[str, _Reduction] = Field(
        "auto",
        description=f"One of auto (what suits each variable), {', '.join(REDUCTIONS)}; "
        "or one per variable, with '*' for the rest.",
    )
    window: _Pair | None = Field(
        None, description="Cells per window: a whole number from 1, or a pair."
    )
    stride: _Pair | None = Field(
        None, description="Step between windows: a whole number from 1, or a pair. Default: window."
    )
    dilation: _Pair = Field(
        1, description="Step between a window's cells: a whole number from 1, or a pair."
    )
    padding: _Width | tuple[_Widths, _Widths] | Same = Field(
        0,
        description="A whole number from 0, a pair, [[top, bottom], [left, right]], "
        "'same' or 'same_lower'.",
    )
    padding_mode: Mode | tuple[Mode, Mode] = Field(
        "clipped",
        description="One of clipped, constant, edge, reflect, symmetric, wrap; or a pair.",
    )
    padding_value: StrictInt | float | Extreme = Field(
        0, description="For constant padding: a number, 'lowest' or 'highest'."
    )
    ceil_mode: StrictBool = Field(False, description="Keep a last, partial window: true or false.")
    levels: _Positive | None = Field(
        None,
        description="A pyramid's levels, counting the source's own resolution: a whole number "
        "from 1. Default: until one fits in 256x256.",
    )
    factor: Annotated[StrictInt, Field(ge=2)] = Field(
        2, description="How many times coarser each level of a pyramid is: a whole number from 2."
    )
    skipna: StrictBool = Field(True, description="Leave missing cells out: true or false.")
    min_count: _Positive = Field(
        1, description="The fewest valid cells that give a result: a whole number from 1."
    )
    nodata: StrictInt | float | None = Field(
        None, description="A number that marks missing cells, besides the file's own."
    )
    decode: StrictBool = Field(
        True, description="Apply the source's fill values, valid range and packing: true or false."
    )
    weights: str | WeightsSource | None = Field(
        None, description="A variable's name, 'area', or {'source': ..., 'variable': ...}."
    )
    dtype: str | None = Field(None, description="The result's type: a NumPy name, or 'same'.")
    dims: tuple[str | StrictInt, str | StrictInt] | None = Field(
        None,
        description="The two pooled dimensions, as names or axis numbers. "
        "Default: found from the labels.",
    )
    variables: str | list[str] | None = Field(
        None, description="The names of the variables to keep. Default: all."
    )
    group: str | None = Field(None, description="The path of a group inside the source.")
    engine: EngineName = Field("numba", description="numba or numpy.")
    format: FormatName | None = Field(
        None,
        description="zarr, netcdf or geotiff; for a pyramid, zarr, ome-zarr or geotiff. "
        "Default: by the target's suffix, else zarr, or ome-zarr for a pyramid of an OME-Zarr.",
    )
    chunks: dict[str, _Positive] = Field(
        {}, description="Block size in source cells: a whole number from 1 per dimension name."
    )
    target_chunks: dict[str, _Positive] = Field(
        {}, description="The result's chunk size: a whole number from 1 per dimension name."
    )
    codec: Codec | None = Field(
        None,
        description="The result's compression: lz4, zstd, deflate or none. "
        "Default: lz4 for Zarr, else deflate.",
    )
    zarr_format: Literal[2, 3] = Field(3, description="2 or 3.")
    overwrite: StrictBool = Field(False, description="Replace an existing target: true or false.")

    @field_validator(
        *("reduction", "padding", "padding_mode", "padding_value", "engine", "format", "codec"),
        mode="before",
    )
    @classmethod
    def _keywords(cls, value: Any) -> Any:
        return _each(as_keyword, value)

    @field_validator(
        *("window", "stride", "dilation", "padding", "levels", "factor", "min_count"),
        *("chunks", "target_chunks", "zarr_format", "dims"),
        mode="before",
    )
    @classmethod
    def _whole_numbers(cls, value: Any) -> Any:
        return _each(as_whole, value)

    _type_name = field_validator("dtype", mode="before")(as_type_name)


_GEOMETRY = (
    "window",
    "stride",
    "dilation",
    "padding",
    "padding_mode",
    "padding_value",
    "ceil_mode",
)
_FOREIGN: dict[Process, tuple[str, ...]] = {
    "pool": ("grad", "levels", "factor"),
    "backward": ("levels", "factor"),
    "pyramid": ("grad", *_GEOMETRY),
}
REQUIRED: dict[Process, tuple[str, ...]] = {
    "pool": ("source", "window"),
    "backward": ("source", "grad", "window"),
    "pyramid": ("source",),
}
FORMATS: dict[Process, tuple[FormatName, ...]] = {
    "pool": ("zarr", "netcdf", "geotiff"),
    "backward": ("zarr", "netcdf", "geotiff"),
    "pyramid": ("zarr", "ome-zarr", "geotiff"),
}


def inputs_of(process: Process) -> list[str]:
    """The names of the inputs that a process takes."""
    return [name for name in Inputs.model_fields if name not in _FOREIGN[process]]


class _InputError(ValueError):
    """An input that is sound in itself, but does not go with the process."""

    def __init__(self, name: str, message: str) -> None:
        super().__init__(message)
        self.name = name


class JobSpec(_Strict):
    """A job, as it is submitted."""

    process: Process = Field("pool", description="pool, backward or pyramid.")
    inputs: Inputs = Field(description="An object with source and, unless for a pyramid, window.")

    _keyword = field_validator("process", mode="before")(as_keyword)

    @model_validator(mode="after")
    def _inputs_go_with_process(self) -> Self:
        process, inputs = self.process, self.inputs
        for name in _FOREIGN[process]:
            if name in inputs.model_fields_set and getattr(inputs, name) is not None:
                raise _InputError(name, _why_foreign(name))
        for name in REQUIRED[process]:
            if getattr(inputs, name) is None:
                raise _InputError(name, _why_required(name))
        if inputs.format not in (None, *FORMATS[process]):
            raise _InputError(
                "format",
                f"A {process} job cannot write {inputs.format}. "
                f"Set format to one of {listed(FORMATS[process])}.",
            )
        return self


def _why_foreign(name: str) -> str:
    if name in _GEOMETRY:
        return (
            f"A pyramid takes no {name}: level n has windows of factor**n cells side by side, "
            "and keeps partial ones. Use factor and levels, or set process to 'pool'."
        )
    owner = "backward" if name == "grad" else "pyramid"
    return f"Only a {owner} job takes {name}. Set process to {owner!r}."


def _why_required(name: str) -> str:
    if name == "grad":
        return "A backward job needs grad: the gradient of the forward result."
    return f"{name} is required. {Inputs.model_fields[name].description}"


def explain_invalid(errors: Iterable[Mapping[str, Any]]) -> dict[str, str]:
    """One message per field of a JobSpec; pydantic gives one per way to read a value."""
    messages: dict[str, str] = {}
    for error in errors:
        path = [str(part) for part in error["loc"]]
        model: type[BaseModel] = JobSpec
        if path[:1] == ["inputs"] and path[1:]:
            model, path = Inputs, path[1:]
        if not path:
            cause = error.get("ctx", {}).get("error")
            name = cause.name if isinstance(cause, _InputError) else ""
            messages[name] = error["msg"].removeprefix("Value error, ")
        elif (field := model.model_fields.get(path[0])) is None:
            messages[path[0]] = f"Unknown name {path[0]!r}. Use {listed(model.model_fields)}."
        elif error["type"] == "missing" and len(path) == 1:
            messages[path[0]] = f"{path[0]} is required. {field.description}"
        else:
            value = f"{error['input']!r:.80}"
            messages.setdefault(path[0], f"{path[0]} cannot be {value}. {field.description}")
    return messages
