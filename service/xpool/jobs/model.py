"""A job's record."""

from dataclasses import dataclass
from datetime import datetime

from xpool.documents import Status
from xpool.spec import FormatName, JobSpec


@dataclass(frozen=True)
class Job:
    id: str
    spec: JobSpec
    format: FormatName
    target: str | None
    """An absolute path; None if the service keeps the result."""
    status: Status
    progress: int
    message: str
    warnings: list[str]
    created: datetime
    started: datetime | None
    finished: datetime | None
    updated: datetime

    @property
    def has_ended(self) -> bool:
        return self.status not in ("accepted", "running")
