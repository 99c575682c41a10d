"""Where tasks run: on a Dask cluster, or on this process's threads."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any, Protocol
from uuid import uuid4

from dask.system import CPU_COUNT
from distributed import Client, LocalCluster
from distributed.system import MEMORY_LIMIT

from xpool.pipeline.tiling import Capacity
from xpool_kernels import PoolingError

_CONNECT_SECONDS = 10


class Workers(Protocol):
    def submit(self, name: str, task: Callable[[], None]) -> Any:
        """A future with ``add_done_callback``, ``result`` and ``cancel``."""

    def capacity(self) -> Capacity:
        """It has no threads while no worker is there."""


class Threads:
    """The kernels and the codecs release the GIL, and threads start at once."""

    def __init__(self, pool: ThreadPoolExecutor, count: int) -> None:
        self._pool, self._count = pool, count

    def submit(self, name: str, task: Callable[[], None]) -> Any:
        return self._pool.submit(task)

    def capacity(self) -> Capacity:
        return Capacity(self._count, MEMORY_LIMIT // self._count)


class Cluster:
    def __init__(self, client: Client) -> None:
        self._client = client

    @property
    def dashboard_url(self) -> str:
        return str(self._client.dashboard_link)

    def submit(self, name: str, task: Callable[[], None]) -> Any:
        # Dask would answer a key that it has seen with the old result.
        return self._client.submit(task, key=f"{name}-{uuid4().hex}", pure=False)

    def workers(self) -> list[dict[str, Any]]:
        if self._client.status != "running":
            return []
        try:
            return list(self._client.scheduler_info(n_workers=-1).get("workers", {}).values())
        except OSError:
            return []

    def capacity(self) -> Capacity:
        workers = self.workers()
        shares = [(one["memory_limit"] or MEMORY_LIMIT) // one["nthreads"] for one in workers]
        return Capacity(sum(one["nthreads"] for one in workers), min(shares, default=MEMORY_LIMIT))


@contextmanager
def local_threads(count: int | None) -> Iterator[Threads]:
    count = count or CPU_COUNT
    with ThreadPoolExecutor(count) as pool:
        yield Threads(pool, count)


@contextmanager
def dask_cluster(
    scheduler: str | None, workers: int | None = None, memory_limit: str = "auto"
) -> Iterator[Cluster]:
    """Join a scheduler, or start a cluster of worker processes on loopback."""
    with ExitStack() as stack:
        address: Any = scheduler or stack.enter_context(
            LocalCluster(
                n_workers=workers or CPU_COUNT,
                threads_per_worker=1,
                processes=True,
                memory_limit=memory_limit,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                worker_dashboard_address="127.0.0.1:0",
                silence_logs=logging.ERROR,
            )
        )
        try:
            client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise PoolingError(
                f"Cannot reach the Dask scheduler at {scheduler} ({error}). "
                "Check that it runs, and that its address is like tcp://127.0.0.1:8786."
            ) from error
        yield Cluster(stack.enter_context(client))
