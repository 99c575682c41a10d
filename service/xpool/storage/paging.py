"""An object as a file, for libraries that read one range after another."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

from upath import UPath

from xpool.storage.remote import Request, fetch, in_full

_PAGE = 2**16
_IN_A_REQUEST, _AT_ONCE, _KEPT = 16, 80, 96


class Pages:
    """Fetches ahead what is expected; otherwise further, the longer it is read in order."""

    def __init__(self, place: UPath, size: int) -> None:
        self._place, self.size = place, size
        self._held: dict[int, bytes] = {}
        self.expect([])

    def expect(self, ranges: Iterable[tuple[int, int]]) -> None:
        """Offsets and lengths, in the order in which they will be read."""
        numbers = (
            n for start, size in ranges for n in _numbers(start, min(start + size, self.size))
        )
        self._expected = list(dict.fromkeys(numbers))
        self._turns = {number: turn for turn, number in enumerate(self._expected)}

    def at(self, start: int, stop: int) -> memoryview:
        """The first of these bytes, up to the end of their page."""
        number, skipped = divmod(start, _PAGE)
        if number not in self._held:
            self._load(self._ahead(_numbers(start, stop)))
        page = self._held[number] = self._held.pop(number)  # The oldest is dropped first.
        return memoryview(page)[skipped : skipped + stop - start]

    def _ahead(self, needed: range) -> Sequence[int]:
        first = needed.start
        if first in self._turns:
            return self._expected[self._turns[first] : self._turns[first] + _AT_ONCE]
        behind = next(n for n in range(_KEPT + 1) if first - n - 1 not in self._held)
        return _numbers(first * _PAGE, self.size)[: min(max(len(needed), behind), _AT_ONCE)]

    def _load(self, numbers: Sequence[int]) -> None:
        self._held |= {number: self._held.pop(number) for number in numbers if number in self._held}
        missing = sorted({*numbers} - {*self._held})
        while len(self._held) + len(missing) > _KEPT:
            del self._held[next(iter(self._held))]
        fetch(self._place, self._requests(missing), self._keep, _PAGE)

    def _requests(self, numbers: Sequence[int]) -> Iterator[Request]:
        for _, pairs in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]):
            run = [number for _, number in pairs]
            for first in run[::_IN_A_REQUEST]:
                end = min(first + _IN_A_REQUEST, run[-1] + 1)
                yield Request("", first * _PAGE, min(end * _PAGE, self.size))

    def _keep(self, request: Request, data: bytes | None) -> None:
        data = in_full(request, data)
        for at in range(0, len(data), _PAGE):
            self._held[(request.start + at) // _PAGE] = data[at : at + _PAGE]


def _numbers(start: int, stop: int) -> range:
    return range(start // _PAGE, -(-stop // _PAGE))


class RemoteFile(io.RawIOBase):
    def __init__(self, pages: Pages) -> None:
        self.pages, self._size, self._position = pages, pages.size, 0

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
            data = self.pages.at(self._position, end)
            write(data)
            self._position += len(data)
