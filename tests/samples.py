"""Small generated datasets."""

import fnmatch
import os

import numpy as np
import xarray as xr


def ocean(times=3, rows=20, columns=36, seed=0):
    """Temperatures with a land mask, on a global grid."""
    rng = np.random.default_rng(seed)
    sst = rng.normal(15, 8, (times, rows, columns)).astype("float32")
    sst[:, rng.random((rows, columns)) < 0.3] = np.nan
    return xr.Dataset(
        {"sst": (("time", "lat", "lon"), sst, {"units": "degC"})},
        coords={
            "time": xr.date_range("2020-01-01", periods=times),
            "lat": (np.arange(rows) + 0.5) * 180 / rows - 90,
            "lon": (np.arange(columns) + 0.5) * 360 / columns,
        },
    )


def other_grid():
    """Only coordinates, with other names, direction and longitudes than the ocean's."""
    return xr.Dataset(
        coords={"latitude": np.arange(75.0, -90, -30), "longitude": np.arange(-157.5, 180, 45)}
    )


def assert_same_bits(actual, expected):
    assert (actual.dims, actual.dtype) == (expected.dims, expected.dtype)
    xr.testing.assert_equal(actual, expected)
    assert actual.fillna(0).values.tobytes() == expected.fillna(0).values.tobytes()


def names_below(folder, pattern):
    """Unlike rglob, it passes over a folder that a service removes meanwhile."""
    names = (name for _, folders, files in os.walk(folder) for name in folders + files)
    return sorted(fnmatch.filter(names, pattern))


def leftovers(folder):
    return names_below(folder, ".xpool-*")
