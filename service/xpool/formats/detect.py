"""Opening a file by what it holds, whatever it is called."""

from importlib import import_module

import xarray as xr

from xpool.errors import explain
from xpool.formats.zarr import is_store
from xpool.storage import Bounds, Place
from xpool_kernels import PoolingError

_HDF5 = b"\x89HDF\r\n\x1a\n"
_READERS = {
    (b"CDF\x01", b"CDF\x02", b"CDF\x05", _HDF5): "netcdf",
    (b"II*\x00", b"MM\x00*", b"II+\x00", b"MM\x00+"): "tiff",
    (b"\x93NUMPY",): "npy",
    (b"PK\x03\x04",): "zarr",
}
_AGAIN = "Copy or download it again."
_CONVERT = "Convert it to NetCDF, Zarr or GeoTIFF."
_LOOKALIKES = {
    (b"<!doctype html", b"<html", b"<head"): (
        "it is an HTML page, as a failed download or a sign-in leaves. Download it again."
    ),
    (b"<",): "it is XML text, such as a server's error or a VRT. Give the data file itself.",
    (b"version https://git-lfs",): "it is a Git LFS pointer. Fetch the file with git lfs pull.",
    (b"\x1f\x8b", b"bzh"): "it is compressed as a whole. Unpack it first.",
    (b"grib",): f"it is GRIB. {_CONVERT}",
    (b"\x0e\x03\x13\x01",): f"it is HDF4. {_CONVERT}",
}


def open_file(
    path: Place, group: str | None, shown_as: str, bounds: Bounds | None = None
) -> xr.Dataset:
    if bounds:
        bounds.check(path, shown_as)
    try:
        reader = _reader(path)
        if group and group != "/" and reader not in ("netcdf", "zarr"):
            raise PoolingError("it has no groups. Leave group out.")
        # Imported on demand: GDAL takes long to load.
        dataset: xr.Dataset = import_module(f"xpool.formats.{reader}").read(path, group)
        return dataset
    except PoolingError as error:
        raise PoolingError(f"Cannot read {shown_as!r}: {error}") from error
    except PermissionError as error:
        raise PoolingError(f"Cannot read {shown_as!r}: permission denied. Grant it.") from error
    except Exception as error:  # Each library has exceptions of its own.
        cause = explain(error).replace(str(path), shown_as)
        raise PoolingError(
            f"Cannot read {shown_as!r}: it is truncated or damaged ({cause}). {_AGAIN}"
        ) from error


def _reader(path: Place) -> str:
    if path.is_dir():
        if not is_store(path):
            raise PoolingError(
                "it is a folder, but no Zarr store. For the files in it, use a glob such as '*.nc'."
            )
        return "zarr"
    if not path.is_file():
        raise PoolingError("it is not a regular file. Save the data to one.")
    with path.open("rb") as file:
        head = file.read(4096)
    if not head:
        raise PoolingError(f"it is empty. {_AGAIN}")
    for signatures, reader in _READERS.items():
        if head.startswith(signatures):
            return reader
    if any(head.startswith(_HDF5, offset) for offset in (512, 1024, 2048)):
        return "netcdf"
    start = head.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    for signatures, reason in _LOOKALIKES.items():
        if start.startswith(signatures):
            raise PoolingError(reason)
    raise PoolingError(f"it is not Zarr, NetCDF, TIFF or .npy. {_CONVERT}")
