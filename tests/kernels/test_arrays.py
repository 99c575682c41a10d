"""Inputs of any memory layout, masked arrays, `out`, and empty leading axes."""

import numpy as np
import pytest

from tests.kernels.blockwise import assert_same_bits
from xpool_kernels import PoolingError, pool, pool_backward

OPTIONS = {"window": 3, "stride": 1, "padding": 1}


def field(seed=0):
    return np.random.default_rng(seed).uniform(1, 2, (2, 3, 5, 6))


def read_only(x):
    x = x.copy()
    x.flags.writeable = False
    return x


def unaligned(x):
    moved = np.zeros(x.nbytes + 1, "uint8")[1:].view(x.dtype).reshape(x.shape)
    moved[...] = x
    return moved


WRITABLE = {
    "plain": np.copy,
    "swapped": lambda x: x.astype(x.dtype.newbyteorder()),
    "fortran": np.asfortranarray,
    "reversed": lambda x: np.flip(np.flip(x).copy()),
    "strided": lambda x: x.repeat(2, -1).repeat(2, 0)[::2, ..., ::2],
    "unaligned": unaligned,
}
LAYOUTS = {**WRITABLE, "read-only": read_only, "lists": np.ndarray.tolist}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_never_shows_and_inputs_are_left_alone(engine, layout):
    plain = field(0), field(1), field(2)
    plain[0][0, 0, 1, 1] = np.nan
    x, grad, weights = given = [LAYOUTS[layout](one) for one in plain]
    options = {"engine": engine, **OPTIONS}
    assert_same_bits(pool(x, "max", **options), pool(plain[0], "max", **options))
    assert_same_bits(
        pool(x, weights=weights, **options), pool(plain[0], weights=plain[2], **options)
    )
    assert_same_bits(
        pool_backward(x, grad, weights=weights, **options),
        pool_backward(*plain[:2], weights=plain[2], **options),
    )
    np.testing.assert_array_equal(given, plain)


@pytest.mark.parametrize("dtype", ["int16", "uint64", "float16", "float32", "complex64"])
def test_byte_order_of_other_types(one_engine, dtype):
    x = (field() * 5).astype(dtype)
    options = {"nodata": 7, "engine": one_engine, **OPTIONS}
    assert_same_bits(pool(WRITABLE["swapped"](x), **options), pool(x, **options))


def test_a_broadcast_input(engine):
    x = np.broadcast_to(np.arange(4.0), (2, 2, 4))
    assert pool(x, window=2, engine=engine).tolist() == [[[0.5, 2.5]]] * 2


@pytest.mark.parametrize("dtype", ["float32", "uint8", "int64"])
def test_masked_cells_are_missing(one_engine, dtype):
    x = np.ma.array([[1, 100, 3, 5, 7, 9]], dtype, mask=[[0, 1, 0, 0, 1, 1]])
    options = {"window": (1, 2), "engine": one_engine}
    np.testing.assert_array_equal(pool(x, **options), [[1, 4, np.nan]])
    np.testing.assert_array_equal(pool(x, "max", **options), [[1, 5, np.nan]])
    assert pool(x, "count", **options).tolist() == [[1, 2, 0]]
    assert pool_backward(x, [[1, 1, 1]], **options).tolist() == [[1, 0, 0.5, 0.5, 0, 0]]
    assert x.data.tolist() == [[1, 100, 3, 5, 7, 9]]


def test_masked_integers_keep_their_type_given_nodata(one_engine):
    x = np.ma.array([[1, 100, 7, 9]], "uint8", mask=[[0, 1, 1, 1]])
    result = pool(x, "max", window=(1, 2), nodata=255, engine=one_engine)
    assert_same_bits(result, np.array([[1, 255]], "uint8"))


@pytest.mark.parametrize("layout", WRITABLE)
def test_out_is_overwritten_and_returned(engine, layout):
    x, options = field(), {"window": 1, "stride": 2, "engine": engine}
    out = WRITABLE[layout](np.full((2, 3, 3, 3), np.nan))
    assert pool(x, out=out, **options) is out
    np.testing.assert_array_equal(out, x[..., ::2, ::2])

    gradient, expected = WRITABLE[layout](np.full(x.shape, np.nan)), np.zeros(x.shape)
    expected[..., ::2, ::2] = out
    assert pool_backward(x, out, out=gradient, **options) is gradient
    np.testing.assert_array_equal(gradient, expected)


@pytest.mark.parametrize("which", ["x", "grad", "weights"])
def test_out_may_be_one_of_the_inputs(engine, which):
    for function, names in [(pool, ["x", "weights"]), (pool_backward, ["x", "grad", "weights"])]:
        if which in names:
            inputs = {name: field(seed) for seed, name in enumerate(names)}
            options = {"reduction": "var", "engine": engine, **inputs, **OPTIONS}
            expected = function(**options)
            assert function(out=inputs[which], **options) is inputs[which]
            assert_same_bits(inputs[which], expected)


@pytest.mark.parametrize(
    "out",
    [np.zeros((2, 3)), np.zeros((2, 2), "float32"), read_only(np.zeros((2, 2))), [[0.0] * 2] * 2],
    ids=["shape", "type", "read-only", "list"],
)
def test_an_unfit_out_is_refused(out):
    x, message = np.ones((2, 2)), r"out must be .* shape \(2, 2\) and type float64"
    with pytest.raises(PoolingError, match=message):
        pool(x, window=1, out=out)
    with pytest.raises(PoolingError, match=message):
        pool_backward(x, x, window=1, out=out)


@pytest.mark.parametrize("leading", [(), (1,), (0,), (0, 3), (3, 0), (2, 1, 2, 1)], ids=str)
def test_any_leading_axes_even_empty_ones(engine, leading):
    x = np.ones((*leading, 4, 6))
    for weights in (None, x):
        result = pool(x, window=2, weights=weights, engine=engine)
        assert_same_bits(result, np.ones((*leading, 2, 3)))
        assert_same_bits(pool_backward(x, result, window=2, weights=weights, engine=engine), x / 4)
