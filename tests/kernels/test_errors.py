"""Bad options and data raise PoolingError, with a message that names the cause."""

import numpy as np
import pytest

from xpool_kernels import PoolingError, output_shape, pool, pool_backward

X, GRAD = np.ones((4, 6)), np.ones((2, 3))

BAD_GEOMETRY = [
    ({"window": 0}, "window must be a whole number of at least 1, not 0"),
    ({"window": 2.5}, "window must be a whole number"),
    ({"window": True}, "window must be a whole number"),
    ({"window": "2"}, "window must be a whole number"),
    ({"window": None}, "Give either window"),
    ({"window": (2, 2, 2)}, "pools its last 3 axes"),
    ({"window": 2**70}, "window must be at most"),
    ({"window": (5, 2)}, "No window fits along the rows.*smaller window"),
    ({"dilation": (1, 6)}, "No window fits along the columns: it spans 7 cells"),
    ({"stride": (1, 0)}, "stride must be"),
    ({"dilation": -1}, "dilation must be"),
    ({"padding": -1}, "padding must be a whole number of at least 0"),
    ({"padding": (1, 1, 1, 1)}, r"\(\(top, bottom\), \(left, right\)\)"),
    ({"padding": ((1, 1, 1), 1)}, "padding must be"),
    ({"padding": "valid"}, "Unknown padding 'valid'.*same, same_lower"),
    ({"padding_mode": "zeros"}, "Unknown padding_mode 'zeros'.*constant"),
    ({"padding_mode": ("wrap", None)}, "Unknown padding_mode None"),
    ({"ceil_mode": "yes"}, "ceil_mode must be true or false"),
]
BAD_OPTIONS = [
    ({"reduction": "average"}, "Unknown reduction 'average'.*mean"),
    ({"reduction": ["mean"]}, "Unknown reduction"),
    ({"engine": "cuda"}, "Unknown engine 'cuda'.*numba, numpy"),
    ({"padding_value": "low"}, "padding_value must be a number, 'lowest' or 'highest'"),
    ({"skipna": "no"}, "skipna must be true or false"),
    ({"min_count": 0}, "min_count must be a whole number of at least 1"),
    ({"min_count": 5}, "min_count 5 cannot be met: a window has at most 4 cells"),
    ({"padding": 1, "padding_value": 3}, "padding_value 3 has no effect without constant"),
    ({"padding_mode": "edge", "padding_value": "lowest"}, "padding_value lowest has no effect"),
    ({"weights": [1, 1, 1, 1, 1, -1e-5]}, "not negative, but one is -1e-05"),
    ({"nodata": "none"}, "nodata must be a number"),
    ({"nodata": [1, 2]}, "nodata must be a number"),
    ({"dtype": "floaty"}, "dtype must be"),
    ({"dtype": "datetime64[s]"}, "dtype must be"),
    ({"weights": -1}, "not negative, but one is -1"),
    ({"weights": [1, 1, 1, 1, 1, np.nan]}, "finite.*one is nan"),
    ({"weights": np.inf}, "finite.*one is inf"),
    ({"weights": np.ones(4)}, r"shape \(4,\) do not broadcast.*\(rows, 1\)"),
    ({"weights": np.ones((2, 4, 6))}, "do not broadcast"),
    ({"weights": 1j}, "weights must be real numbers"),
    ({"weights": "area"}, "weights must be real numbers"),
    ({"weights": 1, "reduction": "max"}, "max takes no weights"),
    ({"weights": 1, "padding_mode": ("wrap", "constant")}, "Constant padding has no weight"),
]


def test_weights_that_are_negative_by_rounding_count_as_zero():
    weights = np.cos(np.deg2rad(np.float32([90, 30, -30, -90])))[:, None]
    assert weights.min() < 0
    x = X * [[1e9], [2], [3], [np.inf]]
    np.testing.assert_array_equal(pool(x, window=2, weights=weights)[:, 0], [2, 3])
    gradient = pool_backward(x, GRAD, window=2, weights=weights)
    np.testing.assert_allclose(gradient[:, 0], [0, 0.5, 0.5, 0])


def test_options_as_people_type_them():
    typed = {"window": 3.0, "stride": np.float32([1, 2]), "padding": " SAME", "min_count": 2.0}
    typed |= {"padding_mode": "Constant ", "padding_value": "Highest", "engine": "NumPy"}
    result = pool(X.astype("uint8"), " MAX ", dtype="UInt16 ", **typed)
    np.testing.assert_array_equal(result[1], np.uint16([1, 1, 255]), strict=True)
    assert pool(X, window=2, dtype="B", engine="numpy").dtype == "uint8"


def test_pooling_error_is_a_value_error():
    assert issubclass(PoolingError, ValueError)


@pytest.mark.parametrize(("options", "message"), BAD_GEOMETRY + BAD_OPTIONS)
def test_bad_options(options, message):
    with pytest.raises(PoolingError, match=message):
        pool(X, **{"window": 2} | options)
    with pytest.raises(PoolingError, match=message):
        pool_backward(X, GRAD, **{"window": 2} | options)


@pytest.mark.parametrize(("options", "message"), BAD_GEOMETRY)
def test_output_shape_refuses_alike(options, message):
    with pytest.raises(PoolingError, match=message):
        output_shape(X.shape, **{"window": 2} | options)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (1.0, "one side for each axis"),
        (np.ones(4), "one side for each axis"),
        (np.ones((0, 4)), "no cells along the rows"),
        (np.ones((4, 0)), "no cells along the columns"),
        ([[1, 2], [3]], "rectangular"),
        ([["a", "b"]], "cannot be pooled"),
        ([[1, None]], "cannot be pooled"),
        (np.zeros((2, 2), "datetime64[s]"), "cannot be pooled"),
        (np.zeros((2, 2), "timedelta64[s]"), "cannot be pooled"),
    ],
)
def test_bad_input(x, message):
    with pytest.raises(PoolingError, match=message):
        pool(x, window=1, padding=1)


@pytest.mark.parametrize(
    ("grad", "message"),
    [
        (X, r"grad has shape \(4, 6\), but the forward result has shape \(2, 3\)"),
        (GRAD[None], "grad has shape"),
        (1.0, "grad has shape"),
        (GRAD * 1j, "grad has type complex128"),
        (GRAD.astype(str), "grad has type"),
    ],
)
def test_bad_grad(grad, message):
    with pytest.raises(PoolingError, match=message):
        pool_backward(X, grad, window=2)


@pytest.mark.parametrize("reduction", ["count", "median", "mode"])
def test_reductions_without_a_gradient(reduction):
    with pytest.raises(PoolingError, match=f"{reduction} has no gradient"):
        pool_backward(X, GRAD, reduction, window=2)


@pytest.mark.parametrize("reduction", ["max", "min", "median", "mode"])
def test_reductions_without_weights(reduction):
    with pytest.raises(PoolingError, match=f"{reduction} takes no weights"):
        pool(X, reduction, window=2, weights=X)


def test_a_complex_result_needs_a_complex_type():
    with pytest.raises(PoolingError, match="complex dtype"):
        pool(X * 1j, window=2, dtype="float64")


def test_options_may_be_numpy_values_and_lists(one_engine):
    options = {"window": np.array([2, 3]), "stride": np.int8(2), "padding": [[0, 2], [0, 0]]}
    options |= {"ceil_mode": np.True_, "nodata": np.float32(9), "min_count": np.uint8(1)}
    assert pool(X, "count", engine=one_engine, **options).tolist() == [[6, 6, 4]] * 2 + [[0] * 3]
