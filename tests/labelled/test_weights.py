"""Weights, in each way to give them."""

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose

from tests.labelled.helpers import by_two, curvilinear, globe, pool, ramp
from xpool import PoolingError

RADIUS = 6_371_000
WEIGHTS = globe() % 5 + 1


def weighted(weights):
    weights = np.broadcast_to(weights, (4, 6))
    return by_two(globe().values * weights) / by_two(weights)


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        (WEIGHTS.values, WEIGHTS),
        (WEIGHTS.values[:, :1], WEIGHTS[:, :1]),
        (WEIGHTS.values[0].tolist(), WEIGHTS[0]),
        (2, 1),
        (WEIGHTS.T, WEIGHTS),
        (WEIGHTS[:, 0], WEIGHTS[:, :1]),
        (WEIGHTS.expand_dims(time=[0]), WEIGHTS),
        (WEIGHTS.rename(lat="y", lon="x").T, WEIGHTS),
        (WEIGHTS > 1, WEIGHTS > 1),
    ],
)
def test_arrays(given, meant):
    assert_allclose(pool(globe(), window=2, weights=given), weighted(meant))


@pytest.mark.parametrize("name", ["w", "area"])
def test_a_variable_weights_all_but_itself(name):
    result = pool(xr.Dataset({"sst": globe(), name: WEIGHTS}), window=2, weights=name)
    assert_allclose(result.sst, weighted(WEIGHTS))
    assert_allclose(result[name], by_two(WEIGHTS.values))


def test_reductions_that_take_no_weights_go_without():
    source = xr.Dataset({"sst": globe(), "top": globe()})
    result = pool(source, {"top": "max", "*": "mean"}, window=2, weights=WEIGHTS)
    assert_allclose(result.sst, weighted(WEIGHTS))
    assert_allclose(result.top, by_two(globe().values, np.max))


def test_cells_that_the_weights_own_fill_value_marks_weigh_nothing():
    raw = WEIGHTS.where(WEIGHTS > 1, 1e20).assign_attrs(_FillValue=1e20)
    for given in (raw, xr.decode_cf(raw.to_dataset()).sst):
        result = pool(globe(), window=2, weights=given, decode=True)
        assert_allclose(result, weighted(WEIGHTS * (WEIGHTS > 1)))


@pytest.mark.parametrize(
    "arrange",
    [lambda a: a, lambda a: a.T, lambda a: a[::-1], lambda a: a.roll(lon=2, roll_coords=True)],
)
def test_areas_of_a_regular_grid(arrange):
    areas = pool(arrange(globe()), "count", window=1, weights="area")
    bands = np.diff(np.sin(np.radians([-90, -45, 0, 45, 90]))) * RADIUS**2 * np.pi / 3
    assert_allclose(areas.transpose("lon", "lat"), np.tile(bands, (6, 1)))


def test_areas_come_from_bounds_where_there_are_some():
    source = globe().to_dataset()
    source["lat_bnds"] = (("lat", "nv"), [[-90, -30], [-30, 0], [0, 30], [30, 90]])
    assert_allclose(pool(source, "count", window=1, weights="area").sst, RADIUS**2 * np.pi / 6)


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (3, 2, 1, 0), (0, 1, 3, 2), (0, 2, 1, 3), None])
def test_areas_of_a_curvilinear_grid_across_the_date_line(order):
    lat, lon = np.meshgrid(np.arange(40, 42.5, 0.5), np.arange(179, 182.0, 0.5), indexing="ij")
    source = curvilinear(lat, lon, order or range(4))
    areas = pool(source if order else source.tos.to_dataset(), "count", window=1, weights="area")
    exact = np.diff(np.sin(np.radians(lat)), axis=0)[:, 1:] * np.radians(0.5) * RADIUS**2
    assert_allclose(areas.tos, exact, rtol=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": -WEIGHTS}, "negative"),
        ({"weights": WEIGHTS.where(WEIGHTS > 1)}, "finite"),
        ({"weights": WEIGHTS[::-1]}, "'lat' coordinate of the weights"),
        ({"weights": WEIGHTS[::-1].rename(lat="y", lon="x")}, "'lat' coordinate of the weights"),
        ({"weights": WEIGHTS[:2]}, "do not fit"),
        ({"weights": ramp(depth=3)}, "do not fit"),
        ({"weights": np.ones((2, 4, 6))}, "more dimensions"),
        ({"weights": np.array(["a"] * 6)}, "real numbers"),
        ({"weights": ["area", "area"]}, "twice"),
        ({"weights": "duration"}, "none of .*lat.* has dates"),
        ({"weights": [[1, 2], [3]]}, "real numbers"),
        ({"weights": "mass"}, "'mass'.*no such variable"),
        ({"weights": "area", "reduction": "max"}, "takes no weights"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(PoolingError, match=message):
        pool(globe(), window=2, **options)


def test_areas_need_latitudes():
    with pytest.raises(PoolingError, match="no latitude"):
        pool(ramp(y=2, x=2), window=2, weights="area")


def test_weights_that_no_pooled_variable_lies_along_are_refused():
    source = globe().to_dataset().assign(thickness=ramp(depth=3))
    with pytest.raises(PoolingError, match="'depth' of the weights do not fit"):
        pool(source, window=2, weights="thickness")
