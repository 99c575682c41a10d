"""Finding jobs, with the filters of OGC API - Processes and a few more."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from math import inf
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, model_validator

from xpool.errors import listed
from xpool.jobs.model import Job
from xpool.jobs.search import Search
from xpool.jobs.view import UserView
from xpool.jobs.words import words_in
from xpool.schema.documents import Status
from xpool.schema.locations import names_in
from xpool.storage.paths import is_url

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


class Filters(BaseModel):
    """The query of a list. A mistyped filter is refused, or it would seem to match everything."""

    f: Literal["json"] = Field("json", description="The answer's format, as OGC clients name it.")

    @model_validator(mode="before")
    @classmethod
    def _are_known(cls, given: dict[str, Any]) -> dict[str, Any]:
        if unknown := [name for name in given if name not in cls.model_fields]:
            raise ValueError(f"Unknown parameter {listed(unknown)}. Use {listed(cls.model_fields)}")
        return given


class JobFilters(Filters):
    q: str = Field(
        "",
        max_length=1000,
        description="Words that are all part of its inputs' values, its uploads' names or its ID. "
        "Letter case and accents do not count.",
    )
    name: list[str] = Field([], description="The whole name. Repeat it for several.")
    source: list[str] = Field([], description="One of the names in source. Repeat it for several.")
    target: list[str] = Field([], description="The target's path or URL. Repeat it for several.")
    owner: str | None = Field(None, description="The user who submitted it.")
    status: _Several[Status] = Field([], description="Repeat it, or use commas, for several.")
    result_gone: bool | None = Field(None, description="Whether it has the field of that name.")
    processID: _Several[str] = []
    type: _Several[str] = Field([], description="Every job has the type 'process'.")
    datetime: Annotated[str, AfterValidator(_is_period)] = Field(
        "../..", description="When it was created: a time, or START/END with '..' for an open end."
    )
    minDuration: int | None = Field(None, description="The fewest seconds that it has run.")
    maxDuration: int | None = Field(None, description="The most seconds that it has run.")
    limit: int = Field(100, ge=1, le=10_000)
    before: str | None = Field(None, description="Only jobs older than this one.")

    def as_search(self, root: str) -> Search:
        """It finds every job that the filters admit, and few others."""
        start, end = _period(self.datetime)
        paths = self.target or self.source
        return Search(
            owner=self.owner or None,
            statuses=self.status,
            processes=self.processID,
            texts=self.name or [*paths, *(_in_full(one, root) for one in paths)],
            words=words_in(self.q),
            result_gone=self.result_gone,
            since=None if start == _EARLIEST else _as_stored(start),
            until=None if end == _LATEST else _as_stored(end),
            least_seconds=_as_float(self.minDuration),
            most_seconds=_as_float(self.maxDuration),
            before=self.before,
        )

    def admits(self, job: Job, root: str) -> bool:
        """Relative paths start at ``root``."""
        (start, end), inputs = _period(self.datetime), job.spec.inputs
        return (
            (not self.name or inputs.name in self.name)
            and _has_any(self.source, names_in(inputs.source), root)
            and _has_any(self.target, filter(None, (inputs.target, job.target)), root)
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


def _as_stored(instant: datetime) -> str | None:
    with suppress(OverflowError):
        return instant.astimezone(UTC).isoformat()
    return None


def _as_float(seconds: int | None) -> float | None:
    """A number of any length must fit."""
    return None if seconds is None else min(max(seconds, -1), 1e15)


def _in_full(path: str, root: str) -> str:
    return posixpath.normpath(path if is_url(path) else posixpath.join(root, path))


def _has_any(wanted: list[str], paths: Iterable[str], root: str) -> bool:
    given = {_in_full(one, root) for one in wanted}
    return not given or any(_in_full(one, root) in given for one in paths)


def matching_jobs(view: UserView, filters: JobFilters) -> Iterator[Job]:
    """Read a few at a time, so that the database is never held for long."""
    if filters.type and "process" not in filters.type:
        return
    root = str(view.roots[0])
    search = filters.as_search(root)
    while jobs := view.jobs(search, min(filters.limit, 100) + 1):
        yield from (job for job in jobs if filters.admits(job, root))
        search = replace(search, before=jobs[-1].id)
