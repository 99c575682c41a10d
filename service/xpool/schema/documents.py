"""What the service answers. Job documents use the vocabulary of OGC API - Processes."""

from datetime import datetime
from typing import Any, Literal, TypeAlias

from pydantic import BaseModel, Field

from xpool.schema.request import FormatName, Process

Status: TypeAlias = Literal["accepted", "running", "successful", "failed", "dismissed"]


class Link(BaseModel):
    href: str
    rel: str
    type: str = "application/json"


class JobDocument(BaseModel):
    jobID: str
    type: Literal["process"] = "process"
    processID: Process
    status: Status
    progress: int = Field(ge=0, le=100, description="The share of blocks that are written.")
    message: str
    warnings: list[str]
    created: datetime
    started: datetime | None = None
    finished: datetime | None = None
    updated: datetime
    inputs: dict[str, Any] = Field(description="As they were submitted.")
    links: list[Link]


class JobList(BaseModel):
    jobs: list[JobDocument] = Field(description="Newest first.")
    links: list[Link] = Field(description="Has one with rel 'next' while there are more.")


class ResultLink(BaseModel):
    href: str = Field(description="A download, or a Zarr store for xarray.open_zarr.")
    type: str
    download: str = Field(description="The result as one file: a Zarr store comes as a zip.")


class Results(BaseModel):
    result: ResultLink
    target: str | None = Field(None, description="The job's target, if it has one.")


class ReadToken(BaseModel):
    token: str


class VariablePlan(BaseModel):
    reduction: str | None = Field(description="What it gets; null for a label or a copy.")
    sizes: dict[str, int]
    dtype: str
    blocks: int
    sweeps: int = Field(
        1, description="Passes, of which each but the last stores what the next reads."
    )
    block: dict[str, int] = Field(description="A block's size, in cells of the result.")
    halo: dict[str, int] = Field(description="Source cells that a block reads beyond its own.")
    chunks: dict[str, int] = Field(description="The result's chunk size, or its shards'.")
    memory_per_block: int = Field(description="The most that a task holds at once, in bytes.")
    stored_bytes: int = Field(description="The size of its inputs, before compression.")
    decoded_bytes: int = Field(description="What its blocks decode, in whole stored chunks.")


class AppendPlan(BaseModel):
    kept: int = Field(description="The result's steps that the target has, and that stay.")
    computed: int = Field(description="The steps after those. 0 if the target is up to date.")


class PlanDocument(BaseModel):
    process: Process
    dims: list[str] = Field(description="The pooled dimensions, of the last step.")
    format: FormatName
    target: str | None = Field(None, description="Null if the service keeps the result.")
    replaces: bool = Field(False, description="Whether something at the target would be replaced.")
    append: AppendPlan | None = Field(None, description="Null unless the job appends.")
    blocks: int
    stored_bytes: int = Field(description="The size of the inputs, before compression.")
    decoded_bytes: int = Field(description="What all blocks decode, in whole stored chunks.")
    read_ratio: float = Field(description="decoded_bytes over stored_bytes; 1 is the best.")
    result_bytes: int = Field(description="The size of the result, before compression.")
    variables: dict[str, VariablePlan] = Field(description="Those that workers compute.")
    warnings: list[str]


class Upload(BaseModel):
    source: str = Field(description="Use it as a job's source or grad.", examples=["upload:0f3a"])
    size: int


class Health(BaseModel):
    status: Literal["ok"] = "ok"
    version: str


class Readiness(BaseModel):
    status: Literal["ready"] = "ready"
    workers: int


class Problem(BaseModel):
    """An error, as in RFC 9457."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str = Field(description="The cause and the fix.")
    errors: dict[str, str] = Field({}, description="For an invalid request, a message per field.")
