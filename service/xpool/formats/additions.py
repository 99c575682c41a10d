"""What was added to a result after xpool wrote it, and would be lost if it were replaced."""

import zipfile

from xpool.formats.zarr.additions import in_store
from xpool.formats.zarr.marker import Marker
from xpool.storage.files import File
from xpool.storage.paths import StoragePath
from xpool.storage.zipped import ZipStore


def in_file(path: StoragePath, new: StoragePath | None) -> str | None:
    """A phrase for the first addition. ``new`` would replace the file, once it is computed."""
    with File.at(path).cached() as file, file.open() as stream:
        signature = stream.read(4)
        if signature == b"\x89HDF":
            # Imported on demand: HDF5 and GDAL take long to load.
            from xpool.formats.netcdf.additions import in_netcdf

            return in_netcdf(file, new)
        if signature[:2] in (b"II", b"MM"):
            from xpool.formats.tiff.additions import in_tiff

            return in_tiff(file)
        if signature == b"PK\x03\x04":
            try:
                store = ZipStore.of(file)
            except (zipfile.BadZipFile, ValueError):
                return None
            return in_store(store, marker) if (marker := Marker.read(store)) else None
    return None
