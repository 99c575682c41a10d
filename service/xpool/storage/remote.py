"""Ranges of bytes from an object store, with requests that overlap."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import Any, NamedTuple, TypeAlias

from upath import UPath

from xpool.boxes import MIB

_MOST_REQUESTS = 32
_IN_FLIGHT = 10 * MIB
_LARGEST_AHEAD = 16 * MIB


class Request(NamedTuple):
    """Bytes as a slice counts them: the answer may be shorter, and a negative start is allowed."""

    key: str
    start: int
    stop: int | None
    purpose: Any = None


Use: TypeAlias = Callable[[Request, bytes | None], object]
"""Takes each answer in turn. None stands for a key that is not there, and for nothing else."""


def fetch(place: UPath, requests: Iterable[Request], use: Use, size: int) -> None:
    """Keys are below the place. ``size``, that of a large answer, bounds how many are under way."""
    fs: Any = place.fs
    root = place.path.rstrip("/")
    ahead = min(max(_IN_FLIGHT // max(size, 1), size <= _LARGEST_AHEAD), _MOST_REQUESTS - 1)
    pending: deque[tuple[Request, Future[bytes | None]]] = deque()

    def use_oldest() -> None:
        request, answer = pending.popleft()
        use(request, answer.result())

    try:
        for request in requests:
            get = _get(fs, f"{root}/{request.key}".rstrip("/"), request)
            pending.append((request, asyncio.run_coroutine_threadsafe(get, fs.loop)))
            if len(pending) > ahead:
                use_oldest()
        while pending:
            use_oldest()
    finally:
        for _, answer in pending:
            answer.cancel()


async def _get(fs: Any, path: str, request: Request) -> bytes | None:
    try:
        data: bytes = await fs._cat_file(path, start=request.start, end=request.stop)
    except FileNotFoundError:
        return None
    except OSError as error:
        # The answer for a range that starts past the end, as any does in an empty object.
        if "InvalidRange" in str(error.__cause__):
            return b""
        raise
    return data


def in_full(request: Request, data: bytes | None) -> bytes:
    if data is None:
        raise FileNotFoundError("the file is no longer there")
    if len(data) < (request.stop or 0) - request.start:
        raise EOFError("the file ends too early")
    return data
