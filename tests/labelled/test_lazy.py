"""Dask-backed input: nothing is computed, and chunking never shows."""

import pickle
import tracemalloc
from itertools import pairwise

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import xpool
from tests.labelled.helpers import curvilinear, globe, pool, pool_backward

MODES = st.sampled_from(["clipped", "edge", "reflect", "symmetric", "wrap"])


def ocean():
    j, i = np.mgrid[:7, :8].astype(float)
    source = curvilinear(10 + 2 * j + 0.3 * i, 173 + 2 * i - 0.7 * j)
    random = np.random.default_rng(0)
    values = random.normal(size=(7, 2, 6)).astype("float32")
    source["tos"] = (("i", "time", "j"), np.where(values > 1, np.nan, values))
    return source.assign_coords(w=(("j", "i"), random.random((6, 7))))


def chunkings(sizes):
    def along(size):
        cuts = st.sets(st.integers(1, size), max_size=2)
        return cuts.map(lambda at: tuple(b - a for a, b in pairwise(sorted({0, size, *at}))))

    return st.fixed_dictionaries({dim: along(size) for dim, size in sizes.items()})


def pairs(least, most):
    return st.tuples(st.integers(least, most), st.integers(least, most))


@st.composite
def requests(draw):
    weights = draw(st.sampled_from([None, "w", "area"]))
    return {
        "reduction": draw(st.sampled_from(["mean", "sum", "std"] + ["max"] * (not weights))),
        "weights": weights,
        "window": draw(pairs(1, 3)),
        "stride": draw(pairs(1, 4)),
        "dilation": draw(pairs(1, 2)),
        "padding": (draw(pairs(0, 4)), draw(pairs(0, 4))),
        "padding_mode": (draw(MODES), draw(MODES)),
        "ceil_mode": draw(st.booleans()),
        "skipna": draw(st.booleans()),
    }


def assert_same_bits(lazy, eager):
    found = lazy.compute(scheduler="synchronous")
    xr.testing.assert_identical(found, eager)
    for name, variable in eager.variables.items():
        assert lazy[name].dtype == variable.dtype
        assert found[name].values.tobytes() == variable.values.tobytes()


@pytest.mark.slow
@settings(max_examples=60)
@given(requests(), st.booleans(), st.data())
def test_any_chunking_is_bit_identical(options, with_bounds, data):
    source = ocean() if with_bounds else ocean()[["tos"]]
    chunked = source.chunk(data.draw(chunkings(source.sizes)))
    chunked["w"] = source.w.variable.chunk(data.draw(chunkings(source.w.sizes)))
    result = pool(source, **options)
    assert_same_bits(pool(chunked, **options), result)

    grad = result.tos.copy(data=np.random.default_rng(1).normal(size=result.tos.shape))
    lazy = pool_backward(chunked, grad.chunk(data.draw(chunkings(grad.sizes))), **options)
    assert_same_bits(lazy, pool_backward(source, grad, **options))


@pytest.mark.parametrize("weights", [None, "w", "area"])
def test_nothing_is_computed(weights):
    def refuse(*args, **kwargs):
        raise AssertionError("something was computed")

    source = ocean().chunk(j=2)
    with dask.config.set(scheduler=refuse):
        result = pool(source, window=2, weights=weights)
        gradient = pool_backward(source, result, window=2, weights=weights)
    assert all(one.chunks for one in (result.tos, result.lat, result.lat_vertices, gradient.tos))


def test_results_with_other_options_or_data_share_no_tasks():
    source = globe().chunk(lat=2)
    lazy = [pool(source, "min", window=2), pool(source, "max", window=2)]
    lazy += [
        pool(source.assign_attrs(scale_factor=k), "max", window=2, decode=True) for k in (2.0, 3.0)
    ]
    assert [one[0, 0] for one in dask.compute(*lazy)] == [0, 7, 14, 21]


def test_an_uneven_chunking_gives_a_result_that_zarr_takes(tmp_path):
    result = pool(globe().chunk(lon=(1, 4, 1)), window=2)
    result.to_zarr(tmp_path / "out.zarr", zarr_format=2)
    assert xr.open_zarr(tmp_path / "out.zarr").sst[0, 0] == 3.5


@pytest.mark.slow
def test_a_huge_pyramid_builds_only_the_tasks_that_are_computed():
    ones = da.ones((2000, 2000, 2400), chunks=(1, 500, 600), dtype="float32")
    source = xr.DataArray(ones, dims=("time", "y", "x"), name="v")
    xpool.pyramid(source[:1], "sum", engine="numpy")  # Imports.
    tracemalloc.start()
    try:
        top = xpool.pyramid(source, "sum", engine="numpy")["4/v"]
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 100 * ones.npartitions
    assert (top.data.name, 0, 0, 0) in top.data.dask
    assert (top.data.name, 2000, 0, 0) not in top.data.dask
    sent = pickle.loads(pickle.dumps(top[7]))
    assert (sent.compute(scheduler="synchronous") == 256).all()
