"""The list of jobs, with the filters of OGC API - Processes."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice
from math import inf
from typing import Annotated, Any, TypeAlias, TypeVar

from fastapi import APIRouter, Query, Request
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field

from xpool.jobs.model import Job
from xpool.jobs.store import JobStore
from xpool.schema.documents import JobList, Link, Status
from xpool.server.jobs import job_document
from xpool.server.problems import documented
from xpool.server.threads import LISTS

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


class _JobFilters(BaseModel):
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


def router(store: JobStore) -> APIRouter:
    routes = APIRouter(tags=["jobs"], responses=documented(422))

    @routes.get("/jobs", response_model_exclude_none=True)
    async def list_jobs(request: Request, filters: Annotated[_JobFilters, Query()]) -> JobList:
        """List jobs, newest first."""
        return await LISTS.run(_page, store, filters, request)

    return routes


def _page(store: JobStore, filters: _JobFilters, request: Request) -> JobList:
    limit = filters.limit
    jobs = list(islice(filter(filters.admits, _candidates(store, filters)), limit + 1))
    links = [Link(href=str(request.url), rel="self")]
    if len(jobs) > limit:
        following = request.url.include_query_params(before=jobs[limit - 1].id)
        links.append(Link(href=str(following), rel="next"))
    return JobList(jobs=[job_document(job, request) for job in jobs[:limit]], links=links)


def _candidates(store: JobStore, filters: _JobFilters) -> Iterator[Job]:
    """A few at a time, so that the database is never held for long."""
    before = filters.before
    while jobs := store.page(filters.status, before, 101):
        yield from jobs
        before = jobs[-1].id
