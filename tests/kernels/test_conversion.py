"""`dtype`, and how a result of an integer type says that it is missing."""

import numpy as np
import pytest
from numpy import inf, nan

from xpool_kernels import PoolingError, pool, pool_backward
from xpool_kernels.dtypes import to_integer


@pytest.fixture
def by_two(one_engine):
    """Pool one row of this type, two cells at a time."""

    def call(values, source, reduction="mean", **options):
        x = np.array([values], source)
        return pool(x, reduction, window=(1, 2), engine=one_engine, **options)[0]

    return call


def check(actual, values, dtype):
    np.testing.assert_array_equal(actual, np.array(values, dtype), strict=True)


@pytest.mark.parametrize("source", ["int8", "float32", "int64"])
def test_ties_round_to_even(by_two, source):
    result = by_two([0, 1, 1, 2, 2, 3, -1, 0, -2, -1, -3, -2], source, dtype="int16")
    check(result, [0, 2, 2, 0, -2, -2], "int16")


def test_same_is_the_inputs_type_in_native_byte_order(by_two):
    check(by_two([1, 2, 250, 255], ">u2", dtype="same"), [2, 252], "uint16")
    check(by_two([1, nan], "float32", "count", dtype="same"), [1], "float32")


def test_a_result_is_rounded_only_once(by_two):
    check(by_two([2**24, 1], "float32", "sum", dtype="float64"), [2**24 + 1], "float64")
    check(by_two([2**24, 1], "float32", "sum", dtype="int32"), [2**24 + 1], "int32")
    check(by_two([2**60, 1], "int64", "sum", dtype="uint64"), [2**60 + 1], "uint64")


@pytest.mark.parametrize(
    ("values", "source", "reduction", "dtype"),
    [
        ([200, 56], "uint8", "sum", "same"),
        ([255, 256], "float64", "mean", "uint8"),
        ([-1, 5], "int8", "min", "uint64"),
        ([2**63, 0], "uint64", "max", "int64"),
        ([2.0**63, 0], "float64", "max", "int64"),
        ([inf, 0], "float64", "mean", "int64"),
        ([1, 1], "bool", "sum", "same"),
        ([1e39, 0], "float64", "max", "float32"),
        ([70000, 0], "int32", "max", "float16"),
    ],
)
def test_a_value_that_does_not_fit_is_an_error(by_two, values, source, reduction, dtype):
    with pytest.raises(PoolingError, match="does not fit"):
        by_two(values, source, reduction, dtype=dtype)


def test_values_at_the_limits_fit(by_two):
    check(by_two([255.4, 255.4, -1, 0], "float64", dtype="uint8"), [255, 0], "uint8")
    check(by_two([inf, 0, nan, nan], "float64", dtype="float16"), [inf, nan], "float16")


@pytest.mark.parametrize("source", ["float16", "float32", "float64"])
def test_a_float_sum_overflows_to_infinity(by_two, source):
    check(by_two([np.finfo(source).max] * 2, source, "sum"), [inf], source)


@pytest.mark.parametrize(
    ("values", "reduction", "nodata", "expected"),
    [
        ([4, 5.5], "mean", 5, 4),
        ([5.5, 5], "max", 6, 5),
        ([4.5, 6], "mean", 5, 6),
        ([-0.25, -0.25], "mean", 0, 1),
        ([255.25, 255.25], "mean", 255, 254),
    ],
)
def test_a_valid_result_moves_off_nodata(by_two, values, reduction, nodata, expected):
    result = by_two([*values, nodata, nan], "float64", reduction, nodata=nodata, dtype="uint8")
    check(result, [expected, nodata], "uint8")


@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_a_result_exactly_on_nodata_moves_by_one(by_two, reduction):
    result = by_two([-1, 1, 0, 0], "int64", reduction, nodata=0, dtype="same")
    check(abs(result), [1, 0], "int64")


def test_a_count_is_never_moved_or_missing(by_two):
    check(by_two([1, 1, 2, 2], "uint8", "count", nodata=2, dtype="same"), [2, 0], "uint8")


@pytest.mark.parametrize("reduction", ["max", "min", "mode", "sum", "mean"])
def test_a_missing_result_is_nan_in_a_float_type(by_two, reduction):
    check(by_two([9, 9, 9, 4], "uint8", reduction, nodata=9, dtype="float32"), [nan, 4], "float32")


@pytest.mark.parametrize("reduction", ["max", "min", "mode", "sum"])
@pytest.mark.parametrize(
    "options", [{"padding": (0, 2)}, {"padding": (0, 1), "min_count": 2}], ids=str
)
def test_an_integer_result_that_could_be_missing_needs_nodata(by_two, reduction, options):
    with pytest.raises(PoolingError, match="float dtype"):
        by_two([1, 2], "int16", reduction, **options)
    assert np.isnan(by_two([1, 2], "int16", reduction, dtype="float32", **options)[0])
    assert by_two([1, 2], "int16", reduction, nodata=-1, dtype="same", **options)[0] == -1


def test_floats_become_integers_unless_a_result_really_is_missing(by_two):
    check(by_two([1, nan], "float64", dtype="int8"), [1], "int8")
    with pytest.raises(PoolingError, match="float dtype"):
        by_two([nan, nan], "float64", dtype="int8")


def test_nodata_must_fit_an_integer_result(by_two):
    with pytest.raises(PoolingError, match="cannot hold nodata -9999"):
        by_two([-9999, -9999], "int16", "max", nodata=-9999, dtype="uint8")


@pytest.mark.parametrize("nodata", [-1, 511, 255.5, inf, nan])
def test_nodata_that_no_cell_can_hold_marks_nothing(by_two, nodata):
    check(by_two([255, 1], "uint8", nodata=nodata), [128], "float32")


def test_nodata_is_rounded_like_the_cells(by_two):
    check(by_two([-999.9, 1], "float32", nodata=-999.9), [1], "float32")
    check(by_two([-999.9, 1], "float16", nodata=-999.9), [1], "float16")
    check(by_two([2**60, 2**60 + 1], "int64", "count", nodata=2**60 + 1), [1], "int64")


def test_padding_need_only_fit_the_result(by_two):
    options = {"padding": (0, 1), "padding_mode": "constant"}
    check(by_two([1, 2], "uint8", padding_value=0.5, **options), [0.75, 1.25], "float32")
    check(by_two([1, 2], "uint8", "sum", padding_value=-3, **options), [-2, -1], "int64")
    check(by_two([1, 2], "uint8", padding_value=nan, **options), [1, 2], "float32")
    with pytest.raises(PoolingError, match="padding_value -3 does not fit uint8"):
        by_two([1, 2], "uint8", "min", padding_value=-3, **options)


@pytest.mark.parametrize("reduction", ["mean", "sum", "min", "median", "mode"])
@pytest.mark.parametrize(
    ("source", "nodata"), [("int16", -9999), ("uint8", -9999), ("int8", 0.5), ("float16", -1e20)]
)
def test_padding_equal_to_nodata_is_missing(by_two, source, nodata, reduction):
    """Also where no cell of the input could hold that value."""
    options = {"padding": (0, 3), "padding_mode": "constant", "padding_value": nodata}
    options["nodata"] = nodata
    result = by_two([1, 2], source, reduction, dtype="float64", **options)
    check(result, [nan, 1, 2, nan], "float64")
    check(by_two([1, 2], source, "count", **options), [0, 1, 1, 0], "int64")


def test_padding_equal_to_nodata_hides_no_real_cell(by_two):
    options = {"padding": (0, 3), "padding_mode": "constant"}
    result = by_two([0, 2], "uint8", "min", padding_value=-1, nodata=-1, dtype="int16", **options)
    check(result, [-1, 0, 2, -1], "int16")
    options |= {"padding_value": 1.0001, "nodata": 1.0001, "dtype": "float16"}
    check(by_two([1, 2], "uint8", "min", **options), [nan, 1, 2, nan], "float16")


@pytest.mark.parametrize(
    ("dtype", "expected"), [("same", "float32"), ("int64", "float32"), ("float64", "float64")]
)
def test_a_gradient_is_never_rounded_to_integers(one_engine, dtype, expected):
    x = np.ones((1, 2), "uint8")
    gradient = pool_backward(x, [[1]], window=(1, 2), dtype=dtype, engine=one_engine)
    check(gradient, [[0.5, 0.5]], expected)


@pytest.mark.parametrize(
    ("source", "reduction", "window", "nodata"),
    [
        ("uint8", "mean", 2, None),
        ("int8", "mean", 2, 125),
        ("uint16", "mean", (8, 16), 0),
        ("uint16", "mean", (16, 16), 65533),
        ("uint32", "median", 2, 2**32 - 3),
    ],
)
def test_an_average_in_its_own_type_is_the_float64_one_rounded(
    engine, source, reduction, window, nodata
):
    highest = np.iinfo(source).max
    x = np.random.default_rng(0).integers(highest - 5, highest, (300, 301), source, endpoint=True)
    x[:20, :20] = highest if nodata is None else nodata
    options = {"window": window, "nodata": nodata, "ceil_mode": True}
    exact = pool(x, reduction, dtype="float64", engine="numpy", **options)
    rounded = pool(x, reduction, dtype="same", engine=engine, **options)
    check(rounded, to_integer(exact, None, x.dtype, nodata), source)
