"""Footprints equal the oracle and SciPy's filters, forward and backward."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from tests.kernels import blockwise, oracle
from tests.kernels.cases import (
    DIFFERENTIABLE,
    REDUCTIONS,
    cases,
    compiled_is_slow,
    each_reduction,
    examples,
    partitions,
)
from xpool_kernels import PoolingError, pool, pool_backward

SLIDING = {"stride": 1, "padding": "same"}


def with_footprint(data, weighted):
    x, grad, options = data.draw(cases(weighted))
    rng = np.random.default_rng(data.draw(st.integers(0, 2**32)))
    footprint = rng.choice(data.draw(st.sampled_from([[0, 1], [0, 0.25, 1.5]])), options["window"])
    footprint.flat[rng.integers(footprint.size)] = 1
    options["min_count"] = min(options["min_count"], np.count_nonzero(footprint))
    return x, grad, options | {"footprint": footprint}


@pytest.mark.slow
@compiled_is_slow
@each_reduction(REDUCTIONS)
@examples(25)
@given(data=st.data())
def test_forward(engine, reduction, weighted, data):
    x, _, options = with_footprint(data, weighted)
    actual = pool(x, reduction, engine=engine, **options)
    np.testing.assert_allclose(actual, oracle.pool(x, reduction, **options), 1e-13, 1e-13)


@pytest.mark.slow
@pytest.mark.parametrize("reduction", ["mean", "std"])
@examples(25)
@given(data=st.data())
def test_compiled_blocks_change_no_bit(reduction, data):
    x, grad, options = with_footprint(data, False)
    parts = [data.draw(partitions(size)) for size in grad.shape[-2:]]
    cut = blockwise.pool(x, reduction, *parts, **options)
    assert cut.tobytes() == pool(x, reduction, **options).tobytes()


@pytest.mark.slow
@each_reduction(DIFFERENTIABLE)
@examples(25)
@given(data=st.data())
def test_backward(reduction, weighted, data):
    x, grad, options = with_footprint(data, weighted)
    expected = oracle.pool_backward(x, grad, reduction, **options)
    np.testing.assert_allclose(pool_backward(x, grad, reduction, **options), expected, 1e-10, 1e-10)


@pytest.mark.parametrize(
    ("window", "cells"), [(1, 1), (3, 5), (5, 13), (31, 709), ((1, 7), 7), ((3, 5), 7)]
)
def test_the_cells_of_a_disc(window, cells):
    counts = pool(np.ones((31, 31)), "count", window=window, footprint="Disc", engine="numpy")
    assert (counts.dtype, counts[0, 0]) == (np.int64, cells)


@pytest.mark.parametrize(
    ("mode", "theirs"), [("wrap", "wrap"), ("edge", "nearest"), ("constant", "constant")]
)
def test_weights_lie_as_in_scipy_s_correlate(engine, mode, theirs):
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(40, 50)), rng.random((5, 7))
    found = pool(
        x, "sum", window=(5, 7), footprint=weights, padding_mode=mode, engine=engine, **SLIDING
    )
    np.testing.assert_allclose(found, ndimage.correlate(x, weights, mode=theirs), atol=1e-13)


@pytest.mark.parametrize(
    ("reduction", "theirs"), [("max", ndimage.maximum_filter), ("median", ndimage.median_filter)]
)
def test_a_disc_of_bytes_equals_scipy_s_filter(engine, reduction, theirs):
    x = np.random.default_rng(0).integers(256, size=(40, 50), dtype="uint8")
    y, across = np.ogrid[-4:5, -4:5]
    options = {"footprint": "disc", "padding_mode": "symmetric", "dtype": "same", **SLIDING}
    found = pool(x, reduction, window=9, engine=engine, **options)
    np.testing.assert_array_equal(found, theirs(x, footprint=y**2 + across**2 <= 16), strict=True)


def test_it_repeats_along_a_further_axis(engine):
    x = np.random.default_rng(0).normal(size=(4, 7, 8))
    options = {"window": (2, 3, 2), "padding": 1, "footprint": [[1, 0], [2, 3], [0, 0.5]]}
    np.testing.assert_allclose(pool(x, engine=engine, **options), oracle.pool(x, **options))


def test_a_window_that_it_leaves_empty_needs_a_marker():
    x, options = np.ones((2, 2), "uint8"), {"window": (1, 3), "footprint": [[1, 0, 0]], **SLIDING}
    with pytest.raises(PoolingError, match="nodata"):
        pool(x, "max", **options)
    assert pool(x, "max", nodata=9, engine="numpy", **options).tolist() == [[9, 1]] * 2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"footprint": np.ones((3, 2))}, r"shape \(3, 2\), and the window \(3, 3\)"),
        ({"footprint": -np.eye(3)}, "one is -1"),
        ({"footprint": np.full((3, 3), np.nan)}, "one is nan"),
        ({"footprint": np.zeros((3, 3))}, "all 0"),
        ({"footprint": [[1, 1, 1], [1], [1]]}, "equally long rows"),
        ({"footprint": "ring"}, "must be 'disc'"),
        ({"footprint": "disc", "window": 4}, "odd sides"),
        ({"footprint": "disc", "window": (3,)}, "rows and columns"),
        ({"footprint": "disc", "window": None, "size": 2}, "rows and columns"),
        ({"footprint": "disc", "window": 99_999, "padding": "same"}, "at most 1,048,576"),
        ({"footprint": "disc", "min_count": 6}, "at most 5 cells"),
    ],
)
def test_refusals(options, cause):
    with pytest.raises(PoolingError, match=cause):
        pool(np.ones((5, 5)), **{"window": 3} | options)
