"""A result's bytes, fetched in ranges: as a file and as a Zarr store."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from fsspec import AbstractFileSystem
from fsspec.implementations.asyn_wrapper import AsyncFileSystemWrapper
from zarr.storage import FsspecStore

from xpool.client.connection import Connection, ServiceError
from xpool.storage.ranged import PageCache, RangedFile
from xpool.storage.stores import ByteRange, OnBytes


@dataclass(frozen=True)
class RemoteFile:
    """A result that is one file on a service."""

    connection: Connection
    path: str
    size: int
    is_remote = True

    def open(self) -> Any:
        return RangedFile(PageCache(self.read_ranges, self.size))

    def read_ranges(self, ranges: Iterable[ByteRange], use: OnBytes, size: int) -> None:
        for one in ranges:
            use(one, _read(self.connection, self.path, one.start, one.stop))


def remote_store(connection: Connection, path: str) -> FsspecStore:
    """It lists nothing, so it needs consolidated metadata."""
    keys = AsyncFileSystemWrapper(_ResultKeys(connection, path), asynchronous=True)
    return FsspecStore(keys, read_only=True, path=path)


class _ResultKeys(AbstractFileSystem):  # type: ignore[misc]
    """A file system that reads the keys of one Zarr result."""

    cachable = False

    def __init__(self, connection: Connection, root: str) -> None:
        super().__init__()
        self._connection, self._root = connection, root

    def cat_file(self, path: str, start: int | None = None, end: int | None = None) -> bytes:
        try:
            return _read(self._connection, quote(path), start, end)
        except ServiceError as error:
            if error.status != 404:
                raise
        # An absent chunk reads as missing values, but a proxy with no service says 404 to all.
        self._connection.send("HEAD", self._root)
        raise FileNotFoundError(path)


def _read(connection: Connection, path: str, start: int | None, stop: int | None) -> bytes:
    """A negative start counts from the end."""
    if start is None:
        return connection.send("GET", path).content
    span = start if start < 0 else f"{start}-{'' if stop is None else stop - 1}"
    headers = {"Range": f"bytes={span}", "Accept-Encoding": "identity"}
    response = connection.send("GET", path, headers=headers)
    # A proxy may ignore the range.
    return response.content if response.status_code == 206 else response.content[start:stop]
