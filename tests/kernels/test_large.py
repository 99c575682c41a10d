"""Inputs large enough to be worked in several bands, slabs and levels of summation."""

import warnings

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from tests.kernels import blockwise, oracle
from tests.kernels.blockwise import assert_same_bits
from tests.kernels.cases import DIFFERENTIABLE, REDUCTIONS, compiled_is_slow
from xpool_kernels import pool, pool_backward, run
from xpool_kernels.numpy_engine import bands


def field(shape, missing=0.02):
    rng = np.random.default_rng(shape)
    return np.where(rng.random(shape) < missing, np.nan, rng.normal(size=shape))


def thirds(shape):
    return [[range(n // 3), range(n // 3, n - 1), range(n - 1, n)] for n in shape[-2:]]


def check_blocks(x, grad, reduction, options):
    assert_same_bits(
        blockwise.pool(x, reduction, *thirds(grad.shape), **options), pool(x, reduction, **options)
    )
    if reduction in DIFFERENTIABLE:
        assert_same_bits(
            blockwise.pool_backward(x, grad, reduction, *thirds(x.shape), **options),
            pool_backward(x, grad, reduction, **options),
        )


@pytest.mark.parametrize("reduction", ["mean", "max", "var", "median"])
def test_several_bands(engine, reduction):
    x = field((401, 500))
    assert x.size > 3 * bands.BAND_CELLS
    options = {"window": (5, 3), "stride": (2, 3), "padding": 2, "padding_mode": "reflect"}
    options["engine"] = engine
    windows = sliding_window_view(np.pad(x, 2, "reflect"), (5, 3))[::2, ::3]
    with warnings.catch_warnings(action="ignore"):
        expected = getattr(np, f"nan{reduction}")(windows, axis=(-2, -1))
    np.testing.assert_allclose(pool(x, reduction, **options), expected, 1e-12, 1e-12)
    check_blocks(x, field(expected.shape, 0), reduction, options)


@pytest.mark.parametrize("band_cells", [1, 70, 700])
@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_the_size_of_a_band_never_shows(monkeypatch, reduction, band_cells):
    x, grad = field((5, 14, 12), 0.1), field((5, 14, 12), 0)
    options = {"window": 3, "stride": 1, "padding": 1, "padding_mode": "wrap", "engine": "numpy"}

    def results():
        yield pool(x, reduction, **options)
        if reduction in DIFFERENTIABLE:
            yield pool_backward(x, grad, reduction, **options)

    expected = np.stack(list(results()))
    monkeypatch.setattr(bands, "BAND_CELLS", band_cells)
    assert_same_bits(np.stack(list(results())), expected)


def test_several_slabs(engine):
    x = np.random.default_rng(0).random((5, 1000, 1000))
    assert x.size > run.SLAB_CELLS
    result = pool(x, window=10, engine=engine)
    np.testing.assert_allclose(result, x.reshape(5, 100, 10, 100, 10).mean((2, 4)), 1e-13)
    gradient = pool_backward(x, result, "sum", window=10, engine=engine)
    assert (gradient.reshape(5, 100, 10, 100, 10) == result[:, :, None, :, None]).all()


@pytest.mark.parametrize("slab_cells", [1, 70, 200, 400])
@pytest.mark.parametrize("layout", [(5, 6), (3, 1, 1), (2, 1, 1, 5, 1), (2, 2, 3, 5, 6)])
def test_every_slab_gets_its_own_weights_and_grad(monkeypatch, engine, layout, slab_cells):
    monkeypatch.setattr(run, "SLAB_CELLS", slab_cells)
    x, grad = field((2, 2, 3, 5, 6), 0.1), field((2, 2, 3, 2, 3), 0)
    options = {"window": 2, "weights": abs(field(layout, 0))}
    np.testing.assert_allclose(pool(x, engine=engine, **options), oracle.pool(x, **options), 1e-12)
    np.testing.assert_allclose(
        pool_backward(x, grad, engine=engine, **options),
        oracle.pool_backward(x, grad, **options),
        1e-12,
    )


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(
    ("reduction", "taps", "mode"),
    [
        *((reduction, 131, "clipped") for reduction in REDUCTIONS),
        ("mean", 64, "constant"),
        ("mean", 65, "wrap"),
        ("sum", 128, "constant"),
        ("mean", 64 * 64 + 1, "symmetric"),
    ],
)
@compiled_is_slow
def test_windows_of_many_taps(engine, reduction, taps, mode, transposed):
    def pair(long, short):
        return (long, short) if transposed else (short, long)

    x = field(pair(2 * taps, 3)).round(1)
    options = {"window": pair(taps, 1), "stride": pair(taps // 2, 1), "padding": pair(30, 0)}
    options |= {"padding_mode": mode, "padding_value": 0.1 * (mode == "constant")}
    grad = field(oracle.result_shape(x.shape, **options), 0)
    actual = pool(x, reduction, engine=engine, **options)
    np.testing.assert_allclose(actual, oracle.pool(x, reduction, **options), 1e-12, 1e-12)
    if reduction in DIFFERENTIABLE:
        actual = pool_backward(x, grad, reduction, engine=engine, **options)
        expected = oracle.pool_backward(x, grad, reduction, **options)
        np.testing.assert_allclose(actual, expected, 1e-12, 1e-12)
    if taps < 1000:
        check_blocks(x, grad, reduction, options | {"engine": engine})
