"""A small map, and a check of what a picture shows."""

import numpy as np
import xarray as xr

from tests.server.page.visitor import pixels

MIB = 2**20
# As a map shows it: north is the first row.
MAP = np.arange(24.0).reshape(4, 6)
POOLED = MAP.reshape(2, 2, 3, 2).mean((1, 3))
LAT, LON = np.array([30.0, 20, 10, 0]), np.arange(6.0) + 177
BACK = slice(None, None, -1)


def assert_shows(picture, values):
    """Each pixel has the colour that the bar gives its value."""
    image, bar = pixels(picture.image).astype(int), pixels(picture.bar.image)[0].astype(int)
    values = np.asarray(values, float)
    valid = ~np.isnan(values)
    np.testing.assert_array_equal(image[..., 3] == 255, valid)
    share = (values[valid] - picture.bar.low) / (picture.bar.high - picture.bar.low)
    np.testing.assert_allclose(image[valid], bar[(share * 255).round().astype(int)], atol=2)


def on_map(**coords):
    return xr.Dataset({"v": (("y", "x"), MAP)}, coords)


def regular():
    return on_map(y=LAT, x=LON).rename(y="lat", x="lon")
