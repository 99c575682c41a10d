"""Where bytes are kept: a folder, an object store or a zip file."""

from pathlib import Path

from xpool.storage.disk import DiskStore
from xpool.storage.paths import DataRoots, StoragePath
from xpool.storage.stores import WritableStore


def open_store(path: StoragePath, roots: DataRoots | None = None) -> WritableStore:
    """Nothing needs to be there yet. ``roots`` confine a `File` and the reading of Zarr keys."""
    if isinstance(path, Path):
        return DiskStore(path, roots)
    from xpool.storage.objects import ObjectStore

    return ObjectStore(path, roots)


def holds_anything(path: StoragePath) -> bool:
    store = open_store(path)
    return store.is_file() or next(store.files(), None) is not None
