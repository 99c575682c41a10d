"""Each input type gives the documented result type, and the right values in it."""

import numpy as np
import pytest

from tests.kernels import oracle
from tests.kernels.cases import DIFFERENTIABLE, REDUCTIONS, WEIGHTED
from xpool_kernels import PoolingError, pool, pool_backward

# For each input type, the types of its sum and of its mean.
TYPES = {
    "float16": ("float16", "float16"),
    "float32": ("float32", "float32"),
    "float64": ("float64", "float64"),
    "bool": ("int64", "float32"),
    "int8": ("int64", "float32"),
    "uint8": ("int64", "float32"),
    "int16": ("int64", "float32"),
    "uint16": ("int64", "float32"),
    "int32": ("int64", "float64"),
    "uint32": ("int64", "float64"),
    "int64": ("int64", "float64"),
    "uint64": ("uint64", "float64"),
}
GEOMETRY = {"window": 3, "stride": 2, "padding": 1}
RNG = np.random.default_rng(0)
GRAD, WEIGHTS = RNG.integers(1, 9, (2, 3, 4)), RNG.uniform(0.1, 2, (6, 1))


def sample(dtype):
    lowest, stop = {"b": (0, 2), "u": (0, 9)}.get(np.dtype(dtype).kind, (-4, 5))
    return np.random.default_rng(1).integers(lowest, stop, (2, 6, 7)).astype(dtype)


def result_type(dtype, reduction):
    total, mean = TYPES[dtype]
    own = {"max": dtype, "min": dtype, "mode": dtype, "sum": total, "count": "int64"}
    return own.get(reduction, mean)


def check(actual, expected, dtype):
    assert actual.dtype == dtype
    tolerance = 8 * np.finfo(dtype).eps if actual.dtype.kind in "fc" else 0
    scale = np.nanmax(abs(expected))
    if dtype == "float16":
        # A direction that would round up to 360 is 0.
        expected = np.where((actual == 0) & (abs(expected - 360) < 0.125), 0, expected)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale)


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("dtype", TYPES)
def test_forward(one_engine, dtype, reduction):
    x = sample(dtype)
    for mode in ("clipped", "constant"):
        options = {"padding_mode": mode, "padding_value": int(mode == "constant"), **GEOMETRY}
        actual = pool(x, reduction, engine=one_engine, **options)
        check(actual, oracle.pool(x, reduction, **options), result_type(dtype, reduction))


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("dtype", TYPES)
def test_forward_with_nodata(one_engine, dtype, reduction):
    x = sample(dtype)
    x[0, :2, :2] = 1
    expected = oracle.pool(x, reduction, nodata=1, **GEOMETRY)
    wanted = result_type(dtype, reduction)
    if reduction == "sum" and x.dtype.kind != "f":
        wanted = "float64"
    if np.dtype(wanted).kind != "f":
        expected[np.isnan(expected)] = 1
    check(pool(x, reduction, nodata=1, engine=one_engine, **GEOMETRY), expected, wanted)


@pytest.mark.parametrize("reduction", WEIGHTED)
@pytest.mark.parametrize("dtype", TYPES)
def test_weighted_results_have_the_type_of_the_mean(one_engine, dtype, reduction):
    x = sample(dtype)
    actual = pool(x, reduction, weights=WEIGHTS, engine=one_engine, **GEOMETRY)
    check(actual, oracle.pool(x, reduction, weights=WEIGHTS, **GEOMETRY), TYPES[dtype][1])


@pytest.mark.parametrize("reduction", DIFFERENTIABLE)
@pytest.mark.parametrize("dtype", TYPES)
def test_gradients_have_the_type_of_the_mean(one_engine, dtype, reduction):
    x = sample(dtype)
    actual = pool_backward(x, GRAD, reduction, nodata=3, engine=one_engine, **GEOMETRY)
    expected = oracle.pool_backward(x, GRAD, reduction, nodata=3, **GEOMETRY)
    check(actual, expected, TYPES[dtype][1])


@pytest.mark.parametrize("dtype", [name for name in TYPES if name != "bool"])
def test_lowest_and_highest_are_the_types_finite_extremes(one_engine, dtype):
    limits = np.finfo(dtype) if dtype.startswith("float") else np.iinfo(dtype)
    options = {"window": 3, "padding": 1, "padding_mode": "constant", "engine": one_engine}
    x = np.ones((1, 1), dtype)
    assert pool(x, "min", padding_value="lowest", **options)[0, 0] == limits.min
    assert pool(x, "max", padding_value="highest", **options)[0, 0] == limits.max


@pytest.mark.parametrize("reduction", ["max", "min", "mode"])
@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_selection_keeps_all_64_bits(one_engine, dtype, reduction):
    top = np.iinfo(dtype).max
    x = np.array([[top - 2, top - 1, top, top - 1]], dtype)
    expected = {"max": top, "min": top - 2, "mode": top - 1}[reduction]
    assert pool(x, reduction, window=(1, 4), engine=one_engine).item() == expected


def test_a_uint8_sum_does_not_wrap(engine):
    result = pool(np.full((3, 3), 200, "uint8"), "sum", window=3, engine=engine)
    np.testing.assert_array_equal(result, np.array([[1800]], "int64"), strict=True)


def test_an_int64_sum_is_exact_or_an_error(engine):
    def total(*values):
        return pool(np.array([values], "int64"), "sum", window=(1, len(values)), engine=engine)

    assert total(2**62, 2**62 - 1).item() == 2**63 - 1
    assert total(-(2**62), -(2**62)).item() == -(2**63)
    assert total(2**63 - 1, 2**63 - 1, 1 - 2**63, -2).item() == 2**63 - 3
    for values in [(2**62, 2**62), (-(2**63), -1), (2**62,) * 4]:
        with pytest.raises(PoolingError, match=r"overflows int64.*float64"):
            total(*values)


def test_a_uint64_sum_is_exact_or_an_error(one_engine):
    options = {"window": (1, 2), "engine": one_engine}
    assert pool(np.array([[2**63, 2**63 - 1]], "uint64"), "sum", **options).item() == 2**64 - 1
    x = np.array([[2**63, 2**63]], "uint64")
    with pytest.raises(PoolingError, match="overflows uint64"):
        pool(x, "sum", **options)
    assert pool(x, "sum", dtype="float64", **options).item() == 2.0**64


def test_float16_is_not_summed_in_float16(one_engine):
    x = np.full((64, 64), 60000, "float16")
    assert pool(x, window=64, engine=one_engine).item() == 60000
    assert pool(np.ones_like(x), "sum", window=64, engine=one_engine).item() == 4096


@pytest.mark.parametrize("reduction", ["mean", "sum"])
@pytest.mark.parametrize(
    ("dtype", "engine"), [("complex64", "numpy"), ("complex128", "numpy"), ("complex128", "numba")]
)
def test_complex_parts_are_pooled_alike(engine, dtype, reduction):
    x = (sample("int8") + 1j * sample("int8")[::-1]).astype(dtype)
    x[0, 0, 0], x[0, 1, 1], x[1, 2, 2] = complex(np.nan, 1), complex(1, np.nan), 2 + 3j
    parts = [np.where(np.isnan(x) | (x == 2 + 3j), np.nan, part) for part in (x.real, x.imag)]
    options = {"nodata": 2 + 3j, "engine": engine, **GEOMETRY}

    real, imaginary = (oracle.pool(part, reduction, **GEOMETRY) for part in parts)
    check(pool(x, reduction, **options), real + 1j * imaginary, dtype)
    expected = oracle.pool_backward(parts[0], GRAD, reduction, **GEOMETRY) * (1 + 2j)
    check(pool_backward(x, GRAD * (1 + 2j), reduction, **options), expected, dtype)


def test_complex_count_and_padding(one_engine):
    x = np.array([[1 + 1j, complex(1, np.nan)]])
    options = {"window": (1, 4), "padding": (0, 1), "padding_mode": "constant"}
    options |= {"padding_value": 2j, "engine": one_engine}
    check(pool(x, "count", **options), np.array([[3]]), "int64")
    assert pool(x, "sum", **options).item() == 1 + 5j


@pytest.mark.parametrize("reduction", ["max", "min", "mode", "var", "std", "median", "rms"])
def test_complex_numbers_have_no_order_or_spread(reduction):
    with pytest.raises(PoolingError, match=f"Complex numbers have no {reduction}"):
        pool(np.ones((2, 2), complex), reduction, window=2)
