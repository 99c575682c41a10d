"""A result depends on its own window only, and is accurate at any window size."""

import math

import numpy as np
import pytest

from tests.kernels.blockwise import assert_same_bits
from tests.kernels.cases import DIFFERENTIABLE, REDUCTIONS
from xpool_kernels import pool, pool_backward

ACCURACY = {"float32": 2e-6, "float64": 1e-13}
SLIDING = {"window": 3, "stride": 1, "padding": 1}


@pytest.mark.parametrize("intruder", [np.nan, np.inf, -np.inf, 1e20, 1.7e308])
@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_a_neighbour_leaves_no_trace(engine, reduction, intruder):
    clean, grad = np.random.default_rng(0).normal(size=(2, 9, 40))
    x = clean.copy()
    x[3, 4] = intruder
    options = {"engine": engine, **SLIDING}
    away = np.ones(x.shape, bool)
    away[2:5, 3:6] = False
    assert_same_bits(pool(x, reduction, **options)[away], pool(clean, reduction, **options)[away])
    if reduction in DIFFERENTIABLE:
        away[1:6, 2:7] = False
        assert_same_bits(*(pool_backward(a, grad, reduction, **options)[away] for a in (x, clean)))


@pytest.mark.parametrize("dtype", ACCURACY)
def test_zeros_give_zero_and_non_negative_values_a_non_negative_mean(engine, dtype):
    x = (10 ** np.random.default_rng(0).uniform(-20, 20, (30, 30))).astype(dtype)
    x[10:20, 10:20] = 0
    result = pool(x, engine=engine, **SLIDING)
    assert (result[11:19, 11:19] == 0).all()
    assert (result >= 0).all()


@pytest.mark.parametrize("dtype", ACCURACY)
@pytest.mark.parametrize("window", [(101, 101), (1, 100_000), (20_000, 1)], ids=str)
def test_the_mean_is_accurate(engine, window, dtype):
    rng = np.random.default_rng(0)
    # Adding one value again and again makes the rounding errors all lean one way.
    planes = [np.full(window, 0.1), rng.normal(300, 1, window), rng.normal(0, 1, window)]
    x = np.array(planes, dtype)
    for plane, mean in zip(x, pool(x, window=window, engine=engine).ravel().tolist(), strict=True):
        exact = math.fsum(plane.ravel().tolist()) / plane.size
        assert abs(mean - exact) <= ACCURACY[dtype] * abs(plane).mean()


def test_a_weighted_mean_is_accurate(engine):
    x = np.full((1, 100_000), 0.1)
    mean = pool(x, window=x.shape, weights=0.7, engine=engine).item()
    assert mean == pytest.approx(0.1, rel=1e-13, abs=0)


@pytest.mark.parametrize("offset", [1e6, 1e9, 1e15])
def test_var_is_accurate_when_the_mean_is_large(engine, offset):
    small = np.random.default_rng(0).integers(0, 10, (20, 5, 5)).astype(float)
    result = pool(small + offset, "var", window=5, engine=engine)
    np.testing.assert_allclose(result.ravel(), small.var((1, 2)), 1e-12)


@pytest.mark.parametrize("reduction", ["var", "std"])
@pytest.mark.parametrize("weighted", [False, True])
def test_equal_values_have_no_spread_and_no_gradient(engine, reduction, weighted):
    rng = np.random.default_rng(0)
    x = np.array([0.1, 1 / 3, -273.15, 1e15 + 0.3, 1e100, 1e-100])[:, None, None] * np.ones((9, 9))
    options = {"window": 7, "stride": 1, "padding": 3, "engine": engine}
    options["weights"] = rng.uniform(0.1, 3, (9, 9)) if weighted else None
    assert (pool(x, reduction, **options) == 0).all()
    assert (pool_backward(x, np.ones(x.shape), reduction, **options) == 0).all()
