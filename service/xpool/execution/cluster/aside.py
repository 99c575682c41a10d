"""Short tasks that someone is waiting for, on a thread that each worker has beside its blocks.

Dask starts a task only on a free thread, whatever its priority, and a block may last minutes.
"""

import pickle
import random
from collections.abc import Awaitable, Callable
from concurrent.futures import CancelledError
from typing import Any, TypeVar

from distributed.system import MEMORY_LIMIT

from xpool import __version__
from xpool.errors import UnavailableError
from xpool.execution.cluster.workers import ENTRY, Cluster
from xpool.results.build import BUILD
from xpool_kernels import PoolingError

_T = TypeVar("_T")
_SECONDS = 60
_NO_WORKER = "No Dask worker is connected. Try again."


def spare_memory(cluster: Cluster) -> int:
    """What such a task may use on any worker, in bytes.

    Blocks are planned for four fifths of a worker's limit, and Dask ends it at 95%.
    """
    if not (workers := cluster.running_workers()):
        raise UnavailableError(_NO_WORKER)
    return int(min(one["memory_limit"] or MEMORY_LIMIT for one in workers.values())) // 8


def call_aside(cluster: Cluster, task: Callable[[], _T]) -> _T:
    """Each worker runs one such task at a time."""
    client, workers = cluster.connection.client, cluster.running_workers()
    if client is None or not workers:
        raise UnavailableError(_NO_WORKER)
    # At random, so that one frozen worker does not get every try.
    address = random.choice([*workers])
    arguments = ENTRY, __version__, BUILD, pickle.dumps(task)
    try:
        answers = client.run(_RUN, *arguments, workers=[address], callback_timeout=_SECONDS)
    except (OSError, CancelledError) as error:
        raise UnavailableError("No worker answered in time. Try again.") from error
    answer: _T = pickle.loads(answers[address])
    if isinstance(answer, Exception):
        raise PoolingError(str(answer)) if isinstance(answer, ImportError) else answer
    return answer


def _runner() -> Callable[..., Awaitable[bytes]]:
    """A nested function is pickled with its code, so it runs even on a worker without xpool."""

    async def run(entry: Callable[..., Any], *arguments: Any, dask_worker: Any) -> bytes:
        import asyncio
        import pickle
        from concurrent.futures import ThreadPoolExecutor

        # The worker closes its executors when it ends.
        thread = dask_worker.executors.setdefault("xpool-aside", ThreadPoolExecutor(1))
        try:
            answer = await asyncio.get_running_loop().run_in_executor(thread, entry, *arguments)
        except Exception as error:
            answer = error
        # As bytes, it passes a scheduler that has no xpool.
        return pickle.dumps(answer)

    return run


_RUN = _runner()
