"""Sharing the workers' time equally between users, and a user's part between their jobs.

This is weighted fair queueing. A virtual clock gives each task the time at which it would end if
all jobs advanced together at their shares, and the workers take the task with the earliest.
"""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from xpool.execution.workers import Workers
from xpool.planning.plan import Plan
from xpool.planning.search import DECODED_PER_SECOND
from xpool.schema.capacity import Capacity

_T = TypeVar("_T")
_DISPATCH_SECONDS = 0.01
# Until a plan tells better. A task that pools a whole file is planned only by its worker.
_USUAL_SECONDS = 0.2


@dataclass(frozen=True, eq=False)
class _Turn:
    """A task's place on the virtual clock."""

    start: float
    end: float


class SharedWorkers:
    """The workers of a service, and the virtual clock of the jobs that share them."""

    def __init__(self, workers: Workers) -> None:
        self.workers, self._lock, self._clock = workers, threading.Lock(), 0.0
        self._jobs: Counter[str] = Counter()
        self._pending: set[_Turn] = set()

    @contextmanager
    def share(self, user: str) -> Iterator["Share"]:
        with self._lock:
            self._jobs[user] += 1
        try:
            yield Share(self, user)
        finally:
            with self._lock:
                self._jobs -= Counter([user])

    def take_turn(self, user: str, after: float, seconds: float) -> _Turn:
        """A job gains nothing by the time in which it had no task."""
        with self._lock:
            start = max(after, self._clock)
            self._pending.add(turn := _Turn(start, start + seconds * self._jobs[user]))
            return turn

    def end_turn(self, turn: _Turn, *, has_run: bool) -> None:
        """The clock shows how far the jobs are on average, but is never behind them all."""
        with self._lock:
            self._pending.remove(turn)
            self._clock += has_run * (turn.end - turn.start) / max(self._jobs.total(), 1)
            self._clock = max(self._clock, min((one.start for one in self._pending), default=0))


class Share(Workers):
    """The `Workers` of one job."""

    def __init__(self, shared: SharedWorkers, user: str) -> None:
        self._shared, self._user, self._workers = shared, user, shared.workers
        self._task_seconds, self._end = _USUAL_SECONDS, 0.0

    def expect(self, plan: Plan) -> None:
        """Jobs get equal time, so one with longer blocks gets fewer."""
        seconds = plan.tasks.seconds + plan.document().decoded_bytes / DECODED_PER_SECOND
        self._task_seconds = _DISPATCH_SECONDS + seconds / max(plan.tasks.blocks, 1)

    def submit(
        self, name: str, task: Callable[[], None], job: str, priority: float = 0
    ) -> Future[None]:
        turn = self._next_turn()
        try:
            future = self._workers.submit(name, task, job, priority - turn.end)
        except Exception:
            self._shared.end_turn(turn, has_run=False)
            raise
        future.add_done_callback(
            lambda _: self._shared.end_turn(turn, has_run=not future.cancelled())
        )
        return future

    def call(self, name: str, task: Callable[[], _T], seconds: float, priority: float = 0) -> _T:
        turn = self._next_turn()
        try:
            return self._workers.call(name, task, seconds, priority - turn.end)
        finally:
            self._shared.end_turn(turn, has_run=True)

    def capacity(self) -> Capacity:
        return self._workers.capacity()

    def wake(self) -> None:
        self._workers.wake()

    def _next_turn(self) -> _Turn:
        turn = self._shared.take_turn(self._user, self._end, self._task_seconds)
        self._end = turn.end
        return turn
