"""A result's bytes, fetched in ranges: as a file and as a Zarr store."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass
from typing import Any, NoReturn
from urllib.parse import quote

from zarr.abc.buffer import Buffer, BufferPrototype
from zarr.abc.store import ByteRequest, OffsetByteRequest, RangeByteRequest, Store

from xpool.client.connection import Connection, ServiceError
from xpool.storage.ranged import PageCache, RangedFile
from xpool.storage.stores import ByteRange, OnBytes


@dataclass(frozen=True)
class RemoteFile:
    """A result that is one file on a service."""

    connection: Connection
    path: str
    size: int

    def open(self) -> Any:
        return RangedFile(PageCache(self._read_ranges, self.size))

    def _read_ranges(self, ranges: Iterable[ByteRange], use: OnBytes, size: int) -> None:
        for one in ranges:
            part = RangeByteRequest(one.start, one.stop or self.size)
            use(one, _read(self.connection, self.path, part))


class RemoteStore(Store):
    """A Zarr result on a service. It lists nothing, so it needs consolidated metadata."""

    supports_writes = supports_deletes = supports_listing = False

    def __init__(self, connection: Connection, path: str) -> None:
        super().__init__(read_only=True)
        self._connection, self._path = connection, path

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RemoteStore) and repr(self) == repr(other)

    def __repr__(self) -> str:
        return f"{self._connection.url}/{self._path}"

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        data = await asyncio.to_thread(self._fetch, key, byte_range)
        return None if data is None else prototype.buffer.from_bytes(data)

    async def get_partial_values(
        self, prototype: BufferPrototype, key_ranges: Iterable[tuple[str, ByteRequest | None]]
    ) -> list[Buffer | None]:
        return [await self.get(key, prototype, part) for key, part in key_ranges]

    async def exists(self, key: str) -> bool:
        return await asyncio.to_thread(self._fetch, key, None) is not None

    def _fetch(self, key: str, part: ByteRequest | None) -> bytes | None:
        try:
            return _read(self._connection, f"{self._path}/{quote(key)}", part)
        except ServiceError as error:
            if error.status != 404:
                raise
        # An absent chunk reads as missing values, but a proxy with no service says 404 to all.
        self._connection.send("HEAD", self._path)
        return None

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise NotImplementedError("A result on a service can only be read by key.")

    set = delete = _refuse

    def list(self) -> AsyncIterator[str]:
        self._refuse()

    list_prefix = list_dir = _refuse


def _read(connection: Connection, path: str, part: ByteRequest | None) -> bytes:
    if part is None:
        return connection.send("GET", path).content
    if isinstance(part, RangeByteRequest):
        wanted, span = slice(part.start, part.end), f"{part.start}-{part.end - 1}"
    elif isinstance(part, OffsetByteRequest):
        wanted, span = slice(part.offset, None), f"{part.offset}-"
    else:
        wanted, span = slice(-part.suffix, None), f"-{part.suffix}"
    headers = {"Range": f"bytes={span}", "Accept-Encoding": "identity"}
    response = connection.send("GET", path, headers=headers)
    # A proxy may ignore the range.
    return response.content if response.status_code == 206 else response.content[wanted]
