"""`xpool.open` gives Python what a job reads."""

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

import xpool
from tests.formats.helpers import pooled
from tests.formats.test_stacks import CELLS, write_ome


def test_a_volume_is_lazy_and_so_is_its_pyramid(tmp_path):
    dataset = xpool.open(source := write_ome(tmp_path / "a.ome.tif"))
    level = xpool.pyramid(dataset, "max", factor={"z": 2}, levels=2)["1/data"]
    assert level.chunks
    assert_array_equal(level, CELLS.reshape(2, 3, 2, 2, 40, 50).max(3))
    source.unlink()
    with pytest.raises(xpool.PoolingError, match="cannot be read"):
        dataset.load()


def test_a_series_is_decoded_as_in_a_job(tmp_path):
    packing = {"scale_factor": 0.5, "valid_max": np.int16(5)}
    for day in (1, 0):
        cells = np.arange(8, dtype="i2").reshape(1, 2, 4) + day
        time = "time", [day], {"units": "days since 2020-01-01"}
        variables = {"v": (("time", "y", "x"), cells, packing), "w": (("time", "y", "x"), cells)}
        xr.Dataset(variables, {"time": time}).to_netcdf(tmp_path / f"{day}.nc")
    dataset = xpool.open(tmp_path / "*.nc", variables="v")
    assert [*dataset.data_vars] == ["v"]
    assert dataset.time.dt.day.values.tolist() == [1, 2]
    assert_array_equal(dataset.v[0, 1], [2, 2.5, np.nan, np.nan])
    expected = pooled([tmp_path / "0.nc", tmp_path / "1.nc"], ".zarr", variables="v")
    xr.testing.assert_equal(xpool.pool(dataset, window=2, engine="numpy"), expected)
    with pytest.raises(xpool.PoolingError, match="'u'"):
        xpool.open(tmp_path / "0.nc", variables=["u"])
