"""The store of a key or a prefix in an object store, whose requests overlap.

fsspec's own bulk calls hold every key in memory, and take '*' and '[' in a key for patterns.
"""

import glob
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import chain, islice, takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO, Self, TypeVar

from fsspec.callbacks import Callback
from upath import UPath

from xpool.boxes import MIB
from xpool.storage import stamps
from xpool.storage.faults import answer_of
from xpool.storage.overlapping import read_overlapping
from xpool.storage.paths import DataRoots, StoragePath, locate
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
    is_metadata,
)
from xpool_kernels import PoolingError
from xpool_kernels.stopping import current_stop

_T = TypeVar("_T")
_READS_AT_ONCE, _WRITES_AT_ONCE = 32, 16
_HELD_BYTES = 8 * MIB
_PAGE = 1000

_MOST_PAGES = 10


@dataclass(frozen=True)
class ObjectStore(WritableStore):
    """The object or the prefix at a URL."""

    path: UPath
    roots: DataRoots | None = None
    is_remote = True

    def __truediv__(self, key: str) -> Self:
        return replace(self, path=self.path / key) if key else self

    def parents(self) -> Iterator[tuple[Self, str]]:
        for parent in self.path.parents:
            yield replace(self, path=parent), inner_path(self._name.removeprefix(parent.path))

    def folders(self) -> list[str]:
        return [one.name for one in self._entries() if one.size is None]

    def files(self) -> Iterator[str]:
        return chain.from_iterable(self.pages())

    def pages(self) -> Iterator[dict[str, Any]]:
        """The keys of `files` a page at a time, each with what the store says about it."""
        if self.path.protocol != "s3":
            found = self._fs.find(f"{self._name}/", detail=True)
            yield {key.removeprefix(f"{self._name}/"): info for key, info in found.items()}
            return
        bucket, _, prefix = f"{self._name}/".partition("/")
        query = {"Bucket": bucket, "Prefix": prefix, "MaxKeys": _PAGE}
        while True:
            answer = self._fs.call_s3("list_objects_v2", **query)
            found = {one["Key"].removeprefix(prefix): one for one in answer.get("Contents", [])}
            # Some tools mark a folder with an empty object.
            yield {key: info for key, info in found.items() if key and not key.endswith("/")}
            if not answer.get("IsTruncated"):
                return
            query["ContinuationToken"] = answer["NextContinuationToken"]

    def read_ranges(self, ranges: Iterable[ByteRange], use: OnBytes, size: int) -> None:
        if self.roots:
            self.roots.check(self.path, self.path.name)
        read_overlapping(self._read_range, ranges, use, size, _READS_AT_ONCE)

    def size(self) -> int | None:
        return _size(self._fs.info(self._name))

    def stamp(self) -> Stamp | None:
        with suppress(*ABSENT):
            info = self._fs.info(self._name)
            if _size(info) is not None:
                return stamps.of_object(self._name, info)
        return None

    def array_stamps(self, ndim: int) -> Iterator[Stamp]:
        for page in self.pages():
            for key, info in page.items():
                if all(map(stamps.ARRAY_KEY_PART.fullmatch, key.split("/"))):
                    yield stamps.of_object(f"{self._name}/{key}", info)

    def scan(self, prefix: str, most: int) -> tuple[list[ListedName], bool]:
        if self.path.protocol != "s3":  # fsspec offers only whole listings.
            entries = [one for one in self._entries() if begins_with(one.name, prefix)]
            return entries[:most], len(entries) > most
        found: dict[str, ListedName] = {}
        has_more = False
        # S3 matches by letter case, so other spellings are sought under their first letter.
        for start in dict.fromkeys((prefix, prefix[:1].lower(), prefix[:1].upper())):
            for entries, is_cut in islice(self._pages(start), _MOST_PAGES):  # noqa: B007
                found |= {one.name: one for one in entries if begins_with(one.name, prefix)}
                if len(found) > most:
                    return [*found.values()][:most], True
            has_more |= is_cut
        return [*found.values()], has_more

    def _pages(self, start: str) -> Iterator[tuple[list[ListedName], bool]]:
        """Each with whether another follows."""
        bucket, _, key = f"{self._name}/".partition("/")
        query = {"Bucket": bucket, "Prefix": key + start, "Delimiter": "/"}
        while True:
            page = self._fs.call_s3("list_objects_v2", **query)
            folders = [(one["Prefix"][:-1], None) for one in page.get("CommonPrefixes", [])]
            files = [(one["Key"], one["Size"]) for one in page.get("Contents", [])]
            is_cut = bool(page.get("IsTruncated"))
            yield [ListedName(name[len(key) :], size) for name, size in folders + files], is_cut
            if not is_cut:
                return
            query["ContinuationToken"] = page["NextContinuationToken"]

    def present(self, names: Collection[str], prefix: str) -> set[str]:
        found = self._fs.find(self._name, maxdepth=1, prefix=prefix)
        return {key.rpartition("/")[2] for key in found} & {*names}

    def glob(self) -> tuple[StoragePath, list[str]]:
        base = "/".join(takewhile(lambda name: not glob.has_magic(name), self._name.split("/")))
        if base in ("", self._name):
            return self.path, []
        keys = [key.removeprefix(f"{base}/") for key in self._fs.glob(self._name)]
        shown = [key for key in keys if "/." not in f"/{key}"]  # As on a disk.
        return locate(f"{self.path.protocol}://{base}"), shown

    def member(self, key: str) -> Self | None:
        is_plain = len(key) < 200 and key.isprintable() and not {"", ".", ".."} & {*key.split("/")}
        return self / key if is_plain or not key else None

    def open(self) -> BinaryIO:
        return self.path.open("rb", cache_type="none")

    def read(self) -> bytes | None:
        with suppress(*ABSENT):
            data: bytes = self._fs.cat_file(self._name)
            return data
        return None

    def check_writable(self) -> None:
        if not self.path.name:
            raise PoolingError(f"The target {self.path} is a whole bucket. Name a path inside it.")
        bucket = self.path.drive
        try:
            with suppress(PermissionError):  # Rights may begin at a prefix.
                self._fs.info(bucket)
        except FileNotFoundError:
            raise PoolingError(f"There is no bucket {bucket!r}. Create it first.") from None

    def write(self, data: bytes, *, durably: bool = False) -> None:
        self._fs.pipe_file(self._name, data)

    def write_if_absent(self, data: bytes) -> None:
        try:
            self._fs.pipe_file(self._name, data, mode="create")
        except OSError as error:
            status, _ = answer_of(error)
            if status == 501:  # The store has no conditional writes.
                self.write(data)
            elif status not in (409, 412) and not isinstance(error, FileExistsError):
                raise

    def put(self, files: Iterable[tuple[UPath, bytes]], scratch: str, final: str) -> int:
        def send(file: tuple[UPath, bytes]) -> None:
            self._fs.pipe_file(file[0].path, file[1])

        waiting, size, count = [], 0, 0
        for file in files:
            waiting.append(file)
            size += len(file[1])
            count += 1
            if size >= _HELD_BYTES:
                _for_each(send, waiting)
                waiting, size = [], 0
        _for_each(send, waiting)
        return count

    def local_scratch(self) -> TemporaryDirectory[str]:
        return TemporaryDirectory(prefix="xpool-")

    def put_files(self, files: Mapping[UPath, Path]) -> None:
        # The hook runs after each part of an upload, on fsspec's own thread.
        stop = current_stop()
        callback = Callback(hooks={"stop": lambda *_, **__: stop.check()})
        for path, file in files.items():
            self._fs.put_file(file, path.path, callback=callback)

    @contextmanager
    def receive(self, name: str) -> Iterator[BinaryIO]:
        file = self._fs.open(f"{self._name}/{name}", "wb", block_size=32 * MIB)
        try:
            yield file
            file.close()
        except BaseException:
            with suppress(Exception):
                file.discard()
            file.closed = True  # Or it would be sent as it is when it is collected.
            raise

    def put_at(self, target: UPath) -> None:
        self._fs.cp_file(self._name, target.path)

    def copy(self, target: Self, keys: Iterable[str]) -> None:
        """The store copies them itself: no data passes through this process."""
        _for_each(lambda k: self._fs.cp_file(f"{self._name}/{k}", f"{target._name}/{k}"), keys)

    def delete(self, key: str = "") -> None:
        with suppress(FileNotFoundError):
            self._fs.rm_file(f"{self._name}/{key}" if key else self._name)

    def remove_folder(self, keep: str = "", between: Callable[[], None] = lambda: None) -> None:
        """Metadata goes first: a Zarr store without some chunks would still open."""
        _for_each(self.delete, METADATA)
        for is_due in (is_metadata, lambda key: key != keep):
            for page in self.pages():
                between()
                _for_each(self.delete, filter(is_due, page))

    def abort_uploads(self, is_abandoned: IsAbandoned = lambda *_: True) -> None:
        if self.path.protocol != "s3":
            return
        bucket, _, key = self._name.partition("/")
        try:
            for upload in self._uploads(bucket, key):
                inside = upload["Key"].removeprefix(key)
                name = inside[1:].partition("/")[0]
                now = datetime.now(UTC)
                age = now - (upload.get("Initiated") or now)
                if inside[:1] in ("", "/") and is_abandoned(name, age):
                    with suppress(FileNotFoundError):
                        self._fs.abort_mpu(bucket, upload["Key"], upload["UploadId"])
        except OSError as error:
            # Listing and aborting are rights of their own, which a job does not need.
            if answer_of(error)[0] not in (403, 404, 405, 501):
                raise

    @property
    def _fs(self) -> Any:
        return self.path.fs

    @property
    def _name(self) -> str:
        """The bucket and the key, as fsspec takes them."""
        return self.path.path.rstrip("/")

    def _entries(self) -> list[ListedName]:
        found = {one["name"].rstrip("/"): one for one in self._fs.ls(self._name, detail=True)}
        found.pop(self._name, None)
        return [ListedName(name.rpartition("/")[2], _size(info)) for name, info in found.items()]

    def _read_range(self, wanted: ByteRange) -> bytes | None:
        name = f"{self._name}/{wanted.key}".rstrip("/")
        try:
            data: bytes = self._fs.cat_file(name, start=wanted.start, end=wanted.stop)
        except FileNotFoundError:
            return None
        except OSError as error:
            # The answer for a range that starts past the end, as any does in an empty object.
            if answer_of(error)[0] == 416:
                return b""
            raise
        return data

    def _uploads(self, bucket: str, prefix: str) -> Iterator[dict[str, Any]]:
        query = {"Bucket": bucket, "Prefix": prefix}
        while True:
            answer = self._fs.call_s3("list_multipart_uploads", **query)
            yield from answer.get("Uploads", [])
            if not answer.get("IsTruncated") or "NextUploadIdMarker" not in answer:
                return
            query["KeyMarker"] = answer.get("NextKeyMarker", "")
            query["UploadIdMarker"] = answer["NextUploadIdMarker"]


def _size(info: Mapping[str, Any]) -> int | None:
    return None if info["type"] == "directory" else int(info["size"])


def _for_each(action: Callable[[_T], object], items: Iterable[_T]) -> None:
    with ThreadPoolExecutor(_WRITES_AT_ONCE) as threads:
        list(threads.map(action, items))
