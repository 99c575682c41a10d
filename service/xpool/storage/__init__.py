"""Where bytes are kept: a folder, an object store, a web server or a zip file."""

from pathlib import Path

from xpool.storage.disk import DiskStore
from xpool.storage.paths import DataRoots, StoragePath, confined
from xpool.storage.stores import WritableStore
from xpool.storage.urls import WebPath


def open_store(path: StoragePath, roots: DataRoots | None = None) -> WritableStore:
    """Nothing needs to be there yet. ``roots`` confine a `File` and the reading of Zarr keys."""
    if isinstance(path, Path):
        return DiskStore(path, roots)
    if isinstance(path, WebPath):
        from xpool.storage.web import WebStore

        return WebStore(confined(path, roots), roots)
    from xpool.storage.objects import ObjectStore

    return ObjectStore(path, roots)


def holds_anything(path: StoragePath) -> bool:
    store = open_store(path)
    return store.is_file() or next(store.files(), None) is not None
