"""Pyramid jobs: their values under any blocks, their reads, their memory and their plans."""

import tracemalloc
from collections import Counter

import numpy as np
import pytest
import xarray as xr
import zarr
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.pyramids import (
    check_levels,
    field,
    open_tree,
    plan,
    run,
    same_bits,
    spec_of,
    weights_for,
)
from xpool import PoolingError, pyramid
from xpool.cli.running import run_here
from xpool.graph.expr import Stored
from xpool.labels.roles import find_data
from xpool.planning.sweeps import Sweep
from xpool.sources.opening import Sources, UnconfinedResolver

SHAPE = (2, 75, 101)


def saved(source, path, chunks):
    dataset = source.to_dataset() if isinstance(source, xr.DataArray) else source
    dataset.to_zarr(path, encoding={"v": {"chunks": chunks}})
    return path


def empty(path, shape, chunks, dtype="float32"):
    zarr.create_array(path, shape=shape, chunks=chunks, dtype=dtype)
    return path


def compare(folder, reduction, dtype, stored, factor, engine, **cuts):
    source = field(dtype, SHAPE)
    weights = weights_for(source) if reduction in ("mean", "std") and dtype != "uint8" else None
    dataset = source.to_dataset().assign_coords({} if weights is None else {"w": weights})
    options = {"levels": 8 if factor == 2 else 6, "factor": factor, "engine": engine}
    options |= {} if weights is None else {"weights": "w"}
    path = saved(dataset, folder / "in.zarr", stored)
    run(path, folder / "out.zarr", reduction=reduction, **options, **cuts)
    expected = pyramid(dataset["v"], reduction, **options)
    same_bits(open_tree(folder / "out.zarr"), expected)
    check_levels(expected, dataset["v"], reduction, **options)


def sizes(least, most):
    return st.fixed_dictionaries(
        {},
        optional={
            "time": st.integers(1, 2),
            "lat": st.integers(least, most),
            "lon": st.integers(least, most),
        },
    )


JOBS = {
    "case": st.sampled_from(
        [
            ("mean", "float64"),
            ("mean", "uint8"),
            ("std", "float32"),
            ("max", "int16"),
            ("mode", "uint8"),
        ]
    ),
    "stored": st.tuples(st.integers(1, 2), st.integers(10, 75), st.integers(10, 101)),
    "factor": st.sampled_from([2, 3]),
    "chunks": sizes(12, 50),
    "target_chunks": sizes(8, 30),
}


@settings(max_examples=1)
@given(**JOBS)
@example(("mean", "float64"), (1, 20, 30), 2, {"lat": 16, "lon": 32}, {"lat": 16, "lon": 16})
def test_blocks_never_show(tmp_path_factory, case, stored, factor, chunks, target_chunks):
    folder = tmp_path_factory.mktemp("job")
    compare(folder, *case, stored, factor, "numpy", chunks=chunks, target_chunks=target_chunks)


@pytest.mark.slow
@settings(max_examples=25)
@given(**JOBS)
def test_blocks_never_show_compiled(tmp_path_factory, case, stored, factor, chunks, target_chunks):
    folder = tmp_path_factory.mktemp("job")
    compare(folder, *case, stored, factor, "numba", chunks=chunks, target_chunks=target_chunks)


def test_levels_of_classes_are_joined_from_pieces(tmp_path):
    source = field("uint8", SHAPE)
    cuts = {"chunks": {"lat": 32, "lon": 32}, "target_chunks": {"lat": 16, "lon": 16}}
    path = saved(source, tmp_path / "in.zarr", (1, 32, 32))
    done = run(path, tmp_path / "out.zarr", reduction="mode", levels=5, zarr_format=2, **cuts)
    tree = open_tree(tmp_path / "out.zarr")
    check_levels(tree, source, "mode", levels=5)
    assert done.variables["3/v"].block["lat"] < tree["3/v"].encoding["chunks"][1]
    assert "cannot be merged, so each block of 'v' holds whole windows of 16x16" in done.warnings[0]


@pytest.mark.parametrize("reduction", ["mean", "median"])
def test_each_cell_is_read_once(tmp_path, monkeypatch, reduction):
    path = saved(field("float32", SHAPE), tmp_path / "in.zarr", (1, 16, 16))
    cells, read = Counter(), Stored.compute

    def counted(self, region, inputs):
        cells[self.name] += np.prod([len(part) for part in region.values()])
        return read(self, region, inputs)

    monkeypatch.setattr(Stored, "compute", counted)
    spec = spec_of(
        path, tmp_path / "out.zarr", reduction=reduction, levels=6, chunks={"lat": 32, "lon": 32}
    )
    done = run_here(spec, plan_only=False, scheduler=None, threads=1).document()
    assert done.blocks > 12
    assert (cells["v"], done.read_ratio) == (np.prod(SHAPE), 1)


@pytest.mark.parametrize(
    ("shape", "chunks", "options"),
    [
        ((40000, 40000), (512, 512), {}),
        ((40000, 40000), (512, 512), {"reduction": "mode"}),
        ((40000, 40000), (512, 512), {"factor": 3}),
        ((40000, 40000), (1000, 1000), {}),
        ((40000, 40000), (1, 40000), {}),
        ((3, 9000, 400000), (3, 3, 400000), {}),
        ((50, 3601, 7200), (1, 1801, 3600), {}),
        ((2000, 720, 1440), (2000, 10, 10), {}),
        ((100000, 90, 180), (1, 90, 180), {"levels": 3}),
    ],
)
def test_no_stored_chunk_is_decoded_twice(tmp_path, shape, chunks, options):
    planned = plan(empty(tmp_path / "in.zarr", shape, chunks), **options | {"engine": "numba"})
    assert planned.read_ratio == 1
    for level in planned.variables.values():
        assert level.memory_per_block <= 2**30
        assert np.prod(list(level.chunks.values())) * 4 <= 2**23
    assert planned.blocks < 5000


@pytest.mark.parametrize("shape", [(8193, 8193), (32769, 32769), (66000, 66000), (16500, 20000)])
def test_a_side_just_over_a_power_of_the_factor_is_cut(tmp_path, shape):
    finest = plan(empty(tmp_path / "in.zarr", shape, (512, 512))).variables["0/data"]
    assert max(finest.block.values()) <= 4096


def test_smaller_chunks_serve_where_a_later_sweep_would_not_fit(tmp_path):
    path = empty(tmp_path / "in.zarr", (20000, 20000), (512, 512))
    planned = plan(path, memory=2**25, engine="numba")
    assert max(level.memory_per_block for level in planned.variables.values()) <= 2**25


def test_a_window_that_no_block_can_hold_is_refused(tmp_path):
    path = empty(tmp_path / "in.zarr", (40000, 40000), (512, 512))
    assert len(plan(path, levels=17).variables) == 17
    with pytest.raises(
        PoolingError, match=r"needs about .* windows of 65536x65536 .* fewer levels"
    ):
        plan(path, levels=17, reduction="median")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        ("float32", {}),
        ("float32", {"reduction": "std", "weights": "area"}),
        ("float64", {"reduction": "std", "scale": 1e300}),
        ("uint8", {}),
        ("uint8", {"reduction": "sum", "dtype": "uint32"}),
        ("uint8", {"reduction": "mode", "levels": 10}),
    ],
)
def test_memory_stays_within_the_plan(tmp_path, dtype, options):
    source, options = field(dtype, (1, 4000, 4100)), dict(options)
    source.data *= options.pop("scale", 1)
    path = saved(source, tmp_path / "in.zarr", (1, 512, 512))
    spec = spec_of(path, tmp_path / "out.zarr", engine="numba", overwrite=True, **options)
    run_here(spec, plan_only=False, scheduler=None, threads=1)  # Compiles the kernels.
    tracemalloc.start()
    try:
        done = run_here(spec, plan_only=False, scheduler=None, threads=1).document()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert done.variables["0/v"].blocks > 1
    assert peak <= max(one.memory_per_block for one in done.variables.values())


def test_through_the_service(service):
    inputs = {"source": "sst.zarr", "levels": 5, "chunks": {"lat": 8}, "engine": "numpy"}
    job_id = service.run(process="pyramid", **inputs)
    expected = pyramid(xr.open_zarr(service.data / "sst.zarr"), levels=5, engine="numpy")
    same_bits(open_tree(service.href(job_id)), expected, "sst")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["out.zarr", "out.ome.zarr", "out.tif"])
def test_into_an_object_store(tmp_path, s3, name):
    path = saved(field("uint8", SHAPE), tmp_path / "in.zarr", (1, 32, 32))
    for reduction in ("min", "mean"):
        options = {"reduction": reduction, "chunks": {"lat": 32}, "overwrite": True}
        run(path, f"{s3}/{name}", levels=7, **options)
    level = Sources(UnconfinedResolver()).open(f"{s3}/{name}", "5")
    expected = pyramid(field("uint8", SHAPE), levels=7, engine="numpy")["5/v"]
    # A COG is filled up with missing cells.
    own = tuple(map(slice, expected.shape)) if name == "out.tif" else ...
    np.testing.assert_array_equal(level[find_data(level)[0]][own], expected)


def test_a_job_resumes_from_its_partial_results(tmp_path, monkeypatch):
    source, sweep, stages = field("float32", SHAPE), Sweep.run, []
    path = saved(source, tmp_path / "in.zarr", (1, 32, 32))

    def interrupted(self, *arguments):
        stages.append(2 if self.staged else 1)
        if self.staged and 1 in stages:
            raise KeyboardInterrupt
        sweep(self, *arguments)

    monkeypatch.setattr(Sweep, "run", interrupted)
    options = {"levels": 7, "chunks": {"lat": 32, "lon": 64}}
    with pytest.raises(KeyboardInterrupt):
        run(path, tmp_path / "out.zarr", **options)
    assert not (tmp_path / "out.zarr").exists()
    stages.clear()
    run(path, tmp_path / "out.zarr", **options)
    assert set(stages) == {2}
    same_bits(open_tree(tmp_path / "out.zarr"), pyramid(source, levels=7, engine="numpy"))


def test_a_failed_job_leaves_nothing(tmp_path):
    source = field().to_dataset().assign_coords(w=weights_for(field()) - 0.5)
    path = saved(source, tmp_path / "in.zarr", (1, 16, 16))
    with pytest.raises(PoolingError, match="Weights must be finite and not negative"):
        run(path, tmp_path / "out.zarr", levels=5, weights="w")
    assert [one.name for one in tmp_path.iterdir()] == ["in.zarr"]


def test_an_empty_leading_dimension(tmp_path):
    path = saved(field()[:0], tmp_path / "in.zarr", (1, 16, 16))
    run(path, tmp_path / "out.zarr", levels=5)
    assert open_tree(tmp_path / "out.zarr")["4/v"].shape == (0, 3, 3)
