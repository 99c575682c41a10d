"""The store of a file or a folder on a disk."""

import glob
import os
import shutil
import stat
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO, Self
from uuid import uuid4

import numpy as np

from xpool.storage import durability, stamps
from xpool.storage.paths import DataRoots
from xpool.storage.stamps import Stamp
from xpool.storage.stores import (
    ABSENT,
    METADATA,
    ByteRange,
    IsAbandoned,
    ListedName,
    OnBytes,
    WritableStore,
    begins_with,
    inner_path,
)
from xpool_kernels import PoolingError

_SECTOR = 512
_LARGE_READ = 4 * 2**20
_MOST_FOLDERS_KEPT = 4096
_MOST_SCANNED = 200_000


@dataclass(frozen=True)
class DiskStore(WritableStore):
    """The file or the folder at a local path."""

    path: Path
    roots: DataRoots | None = None
    shown_as: str = ""
    """Its key in the store that was opened, for messages."""
    is_remote = False

    def __truediv__(self, key: str) -> Self:
        return type(self)(self.path / key, self.roots, inner_path(self.shown_as, key))

    def parents(self) -> Iterator[tuple[Self, str]]:
        for parent in self.path.parents:
            yield replace(self, path=parent), self.path.relative_to(parent).as_posix()

    def folders(self) -> list[str]:
        self._check_roots("")
        # A link to nothing is among them: it may have been an array.
        with os.scandir(self.path) as entries:
            return [one.name for one in entries if not one.is_file()]

    def files(self) -> Iterator[str]:
        """A link to a folder counts as a file. A folder that cannot be listed raises."""

        def refuse(error: OSError) -> None:
            if not isinstance(error, ABSENT):
                raise error

        for parent, folders, names in os.walk(self.path, onerror=refuse):
            links = (name for name in folders if Path(parent, name).is_symlink())
            inside = Path(parent).relative_to(self.path)
            yield from ((inside / name).as_posix() for name in sorted((*names, *links)))

    def read_ranges(self, ranges: Iterable[ByteRange], use: OnBytes, size: int) -> None:
        self._check_roots("")
        linkless = {""}
        for wanted in ranges:
            if len(linkless) > _MOST_FOLDERS_KEPT:
                linkless = {""}
            use(wanted, self._read_range(wanted, linkless))

    def size(self) -> int | None:
        status = self.path.stat()
        if not (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)):
            raise PoolingError("it is not a regular file. Save the data to one.")
        return None if stat.S_ISDIR(status.st_mode) else status.st_size

    def stamp(self) -> Stamp | None:
        with suppress(*ABSENT):
            status = self.path.stat()
            if not stat.S_ISDIR(status.st_mode):
                return stamps.of_status(str(self.path), status)
        return None

    def array_stamps(self, ndim: int) -> Iterator[Stamp]:
        return _stamps_below(str(self.path), ndim + 1)

    def scan(self, prefix: str, most: int) -> tuple[list[ListedName], bool]:
        with os.scandir(self.path) as listing:
            scanned = (one.name for one in islice(listing, _MOST_SCANNED))
            names = sorted(name for name in scanned if begins_with(name, prefix))
            has_more = next(listing, None) is not None or len(names) > most
        entries = []
        for name in names[:most]:
            # A link may lead nowhere, a file may have gone since, and a device is no data.
            with suppress(OSError, PoolingError):
                entries.append(ListedName(name, (self / name).size()))
        return entries, has_more

    def present(self, names: Collection[str], prefix: str) -> set[str]:
        # Listing the folder for each file of a series would take quadratic time.
        return {name for name in names if os.path.lexists(f"{self.path}/{name}")}

    def glob(self) -> tuple[Path, list[str]]:
        # Only the user's part is a pattern: a data root may have brackets in its name.
        base = next(parent for parent in self.path.parents if parent.exists())
        pattern = str(self.path.relative_to(base))
        return base, glob.glob(pattern, root_dir=base, recursive=True)  # noqa: PTH207

    def member(self, key: str) -> Self | None:
        with suppress(OSError, RuntimeError, ValueError):
            path = (self.path / key).resolve(strict=True)
            if path.is_relative_to(self.path):
                return replace(self, path=path)
        return None

    def open(self) -> BinaryIO:
        self._check_roots("")
        return self.path.open("rb")

    def read(self) -> bytes | None:
        with suppress(*ABSENT):
            return self.path.read_bytes()
        return None

    def check_writable(self) -> None:
        path = self.path
        if os.path.ismount(path):
            raise PoolingError(f"The target {path} is a mount point. Name a new path inside it.")
        folder = next(parent for parent in path.parents if parent.exists())
        if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
            raise PoolingError(
                f"Cannot write {path}: {folder} is not a writable folder. Choose another target."
            )
        if any(len(os.fsencode(name)) > 255 for name in path.parts):
            raise PoolingError(f"Cannot write {path}: the name is too long. Choose a shorter one.")

    def write(self, data: bytes, *, durably: bool = False) -> None:
        partial = self.path.with_name(f"{self.path.name}.new")
        partial.write_bytes(data)
        if durably:
            durability.sync(partial)
        partial.replace(self.path)
        if durably:
            durability.sync(self.path.parent)

    def update_json(self, data: bytes) -> None:
        """A disk writes one sector whole or not at all, and that is far quicker than a rename."""
        with suppress(FileNotFoundError), self.path.open("r+b", buffering=0) as file:
            if len(data) <= _SECTOR == os.fstat(file.fileno()).st_size:
                file.write(data.ljust(_SECTOR))
                return
        self.write(data.ljust(_SECTOR))

    def put(self, files: Iterable[tuple[Path, bytes]], scratch: str, final: str) -> int:
        written = {}
        for path, data in files:
            written[path] = self.path.joinpath(scratch, uuid4().hex)
            durability.write_ahead(written[path], data)
        self.put_files(written)
        # A large result would push the source out of the cache, and fresh memory is slow.
        for path in (path for path in written if path.is_relative_to(self.path / final)):
            durability.uncache(path)
        return len(written)

    def local_scratch(self) -> TemporaryDirectory[str]:
        return TemporaryDirectory(dir=self.path, ignore_cleanup_errors=True)

    def put_files(self, files: Mapping[Path, Path]) -> None:
        durability.move_into(self.path, files)

    @contextmanager
    def receive(self, name: str) -> Iterator[BinaryIO]:
        partial = DiskStore(self.path.with_name(f".{self.path.name}"))
        DiskStore(self.path.parent).make_folder(private=True)
        partial.path.mkdir()
        try:
            with (partial.path / name).open("wb") as file:
                yield file
            partial.sync_tree()
            partial.path.rename(self.path)
            durability.sync(self.path.parent)
        finally:
            partial.remove_folder()

    def put_at(self, target: Path) -> None:
        self.path.replace(target)

    def delete(self) -> None:
        self.path.unlink(missing_ok=True)

    def remove_folder(self) -> None:
        """It is renamed first, so that it goes at once for readers and writers alike."""
        folder = self.path
        with suppress(FileNotFoundError):
            if not folder.name.startswith(".removed-"):
                folder = folder.rename(folder.with_name(f".removed-{uuid4().hex}"))
            shutil.rmtree(folder)

    def make_folder(self, *, private: bool = False) -> None:
        durability.make_folder(self.path, 0o700 if private else 0o777)
        if private:  # An earlier version made it with the umask.
            with suppress(OSError):  # Some file systems have no modes.
                durability.make_private(self.path)

    def sync_tree(self) -> None:
        for path in (*self.path.rglob("*"), self.path):
            durability.sync(path)

    def remove_debris(self, is_abandoned: IsAbandoned) -> None:
        for path in self.path.glob(".*"):
            with suppress(*ABSENT):
                age = time.time() - max(one.stat().st_mtime for one in (path, *path.iterdir()))
                if is_abandoned(path.name[1:].removeprefix("removed-"), timedelta(seconds=age)):
                    DiskStore(path).remove_folder()

    def _read_range(self, wanted: ByteRange, linkless: set[str]) -> Any:
        try:
            # Metadata may name any folder, such as the service's own, without a link.
            if not self._has_no_link(wanted.key, linkless) or wanted.key.endswith(METADATA):
                self._check_roots(wanted.key)
            # Otherwise a named pipe would keep the worker waiting for ever.
            descriptor = os.open(f"{self.path}/{wanted.key}", os.O_RDONLY | os.O_NONBLOCK)
        except ABSENT:
            return None
        try:
            return _read(descriptor, wanted)
        finally:
            os.close(descriptor)

    def _has_no_link(self, key: str, linkless: set[str]) -> bool:
        """``linkless`` remembers folders, since resolving each small chunk's path is slow."""
        folder, path = key.rpartition("/")[0], f"{self.path}/{key}"
        has_none = folder in linkless or self._has_no_link(folder, linkless)
        mode = os.lstat(path).st_mode
        if stat.S_ISLNK(mode):
            self._check_roots(key)
            if not Path(path).exists():
                raise PoolingError(
                    f"{inner_path(self.shown_as, key)!r} is a link to a file that is not there. "
                    "Fetch or restore that file."
                )
            return False
        if has_none and stat.S_ISDIR(mode):
            linkless.add(key)
        return has_none

    def _check_roots(self, key: str) -> None:
        if self.roots:
            self.roots.check(self.path / key, inner_path(self.shown_as, key) or self.path.name)


def _read(descriptor: int, wanted: ByteRange) -> bytes | memoryview:
    status = os.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode):
        raise ValueError(f"{wanted.key!r} is not a regular file")
    start, stop, _ = slice(wanted.start, wanted.stop).indices(status.st_size)
    if stop - start < _LARGE_READ:
        return os.pread(descriptor, max(stop - start, 0), start)
    # NumPy asks for huge pages, which halves the time of a read into fresh memory.
    data = memoryview(np.empty(stop - start, np.uint8).data)
    filled = 0
    # One call reads at most 2 GiB.
    while filled < len(data) and (count := os.preadv(descriptor, [data[filled:]], start + filled)):
        filled += count
    return bytes(data[:filled]) if wanted.purpose is None else data[:filled]


def _stamps_below(folder: str, depth: int) -> Iterator[Stamp]:
    """Links are followed, as in reading. The depth ends a loop of them."""
    with suppress(*ABSENT), os.scandir(folder) as entries:
        # The only trace of a chunk that was added and deleted again.
        yield Stamp(hints=stamps.digest(folder, os.stat(folder).st_mtime_ns))  # noqa: PTH116
        for entry in (one for one in entries if stamps.ARRAY_KEY_PART.fullmatch(one.name)):
            with suppress(FileNotFoundError):
                status = entry.stat()
                if not stat.S_ISDIR(status.st_mode):
                    yield stamps.of_status(entry.path, status)
                elif depth > 1:
                    yield from _stamps_below(entry.path, depth - 1)
