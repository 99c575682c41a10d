"""Opening a file by what it holds, whatever it is called."""

import re
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import TYPE_CHECKING

import xarray as xr

from xpool.errors import either
from xpool.formats.glances import Glance, Matters
from xpool.formats.references import ICECHUNK_REPOSITORY, KERCHUNK, is_icechunk, is_kerchunk
from xpool.formats.refusals import opening
from xpool.formats.variables import indexed
from xpool.formats.zarr.conventions import with_stated_place
from xpool.labels.dims import with_own_dims
from xpool.schema.formats import FORMATS, HDF5, NPZ, Format, find_glance, find_reader, load
from xpool.storage import open_store
from xpool.storage.files import COPY_AGAIN, File
from xpool.storage.paths import DataRoots, StoragePath, counting_order
from xpool.storage.stores import METADATA, Store, WritableStore
from xpool.storage.zipped import ZipStore
from xpool_kernels import PoolingError

if TYPE_CHECKING:
    from xpool.formats.zarr.ome_images import Images

_CONVERT = "Convert it to NetCDF, Zarr or GeoTIFF."
_LATER = re.compile(rb"^<VRTDataset|GRIB(?=...[\x01\x02])", re.DOTALL)
_LOOKALIKES = {
    (b"<!doctype html", b"<html", b"<head"): (
        "it is an HTML page, as a failed download or a sign-in leaves. Download it again."
    ),
    (b"{",): "it is JSON. Give the data that it describes: a file, or a Zarr store's folder.",
    tuple(b"\x80%c" % version for version in range(2, 6)): (
        f"it is a Python pickle, which can run any code. {_CONVERT}"
    ),
    (b"<",): "it is XML text, such as a server's error. Give the data file itself.",
    (b"version https://git-lfs",): "it is a Git LFS pointer. Fetch the file with git lfs pull.",
    (b"\x1f\x8b", b"bzh"): "it is compressed as a whole. Unpack it first.",
    (b"\x0e\x03\x13\x01",): f"it is HDF4. {_CONVERT}",
}


def open_file(
    path: StoragePath, group: str | None, shown_as: str, roots: DataRoots | None = None
) -> xr.Dataset:
    return indexed(open_unindexed(path, group, shown_as, roots))


def open_unindexed(
    path: StoragePath,
    group: str | None,
    shown_as: str,
    roots: DataRoots | None = None,
    variables: Collection[str] = (),
) -> xr.Dataset:
    """A format may need to know the ``variables`` that are wanted, and leave others out."""
    with opening(path, shown_as, roots):
        return with_stated_place(with_own_dims(_open(path, group, roots, variables)))


def glance_at(path: StoragePath, roots: DataRoots | None, matters: Matters) -> Glance | None:
    """None if its format has no glance, or anything is unusual. Opening it then says what."""
    with suppress(Exception), File.at(path, roots).cached() as file, file.open() as stream:
        if name := find_glance(stream.read(8)):
            found: Glance | None = load(name)(file, matters)
            return found
    return None


def open_images(
    path: StoragePath, group: str | None, shown_as: str, roots: DataRoots | None = None
) -> "Images | None":
    """None unless it is an OME-Zarr that holds several."""
    with opening(path, shown_as, roots):
        store: Store = (whole := open_store(path, roots))
        if (size := whole.size()) is not None:
            if _recognise(file := File(whole, size))[0].name != "zarr":
                return None
            store = ZipStore.of(file)
        images: Images | None = load("zarr.ome_images:read_images")(store, group)
        if images:
            images.datasets = {
                key: indexed(with_stated_place(one)) for key, one in images.datasets.items()
            }
        return images


def _open(
    path: StoragePath, group: str | None, roots: DataRoots | None, variables: Collection[str]
) -> xr.Dataset:
    store = open_store(path, roots)
    if (size := store.size()) is None:
        return _open_folder(store, group, variables)
    with File(store, size).cached() as file:
        format, reader = _recognise(file)
        dataset: xr.Dataset = load(reader)(file, group, *[variables] * format.takes_variables)
        dataset.encoding["has_sidecars"] = bool(format.sidecars) and "ome" not in dataset.encoding
        return dataset


def _open_folder(store: WritableStore, group: str | None, variables: Collection[str]) -> xr.Dataset:
    is_zarr = any((store / name).is_file() for name in METADATA)
    if not is_zarr and is_icechunk(store):
        raise PoolingError(ICECHUNK_REPOSITORY)
    slices = [] if is_zarr else _tiffs_in(store)
    read: Callable[..., xr.Dataset] = load(
        "tiff.opening:read_folder" if slices else "zarr.reader:read_store"
    )
    return read(slices, group, store.roots) if slices else read(store, group, variables)


def _tiffs_in(folder: WritableStore) -> list[StoragePath]:
    """Without hidden ones, such as those that macOS leaves on a shared disk."""
    names = (name for name in folder.names() if name.lower().endswith((".tif", ".tiff")))
    return [folder.path / name for name in sorted(names, key=counting_order) if name[0] != "."]


def _has_user_block(file: File) -> bool:
    """HDF5 may begin at any power of two from 512."""
    with file.open() as stream:
        for power in range(9, (file.size - 1).bit_length()):
            stream.seek(2**power)
            if stream.read(8) in HDF5:
                return True
    return False


def _recognise(file: File) -> tuple[Format, str]:
    with file.open() as stream:
        head = stream.read(4096)
    if not head:
        raise PoolingError(f"it is empty. {COPY_AGAIN}")
    if head.startswith(b"PK") and head[30:][: int.from_bytes(head[26:28], "little")].endswith(
        b".npy"
    ):
        head = NPZ[0]
    if found := find_reader(head) or (_has_user_block(file) and find_reader(HDF5[0])):
        return found
    start = re.sub(rb"^(\xef\xbb\xbf)?(\s|<\?xml.*?>|<!--.*?-->)*", b"", head, flags=re.DOTALL)
    # A VRT may follow a declaration of XML, and GRIB a bulletin's header.
    if (later := _LATER.search(start)) and (found := find_reader(later[0])):
        return found
    if start.startswith(b"{") and is_kerchunk(start):
        raise PoolingError(KERCHUNK)
    for signatures, reason in _LOOKALIKES.items():
        if start.lower().startswith(signatures):
            raise PoolingError(reason)
    known = either(one.title for one in FORMATS.values() if one.readers)
    raise PoolingError(f"it is not {known}. {_CONVERT}")
