"""Integers that the kernels unpack give the bits of those that were unpacked before."""

import numpy as np
import pytest
import xarray as xr

import xpool
from tests.kernels.blockwise import assert_same_bits
from tests.running import run
from xpool.operations import pooled

SLOW = pytest.mark.slow


@pytest.mark.parametrize(
    ("scale", "options"),
    [
        (np.float64(0.002), {"window": 6, "ceil_mode": True, "weights": "area"}),
        (np.float32(0.3), {"window": 2}),
        (np.float64(2e303), {"window": 3}),
        pytest.param(np.float32(1e34), {"window": 3, "reduction": "mean"}, marks=SLOW),
        pytest.param(np.float32(-0.3), {"window": 2, "reduction": "std"}, marks=SLOW),
        pytest.param(np.float64(0.1), {"resolution": 5, "weights": "area"}, marks=SLOW),
        pytest.param(0.1, {"window": 4, "padding": 2, "padding_mode": "wrap"}, marks=SLOW),
    ],
)
def test_packed_cells(tmp_path, monkeypatch, scale, options):
    raw = np.random.default_rng(0).integers(-20000, 32000, (3, 90, 180), "int16")
    raw[1:, 5:30, 7] = raw[2, :12, :12] = -32767
    packing = {"scale_factor": scale, "add_offset": type(scale)(280), "_FillValue": -32767}
    lat = ("lat", np.arange(-89.0, 90, 2), {"units": "degrees_north"})
    lon = ("lon", np.arange(1.0, 360, 2), {"units": "degrees_east"})
    source = xr.Dataset({"v": (("t", "lat", "lon"), raw, packing)}, {"lat": lat, "lon": lon})
    source.to_netcdf(tmp_path / "in.nc")
    expected = xpool.pool(xr.load_dataset(tmp_path / "in.nc"), **options).v
    monkeypatch.delattr(pooled, "pool_mapped")
    inputs = {"window": None, "engine": "numba", **options}
    assert_same_bits(run(tmp_path / "in.nc", tmp_path / "out.nc", **inputs).v.data, expected.data)
    assert np.isfinite(expected[0]).all()
