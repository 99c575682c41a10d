"""The store of a file or a Zarr store on a web server, which can be read but not listed."""

import errno
import glob
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from email.utils import parsedate_to_datetime
from typing import Any, NoReturn, Self

from xpool.errors import NotAllowedError
from xpool.storage import stamps
from xpool.storage.fetching import HEAD_BYTES, Answer, WithheldError, fetch, lacks_ranges
from xpool.storage.overlapping import read_overlapping
from xpool.storage.paths import DataRoots, StoragePath, read_only
from xpool.storage.stamps import Stamp
from xpool.storage.stores import ICECHUNK, METADATA, ByteRange, OnBytes, WritableStore
from xpool.storage.urls import WebPath
from xpool_kernels import PoolingError

_READS_AT_ONCE = 16
_MADE_UP = ".absent"


@dataclass(frozen=True)
class WebStore(WritableStore):
    """What is at an http or https URL. It sends only GET, since a signed URL refuses HEAD."""

    path: WebPath
    roots: DataRoots | None = None
    is_remote = True
    can_list = False

    def __truediv__(self, key: str) -> Self:
        return replace(self, path=self.path / key)

    def parents(self) -> Iterator[tuple[Self, str]]:
        for parent in self.path.parents:
            yield replace(self, path=parent), "/".join(self.path.parts[len(parent.parts) :])

    def read_ranges(self, ranges: Iterable[ByteRange], use: OnBytes, size: int) -> None:
        read_overlapping(self._read_range, ranges, use, size, _READS_AT_ONCE)

    def exists(self) -> bool:
        with suppress(FileNotFoundError):
            self._head()
            return True
        return False

    def size(self) -> int | None:
        if (head := self._head()) and head.size is None:
            raise lacks_ranges(self.path)
        return head.size if head else None

    def is_file(self) -> bool:
        return _look_for(self.path) is not None

    def stamp(self) -> Stamp | None:
        with suppress(FileNotFoundError):
            head = _look_for(self.path) if _is_optional(self.path) else self._head()
            return _stamp(self.path, head) if head else None
        return None

    def array_stamps(self, ndim: int) -> Iterator[Stamp]:
        """Only of its metadata: asking for each chunk would double a job's requests."""
        if stamp := (self / "zarr.json").stamp():
            yield stamp
        else:
            yield from filter(None, ((self / name).stamp() for name in (".zarray", ".zattrs")))

    def present(self, names: Collection[str], prefix: str) -> set[str]:
        def read(wanted: ByteRange) -> bytes | None:
            return head.data if (head := _look_for(self.path / wanted.key)) else None

        def keep(wanted: ByteRange, data: bytes | None) -> None:
            if data is not None:
                found.add(wanted.key)

        found: set[str] = set()
        read_overlapping(read, (ByteRange(name, 0, 1) for name in names), keep, 1, _READS_AT_ONCE)
        # A download link may give one file, whatever name it ends in.
        return set() if found and (self / f"{prefix}{_MADE_UP}").is_file() else found

    def glob(self) -> tuple[StoragePath, list[str]]:
        if glob.has_magic("/".join(self.path.parts[1:])):
            raise PoolingError(
                f"A web server cannot be searched for {self.path}. Give each file's URL: a list "
                "of them is a series or a mosaic."
            )
        return self.path, []

    def _refuse_listing(self, *_: Any, **__: Any) -> NoReturn:
        raise PoolingError(
            f"A web server cannot be listed. Type the URL of a file or a store below {self.path}/."
        )

    def _refuse_writing(self, *_: Any, **__: Any) -> NoReturn:
        raise read_only(self.path)

    folders = files = names = scan = member = _refuse_listing
    check_writable = write = put = put_files = put_at = receive = _refuse_writing
    local_scratch = open = read = delete = remove_folder = _refuse_writing

    def _read_range(self, wanted: ByteRange) -> bytes | None:
        path = self.path / wanted.key
        read = _look_for if wanted.key and _is_optional(path) else fetch
        return answer.data if (answer := read(path, wanted.start, wanted.stop)) else None

    def _head(self) -> Answer | None:
        """A file's first bytes, or None for a store. It raises if neither is there."""
        is_named_store = self.path.suffix == ".zarr"
        if is_named_store and self._is_store():
            return None
        try:
            if head := fetch(self.path, 0, HEAD_BYTES):
                return head
            raise FileNotFoundError(errno.ENOENT, "Not found", str(self.path))
        # For a folder, servers send any of these.
        except (FileNotFoundError, WithheldError, NotAllowedError):
            if not is_named_store and self._is_store():
                return None
            self.glob()
            raise

    def _is_store(self) -> bool:
        for key in (*METADATA, *ICECHUNK):
            with suppress(WithheldError):
                if fetch(self.path / key, 0, HEAD_BYTES):
                    return True
        return False


def _is_optional(path: WebPath) -> bool:
    """Zarr's documents and xpool's marks are looked for where they may not be. No chunk is one."""
    return path.name in METADATA or path.name.startswith(".")


def _look_for(path: WebPath, start: int = 0, stop: int | None = HEAD_BYTES) -> Answer | None:
    """Some servers deny all that they lack, or send a page for it. A made-up name tells."""
    try:
        return fetch(path, start, stop)
    except WithheldError:
        try:
            fetch(path.with_name(path.name + _MADE_UP), 0, HEAD_BYTES)
        except WithheldError:
            return None
        raise


def _stamp(path: WebPath, head: Answer) -> Stamp:
    # A cache weakens the tag of what it may compress, and Apache adds to it.
    tag = head.headers.get("ETag", "").removeprefix("W/").strip('"').removesuffix("-gzip")
    size = str(head.size or head.headers.get("Content-Length"))
    contents = stamps.digest(str(path), size, tag, head.data)
    return Stamp(contents, hints=0 if tag else stamps.digest(str(path), _modified(head)))


def _modified(head: Answer) -> str:
    """Empty if it is the present, which some servers give for any file."""
    modified: str = head.headers.get("Last-Modified", "")
    with suppress(ValueError, TypeError):
        age = parsedate_to_datetime(head.headers.get("Date", "")) - parsedate_to_datetime(modified)
        return modified if age.total_seconds() > 1 else ""
    return modified
