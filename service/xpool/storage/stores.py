"""The interface to stored bytes. DiskStore, ObjectStore, WebStore and ZipStore implement it."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any, BinaryIO, ClassVar, NamedTuple, Protocol, Self, TypeAlias

from xpool.errors import NotAllowedError
from xpool.storage.paths import DataRoots, StoragePath
from xpool.storage.stamps import Stamp
from xpool_kernels import PoolingError

METADATA = ("zarr.json", ".zgroup", ".zarray", ".zmetadata")
ICECHUNK = ("repo", "refs/branch.main/ref.json")
"""A file that every Icechunk repository has, in version 2 and in version 1."""
ABSENT = (FileNotFoundError, NotADirectoryError)


class ByteRange(NamedTuple):
    """Bytes of a key, counted as by a slice: fewer may come, and the start may be negative."""

    key: str
    start: int
    stop: int | None
    purpose: Any = None
    """Whatever the caller needs to use the answer, such as a chunk's index."""


class ListedName(NamedTuple):
    """A file in a folder's listing, or a folder, which has no size."""

    name: str
    size: int | None


OnBytes: TypeAlias = Callable[[ByteRange, bytes | None], object]
"""Takes each answer in turn. None stands for a key that is not there, and for nothing else."""
IsAbandoned: TypeAlias = Callable[[str, timedelta], bool]
"""Takes the name and the age of something unfinished."""


class Store(Protocol):
    """The keys below one path: all that reading Zarr needs. An outage raises in every method."""

    can_list: ClassVar[bool] = True
    """Otherwise a key can be found only by asking for it."""

    def __truediv__(self, key: str) -> Self: ...

    def parents(self) -> Iterator[tuple[Self, str]]:
        """The nearest first, each with the key that leads back."""

    def folders(self) -> list[str]:
        """The names of those directly inside."""

    def files(self) -> Iterator[str]:
        """The keys of all files, at any depth."""

    def read_ranges(self, ranges: Iterable[ByteRange], use: OnBytes, size: int) -> None:
        """``size``, that of a large answer, limits how many are read ahead."""


class WritableStore(Store, Protocol):
    """The file or the folder at a path, on a disk, in an object store or on a web server.

    The methods that do nothing here are needed by only one of them. A web server's refuse to write.
    """

    path: StoragePath
    roots: DataRoots | None
    is_remote: ClassVar[bool]
    """Then each call is a slow request, and there are no renames, file locks or empty folders."""

    def exists(self) -> bool:
        return bool(self.path.exists())

    def size(self) -> int | None:
        """None for a folder. It raises if nothing is there."""

    def is_file(self) -> bool:
        with suppress(*ABSENT, PoolingError):
            return self.size() is not None
        return False

    def stamp(self) -> Stamp | None:
        """None if no file is there."""

    def array_stamps(self, ndim: int) -> Iterator[Stamp]:
        """One for each chunk of the Zarr array that is here, and for its metadata."""

    def names(self) -> list[str]:
        """Of the files and folders directly inside."""
        with suppress(*ABSENT):
            return sorted(one.name for one in self.path.iterdir())
        return []

    def scan(self, prefix: str, most: int) -> tuple[list[ListedName], bool]:
        """Some entries that begin so in any letter case, and whether more may exist.

        The cost does not grow with the folder.
        """

    def present(self, names: Collection[str], prefix: str) -> set[str]:
        """Those of the names that are directly inside. They all begin with ``prefix``."""

    def glob(self) -> tuple[StoragePath, list[str]]:
        """Takes the path for a pattern: a folder, and the keys in it that match."""

    def member(self, key: str) -> Self | None:
        """For a key that a client sent. None if it is unusable, or leads out of this folder."""

    def open(self) -> BinaryIO:
        """For reading in large pieces. A file that is replaced meanwhile gives no mix of two."""

    def read(self) -> bytes | None:
        """None if no file is there."""

    def check_writable(self) -> None:
        """Refuses a path that cannot become a job's target."""

    def write(self, data: bytes, *, durably: bool = False) -> None:
        """A reader finds the old content or the new."""

    def update_json(self, data: bytes) -> None:
        """A write that is repeated often, and that a power cut may undo."""
        self.write(data)

    def write_if_absent(self, data: bytes) -> None:
        """Not every store can tell, so read the file to learn who won."""
        self.write(data)

    def put(self, files: Iterable[tuple[Any, bytes]], scratch: str, final: str) -> int:
        """Writes paths below this folder, each whole and durably, and counts them.

        Unfinished files may lie in the folder whose key is ``scratch``. Those that go into
        ``final`` are not read again.
        """

    def local_scratch(self) -> AbstractContextManager[str]:
        """A temporary folder on this machine, for files that `put_files` then takes."""

    def put_files(self, files: Mapping[Any, Path]) -> None:
        """Like `put`, from local files, which it may move."""

    def receive(self, name: str) -> AbstractContextManager[BinaryIO]:
        """A file to write. This folder appears, with only that file, once it is whole."""

    def put_at(self, target: Any) -> None:
        """Puts this file at another path in one step. The original may stay."""

    def delete(self) -> None:
        """Removes the file, if there is one."""

    def remove_folder(self) -> None:
        """What a crash leaves of it does not open as a Zarr store."""

    def make_folder(self, *, private: bool = False) -> None:
        return

    def sync_tree(self) -> None:
        return

    def remove_debris(self, is_abandoned: IsAbandoned) -> None:
        """The hidden folders that a crash in `receive` or `remove_folder` left in this one."""
        return

    def abort_uploads(self, is_abandoned: IsAbandoned = lambda *_: True) -> None:
        """The multipart uploads to this path or below it, which are billed but not listed."""
        return


def is_metadata(key: str) -> bool:
    return key.rpartition("/")[2] in METADATA


def inner_path(*parts: str) -> str:
    """A key that a store's own metadata gives."""
    names = [name for part in parts for name in part.split("/") if name not in ("", ".")]
    if ".." in names:
        raise NotAllowedError(
            f"its path {'/'.join(names)!r} has '..' in it, which can lead out of the store. "
            "Save a copy that holds all its arrays."
        )
    return "/".join(names)


def in_full(wanted: ByteRange, data: bytes | None) -> bytes:
    if data is None:
        raise FileNotFoundError("the file is no longer there")
    if len(data) < (wanted.stop or 0) - wanted.start:
        raise EOFError("the file ends too early")
    return data


def begins_with(name: str, prefix: str) -> bool:
    return name.casefold().startswith(prefix.casefold())
