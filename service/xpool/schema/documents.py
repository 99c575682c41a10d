"""What the service answers. Job documents use the vocabulary of OGC API - Processes."""

from collections import Counter
from datetime import datetime
from typing import Any, Literal, TypeAlias, get_args

from pydantic import BaseModel, Field

from xpool.schema.request import FormatName, Process

Status: TypeAlias = Literal["accepted", "running", "successful", "failed", "dismissed"]
ResultGone: TypeAlias = Literal["deleted", "expired", "replaced", "dismissed"]
Credential: TypeAlias = Literal["account", "token", "session"]
FileStatus: TypeAlias = Literal["written", "skipped", "failed", "not reached"]
ADMIN = "admin"
"""The user who holds XPOOL_TOKEN, and the only one of a service without users."""


class Link(BaseModel):
    href: str
    rel: str
    type: str = "application/json"


class JobDocument(BaseModel):
    jobID: str
    type: Literal["process"] = "process"
    processID: Process
    name: str | None = Field(None, description="The input of that name.")
    owner: str = Field(ADMIN, description="The user who submitted it.")
    status: Status
    progress: int = Field(ge=0, le=100, description="The share of blocks that are written.")
    seconds_left: int | None = Field(
        None, description="An estimate, while it advances. Downtime does not count."
    )
    result_gone: ResultGone | None = Field(
        None,
        description="Why a job that succeeded no longer offers its result. "
        "With 'dismissed', its target stays.",
    )
    message: str
    warnings: list[str]
    created: datetime
    started: datetime | None = None
    finished: datetime | None = None
    updated: datetime
    inputs: dict[str, Any] = Field(description="As they were submitted.")
    upload_names: dict[str, str] = Field(
        {}, description="The file name of each upload:ID in the inputs, also once it is removed."
    )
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
    files: list[str] = Field([], description="Those that the job reads.")
    targets: list[str] = Field([], description="For one result for each file, where each goes.")
    append: AppendPlan | None = Field(None, description="Null unless the job appends.")
    blocks: int
    stored_bytes: int = Field(description="The size of the inputs, before compression.")
    decoded_bytes: int = Field(description="What all blocks decode, in whole stored chunks.")
    read_ratio: float = Field(description="decoded_bytes over stored_bytes; 1 is the best.")
    result_bytes: int = Field(description="The size of the result, before compression.")
    variables: dict[str, VariablePlan] = Field(description="Those that workers compute.")
    warnings: list[str]


class FileOutcome(BaseModel):
    source: str
    target: str
    status: FileStatus
    message: str | None = Field(None, description="Why it failed.")


class FileOutcomes(BaseModel):
    """How a job with one result for each file has ended."""

    target: str = Field(description="With its placeholders.")
    files: list[FileOutcome]
    warnings: list[str]

    @property
    def failed(self) -> list[FileOutcome]:
        return [one for one in self.files if one.status == "failed"]

    def summary(self, most: int | None = None) -> str:
        """The counts, and a line for each file that failed, or for ``most`` of them."""
        counts = Counter(one.status for one in self.files)
        counted = ", ".join(f"{counts[one]} {one}" for one in get_args(FileStatus) if counts[one])
        advice = " Set keep_going to go past a file that fails." * bool(counts["not reached"])
        if self.failed and counts["written"]:
            advice += " With skip_existing, the next run leaves out what is written."
        lines = [f"{one.source}: {one.message}" for one in self.failed[:most]]
        return "\n".join([f"Files: {counted}.{advice}", *lines])


class Upload(BaseModel):
    source: str = Field(description="Use it as a job's source or grad.", examples=["upload:0f3a"])
    size: int


class KeptUpload(Upload):
    name: str
    owner: str
    created: datetime
    temporary: bool = Field(description="Whether it is removed once its job has ended.")


class UploadList(BaseModel):
    uploads: list[KeptUpload] = Field(description="Newest first.")


class Identity(BaseModel):
    name: str
    administrator: bool
    admitted_by: Credential = Field(description="What let this request in.")
    has_users: bool = Field(description="Whether the service has a users file.")
    kept_bytes: int = Field(description="In uploads and kept results, with those still to come.")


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
    instance: str | None = Field(None, description="For a job that has no result, its URL.")
    errors: dict[str, str] | None = Field(
        None, description="For each input that is at fault, a message."
    )
