"""Every way in which a file marks a cell as missing, and attributes that no longer do."""

import json

import h5py
import numpy as np
import pytest
import rasterio
import rioxarray
import xarray as xr
import zarr
from numpy.testing import assert_allclose, assert_array_equal

import xpool
from tests.formats.helpers import pooled, run
from tests.labelled.helpers import pool, pool_backward
from tests.labels.helpers import PLANE, field, grid_file, tiff
from xpool import PoolingError

HALF = [[7, 7], [np.nan, np.nan]]


@pytest.mark.parametrize("format", ["NETCDF4", "NETCDF3_CLASSIC"])
@pytest.mark.parametrize("reduction", ["mean", "max"])
@pytest.mark.parametrize(
    ("dtype", "attrs"),
    [
        ("f4", {"missing_value": np.float32(-999)}),
        ("f8", {}),
        ("i2", {}),
        ("i4", {"missing_value": np.int32(-1)}),
        ("i2", {"scale_factor": np.float32(0.5)}),
    ],
)
def test_cells_that_were_never_written(tmp_path, format, reduction, dtype, attrs):
    with grid_file(path := tmp_path / "in.nc", format) as file:
        file.createVariable("v", dtype, PLANE).setncatts(attrs)
        file["v"][:1] = 7
    assert_array_equal(pooled(path, reduction=reduction).v, HALF)
    assert_array_equal(pool(xr.load_dataset(path), reduction, window=2).pipe(xr.decode_cf).v, HALF)


def test_white_bytes_are_data_unless_some_were_never_written(tmp_path):
    with grid_file(tmp_path / "in.nc") as file:
        file.createVariable("white", "u1", PLANE)[:] = 255
        file.createVariable("half", "u1", PLANE, chunksizes=(2, 4))[:2] = 7
    result = pooled(tmp_path / "in.nc")
    assert_array_equal(result.white, 255)
    assert_array_equal(result.half, HALF)


def test_whole_integers_gain_no_marker(tmp_path):
    field([1, 2], "i2").to_netcdf(tmp_path / "in.nc")
    assert pooled(tmp_path / "in.nc", reduction="sum").v.dtype == "int64"
    assert pooled(tmp_path / "in.nc", reduction="max").v.dtype == "int16"


def test_a_result_may_hold_netcdfs_default_fill(tmp_path):
    np.save(tmp_path / "in.npy", np.full((4, 4), 65535, "u2"))
    assert pooled(run(tmp_path / "in.npy", tmp_path / "a.nc", reduction="max"))["data"] == 65535


@pytest.mark.parametrize("key", ["nodata", "nodatavals", "fill_value", "CodeMissingValue"])
@pytest.mark.parametrize("dtype", ["i2", "f4"])
def test_other_names_of_the_marker(tmp_path, key, dtype):
    source = field([-999, 8], dtype, **{key: -999})
    source.to_zarr(tmp_path / "in.zarr")
    for result in (pool(source, window=2), pooled(tmp_path / "in.zarr").v):
        assert result.item() == 8
        assert key not in result.attrs


@pytest.mark.parametrize(
    ("attrs", "fill", "expected"),
    [
        ({"COLOR_INTERPRETATION": "Gray"}, 0, 8),
        ({"COLOR_INTERPRETATION": "Gray"}, None, 4),
        ({}, -9999, 8),
        ({}, 0, 4),
    ],
)
def test_the_fill_value_of_zarr_3(tmp_path, attrs, fill, expected):
    cells = field([fill or 0, 8], "i2").values
    zarr.create_array(tmp_path / "in.zarr", data=cells, attributes=attrs)
    metadata = tmp_path / "in.zarr/zarr.json"
    metadata.write_text(json.dumps(json.loads(metadata.read_text()) | {"fill_value": fill}))
    assert pooled(tmp_path / "in.zarr")["data"].item() == expected


def test_zeros_of_a_georeferenced_result_stay_data(tmp_path):
    path = tiff(tmp_path / "in.tif", np.array([[[0, 0, 8, 8]] * 4], "u1"))
    assert pooled(run(path, tmp_path / "a.zarr", reduction="max"))["data"].item() == 4


def test_the_fill_value_of_plain_hdf5(tmp_path):
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file.create_dataset("v", (4, 4), "i4", fillvalue=-9999)[:2] = 7
    assert_array_equal(pooled(tmp_path / "in.h5").v, HALF)


@pytest.mark.parametrize(
    ("dtype", "cell", "nodata"),
    [("f4", np.finfo("f4").min, -3.40282e38), ("f8", np.float32(-9999.9), -9999.9)],
)
def test_a_float_nodata_that_lost_digits(tmp_path, dtype, cell, nodata):
    path = tiff(tmp_path / "in.tif", np.array([[[cell, 8]] * 2], dtype), nodata=nodata)
    assert pooled(path)["data"].item() == pool(rioxarray.open_rasterio(path), window=2).item() == 8


def with_nodata(path, *values):
    bands = (
        f'<PAMRasterBand band="{band}"><NoDataValue>{value}</NoDataValue></PAMRasterBand>'
        for band, value in enumerate(values, start=1)
    )
    path.with_name(f"{path.name}.aux.xml").write_text(f"<PAMDataset>{''.join(bands)}</PAMDataset>")
    return path


def test_each_band_has_its_own_nodata(tmp_path):
    cells = np.array([[[1, 2, 1, 1]] * 2, [[1, 2, 2, 2]] * 2], "u1")
    path = with_nodata(tiff(tmp_path / "in.tif", cells), 1, 2)
    with rasterio.open(run(path, tmp_path / "out.tif", reduction="max")) as result:
        assert result.read(masked=True).tolist() == [[[2, None]], [[1, None]]]


def test_a_nodata_of_64_bits(tmp_path):
    marker = 2 - 2**63
    path = with_nodata(tiff(tmp_path / "in.tif", np.array([[[marker, 8]] * 2])), marker)
    assert pooled(path)["data"].item() == 8
    with pytest.raises(PoolingError, match="GeoTIFF cannot be given the nodata"):
        run(path, tmp_path / "out.tif", reduction="max", plan_only=True)
    with rasterio.open(run(path, tmp_path / "out.tif", reduction="max", nodata=-1)) as result:
        assert (result.nodata, result.read().item()) == (-1, 8)


def test_tags_that_outlived_their_packing(tmp_path):
    tags = {"scale_factor": "0.01", "add_offset": "273", "valid_range": "{0,100}"}
    path = tiff(
        tmp_path / "in.tif", np.full((1, 2, 2), 290, "f4"), lambda r: r.update_tags(1, **tags)
    )
    assert (
        pooled(path)["data"].item() == pool(rioxarray.open_rasterio(path), window=2).item() == 290
    )


@pytest.mark.parametrize(
    ("attrs", "applied"),
    [({"scale_factor": 2.0}, 4), ({"valid_min": 2.0}, 3), ({"_FillValue": 1.0}, 3)],
)
def test_attributes_that_may_be_left_over_from_arithmetic(attrs, applied):
    derived = field([1.0, 3], **attrs)
    for call in (pool, xpool.pyramid, lambda *one, **more: pool_backward(*one, [[1.0]], **more)):
        with pytest.raises(PoolingError, match=rf"'v': its {next(iter(attrs))} .*decode=False"):
            call(derived, **({} if call is xpool.pyramid else {"window": 2}))
    assert pool(derived, window=2, decode=False).item() == 2
    assert pool(derived, window=2, decode=True).item() == applied


def test_a_range_that_outlived_arithmetic_in_place(tmp_path):
    field([280.0, 290], valid_range=[200.0, 350]).to_netcdf(tmp_path / "in.nc")
    source = xr.load_dataarray(tmp_path / "in.nc")
    source -= 273
    with pytest.raises(PoolingError, match="valid_range would change"):
        pool(source, window=2)


def test_attributes_that_change_nothing_are_no_obstacle():
    assert pool(field([1.0, 3], valid_min=0, _FillValue=-9.0, scale_factor=1), window=2).item() == 2


def test_booleans_are_never_decoded():
    mask = field([False, True], _FillValue=0, valid_min=1, scale_factor=3)
    assert pool(mask, window=2).item() == 0.5


def test_turned_longitudes_keep_their_values():
    source = field([1.0, 3]).assign_coords(x=("x", [-20.0, -10], {"valid_range": [0, 360]}))
    assert pool(source, window=2).x.item() == -15


def test_a_job_can_ignore_a_wrong_range(tmp_path):
    field([1.0, 3], valid_max=2.0).to_netcdf(tmp_path / "in.nc")
    assert pooled(tmp_path / "in.nc").v.item() == 1
    assert pooled(tmp_path / "in.nc", decode=False).v.item() == 2


@pytest.mark.parametrize("scale", [1, 4e13])
def test_cosine_weights_may_reach_the_poles(scale):
    latitudes = xr.DataArray(np.float32([90, 45, -45, -90]), dims="y")
    source = xr.DataArray(np.arange(8.0).reshape(4, 2), dims=PLANE)
    weights = np.cos(np.radians(latitudes)) * scale
    assert_allclose(pool(source, window=2, weights=weights), [[2.5], [4.5]])
    with pytest.raises(PoolingError, match="not negative"):
        pool(source, window=2, weights=weights - 0.01 * scale)
