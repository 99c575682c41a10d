"""Files and folders as streamed answers, from a disk or an object store."""

import io
import re
import zipfile
from collections.abc import Callable, Iterator, Mapping
from urllib.parse import quote

from fastapi import HTTPException, Request, Response
from fastapi.responses import FileResponse, StreamingResponse

from xpool.formats.zarr.completeness import check_complete, checked_keys
from xpool.storage import open_store
from xpool.storage.paths import DataRoots
from xpool.storage.stores import WritableStore

_PIECE = 8 * 2**20


def file_response(
    file: WritableStore, request: Request, media_type: str, filename: str | None = None
) -> Response:
    headers = _attachment(filename) if filename else {}
    if not file.is_remote:
        return FileResponse(str(file.path), media_type=media_type, headers=headers)
    size = file.size() or 0
    part = _range(request.headers, size)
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


def _range(headers: Mapping[str, str], size: int) -> range | None:
    """One range of bytes. HTTP lets a server answer any other Range with the whole."""
    match = re.fullmatch(r"bytes=(\d{0,18})-(\d{0,18})", headers.get("range", ""))
    if not match or not any(match.groups()) or "if-range" in headers:
        return None
    first, last = match.groups()
    if first:
        part = range(int(first), min(int(last or size) + 1, size))
    else:
        part = range(max(size - int(last), 0), size)
    if not part:
        raise HTTPException(
            416, f"The file has {size} bytes.", {"Content-Range": f"bytes */{size}"}
        )
    return part


def _attachment(filename: str) -> dict[str, str]:
    quoted = quote(filename, errors="replace")
    name = f'filename="{filename}"' if quoted == filename else f"filename*=utf-8''{quoted}"
    return {"Content-Disposition": f"attachment; {name}"}
