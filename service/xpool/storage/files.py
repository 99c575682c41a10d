"""One file of a source, on a disk or remote."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Self

from xpool.storage import open_store
from xpool.storage.paths import DataRoots, StoragePath
from xpool.storage.ranged import PageCache, RangedFile
from xpool.storage.stores import ByteRange, OnBytes, WritableStore
from xpool_kernels import PoolingError

COPY_AGAIN = "Copy or download it again."
POINTS_ELSEWHERE = "Save a copy that holds the data itself."


@dataclass(eq=False)
class File:
    """A file of known size, which a reader may open many times and in any process."""

    store: WritableStore
    size: int
    _cache: PageCache | None = field(default=None, init=False)

    @classmethod
    def at(cls, path: StoragePath, roots: DataRoots | None = None) -> Self:
        store = open_store(path, roots)
        return cls(store, store.size() or 0)

    def check_size(self, needed: int) -> None:
        if self.size < needed:
            raise PoolingError(
                f"it is truncated, with {self.size} of at least {needed} bytes. {COPY_AGAIN}"
            )

    def open(self) -> Any:
        cache = self._cache or self._new_cache()
        return RangedFile(cache) if cache else self.store.open()

    @property
    def is_remote(self) -> bool:
        return self.store.is_remote

    def read_ranges(self, ranges: Iterable[ByteRange], use: OnBytes, size: int) -> None:
        """As in a store, but the keys are empty."""
        if self.store.is_remote and self._cache is None:
            self.store.read_ranges(ranges, use, size)
            return
        with self.open() as stream:
            for wanted in ranges:
                stream.seek(wanted.start)
                use(wanted, stream.read((wanted.stop or self.size) - wanted.start))

    def expect(self, ranges: Iterable[tuple[int, int]]) -> None:
        """Within `cached`: the offsets and lengths that a library is about to read."""
        if self._cache:
            self._cache.expect(ranges)

    @contextmanager
    def cached(self) -> Iterator[Self]:
        """A copy for one thread, whose openings share what is fetched until the context ends."""
        copy = replace(self)
        copy._cache = self._new_cache()
        try:
            yield copy
        finally:
            copy._cache = None

    def _new_cache(self) -> PageCache | None:
        return PageCache(self.store.read_ranges, self.size) if self.store.is_remote else None
