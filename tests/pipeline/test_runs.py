"""Jobs from store to store, on threads."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import xpool
from tests.samples import assert_same_bits, ocean
from xpool.cli.running import run_here
from xpool.errors import ConflictError
from xpool.spec import JobSpec

SOURCE = ocean(times=2, rows=9, columns=11)
MODES = st.sampled_from(["clipped", "constant", "edge", "reflect", "symmetric", "wrap"])


def job(source, target, process="pool", **options):
    inputs = {"source": str(source), "target": str(target), "engine": "numpy", "window": 2}
    return JobSpec(process=process, inputs=inputs | options)


def run(*paths, **options):
    run_here(job(*paths, **options), plan_only=False, scheduler=None, threads=2)
    return xr.load_dataset(paths[1])


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("source") / "sst.zarr"
    SOURCE.to_zarr(path, encoding={"sst": {"chunks": (1, 4, 5)}})
    return path


@settings(max_examples=20)
@given(
    options=st.fixed_dictionaries(
        {
            "reduction": st.sampled_from(["mean", "sum", "max", "min", "std"]),
            "window": st.tuples(st.integers(1, 4), st.integers(1, 4)),
            "stride": st.integers(1, 3),
            "dilation": st.integers(1, 2),
            "padding": st.integers(0, 5),
            "padding_mode": st.tuples(MODES, MODES),
            "skipna": st.booleans(),
            "ceil_mode": st.booleans(),
        }
    ),
    chunks=st.fixed_dictionaries({"lat": st.integers(2, 9), "lon": st.integers(3, 11)}),
)
def test_any_blocks_equal_one_block(source, options, chunks):
    pooled = xpool.pool(SOURCE, engine="numpy", **options)
    gradient = xpool.pool_backward(SOURCE, pooled, engine="numpy", **options)
    with tempfile.TemporaryDirectory() as folder:
        forward, backward = Path(folder, "forward.zarr"), Path(folder, "backward.zarr")
        assert_same_bits(run(source, forward, chunks=chunks, **options).sst, pooled.sst)
        found = run(source, backward, "backward", grad=str(forward), chunks=chunks, **options)
        assert_same_bits(found.sst, gradient.sst)


def test_target_chunks(source, tmp_path):
    run(source, tmp_path / "out.zarr", chunks={"lat": 6}, target_chunks={"lat": 2, "time": 1})
    assert xr.open_zarr(tmp_path / "out.zarr").sst.encoding["chunks"] == (1, 2, 5)


@pytest.mark.parametrize("name", ["out.zarr", "out.nc"])
def test_overwrite_replaces_only_with_a_whole_result(source, tmp_path, name):
    old = run(source, tmp_path / name)
    with pytest.raises(ConflictError, match="overwrite"):
        run(source, tmp_path / name, window=3)
    with pytest.raises(xpool.PoolingError, match="does not fit"):
        run(
            source,
            tmp_path / name,
            overwrite=True,
            reduction="sum",
            window=9,
            dtype="int8",
            nodata=0,
        )
    xr.testing.assert_identical(xr.load_dataset(tmp_path / name), old)
    assert run(source, tmp_path / name, window=3, overwrite=True).sst.shape == (2, 3, 3)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_folder_of_other_files_is_never_replaced(source, tmp_path):
    (tmp_path / "thesis.txt").write_text("precious")
    with pytest.raises(ConflictError, match="never replaced"):
        run(source, tmp_path, overwrite=True)


def test_an_empty_batch(tmp_path):
    xr.Dataset({"a": (("n", "y", "x"), np.ones((0, 4, 6)))}).to_netcdf(tmp_path / "empty.nc")
    assert run(tmp_path / "empty.nc", tmp_path / "out.zarr").a.shape == (0, 2, 3)
