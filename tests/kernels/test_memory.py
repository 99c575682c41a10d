"""Padding is virtual: nothing near the size of the padded array is ever allocated."""

import tracemalloc

import numpy as np
import pytest

from tests.kernels.cases import DIFFERENTIABLE, MODES, REDUCTIONS
from xpool_kernels import PaddedView, output_shape, pool, pool_backward

X = np.random.default_rng(0).normal(size=(100, 100))
X[::7, ::5] = np.nan
PADDING = 1450
GEOMETRY = {"window": 3, "stride": (750, 5), "padding": PADDING}
PADDED_CELLS = (100 + 2 * PADDING) ** 2
# Less than a padded mask of bytes, and than the input padded along one axis only.
LIMIT = 2_000_000

each_case = [(name, "reflect") for name in REDUCTIONS] + [("mean", mode) for mode in MODES[:3]]
each_case += [("mean", "symmetric"), ("mean", "wrap"), ("max", "constant")]


def peak_bytes(call):
    call()  # Imports and compiles.
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_the_measure_would_notice_a_padded_copy():
    assert peak_bytes(lambda: np.pad(X, PADDING).sum()) >= 8 * PADDED_CELLS
    assert peak_bytes(lambda: np.pad(np.isnan(X), PADDING).sum()) > LIMIT
    assert peak_bytes(lambda: np.pad(X, ((0, 0), (PADDING, PADDING))).sum()) > LIMIT


@pytest.mark.parametrize(("reduction", "mode"), each_case)
def test_forward(engine, reduction, mode):
    options = {"padding_mode": mode, "engine": engine, **GEOMETRY}
    assert peak_bytes(lambda: pool(X, reduction, **options)) < LIMIT


@pytest.mark.parametrize(
    ("reduction", "mode"), [case for case in each_case if case[0] in DIFFERENTIABLE]
)
def test_backward(engine, reduction, mode):
    grad = np.ones(output_shape(X.shape, **GEOMETRY))
    options = {"padding_mode": mode, "engine": engine, **GEOMETRY}
    assert peak_bytes(lambda: pool_backward(X, grad, reduction, **options)) < LIMIT


def test_weights_are_not_padded_either(engine):
    options = {"padding_mode": "wrap", "weights": np.ones(X.shape), "engine": engine, **GEOMETRY}
    assert peak_bytes(lambda: pool_backward(X, pool(X, **options), **options)) < LIMIT


def test_overlapping_windows_need_no_copy_of_the_input(engine):
    x = np.ones((1200, 1200))
    out = np.empty_like(x)
    options = {"window": 5, "stride": 1, "padding": 2, "padding_mode": "edge", "engine": engine}
    assert peak_bytes(lambda: pool(x, out=out, **options)) < x.nbytes / 2
    assert peak_bytes(lambda: pool_backward(x, x, out=out, **options)) < x.nbytes / 2


def test_a_view_copies_nothing():
    assert peak_bytes(lambda: PaddedView(X[None], PADDING, "wrap")[0, 5, 5]) < X.nbytes / 4
