"""Small cases whose answers can be checked by eye, one for each rule."""

import numpy as np
import pytest
from numpy import inf, nan

from xpool_kernels import pool, pool_backward


def along_a_row(window, stride=None, padding=(0, 0), **options):
    if not isinstance(padding, str):
        padding = (0, padding)
    return {"window": (1, window), "stride": (1, stride or window), "padding": padding, **options}


TWO = along_a_row(2)
FORWARD = {
    "wrap": ([1, 2, 3, 4], "sum", along_a_row(3, 1, 1, padding_mode="wrap"), [7, 6, 9, 8]),
    "clipped mean": ([2, 4], "mean", along_a_row(2, 1, 1), [2, 3, 4]),
    "constant mean": ([2, 4], "mean", along_a_row(2, 1, 1, padding_mode="constant"), [1, 3, 2]),
    "clipped max": ([-2, -4], "max", along_a_row(2, 1, 1), [-2, -2, -4]),
    "window in the padding": ([1, 2], "sum", along_a_row(2, 2, 2), [nan, 3, nan]),
    "same": ([1, 2, 3], "sum", along_a_row(2, 1, "same"), [3, 5, 3]),
    "same_lower": ([1, 2, 3], "sum", along_a_row(2, 1, "same_lower"), [1, 3, 5]),
    "dilation": ([1, 2, 4, 8], "sum", along_a_row(2, 1, dilation=2), [5, 10]),
    "overhang": ([1, 2, 4], "sum", TWO | {"ceil_mode": True, "padding_mode": "wrap"}, [3, 4]),
    "no window starts after the input": (
        [1, 2, 4],
        "sum",
        along_a_row(2, 2, 1, ceil_mode=True),
        [1, 6],
    ),
    "all-missing sum": ([nan, nan, nan, 1], "sum", TWO, [nan, 1]),
    "all-missing max": ([nan, nan, nan, 1], "max", TWO, [nan, 1]),
    "nodata is not the result": ([9, 9, 9, 1], "max", TWO | {"nodata": 9}, [nan, 1]),
    "skipna off": ([nan, 1, 2, 3], "max", TWO | {"skipna": False}, [nan, 3]),
    "min_count": ([nan, 1, 2, 3], "sum", TWO | {"min_count": 2}, [nan, 5]),
    "count": ([nan, nan, nan, inf], "count", TWO | {"skipna": False, "min_count": 2}, [0, 1]),
    "infinities": ([-inf, -inf, inf, 1], "max", TWO, [-inf, inf]),
    "1e20 next door": ([1e20, 1, 1, 1, 1], "mean", along_a_row(3, 1), [1e20 / 3, 1, 1]),
    "valid mean equal to nodata": ([-1, 1], "mean", TWO | {"nodata": 0}, [0]),
    "var divides by n": ([1, 5], "var", TWO, [4]),
    "median": ([9, 1, nan, 2, 4], "median", along_a_row(5), [3]),
    "median of huge values": ([2.0**1023, 1.5 * 2.0**1023], "median", TWO, [1.25 * 2.0**1023]),
    "mode tie": ([71, 71, 22, 22], "mode", along_a_row(4), [22]),
    "weight of a missing cell": ([10, nan], "mean", TWO | {"weights": [1, 3]}, [10]),
    "weighted count": ([10, nan], "count", TWO | {"weights": [2, 3]}, [2]),
    "weighted var": ([0, 4], "var", TWO | {"weights": [1, 3]}, [3]),
    "mean of no weight": ([1, 2], "mean", TWO | {"weights": [0, 0]}, [nan]),
    "sum of no weight": ([1, 2], "sum", TWO | {"weights": [0, 0]}, [0]),
    "weight 0": ([inf, 2], "mean", TWO | {"weights": [0, 1], "min_count": 2}, [2]),
}
BACKWARD = {
    "overlaps add up": ([1, 1, 1], [1, 10], "sum", along_a_row(2, 1), [1, 11, 10]),
    "edge": ([1, 1], [1, 10], "sum", along_a_row(3, 3, 2, padding_mode="edge"), [3, 30]),
    "constant": ([1, 1], [2, 4], "mean", along_a_row(2, 2, 1, padding_mode="constant"), [1, 2]),
    "padding wins": ([-1, 1], [2, 4], "max", along_a_row(2, 2, 1, padding_mode="constant"), [0, 4]),
    "first winner": ([5, 5, nan, -inf], [1, 2], "max", TWO, [1, 0, 0, 2]),
    "std at 0": ([3, 3, 1, 5], [nan, 2], "std", TWO, [0, 0, -1, 1]),
    "missing cell": ([1, nan, 3, 4], [1, 1], "mean", TWO, [1, 0, 0.5, 0.5]),
    "missing result": ([1, nan, 3, 4], [nan, 1], "max", TWO | {"skipna": False}, [0, 0, 0, 1]),
    "NaN in grad": ([1, 2], [nan], "min", TWO, [nan, 0]),
    "NaN in grad, weight 0": ([1, 2], [nan], "sum", TWO | {"weights": [0, 1]}, [0, nan]),
    "linear": ([1, nan, 3, 4], [1, 1], "mean", TWO | {"skipna": False}, [0.5] * 4),
}


@pytest.mark.parametrize("name", FORWARD)
def test_forward(engine, name):
    x, reduction, options, expected = FORWARD[name]
    result = pool(np.array([x], float), reduction, engine=engine, **options)
    np.testing.assert_array_equal(result[0], expected)


@pytest.mark.parametrize("name", BACKWARD)
def test_backward(engine, name):
    x, grad, reduction, options, expected = BACKWARD[name]
    result = pool_backward(np.array([x], float), [grad], reduction, engine=engine, **options)
    np.testing.assert_array_equal(result[0], expected)


def test_the_first_winner_is_found_in_row_major_order(engine):
    result = pool_backward([[0.0, 7.0], [7.0, 7.0]], [[1]], "max", window=2, engine=engine)
    assert result.tolist() == [[0, 1], [0, 0]]


def test_the_mode_of_classes_is_a_class(engine):
    x = np.array([[71, 71, 0, 0, 0, 0], [22, 22, 0, 95, 0, 0]], "uint8")
    result = pool(x, "mode", window=2, nodata=0, engine=engine)
    np.testing.assert_array_equal(result, np.array([[22, 95, 0]], "uint8"), strict=True)
