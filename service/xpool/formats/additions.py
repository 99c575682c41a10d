"""What was added to a result after xpool wrote it, and would be lost if it were replaced.

Each function gives a phrase that names the first such thing, or None.
"""

import zipfile

from xpool.formats.zarr.additions import in_keys, in_store
from xpool.formats.zarr.marker import Marker
from xpool.storage.files import File, size_of
from xpool.storage.paths import StoragePath
from xpool.storage.zipped import Zipped

__all__ = ["in_file", "in_store"]


def in_file(place: StoragePath, new: StoragePath | None) -> str | None:
    """``new`` is what would replace it, if that has been computed."""
    with File(place, size_of(place) or 0, None).remembered() as file, file.open() as stream:
        signature = stream.read(4)
        if signature == b"\x89HDF":
            # Imported on demand: HDF5 and GDAL take long to load.
            from xpool.formats.netcdf import additions as netcdf

            return netcdf.in_file(file, new)
        if signature[:2] in (b"II", b"MM"):
            from xpool.formats.tiff import additions as geotiff

            return geotiff.in_file(file)
        if signature == b"PK\x03\x04":
            try:
                store, names = Zipped.of(file), zipfile.ZipFile(stream).namelist()
            except (zipfile.BadZipFile, ValueError):
                return None
            files = (name for name in names if not name.endswith("/"))
            keys = (name.removeprefix(f"{store.root}/") for name in files)
            return in_keys(store, marker, keys) if (marker := Marker.read(store)) else None
    return None
