"""Accepting jobs, and the threads that take them through the pipeline."""

import logging
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from typing import TypeVar

from xpool.errors import ConflictError, explain
from xpool.jobs.files import Files
from xpool.jobs.model import Job
from xpool.jobs.store import JobStore
from xpool.pipeline.execution import Report, StoppedError, fill
from xpool.pipeline.limits import Limits
from xpool.pipeline.plan import Plan, make_plan
from xpool.pipeline.staging import discard_staging, staged
from xpool.pipeline.workers import Workers
from xpool.spec import JobSpec
from xpool_kernels import PoolingError

_T = TypeVar("_T")
_log = logging.getLogger("xpool.jobs")
_REPORT_SECONDS = 0.1
_RETRY_SECONDS = 1


class Runner:
    def __init__(
        self,
        store: JobStore,
        files: Files,
        workers: Workers,
        limits: Limits,
        retention: timedelta | None,
    ) -> None:
        self._limits, self._retention = limits, retention
        self._store, self._files, self._workers = store, files, workers
        # Held to claim, cancel and publish, so that a cancelled job never publishes.
        self._changed = threading.Condition()
        self._stops: dict[str, threading.Event] = {}
        self._closing = False

    @contextmanager
    def running(self, max_jobs: int) -> Iterator[None]:
        """Jobs that are under way at the end start again the next time."""
        for job in self._store.requeue_running():
            discard_staging(self._files.result(job), job.id)
        threads = [threading.Thread(target=self._work, daemon=True) for _ in range(max_jobs)]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            with self._changed:
                self._closing = True
                for stop in self._stops.values():
                    stop.set()
                self._changed.notify_all()
            for thread in threads:
                thread.join()

    def plan(self, spec: JobSpec) -> Plan:
        return make_plan(spec, self._files, self._workers.capacity())

    def submit(self, spec: JobSpec, idempotency_key: str | None) -> Job:
        job = None if idempotency_key is None else self._store.with_key(idempotency_key)
        if job is None:
            plan = self.plan(spec)
            with self._changed:
                job = self._store.add(
                    spec, plan.output.name, plan.target, plan.warnings, idempotency_key
                )
                self._changed.notify()
        if job.spec.model_dump_json() != spec.model_dump_json():
            raise ConflictError(
                f"Job {job.id} has this Idempotency-Key and other inputs. Use a new key."
            )
        return job

    def cancel(self, job: Job) -> None:
        with self._changed:
            self._store.end(job.id, "dismissed", "Cancelled")
            if stop := self._stops.get(job.id):
                stop.set()

    def dismiss(self, job: Job) -> None:
        self.cancel(job)
        self._store.dismiss(job.id, "Dismissed")
        self._files.remove_kept_result(job)

    def _work(self) -> None:
        while claimed := self._persist(self._next):
            job, stop = claimed
            try:
                self._run(job, stop)
            except Exception as error:
                self._files.remove_kept_result(job)
                if not stop.is_set():
                    _log.error(
                        "Job %s failed: %s",
                        job.id,
                        error,
                        exc_info=not isinstance(error, PoolingError),
                    )
                    self._persist(partial(self._store.end, job.id, "failed", explain(error)))
            finally:
                with self._changed:
                    del self._stops[job.id]

    def _persist(self, step: Callable[[], _T]) -> _T | None:
        """Wait out a full disk, which would otherwise end the thread and strand its job."""
        while not self._closing:
            try:
                return step()
            except sqlite3.OperationalError as error:
                _log.error("Cannot write to the job database: %s. Trying again.", error)
                time.sleep(_RETRY_SECONDS)
        return None

    def _next(self) -> tuple[Job, threading.Event] | None:
        with self._changed:
            while not self._closing:
                if job := self._store.claim():
                    return job, self._stops.setdefault(job.id, threading.Event())
                self._changed.wait()
        return None

    def _run(self, job: Job, stop: threading.Event) -> None:
        # Planned again: files and workers may have changed while the job waited.
        plan = self.plan(job.spec)
        with staged(plan, self._files.result(job), job.id) as staging:
            fill(staging, self._workers, self._reporter(job, plan), stop)
            with self._changed:
                if stop.is_set():
                    raise StoppedError
                staging.publish(overwrite=job.spec.inputs.overwrite or job.target is None)
                self._store.end(job.id, "successful", "Done")

    def _reporter(self, job: Job, plan: Plan) -> Report:
        last, when = "", 0.0

        def report(done: int, message: str) -> None:
            nonlocal last, when
            if message != last and time.monotonic() - when >= _REPORT_SECONDS:
                last, when = message, time.monotonic()
                # 100 is kept for a result that can be read.
                self._store.report(job.id, min(100 * done // max(plan.blocks, 1), 99), message)

        return report
