"""Partial results finish as `pool` does, in whatever order they are merged."""

import numpy as np
import pytest

from tests.kernels import blockwise, oracle
from tests.kernels.cases import REDUCTIONS, each_reduction
from xpool_kernels import partials, pool
from xpool_kernels.blocks import whole_cut
from xpool_kernels.partials import Partials
from xpool_kernels.window import tiled

RNG = np.random.default_rng(0)
X = np.where(RNG.random((2, 11, 13)) < 0.3, np.nan, RNG.normal(40, 9, (2, 11, 13)))
WEIGHTS = RNG.integers(0, 4, (1, 11, 13)) / 3
MERGED = [name for name in REDUCTIONS if name not in ("median", "mode", "p37.5")]


def partials_of(reduction, weighted=False):
    options = {"window": (4, 6), "ceil_mode": True, "engine": "numpy"}
    return Partials(
        blockwise.bound(X, reduction, WEIGHTS if weighted else None, **options), X.dtype
    )


def cuts(sizes, window):
    return [whole_cut(tiled(size, side)) for size, side in zip(sizes, window, strict=True)]


@each_reduction(MERGED)
def test_merging_one_axis_at_a_time(reduction, weighted):
    kernels, weights = partials_of(reduction, weighted), WEIGHTS if weighted else None
    records = kernels.merge(kernels.partial(X, weights, cuts((11, 13), (2, 2))), cuts([7], [3]))
    records = kernels.merge(records.swapaxes(1, 2), cuts([6], [2])).swapaxes(1, 2)
    expected = oracle.pool(X, reduction, window=(4, 6), ceil_mode=True, weights=weights)
    np.testing.assert_allclose(kernels.finish(records), expected, 1e-12, 1e-12)


def test_steps_change_no_bit(monkeypatch):
    kernels = partials_of("std", weighted=True)

    def result():
        records = kernels.partial(X, WEIGHTS, cuts((11, 13), (2, 2)))
        return kernels.finish(kernels.merge(records, cuts((6, 7), (2, 3))))

    whole = result()
    monkeypatch.setattr(partials, "MOST_CELLS", 1)
    monkeypatch.setattr(partials, "STEP_CELLS", 12)
    blockwise.assert_same_bits(result(), whole)


@pytest.mark.parametrize("reduction", ["median", "mode"])
@pytest.mark.parametrize("options", [{"ceil_mode": True}, {"nodata": 3, "min_count": 3800}])
def test_large_windows_that_are_sorted_singly(reduction, options):
    x = np.random.default_rng(0).integers(0, 10, (2, 135, 140), "int16")
    options = {"window": (65, 65), **options}
    result = pool(x, reduction, dtype="float32", **options)
    np.testing.assert_array_equal(result, oracle.pool(x, reduction, **options))
    parts = [[range(1), range(1, size)] for size in result.shape[1:]]
    blocks = blockwise.pool(x, reduction, *parts, dtype="float32", **options)
    blockwise.assert_same_bits(blocks, result)
    assert pool(x[:0], reduction, **options).size == 0


@pytest.mark.parametrize("reduction", ["median", "mode"])
def test_zeros_of_either_sign_sort_alike_in_a_large_window(reduction):
    x = np.random.default_rng(0).choice([-0.0, 0.0], (16, 65, 65))
    assert not np.signbit(pool(x, reduction, window=65)).any()
