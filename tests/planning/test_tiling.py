"""How the planner cuts, judged on metadata alone."""

import tracemalloc
from itertools import product

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from xpool import PoolingError, operations
from xpool.planning.blocks import numbered
from xpool.planning.document import halo
from xpool.planning.planner import Planner
from xpool.schema.capacity import Capacity

GIB = 2**30
DIMS = ("batch", "channel", "y", "x")


def variable(shape, stored=None, dims=DIMS):
    encoding = {"preferred_chunks": dict(zip(dims, stored, strict=True))} if stored else {}
    return xr.Variable(dims, np.broadcast_to(np.float32(0), shape), encoding=encoding)


def tiling(
    shape, stored=None, blocks=None, chunks=None, memory=8 * GIB, dims=DIMS, grad=None, **options
):
    """``grad`` is the stored chunks of an incoming gradient."""
    request = operations.Request(**{"window": 3, "stride": 2, "padding": 1} | options)
    source = xr.Dataset({"a": variable(shape, stored, dims)})
    expr = operations.forward(source, request).computed["a"].expr
    if grad:
        incoming = xr.Dataset({"a": variable(expr.shape, grad, dims)})
        expr = operations.backward(source, incoming, request).computed["a"].expr
    planner = Planner(Capacity(2, memory), ("y", "x"), blocks or {}, chunks or {})
    planner.check_fit(found := planner.tile(expr, {}))
    return found


def test_batch_and_channel_are_cut_first():
    found = tiling((16, 4, 2048, 2048), (1, 1, 256, 256))
    assert list(found.block.values()) == [1, 2, 1024, 1024]
    assert (found.count, halo(found, "y"), halo(found, "x")) == (32, 0, 0)


@pytest.mark.parametrize("grad", [None, (1, 1, 1024, 1024)])
@pytest.mark.parametrize("stored", [None, (1, 25000), (256, 256), (512, 512), (1024, 1024)])
def test_a_huge_plane_fits_a_small_worker_and_is_decoded_little_more_than_once(stored, grad):
    memory = Capacity.of_process(1, GIB).memory
    found = tiling((1, 1, 25000, 25000), stored and (1, 1, *stored), memory=memory, grad=grad)
    assert found.memory <= memory
    assert found.stored < found.decoded <= 1.5 * found.stored
    assert halo(found, "y") > 0


def test_tiles_without_a_halo_end_where_stored_chunks_end():
    found = tiling((1, 1, 25000, 25000), (1, 1, 1000, 1000), window=2, padding=0)
    assert found.count > 8
    assert found.decoded == found.stored


@pytest.mark.parametrize("stored", [None, (1, 256, 256, 3)])
def test_channels_stored_last_stay_together(stored):
    found = tiling((2, 20000, 20000, 3), stored, dims=("batch", "y", "x", "channel"))
    assert (found.block["batch"], found.block["channel"]) == (1, 3)
    assert found.decoded < 1.2 * found.stored


def test_the_decoded_bytes_are_those_of_the_chunks_that_blocks_touch():
    found = tiling((3, 1, 100, 90), (2, 1, 30, 40), blocks={"batch": 1, "y": 20, "x": 40})
    total = 0
    for number in range(found.count):
        ((_, footprint),) = found.grid.reads(numbered(found.grid, found.block, number))
        touched = np.zeros((3, 1, 100, 90), bool)
        touched[np.ix_(*(cells for (cells,) in footprint.values()))] = True
        for t, y, x in product(range(0, 3, 2), range(0, 100, 30), range(0, 90, 40)):
            chunk = touched[t : t + 2, :, y : y + 30, x : x + 40]
            total += 4 * chunk.size * chunk.any()
    assert found.decoded == total


def test_a_source_in_one_huge_chunk_is_refused_with_the_cause():
    with pytest.raises(PoolingError, match=r"stored in chunks of 2.33 GiB"):
        tiling((1, 1, 25000, 25000), (1, 1, 25000, 25000), memory=GIB)


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((1, 1, 10**8, 8), {}),
        ((1, 1, 10**8, 8), {"grad": (1, 1, 10**5, 4), "padding_mode": "reflect"}),
        ((1, 1, 16, 16), {"padding": 10**9}),
        ((1, 1, 16, 16), {"padding": 10**9, "padding_mode": "wrap"}),
    ],
)
def test_planning_takes_no_memory_for_the_cells_of_an_axis(shape, options):
    tracemalloc.start()
    try:
        found = tiling(shape, **options)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert found.count > 1
    assert peak < 2**22


def test_a_large_cluster_gets_larger_blocks():
    expr = tiling((4096, 4, 2048, 2048), (1, 1, 2048, 2048)).grid
    found = Planner(Capacity(100, GIB), ("y", "x"), {}, {}).tile(expr, {})
    assert found.stored // found.count == 128 * 2**20


def test_one_plane_is_shared_between_the_workers():
    assert tiling((1, 1, 2048, 2048)).count == 2


def test_tiny_images_are_merged():
    found = tiling((10_000_000, 3, 28, 28), (1, 1, 28, 28))
    assert 1000 < found.block["batch"] < 10_000
    assert found.decoded == found.stored


def test_chunks_along_time_are_not_split():
    found = tiling((1000, 1, 2000, 2000), (1000, 1, 50, 50), window=2, padding=0)
    assert found.block["batch"] == 1000
    assert found.decoded == found.stored


def test_a_block_that_cannot_fit_is_refused_with_the_figures():
    assert tiling((1, 1, 7200, 7200), memory=GIB // 2, window=7200, stride=7200).count == 1
    with pytest.raises(PoolingError, match=r"needs about .* GiB, and a worker thread has 1.00 GiB"):
        tiling((1, 1, 30000, 30000), memory=GIB, window=30000)


sizes = st.dictionaries(st.sampled_from(DIMS), st.integers(1, 3000))


@settings(max_examples=40)
@given(st.tuples(st.integers(1, 9), st.integers(1, 3), *[st.integers(2, 5000)] * 2), sizes, sizes)
def test_blocks_are_whole_chunks(shape, blocks, chunks):
    found = tiling(shape, blocks=blocks, chunks=chunks)
    for dim, size in found.grid.sizes.items():
        assert found.block[dim] % found.chunk[dim] == 0 or found.block[dim] == size
        if dim in chunks:
            assert found.chunk[dim] == min(chunks[dim], size)
        if dim in blocks:
            assert found.block[dim] >= min(blocks[dim] / (2 if dim in "yx" else 1), size)


SLOW = {"window": 91, "stride": 1, "padding": "same"}


@pytest.mark.parametrize(
    "options",
    [
        {"reduction": "median"},
        {"reduction": "mode", "engine": "numpy"},
        {"reduction": "var", "engine": "numpy", "grad": (1, 1, 170, 180)},
    ],
)
def test_a_small_but_slow_job_is_shared_out(options):
    found = tiling((24, 1, 170, 180), (24, 1, 170, 180), **SLOW, **options)
    assert 24 <= found.count < 500


def test_a_slow_plane_is_cut_into_tiles_unless_chunks_forbid_it():
    assert tiling((1, 1, 3000, 3000), reduction="median", **SLOW).count > 300
    assert (
        tiling((1, 1, 3000, 3000), None, {"y": 3000, "x": 3000}, reduction="median", **SLOW).count
        == 1
    )


@pytest.mark.parametrize("options", [{"reduction": "median"}, {"reduction": "var"} | SLOW])
def test_quick_reductions_are_cut_by_their_bytes_alone(options):
    shape = (16, 4, 2048, 2048)
    assert tiling(shape, **options).block == tiling(shape, **options | {"reduction": "mean"}).block
