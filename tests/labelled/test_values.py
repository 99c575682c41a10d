"""Values, decoding, attributes and encoding."""

import numpy as np
import pytest
import xarray as xr
from numpy import nan
from numpy.testing import assert_allclose, assert_array_equal

from tests.formats.helpers import pooled, write_netcdf
from tests.labelled.helpers import globe, pool, pool_backward, row
from xpool import PoolingError

WRAP = {"window": (1, 3), "stride": 1, "padding": (0, 1), "padding_mode": "wrap"}


@pytest.mark.parametrize(
    ("source", "reduction", "options", "expected"),
    [
        (row([1, 2, 3, 4]), "sum", WRAP, [7, 6, 9, 8]),
        (row([10, nan]), "mean", {"weights": [1, 3]}, [10]),
        (row([nan, nan]), "sum", {}, [nan]),
        (row([nan, nan]), "max", {}, [nan]),
        (row([1e20, 1, 1, 1, 1]), "mean", {"window": (1, 3), "stride": 1}, [1e20 / 3, 1, 1]),
        (xr.DataArray(np.full((3, 3), 200, "uint8")), "sum", {"window": 3}, [1800]),
        (row([71, 71, 22, 22]), "mode", {"window": (1, 4)}, [22]),
        (row([-1, 1], "int16", _FillValue=0), "mean", {}, [0]),
        (row([1, 5], "int16", scale_factor=-2.0), "max", {}, [-2]),
        (row([1, 9, 7, 7], "int16", _FillValue=9), "count", {"nodata": 7}, [1, 0]),
        (row([1, 3, 2, 2]), "var", {}, [1, 0]),
        (row([1, 2, 9]), "median", {"window": (1, 3)}, [2]),
    ],
)
def test_known_answers(source, reduction, options, expected):
    result = pool(source, reduction, **{"window": (1, 2)} | options)
    assert_array_equal(xr.decode_cf(result.to_dataset(name="v")).v, [expected])


def test_an_integer_dtype_rounds_and_keeps_the_marker():
    result = pool(row([1, 2, 2, 3, 9, 9], "uint8", _FillValue=9), window=(1, 2), dtype="same")
    assert_array_equal(result.values, np.array([[2, 2, 9]], "uint8"), strict=True)
    assert result.attrs["_FillValue"] == 9


def test_a_marker_that_the_dtype_cannot_hold_matters_only_for_missing_results():
    source = row([1, 3, 1e20, 1e20], "float32", _FillValue=1e20)
    assert pool(source[:, :2], window=(1, 2), dtype="int16").item() == 2
    with pytest.raises(PoolingError, match="float dtype"):
        pool(source, window=(1, 2), dtype="int16", decode=True)


ENCODED = {
    "fill": ("i2", [1, -9, 3, 5], {"_FillValue": np.int16(-9)}, [1, nan, 3, 5]),
    "float fill": ("f4", [1, 1e20, 3, 5], {"missing_value": 1e20}, [1, nan, 3, 5]),
    "two markers": ("i2", [1, 8, 9, 9], {"missing_value": np.int16([8, 9])}, [1, nan, nan, nan]),
    "range": ("i2", [-1, 0, 5, 6], {"valid_range": np.int16([0, 5])}, [nan, 0, 5, nan]),
    "minimum": ("f4", [-1, 0, 5, 6], {"valid_min": np.float32(0)}, [nan, 0, 5, 6]),
    "unsigned": (
        "i1",
        [-1, -2, 1, -128],
        {"_Unsigned": "true", "_FillValue": np.int8(-1)},
        [nan, 254, 1, 128],
    ),
    "unsigned range": (
        "i2",
        [-5, -6, 0, 2],
        {"_Unsigned": "true", "valid_range": np.int16([0, -6]), "scale_factor": 0.5},
        [nan, 32765, 0, 1],
    ),
    "negative scale": (
        "i2",
        [1, 2, 10, 11],
        {"scale_factor": -0.5, "add_offset": 10.0, "valid_range": np.int16([2, 10])},
        [nan, 9, 5, nan],
    ),
    "unpacked range": (
        "i2",
        [-3000, 0, 100, 30000],
        {"scale_factor": 0.01, "add_offset": 200.0, "valid_range": np.float32([185, 331])},
        [nan, 200, 201, nan],
    ),
    "bool": ("i1", [0, 1, 1, 1], {"dtype": "bool"}, [0, 1, 1, 1]),
}


@pytest.mark.filterwarnings("ignore:.*multiple fill values", "ignore:.*(All-NaN|empty slice)")
@pytest.mark.parametrize("reduction", ["mean", "max"])
@pytest.mark.parametrize("case", ENCODED)
def test_raw_objects_decoded_objects_and_files_agree(tmp_path, case, reduction):
    dtype, stored, attrs, meant = ENCODED[case]
    path = write_netcdf(tmp_path / "in.nc", v=row(stored, dtype, **attrs))
    expected = getattr(np, f"nan{reduction}")(np.reshape(meant, (1, 2, 2)), -1)
    raw = xr.load_dataset(path, decode_cf=False)
    for source in (raw, xr.decode_cf(raw)):
        assert_allclose(xr.decode_cf(pool(source, reduction, window=(1, 2))).v, expected, 1e-6)
    assert_allclose(pooled(path, reduction=reduction, window=(1, 2)).v, expected, 1e-6)


def test_attributes_stay_unless_they_became_false():
    true = {"units": "K", "long_name": "heat", "time_coverage_resolution": "P1D", "GRIB_name": "t"}
    false = {
        "actual_range": [0, 23],
        "valid_max": 99,
        "STATISTICS_MEAN": 3,
        "geospatial_lat_resolution": 45,
        "GRIB_Nx": 6,
        "GRIB_iDirectionIncrementInDegrees": 60,
        "flag_values": [1, 2],
    }
    source = globe().assign_attrs(true | false, cell_methods="time: mean", history="made")
    with pytest.warns(UserWarning, match="mean of classes"):
        attrs = pool(source, "mean", window=2).attrs
    assert attrs.pop("history").startswith("made\nxpool.pool(window=2")
    assert attrs == true | {"cell_methods": "time: mean lat: lon: mean"}


@pytest.mark.parametrize(
    ("reduction", "weights", "units"),
    [("std", None, "K"), ("var", None, "(K)^2"), ("count", None, "1"), ("sum", "area", "(K) m2")],
)
def test_units_follow_the_reduction(reduction, weights, units):
    source = globe().assign_attrs(units="K")
    assert pool(source, reduction, window=2, weights=weights).attrs["units"] == units


def test_encoding_is_not_inherited(tmp_path):
    source = row([300.0, 300.0]).rename("v")
    source.encoding = {"dtype": "int16", "scale_factor": 0.01, "_FillValue": -9}
    pool(source, "sum", window=(1, 2)).to_netcdf(tmp_path / "out.nc")
    assert xr.load_dataarray(tmp_path / "out.nc").item() == 600


def test_the_input_is_never_changed():
    source = globe().astype("int16").assign_attrs(_FillValue=3, scale_factor=2.0).to_dataset()
    source["crs"] = ((), 0, {"GeoTransform": "0 60 0 -90 0 45"})
    source["co2"] = ("time", [1.0], {"units": "ppm"})
    source.attrs = {"DX": 1.0, "history": "made"}
    before = source.copy(deep=True)
    result = pool(source, window=2, weights="area")
    gradient = pool_backward(source, result, window=2, weights="area")
    for made in (result, gradient):
        for variable in made.variables.values():
            variable.attrs["touched"] = True
    xr.testing.assert_identical(source, before)
