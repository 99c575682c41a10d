"""Where a Zarr store's keys are kept: in a folder, or in an object store."""

import os
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np
from upath import UPath

from xpool.errors import NotAllowedError
from xpool.storage.paths import DataRoots, StoragePath
from xpool.storage.remote import Request, Use, fetch
from xpool_kernels import PoolingError

METADATA = ("zarr.json", ".zgroup", ".zarray", ".zmetadata")

_MOST_FOLDERS_KEPT = 4096
_LARGE_READ = 4 * 2**20


class Keys(Protocol):
    def below(self, path: str) -> Self: ...

    def parents(self) -> Iterator[tuple[Self, str]]:
        """The nearest first, each with the path that leads back."""

    def names(self) -> list[str]:
        """Of the folders directly inside."""

    def read(self, requests: Iterable[Request], use: Use, size: int) -> None: ...


def keys_at(place: StoragePath, bounds: DataRoots | None) -> Keys:
    return Folder(place, bounds) if isinstance(place, Path) else Prefix(place, bounds)


def inner_path(*parts: str) -> str:
    """A path that a store's own metadata gives."""
    names = [name for part in parts for name in part.split("/") if name not in ("", ".")]
    if ".." in names:
        raise NotAllowedError(
            f"its path {'/'.join(names)!r} has '..' in it, which can lead out of the store. "
            "Save a copy that holds all its arrays."
        )
    return "/".join(names)


@dataclass(frozen=True)
class Folder:
    root: Path
    bounds: DataRoots | None
    shown_as: str = ""

    def below(self, path: str) -> Self:
        return replace(self, root=self.root / path, shown_as=inner_path(self.shown_as, path))

    def parents(self) -> Iterator[tuple[Self, str]]:
        for parent in self.root.parents:
            yield replace(self, root=parent), self.root.relative_to(parent).as_posix()

    def names(self) -> list[str]:
        self._check("")
        # A link to nothing is among them: it may have been an array.
        with os.scandir(self.root) as entries:
            return [one.name for one in entries if not one.is_file()]

    def read(self, requests: Iterable[Request], use: Use, size: int) -> None:
        self._check("")
        plain = {""}
        for request in requests:
            if len(plain) > _MOST_FOLDERS_KEPT:
                plain = {""}
            use(request, self._get(request, plain))

    def _get(self, request: Request, plain: set[str]) -> Any:
        path = f"{self.root}/{request.key}"
        try:
            # Metadata may name any folder, such as the service's own, without a link.
            if not self._is_plain(request.key, plain) or request.key.endswith(METADATA):
                self._check(request.key)
            # Otherwise a named pipe would keep the worker waiting for ever.
            descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        except (FileNotFoundError, NotADirectoryError):
            return None
        try:
            return _read(descriptor, request)
        finally:
            os.close(descriptor)

    def _is_plain(self, key: str, plain: set[str]) -> bool:
        """Whether no link is on its way. Resolving each small chunk's path would be slow."""
        folder, path = key.rpartition("/")[0], f"{self.root}/{key}"
        is_plain = folder in plain or self._is_plain(folder, plain)
        mode = os.lstat(path).st_mode
        if stat.S_ISLNK(mode):
            self._check(key)
            if not Path(path).exists():
                raise PoolingError(
                    f"{inner_path(self.shown_as, key)!r} is a link to a file that is not there. "
                    "Fetch or restore that file."
                )
            return False
        if is_plain and stat.S_ISDIR(mode):
            plain.add(key)
        return is_plain

    def _check(self, key: str) -> None:
        if self.bounds:
            self.bounds.check(self.root / key, inner_path(self.shown_as, key) or self.root.name)


def _read(descriptor: int, request: Request) -> bytes | memoryview:
    status = os.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode):
        raise ValueError(f"{request.key!r} is not a regular file")
    start, stop, _ = slice(request.start, request.stop).indices(status.st_size)
    if stop - start < _LARGE_READ:
        return os.pread(descriptor, max(stop - start, 0), start)
    # NumPy asks for huge pages, which halves the time of a read into fresh memory.
    data, filled = memoryview(np.empty(stop - start, np.uint8).data), 0
    # One call reads at most 2 GiB.
    while filled < len(data) and (count := os.preadv(descriptor, [data[filled:]], start + filled)):
        filled += count
    return bytes(data[:filled]) if request.purpose is None else data[:filled]


@dataclass(frozen=True)
class Prefix:
    root: UPath
    bounds: DataRoots | None

    def below(self, path: str) -> Self:
        return replace(self, root=self.root / path) if path else self

    def parents(self) -> Iterator[tuple[Self, str]]:
        for parent in self.root.parents:
            yield replace(self, root=parent), inner_path(self.root.path.removeprefix(parent.path))

    def names(self) -> list[str]:
        found = self.root.fs.ls(self.root.path, detail=True)
        folders = [one["name"].rstrip("/") for one in found if one["type"] == "directory"]
        return [name.rpartition("/")[2] for name in folders if name != self.root.path.rstrip("/")]

    def read(self, requests: Iterable[Request], use: Use, size: int) -> None:
        if self.bounds:
            self.bounds.check(self.root, self.root.name)
        fetch(self.root, requests, use, size)
