"""Ranges of bytes from an object store, with requests that overlap."""

import asyncio
import io
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import Any, NamedTuple, TypeAlias

from upath import UPath

from xpool.formats.boxes import MIB

_MOST_REQUESTS = 32
_IN_FLIGHT = 10 * MIB
_LARGEST_AHEAD = 16 * MIB
_PAGE = 2**16
_PAGES_A_REQUEST, _PAGES_AT_ONCE, _PAGES_KEPT = 16, 96, 112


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


class RemoteFile(io.RawIOBase):
    """An object as a file. The longer it is read in order, the further it fetches ahead."""

    def __init__(self, place: UPath, size: int, pages: dict[int, bytes]) -> None:
        self._place, self._size, self._pages, self._position = place, size, pages, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        left = max(self._size - self._position, 0)
        buffer = io.BytesIO()
        self._copy(left if size < 0 else min(size, left), buffer.write)
        return buffer.getvalue()

    def readinto(self, buffer: Any) -> int:
        view, start = memoryview(buffer).cast("B"), self._position

        def write(data: memoryview) -> None:
            view[self._position - start :][: len(data)] = data

        self._copy(min(len(view), self._size - start), write)
        return self._position - start

    def _copy(self, count: int, write: Callable[[memoryview], object]) -> None:
        end = self._position + count
        while self._position < end:
            number, skipped = divmod(self._position, _PAGE)
            if number not in self._pages:
                self._load(number, -(-end // _PAGE) - number)
            page = self._pages[number] = self._pages.pop(number)  # The oldest is dropped first.
            data = memoryview(page)[skipped : skipped + end - self._position]
            write(data)
            self._position += len(data)

    def _load(self, first: int, needed: int) -> None:
        behind = next(n for n in range(_PAGES_KEPT + 1) if first - n - 1 not in self._pages)
        count = min(max(needed, behind), _PAGES_AT_ONCE)
        while len(self._pages) + count > _PAGES_KEPT:
            del self._pages[next(iter(self._pages))]
        end, step = min((first + count) * _PAGE, self._size), _PAGES_A_REQUEST * _PAGE
        requests = (Request("", at, min(at + step, end)) for at in range(first * _PAGE, end, step))
        fetch(self._place, requests, self._keep, step)

    def _keep(self, request: Request, data: bytes | None) -> None:
        data = in_full(request, data)
        for at in range(0, len(data), _PAGE):
            self._pages[(request.start + at) // _PAGE] = data[at : at + _PAGE]


def in_full(request: Request, data: bytes | None) -> bytes:
    if data is None:
        raise FileNotFoundError("the file is no longer there")
    if len(data) < (request.stop or 0) - request.start:
        raise EOFError("the file ends too early")
    return data
