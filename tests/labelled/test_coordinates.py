"""Coordinates, bounds and georeferencing follow the windows."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
import rioxarray  # noqa: F401 (adds the rio accessor)
import xarray as xr
from affine import Affine
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.control import GroundControlPoint

from tests.labelled.helpers import by_two, corners, curvilinear, globe, pool, ramp

DAYS = np.arange("2000-01-01", "2000-01-05", dtype="M8[D]")
NOONS = np.array(["2000-01-01T12", "2000-01-03T12"], "M8[s]")


def along(name, labels, **options):
    source = ramp(y=1, **{name: len(labels)}).assign_coords({name: labels})
    return pool(source, dims=("y", name), **options)[name].values


@pytest.mark.parametrize(
    ("name", "labels", "options", "expected"),
    [
        ("x", [0, 10, 20, 30], {}, [5, 25]),
        ("x", np.array([250, 200, 150, 100], "uint8"), {}, [225, 125]),
        ("x", [0.0, 1, 4, 9], {}, [0.5, 6.5]),
        ("x", [0, 10, 20], {"ceil_mode": True}, [5, 25]),
        ("x", [0, 10, 20, 30], {"padding": (0, 1)}, [-5, 15, 35]),
        ("x", [0, 10, 20, 30], {"dilation": 2, "stride": 1}, [10, 20]),
        ("x", [7.0], {"padding": (0, 1)}, [7]),
        ("x", list("abcdef"), {"window": (1, 3)}, ["b", "e"]),
        ("x", pd.CategoricalIndex(list("abc")), {"window": (1, 3)}, ["b"]),
        ("x", pd.interval_range(0, 3), {"window": (1, 3)}, [pd.Interval(1, 2)]),
        ("lat", [-90.0, -30, 30, 90], {"padding": (0, 1)}, [-90, 0, 90]),
        ("lon", [358.0, 359.5, 1.5, 3], {"stride": 1}, [358.75, 0.5, 2.25]),
        ("lon", [0.0, 90, 180, 270], {"padding": (0, 1)}, [-45, 135, 315]),
        ("time", DAYS, {}, NOONS),
    ],
)
def test_labels_are_at_window_centres(name, labels, options, expected):
    assert_array_equal(along(name, labels, **{"window": (1, 2)} | options), expected)


def test_integer_labels_stay_exact_where_centres_are_cells():
    labels = 2**60 + np.arange(6)
    assert_array_equal(along("x", labels, window=(1, 3)), labels[1::3], strict=True)


def test_longitudes_meet_at_the_date_line():
    assert abs(along("lon", [179.5, -179.5], window=(1, 2))) == [180]


def test_model_calendars_are_interpolated_too():
    days = xr.date_range("2000-02-29", periods=4, calendar="360_day", use_cftime=True)
    found = along("time", days, window=(1, 2))
    assert [str(one) for one in found] == ["2000-02-29 12:00:00", "2000-03-01 12:00:00"]


def bounded(name, edges):
    edges = np.asarray(edges, float)
    return xr.Dataset(
        {
            "v": ramp(y=1, **{name: len(edges) - 1}),
            "edges": ((name, "nv"), np.stack([edges[:-1], edges[1:]], -1)),
        },
        {name: (name, (edges[:-1] + edges[1:]) / 2, {"bounds": "edges"})},
    )


@pytest.mark.parametrize("flipped", [False, True])
@pytest.mark.parametrize(
    ("name", "edges", "options", "expected"),
    [
        ("x", [0, 2, 4, 6, 8], {}, [[0, 4], [4, 8]]),
        ("x", [8, 6, 4, 2, 0], {"reduction": "max"}, [[8, 4], [4, 0]]),
        ("x", [0, 2, 4, 6, 8], {"padding": (0, 1)}, [[0, 2], [2, 6], [6, 8]]),
        ("x", [0, 2, 4, 6], {"ceil_mode": True}, [[0, 4], [4, 6]]),
        ("x", [0, 2, 4, 6, 8], {"dilation": (1, 2), "stride": 1}, [[0, 6], [2, 8]]),
        (
            "lon",
            [0, 90, 180, 270, 360],
            {"padding": (0, 1), "padding_mode": "wrap"},
            [[-90, 90], [90, 270], [270, 450]],
        ),
    ],
)
def test_bounds_are_outer_edges(name, edges, options, expected, flipped):
    order = slice(None, None, -1 if flipped else 1)
    result = pool(bounded(name, edges).isel(nv=order), window=(1, 2), **options)
    assert_array_equal(result.edges, np.array(expected)[:, order])
    assert result[name].attrs["bounds"] == "edges"


@pytest.mark.parametrize("order", list(permutations(range(4))))
def test_four_vertex_bounds_stay_outer_corners(order):
    j, i = np.mgrid[:5, :7].astype(float)
    lat, lon = 10 + 2 * j + 0.5 * i, 174.25 + 2 * i - 0.75 * j
    result = pool(curvilinear(lat, lon, order), window=2)
    assert_allclose(result.lat_vertices, corners(lat[::2, ::2], order))
    assert_allclose(result.lon_vertices % 360, corners(lon[::2, ::2], order))
    assert_allclose(result.lat, by_two(corners(lat).mean(-1)), atol=0.01)
    assert_allclose(result.lon % 360, by_two(corners(lon).mean(-1)), atol=0.01)


def test_bounds_of_other_shapes_are_left_out_and_no_longer_named():
    source = curvilinear(*np.mgrid[:3, :3].astype(float)).isel(vertices=[0, 1, 2])
    with pytest.warns(UserWarning, match="not four-sided"):
        result = pool(source, window=2)
    assert list(result.data_vars) == ["tos"]
    assert "bounds" not in result.lat.attrs


@pytest.mark.parametrize("transform", [Affine(30, 0, 500, 0, -30, 900), Affine(3, 1, 5, 2, -4, 9)])
@pytest.mark.parametrize("dims", [("y", "x"), ("x", "y")])
def test_each_pixel_is_centred_on_its_window(transform, dims):
    source = ramp(y=9, x=9).rio.write_crs(32618).rio.write_transform(transform)
    order = 1 if dims == ("y", "x") else -1
    pairs = {"window": (3, 4), "stride": (2, 3), "padding": (1, 0)}
    result = pool(source, dims=dims, **{key: pair[::order] for key, pair in pairs.items()})
    assert result.rio.crs == "EPSG:32618"
    moved = np.reshape(result.rio.transform(), (3, 3))
    for y, x in [(0, 0), (2, 0), (0, 1)]:
        centre = np.reshape(transform, (3, 3)) @ (3 * x + 2, 2 * y - 1 + 1.5, 1)
        assert_allclose(moved @ (x + 0.5, y + 0.5, 1), centre)


def test_control_points_move():
    source = ramp(y=8, x=8).rio.write_gcps([GroundControlPoint(4, 8, 10, 50, 0)], "EPSG:4326")
    (point,) = pool(source, window=(2, 4)).rio.get_gcps()
    assert (point.row, point.col, point.x, point.y) == (2, 2, 10, 50)


def test_other_coordinates_stay():
    source = globe().expand_dims(time=DAYS).assign_coords(height=2.0, run=("time", list("abcd")))
    result = pool(source, window=2)
    for name in ("time", "height", "run"):
        xr.testing.assert_identical(result[name], source[name])
