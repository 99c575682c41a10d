"""A job's record, and what it is made from."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, TypeAlias

from xpool.errors import ConflictError, UnavailableError
from xpool.schema.documents import ADMIN, ResultGone, Status
from xpool.schema.formats import FORMATS
from xpool.schema.request import FormatName, JobSpec
from xpool.storage.paths import StoragePath
from xpool_kernels import PoolingError

Cause: TypeAlias = Literal["invalid-input", "conflict", "unavailable", "needed-job", "other"]
EXPIRED = "Expired"
"""The message of a job that was dismissed for its age."""
_CAUSES: dict[type[Exception], Cause] = {
    ConflictError: "conflict",
    UnavailableError: "unavailable",
    PoolingError: "invalid-input",
}


def cause_of(error: Exception) -> Cause:
    return next((cause for kind, cause in _CAUSES.items() if isinstance(error, kind)), "other")


def may_see(user: str, owner: str) -> bool:
    return user in (owner, ADMIN)


@dataclass(frozen=True)
class Outline:
    """What the checks at submission have found out about a job."""

    format: FormatName
    target: StoragePath | None
    warnings: Sequence[str] = ()
    awaited: Sequence[str] = ()
    is_small: bool = False
    kept_bytes: int = 0


@dataclass(frozen=True)
class Subscriber:
    """The URLs that have yet to be called for a job."""

    base: str
    """The service's URL as the job's sender sees it, for the links in a call."""
    on_start: str | None = None
    on_success: str | None = None
    on_failure: str | None = None


@dataclass(frozen=True)
class Delivery:
    """How an OGC client asked to get a job's outcome, and any warnings about that."""

    raw: bool = False
    subscriber: Subscriber | None = None
    warnings: Sequence[str] = ()


POLLED = Delivery()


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
    awaited: list[str]
    """The IDs of the jobs whose results it still waits for."""
    cause: Cause | None
    """Why it failed."""
    subscriber: Subscriber | None
    is_per_file: bool
    """Its target has placeholders. In a job of an earlier version, they were only letters."""
    owner: str
    is_small: bool
    """Its plan promised a few seconds of work at most."""
    kept_bytes: int
    """Its result's size in the service's store: as planned, and then as measured."""
    seconds_left: int | None
    upload_names: dict[str, str]
    """The file name of each upload among its inputs."""

    def named_for(self, user: str) -> str:
        return f"Job {self.id}" if may_see(user, self.owner) else "Another user's job"

    @property
    def in_logs(self) -> dict[str, str]:
        return {"job": self.id, "user": self.owner}

    @property
    def result_name(self) -> str:
        """The result's name in URLs, and in the store if the service keeps it."""
        return f"result{FORMATS[self.format].suffixes[0]}"

    @property
    def result_gone(self) -> ResultGone | None:
        if self.replaced:
            return "replaced"
        # Only success brings a job to 100.
        if self.status != "dismissed" or self.progress < 100:
            return None
        if self.target:
            return "dismissed"
        return "expired" if self.message == EXPIRED else "deleted"

    @property
    def has_ended(self) -> bool:
        return self.status not in ("accepted", "running")
