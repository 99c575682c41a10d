"""One file of a source, on a disk or in an object store."""

import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from xpool.storage.paging import Pages, RemoteFile
from xpool.storage.paths import DataRoots, StoragePath
from xpool.storage.remote import Request, Use, fetch
from xpool_kernels import PoolingError

POINTS_ELSEWHERE = "Save a copy that holds the data itself."


def size_of(place: StoragePath) -> int | None:
    """None for a folder. Unlike ``exists`` and ``is_dir``, it takes no outage for an answer."""
    if not isinstance(place, Path):
        found = place.fs.info(place.path)
        return None if found["type"] == "directory" else int(found["size"])
    status = place.stat()
    if not (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)):
        raise PoolingError("it is not a regular file. Save the data to one.")
    return None if stat.S_ISDIR(status.st_mode) else status.st_size


@dataclass(eq=False)
class File:
    place: StoragePath
    size: int
    bounds: DataRoots | None
    _pages: Pages | None = field(default=None, init=False)

    @property
    def is_remote(self) -> bool:
        return not isinstance(self.place, Path)

    def open(self) -> Any:
        if self.bounds:
            self.bounds.check(self.place, self.place.name)
        if isinstance(self.place, Path):
            return self.place.open("rb")
        return RemoteFile(self._pages or Pages(self.place, self.size))

    def read(self, requests: Iterable[Request], use: Use, size: int) -> None:
        """Ranges that are known beforehand, whose keys are empty."""
        if not isinstance(self.place, Path) and self._pages is None:
            fetch(self.place, requests, use, size)
            return
        with self.open() as stream:
            for request in requests:
                stream.seek(request.start)
                use(request, stream.read((request.stop or self.size) - request.start))

    def expect(self, ranges: Iterable[tuple[int, int]]) -> None:
        """Within ``remembered``: the offsets and lengths that a library is about to read."""
        if self._pages:
            self._pages.expect(ranges)

    @contextmanager
    def remembered(self) -> Iterator[Self]:
        """What is fetched serves each opening meanwhile. No other thread may have this object."""
        self._pages = None if isinstance(self.place, Path) else Pages(self.place, self.size)
        try:
            yield self
        finally:
            self._pages = None
