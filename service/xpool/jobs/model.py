"""A job's record."""

from dataclasses import dataclass
from datetime import datetime

from xpool.schema.documents import Status
from xpool.schema.formats import FORMATS
from xpool.schema.request import FormatName, JobSpec


@dataclass(frozen=True)
class Job:
    id: str
    spec: JobSpec
    format: FormatName
    target: str | None
    """An absolute path or a URL; None if the service keeps the result."""
    status: Status
    progress: int
    message: str
    warnings: list[str]
    created: datetime
    started: datetime | None
    finished: datetime | None
    updated: datetime
    raw: bool
    """An OGC client asked for the result itself, and not for a document about it."""
    publishing: bool
    """Its result is whole, so it can no longer be cancelled."""
    replaced: bool
    """A later job has written to its target."""

    @property
    def result_name(self) -> str:
        """The result's name in URLs, and in the store if the service keeps it."""
        return f"result{FORMATS[self.format].suffixes[0]}"

    @property
    def has_ended(self) -> bool:
        return self.status not in ("accepted", "running")
