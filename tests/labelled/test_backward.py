"""Gradients of labelled data."""

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from tests.labelled.helpers import globe, pool, pool_backward, ramp, row
from xpool import PoolingError

GRAD = ramp(lat=2, lon=3).assign_coords(lat=[-45.0, 45], lon=[60.0, 180, 300])
SPREAD = np.kron(GRAD.values, np.ones((2, 2)))


@pytest.mark.parametrize(
    "grad", [GRAD, GRAD.T, GRAD.values, GRAD.values.tolist(), GRAD.to_dataset(name="sst")]
)
def test_a_gradient_has_the_labels_of_its_input(grad):
    source = globe().assign_attrs(units="K", valid_max=99, long_name="heat")
    gradient = pool_backward(source, grad, window=2)
    xr.testing.assert_equal(gradient, source.copy(data=SPREAD / 4))
    assert gradient.name == "sst"
    assert set(gradient.attrs) == {"long_name", "history"}


def test_each_variable_has_its_own_reduction():
    source = xr.Dataset({"a": globe(), "b": globe().T, "co2": ("time", [1.0])})
    grad = xr.Dataset({"a": GRAD, "b": GRAD})
    gradient = pool_backward(source, grad, {"a": "sum", "b": "max"}, window=2)
    assert list(gradient.data_vars) == ["a", "b"]
    assert_array_equal(gradient.a, SPREAD)
    assert_array_equal(gradient.b, np.kron(GRAD.values, [[0, 0], [0, 1]]).T)


def test_it_is_the_adjoint_with_weights_and_wrapping():
    options = {"window": 3, "stride": 2, "padding": 1, "padding_mode": ("clipped", "wrap")}
    result = pool(globe(), weights="area", **options)
    gradient = pool_backward(globe(), GRAD.values, weights="area", **options)
    assert_allclose((gradient * globe()).sum(), (result * GRAD.values).sum())


def test_it_is_with_respect_to_decoded_values():
    source = row([1, 5, -9, 2], "int16", scale_factor=-2.0, _FillValue=-9)
    assert_array_equal(pool_backward(source, [[3, 4]], "max", window=(1, 2)), [[3, 0, 0, 4]])


@pytest.mark.parametrize(
    ("grad", "message"),
    [
        (np.ones((3, 2)), "forward result has shape"),
        (GRAD[:1], "forward result has shape"),
        (1.0, "forward result has shape"),
        (GRAD[::-1], "'lat' coordinate of grad"),
        (GRAD[::-1].rename(lat="y", lon="x"), "'lat' coordinate of grad"),
        (GRAD.assign_coords(lon=GRAD.lon + 30), "'lon' coordinate of grad"),
        (GRAD.astype(str), "grad has type"),
        (xr.Dataset({"a": GRAD, "b": GRAD}), "'sst'.*grad has no variable"),
    ],
)
def test_refusals(grad, message):
    with pytest.raises(PoolingError, match=message):
        pool_backward(globe(), grad, window=2)
