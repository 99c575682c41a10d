"""Small files whose meaning lies in their metadata, and jobs on them."""

import netCDF4
import numpy as np
import rasterio
import xarray as xr

from tests.formats.helpers import UTM, write_tiff
from tests.pyramids import run as pyramid  # noqa: F401 (for the tests beside this)

PLANE = ("y", "x")


def tiff(path, bands, edit=None, **profile):
    write_tiff(path, np.asarray(bands), **UTM | profile)
    if edit:
        with rasterio.open(path, "r+") as raster:
            edit(raster)
    return path


def field(values, dtype=None, /, **attrs):
    """One window of 2x2 cells, or a row of them, from its first row of cells."""
    return xr.DataArray(np.array([values] * 2, dtype), dims=PLANE, attrs=attrs, name="v")


def stored(path, name="v"):
    """A variable of a NetCDF or Zarr result, as it is stored."""
    engine = "zarr" if path.is_dir() else "netcdf4"
    return xr.load_dataset(path, engine=engine, decode_cf=False)[name]


def grid_file(path, format="NETCDF4", **sizes):
    file = netCDF4.Dataset(path, "w", format=format)
    for dim, size in ({"y": 4, "x": 4} | sizes).items():
        file.createDimension(dim, size)
    return file
