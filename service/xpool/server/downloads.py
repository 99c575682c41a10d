"""Files and folders as streamed answers, from a disk or an object store."""

import io
import zipfile
from collections.abc import Callable, Iterator
from email.utils import formatdate
from functools import partial
from tempfile import TemporaryFile
from typing import IO
from urllib.parse import quote

from fastapi import Request, Response
from fastapi.responses import FileResponse, StreamingResponse
from starlette.datastructures import MutableHeaders

from xpool.boxes import MIB
from xpool.formats.zarr.completeness import check_complete, checked_keys
from xpool.server.conditions import is_unchanged, wanted_ranges
from xpool.storage import open_store
from xpool.storage.paths import DataRoots
from xpool.storage.stamps import digest
from xpool.storage.stores import WritableStore

_PIECE = 8 * MIB


def file_response(
    file: WritableStore, request: Request, media_type: str, filename: str | None = None
) -> Response:
    status = file.path.stat()
    size, modified = status.st_size, int(status.st_mtime)
    etag = f'"{digest(str(file.path), size, status.st_mtime):x}"'
    headers = {"ETag": etag, "Last-Modified": formatdate(modified, usegmt=True)}
    if is_unchanged(request.headers, etag, modified):
        return Response(status_code=304, headers=headers)
    headers |= _attachment(filename) if filename else {}
    parts = wanted_ranges(request.headers, etag, modified, size) if request.method == "GET" else []
    if not file.is_remote:
        _restate_range(request, parts)
        return FileResponse(str(file.path), media_type=media_type, headers=headers)
    # HTTP lets a server answer several ranges with the whole.
    part = parts[0] if len(parts) == 1 else None
    sent = range(size) if part is None else part
    headers |= {"Accept-Ranges": "bytes", "Content-Length": str(len(sent))}
    if part is not None:
        headers["Content-Range"] = f"bytes {part.start}-{part.stop - 1}/{size}"
    body = () if request.method == "HEAD" else _pieces(file, sent)
    return StreamingResponse(body, 200 if part is None else 206, headers, media_type)


def zip_response(
    folder: WritableStore, request: Request, filename: str, check: Callable[[], object]
) -> Response:
    """``check`` raises if the folder has gone meanwhile, which breaks the download off."""
    check_complete(confined(folder), _keys(folder))
    body = () if request.method == "HEAD" else _zipped(folder, check)
    return StreamingResponse(body, media_type="application/zip", headers=_attachment(filename))


def spooled_response(content: bytes, media_type: str, filename: str) -> Response:
    """Through a temporary file, so that slow readers hold no memory."""

    def pieces(file: IO[bytes]) -> Iterator[bytes]:
        with file:
            file.seek(0)
            yield from iter(partial(file.read, MIB), b"")

    spool = TemporaryFile()  # noqa: SIM115
    headers = _attachment(filename) | {"Content-Length": str(spool.write(content))}
    return StreamingResponse(pieces(spool), headers=headers, media_type=media_type)


def confined(folder: WritableStore) -> WritableStore:
    """No link in its metadata is followed out of it."""
    return open_store(folder.path, DataRoots((folder.path,)))


class _Pipe(io.RawIOBase):
    """A stream for zipfile, which holds what was written until it is taken."""

    def __init__(self) -> None:
        self._parts: list[bytes] = []

    def write(self, data: object, /) -> int:
        assert isinstance(data, bytes)
        self._parts.append(data)
        return len(data)

    def take(self) -> bytes:
        data, self._parts = b"".join(self._parts), []
        return data


def _zipped(folder: WritableStore, check: Callable[[], object]) -> Iterator[bytes]:
    """The chunks are compressed already."""
    pipe = _Pipe()
    with zipfile.ZipFile(pipe, "w") as archive:
        for key in checked_keys(confined(folder), _keys(folder)):
            file = folder / key
            entry = zipfile.ZipInfo(key)
            entry.file_size, entry.external_attr = file.size() or 0, 0o644 << 16
            with archive.open(entry, "w") as member:
                for piece in _pieces(file, range(entry.file_size)):
                    member.write(piece)
                    yield pipe.take()
        check()
    yield pipe.take()


def _keys(folder: WritableStore) -> Iterator[str]:
    """A link could lead out of the data roots."""
    return (
        key for key in folder.files() if folder.is_remote or not (folder.path / key).is_symlink()
    )


def _pieces(file: WritableStore, part: range) -> Iterator[bytes]:
    with file.open() as opened:
        opened.seek(part.start)
        for start in part[::_PIECE]:
            yield opened.read(min(_PIECE, part.stop - start))


def _restate_range(request: Request, parts: list[range]) -> None:
    """For FileResponse, which refuses in plain text what it should ignore."""
    headers = MutableHeaders(scope=request.scope)
    del headers["If-Range"], headers["Range"]
    if parts:
        headers["Range"] = "bytes=" + ",".join(f"{one.start}-{one.stop - 1}" for one in parts)


def _attachment(filename: str) -> dict[str, str]:
    quoted = quote(filename, errors="replace")
    name = f'filename="{filename}"' if quoted == filename else f"filename*=utf-8''{quoted}"
    return {"Content-Disposition": f"attachment; {name}"}
