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

from xpool.errors import BusyError, ConflictError, DiskFullError, UnavailableError, explain
from xpool.execution.watching import StoppedError
from xpool.execution.workers import Workers
from xpool.jobs.attempts import Attempt
from xpool.jobs.awaiting import follow_ended, outline_if_waiting
from xpool.jobs.database import storing
from xpool.jobs.files import Files
from xpool.jobs.housekeeping import Housekeeper
from xpool.jobs.keys import job_for_key
from xpool.jobs.model import POLLED, Delivery, Job, Outline, cause_of
from xpool.jobs.store import JobStore
from xpool.jobs.watching import JobWatcher, Metrics
from xpool.planning.each_file import FilesPlan
from xpool.planning.plan import Plan
from xpool.planning.submission import dry_run, plan_submitted
from xpool.schema.documents import PlanDocument
from xpool.schema.limits import Limits
from xpool.schema.request import JobSpec
from xpool.storage.paths import StoragePath, is_url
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
        self._store, self._files, self._workers, self._limits = store, files, workers, limits
        self._housekeeper = Housekeeper(store, files, retention)
        self.metrics = Metrics()
        self._changed = threading.Condition()
        self._started: dict[str, JobWatcher] = {}
        # The plans made at submission, kept for jobs that start at once.
        self._fresh_plans: dict[str, Plan] = {}
        self._idle = 0
        self._closing = False

    @contextmanager
    def running(self, max_jobs: int) -> Iterator[None]:
        """Jobs that are under way at the end carry on the next time."""
        for job in self._store.interrupted():
            self._started[job.id] = JobWatcher(job, self._store, self.metrics)
        threads = [threading.Thread(target=self._work, daemon=True) for _ in range(max_jobs)]
        for thread in threads:
            thread.start()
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
            deadline = time.monotonic() + _CLOSING_SECONDS
            for thread in threads:
                thread.join(max(deadline - time.monotonic(), 0))

    def dry_run(self, spec: JobSpec) -> PlanDocument:
        return dry_run(self._plan(spec))

    def submit(self, spec: JobSpec, key: str | None, delivery: Delivery = POLLED) -> Job:
        add = partial(self._add, spec, key, delivery)
        with storing("job"):
            return job_for_key(self._store, self._files, key, spec, add)

    def cancel(self, job: Job) -> None:
        """A job that is publishing its result is past cancelling, and ends by itself."""
        with self._changed, storing("cancellation"):
            if self._store.cancel(job.id):
                self._fresh_plans.pop(job.id, None)
                _log.info("Cancelled", extra={"job": job.id})
                if watcher := self._started.get(job.id):
                    watcher.stop.set()
                    if watcher.due is not None:  # Its pause between two runs ends at once.
                        watcher.due = 0
                self._changed.notify_all()
                follow_ended(self._store)
            else:
                self._changed.wait_for(partial(self._has_ended, job), _PUBLISHING_SECONDS)

    def dismiss(self, job: Job) -> None:
        self.cancel(job)
        if not self._has_ended(job):
            raise ConflictError("The job is publishing its result. Dismiss it when it has ended.")
        if job.target is None and (reader := self._store.active_reader(f"job:{job.id}")):
            raise ConflictError(f"Job {reader.id} needs this result. Wait for it, or cancel it.")
        with storing("dismissal"):
            try:
                self._store.dismiss(job.id, "Dismissed")
            except sqlite3.OperationalError:
                # The result may be what fills the disk.
                self._files.remove_kept_result(job)
                self._store.dismiss(job.id, "Dismissed")
        self._housekeeper.tidy_unless_held(job)

    def _has_ended(self, job: Job) -> bool:
        return (self._store.get(job.id) or job).has_ended

    def _plan(self, spec: JobSpec) -> Plan | FilesPlan:
        plan = plan_submitted(spec, self._files, self._workers.capacity(), limits=self._limits)
        self._check_unclaimed(plan.target)
        return plan

    def _add(self, spec: JobSpec, key: str | None, delivery: Delivery) -> Job:
        self._check_room()
        self._limits.check_inputs(spec.inputs)
        plan = None
        if (outline := outline_if_waiting(self._store, self._files, spec)) is None:
            (plan := self._plan(spec)).check_target()
            first = plan.first() if isinstance(plan, FilesPlan) else plan
            outline = Outline(first.tasks.format.name, plan.target, plan.warnings)
        with self._changed:
            self._check_room()
            self._check_unclaimed(outline.target)
            job = self._store.add(spec, outline, key, delivery)
            is_waiting = job.id not in self._started and not job.has_ended
            if isinstance(plan, Plan) and is_waiting and self._idle > len(self._fresh_plans):
                self._fresh_plans[job.id] = plan
            self._changed.notify_all()
        _log.info("Accepted", extra={"job": job.id})
        return job

    def _check_room(self) -> None:
        if self._store.count_waiting() >= self._limits.queue + self._idle:
            raise BusyError(
                f"The queue is full, with {self._limits.queue} jobs. Send this one again later, "
                "or raise --max-queue."
            )

    def _check_unclaimed(self, target: StoragePath | None) -> None:
        if target is not None and (other := self._store.active_writer(str(target))):
            raise ConflictError(
                f"Job {other.id} is to write {other.target}. Wait for it, or choose another target."
            )

    def _work(self) -> None:
        while watcher := self._retrying(self._next):
            with self._housekeeper.holding(watcher.job):
                pause = self._run(watcher)
                with self._changed:
                    if pause is None:
                        del self._started[watcher.job.id]
                    else:
                        watcher.due = 0 if watcher.stop.is_set() else time.monotonic() + pause
                    self._changed.notify_all()
                if pause is None:
                    self._housekeeper.tidy(watcher.job.id)

    def _next(self) -> JobWatcher | None:
        """A job that has started goes before one that has not."""
        with self._changed:
            while not self._closing:
                follow_ended(self._store)
                paused = {one: one.due for one in self._started.values() if one.due is not None}
                ready = [one for one, due in paused.items() if due <= time.monotonic()]
                watcher = ready[0] if ready else self._claim()
                if watcher:
                    watcher.due = None
                    return watcher
                self._idle += 1
                self._changed.wait(min(paused.values()) - time.monotonic() if paused else None)
                self._idle -= 1
        return None

    def _claim(self) -> JobWatcher | None:
        if (job := self._store.claim()) is None:
            return None
        self.metrics.queue_wait.observe((datetime.now(UTC) - job.created).total_seconds())
        return self._started.setdefault(job.id, JobWatcher(job, self._store, self.metrics))

    def _run(self, watcher: JobWatcher) -> int | None:
        """The seconds after which the job is to run again, if it is."""
        job, extra = watcher.job, {"job": watcher.job.id}
        try:
            watcher.check()
            _log.info("Running", extra=extra)
            attempt = Attempt(watcher, self._store, self._files, self._workers, self._limits)
            summary = attempt.run(self._fresh_plans.pop(job.id, None))
        except Exception as error:
            if watcher.stop.is_set() or isinstance(error, StoppedError):
                return None
            if (pause := self._pause_after(error, watcher)) is not None:
                message = f"{explain(error)} Trying again in {pause} s."
                _log.warning("%s", message, extra=extra)
                watcher.say(message)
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
        return watcher.pause_after(error, None if watcher.is_publishing else self._limits.retries)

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
