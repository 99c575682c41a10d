"""Listing the data roots, at a cost that does not grow with a folder."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import Literal

from pydantic import BaseModel, Field

from xpool.jobs.files import Files
from xpool.schema.formats import FORMATS
from xpool.storage import open_store
from xpool.storage.faults import storage_faults
from xpool.storage.paths import StoragePath, counting_order, is_in_any, is_inside
from xpool.storage.stores import ABSENT, METADATA, ListedName
from xpool_kernels import PoolingError

_MOST_ENTRIES = 500
_TIFF = FORMATS["geotiff"].suffixes
_JOINED = (
    *FORMATS["netcdf"].suffixes,
    *FORMATS["zarr"].suffixes,
    *_TIFF,
    *(".h5", ".hdf5", ".grib", ".grb", ".grib2", ".grb2"),
)


class Entry(BaseModel):
    name: str
    path: str = Field(description="Use it as a job's source, or as the next folder's path.")
    kind: Literal["folder", "store", "file"] = Field(description="A store is a Zarr store.")
    size: int | None = Field(None, description="Of a file, in bytes.")


class Series(BaseModel):
    path: str = Field(description="A glob. As a job's source, it joins the files into one.")
    pattern: str = Field(description="Its last part.")
    count: int = Field(description="Of the entries that it matches.")


class Folder(BaseModel):
    path: str = Field(description="Empty for the list of data roots.")
    parent: str | None = Field(description="Null at the top.")
    entries: list[Entry] = Field(description="Folders first. Hidden names are left out.")
    series: list[Series] = Field([], description="One for each suffix that data files share.")
    has_slices: bool = Field(False, description="Its TIFFs are numbered, as slices of a stack are.")
    is_store: bool = Field(False, description="The folder itself is a Zarr store.")
    truncated: bool = Field(False, description="It has more entries. Narrow them with prefix.")


def list_folder(files: Files, path: str, prefix: str) -> Folder:
    if not path and len(files.roots) > 1:
        roots = [_root_entry(files, one) for one in files.roots]
        return Folder(path="", parent=None, entries=roots)
    folder = files.source(path or ".")
    if not is_in_any(folder, files.roots):
        raise _no_folder(path)
    found, truncated = _scan(folder, path, prefix)
    entries = [entry for one in found if (entry := _entry(files, folder, one))]
    entries.sort(key=lambda one: (one.kind != "folder", counting_order(one.name.casefold())))
    return Folder(
        path=_path(files, folder),
        parent=_parent(files, folder),
        entries=entries,
        series=[*_series(files, folder, entries, len(prefix))],
        has_slices=not prefix and _are_slices(entries),
        is_store=any(one.name in METADATA for one in found) or _is_store(folder),
        truncated=truncated,
    )


def _series(
    files: Files, folder: StoragePath, entries: Sequence[Entry], typed: int
) -> Iterator[Series]:
    """Their names agree in the first ``typed`` letters, but for case."""
    by_suffix = defaultdict(list)
    for entry in entries:
        if entry.kind != "folder":
            by_suffix[PurePosixPath(entry.name).suffix].append(entry.name)
    # On a disk, the folders that exist are no part of a pattern.
    place = (glob.escape if open_store(folder).is_remote else str)(_path(files, folder))
    for suffix, names in by_suffix.items():
        if names[1:] and suffix.lower() in _JOINED:
            starts = (name.removesuffix(suffix)[:typed] for name in names)
            letters = ("".join(sorted({*one})) for one in zip(*starts, strict=False))
            start = "".join(f"[{one}]" if one[1:] else glob.escape(one) for one in letters)
            pattern = f"{start}*{suffix}"
            yield Series(path=f"{place}/{pattern}", pattern=pattern, count=len(names))


def _are_slices(entries: Sequence[Entry]) -> bool:
    names = [name for one in entries if (name := one.name.lower()).endswith(_TIFF[:2])]
    return len(names) > 1 and len({re.sub(r"\d+", "0", name) for name in names}) == 1


def _root_entry(files: Files, root: StoragePath) -> Entry:
    is_whole = _is_unlisted_store(root)
    return Entry(name=str(root), path=_path(files, root), kind="store" if is_whole else "folder")


def _is_unlisted_store(folder: StoragePath) -> bool:
    return not open_store(folder).can_list and _is_store(folder)


def _scan(folder: StoragePath, path: str, prefix: str) -> tuple[list[ListedName], bool]:
    """Some of the entries, and whether there may be more."""
    if "/" in prefix or _is_unlisted_store(folder):
        return [], False
    try:
        with storage_faults():
            return open_store(folder).scan(prefix, _MOST_ENTRIES)
    except ABSENT as error:
        raise _no_folder(path) from error
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or type(error).__name__
        raise PoolingError(f"Cannot list {path!r}: {cause}. Choose another folder.") from error


def _entry(files: Files, folder: StoragePath, found: ListedName) -> Entry | None:
    """None for what is hidden, cannot be named in JSON, or may not be read."""
    if not found.name or found.name.startswith("."):
        return None
    location = folder / found.name
    path = _path(files, location)
    try:
        path.encode()
        files.source(path)
    except (PoolingError, UnicodeError):
        return None
    if found.size is not None:
        return Entry(name=found.name, path=path, kind="file", size=found.size)
    return Entry(name=found.name, path=path, kind="store" if _is_store(location) else "folder")


def _is_store(folder: StoragePath) -> bool:
    if open_store(folder).is_remote:
        # A look inside would cost a request for each folder.
        return folder.name.endswith(".zarr")
    return any(os.path.isfile(f"{folder}/{one}") for one in METADATA)  # noqa: PTH113 (never raises)


def _path(files: Files, location: StoragePath) -> str:
    """The shortest name that a job would take for it."""
    first = files.roots[0]
    if not is_inside(location, first):
        return str(location)
    relative = str(location)[len(str(first).rstrip(os.sep)) :].strip(os.sep) or "."
    return f"./{relative}" if relative.startswith(("~", "upload:", "job:")) else relative


def _parent(files: Files, folder: StoragePath) -> str | None:
    inside = [root for root in files.roots if is_inside(folder, root)]
    if any(not is_inside(root, folder) for root in inside):
        return _path(files, folder.parent)
    return "" if len(files.roots) > 1 else None


def _no_folder(path: str) -> PoolingError:
    return PoolingError(f"There is no folder {path!r}. Choose one that is listed.")
