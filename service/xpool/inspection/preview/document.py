"""A preview, as the service sends it."""

from pydantic import BaseModel, Field


class ColourBar(BaseModel):
    low: float
    high: float
    image: str = Field(description="A PNG as a data URL, from low to high.")


class Picture(BaseModel):
    image: str = Field(description="A PNG as a data URL, north up. Missing cells are transparent.")
    shape: tuple[int, int] = Field(description="The whole plane's cells, down and across.")
    rows: tuple[int, int] = Field(description="The cells shown, from the top: start and stop.")
    columns: tuple[int, int] = Field(description="Likewise, from the left.")
    thinned: bool = Field(description="It has fewer pixels than the part has cells.")
    units: str
    bar: ColourBar | None = Field(description="Null if every cell is missing.")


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
    source: Picture | None = None
    result: Picture | None = None
    shared_scale: bool = False
    notes: list[str] = Field(description="Why a picture is absent, or shows little.")
