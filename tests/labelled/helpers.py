"""Small labelled inputs, and pooling that needs no compilation."""

from functools import partial

import numpy as np
import xarray as xr

import xpool

pool = partial(xpool.pool, engine="numpy")
pool_backward = partial(xpool.pool_backward, engine="numpy")


def ramp(dtype="float64", **sizes):
    """0, 1, 2, ... along the given dimensions."""
    shape = tuple(sizes.values())
    return xr.DataArray(np.arange(np.prod(shape)).reshape(shape).astype(dtype), dims=list(sizes))


def row(values, dtype=None, /, **attrs):
    return xr.DataArray(np.array([values], dtype), dims=("y", "x"), attrs=attrs)


def globe():
    """Four by six cells that cover the sphere."""
    lat, lon = [-67.5, -22.5, 22.5, 67.5], np.arange(30.0, 360, 60)
    return ramp(lat=4, lon=6).assign_coords(lat=lat, lon=lon).rename("sst")


def by_two(values, reduce=np.mean):
    """Reduces the 2x2 blocks of the last two axes."""
    *leading, rows, columns = np.shape(values)
    return reduce(np.reshape(values, (*leading, rows // 2, 2, columns // 2, 2)), axis=(-3, -1))


def corners(edges, order=(0, 1, 2, 3)):
    """Four-vertex bounds from a grid of cell corners."""
    four = [edges[:-1, :-1], edges[:-1, 1:], edges[1:, 1:], edges[1:, :-1]]
    return np.stack([four[vertex] for vertex in order], -1)


def curvilinear(lat_edges, lon_edges, order=(0, 1, 2, 3)):
    lat, lon = corners(lat_edges, order), corners(lon_edges, order)
    return xr.Dataset(
        {
            "tos": ramp(j=lat.shape[0], i=lat.shape[1]),
            "lat_vertices": (("j", "i", "vertices"), lat),
            "lon_vertices": (("j", "i", "vertices"), (lon + 180) % 360 - 180),
        },
        {
            "lat": (("j", "i"), lat.mean(-1), {"bounds": "lat_vertices"}),
            "lon": (("j", "i"), (lon.mean(-1) + 180) % 360 - 180, {"bounds": "lon_vertices"}),
        },
    )
