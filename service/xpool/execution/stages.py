"""Running a plan's stages, a few tasks at a time."""

import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial
from typing import Protocol, TypeVar

from xpool.errors import DiskFullError
from xpool.execution.tasks import KILLS_ITS_WORKER, Tasks
from xpool.planning.plan import Plan
from xpool.planning.tasks import Stage
from xpool.results.staging import Staging
from xpool.schema.capacity import Capacity
from xpool_kernels import PoolingError

_T = TypeVar("_T")
NO_WORKER = "Waiting for a worker. Start one, or check the Dask scheduler for paused ones."
POLL_SECONDS = 0.1
# Enough to keep each thread busy; more would hold other jobs up, and grow with the job.
_TASKS_PER_THREAD = 3
_MOST_DEATHS = 5
# A job that waits for space keeps the disk full for every other one.
_RETRIES_ON_A_FULL_DISK = 3
_LONGEST_PAUSE = 60


class StoppedError(Exception):
    """The job was told to stop."""


class SchedulerLostError(Exception):
    """The connection to a task's scheduler was lost."""


class WorkerDiedError(Exception):
    """Dask gave a task up, because several workers died while they held it."""


class Workers(Protocol):
    """Whatever runs tasks: this process's threads, or a Dask cluster."""

    def submit(
        self, name: str, task: Callable[[], None], job: str, *, urgent: bool
    ) -> Future[None]: ...

    def call(self, name: str, task: Callable[[], _T], seconds: float) -> _T:
        """A short task's answer."""

    def capacity(self) -> Capacity:
        """It has no threads while no worker is there."""


class Watcher:
    """An observer of a job's progress, which can also stop it. It lasts through all its runs."""

    def __init__(self) -> None:
        self.stop = threading.Event()
        self._failures = 0

    def check(self) -> None:
        if self.stop.is_set():
            raise StoppedError

    def pause_after(self, error: Exception, retries: int | None) -> int | None:
        """Count a failed run, and give the seconds until the next; None to give up."""
        self._failures += 1
        if retries is not None and isinstance(error, DiskFullError):
            retries = min(retries, _RETRIES_ON_A_FULL_DISK)
        if retries is not None and self._failures > retries:
            return None
        return min(1 << (self._failures - 1), _LONGEST_PAUSE)

    def report(self, done: int, total: int, message: str) -> None:
        """``done`` counts the blocks that a crash would not lose."""

    def wrote_block(self, plan: Plan) -> None:
        """Only runs that fail without progress count towards giving up."""
        self._failures = 0

    def retries_task(self) -> None: ...

    def will_publish(self) -> None:
        """The last moment to stop the job, by raising."""


def wait_for_worker(workers: Workers, watcher: Watcher) -> Capacity:
    while not (capacity := workers.capacity()).threads:
        watcher.report(0, 0, NO_WORKER)
        watcher.stop.wait(POLL_SECONDS)
        watcher.check()
    return capacity


def fill(plan: Plan, staging: Staging, workers: Workers, watcher: Watcher) -> None:
    """Run the tasks that the journal does not have yet."""
    with staging.space.in_use() as space:
        dispatcher = _Dispatcher(plan, staging, workers, watcher)
        first = 0
        for stage in plan.tasks.stages(space):
            dispatcher.run(stage, range(first, first + stage.count))
            first += stage.count


class _Dispatcher:
    """One run's tasks: it submits them, retries lost ones, and journals the finished."""

    def __init__(self, plan: Plan, staging: Staging, workers: Workers, watcher: Watcher) -> None:
        assert staging.journal is not None
        self._plan, self._staging, self._journal = plan, staging, staging.journal
        self._workers, self._watcher = workers, watcher
        self._running: dict[Future[None], int] = {}
        self._again: list[int] = []
        self._deaths: Counter[int] = Counter()
        self._blocks = 0

    def run(self, stage: Stage, numbers: range) -> None:
        left = len(numbers) - self._journal.count_done(numbers)
        if not stage.message:
            self._blocks += len(numbers) - left
        if not left:
            return
        tasks = Tasks.send(stage, self._staging.space, self._plan.sources.source_stamps())
        remaining, finished = self._journal.remaining(numbers), 0
        try:
            while left:
                self._watcher.check()
                threads = self._workers.capacity().threads
                while len(self._running) < min(_TASKS_PER_THREAD * threads, left):
                    number = self._again.pop() if self._again else next(remaining)
                    self._submit(stage, tasks, number, number - numbers.start, threads)
                if finished:
                    self._staging.save()
                self._report(stage, threads)
                finished = self._collect(stage)
                left -= finished
            self._staging.save()
            self._report(stage, threads)
        finally:
            for future in self._running:
                future.cancel()

    def _submit(self, stage: Stage, tasks: Tasks, number: int, index: int, threads: int) -> None:
        task = partial(tasks.run_as_suspect if self._deaths[number] else tasks.run, index)
        # A small job goes ahead of the tasks that large ones have waiting.
        urgent = stage.count <= _TASKS_PER_THREAD * threads
        job = self._staging.job_id or self._journal.folder
        self._running[self._workers.submit(stage.name, task, job, urgent=urgent)] = number

    def _collect(self, stage: Stage) -> int:
        """Wait a little, and count the tasks that have finished."""
        if not self._running:
            self._watcher.stop.wait(POLL_SECONDS)
        ended, _ = wait(self._running, POLL_SECONDS, FIRST_COMPLETED)
        return sum(self._settle(stage, future, self._running.pop(future)) for future in ended)

    def _settle(self, stage: Stage, future: Future[None], number: int) -> bool:
        try:
            future.result()
        except (SchedulerLostError, WorkerDiedError) as error:
            if isinstance(error, WorkerDiedError):
                self._deaths[number] += 1
            if self._deaths[number] > _MOST_DEATHS:
                raise PoolingError(KILLS_ITS_WORKER) from error
            self._again.append(number)
            self._watcher.retries_task()
            return False
        self._journal.mark_done(number)
        if not stage.message:
            self._blocks += 1
            self._watcher.wrote_block(self._plan)
        return True

    def _report(self, stage: Stage, threads: int) -> None:
        done, total = self._blocks, self._plan.tasks.blocks
        message = stage.message or f"{done} of {total} blocks done"
        self._watcher.report(done, total, message if threads else NO_WORKER)
