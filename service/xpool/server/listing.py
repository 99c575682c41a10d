"""Finding jobs, with the filters of OGC API - Processes."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from math import inf
from typing import Annotated, Any, TypeAlias, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field

from xpool.jobs.model import Job
from xpool.jobs.store import JobStore
from xpool.schema.documents import Status

_T = TypeVar("_T")
_EARLIEST, _LATEST = (one.replace(tzinfo=UTC) for one in (datetime.min, datetime.max))


def _split(values: Any) -> list[str]:
    return [part.strip() for value in values for part in value.split(",")]


def _period(text: str) -> tuple[datetime, datetime]:
    start, slash, end = text.partition("/")
    try:
        if not slash:
            return _instant(text), _instant(text)
        return (
            _EARLIEST if start in ("", "..") else _instant(start),
            _LATEST if end in ("", "..") else _instant(end),
        )
    except ValueError:
        raise ValueError("Give a time such as 2025-01-31T12:00:00Z, or START/END") from None


def _instant(text: str) -> datetime:
    # The '+' of an offset that was not escaped arrives as a space.
    instant = datetime.fromisoformat(re.sub(r"(T\S+) ", r"\1+", text.upper()))
    return instant if instant.tzinfo else instant.replace(tzinfo=UTC)


def _is_period(text: str) -> str:
    _period(text)
    return text


_Several: TypeAlias = Annotated[list[_T], BeforeValidator(_split)]


class JobFilters(BaseModel):
    status: _Several[Status] = Field([], description="Repeat it, or use commas, for several.")
    processID: _Several[str] = []
    type: _Several[str] = Field([], description="Every job has the type 'process'.")
    datetime: Annotated[str, AfterValidator(_is_period)] = Field(
        "../..", description="When it was created: a time, or START/END with '..' for an open end."
    )
    minDuration: int | None = Field(None, description="The fewest seconds that it has run.")
    maxDuration: int | None = Field(None, description="The most seconds that it has run.")
    limit: int = Field(100, ge=1, le=10_000)
    before: str | None = Field(None, description="Only jobs older than this one.")

    def admits(self, job: Job) -> bool:
        start, end = _period(self.datetime)
        return (
            (not self.processID or job.spec.process in self.processID)
            and (not self.type or "process" in self.type)
            and start <= job.created <= end
            and self._admits_duration(job)
        )

    def _admits_duration(self, job: Job) -> bool:
        if self.minDuration is None and self.maxDuration is None:
            return True
        if job.started is None or job.status == "accepted":
            return False
        seconds = ((job.finished or datetime.now(UTC)) - job.started).total_seconds()
        most = inf if self.maxDuration is None else self.maxDuration
        return (self.minDuration or 0) <= seconds <= most


def matching_jobs(store: JobStore, filters: JobFilters) -> Iterator[Job]:
    """Read a few at a time, so that the database is never held for long."""
    before = filters.before
    while jobs := store.page(filters.status, before, 101):
        yield from filter(filters.admits, jobs)
        before = jobs[-1].id
