"""Any cutting into blocks gives the very same bits as one block."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.kernels import blockwise
from tests.kernels.blockwise import assert_same_bits
from tests.kernels.cases import (
    DIFFERENTIABLE,
    MODES,
    REDUCTIONS,
    cases,
    compiled_is_slow,
    each_reduction,
    examples,
    partitions,
)
from xpool_kernels import pool, pool_backward


@compiled_is_slow
@each_reduction(REDUCTIONS)
@examples(15)
@given(data=st.data())
def test_forward(engine, reduction, weighted, data):
    x, grad, options = data.draw(cases(weighted, largest=10))
    parts = [data.draw(partitions(size)) for size in grad.shape[-2:]]
    assert_same_bits(
        blockwise.pool(x, reduction, *parts, engine=engine, **options),
        pool(x, reduction, engine=engine, **options),
    )


@compiled_is_slow
@each_reduction(DIFFERENTIABLE)
@examples(25)
@given(data=st.data())
def test_backward(engine, reduction, weighted, data):
    x, grad, options = data.draw(cases(weighted, largest=10))
    parts = [data.draw(partitions(size)) for size in x.shape[-2:]]
    assert_same_bits(
        blockwise.pool_backward(x, grad, reduction, *parts, engine=engine, **options),
        pool_backward(x, grad, reduction, engine=engine, **options),
    )


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("reduction", ["mean", "max", "std"])
def test_blocks_far_smaller_than_the_halo_and_off_the_stride(engine, reduction, mode):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(19, 23))
    x[rng.random(x.shape) < 0.05] = np.nan
    options = {"window": (7, 5), "stride": (2, 3), "dilation": (1, 2), "padding": (6, 25)}
    options |= {"padding_mode": mode, "padding_value": 0.1 * (mode == "constant"), "engine": engine}

    def parts(shape):
        return [[range(1), range(1, 2), range(2, n - 1), range(n - 1, n)] for n in shape]

    whole = pool(x, reduction, **options)
    assert_same_bits(blockwise.pool(x, reduction, *parts(whole.shape), **options), whole)
    grad = rng.normal(size=whole.shape)
    assert_same_bits(
        blockwise.pool_backward(x, grad, reduction, *parts(x.shape), **options),
        pool_backward(x, grad, reduction, **options),
    )


@pytest.mark.parametrize("reduction", ["sum", "max", "min", "median", "mode"])
def test_the_sign_of_a_zero_does_not_depend_on_the_blocks(engine, reduction):
    x = np.random.default_rng(0).choice([0.0, -0.0], (6, 70))
    options = {"window": 3, "stride": 1, "padding": 1, "engine": engine}
    parts = [range(1), range(1, 6)], [range(3), range(3, 4), range(4, 37), range(37, 70)]
    assert_same_bits(blockwise.pool(x, reduction, *parts, **options), pool(x, reduction, **options))


@pytest.mark.parametrize("dtype", ["float16", "float32", "int16", "complex64"])
def test_narrow_types_round_alike_in_every_block(dtype):
    rng = np.random.default_rng(0)
    x, grad = (rng.normal(size=(2, 9, 9)) * 100).astype(dtype)
    options = {"window": 5, "stride": 1, "padding": 2, "padding_mode": "wrap", "engine": "numpy"}
    parts = [[range(1), range(1, 5), range(5, 9)]] * 2
    assert_same_bits(blockwise.pool(x, "mean", *parts, **options), pool(x, **options))
    assert_same_bits(
        blockwise.pool_backward(x, grad, "mean", *parts, **options),
        pool_backward(x, grad, **options),
    )
