"""Small maps on many kinds of grid, and overlaps that are worked out the slow way."""

import numpy as np
import rioxarray  # noqa: F401 (adds the rio accessor)
import xarray as xr
from affine import Affine

import xpool

NORTH, EAST = {"units": "degrees_north"}, {"units": "degrees_east"}


def pool(source, reduction="mean", **options):
    return xpool.pool(source, reduction, engine="numpy", **options)


def backward(source, grad, reduction="mean", **options):
    return xpool.pool_backward(source, grad, reduction, engine="numpy", **options)


def on(**coords):
    """A dataset with one variable, ``v``. Each coordinate is its values and its attributes."""
    shape = [len(values) for values, _ in coords.values()]
    values = 1 + np.random.default_rng(0).random(shape)
    return xr.Dataset({"v": (list(coords), values)}, {n: (n, *one) for n, one in coords.items()})


def globe(lat, lon, names=("lat", "lon")):
    return on(**{names[0]: (lat, NORTH), names[1]: (lon, EAST)})


def era(step=5.0):
    """With rows on the poles, from the north."""
    return globe(np.arange(90, -90.1, -step), np.arange(0, 360, step))


def raster(shape, step, west=500_010.0, north=6_000_020.0, crs="EPSG:32633"):
    """As rioxarray opens one: its coordinates have no attributes."""
    y, x = (np.arange(size) + 0.5 for size in shape)
    array = on(y=(north - step * y, {}), x=(west + step * x, {})).v
    return array.rio.write_crs(crs).rio.write_transform(Affine(step, 0, west, 0, -step, north))


def bounded(dataset, vertex="bnds", suffix="_bnds", **ends):
    for name, values in ends.items():
        dataset = dataset.assign({name + suffix: ((name, vertex), np.asarray(values))})
        dataset[name].attrs["bounds"] = name + suffix
    return dataset


def around(centres, width):
    return np.asarray(centres)[:, None] + [-width / 2, width / 2]


def ends_of(dataset, name):
    if "bounds" in dataset[name].attrs:
        ends, centres = dataset[dataset[name].bounds].values, dataset[name].values[:, None]
        return np.sort(ends - 360 * np.round((ends - centres) / 360))
    centres = np.unwrap(dataset[name].values.astype(float), period=360)
    edges = np.convolve(np.pad(centres, 1, "reflect", reflect_type="odd"), [0.5, 0.5], "valid")
    return np.sort(np.c_[edges[:-1], edges[1:]])


def shares(source, target, name):
    """For each target cell and each source cell."""
    ours, theirs = ends_of(source, name), ends_of(target, name)
    if name == "lat":
        ours, theirs = (np.sin(np.radians(one.clip(-90, 90))) for one in (ours, theirs))
    laps = (-720, -360, 0, 360, 720) if name == "lon" else (0,)
    common = sum(
        (
            np.minimum(theirs[:, 1:], ours[:, 1] + lap)
            - np.maximum(theirs[:, :1], ours[:, 0] + lap)
        ).clip(0)
        for lap in laps
    )
    return np.where(common > 1e-11, common, 0) / np.diff(ours)[:, 0]


def slow_sum(source, target):
    rows, columns = (shares(source, target, name) for name in ("lat", "lon"))
    sums = rows @ source.v.transpose("lat", "lon").values @ columns.T
    return np.where(sums > 0, sums, np.nan)
