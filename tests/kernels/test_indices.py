"""return_indices, axes, and the kernel for columns that are not pooled."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from tests.kernels import oracle
from tests.kernels.cases import cases, compiled_is_slow, examples
from xpool_kernels import PoolingError, output_shape, pool, pool_backward
from xpool_kernels.numba_engine import dispatch

RNG = np.random.default_rng(0)


@compiled_is_slow
@pytest.mark.parametrize("reduction", ["max", "min"])
@examples(40)
@given(case=cases())
def test_an_index_names_the_cell_that_gets_the_gradient(engine, reduction, case):
    x, grad, options = case
    values, indices = pool(x, reduction, return_indices=True, engine=engine, **options)
    assert_array_equal(values, pool(x, reduction, engine=engine, **options))
    flat, numbers = (one.reshape(-1, np.prod(one.shape[-2:])) for one in (x, indices))
    named = np.take_along_axis(flat, numbers, 1).reshape(indices.shape)
    has_cell, is_missing = indices >= 0, np.isnan(values)
    assert_array_equal(named[has_cell & ~is_missing], values[has_cell & ~is_missing])
    assert all(one != one or one == options["nodata"] for one in named[has_cell & is_missing])
    sent, live = np.zeros(flat.shape), np.where(has_cell & ~is_missing, grad, 0)
    np.add.at(sent, (np.arange(len(flat))[:, None], numbers), live.reshape(numbers.shape))
    expected = oracle.pool_backward(x, grad, reduction, **options)
    np.testing.assert_allclose(sent.reshape(x.shape), expected, atol=1e-12)


def test_windows_without_a_winner(engine):
    x = np.array([[np.nan, np.nan, -1.0, np.nan, -2.0]])
    options = {"window": (1, 2), "padding": ((0, 0), (0, 1)), "padding_mode": "constant"}
    for skipna, expected in [(True, [1, 2, -1]), (False, [1, 3, -1])]:
        _, indices = pool(x, "max", skipna=skipna, return_indices=True, engine=engine, **options)
        assert (indices.dtype, indices.tolist()) == (np.int64, [expected])


def test_indices_of_integers_and_under_a_footprint(engine):
    x = np.array([[9, 1, 9], [2, 0, 5], [9, 3, 9]], "uint8")
    cross = {"window": 3, "footprint": [[0, 1, 0], [1, 1, 1], [0, 1, 0]], "engine": engine}
    assert [one.item() for one in pool(x, "max", return_indices=True, **cross)] == [5, 5]
    assert pool(x, "min", window=3, nodata=0, return_indices=True, engine=engine)[1] == 1


@pytest.mark.parametrize(
    ("axes", "window"), [((1, 2), 2), ((2, 0), (3, 2)), (-3, 3), ((0, 1, 3), 2), ([1], "all")]
)
@pytest.mark.parametrize("reduction", ["mean", "max"])
def test_axes_give_the_bits_of_moving_them_last(engine, axes, window, reduction):
    x, places = RNG.normal(size=(4, 6, 7, 3)), np.atleast_1d(axes)
    last = range(-len(places), 0)
    weights = RNG.random((6, 7, 1)) if reduction == "mean" else None
    options = {"window": window, "axes": axes, "weights": weights, "engine": engine}
    moved = {"window": np.broadcast_to(window, len(places)).tolist(), "engine": engine}
    if weights is not None:
        moved["weights"] = np.moveaxis(weights[None], places, last)
    result = pool(x, reduction, **options)
    assert result.flags.c_contiguous
    assert result.shape == output_shape(x.shape, window=window, axes=axes)
    x_moved, grad_moved = (np.moveaxis(one, places, last) for one in (x, result))
    assert_array_equal(grad_moved, pool(x_moved, reduction, **moved))
    gradient = np.moveaxis(pool_backward(x, result, reduction, **options), places, last)
    assert_array_equal(gradient, pool_backward(x_moved, grad_moved, reduction, **moved))


def test_indices_and_classes_with_channels_last(one_engine):
    x = RNG.integers(0, 3, (2, 4, 6, 3))
    options, planes = {"window": 2, "engine": one_engine}, x.transpose(0, 3, 1, 2)
    _, indices = pool(x, "max", axes=(1, 2), return_indices=True, **options)
    expected = pool(planes, "max", return_indices=True, **options)[1]
    assert_array_equal(indices, expected.transpose(0, 2, 3, 1))
    fractions = pool(x, "fractions", axes=(1, 2), **options)
    assert_array_equal(fractions, pool(planes, "fractions", **options).transpose(0, 2, 3, 4, 1))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"axes": (0, 3)}, "from -3 to 2"),
        ({"axes": (1, -2)}, "different axes"),
        ({"axes": ()}, "different axes"),
        ({"axes": "yx"}, "different axes"),
        ({"axes": (0, 1), "window": (2, 2, 2)}, "window has 3 sides, and axes names 2"),
        ({"axes": 0, "window": 9}, "along axis 0"),
        ({"return_indices": True}, "for max and min, not mean"),
    ],
)
def test_refusals(options, cause):
    with pytest.raises(PoolingError, match=cause):
        pool(np.ones((4, 4, 4)), **{"window": 2} | options)


@pytest.mark.slow
@pytest.mark.parametrize("reduction", ["mean", "sum", "max", "min"])
@examples(20)
@given(case=cases(), dtype=st.sampled_from(["float32", "float64"]), width=st.integers(8, 35))
def test_the_kernel_for_lanes_has_the_bits_of_the_general_one(reduction, case, dtype, width):
    rng, options = np.random.default_rng(width), dict(case.options)
    x = rng.permuted(np.repeat(case.x[..., None], width, -1).astype(dtype), axis=-2)
    grad = rng.normal(size=(*case.grad.shape, width)).astype(dtype)
    padding = options["padding"]
    options["padding"] = (*oracle.pair(padding), 0)
    for name, last in {"window": 1, "dilation": 1, "padding_mode": "clipped", "stride": 1}.items():
        options[name] = options[name] and (*oracle.pair(options[name]), last)
    found = pool_backward(x, grad, reduction, **options)
    with pytest.MonkeyPatch.context() as patched:
        patched.setattr(dispatch, "suits_lanes", lambda *_: False)
        assert found.tobytes() == pool_backward(x, grad, reduction, **options).tobytes()
