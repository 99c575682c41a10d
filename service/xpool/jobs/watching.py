"""A running job's progress, on its way to the job database and the metrics."""

import sqlite3
import time
from contextlib import suppress
from functools import partial

from prometheus_client import CollectorRegistry, Counter, Histogram

from xpool.execution.watching import StoppedError, Watcher
from xpool.execution.workers import NO_WORKER
from xpool.jobs.model import Job
from xpool.jobs.pace import Pace
from xpool.jobs.store import JobStore
from xpool.planning.plan import Plan
from xpool.results.ledger import Receipt

_REPORT_SECONDS = 0.1


class Metrics:
    """What the runner counts. No label holds a job's id or a user's text."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        self.queue_wait = Histogram(
            "xpool_queue_wait_seconds",
            "From a job's submission to its start.",
            buckets=(0.01, 0.1, 1, 10, 60, 600, 3600, 6 * 3600, 24 * 3600),
            registry=self.registry,
        )
        counter = partial(Counter, registry=self.registry)
        self.blocks = counter("xpool_blocks", "Blocks finished.")
        self.decoded = counter("xpool_decoded_bytes", "Those blocks' share of their plans' inputs.")
        self.written = counter("xpool_result_bytes", "Those blocks' share of their plans' results.")
        retries = counter(
            "xpool_retries", "Tasks that the cluster lost, and jobs whose storage failed.", ["of"]
        )
        self.task_retries, self.job_retries = retries.labels("task"), retries.labels("job")


class JobWatcher(Watcher):
    """The `Watcher` of a service's job."""

    def __init__(self, job: Job, store: JobStore, metrics: Metrics) -> None:
        super().__init__()
        self.job, self._store, self._metrics = job, store, metrics
        self.is_publishing = job.publishing
        self.due: float = 0
        """When its next run may start."""
        self._message, self._reported = "", 0.0
        self._pace = Pace()

    def report(self, done: int, total: int, message: str) -> None:
        now, seconds_left = time.monotonic(), None
        if total and message != NO_WORKER:
            self._pace.note(done, now)
            seconds_left = self._pace.seconds_for(total - done)
        else:
            self._pace.pause()
        if message != self._message and now - self._reported >= _REPORT_SECONDS:
            # 100 is kept for a result that can be read.
            self._record(message, min(100 * done // total, 99) if total else None, seconds_left)

    def report_outage(self, message: str) -> None:
        self._pace.pause()
        self._record(message, None, None)

    def wrote_block(self, plan: Plan) -> None:
        super().wrote_block(plan)
        document = plan.document()
        self._metrics.blocks.inc()
        self._metrics.decoded.inc(document.decoded_bytes / document.blocks)
        self._metrics.written.inc(document.result_bytes / document.blocks)

    def wrote_file(self, receipt: Receipt) -> None:
        super().wrote_file(receipt)
        self._metrics.blocks.inc(receipt.blocks)
        self._metrics.decoded.inc(receipt.decoded_bytes)
        self._metrics.written.inc(receipt.result_bytes)

    def retries_task(self) -> None:
        self._pace.pause()
        self._metrics.task_retries.inc()

    def will_publish(self) -> None:
        if not self._store.begin_publishing(self.job):
            raise StoppedError
        self.is_publishing = True

    def _record(self, message: str, progress: int | None, seconds_left: int | None) -> None:
        self._message, self._reported = message, time.monotonic()
        with suppress(sqlite3.OperationalError):  # A full state disk need not stop the work.
            self._store.report(self.job.id, progress, message, seconds_left)
