"""One array of (plane, y, x), saved in each way that a reader must handle differently."""

import zipfile
from functools import partial

import numpy as np
import xarray as xr
import zarr

from tests.formats.helpers import UTM, write_tiff, zipped

DIMS = ("band", "y", "x")


def to_zarr(path, values, tile, *, shard=None, **options):
    shards = shard and (1, shard * tile, shard * tile)
    names = {} if options.get("zarr_format") == 2 else {"dimension_names": DIMS}
    array = zarr.create_array(
        path,
        shape=values.shape,
        dtype=values.dtype,
        chunks=(1, tile, tile),
        shards=shards,
        **names | options,
    )
    array[...] = values
    return path


def to_zip(path, values, tile, method, **options):
    return zipped(to_zarr(path, values, tile, **options), method)


def to_netcdf(path, values, tile, format="NETCDF4", records=None, **encoding):
    encoding |= {"chunksizes": (1, tile, tile)} if encoding else {}
    dataset = xr.Dataset({"data": (DIMS, values)}, {"band": np.arange(len(values), dtype="i4")})
    dataset.to_netcdf(path, format=format, encoding={"data": encoding}, unlimited_dims=records)
    return path


def to_tiff(path, values, tile, **profile):
    tiles = {"blockxsize": tile, "blockysize": tile} if profile.get("tiled") else {}
    return write_tiff(path, values, **UTM, **tiles, **profile)


def to_npy(path, values, tile, order="C"):
    with path.open("wb") as file:
        np.save(file, np.asarray(values, order=order))
    return path


LAYOUTS = {
    "zarr3": to_zarr,
    "zarr2": partial(to_zarr, zarr_format=2),
    "shards": partial(to_zarr, shard=4),
    "deflated zip": partial(to_zip, method=zipfile.ZIP_DEFLATED, compressors=None),
    "zipped shards": partial(to_zip, method=zipfile.ZIP_STORED, shard=4),
    "deflated shards": partial(to_zip, method=zipfile.ZIP_DEFLATED, shard=4),
    "netcdf4": partial(to_netcdf, zlib=True, complevel=1),
    "contiguous netcdf4": to_netcdf,
    "netcdf3": partial(to_netcdf, format="NETCDF3_64BIT", records=["band"]),
    "tiles": partial(to_tiff, tiled=True, compress="zstd", zstd_level=1, interleave="band"),
    "pixel tiles": partial(to_tiff, tiled=True, interleave="pixel"),
    "strips": partial(to_tiff, interleave="band"),
    "npy": to_npy,
    "fortran npy": partial(to_npy, order="F"),
}


def noise(*shape):
    return np.random.default_rng(0).random(shape, "float32")
