"""The means of directions and of decibels."""

import numpy as np
import pytest

from tests.kernels import blockwise
from xpool_kernels import PoolingError, pool, pool_backward


def of_all(values, reduction, stored="float64", **options):
    x = np.array([values], stored)
    return pool(x, reduction, window=x.shape, **options)[0, 0]


@pytest.mark.parametrize(
    ("degrees", "expected"),
    [
        ([350, 10], 0),
        ([20, 40], 30),
        ([-90, 630], 270),
        ([360], 0),
        ([359.7, 0.1, 0.2], pytest.approx(360, abs=1e-5)),
        ([0, 179.999], pytest.approx(89.9995)),
        ([350, np.nan, 30], 10),
    ],
)
def test_directions(engine, degrees, expected):
    result = of_all(degrees, "circmean", engine=engine)
    assert expected in (result, result + 360)
    assert 0 <= result < 360


@pytest.mark.parametrize("stored", ["float32", "float64"])
@pytest.mark.parametrize("degrees", [[10.1, 190.1], [0, 120, 240], [179.9, 359.9], [5, np.inf]])
def test_directions_that_cancel_are_missing(engine, degrees, stored):
    assert np.isnan(of_all(degrees, "circmean", stored, engine=engine))


@pytest.mark.parametrize(
    ("degrees", "dtype", "nodata", "expected"),
    [
        ([-1e-6], "float32", None, 0),
        ([359.95], "float16", None, 0),
        ([359, 0], "int16", None, 0),
        ([10, 11], "int16", None, 10),
        ([11, 12], "int16", None, 12),
        ([359.7], "int16", 360, 0),
        ([359.7], "int16", 0, 359),
        ([0.2], "int16", 0, 1),
        ([359.2], "int16", 359, 0),
        ([0, 180], "int16", -1, -1),
    ],
)
def test_a_direction_is_below_360_in_its_own_type(one_engine, degrees, dtype, nodata, expected):
    assert of_all(degrees, "circmean", dtype=dtype, nodata=nodata, engine=one_engine) == expected


def test_cancelled_directions_need_a_nodata_in_an_integer_result(one_engine):
    with pytest.raises(PoolingError, match="no nodata"):
        of_all([0, 180], "circmean", "int16", dtype="same", engine=one_engine)


def test_decibels(engine):
    assert of_all([10, 30], "dbmean", engine=engine) == pytest.approx(10 * np.log10(505))
    assert of_all([20, -np.inf], "dbmean", engine=engine) == pytest.approx(10 * np.log10(50))
    weighted = of_all([10, 30, np.inf], "dbmean", weights=[3, 1, 0], engine=engine)
    assert weighted == pytest.approx(10 * np.log10(257.5))


def test_a_spoiled_window_of_decibels_has_no_gradient(engine):
    x, options = [[0, np.nan, 0, 10]], {"window": (1, 2), "skipna": False, "engine": engine}
    gradient = pool_backward(x, [[1, 11]], "dbmean", **options)
    np.testing.assert_allclose(gradient, [[0, 0, 1, 10]])


def test_tall_wrapped_windows_have_the_same_gradient_in_every_block(engine):
    x, grad = np.random.default_rng(0).normal(size=(2, 90, 3))
    options = {"window": (17, 1), "stride": 1, "padding": (8, 0), "padding_mode": "wrap"}
    options["engine"] = engine
    parts = [range(5), range(5, 83), range(83, 90)], [range(3)]
    blockwise.assert_same_bits(
        blockwise.pool_backward(x, grad, "dbmean", *parts, **options),
        pool_backward(x, grad, "dbmean", **options),
    )
