"""Running a plan's tasks, a few at a time."""

import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, TypeAlias

from xpool.pipeline.staging import Staging
from xpool.pipeline.workers import Workers

Report: TypeAlias = Callable[[int, str], None]
"""Is told how many blocks are done, and what is going on."""

_POLL_SECONDS = 0.2
# Enough to keep each thread busy; more would hold other jobs up, and grow with the job.
_TASKS_PER_THREAD = 3


class StoppedError(Exception):
    """The job was told to stop."""


def fill(staging: Staging, workers: Workers, report: Report, stop: threading.Event) -> None:
    """Write the whole result into the staging folder."""
    plan = staging.plan
    name = f"{plan.spec.process}_block"
    for done, waiting in _run(name, staging.block_tasks(), workers, stop):
        report(done, "Waiting for a worker" if waiting else f"{done} of {plan.blocks} blocks done")
    if plan.output.is_one_file:
        for _, waiting in _run(f"write_{plan.output.name}", [staging.file_task()], workers, stop):
            report(plan.blocks, "Waiting for a worker" if waiting else "Writing the file")


def _run(
    name: str, tasks: Iterable[Callable[[], None]], workers: Workers, stop: threading.Event
) -> Iterator[tuple[int, bool]]:
    """Yields how many tasks are done, and whether the rest lack a worker."""
    finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
    running: set[Any] = set()
    remaining, done = iter(tasks), 0
    threads = workers.capacity().threads
    try:
        while not stop.is_set():
            room = _TASKS_PER_THREAD * max(threads, 1) - len(running)
            for task in islice(remaining, max(room, 0)):
                running.add(future := workers.submit(name, task))
                future.add_done_callback(finished.put)
            yield done, not threads
            if not running:
                return
            try:
                future = finished.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                threads = workers.capacity().threads
                continue
            running.remove(future)
            workers.raise_failure(future)
            done += 1
            threads = threads or workers.capacity().threads
        raise StoppedError
    finally:
        for future in running:
            future.cancel()
