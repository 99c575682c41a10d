"""Cells keep their own sizes in a subset, whatever their new neighbours are."""

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose

from tests.running import run
from xpool import PoolingError


@pytest.fixture
def job(tmp_path):
    time = xr.date_range("2000-01-01", periods=24, freq="MS")
    coords = {"time": time, "lat": np.arange(-75.0, 90, 30), "lon": np.arange(0.0, 80, 10)}
    source = xr.Dataset({"a": (tuple(coords), np.ones((24, 6, 8)))}, coords)
    source.to_zarr(tmp_path / "in.zarr")
    return lambda **options: run(tmp_path / "in.zarr", tmp_path / "out.zarr", **options)


def test_durations(job):
    months = {"time": ["2000-02", "2001-02"]}
    result = job(window={"time": "all"}, reduction="count", weights="duration", select=months)
    assert_allclose(result.a, (29 + 28) * 86400)


@pytest.mark.parametrize("rows", [[-45, 45], [45]])
def test_areas(job, rows):
    result = job(window=1, reduction="count", weights="area", select={"lat": rows})
    assert_allclose(result.a, 6_371_000**2 * np.radians(10) * (np.sqrt(3) / 2 - 0.5))


def test_a_box_does_not_join_the_ends_of_a_regional_grid(job):
    with pytest.raises(PoolingError, match="both ends of 'lon' in it, but not what lies between"):
        job(window=1, bbox=[45, -90, 15, 90])
