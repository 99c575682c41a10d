"""Any dimensions, with any kinds of window and any chunking, against the oracle."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import xpool
import xpool_kernels
from tests.kernels import oracle
from tests.kernels.cases import DIFFERENTIABLE, MODES, REDUCTIONS, WEIGHTED, examples
from tests.running import run
from tests.samples import assert_same_bits
from xpool.operations import windows
from xpool_kernels import partials, streaming

pytestmark = pytest.mark.filterwarnings("ignore:'time' covers only part")
DIMS = ("time", "level", "lat", "lon")
rarely = st.sampled_from([False, False, True])
DEFAULTS = {"stride": None, "dilation": 1, "padding": 0, "padding_mode": "clipped"}


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    """So that a few cells take the ways of large arrays."""
    for name, size in {"_LARGE_MAP": 6, "_MAP_PART": 2, "_PART": 3, "_MERGED_AT_ONCE": 2}.items():
        monkeypatch.setattr(streaming, name, size)
    monkeypatch.setattr(partials, "MOST_CELLS", 40)
    monkeypatch.setattr(partials, "STEP_CELLS", 40)
    monkeypatch.setattr(windows, "_SHORT_ROW", 3)


class Case(NamedTuple):
    x: xr.DataArray
    options: dict
    order: tuple
    """The dimensions, with the pooled ones last."""
    plain: dict
    """The oracle's options."""
    chunks: dict
    rng: np.random.Generator


@st.composite
def sides(draw, dim, size, modes):
    """The options along one dimension."""
    kind = draw(st.sampled_from(["all", "tiles", "sliding", *["1D"] * 2 * (dim == "time")]))
    if kind in ("all", "1D"):
        return {"window": kind}
    own = {"window": draw(st.integers(1, min(size, 5 if kind == "tiles" else 3)))}
    if kind == "sliding":
        own |= {"stride": draw(st.integers(1, 3)), "dilation": draw(st.sampled_from([1, 1, 2]))}
        own["padding"] = draw(st.just("same") | st.tuples(st.integers(2, 4), st.integers(0, 3)))
        own["padding_mode"] = draw(st.sampled_from(modes))
    return own


@st.composite
def cases(draw, reduction):
    dims = draw(st.permutations(DIMS) | st.just(DIMS))[: draw(st.integers(1, 4))]
    sizes = {dim: draw(st.integers(1, 14 if dim == "time" else 5)) for dim in dims}
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = tuple(sizes.values())
    values = rng.choice([-1.1, 0.3, 0.7], shape) if draw(st.booleans()) else rng.normal(size=shape)
    values[rng.random(shape) < draw(st.sampled_from([0, 0.1, 0.5]))] = np.nan
    hours = rng.choice([1, 1, 2, 5, 20, 60], sizes.get("time", 1)).cumsum()
    x = xr.DataArray(values, dims=dims, name="a")
    if "time" in dims:
        x = x.assign_coords(time=np.datetime64("2000-01-01", "ns") + hours.astype("m8[h]"))

    pooled = draw(st.permutations(dims))[: draw(st.integers(1, len(dims)))]
    weighted = reduction in WEIGHTED and draw(st.booleans())
    grid = {dim: draw(st.integers(1, 7)) for dim in pooled if dim != "time" and draw(rarely)}
    modes = [mode for mode in MODES if not ((weighted or grid) and mode == "constant")]
    along = {dim: draw(sides(dim, sizes[dim], modes)) for dim in pooled if dim not in grid}
    keys = {key for own in along.values() for key in own}
    options = {key: {d: own[key] for d, own in along.items() if key in own} for key in keys}
    shared = {"ceil_mode": draw(st.booleans()), "skipna": draw(st.booleans())}
    if "constant" in options.get("padding_mode", {}).values():
        shared["padding_value"] = 0.3
    if along.get("time") == {"window": "1D"}:
        along["time"] = {"window": oracle.Lengths(np.bincount(hours // 24)[hours[0] // 24 :])}
    if grid:
        overlap = draw(st.sampled_from(["fraction", "fraction", "touch", "center"]))
        options |= {"window": options.get("window"), "size": grid, "overlap": overlap}
        along |= {dim: {"window": oracle.Split(count, overlap)} for dim, count in grid.items()}
        keys.add("window")
    if "padding_value" not in shared:
        shared["min_coverage"] = draw(st.sampled_from([0, 0, 0.5, 0.75]))
    plain = {key: [(DEFAULTS | along[dim])[key] for dim in pooled] for key in keys} | shared
    order = (*(dim for dim in dims if dim not in pooled), *pooled)
    if weighted:
        weights = x.isel({dim: 0 for dim in dims[1:] if draw(st.booleans())}, drop=True)
        options["weights"] = weights = weights.copy(data=rng.integers(0, 4, weights.shape) / 3)
        plain["weights"] = weights.broadcast_like(x).transpose(*order).to_numpy()
    chunks = {dim: draw(st.integers(1 + size // 4, size)) for dim, size in sizes.items()}
    return Case(x, options | shared | {"dims": pooled}, order, plain, chunks, rng)


def check(case, reduction, engine):
    x, options, order = case.x, case.options | {"engine": engine}, case.order
    cells, lazy = x.transpose(*order).to_numpy(), x.chunk(case.chunks)
    result = xpool.pool(x, reduction, **options)
    expected = oracle.pool(cells, reduction, **case.plain)
    expected = expected % 360 if reduction == "circmean" else expected
    assert_allclose(result.transpose(*order), expected, 1e-11, 1e-11)
    assert_same_bits(xpool.pool(lazy, reduction, **options).compute(scheduler="sync"), result)
    if reduction in DIFFERENTIABLE:
        grad = result.copy(data=case.rng.normal(size=result.shape))
        gradient = xpool.pool_backward(x, grad, reduction, **options)
        incoming = grad.transpose(*order).to_numpy()
        expected = oracle.pool_backward(cells, incoming, reduction, **case.plain)
        assert_allclose(gradient.transpose(*order), expected, 1e-9, 1e-11)
        in_blocks = xpool.pool_backward(lazy, grad, reduction, **options)
        assert_same_bits(in_blocks.compute(scheduler="sync"), gradient)


@pytest.mark.slow
@pytest.mark.parametrize("reduction", REDUCTIONS)
@examples(20)
@given(data=st.data())
def test_against_the_oracle(reduction, data):
    check(data.draw(cases(reduction)), reduction, "numpy")


@pytest.mark.slow
@pytest.mark.parametrize("reduction", ["mean", "max", "std", "median"])
@examples(25)
@given(data=st.data())
def test_compiled_against_the_oracle(reduction, data):
    check(data.draw(cases(reduction)), reduction, "numba")


@pytest.mark.parametrize("reduction", ["std", "max", "median"])
@examples(8)
@given(data=st.data())
def test_a_job_has_the_same_bits(reduction, data):
    case = data.draw(cases(reduction))
    options = {key: one for key, one in case.options.items() if key != "weights"}
    expected = xpool.pool(case.x, reduction, engine="numpy", **options)
    with TemporaryDirectory() as name:
        case.x.to_dataset().to_zarr(source := Path(name, "in.zarr"))
        options |= {"reduction": reduction, "chunks": case.chunks}
        assert_same_bits(run(source, result := Path(name, "out.zarr"), **options).a, expected)
        if reduction in DIFFERENTIABLE:
            found = run(source, Path(name, "back.zarr"), "backward", grad=str(result), **options)
            del options["chunks"]
            gradient = xpool.pool_backward(case.x, expected, engine="numpy", **options)
            assert_same_bits(found.a, gradient)


def test_without_skipna_a_merged_gradient_counts_the_weights_of_missing_cells():
    x = xr.DataArray([np.nan, np.nan, 1, np.nan], dims="time")
    options = {"window": {"time": "all"}, "weights": [1, 1, 1, 2], "skipna": False}
    gradient = xpool.pool_backward(x, [5.0], engine="numpy", **options)
    assert gradient.to_numpy().tolist() == [1, 1, 1, 2]


@pytest.mark.parametrize("reduction", ["mean", "std", "rms"])
def test_a_merged_window_that_overflows(reduction):
    small = xr.DataArray(np.random.default_rng(0).uniform(1, 1.7, 20), dims="time")
    options = {"window": {"time": "all"}, "engine": "numpy"}
    expected = xpool.pool(small, reduction, **options) * 1e308
    assert_allclose(xpool.pool(small * 1e308, reduction, **options), expected, 1e-13)
    gradients = (xpool.pool_backward(small * n, [1.0], reduction, **options) for n in (1e308, 1))
    assert_allclose(*gradients, 1e-10)


@pytest.mark.parametrize("dtype", ["uint8", "int64", "bool", "float16", "complex64"])
@pytest.mark.parametrize("reduction", ["sum", "mean", "max"])
def test_merging_keeps_the_types_and_the_gradient_of_the_kernels(dtype, reduction):
    if dtype == "complex64" and reduction == "max":
        dtype = ">i2"
    x = xr.DataArray((np.arange(44) % 7).reshape(22, 2).astype(dtype), dims=("time", "x"))
    options = {"engine": "numpy", "nodata": None if dtype == "bool" else 3}
    result = xpool.pool(x, reduction, window={"time": 10}, **options)
    expected = xpool_kernels.pool(x.data, reduction, window=(10, 1), **options)
    assert_allclose(result, expected, 1e-6, strict=True)
    gradient = xpool.pool_backward(x, np.ones((2, 2)), reduction, window={"time": 10}, **options)
    expected = xpool_kernels.pool_backward(
        x.data, np.ones((2, 2)), reduction, window=(10, 1), **options
    )
    assert_allclose(gradient, expected, 1e-6, strict=True)


@pytest.mark.parametrize("reduction", ["sum", "max", "min"])
@pytest.mark.parametrize("dtype", ["uint8", "int16", "bool"])
def test_integers_merge_through_parts_that_are_empty(reduction, dtype):
    x = xr.DataArray((np.arange(230) % 7 * 42).reshape(23, 10).astype(dtype), dims=("y", "x"))
    options = {"size": (4, 3), "overlap": "center", "engine": "numpy"}
    expected = xpool_kernels.pool(x.data, reduction, **options)
    np.testing.assert_array_equal(xpool.pool(x, reduction, **options), expected, strict=True)


@pytest.mark.parametrize("reduction", ["mean", "max", "median"])
@pytest.mark.parametrize("options", [{"window": (2, 3, 2)}, {"size": (5, 4)}, {"window": {"y": 2}}])
def test_unpacking_in_parts_changes_no_bit(monkeypatch, reduction, options):
    monkeypatch.setattr(xpool_kernels.run, "MAPPED_CELLS", 30)
    cells = np.random.default_rng(0).integers(0, 9, (4, 11, 9), "int16")
    packed = xr.DataArray(cells, dims=("z", "y", "x"), attrs={"scale_factor": 0.1, "_FillValue": 3})
    plain = xr.DataArray(np.where(cells == 3, np.nan, cells * 0.1), dims=packed.dims)
    assert_same_bits(
        *(xpool.pool(x, reduction, engine="numpy", **options) for x in (packed, plain))
    )
