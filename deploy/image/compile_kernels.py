"""Fills Numba's cache with the kernels of common jobs, for the processor that runs this."""

from itertools import product

import numpy as np
import xarray as xr

import xpool

GEOMETRIES = ({"window": 2}, {"window": 3, "stride": 2, "padding": 1}, {"window": 4})

for dtype, reduction, geometry in product(
    ("float32", "float64", "uint8", "uint16"), ("mean", "max"), GEOMETRIES
):
    planes = np.ones((2, 512, 512), dtype)
    if planes.dtype.kind == "f":
        planes[1, 0, 0] = np.nan  # Missing cells have kernels of their own.
    xpool.pool(xr.DataArray(planes, dims=("time", "y", "x")), reduction, **geometry)
