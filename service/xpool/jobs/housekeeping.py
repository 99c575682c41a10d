"""Removing what ended jobs leave, and what has expired."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta

from xpool.errors import ConflictError, explain
from xpool.jobs.files import Files
from xpool.jobs.model import EXPIRED, Job
from xpool.jobs.store import JobStore

_log = logging.getLogger("xpool.jobs")
_ROUND_SECONDS = 30
_MOMENT_SECONDS = 2


class Housekeeper:
    """A thread that removes old files. The database lists them, so a crash only delays it."""

    def __init__(self, store: JobStore, files: Files, retention: timedelta | None) -> None:
        self._store, self._files, self._retention = store, files, retention
        self._freed = threading.Condition()
        self._busy: set[str] = set()

    @contextmanager
    def running(self) -> Iterator[None]:
        closing = threading.Event()
        threading.Thread(target=self._work, args=[closing], daemon=True).start()
        try:
            yield
        finally:
            closing.set()

    @contextmanager
    def holding(self, job: Job) -> Iterator[None]:
        """Locks the job's target, once the previous job on it has stopped and been tidied."""
        name = _held_as(job)
        with self._freed:
            self._freed.wait_for(lambda: name not in self._busy)
            self._busy.add(name)
        try:
            yield
        finally:
            with self._freed:
                self._busy.remove(name)
                self._freed.notify_all()

    def tidy(self, job_id: str) -> None:
        """Removes an ended job's files, within `holding`. A failure waits for the next round."""
        try:
            if (job := self._store.get(job_id)) and job.has_ended:
                self._files.discard_unfinished(job)
                if job.status != "successful":
                    self._files.remove_kept_result(job)
                self._store.mark_tidy(job)
        except Exception as error:
            _log.warning("Cannot remove its files yet. %s", explain(error), extra={"job": job_id})

    def tidy_unless_held(self, job: Job) -> None:
        """It waits a moment, since the runner still holds a job that has only just ended."""
        with self._freed:
            is_free = self._freed.wait_for(lambda: _held_as(job) not in self._busy, _MOMENT_SECONDS)
        if is_free:
            with self.holding(job):
                self.tidy(job.id)

    def _work(self, closing: threading.Event) -> None:
        seconds = self._retention.total_seconds() / 4 if self._retention else _ROUND_SECONDS
        chores = (
            self._files.remove_debris,
            self._files.uncount_lost_uploads,
            self._name_older_uploads,
            self._expire_results,
            self._expire_uploads,
            self._tidy_ended,
        )
        while not closing.is_set():
            for chore in chores:
                try:
                    chore()
                except Exception as error:
                    if not closing.is_set():
                        _log.warning("Cannot remove old files yet. %s", explain(error))
            closing.wait(min(seconds, _ROUND_SECONDS))

    def _tidy_ended(self) -> None:
        for job in self._store.untidy():
            self.tidy_unless_held(job)

    def _name_older_uploads(self) -> None:
        for source in self._store.unnamed_uploads():
            self._store.name_upload(source, self._files.source(source).name)

    def _expire_results(self) -> None:
        if self._retention is None:
            return
        limit = datetime.now(UTC) - self._retention
        for job in self._store.with_result_kept_since(limit):
            if not self._store.reader(f"job:{job.id}", is_active=True):
                self._store.dismiss(job.id, EXPIRED)

    def _expire_uploads(self) -> None:
        for identifier in self._files.expired_uploads(self._retention):
            with suppress(ConflictError):
                self._files.remove_upload(identifier)


def _held_as(job: Job) -> str:
    return job.target or job.id
