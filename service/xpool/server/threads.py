"""Threads for each kind of blocking work, so that a queue of one kind delays no other."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

from anyio import CapacityLimiter, to_thread

from xpool.errors import UnavailableError
from xpool.formats.budget import sharing_memory

_P = ParamSpec("_P")
_T = TypeVar("_T")


class ThreadLimit:
    """A limit on the threads that one kind of blocking work may use at once."""

    def __init__(self, threads: int) -> None:
        self._limiter = CapacityLimiter(threads)

    async def run(self, work: Callable[_P, _T], *args: _P.args, **kwargs: _P.kwargs) -> _T:
        @sharing_memory()
        def in_budget() -> _T:
            return work(*args, **kwargs)

        try:
            return await to_thread.run_sync(in_budget, limiter=self._limiter)
        except MemoryError as error:
            raise UnavailableError(
                "The service has run out of memory. Try again, or give it more."
            ) from error


STATUS = ThreadLimit(2)
LISTS = ThreadLimit(2)
PLANS = ThreadLimit(16)
STOPS = ThreadLimit(8)
UPLOADS = ThreadLimit(16)
