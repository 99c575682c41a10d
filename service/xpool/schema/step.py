"""The options of one pooling. A job has them among its inputs, and again for each later step."""

from functools import cache
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeAlias, TypeVar

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    StrictBool,
    StrictInt,
    StringConstraints,
    ValidationInfo,
    field_validator,
)

from xpool.schema import syntax
from xpool.schema.option import Choice, Option, Section, choices_of
from xpool_kernels.padding import Extreme, Mode, Same
from xpool_kernels.pooling import EngineName
from xpool_kernels.reductions import PERCENTILE_NAME, REDUCTIONS
from xpool_kernels.spans import Overlap

_Align: TypeAlias = Literal["edge", "center", "source"]

MOST_STEPS = 8
GRIDS = ("size", "resolution", "like")
WINDOWED, _FORWARD = ("pool", "backward"), ("pool", "pyramid")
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
_ENGINES = choices_of(EngineName, numba="Numba", numpy="NumPy")
_ALIGNMENTS = choices_of(
    _Align, edge="Edges on multiples", center="Centres on multiples", source="As the source begins"
)
_OVERLAPS = choices_of(
    Overlap, fraction="By their part inside", touch="Whole, if they touch", center="By their centre"
)
_SEVERAL = Option(
    syntax.REDUCTIONS,
    label="More statistics",
    placeholder="None",
    help="Beside the menu's, or in place of Automatic.",
)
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
_PER_DIM = Option(
    syntax.KEYWORD_PER_DIM, Section.EDGES, "Pad each dimension with", help="For some dimensions."
)
_WEIGHTS_FILE = Option(
    syntax.PATH, Section.VALUES, "File of the weights", help="The weights' file, if it is another."
)

if TYPE_CHECKING:
    _Reduction: TypeAlias = str
else:
    _Percentile = Annotated[str, Field(pattern=f"^{PERCENTILE_NAME}$")]
    _Reduction = Literal[*_REDUCTIONS] | _Percentile
_T = TypeVar("_T")
Several: TypeAlias = Annotated[tuple[_T, ...], Field(min_length=1)]
_Along: TypeAlias = _T | Several[_T] | dict[str, _T]
Positive: TypeAlias = Annotated[StrictInt, Field(ge=1)]
# 'all' or a period. Which periods exist is known where calendars are.
_Span: TypeAlias = Annotated[str, Field(pattern=r"^ *[0-9.]*[ -]*[A-Za-z][A-Za-z-]* *$")]
_Width: TypeAlias = Annotated[StrictInt, Field(ge=0)]
_Widths: TypeAlias = _Width | tuple[_Width, _Width] | Same
_Length: TypeAlias = Annotated[float, Field(strict=True, gt=0, allow_inf_nan=False)]
_Weight: TypeAlias = StrictBool | Annotated[float, Field(strict=True, allow_inf_nan=False)]
_Closed: TypeAlias = Literal["left", "right"]
# A stray space after a suffix would change the format.
Name: TypeAlias = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, pattern=r"^[^\x00]*$")
]
Location: TypeAlias = Name | Annotated[list[Name], Field(min_length=1)]


class StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, ser_json_inf_nan="strings")


class VariableSource(StrictModel):
    """Weights or a mask from another file."""

    source: Location
    variable: str | None = Field(
        None, description="Its name is needed if the file has several. A mask may add a comparison."
    )


@cache
def options_in(model: type[BaseModel]) -> dict[str, Option]:
    return {
        name: next(one for one in info.metadata if isinstance(one, Option)).completed(name, info)
        for name, info in model.model_fields.items()
    }


def _add_accepted_values(schema: dict[str, Any], model: type[BaseModel]) -> None:
    for name, one in schema["properties"].items():
        one["description"] = options_in(model)[name].describe()


class OptionsModel(StrictModel):
    """A model in which each field has an `Option`."""

    model_config = ConfigDict(use_attribute_docstrings=True, json_schema_extra=_add_accepted_values)

    @field_validator("*", mode="before")
    @classmethod
    def _normalise(cls, value: Any, info: ValidationInfo) -> Any:
        return options_in(cls)[str(info.field_name)].syntax.normalise(value)


class Step(OptionsModel):
    """One pooling. A list follows dims, and by default a pair is [rows, columns]."""

    reduction: Annotated[
        _Reduction | Several[_Reduction] | dict[str, _Reduction | Several[_Reduction]],
        Option(
            syntax.KEYWORD_OR_MAP,
            choices=_REDUCTIONS,
            parts={"several": _SEVERAL, "per_variable": _PER_VARIABLE},
        ),
    ] = "auto"
    """How cells are combined. Default: auto, which is what suits each variable."""
    window: Annotated[
        _Along[Positive | _Span] | None,
        Option(
            syntax.WINDOW,
            only=WINDOWED,
            initial="2",
            examples={"Daily": "1D", "Monthly": "MS", "Seasonal": "QS-DEC", "Yearly": "YS"},
            help="Beside a grid, for other dimensions.",
        ),
    ] = None
    """Cells per window, all, or a period."""
    stride: Annotated[
        _Along[Positive] | None, Option(syntax.STEPS, only=WINDOWED, placeholder="As the window")
    ] = None
    """Step between windows. Default: window."""
    footprint: Annotated[
        Literal["disc", "disk"] | Several[Several[_Weight]] | None,
        Option(syntax.FOOTPRINT, Section.EDGES, only=WINDOWED),
    ] = None
    """The cells of a window that count, and their weights. Default: all, and equally."""
    dilation: Annotated[_Along[Positive], Option(syntax.STEPS, Section.EDGES, only=WINDOWED)] = 1
    """Step between a window's cells."""
    padding: Annotated[
        _Width | Same | Several[_Widths] | dict[str, _Widths],
        Option(syntax.WIDTHS, Section.EDGES, only=WINDOWED),
    ] = 0
    """Cells of padding."""
    padding_mode: Annotated[
        _Along[Mode],
        Option(
            syntax.KEYWORD_ALONG,
            Section.EDGES,
            "Pad with",
            only=WINDOWED,
            choices=_MODES,
            parts={"columns": _COLUMNS, "per_dim": _PER_DIM},
        ),
    ] = "clipped"
    """What lies beyond the edges."""
    padding_value: Annotated[
        StrictInt | float | Extreme,
        Option(syntax.NUMBER, Section.EDGES, "Constant", only=WINDOWED),
    ] = 0
    """For constant padding: a number, lowest or highest."""
    ceil_mode: Annotated[StrictBool, Option(syntax.SWITCH, Section.EDGES, only=WINDOWED)] = False
    """Keep a last window that only partly fits."""
    closed: Annotated[
        _Closed,
        Option(
            syntax.KEYWORD,
            Section.EDGES,
            "Periods are closed",
            only=WINDOWED,
            choices=choices_of(_Closed),
            help="Right suits sums that are stamped at their end.",
        ),
    ] = "left"
    """The end of a period that belongs to it."""
    size: Annotated[_Along[Positive] | None, Option(syntax.SIZES, only=WINDOWED)] = None
    """A grid of so many cells."""
    resolution: Annotated[
        _Along[_Length] | None,
        Option(
            syntax.LENGTHS,
            only=WINDOWED,
            help="It is in the coordinates' own units, so leave the unit out.",
        ),
    ] = None
    """A grid of cells this wide."""
    like: Annotated[Location | None, Option(syntax.DATA, only=WINDOWED)] = None
    """The grid of other data, in the same CRS."""
    align: Annotated[
        _Align, Option(syntax.KEYWORD_OR_CENTRE, Section.EDGES, only=WINDOWED, choices=_ALIGNMENTS)
    ] = "edge"
    """Where the cells of a resolution lie."""
    overlap: Annotated[
        Overlap, Option(syntax.KEYWORD_OR_CENTRE, Section.EDGES, only=WINDOWED, choices=_OVERLAPS)
    ] = "fraction"
    """How source cells count in a grid's cell."""
    min_coverage: Annotated[
        float,
        Field(strict=True, ge=0, le=1),
        Option(syntax.FRACTION, Section.VALUES, "Least coverage", only=WINDOWED),
    ] = 0
    """The part of a window that valid cells must cover."""
    classes: Annotated[
        Several[StrictInt] | None, Option(syntax.WHOLE_NUMBERS, Section.VALUES, only=_FORWARD)
    ] = None
    """The classes of fractions. Default: a variable's flag_values, else those that occur."""
    skipna: Annotated[StrictBool, Option(syntax.SWITCH, Section.VALUES)] = True
    """Leave missing cells out of their windows."""
    min_count: Annotated[Positive, Option(syntax.COUNT, Section.VALUES, "Fewest valid cells")] = 1
    """The fewest valid cells that give a result."""
    nodata: Annotated[
        StrictInt | float | None, Option(syntax.NUMBER, Section.VALUES, "Missing marker")
    ] = None
    """A number that marks missing cells, besides the file's own."""
    weights: Annotated[
        str | Several[str] | VariableSource | None,
        Option(
            syntax.WEIGHTS,
            Section.VALUES,
            parts={"source": _WEIGHTS_FILE},
            help=f"For {_WEIGHTED}.",
        ),
    ] = None
    """Each cell's weight."""
    dtype: Annotated[str | None, Option(syntax.TYPE, Section.OUTPUT, "Type")] = None
    """The result's type. Default: what suits the reduction."""
    dims: Annotated[Several[str | StrictInt] | None, Option(syntax.DIMS, None, "Pool along")] = None
    """The pooled dimensions, as names or axis numbers. Default: by the window and the labels."""
    variables: Annotated[str | list[str] | None, Option(syntax.NAMES, None)] = None
    """The names of the variables to keep. Default: all."""
    engine: Annotated[EngineName, Option(syntax.KEYWORD, Section.WORK, choices=_ENGINES)] = "numba"
    """What computes the windows. Later steps inherit it."""
    then: Annotated[
        "Step | None",
        Option(syntax.STEP, None, only=WINDOWED, help=f"A job has at most {MOST_STEPS} steps."),
    ] = None
    """Pool the result again."""

    @property
    def grids(self) -> list[str]:
        """The options that give it a grid. A job may have one in each step."""
        return [name for name in GRIDS if getattr(self, name) is not None]

    @property
    def steps(self) -> list["Step"]:
        """This one, and those after it."""
        return [self, *(self.then.steps if self.then else ())]
