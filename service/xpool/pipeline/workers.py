"""Where tasks run: on a Dask cluster, or on this process's threads."""

import logging
import signal
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from multiprocessing import resource_tracker
from typing import Any, Protocol, TypeVar
from uuid import uuid4

import dask
from dask.system import CPU_COUNT
from distributed import Client, KilledWorker, LocalCluster, Worker, WorkerPlugin
from distributed.comm.addressing import get_address_host_port
from distributed.system import MEMORY_LIMIT

from xpool.errors import UnavailableError
from xpool.pipeline.tiling import Capacity
from xpool_kernels import PoolingError

_T = TypeVar("_T")
_CONNECT_SECONDS = 10


class Workers(Protocol):
    def submit(self, name: str, task: Callable[[], None]) -> Any:
        """A future with ``add_done_callback`` and ``cancel``."""

    def raise_failure(self, future: Any) -> None:
        """Raise the error of a task that is done, if it had one."""

    def capacity(self) -> Capacity:
        """It has no threads while no worker is there."""


class Threads:
    """The kernels and the codecs release the GIL, and threads start at once."""

    def __init__(self, pool: ThreadPoolExecutor, count: int) -> None:
        self._pool, self._count = pool, count

    def submit(self, name: str, task: Callable[[], None]) -> Any:
        return self._pool.submit(task)

    def raise_failure(self, future: Any) -> None:
        future.result()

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

    def call(self, name: str, task: Callable[[], _T], seconds: float) -> _T:
        """A short task's answer. It goes ahead of the jobs' tasks."""
        future = self._client.submit(task, key=f"{name}-{uuid4().hex}", pure=False, priority=10)
        try:
            answer: _T = future.result(seconds)
        except (TimeoutError, KilledWorker) as error:
            raise UnavailableError("No worker answered in time. Try again.") from error
        finally:
            future.release()
        return answer

    def raise_failure(self, future: Any) -> None:
        # The work is on disk. Fetching a task's None would block if its worker has since died.
        if future.status in ("finished", "lost"):
            return
        try:
            future.result()
        except KilledWorker as error:
            raise PoolingError(
                "One block keeps killing its worker, most likely for lack of memory. "
                "Use smaller chunks, or give the workers more memory."
            ) from error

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
        address = scheduler or stack.enter_context(_local_cluster(workers, memory_limit))
        try:
            if scheduler:
                # A client with a malformed address cannot be closed, and hangs the exit.
                get_address_host_port(scheduler)
            client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise PoolingError(
                f"Cannot reach the Dask scheduler at {scheduler} ({error}). "
                "Check that it runs, and that its address is like tcp://127.0.0.1:8786."
            ) from error
        stack.enter_context(client)
        if not scheduler:
            client.register_plugin(_QuietTasks())
        yield Cluster(client)


@contextmanager
def _local_cluster(workers: int | None, memory_limit: str) -> Iterator[LocalCluster]:
    with ExitStack() as stack:
        # By default, a worker that takes over 15 seconds to restart is given up for good.
        stack.enter_context(dask.config.set({"distributed.deploy.lost-worker-timeout": "1 day"}))
        with _interrupts_held():
            cluster = LocalCluster(
                n_workers=workers or CPU_COUNT,
                threads_per_worker=1,
                processes=True,
                memory_limit=memory_limit,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                worker_dashboard_address="127.0.0.1:0",
                silence_logs=logging.ERROR,
            )
            stack.enter_context(cluster)
        yield cluster


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """Threads started meanwhile, and the processes that they ever start, never see Ctrl-C.

    A terminal sends it to every process, but workers must last until their jobs have stopped.
    """
    if sys.platform == "win32":
        yield
        return
    # Its first start would lift the mask.
    resource_tracker.ensure_running()
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


class _QuietTasks(WorkerPlugin):
    """A failed job is logged once by its runner, and a cancelled job's tasks fail harmlessly."""

    def setup(self, worker: Worker) -> None:
        logging.getLogger("distributed.worker").addFilter(
            lambda record: not str(record.msg).startswith("Compute Failed")
        )
