"""The table of jobs."""

import json
import shutil
import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from datetime import datetime
from functools import lru_cache
from itertools import islice
from typing import Any
from uuid import uuid4

from pydantic import TypeAdapter

from xpool.errors import storable
from xpool.jobs.holdings import Holdings, at_or_inside
from xpool.jobs.model import POLLED, Cause, Delivery, Job, Outline, Subscriber
from xpool.jobs.search import Search, last_part
from xpool.jobs.words import has_words
from xpool.schema.documents import ADMIN, FileOutcomes, Status
from xpool.schema.locations import data_names
from xpool.schema.request import FormatName, JobSpec
from xpool.schema.templates import is_template
from xpool.storage.paths import StoragePath

_JOB = TypeAdapter(Job)
_ACTIVE = "status IN ('accepted', 'running')"
# With less free space no job is accepted, so that the running ones can still record their end.
_RESERVED_BYTES = 2**17
_SHORT_SPEC = 4096
_SEARCHED_AT_ONCE = 500
# Any text in a request may look like an upload, so it must be one that the job's owner sees.
_UPLOAD_NAMES = f"""
    CASE WHEN instr(spec, '"upload:') THEN (
        SELECT json_group_object(source, name) FROM uploads
        WHERE source IN (SELECT atom FROM json_tree(spec)) AND name IS NOT NULL
          AND jobs.owner IN (uploads.owner, '{ADMIN}')
    ) ELSE '{{}}' END"""


class JobStore(Holdings):
    """The jobs, in SQLite. A change of status is one statement that names the status before it.

    SQLite has RETURNING only from 3.35, so a change and the reading of it share a lock instead.
    """

    def add(
        self,
        spec: JobSpec,
        outline: Outline,
        idempotency_key: str | None,
        delivery: Delivery = POLLED,
        owner: str = ADMIN,
    ) -> Job:
        """The new job, or the one that already has this key."""
        if shutil.disk_usage(self._folder).free < _RESERVED_BYTES:
            raise sqlite3.OperationalError("the disk is full")
        job_id = uuid4().hex
        self._change(
            """INSERT OR IGNORE INTO jobs (id, idempotency_key, spec, format, target, status,
                                           progress, message, warnings, created, updated, raw,
                                           awaited, subscriber, is_per_file, owner, is_small,
                                           kept_bytes)
               VALUES (:id, :key, :spec, :format, :target, 'accepted',
                       0, :message, :warnings, :now, :now, :raw, :awaited, :subscriber,
                       :is_per_file, :owner, :is_small, :kept_bytes)""",
            id=job_id,
            key=_own_key(idempotency_key, owner),
            spec=spec.model_dump_json(exclude_unset=True),
            format=outline.format,
            target=outline.target and str(outline.target),
            message=_waiting_for(outline.awaited),
            warnings=json.dumps([*outline.warnings, *delivery.warnings]),
            raw=delivery.raw,
            awaited=json.dumps(outline.awaited),
            subscriber=_as_json(delivery.subscriber),
            is_per_file=is_template(spec.inputs.target),
            owner=owner,
            is_small=outline.is_small,
            kept_bytes=outline.kept_bytes,
        )
        job = self.get(job_id) or self.with_key(idempotency_key, owner)
        assert job is not None
        return job

    def get(self, job_id: str) -> Job | None:
        return self._job("id = :id", id=job_id)

    def with_key(self, idempotency_key: str | None, owner: str = ADMIN) -> Job | None:
        return self._job("idempotency_key = :key", key=_own_key(idempotency_key, owner))

    def release_key(self, job_id: str) -> None:
        self._change("UPDATE jobs SET idempotency_key = NULL WHERE id = :id", id=job_id)

    def page(self, search: Search, limit: int) -> list[Job]:
        """Newest first."""
        if search.words:
            found = json.dumps(list(islice(self._numbers_with_words(search), limit)))
            numbers, values = "SELECT value FROM json_each(:found)", {"found": found}
        else:
            numbers, values = search.as_sql()
        return self._jobs(_newest(numbers), limit=limit, **values)

    def next_in_line(self) -> list[Job]:
        """Each user's oldest small and oldest large job, of those that need no other first."""
        return self._jobs(
            """number IN (SELECT min(number) FROM jobs INDEXED BY ready_jobs
                          WHERE status = 'accepted' AND awaited = '[]' GROUP BY owner, is_small)
               ORDER BY number"""
        )

    def claim(self, job: Job) -> Job | None:
        """Start the job, unless it no longer waits."""
        with self._lock:
            has_started = self._change(
                """UPDATE jobs
                   SET status = 'running', message = 'Planning', started = :now, updated = :now,
                       untidy = 1
                   WHERE id = :id AND status = 'accepted'""",
                id=job.id,
            )
            return self.get(job.id) if has_started else None

    def awaiting_ended(self) -> list[Job]:
        """The jobs that still wait for one that has ended."""
        return self._jobs(
            """status = 'accepted' AND awaited != '[]' AND EXISTS (
                   SELECT 1 FROM json_each(jobs.awaited) CROSS JOIN jobs AS other
                   WHERE other.id = value AND other.finished IS NOT NULL
               ) ORDER BY number"""
        )

    def await_only(self, job_id: str, awaited: Sequence[str]) -> None:
        self._change(
            """UPDATE jobs SET awaited = :awaited, message = :message, updated = :now
               WHERE id = :id AND status = 'accepted'""",
            id=job_id,
            awaited=json.dumps(awaited),
            message=_waiting_for(awaited),
        )

    def amend(self, job: Job, format: FormatName, warnings: Sequence[str]) -> None:
        """With what a plan shows that was not known at submission."""
        warnings = [*job.warnings, *(one for one in warnings if one not in job.warnings)]
        if (format, warnings) != (job.format, job.warnings):
            self._change(
                """UPDATE jobs SET format = :format, warnings = :warnings, updated = :now
                   WHERE id = :id""",
                id=job.id,
                format=format,
                warnings=json.dumps(warnings),
            )

    def set_kept_bytes(self, job: Job, size: int) -> None:
        statement = "UPDATE jobs SET kept_bytes = :size WHERE id = :id"
        self._change(statement, durably=False, id=job.id, size=size)

    def report(
        self, job_id: str, progress: int | None, message: str, seconds_left: int | None = None
    ) -> None:
        """A job with many results counts them anew when it carries on, though they are there."""
        self._change(
            """UPDATE jobs
               SET progress = max(coalesce(:progress, progress), is_per_file * progress),
                   message = :message, seconds_left = :seconds_left, updated = :now
               WHERE id = :id AND status = 'running'""",
            durably=False,
            id=job_id,
            progress=progress,
            seconds_left=seconds_left,
            message=storable(message),
        )

    def end(self, job_id: str, status: Status, message: str, cause: Cause | None = None) -> bool:
        """False if it is too late: the job has ended, or is to be cancelled while it publishes."""
        return self._change(
            f"""UPDATE jobs
                SET status = :status, message = :message, finished = :now, updated = :now,
                    cause = :cause, seconds_left = NULL,
                    progress = CASE :status WHEN 'successful' THEN 100 ELSE progress END
                WHERE id = :id AND {_ACTIVE} AND NOT (publishing AND :status = 'dismissed')""",
            id=job_id,
            status=status,
            cause=cause,
            message=storable(message),
        )

    def cancel(self, job_id: str) -> bool:
        return self.end(job_id, "dismissed", "Cancelled")

    def begin_publishing(self, job: Job) -> bool:
        """False if it was cancelled. Earlier jobs with the same target are marked as replaced."""
        has_begun = self._change(
            """UPDATE jobs SET publishing = (id = :id), replaced = (id != :id), updated = :now
               WHERE (id = :id OR (target = :target AND +status = 'successful' AND NOT replaced))
                 AND (SELECT status FROM jobs WHERE id = :id) = 'running'""",
            id=job.id,
            target=job.target,
        )
        if has_begun and job.target:
            self.own_targets(job, [job.target])
        return has_begun

    def add_outcomes(self, job: Job, outcomes: FileOutcomes) -> None:
        """Earlier jobs with one of the written targets are marked as replaced."""
        self._change(
            """UPDATE jobs SET replaced = 1, updated = :now
               WHERE target IN (SELECT value FROM json_each(:written)) AND +status = 'successful'
                 AND NOT replaced""",
            written=json.dumps([one.target for one in outcomes.files if one.status == "written"]),
        )
        statement = "REPLACE INTO outcomes VALUES (:id, :document)"
        self._change(statement, id=job.id, document=outcomes.model_dump_json())

    def outcomes(self, job_id: str) -> FileOutcomes | None:
        rows = self._rows("SELECT document FROM outcomes WHERE job = :id", id=job_id)
        return FileOutcomes.model_validate_json(rows[0]["document"]) if rows else None

    def dismiss(self, job_id: str, message: str) -> None:
        self._change(
            """UPDATE jobs SET status = 'dismissed', message = :message, updated = :now, untidy = 1
               WHERE id = :id AND status IN ('successful', 'failed')""",
            id=job_id,
            message=message,
        )

    def mark_tidy(self, job: Job) -> None:
        """Unless it has been dismissed since, which leaves more to remove."""
        self._change(
            "UPDATE jobs SET untidy = 0 WHERE id = :id AND status = :status",
            durably=False,
            id=job.id,
            status=job.status,
        )

    def interrupted(self) -> list[Job]:
        """At start: the jobs that were running, oldest first."""
        self._change(
            """UPDATE jobs SET message = 'Waiting to carry on', seconds_left = NULL, updated = :now
               WHERE status = 'running' """
        )
        return self._jobs("status = 'running' ORDER BY number")

    def untidy(self) -> list[Job]:
        return self._jobs(f"untidy AND NOT {_ACTIVE}")

    def with_result_kept_since(self, limit: datetime) -> list[Job]:
        return self._jobs(
            """number IN (SELECT number FROM jobs INDEXED BY kept_results
                          WHERE status = 'successful' AND target IS NULL AND finished < :limit
                          LIMIT 1000)""",
            limit=limit.isoformat(),
        )

    def reader(self, source: str, *, is_active: bool) -> Job | None:
        """A job that names this upload or job as data, and if so asked, has not ended."""
        naming = self._jobs(
            """number IN (SELECT job FROM mentions WHERE word = :word)
               AND (+finished IS NULL OR NOT :is_active)""",
            word=last_part(source),
            is_active=is_active,
        )
        return next((one for one in naming if source in _data_names(one)), None)

    def active_writer(self, target: StoragePath) -> Job | None:
        """A job that has not ended, and whose target is this one, holds it, or lies in it."""
        return self._job(
            f"""number IN (SELECT number FROM jobs INDEXED BY active_targets
                           WHERE finished IS NULL AND {at_or_inside("target")})""",
            paths=json.dumps([str(one) for one in (target, *target.parents)]),
            folder=str(target),
        )

    def with_call_due(self) -> list[str]:
        """The IDs of the jobs whose subscriber has yet to hear of their start or their end."""
        rows = self._rows(
            """SELECT id FROM jobs WHERE subscriber IS NOT NULL AND (
                   finished IS NOT NULL
                   OR (started IS NOT NULL AND json_extract(subscriber, '$.on_start') IS NOT NULL)
               )"""
        )
        return [row["id"] for row in rows]

    def set_subscriber(self, job_id: str, subscriber: Subscriber | None) -> None:
        statement = "UPDATE jobs SET subscriber = :subscriber WHERE id = :id"
        self._change(statement, durably=False, id=job_id, subscriber=_as_json(subscriber))

    def _numbers_with_words(self, search: Search) -> Iterator[int]:
        """No index finds part of a word, so the jobs are read in turns that let others in."""
        while True:
            numbers, values = search.as_sql()
            rows = self._rows(
                f"""SELECT number, id, id || ' ' || spec || {_UPLOAD_NAMES} AS text
                    FROM jobs WHERE {_newest(numbers)}""",
                limit=_SEARCHED_AT_ONCE,
                **values,
            )
            if not rows:
                return
            yield from (row["number"] for row in rows if has_words(row["text"], search.words))
            search = replace(search, before=rows[-1]["id"])

    def _job(self, condition: str, **values: Any) -> Job | None:
        return next(iter(self._jobs(f"{condition} LIMIT 1", **values)), None)

    def _jobs(self, condition: str, **values: Any) -> list[Job]:
        query = f"SELECT *, {_UPLOAD_NAMES} AS upload_names FROM jobs WHERE {condition}"
        return [_as_job(row) for row in self._rows(query, **values)]


def _newest(numbers: str) -> str:
    return f"number IN ({numbers} LIMIT :limit) ORDER BY number DESC"


def _as_job(row: sqlite3.Row) -> Job:
    columns = ("warnings", "awaited", "subscriber", "upload_names")
    parsed = {name: json.loads(row[name] or "null") for name in columns}
    parse_spec = _parse_spec if len(row["spec"]) <= _SHORT_SPEC else _parse_spec.__wrapped__
    return _JOB.validate_python(dict(row) | parsed | {"spec": parse_spec(row["spec"])})


@lru_cache(maxsize=2048)
def _parse_spec(text: str) -> JobSpec:
    """It would be a quarter of the work of each status request."""
    return JobSpec.model_validate(json.loads(text))


def _data_names(job: Job) -> list[str]:
    return [*data_names(job.spec.inputs.model_dump())]


def _own_key(key: str | None, owner: str) -> str | None:
    """The column is unique, and no header can hold a newline."""
    return key if key is None or owner == ADMIN else f"{owner}\n{key}"


def _as_json(subscriber: Subscriber | None) -> str | None:
    return None if subscriber is None else json.dumps(asdict(subscriber))


def _waiting_for(awaited: Sequence[str]) -> str:
    if not awaited:
        return "Waiting for its turn, which comes when a running job ends"
    more = f" and {len(awaited) - 1} more" if awaited[1:] else ""
    return f"Waiting for job {awaited[0]}{more}"
