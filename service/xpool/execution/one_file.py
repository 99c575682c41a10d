"""Pooling one file of many. It can run again, also after it has succeeded."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TypeVar

from xpool.boxes import MIB
from xpool.execution.run import reusing, run_job
from xpool.execution.watching import Watcher
from xpool.execution.workers import Workers, wait_for_worker
from xpool.planning.each_file import FileJob
from xpool.planning.plan import Plan
from xpool.results.ledger import Ledger, Receipt, result_stamp
from xpool.results.locks import LEASE_SECONDS, LockedError
from xpool.results.targets import has_result
from xpool.schema.capacity import Capacity
from xpool.storage import stamps

_T = TypeVar("_T")
# More would keep a thread from other jobs for long, and be much to do again after a crash.
_LARGE_BYTES, _LARGE_SECONDS = 256 * MIB, 2


class LargeFileError(Exception):
    """The file is too much work for one task."""


def is_large(plan: Plan, copies: int = 1) -> bool:
    decoded, seconds = plan.document().decoded_bytes, plan.tasks.seconds
    return copies * decoded > _LARGE_BYTES or copies * seconds > _LARGE_SECONDS


def pool_small(files: Sequence[FileJob], ledger: Ledger, memory: int, number: int) -> None:
    file, workers = files[number], _ThisThread(memory)
    plan = file.plan(workers.capacity())
    if is_large(plan):
        raise LargeFileError
    try:
        _pool(file, plan, ledger, workers, _FileWatcher(ledger.space.check_wanted, lambda _: None))
    except Exception:
        # Only the journal of a result that may have been published is worth keeping.
        with suppress(Exception):
            if not (ledger.space.exists() and has_result(file.target)):
                ledger.tidy(file.target)
        raise


def pool_large(
    file: FileJob, ledger: Ledger, workers: Workers, job: Watcher, report: Callable[[str], None]
) -> None:
    watcher = _FileWatcher(job.check, report, job.wrote_block)
    _pool(file, file.plan(wait_for_worker(workers, watcher)), ledger, workers, watcher)


def _pool(file: FileJob, plan: Plan, ledger: Ledger, workers: Workers, watcher: Watcher) -> None:
    stamp = stamps.total(plan.sources.stamps(watcher.check).values())
    inputs = stamps.digest(plan.sources.fingerprint, stamp.contents)
    earlier = ledger.receipt(file.target)
    if earlier and earlier.result == result_stamp(file.target):
        if earlier.inputs == inputs:
            ledger.tidy(file.target)
            return
        # The job's own result, of a source that has changed since.
        given = file.spec.inputs
        own = given.model_copy(update={"overwrite": given.overwrite or not given.append})
        file = replace(file, spec=file.spec.model_copy(update={"inputs": own}))
        plan = file.plan(plan.capacity)
    ledger.begin(file.target)
    _run_when_unlocked(file, plan, ledger.job_id, workers, watcher)
    receipt = Receipt(
        inputs=inputs,
        result=result_stamp(file.target),
        run=ledger.space.run,
        **plan.document().model_dump(include={*Receipt.model_fields}),
    )
    ledger.finish(file.target, receipt)
    ledger.tidy(file.target)


def _run_when_unlocked(
    file: FileJob, plan: Plan, job_id: str | None, workers: Workers, watcher: Watcher
) -> None:
    """An earlier try of this very task may still have the target."""
    deadline = time.monotonic() + LEASE_SECONDS + 1
    while True:
        try:
            plan_for = reusing(plan, file.plan)
            return run_job(file.spec, plan_for, file.target, job_id, workers, watcher)
        except LockedError:
            if time.monotonic() > deadline:
                raise
        time.sleep(0.5)
        watcher.check()


class _FileWatcher(Watcher):
    """The job can be stopped up to the moment when this file's result is published."""

    def __init__(
        self,
        check: Callable[[], None],
        report: Callable[[str], None],
        wrote_block: Callable[[Plan], None] = lambda _: None,
    ) -> None:
        super().__init__()
        self._check, self._report, self._wrote_block = check, report, wrote_block

    def check(self) -> None:
        self._check()

    def report(self, done: int, total: int, message: str) -> None:
        self._report(message)

    def wrote_block(self, plan: Plan) -> None:
        self._wrote_block(plan)

    def will_publish(self) -> None:
        self._check()
        self._check = lambda: None


@dataclass
class _ThisThread(Workers):
    memory: int

    def submit(
        self, name: str, task: Callable[[], None], job: str, priority: float = 0
    ) -> Future[None]:
        task()
        future: Future[None] = Future()
        future.set_result(None)
        return future

    def call(self, name: str, task: Callable[[], _T], seconds: float, priority: float = 0) -> _T:
        return task()

    def capacity(self) -> Capacity:
        return Capacity(1, self.memory)
