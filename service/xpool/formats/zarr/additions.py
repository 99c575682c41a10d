"""Keys and metadata of a Zarr result that its marker does not account for."""

import json
import re
import zipfile
from collections.abc import Callable
from typing import Any

from xpool.boxes import chunk_counts
from xpool.formats.zarr.completeness import HAS_FILL_CHUNKS, array_of, written_grids
from xpool.formats.zarr.marker import DOCUMENTS, MARKER, RECORD, Marker, read_documents
from xpool.formats.zarr.nodes import Documents
from xpool.storage.files import File
from xpool.storage.paths import StoragePath
from xpool.storage.stores import Store, WritableStore
from xpool.storage.zipped import ZipStore

# What a file manager, a network disk or GDAL's statistics leave by themselves.
_LITTER = re.compile(r"\.DS_Store|\._.*|Thumbs\.db|\.nfs[0-9a-f]+|pam\.aux\.xml")
OWN_NAMES = (*DOCUMENTS, ".zmetadata", MARKER, RECORD, HAS_FILL_CHUNKS)
_CHUNK_NAME = re.compile(r"c|\d+(\.\d+)*")


def is_zarr_name(name: str) -> bool:
    """Whether a result could have a file of this name."""
    return name in OWN_NAMES or bool(_CHUNK_NAME.fullmatch(name) or _LITTER.fullmatch(name))


def in_zip(file: File, new: StoragePath | None) -> str | None:
    try:
        store = ZipStore.of(file)
    except (zipfile.BadZipFile, ValueError):
        return None
    return _in_store(store, marker) if (marker := Marker.read(store)) else None


def in_folder(store: WritableStore, marker: Marker) -> str | None:
    """A marker without digests leaves only the files' times to show what was written again."""
    written = None if marker.documents else _time_of_marking(store)

    def is_later(key: str) -> bool:
        # The root's metadata is put in place after the marker.
        return written is not None and "/" in key and (store.path / key).stat().st_mtime > written

    return _in_store(store, marker, is_later)


def in_metadata(store: Store, marker: Marker) -> str | None:
    """Only what writing the metadata again would lose or hide. It lists no chunks."""
    try:
        root = Documents(store, trusts_summary=False).root()
        if added := [name for name in root.members if name not in marker.members] if root else []:
            return repr(added[0])
        known = read_documents(store, marker.documents, marker.accounts_for)
    except (ValueError, TypeError):
        return "metadata that cannot be read"
    return next((_changed(key) for key in marker.documents if not known.get(key)), None)


def _changed(key: str) -> str:
    return f"steps or attributes in {key!r}"


def _in_store(
    store: Store, marker: Marker, is_later: Callable[[str], bool] = lambda _: False
) -> str | None:
    grids = written_grids(store, marker)
    counts = {path: chunk_counts(*grid) for path, grid in grids.items()}
    nodes = {"", *grids, *(path.rpartition("/")[0] for path in (*grids, *marker.documents))}
    documents = []
    for key in store.files():
        path, _, name = key.rpartition("/")
        if path in nodes and name in OWN_NAMES:
            if name in DOCUMENTS:
                documents.append(key)
        elif array_of(key, counts) is None and not _LITTER.fullmatch(name):
            return repr(key)

    def has_changed(key: str, data: bytes) -> bool:
        try:
            if marker.documents:
                return not marker.accounts_for(key, data)
            shape = None if key.endswith(".zattrs") else json.loads(data).get("shape")
            has_grown = shape is not None and tuple(shape) != grids[key.rpartition("/")[0]].shape
        except (ValueError, LookupError, TypeError, AttributeError):
            return True
        return has_grown or is_later(key)

    found = read_documents(store, documents, has_changed)
    return next((_changed(key) for key in found if found[key]), None)


def _time_of_marking(store: WritableStore) -> float | None:
    """None in a download or a plain copy, whose files have the times of copying."""
    status: Any = (store.path / MARKER).stat()
    # xpool renames the marker into place, and that moves only its change time.
    is_copy = not store.is_remote and status.st_ctime_ns <= status.st_mtime_ns
    return None if is_copy else float(status.st_mtime)
