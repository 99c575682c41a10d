"""Windows on one axis, or on three and more."""

import os

import numpy as np
import pytest
from numpy.testing import assert_allclose

from xpool_kernels import PoolingError, output_shape, pool, pool_backward

RNG = np.random.default_rng(0)


@pytest.fixture(scope="module")
def torch():
    if not os.environ.get("XPOOL_TEST_TORCH"):
        pytest.importorskip("torch", reason="no PyTorch: run `make install-torch`")
    import torch

    return torch


@pytest.mark.parametrize("sides", [(23,), (7, 9, 11)])
@pytest.mark.parametrize("ceil_mode", [False, True])
@pytest.mark.parametrize(
    ("reduction", "ours", "theirs"),
    [
        ("max", {}, {}),
        ("max", {"dilation": 2}, {"dilation": 2}),
        ("mean", {}, {"count_include_pad": False}),
        ("mean", {"padding_mode": "constant"}, {"count_include_pad": True}),
    ],
)
def test_equals_pytorch(torch, engine, sides, ceil_mode, reduction, ours, theirs):
    # With ties, so that the gradient of max must choose PyTorch's cell.
    x = RNG.integers(0, 4, (2, 3, *sides)).astype(float)
    window, stride = (3, 2, 4)[: len(sides)], (2, 1, 3)[: len(sides)]
    name = f"{'avg' if reduction == 'mean' else 'max'}_pool{len(sides)}d"
    tensor = torch.tensor(x, requires_grad=True)
    expected = getattr(torch.nn.functional, name)(
        tensor, window, stride, padding=1, ceil_mode=ceil_mode, **theirs
    )
    expected.backward(torch.tensor(grad := RNG.normal(size=expected.shape)))

    options = {"window": window, "stride": stride, "padding": 1, "ceil_mode": ceil_mode, **ours}
    assert_allclose(pool(x, reduction, engine=engine, **options), expected.detach(), 1e-13)
    ours = pool_backward(x, grad, reduction, engine=engine, **options)
    assert_allclose(ours, tensor.grad, 1e-13, 1e-14)


@pytest.mark.parametrize("size", [(5,), (7, 30), (3, 4, 5)])
@pytest.mark.parametrize("reduction", ["mean", "max"])
def test_equals_adaptive_pooling(torch, engine, size, reduction):
    x = RNG.integers(0, 4, (2, 3, *(7, 9, 23)[-len(size) :])).astype(float)
    name = f"adaptive_{'avg' if reduction == 'mean' else 'max'}_pool{len(size)}d"
    tensor = torch.tensor(x, requires_grad=True)
    expected = getattr(torch.nn.functional, name)(tensor, size)
    expected.backward(torch.tensor(grad := RNG.normal(size=expected.shape)))

    options = {"size": size, "overlap": "touch", "engine": engine}
    assert_allclose(pool(x, reduction, **options), expected.detach(), 1e-13)
    assert_allclose(pool_backward(x, grad, reduction, **options), tensor.grad, 1e-13, 1e-14)


@pytest.mark.parametrize("size", [(601, 77), (1, 2000)])
def test_fractions_conserve_the_sum(engine, size):
    x = RNG.random((1000, 333))
    assert pool(x, "sum", size=size, engine=engine).sum() == pytest.approx(x.sum(), rel=1e-13)


def test_fractions_of_integers_have_the_type_of_the_mean():
    x = np.array([[1, 2, 4]], "uint8")
    types = [pool(x, name, size=(1, 2), engine="numpy").dtype for name in ("sum", "count", "max")]
    assert types == ["float32", "float32", "uint8"]
    assert pool(x, "sum", size=(1, 2), engine="numpy").tolist() == [[2, 5]]
    assert pool(x, "sum", size=(1, 2), overlap="center", engine="numpy").tolist() == [[1, 6]]


def test_a_whole_axis_stays_with_length_one():
    x = RNG.normal(size=(4, 5, 6))
    assert_allclose(pool(x, window="all", engine="numpy"), x.mean((1, 2), keepdims=True))
    assert output_shape(x.shape, window=("all", 3, 2), stride=2, padding=1) == (1, 3, 4)
    assert pool([1.0, 2.0, 6.0], window=(2,), stride=1, engine="numpy").tolist() == [1.5, 4]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": (2, 2, 2, 2)}, "last 4 axes"),
        ({}, "either window, for cells per window, or size"),
        ({"window": 2, "size": 2}, "either window"),
        ({"window": 2, "overlap": "touch"}, "overlap has no effect"),
        ({"size": 2, "stride": 2}, "stride needs a window of so many cells"),
        ({"size": 10**9}, "Ask for fewer"),
        ({"window": ()}, "one side for each"),
        ({"window": (2, 2, 2), "stride": (1, 1)}, "stride must be one value or a list of 3"),
        ({"window": (9, 2, 2)}, "No window fits along axis -3"),
        ({"window": "all", "stride": 2}, "stride needs a window of so many cells"),
        ({"window": ("all", 2), "padding": (1, 1)}, "padding needs a window of so many cells"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(PoolingError, match=message):
        pool(np.ones((4, 5, 6)), **options)
