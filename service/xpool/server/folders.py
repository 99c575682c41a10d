"""Listing the data roots, at a cost that does not grow with a folder."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from operator import attrgetter
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, Field

from xpool.jobs.files import Files
from xpool.storage.faults import storage_faults
from xpool.storage.paths import StoragePath, is_inside
from xpool.storage.stores import METADATA
from xpool_kernels import PoolingError

_MOST_ENTRIES = 500
_MOST_SCANNED = 200_000


class Entry(BaseModel):
    name: str
    path: str = Field(description="Use it as a job's source, or as the next folder's path.")
    kind: Literal["folder", "store", "file"] = Field(description="A store is a Zarr store.")
    size: int | None = Field(None, description="Of a file, in bytes.")


class Folder(BaseModel):
    path: str = Field(description="Empty for the list of data roots.")
    parent: str | None = Field(description="Null at the top.")
    entries: list[Entry] = Field(description="Folders first. Hidden names are left out.")
    is_store: bool = Field(False, description="The folder itself is a Zarr store.")
    truncated: bool = Field(False, description="It has more entries. Narrow them with prefix.")


class _Found(NamedTuple):
    name: str
    is_folder: bool
    size: int | None


def list_folder(files: Files, path: str, prefix: str) -> Folder:
    if not path and files.roots[1:]:
        roots = [Entry(name=str(one), path=_path(files, one), kind="folder") for one in files.roots]
        return Folder(path="", parent=None, entries=roots)
    folder = files.source(path or ".")
    if not any(is_inside(folder, root) for root in files.roots):
        raise _no_folder(path)
    found, truncated = _scan(folder, path, prefix)
    entries = [entry for one in found if (entry := _entry(files, folder, one))]
    return Folder(
        path=_path(files, folder),
        parent=_parent(files, folder),
        entries=sorted(entries, key=_order),
        is_store=any(one.name in METADATA for one in found) or _is_store(folder),
        truncated=truncated,
    )


def _scan(folder: StoragePath, path: str, prefix: str) -> tuple[list[_Found], bool]:
    """Some of the entries, and whether there may be more."""
    try:
        with storage_faults():
            if isinstance(folder, Path):
                return _scan_disk(folder, prefix)
            return _scan_bucket(folder, prefix)
    except (FileNotFoundError, NotADirectoryError) as error:
        raise _no_folder(path) from error
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or type(error).__name__
        raise PoolingError(f"Cannot list {path!r}: {cause}. Choose another folder.") from error


def _scan_disk(folder: Path, prefix: str) -> tuple[list[_Found], bool]:
    with os.scandir(folder) as listing:
        scanned = islice(listing, _MOST_SCANNED)
        matches = sorted(
            (one for one in scanned if one.name.startswith(prefix)), key=attrgetter("name")
        )
        more = next(listing, None) is not None or len(matches) > _MOST_ENTRIES
        return list(_measured(matches[:_MOST_ENTRIES])), more


def _measured(entries: list[os.DirEntry[str]]) -> Iterator[_Found]:
    for one in entries:
        # A link may lead nowhere, and a file may have gone since.
        with suppress(OSError):
            if one.is_dir() or one.is_file():
                yield _Found(one.name, one.is_dir(), None if one.is_dir() else one.stat().st_size)


def _scan_bucket(folder: Any, prefix: str) -> tuple[list[_Found], bool]:
    if folder.protocol != "s3":
        # fsspec offers only whole listings.
        listed = [
            _Found(one["name"].rstrip("/").rpartition("/")[2], one["type"] != "file", one["size"])
            for one in folder.fs.ls(folder.path, detail=True)
        ]
        matches = [one for one in listed if one.name.startswith(prefix)]
        return matches[:_MOST_ENTRIES], len(matches) > _MOST_ENTRIES
    bucket, _, key = f"{folder.path.rstrip('/')}/".partition("/")
    page = folder.fs.call_s3(
        "list_objects_v2", Bucket=bucket, Prefix=key + prefix, Delimiter="/", MaxKeys=_MOST_ENTRIES
    )
    found = [
        _Found(one["Prefix"][len(key) : -1], True, None) for one in page.get("CommonPrefixes", [])
    ]
    found += [
        _Found(one["Key"][len(key) :], False, one["Size"]) for one in page.get("Contents", [])
    ]
    return found, bool(page.get("IsTruncated"))


def _entry(files: Files, folder: StoragePath, found: _Found) -> Entry | None:
    """None for what is hidden, cannot be named in JSON, or may not be read."""
    if not found.name or found.name.startswith("."):
        return None
    place = folder / found.name
    path = _path(files, place)
    try:
        path.encode()
        files.source(path)
    except (PoolingError, UnicodeError):
        return None
    if not found.is_folder:
        return Entry(name=found.name, path=path, kind="file", size=found.size)
    return Entry(name=found.name, path=path, kind="store" if _is_store(place) else "folder")


def _is_store(folder: StoragePath) -> bool:
    if not isinstance(folder, Path):
        # A look inside would cost a request for each folder.
        return folder.name.endswith(".zarr")
    return any(os.path.isfile(folder / mark) for mark in METADATA)  # noqa: PTH113 (never raises)


def _path(files: Files, place: StoragePath) -> str:
    """The shortest name that a job would take for it."""
    first = files.roots[0]
    if not is_inside(place, first):
        return str(place)
    relative = str(place)[len(str(first).rstrip(os.sep)) :].strip(os.sep) or "."
    return f"./{relative}" if relative.startswith(("~", "upload:", "job:")) else relative


def _parent(files: Files, folder: StoragePath) -> str | None:
    inside = [root for root in files.roots if is_inside(folder, root)]
    if any(not is_inside(root, folder) for root in inside):
        return _path(files, folder.parent)
    return "" if files.roots[1:] else None


def _order(entry: Entry) -> tuple[bool, list[str | int]]:
    """Puts frame2 before frame10."""
    parts = re.split(r"(\d+)", entry.name.casefold())
    return entry.kind != "folder", [int(one) if odd % 2 else one for odd, one in enumerate(parts)]


def _no_folder(path: str) -> PoolingError:
    return PoolingError(f"There is no folder {path!r}. Choose one that is listed.")
