"""The job database. All the SQL is here."""

import json
import shutil
import sqlite3
import threading
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from uuid import uuid4

from pydantic import TypeAdapter

from xpool.jobs.model import Job
from xpool.jobs.schema import migrate
from xpool.schema.documents import Status
from xpool.schema.request import FormatName, JobSpec
from xpool_kernels import PoolingError

_JOB = TypeAdapter(Job)
_ACTIVE = "status IN ('accepted', 'running')"
# With less free space no job is accepted, so that the running ones can still record their end.
_RESERVED_BYTES = 2**17


class JobStore:
    """The jobs, in SQLite. A change of status is one statement that names the status before it.

    SQLite has RETURNING only from 3.35, so a change and the reading of it share a lock instead.
    """

    def __init__(self, path: Path) -> None:
        self._lock = threading.RLock()
        self._folder, self._pages = path.parent, 0
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._db = sqlite3.connect(
                path, timeout=0, isolation_level=None, check_same_thread=False
            )
            self._db.row_factory = sqlite3.Row
            # The lock is held until close, and keeps a second service from running these jobs.
            self._db.executescript("PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL;")
            migrate(self._db, path)
            self.service_id: str = self._rows("SELECT id FROM service")[0][0]
        except (sqlite3.Error, OSError) as error:
            is_locked = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY
            cause = "another service is using it" if is_locked else error
            raise PoolingError(
                f"Cannot open {path}: {cause}. Choose another state folder."
            ) from error

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def add(
        self,
        spec: JobSpec,
        format: FormatName,
        target: str | None,
        warnings: Sequence[str],
        idempotency_key: str | None,
        raw: bool = False,
    ) -> Job:
        """The new job, or the one that already has this key."""
        if shutil.disk_usage(self._folder).free < _RESERVED_BYTES:
            raise sqlite3.OperationalError("the disk is full")
        job_id = uuid4().hex
        self._change(
            """INSERT OR IGNORE INTO jobs (id, idempotency_key, spec, format, target, status,
                                           progress, message, warnings, created, updated, raw)
               VALUES (:id, :key, :spec, :format, :target, 'accepted',
                       0, :message, :warnings, :now, :now, :raw)""",
            id=job_id,
            key=idempotency_key,
            spec=spec.model_dump_json(exclude_unset=True),
            format=format,
            target=target,
            message="Waiting for its turn",
            warnings=json.dumps(warnings),
            raw=raw,
        )
        job = self.get(job_id) or self.with_key(idempotency_key)
        assert job is not None
        return job

    def get(self, job_id: str) -> Job | None:
        return self._job("id = :id", id=job_id)

    def with_key(self, idempotency_key: str | None) -> Job | None:
        return self._job("idempotency_key = :key", key=idempotency_key)

    def page(self, statuses: Sequence[Status], before: str | None, limit: int) -> list[Job]:
        """Newest first, from just after the job ``before``."""
        return self._jobs(
            """(:statuses = '[]' OR status IN (SELECT value FROM json_each(:statuses)))
               AND (:before IS NULL OR number < (SELECT number FROM jobs WHERE id = :before))
               ORDER BY number DESC LIMIT :limit""",
            statuses=json.dumps(statuses),
            before=before,
            limit=limit,
        )

    def claim(self) -> Job | None:
        """Start the job that has waited longest."""
        with self._lock:
            job = self._job("status = 'accepted' ORDER BY number")
            if job is None:
                return None
            self._change(
                """UPDATE jobs
                   SET status = 'running', message = 'Planning', started = :now, updated = :now,
                       untidy = 1
                   WHERE id = :id""",
                id=job.id,
            )
            return self.get(job.id)

    def report(self, job_id: str, progress: int | None, message: str) -> None:
        self._change(
            """UPDATE jobs
               SET progress = coalesce(:progress, progress), message = :message, updated = :now
               WHERE id = :id AND status = 'running'""",
            durably=False,
            id=job_id,
            progress=progress,
            message=_storable(message),
        )

    def end(self, job_id: str, status: Status, message: str) -> bool:
        """False if it is too late: the job has ended, or is to be cancelled while it publishes."""
        return self._change(
            f"""UPDATE jobs
                SET status = :status, message = :message, finished = :now, updated = :now,
                    progress = CASE :status WHEN 'successful' THEN 100 ELSE progress END
                WHERE id = :id AND {_ACTIVE} AND NOT (publishing AND :status = 'dismissed')""",
            id=job_id,
            status=status,
            message=_storable(message),
        )

    def cancel(self, job_id: str) -> bool:
        return self.end(job_id, "dismissed", "Cancelled")

    def begin_publishing(self, job: Job) -> bool:
        """False if it was cancelled. Earlier jobs with the same target are marked as replaced."""
        return self._change(
            """UPDATE jobs SET publishing = (id = :id), replaced = (id != :id)
               WHERE (id = :id OR (target = :target AND status = 'successful'))
                 AND (SELECT status FROM jobs WHERE id = :id) = 'running'""",
            id=job.id,
            target=job.target,
        )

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
            """UPDATE jobs SET message = 'Waiting to carry on', updated = :now
               WHERE status = 'running' """
        )
        return self._jobs("status = 'running' ORDER BY number")

    def untidy(self) -> list[Job]:
        return self._jobs(f"untidy AND NOT {_ACTIVE}")

    def with_result_kept_since(self, limit: datetime) -> list[Job]:
        kept = "status = 'successful' AND target IS NULL"
        return self._jobs(f"{kept} AND finished < :limit LIMIT 1000", limit=limit.isoformat())

    def active_reader(self, source: str) -> Job | None:
        """A job that has not ended, and names this upload or job among its inputs."""
        return self._job(f"{_ACTIVE} AND instr(spec, :quoted)", quoted=json.dumps(source))

    def was_read(self, source: str) -> bool:
        """Whether any job names this upload among its inputs."""
        statement = "SELECT 1 FROM jobs WHERE instr(spec, :quoted) ORDER BY number DESC LIMIT 1"
        return bool(self._rows(statement, quoted=json.dumps(source)))

    def active_writer(self, target: str) -> Job | None:
        """A job that has not ended, and whose target is this one, holds it, or lies in it."""
        nested = "1 IN (instr(target || '/', :target || '/'), instr(:target || '/', target || '/'))"
        return self._job(f"{_ACTIVE} AND {nested}", target=target)

    def count_waiting(self) -> int:
        return int(self._rows("SELECT count(*) FROM jobs WHERE status = 'accepted'")[0][0])

    def count_by_status(self) -> dict[Status, int]:
        rows = self._rows("SELECT status, count(*) AS jobs FROM jobs GROUP BY status")
        return {row["status"]: row["jobs"] for row in rows}

    def _job(self, condition: str, **values: Any) -> Job | None:
        return next(iter(self._jobs(f"{condition} LIMIT 1", **values)), None)

    def _jobs(self, condition: str, **values: Any) -> list[Job]:
        rows = self._rows(f"SELECT * FROM jobs WHERE {condition}", **values)
        return [_as_job(row) for row in rows]

    def _rows(self, statement: str, **values: Any) -> list[Any]:
        with self._lock:
            return self._db.execute(statement, values).fetchall()

    def _change(self, statement: str, *, durably: bool = True, **values: Any) -> bool:
        """Whether a job changed. Readers wait during a sync, so what may be lost is not synced."""
        with self._lock:
            self._db.execute(f"PRAGMA synchronous = {'FULL' if durably else 'NORMAL'}")
            values["now"] = datetime.now(UTC).isoformat()
            try:
                count = self._db.execute(statement, values).rowcount
            except sqlite3.OperationalError:
                # After a checkpoint the log is written from its start, which needs no new space.
                self._db.execute("PRAGMA wal_checkpoint")
                count = self._db.execute(statement, values).rowcount
            self._claim_space()
            return count > 0

    def _claim_space(self) -> None:
        """The file grows as soon as its content does, so that a full disk allows a checkpoint."""
        with suppress(sqlite3.OperationalError):
            if (pages := self._rows("PRAGMA page_count")[0][0]) > self._pages:
                self._db.execute("PRAGMA wal_checkpoint")
                self._pages = pages


def _as_job(row: sqlite3.Row) -> Job:
    parsed = {"spec": json.loads(row["spec"]), "warnings": json.loads(row["warnings"])}
    return _JOB.validate_python(dict(row) | parsed)


def _storable(message: str) -> str:
    """A file name that is not UTF-8 has lone surrogates, which SQLite refuses."""
    return message.encode(errors="backslashreplace").decode()
