"""Jobs from store to store, on threads."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import xpool
from tests.running import job, load, run
from tests.samples import assert_same_bits, ocean
from xpool.cli.running import run_here
from xpool.errors import ConflictError
from xpool.formats.zarr.reader import store_at
from xpool.results import workspace
from xpool.storage import objects, open_store
from xpool.storage.paths import locate

SOURCE = ocean(times=2, rows=9, columns=11)
MODES = st.sampled_from(["clipped", "constant", "edge", "reflect", "symmetric", "wrap"])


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


def test_a_block_of_many_chunks(source, folder, monkeypatch):
    monkeypatch.setattr(workspace, "_BATCH", 4)
    monkeypatch.setattr(objects, "_HELD_BYTES", 100)
    found = run(source, folder / "out.zarr", target_chunks={"lat": 1, "lon": 2})
    assert_same_bits(found.sst, xpool.pool(SOURCE, window=2, engine="numpy").sst)


def test_an_empty_batch(tmp_path):
    xr.Dataset({"a": (("n", "y", "x"), np.ones((0, 4, 6)))}).to_netcdf(tmp_path / "empty.nc")
    assert run(tmp_path / "empty.nc", tmp_path / "out.zarr").a.shape == (0, 2, 3)


def test_a_store_that_xpool_did_not_write_is_never_replaced(source, folder):
    derived = run(source, folder / "extended.zarr").assign(mine=1)
    derived.to_zarr(store_at(folder / "derived.zarr", read_only=False))
    derived[["mine"]].to_zarr(store_at(folder / "extended.zarr", read_only=False), mode="a")
    for name in ("derived.zarr", "extended.zarr"):
        with pytest.raises(ConflictError, match="never replaced"):
            run(source, folder / name, overwrite=True)
        assert load(folder / name).mine == 1


@pytest.mark.parametrize("name", ["a\\b", "zarr.json"])
def test_a_name_that_zarr_would_lose_is_refused(tmp_path, name):
    SOURCE.rename(sst=name).to_netcdf(tmp_path / "in.nc")
    with pytest.raises(xpool.PoolingError, match="does not allow the name"):
        run(tmp_path / "in.nc", tmp_path / "out.zarr")


@pytest.mark.slow
def test_a_denial_halfway_through_publishing_loses_nothing(source, s3, monkeypatch):
    def denied(*_):
        raise PermissionError("The token has expired")

    run(source, s3 / "out.zarr", reduction="max")
    with monkeypatch.context() as patch, pytest.raises(PermissionError):
        patch.setattr(objects.ObjectStore, "copy", denied)
        run(source, s3 / "out.zarr", overwrite=True)
    monkeypatch.setattr(workspace.Workspace, "put", denied)
    found = run(source, s3 / "out.zarr", overwrite=True)
    assert_same_bits(found.sst, xpool.pool(SOURCE, window=2, engine="numpy").sst)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(
    ("codec", "name"), [(None, "lz4"), ("zstd", "zstd"), ("deflate", "zlib"), ("none", None)]
)
def test_codecs_and_types_read_back_through_zarr(tmp_path, version, codec, name):
    types = ("bool", "uint8", ">i2", "int64", "float16", ">f4", "float64")
    numbers = np.random.default_rng(0).integers(1, 99, (3, 9, 11))
    data = xr.Dataset(
        {f"v{n}": (("t", "y", "x"), numbers.astype(one)) for n, one in enumerate(types)}
    )
    data.to_zarr(tmp_path / "in.zarr")
    options = {"codec": codec, "zarr_format": version, "target_chunks": {"t": 2, "y": 3, "x": 2}}
    found = run(tmp_path / "in.zarr", tmp_path / "out.zarr", reduction="max", **options)
    xr.testing.assert_equal(found, xpool.pool(data, "max", window=2, engine="numpy"))
    names = [one.cname for one in found.v5.encoding["compressors"]]
    assert [getattr(one, "value", one) for one in names] == [name] * bool(name)


@pytest.mark.parametrize("name", ["a [b]*?.zarr", "a#b.nc"])
@pytest.mark.slow
def test_from_s3_to_s3_and_over_an_earlier_result(s3, name, monkeypatch):
    monkeypatch.setattr(objects, "_PAGE", 4)
    SOURCE.to_zarr(store_at(s3 / "in.zarr", read_only=False))
    run(s3 / "in.zarr", s3 / name, window=1, chunks={"time": 1, "lat": 3})
    with pytest.raises(ConflictError, match="overwrite"):
        run(s3 / "in.zarr", s3 / name)
    found = run(s3 / "in.zarr", s3 / name, overwrite=True)
    assert_same_bits(found.sst, xpool.pool(SOURCE, window=2, engine="numpy").sst)
    keys = list(open_store(s3).files())
    assert {key.split("/")[0] for key in keys} == {"in.zarr", name}
    assert sum(key.startswith(f"{name}/sst/c/") for key in keys) == name.endswith(".zarr")


def test_a_bucket_that_is_not_there_is_refused(source, s3):
    with pytest.raises(xpool.PoolingError, match="no bucket"):
        run(source, locate(f"s3://{s3.name}/out.zarr"))


def test_large_coordinates_and_weights_are_blocks_too(tmp_path):
    rows, columns = np.meshgrid(np.arange(400.0), np.arange(300.0), indexing="ij")
    plane = ("y", "x")
    data = xr.Dataset(
        {"a": (plane, np.sin(rows * columns)), "w": (plane, rows + columns)},
        {"lat": (plane, rows / 9 + columns / 99), "lon": (plane, columns / 9)},
    )
    data.to_zarr(tmp_path / "in.zarr")
    options = {"weights": "w", "variables": ["a"], "window": 3, "stride": 1}
    spec = job(tmp_path / "in.zarr", tmp_path / "out.zarr", chunks={"y": 150}, **options)
    plan = run_here(spec, plan_only=False, scheduler=None, threads=2).document()
    assert {name: one.blocks for name, one in plan.variables.items()} == {
        "a": 3,
        "lat": 3,
        "lon": 3,
    }
    xr.testing.assert_equal(
        load(tmp_path / "out.zarr"), xpool.pool(data, engine="numpy", **options)
    )
