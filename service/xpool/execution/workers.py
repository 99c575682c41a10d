"""Whatever runs tasks: this process's threads, processes of its own, or a Dask cluster."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Protocol, TypeVar

from xpool.execution.watching import Watcher
from xpool.schema.capacity import Capacity

_T = TypeVar("_T")
NO_WORKER = (
    "Waiting for a worker. A cluster that scales by itself has been asked for one. "
    "Otherwise start one, or check the Dask scheduler for paused ones."
)
POLL_SECONDS = 0.1


class SchedulerLostError(Exception):
    """The connection to a task's scheduler was lost."""


class WorkerDiedError(Exception):
    """A task was given up, because workers died while they held it."""


class Workers(Protocol):
    backlog_seconds: float = 0
    """How much work to keep waiting, beyond what keeps the threads busy."""

    def submit(
        self, name: str, task: Callable[[], None], job: str, priority: float = 0
    ) -> Future[None]:
        """A cluster runs the waiting task with the highest priority first."""

    def call(self, name: str, task: Callable[[], _T], seconds: float, priority: float = 0) -> _T:
        """A short task's answer."""

    def capacity(self) -> Capacity:
        """It has no threads while no worker is there."""

    def wake(self) -> None:
        """Asks for a first worker."""
        return


def wait_for_worker(workers: Workers, watcher: Watcher) -> Capacity:
    while not (capacity := workers.capacity()).threads:
        workers.wake()
        watcher.report(0, 0, NO_WORKER)
        watcher.stop.wait(POLL_SECONDS)
        watcher.check()
    return capacity
