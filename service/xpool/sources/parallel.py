"""Doing one thing to each of many files, several at a time where that is quicker."""

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

from xpool.boxes import MIB
from xpool.formats.budget import reserve
from xpool.loading import do_without_dask

_A = TypeVar("_A")
_B = TypeVar("_B")
_REQUESTS_AT_ONCE = 8
# A process takes a second and 150 MiB to start, in which this one would do several batches.
_BATCHES_PER_PROCESS, _MOST_PROCESSES, _PROCESS_BYTES = 5, 8, 150 * MIB
_IDLE_SECONDS = 10


def in_turn(action: Callable[[_A], _B], files: Sequence[_A]) -> Generator[_B]:
    yield from map(action, files)


def on_threads(action: Callable[[_A], _B], files: Sequence[_A]) -> Generator[_B]:
    """In an object store most of the time is waiting, which several threads can do at once."""
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        context = copy_context()  # It has the request's share of memory.
        yield from pool.map(lambda file: context.copy().run(action, file), files)


def on_processes(action: Callable[[_A], _B], batches: Sequence[_A]) -> Generator[_B]:
    """On a disk most of the time is parsing, and neither HDF5 nor Python does that on threads."""
    if len(batches) < 2 * _BATCHES_PER_PROCESS:
        yield from map(action, batches)
        return
    # Unlike multiprocessing, it neither forks threads nor runs the caller's script again.
    import loky

    count = min(loky.cpu_count(), len(batches) // _BATCHES_PER_PROCESS, _MOST_PROCESSES)
    reserve(count * _PROCESS_BYTES)
    # The timeout ends the processes if this one is killed.
    pool = loky.ProcessPoolExecutor(
        count,
        timeout=_IDLE_SECONDS,
        initializer=do_without_dask,
    )
    try:
        yield from pool.map(action, batches)
    finally:
        pool.shutdown(kill_workers=True)
