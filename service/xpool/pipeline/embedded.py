"""The cluster that a service starts itself: a scheduler in its process, and worker processes."""

import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from multiprocessing import resource_tracker

import dask
from dask.system import CPU_COUNT
from distributed import LocalCluster, Worker, WorkerPlugin

# Workers fill every core, and the service must still answer at once.
_NICENESS = 5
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
def embedded_cluster(workers: int | None, memory_limit: str) -> Iterator[str]:
    """Gives the scheduler's address."""
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(_SETTINGS))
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
                plugins=[_Prepared()],
            )
            stack.enter_context(cluster)
        yield cluster.scheduler_address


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


class _Prepared(WorkerPlugin):
    def setup(self, worker: Worker) -> None:
        # The first job need not wait for this.
        import_module("xpool.pipeline.plan")
        if sys.platform != "win32":
            os.nice(_NICENESS)
        # A failed job is logged once by its runner, and a cancelled job's tasks fail harmlessly.
        logging.getLogger("distributed.worker").addFilter(
            lambda record: not str(record.msg).startswith("Compute Failed")
        )
