"""Accepting, running and stopping the service's jobs."""

import logging
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import TypeVar

from xpool.errors import ConflictError, DiskFullError, UnavailableError, explain
from xpool.execution.sharing import SharedWorkers
from xpool.execution.watching import StoppedError
from xpool.execution.workers import Workers
from xpool.jobs.admission import Admission
from xpool.jobs.attempts import Attempt
from xpool.jobs.awaiting import follow_ended
from xpool.jobs.database import storing
from xpool.jobs.files import Files
from xpool.jobs.housekeeping import Housekeeper
from xpool.jobs.keys import job_for_key
from xpool.jobs.model import POLLED, Delivery, Job, cause_of
from xpool.jobs.store import JobStore
from xpool.jobs.targets import Targets
from xpool.jobs.turns import next_to_start
from xpool.jobs.view import UserView
from xpool.jobs.watching import JobWatcher, Metrics
from xpool.planning.plan import Plan
from xpool.planning.submission import dry_run
from xpool.schema.documents import ADMIN, PlanDocument
from xpool.schema.limits import Limits
from xpool.schema.request import JobSpec
from xpool.storage.paths import is_url
from xpool_kernels import PoolingError

_T = TypeVar("_T")
_log = logging.getLogger("xpool.jobs")
_RETRY_SECONDS = 1
_CLOSING_SECONDS = 3
_PUBLISHING_SECONDS = 3


class Runner:
    """The service's queue: it accepts jobs, and runs each on a thread of its own."""

    def __init__(
        self,
        store: JobStore,
        files: Files,
        workers: Workers,
        limits: Limits,
        retention: timedelta | None,
    ) -> None:
        self._store, self._files, self._workers, self.limits = store, files, workers, limits
        self._shared, self._targets = SharedWorkers(workers), Targets(store)
        self._housekeeper = Housekeeper(store, files, retention)
        self.metrics = Metrics()
        self._changed = threading.Condition()
        self._started: dict[str, JobWatcher] = {}
        # The plans made at submission, kept for jobs that start at once.
        self._fresh_plans: dict[str, Plan] = {}
        # The jobs that have a thread, and how many may have one without a special reason.
        self._running: dict[str, Job] = {}
        self._max_jobs = 0
        self._closing = False

    @contextmanager
    def running(self, max_jobs: int) -> Iterator[None]:
        """Jobs that are under way at the end carry on the next time."""
        for job in self._store.interrupted():
            self._started[job.id] = JobWatcher(job, self._store, self.metrics)
        self._max_jobs = max_jobs
        threading.Thread(target=self._start_jobs, daemon=True).start()
        try:
            with self._housekeeper.running():
                yield
        finally:
            with self._changed:
                self._closing = True
                for watcher in self._started.values():
                    watcher.stop.set()
                self._changed.notify_all()
                # A thread that hangs in a read is abandoned. Its job resumes, as after a crash.
                self._changed.wait_for(lambda: not self._running, _CLOSING_SECONDS)

    def dry_run(self, spec: JobSpec, user: str = ADMIN) -> PlanDocument:
        (plan := self._admission(user).plan(spec)).check_target()
        return dry_run(plan)

    def submit(
        self, spec: JobSpec, key: str | None, delivery: Delivery = POLLED, user: str = ADMIN
    ) -> Job:
        add = partial(self._add, spec, key, delivery, user)
        with storing("job"):
            return job_for_key(self._store, self._files, user, key, spec, add)

    def cancel(self, job: Job, user: str = ADMIN) -> None:
        """A job that is publishing its result is past cancelling, and ends by itself."""
        with self._changed, storing("cancellation"):
            if self._store.cancel(job.id):
                self._fresh_plans.pop(job.id, None)
                _log.info("Cancelled", extra=job.in_logs | {"user": user})
                if watcher := self._started.get(job.id):
                    watcher.stop.set()
                    watcher.due = 0  # Any pause between two runs ends at once.
                self._changed.notify_all()
                follow_ended(self._store)
            else:
                self._changed.wait_for(partial(self._has_ended, job), _PUBLISHING_SECONDS)

    def dismiss(self, job: Job, user: str = ADMIN) -> None:
        self.cancel(job, user)
        if not self._has_ended(job):
            raise ConflictError("The job is publishing its result. Dismiss it when it has ended.")
        if job.target is None and (reader := self._store.reader(f"job:{job.id}", is_active=True)):
            raise ConflictError(
                f"{reader.named_for(user)} needs this result. Wait for it, or cancel it."
            )
        with storing("dismissal"):
            try:
                self._store.dismiss(job.id, "Dismissed")
            except sqlite3.OperationalError:
                # The result may be what fills the disk.
                self._files.remove_kept_result(job)
                self._store.dismiss(job.id, "Dismissed")
        _log.info("Dismissed", extra=job.in_logs | {"user": user})
        self._housekeeper.tidy_unless_held(job)

    def _has_ended(self, job: Job) -> bool:
        return (self._store.get(job.id) or job).has_ended

    def _view(self, user: str) -> UserView:
        return UserView(user, self._store, self._files, self.limits)

    def _admission(self, user: str) -> Admission:
        capacity = self._workers.capacity()
        return Admission(self._view(user), self._store, self._targets, self.limits, capacity)

    def _add(self, spec: JobSpec, key: str | None, delivery: Delivery, user: str) -> Job:
        admission = self._admission(user)
        admission.check_queue(self._free_places())
        outline, plan = admission.outline(spec)
        with self._changed:
            admission.check_queue(self._free_places())
            admission.check_unclaimed(outline.target)
            # The same request, sent twice at once, takes no more space.
            if not self._store.with_key(key, user):
                admission.view.check_space(outline.kept_bytes)
            job = self._store.add(spec, outline, key, delivery, user)
            if plan and self._max_jobs and job.status == "accepted":
                self._fresh_plans[job.id] = plan
            self._changed.notify_all()
        _log.info("Accepted", extra=job.in_logs)
        return job

    def _free_places(self) -> int:
        return max(self._max_jobs - len(self._running), 0)

    def _start_jobs(self) -> None:
        while started := self._retrying(self._next):
            threading.Thread(target=self._work, args=started, daemon=True).start()

    def _work(self, watcher: JobWatcher, fresh: Plan | None) -> None:
        job = watcher.job
        try:
            with self._housekeeper.holding(job):
                pause = self._run(watcher, fresh)
                with self._changed:
                    if pause is None:
                        del self._started[job.id]
                    else:
                        watcher.due = 0 if watcher.stop.is_set() else time.monotonic() + pause
                    self._changed.notify_all()
                if pause is None:
                    self._housekeeper.tidy(job.id)
        finally:
            with self._changed:
                del self._running[job.id]
                self._changed.notify_all()

    def _next(self) -> tuple[JobWatcher, Plan | None] | None:
        """Among a user's jobs, one that has started goes before one that has not."""
        with self._changed:
            while not self._closing:
                follow_ended(self._store)
                now = time.monotonic()
                paused = [one for one in self._started.values() if one.job.id not in self._running]
                waiting = [one.job for one in paused if one.due <= now] + self._store.next_in_line()
                job = next_to_start(waiting, self._running.values(), self._max_jobs)
                if job is None:
                    self._fresh_plans.clear()
                    pauses = (one.due - now for one in paused if one.due > now)
                    self._changed.wait(min(pauses, default=None))
                elif watcher := self._started.get(job.id) or self._claim(job):
                    self._running[job.id] = job
                    return watcher, self._fresh_plans.pop(job.id, None)
        return None

    def _claim(self, waiting: Job) -> JobWatcher | None:
        if (job := self._store.claim(waiting)) is None:
            return None
        self.metrics.queue_wait.observe((datetime.now(UTC) - job.created).total_seconds())
        return self._started.setdefault(job.id, JobWatcher(job, self._store, self.metrics))

    def _run(self, watcher: JobWatcher, fresh: Plan | None) -> int | None:
        """The seconds after which the job is to run again, if it is."""
        job, extra = watcher.job, watcher.job.in_logs
        try:
            watcher.check()
            _log.info("Running", extra=extra)
            with self._shared.share(job.owner) as share:
                parts = self._store, self._files, self._view(job.owner), self._targets
                summary = Attempt(watcher, *parts, share, self.limits).run(fresh)
        except Exception as error:
            if watcher.stop.is_set() or isinstance(error, StoppedError):
                return None
            if (pause := self._pause_after(error, watcher)) is not None:
                message = f"{explain(error)} Trying again in {pause} s."
                _log.warning("%s", message, extra=extra)
                watcher.report_outage(message)
                self.metrics.job_retries.inc()
                return pause
            unexpected = not isinstance(error, PoolingError)
            _log.error("Failed. %s", explain(error), exc_info=unexpected, extra=extra)
            if isinstance(error, DiskFullError):  # The database may be on that disk.
                with suppress(PoolingError, OSError):
                    self._files.discard_unfinished(job)
            failure = explain(error), cause_of(error)
            self._retrying(partial(self._store.end, job.id, "failed", *failure))
        else:
            self._retrying(partial(self._store.end, job.id, "successful", summary))
            _log.info("Successful", extra=extra)
        return None

    def _pause_after(self, error: Exception, watcher: JobWatcher) -> int | None:
        if isinstance(error, sqlite3.OperationalError):
            return _RETRY_SECONDS
        is_copying = watcher.is_publishing and is_url(str(self._files.result(watcher.job)))
        copy_failed = is_copying and not isinstance(error, ConflictError)
        if not (isinstance(error, UnavailableError) or copy_failed):
            return None
        # To give up halfway through publishing would lose both the old result and the new.
        return watcher.pause_after(error, None if watcher.is_publishing else self.limits.retries)

    def _retrying(self, step: Callable[[], _T]) -> _T | None:
        """Wait out a full disk, which would otherwise end the thread and strand its job."""
        while True:
            try:
                return step()
            except sqlite3.Error as error:
                if self._closing:
                    return None
                _log.error("Cannot write to the job database: %s. Trying again.", error)
                time.sleep(_RETRY_SECONDS)
