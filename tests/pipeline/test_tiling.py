"""How the planner cuts, judged on metadata alone."""

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from xpool import PoolingError, blueprint
from xpool.pipeline.search import Capacity
from xpool.pipeline.tiling import tile

GIB = 2**30
DIMS = ("batch", "channel", "y", "x")


def tiling(shape, stored=None, blocks=None, chunks=None, memory=8 * GIB, **options):
    encoding = {"preferred_chunks": dict(zip(DIMS, stored, strict=True))} if stored else {}
    variable = xr.Variable(DIMS, np.broadcast_to(np.float32(0), shape), encoding=encoding)
    request = blueprint.Request(**{"window": 3, "stride": 2, "padding": 1} | options)
    recipe = blueprint.forward(xr.Dataset({"a": variable}), request).computed["a"].recipe
    return tile(recipe, ("y", "x"), Capacity(2, memory), blocks or {}, chunks or {})


def test_batch_and_channel_are_cut_first():
    found = tiling((16, 4, 2048, 2048), (1, 1, 256, 256))
    assert list(found.block.values()) == [1, 1, 1024, 1024]
    assert (found.count, found.halo("y"), found.halo("x")) == (64, 0, 0)


def test_a_plane_too_large_is_tiled_along_stored_chunks():
    found = tiling((1, 1, 25000, 25000), (1, 1, 512, 512), memory=GIB)
    assert found.memory <= GIB / 2
    assert all(found.block[dim] % 256 == 0 or found.block[dim] == 12500 for dim in "yx")
    assert found.halo("y") == 1


def test_one_plane_is_shared_between_the_workers():
    assert tiling((1, 1, 2048, 2048)).count == 2


def test_tiny_images_are_merged():
    assert tiling((100_000, 3, 28, 28), (1, 1, 28, 28)).count < 200


def test_chunks_along_time_are_not_split():
    assert tiling((1000, 1, 2000, 2000), (1000, 1, 50, 50)).block["batch"] == 1000


def test_a_block_that_cannot_fit_is_refused_with_the_figures():
    with pytest.raises(PoolingError, match=r"needs about .* GiB, and a worker thread has 1.00 GiB"):
        tiling((1, 1, 30000, 30000), memory=GIB, window=30000)


sizes = st.dictionaries(st.sampled_from(DIMS), st.integers(1, 3000))


@given(st.tuples(st.integers(1, 9), st.integers(1, 3), *[st.integers(2, 5000)] * 2), sizes, sizes)
def test_blocks_are_whole_chunks(shape, blocks, chunks):
    found = tiling(shape, blocks=blocks, chunks=chunks)
    for dim, size in found.recipe.sizes.items():
        assert found.block[dim] % found.chunk[dim] == 0 or found.block[dim] == size
        if dim in chunks:
            assert found.chunk[dim] == min(chunks[dim], size)
        if dim in blocks:
            assert found.block[dim] >= min(blocks[dim] / (2 if dim in "yx" else 1), size)
