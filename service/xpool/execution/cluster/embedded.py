"""The cluster that a service starts itself: a scheduler in its process, and worker processes."""

import logging
import os
import signal
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from multiprocessing import resource_tracker
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import Any

import dask
from dask.system import CPU_COUNT
from dask.utils import format_bytes, parse_bytes
from distributed import Nanny, Scheduler, SpecCluster, Worker, WorkerPlugin
from distributed.security import Security
from distributed.system import MEMORY_LIMIT

from xpool.execution.cluster.guard import guard_http
from xpool.execution.cluster.keys import new_security
from xpool_kernels import PoolingError

# Workers fill every core, and the service must still answer at once.
_NICENESS = 5
_SERVICE_MEMORY = 512 * 2**20
# The usual size leaves room for blocks. Below the smallest, the compiler alone may not fit.
_USUAL_WORKER, _SMALLEST_WORKER = 512 * 2**20, 384 * 2**20
_SETTINGS = {
    # By default, a worker that takes over 15 seconds to restart is given up for good.
    "distributed.deploy.lost-worker-timeout": "1 day",
    # Tasks leave no data on a worker, so there is nothing to spill and no use in pausing.
    "distributed.worker.memory.target": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
    # At Dask's own rates, watching the processes takes a tenth of two cores.
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.interval": "1s",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.worker.profile.interval": "100ms",
    "distributed.worker.memory.monitor-interval": "250ms",
}


@contextmanager
def embedded_cluster(workers: int | None, memory_limit: str) -> Iterator[tuple[str, Security]]:
    """Gives the scheduler's address, and the only key that it and its workers accept."""
    count, memory = share_memory(workers, memory_limit, MEMORY_LIMIT, CPU_COUNT)
    security = new_security()
    both = {"host": "127.0.0.1", "protocol": "tls://", "security": security}
    scheduler = both | {"port": 0, "dashboard": True, "dashboard_address": "127.0.0.1:0"}
    nanny = both | {
        "worker_class": _WorkerWithoutHttp,
        "nthreads": 1,
        "memory_limit": memory,
        "silence_logs": logging.ERROR,
        "plugins": [_WorkerSetup()],
    }
    with ExitStack() as stack:
        scratch = stack.enter_context(_private_scratch())
        stack.enter_context(dask.config.set({**_SETTINGS, "temporary-directory": scratch}))
        with _interrupts_held():
            cluster = SpecCluster(
                scheduler={"cls": _GuardedScheduler, "options": scheduler},
                workers={number: {"cls": Nanny, "options": nanny} for number in range(count)},
                security=security,
                silence_logs=logging.ERROR,
            )
            stack.enter_context(cluster)
        yield cluster.scheduler_address, security


def share_memory(workers: int | None, memory_limit: str, total: int, cores: int) -> tuple[int, int]:
    """How many workers to start, and each one's limit in bytes."""
    spare = total - min(_SERVICE_MEMORY, total // 4)
    given = None if memory_limit == "auto" else parse_bytes(memory_limit)
    count = workers or max(min(cores, spare // (given or _USUAL_WORKER)), 1)
    if given is None and spare // count < _SMALLEST_WORKER:
        fewer = ", or fewer --workers" if count > 1 else ""
        raise PoolingError(
            f"{format_bytes(total)} of memory leaves {format_bytes(spare // count)} for a worker, "
            f"which needs {format_bytes(_SMALLEST_WORKER)}. Give the service more memory{fewer}."
        )
    return count, given or spare // count


@contextmanager
def _private_scratch() -> Iterator[str]:
    """Dask imports from its scratch folder, and by default shares that with every account."""
    parent = Path(dask.config.get("temporary-directory", None) or gettempdir())
    # Under a fixed name, Dask clears away what a killed service has left.
    folder = parent / f"xpool-dask-{os.geteuid()}"
    with suppress(FileExistsError):
        folder.mkdir(0o700, parents=True)
    found = folder.lstat()
    if stat.S_ISDIR(found.st_mode) and found.st_uid == os.geteuid() and not found.st_mode & 0o077:
        yield str(folder)
    else:
        with TemporaryDirectory(prefix="xpool-dask-", dir=parent) as fresh:
            yield fresh


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """Threads started meanwhile, and the processes that they ever start, never see Ctrl-C.

    A terminal sends it to every process, but workers must last until their jobs have stopped.
    """
    # Started now, since starting it would unblock the signal.
    resource_tracker.ensure_running()
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


class _GuardedScheduler(Scheduler):
    def start_http_server(self, *arguments: Any, **options: Any) -> None:
        Scheduler.start_http_server(self, *arguments, **options)
        guard_http(self)


class _WorkerWithoutHttp(Worker):
    def start_http_server(self, *arguments: Any, **options: Any) -> None:
        pass


class _WorkerSetup(WorkerPlugin):
    def setup(self, worker: Worker) -> None:
        # The first job need not wait for this.
        import_module("xpool.planning.plan")
        os.nice(_NICENESS)
        # A failed job is logged once by its runner, and a cancelled job's tasks fail harmlessly.
        logging.getLogger("distributed.worker").addFilter(
            lambda record: not str(record.msg).startswith("Compute Failed")
        )
