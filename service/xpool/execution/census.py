"""A job's first pass, for fractions of classes that nothing lists."""

from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import partial

import numpy as np

from xpool.errors import about
from xpool.execution.watching import Watcher
from xpool.execution.workers import POLL_SECONDS, Workers
from xpool.operations.classes import Count
from xpool.planning.blocks import numbered
from xpool.planning.plan import Plan
from xpool.planning.planner import Planner
from xpool.schema.capacity import Capacity
from xpool_kernels.classes import join_classes
from xpool_kernels.dtypes import Array

_LONGEST_SECONDS = 3600


def with_classes_found(plan: Plan, workers: Workers, watcher: Watcher) -> Plan:
    """It is not journalled, so a job that resumes reads its source for them again."""
    deferred = [(census, one) for census in plan.censuses for one in census.deferred.values()]
    for census, count in deferred:
        census.found[count.name] = _classes(count, plan.capacity, workers, watcher)
        del census.deferred[count.name]
    return plan.again() if deferred else plan


def _classes(count: Count, capacity: Capacity, workers: Workers, watcher: Watcher) -> Array:
    cells, threads = count.cells, max(capacity.threads, 1)
    tiling = Planner(capacity, cells.dims[-2:]).tile(cells, {})
    found, numbers = np.empty(0, cells.dtype), range(tiling.count)
    running: set[Future[Array]] = set()
    callers = ThreadPoolExecutor(threads, "xpool-census")
    try:
        while numbers or running:
            watcher.check()
            watcher.report(0, 0, f"Finding the classes of {count.name}")
            while numbers and len(running) < threads:
                task = partial(count.within, numbered(cells, tiling.block, numbers[0]))
                running.add(callers.submit(workers.call, "find_classes", task, _LONGEST_SECONDS))
                numbers = numbers[1:]
            ended, running = wait(running, POLL_SECONDS, FIRST_COMPLETED)
            for future in ended:
                with about(count.name):
                    found = join_classes(found, future.result())
    finally:
        callers.shutdown(wait=False)
    return found
