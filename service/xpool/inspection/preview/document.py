"""A preview, as the service sends it."""

from pydantic import BaseModel, Field


class ColourBar(BaseModel):
    low: float
    high: float
    image: str = Field(description="A PNG as a data URL, from low to high.")


class Swatch(BaseModel):
    value: int
    name: str = Field(description="Empty if the file gives the class none.")
    colour: str = Field(examples=["#4e79a7"])


class Picture(BaseModel):
    image: str = Field(description="A PNG as a data URL, north up. Missing cells are transparent.")
    shape: tuple[int, int] = Field(description="The whole plane's cells, down and across.")
    rows: tuple[int, int] = Field(description="The cells shown, from the top: start and stop.")
    columns: tuple[int, int] = Field(description="Likewise, from the left.")
    thinned: bool = Field(description="It has fewer pixels than the part has cells.")
    units: str
    bar: ColourBar | None = Field(description="Null for classes, or if every cell is missing.")
    classes: list[Swatch] = Field(description="The first of those that the pictures show.")
    more_classes: int = Field(description="How many others they show.")


class Plot(BaseModel):
    """Values along one dimension, such as a time series or a zonal mean."""

    axis: str = Field(description="The coordinate's name, with any units.")
    positions: list[float] = Field(description="Of each value along the axis.")
    ticks: list[tuple[float, str]] = Field(description="For some positions, their dates or names.")
    values: list[float | None] = Field(description="Null where one is missing or infinite.")
    units: str
    size: int = Field(description="The whole line's cells.")
    cells: tuple[int, int] = Field(description="Those shown: start and stop.")
    thinned: bool = Field(description="It has fewer values than the part has cells.")
    mark: float | None = Field(description="The position of the slice, if that lies on the line.")


class Position(BaseModel):
    """Where the pictured slice lies along one dimension."""

    dim: str
    size: int
    index: int
    label: str = Field(description="The coordinate there, if there is one.")


class Preview(BaseModel):
    variable: str
    variables: list[str] = Field(description="All that were pooled.")
    slice: list[Position] = Field(description="Along the result's other dimensions.")
    source_slice: list[Position] = Field(
        [], description="Along those of them that were pooled: a cell inside the result's window."
    )
    level: int | None = Field(description="Of a pyramid.")
    levels: int | None
    source: Picture | Plot | None = None
    result: Picture | Plot | None = None
    shared_scale: bool = False
    notes: list[str] = Field(description="Why a picture is absent, or shows little.")
