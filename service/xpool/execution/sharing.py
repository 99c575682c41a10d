"""Sharing the workers' time equally between users, and a user's part between their jobs.

This is weighted fair queueing. A virtual clock gives each task the time at which it would end if
all jobs advanced together at their shares, and the workers take the task with the earliest.
"""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import TypeVar

from xpool.execution.workers import Workers
from xpool.planning.plan import Plan
from xpool.planning.search import DECODED_PER_SECOND
from xpool.schema.capacity import Capacity

_T = TypeVar("_T")
_DISPATCH_SECONDS = 0.01
# Until a plan tells better. A task that pools a whole file is planned only by its worker.
_USUAL_SECONDS = 0.2


class SharedWorkers:
    """The workers of a service, and the virtual clock of the jobs that share them."""

    def __init__(self, workers: Workers) -> None:
        self.workers = workers
        self.lock = threading.Lock()
        self.jobs: Counter[str] = Counter()
        self.clock = 0.0

    @contextmanager
    def share(self, user: str) -> Iterator["Share"]:
        with self.lock:
            self.jobs[user] += 1
        try:
            yield Share(self, user)
        finally:
            with self.lock:
                self.jobs[user] -= 1


class Share(Workers):
    """The `Workers` of one job."""

    def __init__(self, shared: SharedWorkers, user: str) -> None:
        self._shared, self._user, self._workers = shared, user, shared.workers
        self._task_seconds, self._end = _USUAL_SECONDS, 0.0

    def expect(self, plan: Plan) -> None:
        """Jobs get equal time, so one with longer blocks gets fewer."""
        seconds = plan_seconds(plan) + plan.document().decoded_bytes / DECODED_PER_SECOND
        self._task_seconds = _DISPATCH_SECONDS + seconds / max(plan.tasks.blocks, 1)

    def submit(
        self, name: str, task: Callable[[], None], job: str, priority: float = 0
    ) -> Future[None]:
        start, end = self._turn()
        future = self._workers.submit(name, task, job, priority - end)
        future.add_done_callback(lambda _: None if future.cancelled() else self._advance(start))
        return future

    def call(self, name: str, task: Callable[[], _T], seconds: float, priority: float = 0) -> _T:
        start, end = self._turn()
        answer = self._workers.call(name, task, seconds, priority - end)
        self._advance(start)
        return answer

    def capacity(self) -> Capacity:
        return self._workers.capacity()

    def wake(self) -> None:
        self._workers.wake()

    def _turn(self) -> tuple[float, float]:
        """A job gains nothing by the time in which it had no task."""
        with self._shared.lock:
            start = max(self._end, self._shared.clock)
            self._end = start + self._task_seconds * self._shared.jobs[self._user]
            return start, self._end

    def _advance(self, start: float) -> None:
        with self._shared.lock:
            self._shared.clock = max(self._shared.clock, start)


def plan_seconds(plan: Plan) -> float:
    """Of arithmetic, on one thread, by the cost model."""
    return sum(sweep.tiling.seconds for stage in plan.tasks.sweeps for sweep in stage)
