"""Remote bytes as a cached file, for libraries that read one range after another."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

from xpool.storage.stores import ByteRange, OnBytes, in_full

_PAGE = 2**16
_IN_A_REQUEST, _AT_ONCE, _KEPT = 16, 80, 96


class PageCache:
    """The latest pages of one file. It reads ahead what is expected, or what is read in order.

    fsspec's block cache makes one request for each block, and only one at a time.
    """

    def __init__(
        self, read_ranges: Callable[[Iterable[ByteRange], OnBytes, int], None], size: int
    ) -> None:
        self.read_ranges, self.size = read_ranges, size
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
        # As far ahead as the pages behind were read in order.
        behind = next(n for n in range(_KEPT + 1) if first - n - 1 not in self._held)
        return _numbers(first * _PAGE, self.size)[: min(max(len(needed), behind), _AT_ONCE)]

    def _load(self, numbers: Sequence[int]) -> None:
        self._held |= {number: self._held.pop(number) for number in numbers if number in self._held}
        missing = sorted({*numbers} - {*self._held})
        while len(self._held) + len(missing) > _KEPT:
            del self._held[next(iter(self._held))]
        self.read_ranges(self._ranges(missing), self._keep, _PAGE)

    def _ranges(self, numbers: Sequence[int]) -> Iterator[ByteRange]:
        for _, pairs in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]):
            run = [number for _, number in pairs]
            for first in run[::_IN_A_REQUEST]:
                end = min(first + _IN_A_REQUEST, run[-1] + 1)
                yield ByteRange("", first * _PAGE, min(end * _PAGE, self.size))

    def _keep(self, wanted: ByteRange, data: bytes | None) -> None:
        data = in_full(wanted, data)
        for at in range(0, len(data), _PAGE):
            self._held[(wanted.start + at) // _PAGE] = data[at : at + _PAGE]


def _numbers(start: int, stop: int) -> range:
    return range(start // _PAGE, -(-stop // _PAGE))


class RangedFile(io.RawIOBase):
    """A binary file that reads through a page cache."""

    def __init__(self, cache: PageCache) -> None:
        self._cache, self._position = cache, 0

    def __reduce__(self) -> tuple[Any, ...]:
        return RangedFile, (PageCache(self._cache.read_ranges, self._cache.size),)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._cache.size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        buffer = io.BytesIO()
        buffer.writelines(self._pieces(self._cache.size if size < 0 else size))
        return buffer.getvalue()

    def readinto(self, buffer: Any) -> int:
        view, count = memoryview(buffer).cast("B"), 0
        for piece in self._pieces(len(view)):
            view[count : count + len(piece)] = piece
            count += len(piece)
        return count

    def _pieces(self, count: int) -> Iterator[memoryview]:
        end = min(self._position + count, self._cache.size)
        while self._position < end:
            piece = self._cache.at(self._position, end)
            self._position += len(piece)
            yield piece
