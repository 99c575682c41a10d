"""Tasks on this process's threads: the kernels and codecs release the GIL, and start at once."""

import operator
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeAlias, TypeVar

from xpool.execution import machine
from xpool.execution.workers import Workers
from xpool.schema.capacity import Capacity

_T = TypeVar("_T")
_Run: TypeAlias = Callable[[Callable[[], Any]], Any]
_STOPPING_SECONDS = 1


class Threads(Workers):
    """A pool of threads, each of which hands its task to ``run``."""

    def __init__(self, pool: ThreadPoolExecutor, capacity: Capacity, run: _Run) -> None:
        self._pool, self._capacity, self._run = pool, capacity, run
        self.unfinished: set[Future[None]] = set()

    def submit(
        self, name: str, task: Callable[[], None], job: str, priority: float = 0
    ) -> Future[None]:
        future = self._pool.submit(self._run, task)
        self.unfinished.add(future)
        future.add_done_callback(self.unfinished.discard)
        return future

    def call(self, name: str, task: Callable[[], _T], seconds: float, priority: float = 0) -> _T:
        answer: _T = self._pool.submit(self._run, task).result()
        return answer

    def capacity(self) -> Capacity:
        return self._capacity


def local_threads(count: int | None, memory: int | None = None) -> AbstractContextManager[Threads]:
    capacity = Capacity.of_process(count or machine.cores(), memory or machine.memory())
    return threads_of(capacity, operator.call)


@contextmanager
def threads_of(capacity: Capacity, run: _Run) -> Iterator[Threads]:
    pool = ThreadPoolExecutor(capacity.threads, "xpool-task")
    threads = Threads(pool, capacity, run)
    try:
        yield threads
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        # A task that is compiling, or waits for an object store, cannot stop at once.
        wait(threads.unfinished.copy(), _STOPPING_SECONDS)
