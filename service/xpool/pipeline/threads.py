"""Tasks on this process's threads: the kernels and codecs release the GIL, and start at once."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

from dask.system import CPU_COUNT
from distributed.system import MEMORY_LIMIT

from xpool.pipeline.search import Capacity


class Threads:
    def __init__(self, pool: ThreadPoolExecutor, count: int) -> None:
        self._pool, self._count = pool, count

    def submit(
        self, name: str, task: Callable[[], None], job: str, *, urgent: bool
    ) -> Future[None]:
        return self._pool.submit(task)

    def capacity(self) -> Capacity:
        return Capacity.of_process(self._count, MEMORY_LIMIT)


@contextmanager
def local_threads(count: int | None) -> Iterator[Threads]:
    count = count or CPU_COUNT
    with ThreadPoolExecutor(count) as pool:
        yield Threads(pool, count)
