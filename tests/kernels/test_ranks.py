"""Percentiles equal NumPy's by every method: networks, histograms and selection."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from tests.kernels import oracle
from tests.kernels.cases import MODES, cases, examples
from xpool_kernels import PoolingError, pool, sorting

pytestmark = pytest.mark.filterwarnings("ignore:All-NaN slice")


@pytest.mark.parametrize("percent", [0, 2.5, 33, 50, 90, 100])
@pytest.mark.parametrize("window", [(3, 4), (70, 65)])
def test_equals_nanpercentile(engine, percent, window):
    rng = np.random.default_rng(0)
    x = np.where(rng.random((72, 68)) < 0.4, np.nan, rng.normal(size=(72, 68)))
    x = x[: window[0] + 9]
    found = pool(x, f"p{percent}", window=window, stride=(1, 2), engine=engine)
    expected = np.nanpercentile(sliding_window_view(x, window)[:, ::2], percent, (2, 3))
    np.testing.assert_allclose(found, expected, 1e-14, 1e-15)


def test_p50_has_the_bits_of_the_median(engine):
    x = np.random.default_rng(0).normal(size=(8, 40))
    assert (
        pool(x, "P50", window=4, engine=engine) == pool(x, "median", window=4, engine=engine)
    ).all()


@pytest.mark.parametrize("dtype", ["uint8", "int16"])
def test_a_sliding_median_equals_scipy_s(dtype):
    x = np.random.default_rng(0).integers(-(2**15), 2**15, (30, 45)).astype(dtype)
    options = {"stride": 1, "padding": "same", "padding_mode": "edge", "dtype": "same"}
    expected = ndimage.median_filter(x, 11, mode="nearest")
    np.testing.assert_array_equal(pool(x, "median", window=11, **options), expected, strict=True)


@pytest.mark.parametrize(("dtype", "nodata"), [("uint8", None), ("int16", 3)])
@examples(30)
@given(
    seed=st.integers(0, 99),
    percent=st.sampled_from([0, 12.5, 50, 90, 100]),
    spread=st.sampled_from([5, 2**15]),
    options=st.fixed_dictionaries(
        {
            "window": st.tuples(st.integers(9, 11), st.integers(9, 12)),
            "stride": st.tuples(st.integers(1, 12), st.integers(1, 3)),
            "dilation": st.sampled_from([1, (2, 1)]),
            "padding": st.sampled_from(["same", 12]),
            "padding_mode": st.sampled_from(MODES),
            "ceil_mode": st.booleans(),
            "skipna": st.booleans(),
            "min_count": st.sampled_from([1, 60]),
        }
    ),
)
def test_a_histogram_gives_the_bits_of_a_sort(dtype, nodata, seed, percent, spread, options):
    x = np.random.default_rng(seed).integers(-spread, spread, (2, 14, 19)).astype(dtype)
    slid, sorted_ = (
        pool(x, f"p{percent}", nodata=nodata, engine=engine, **options)
        for engine in ("numba", "numpy")
    )
    np.testing.assert_array_equal(slid, sorted_, strict=True)


@pytest.mark.parametrize("reduction", ["p37.5", "mode"])
@examples(50)
@given(data=st.data())
def test_any_windows_can_be_taken_one_at_a_time(reduction, data):
    x, _, options = data.draw(cases())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sorting, "_LARGE_WINDOW", 0)
        found = pool(x, reduction, engine="numpy", **options)
    np.testing.assert_array_equal(found, pool(x, reduction, engine="numpy", **options))
    np.testing.assert_allclose(found, oracle.pool(x, reduction, **options), 1e-13, 1e-13)


def test_a_clipped_window_costs_only_the_cells_that_exist(engine):
    x, options = np.random.default_rng(0).random((16, 16)), {"stride": 1, "padding": "same"}
    pool(x, "median", window=31, engine=engine, **options)
    tracemalloc.start()
    found = pool(x, "median", window=99_999, engine=engine, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (found == np.median(x)).all()
    assert peak < 4 * 2**20


@pytest.mark.parametrize(
    ("name", "cause"), [("p101", "from p0 to p100"), ("p-1", "such as p90"), ("p", "such as p90")]
)
def test_refusals(name, cause):
    with pytest.raises(PoolingError, match=cause):
        pool(np.ones((2, 2)), name, window=2)
