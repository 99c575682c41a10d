"""Keeping workers busy with a stage's tasks, a few at a time, whatever becomes of the workers."""

import time
from collections import Counter, deque
from collections.abc import Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial
from typing import TypeAlias

from xpool.execution.tasks import KILLS_ITS_WORKER, Tasks
from xpool.execution.watching import Watcher
from xpool.execution.workers import POLL_SECONDS, SchedulerLostError, WorkerDiedError, Workers
from xpool.planning.tasks import Stage
from xpool_kernels import PoolingError

Ended: TypeAlias = dict[int, BaseException | None]
"""The numbers of tasks, each with its error if it has one."""

# Enough to keep each thread busy; more would hold other jobs up, and grow with the job.
_TASKS_PER_THREAD = 3
_MOST_DEATHS = 5


def dispatch(
    stage: Stage, tasks: Tasks, numbers: Iterator[int], job: str, workers: Workers, watcher: Watcher
) -> Generator[tuple[Ended, int]]:
    """Every so often, the tasks that have ended since, and how many threads there are.

    Lost tasks run again. Closing the generator cancels those that are left.
    """
    running: dict[Future[None], int] = {}
    again: list[int] = []
    deaths: Counter[int] = Counter()
    lately: deque[float] = deque()
    ended: Ended = {}
    following = next(numbers, None)
    try:
        while running or again or following is not None:
            watcher.check()
            if not (threads := workers.capacity().threads):
                workers.wake()
            while lately and lately[0] < time.monotonic() - workers.backlog_seconds:
                lately.popleft()
            most = max(_TASKS_PER_THREAD * threads, len(lately))
            while len(running) < most and not any(ended.values()):
                if again:
                    number = again.pop()
                elif following is not None:
                    number, following = following, next(numbers, None)
                else:
                    break
                task = partial(tasks.run_as_suspect if deaths[number] else tasks.run, number)
                running[workers.submit(stage.name, task, job)] = number
            # Only now, so that the workers are busy while the caller writes its journal.
            yield ended, threads
            if not (running or threads):
                watcher.stop.wait(POLL_SECONDS)
            ended = {}
            for future in wait(running, POLL_SECONDS, FIRST_COMPLETED).done:
                number, error = running.pop(future), future.exception()
                deaths[number] += isinstance(error, WorkerDiedError)
                if not isinstance(error, SchedulerLostError | WorkerDiedError):
                    ended[number] = error
                    lately.append(time.monotonic())
                elif deaths[number] > _MOST_DEATHS:
                    ended[number] = PoolingError(KILLS_ITS_WORKER)
                else:
                    again.append(number)
                    watcher.retries_task()
        yield ended, 1
    finally:
        for future in running:
            future.cancel()
