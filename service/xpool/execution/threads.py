"""Tasks on this process's threads: the kernels and codecs release the GIL, and start at once."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import TypeVar

from xpool.execution import machine
from xpool.schema.capacity import Capacity

_T = TypeVar("_T")
_STOPPING_SECONDS = 1


class Threads:
    """The `Workers` of a pool of threads."""

    def __init__(self, pool: ThreadPoolExecutor, count: int) -> None:
        self._pool, self._count = pool, count
        self._memory = machine.memory()
        self.unfinished: set[Future[None]] = set()

    def submit(
        self, name: str, task: Callable[[], None], job: str, *, urgent: bool
    ) -> Future[None]:
        future = self._pool.submit(task)
        self.unfinished.add(future)
        future.add_done_callback(self.unfinished.discard)
        return future

    def call(self, name: str, task: Callable[[], _T], seconds: float) -> _T:
        return self._pool.submit(task).result()

    def capacity(self) -> Capacity:
        return Capacity.of_process(self._count, self._memory)


@contextmanager
def local_threads(count: int | None) -> Iterator[Threads]:
    count = count or machine.cores()
    pool = ThreadPoolExecutor(count, "xpool-task")
    threads = Threads(pool, count)
    try:
        yield threads
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        # A task that is compiling, or waits for an object store, cannot stop at once.
        wait(threads.unfinished.copy(), _STOPPING_SECONDS)
