"""The job database. All the SQL is here."""

import json
import sqlite3
import threading
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from uuid import uuid4

from pydantic import TypeAdapter

from xpool.documents import Status
from xpool.jobs.model import Job
from xpool.spec import FormatName, JobSpec
from xpool_kernels import PoolingError

# A store at version n has run the first n. Add to the list; never change a released entry.
_MIGRATIONS = [
    """
    CREATE TABLE jobs (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        id TEXT NOT NULL UNIQUE,
        idempotency_key TEXT UNIQUE,
        spec TEXT NOT NULL,
        format TEXT NOT NULL,
        target TEXT,
        status TEXT NOT NULL,
        progress INTEGER NOT NULL,
        message TEXT NOT NULL,
        warnings TEXT NOT NULL,
        created TEXT NOT NULL,
        started TEXT,
        finished TEXT,
        updated TEXT NOT NULL
    );
    CREATE INDEX jobs_by_status ON jobs (status, number);
    """
]
_JOB = TypeAdapter(Job)
_QUEUED = "Waiting for its turn"


class JobStore:
    """Each change of status is one statement that names the status it starts from."""

    def __init__(self, path: Path) -> None:
        self._lock = threading.Lock()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._db = sqlite3.connect(
                path, timeout=0, isolation_level=None, check_same_thread=False
            )
            self._db.row_factory = sqlite3.Row
            # The lock is held until close, and keeps a second service from running these jobs.
            self._db.executescript("PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL;")
            self._migrate(path)
        except (sqlite3.Error, OSError) as error:
            cause = "another service is using it" if "locked" in str(error) else error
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
        target: Path | None,
        warnings: Sequence[str],
        idempotency_key: str | None,
    ) -> Job:
        """The new job, or the one that already has this key."""
        (job,) = self._jobs(
            """INSERT INTO jobs (id, idempotency_key, spec, format, target, status, progress,
                                 message, warnings, created, updated)
               VALUES (:id, :key, :spec, :format, :target, 'accepted', 0,
                       :message, :warnings, :now, :now)
               ON CONFLICT (idempotency_key) DO UPDATE SET id = id RETURNING *""",
            id=uuid4().hex,
            key=idempotency_key,
            spec=spec.model_dump_json(exclude_unset=True),
            format=format,
            target=target and str(target),
            message=_QUEUED,
            warnings=json.dumps(warnings),
        )
        return job

    def get(self, job_id: str) -> Job | None:
        return self._job("SELECT * FROM jobs WHERE id = :id", id=job_id)

    def with_key(self, idempotency_key: str) -> Job | None:
        return self._job("SELECT * FROM jobs WHERE idempotency_key = :key", key=idempotency_key)

    def page(self, statuses: Sequence[Status], before: str | None, limit: int) -> list[Job]:
        """Newest first, from just after the job ``before``."""
        return self._jobs(
            """SELECT * FROM jobs
               WHERE (:statuses = '[]' OR status IN (SELECT value FROM json_each(:statuses)))
                 AND (:before IS NULL OR number < (SELECT number FROM jobs WHERE id = :before))
               ORDER BY number DESC LIMIT :limit""",
            statuses=json.dumps(statuses),
            before=before,
            limit=limit,
        )

    def claim(self) -> Job | None:
        """Start the job that has waited longest."""
        return self._job(
            """UPDATE jobs
               SET status = 'running', message = 'Planning', started = :now, updated = :now
               WHERE number = (SELECT min(number) FROM jobs WHERE status = 'accepted')
               RETURNING *"""
        )

    def report(self, job_id: str, progress: int, message: str) -> None:
        self._job(
            """UPDATE jobs SET progress = :progress, message = :message, updated = :now
               WHERE id = :id AND status = 'running'""",
            id=job_id,
            progress=progress,
            message=message,
        )

    def end(self, job_id: str, status: Status, message: str) -> None:
        """Does nothing to a job that has ended."""
        self._job(
            """UPDATE jobs
               SET status = :status, message = :message, finished = :now, updated = :now,
                   progress = CASE :status WHEN 'successful' THEN 100 ELSE progress END
               WHERE id = :id AND status IN ('accepted', 'running')""",
            id=job_id,
            status=status,
            # A file name that is not UTF-8 has lone surrogates, which SQLite refuses.
            message=message.encode(errors="backslashreplace").decode(),
        )

    def dismiss(self, job_id: str, message: str) -> None:
        self._job(
            """UPDATE jobs SET status = 'dismissed', message = :message, updated = :now,
                               finished = coalesce(finished, :now)
               WHERE id = :id AND status != 'dismissed'""",
            id=job_id,
            message=message,
        )

    def requeue_running(self) -> list[Job]:
        return self._jobs(
            """UPDATE jobs SET status = 'accepted', progress = 0, message = :message, updated = :now
               WHERE status = 'running' RETURNING *""",
            message=_QUEUED,
        )

    def _migrate(self, path: Path) -> None:
        (version,) = self._db.execute("PRAGMA user_version").fetchone()
        if version > len(_MIGRATIONS):
            raise PoolingError(
                f"A newer xpool wrote {path}. Upgrade, or choose another state folder."
            )
        for number, script in enumerate(_MIGRATIONS[version:], start=version + 1):
            self._db.executescript(f"BEGIN; {script} PRAGMA user_version = {number}; COMMIT;")

    def _job(self, statement: str, **values: Any) -> Job | None:
        return next(iter(self._jobs(statement, **values)), None)

    def _jobs(self, statement: str, **values: Any) -> list[Job]:
        with self._lock:
            now = datetime.now(UTC).isoformat()
            rows = self._db.execute(statement, {"now": now, **values}).fetchall()
        return [
            _JOB.validate_python(
                {**row, **{key: json.loads(row[key]) for key in ("spec", "warnings")}}
            )
            for row in rows
        ]
