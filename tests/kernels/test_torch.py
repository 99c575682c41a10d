"""The PyTorch function and layer."""

import io
import os
import runpy
import subprocess
import sys
import threading
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given

if not os.environ.get("XPOOL_TEST_TORCH"):
    pytest.importorskip("torch", reason="no PyTorch: run `make install-torch`")

import torch
from torch import nn
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close

import xpool_kernels as k
from tests.docs.pages import blocks
from tests.kernels.cases import cases, examples
from xpool_kernels.torch import Pool, calls, operators, pool

MAX = {"window": 3, "stride": 2, "padding": 1}
LAST = torch.channels_last
PEERS = {
    "max": (Pool("max", **MAX), nn.MaxPool2d(3, 2, 1)),
    "mean": (Pool(**MAX, padding_mode="constant"), nn.AvgPool2d(3, 2, 1)),
    "adaptive": (Pool(size=(4, 5), overlap="touch"), nn.AdaptiveAvgPool2d((4, 5))),
    "global": (Pool(window="all", skipna=False), nn.AdaptiveAvgPool2d(1)),
}
KINDS = {
    "mean": {"window": 3, "stride": 2, "padding": 1, "padding_mode": ("reflect", "wrap")},
    "sum": {"window": 2, "padding": 1, "padding_mode": "constant", "padding_value": 3},
    "max": {**MAX, "dilation": (1, 2), "ceil_mode": True},
    "min": {"window": 3, "footprint": [[0, 1, 0], [1, 1, 1], [0, 1, 0]], "stride": 1},
    "range": {"size": 2, "overlap": "touch"},
}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def field(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype).requires_grad_()


def both_passes(layer, x):
    y = layer(x)
    grad = torch.arange(y.numel()).reshape(y.shape).sin().to(y.dtype)
    return y, *torch.autograd.grad(y, x, grad)


@pytest.mark.parametrize("name", PEERS)
@pytest.mark.parametrize("layout", [torch.contiguous_format, LAST])
@pytest.mark.parametrize("channels", [3, 20])
def test_pytorchs_values_gradients_and_layout(name, layout, channels):
    # With ties, so that the gradient of max must choose PyTorch's cell.
    x = torch.randint(4, (2, channels, 9, 11)).float().contiguous(memory_format=layout)
    ours, theirs = (both_passes(layer, x.requires_grad_()) for layer in PEERS[name])
    assert_close(ours, theirs)
    assert all(one.is_contiguous(memory_format=layout) for one in ours)


@pytest.mark.parametrize("weighted", [False, True])
@examples(25)
@given(plain=cases(), with_weights=cases(weighted=True))
def test_any_window_equals_the_kernels(weighted, plain, with_weights):
    x, grad, options = with_weights if weighted else plain
    reduction, options = "mean" if weighted else "max", options | {"engine": "numpy"}
    channels = np.stack([x] * 8, -1) if not weighted else x[..., None]
    tensor = torch.from_numpy(channels).movedim(-1, -3 if not weighted else 0).requires_grad_()
    first = partial(torch.select, dim=0 if weighted else -3, index=0)
    (y := first(pool(tensor, reduction, **options))).backward(torch.from_numpy(grad))
    np.testing.assert_allclose(y.detach(), k.pool(x, reduction, **options), 1e-12)
    expected = k.pool_backward(x, grad, reduction, **options)
    np.testing.assert_allclose(first(tensor.grad), expected, 1e-12, 1e-14)


def test_other_reductions_axes_and_types():
    x, numpy = torch.randint(3, (2, 6, 8, 9), dtype=torch.uint8), {"engine": "numpy"}
    for reduction, options in {
        "mode": {"window": 2, "axes": (2, 1)},
        "p90": {"window": (3,), "axes": 1, "dtype": np.float64},
        "count": {"size": 2, "nodata": 0},
        "fractions": {"window": 2, "axes": (1, 2), "classes": range(0, 3, 2)},
        "mean": {"window": 2, "axes": (1, 2), "weights": np.arange(8.0)[::-1, None]},
    }.items():
        expected = k.pool(x.numpy(), reduction, **options, **numpy)
        assert_close(pool(x, reduction, **options, **numpy), torch.from_numpy(expected))
    assert pool(x, window=2, dtype=torch.bfloat16, **numpy).dtype == torch.bfloat16
    assert pool(x[:0].float(), window=2).shape == (0, 6, 4, 4)


@pytest.mark.parametrize("layout", [torch.contiguous_format, LAST])
def test_a_tensor_is_read_in_place(monkeypatch, layout):
    from xpool_kernels import numba_engine

    seen, forward = [], numba_engine.forward
    monkeypatch.setattr(
        numba_engine, "forward", lambda *given: seen.append(given[1].x) or forward(*given)
    )
    x = torch.randn(2, 20, 9, 11).contiguous(memory_format=layout)
    pool(x, "max", **MAX)
    assert [one.ctypes.data for one in seen] == [x.data_ptr()]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_halves_are_rounded_once(dtype):
    x = field(2, 20, 9, 11, dtype=dtype)
    layer = PEERS["mean"][0]
    y = layer(x)
    assert torch.equal(y, layer(x.float()).to(dtype))
    assert torch.autograd.grad(y.sum(), x)[0].dtype == dtype
    assert pool(torch.tensor([[-9999.0, 3.0]], dtype=dtype), window=(1, 2), nodata=-9999) == 3


def test_autocast():
    x, convolution = torch.randn(2, 3, 9, 11), nn.Conv2d(3, 3, 1)
    with torch.autocast("cpu"):
        ours, theirs = (layer(convolution(x)) for layer in PEERS["max"])
    assert ours.dtype == torch.bfloat16
    assert_close(ours, theirs)
    assert_close(*(torch.autograd.grad(y.sum(), convolution.bias) for y in (ours, theirs)))


@pytest.mark.parametrize("shape", [(23,), (9, 11), (5, 6, 7)])
def test_indices_are_pytorchs(shape):
    x, sides = torch.randint(4, (2, 9, *shape)).float(), len(shape)
    x[x == 0] = torch.where(torch.rand(int((x == 0).sum())) < 0.2, torch.nan, 0)
    ours = pool(x, "max", **MAX | {"window": (3,) * sides}, skipna=False, return_indices=True)
    theirs = getattr(nn.functional, f"max_pool{sides}d")(x, 3, 2, 1, return_indices=True)
    assert_close(ours, theirs, equal_nan=True)


@pytest.mark.parametrize("reduction", KINDS)
@pytest.mark.parametrize("missing", [{}, {"nodata": -9, "min_count": 2}, {"skipna": False}])
def test_first_and_second_derivatives(reduction, missing):
    is_missing = (torch.rand(5, 6) < 0.3) & ("nodata" in missing)
    weights = torch.rand(5, 1).double() if reduction == "mean" else None

    def function(x):
        options = KINDS[reduction] | missing | {"weights": weights, "engine": "numpy"}
        return pool(torch.where(is_missing, -9, x), reduction, **options).nan_to_num() ** 2

    x = field(5, 6)
    assert gradcheck(function, x, check_forward_ad=True, check_batched_grad=False)
    assert gradgradcheck(function, x, check_fwd_over_rev=True)


def test_hessians_by_every_route():
    x = field(1, 1, 4, 5)
    for ours, theirs in PEERS.values():
        expected = torch.autograd.functional.hessian(lambda x: theirs(x).pow(3).sum(), x)  # noqa: B023
        loss = partial(lambda layer, x: layer(x).pow(3).sum(), ours)
        assert_close(torch.func.hessian(loss)(x), expected)
        assert_close(torch.func.jacrev(torch.func.grad(loss))(x), expected)
        assert_close(torch.func.jacfwd(torch.func.jacfwd(loss))(x), expected)
        assert_close(torch.autograd.functional.hessian(loss, x), expected)


@pytest.mark.parametrize("reduction", ["var", "std", "rms", "dbmean"])
def test_second_derivatives_that_are_not_known_raise(reduction):
    def loss(x):
        return pool(x, reduction, window=2, engine="numpy").sum() + x.pow(2).sum()

    x = field(4, 4)
    assert gradcheck(loss, x)
    hessians = (
        partial(torch.autograd.functional.hessian, loss),
        torch.func.hessian(loss),
        torch.func.jacrev(torch.func.grad(loss)),
    )
    for hessian in hessians:
        with pytest.raises(k.PoolingError, match="no second or forward derivative"):
            hessian(x)


def test_weights_have_no_silent_gradient():
    x, weights = field(4, 4), torch.rand(4, 4).double()
    with pytest.raises(k.PoolingError, match="Detach them"):
        torch.func.jvp(lambda w: pool(x, window=2, weights=w), (weights,), (weights,))
    with pytest.raises(k.PoolingError, match="Detach them"):
        pool(x, window=2, weights=weights.requires_grad_()).sum().backward()


def test_vmap():
    x, weights = field(3, 5, 6, 4), torch.rand(6, 4).double()
    one = partial(pool, window=2, engine="numpy")
    looped = torch.stack([one(x[..., n], weights=weights[:, n]) for n in range(4)])
    assert_close(torch.vmap(lambda x, w: one(x, weights=w), (3, 1))(x, weights), looped)
    shared = torch.vmap(lambda w: one(x[..., 2], weights=w), 1)(weights)
    assert_close(shared[2], looped[2])
    per_sample = torch.vmap(torch.func.grad(lambda x: one(x, "max").pow(2).sum()))(x)
    assert_close(per_sample, torch.autograd.grad(one(x, "max").pow(2).sum(), x)[0])
    peaks = partial(one, reduction="max", return_indices=True)
    assert_close(torch.vmap(peaks)(x), peaks(x))
    with pytest.raises(k.PoolingError, match="pools its last 2 axes"):
        torch.vmap(one)(weights)


@pytest.mark.parametrize("layout", [torch.contiguous_format, LAST])
def test_threads_change_no_bit(monkeypatch, request, layout):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    monkeypatch.setattr(calls, "_TAPS_PER_THREAD", 1)
    x = torch.randn(3, 20, 9, 11).contiguous(memory_format=layout).requires_grad_()
    layer, used, run = Pool(**MAX, weights=torch.rand(3, 1, 9, 1)), set(), calls.pool_block
    torch.set_num_threads(1)
    alone = both_passes(layer, x)
    together = threading.Barrier(3, timeout=60)

    def noting(*arguments, **options):
        used.add(threading.get_ident())
        together.wait()
        run(*arguments, **options)

    monkeypatch.setattr(calls, "pool_block", noting)
    torch.set_num_threads(3)
    assert_close(both_passes(layer, x), alone, rtol=0, atol=0)
    assert len(used) == 3


@pytest.mark.slow
@pytest.mark.parametrize("layout", [torch.contiguous_format, LAST])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_opcheck(layout, dtype):
    x = torch.randn(2, 9, 7, 8).to(dtype, memory_format=layout).requires_grad_()
    peaks, means = calls.layer_text("max", 0, MAX), calls.layer_text("mean", 0, {"size": 3})
    for weights, layer in [(None, peaks), (torch.rand(7, 1), means)]:
        torch.library.opcheck(operators.pool, (x, weights, layer))
        grad = torch.randn_like(operators.pool(x, weights, layer)).requires_grad_()
        torch.library.opcheck(operators.pool_backward, (x.detach(), weights, grad, layer))
    torch.library.opcheck(operators.indices, (x.detach(), peaks))
    fractions = calls.layer_text("fractions", 0, {"window": 2, "classes": [0, 1]})
    torch.library.opcheck(operators.pool, (x.detach().round().int(), None, fractions))


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Tanh(), PEERS["max"][0], nn.ReLU(inplace=True))

    def forward(self, x):
        y = self.layers(x).permute(0, 2, 3, 1)
        y = pool(y, window=2, axes=(1, 2), weights=torch.ones(1), nodata=-9.0).permute(0, 3, 1, 2)
        return pool(y, "max", size=2, overlap="touch", return_indices=True)[0]


@pytest.mark.slow
@pytest.mark.parametrize("layout", [torch.contiguous_format, LAST])
def test_compile(layout):
    torch.compiler.reset()
    compiled = torch.compile(network := Network(), fullgraph=True)
    # More sizes than PyTorch would compile one by one.
    for side in range(12, 24):
        x = torch.randn(2, 8, side, side + 3).contiguous(memory_format=layout).requires_grad_()
        assert_close(both_passes(compiled, x), both_passes(network, x))


@pytest.mark.slow
def test_options_that_the_compiler_makes_symbols_of():
    def function(x, side, value):
        options = {"padding": 1, "padding_mode": "constant", "padding_value": value}
        y = layer(pool(x, window=side, nodata=-9.5, engine="numpy", **options))
        return pool(y, window=y.shape[-2:], engine="numpy")

    layer = Pool(window=2, footprint=np.eye(2), nodata=-9999.0, engine="numpy")
    compiled = torch.compile(function, fullgraph=True, dynamic=True, backend="aot_eager")
    for side, value in [(2, 0.5), (3, 0.5), (3, 1.5)]:
        x = torch.randn(2, 9 + side, 12)
        assert_close(compiled(x, side, value), function(x, side, value))


@pytest.mark.slow
def test_a_compiled_forward_derivative_is_not_zero():
    def change(x):
        return torch.func.jvp(partial(pool, window=2), (x,), (x,))[1]

    with pytest.raises(Exception, match="Forward derivatives cannot be compiled"):
        torch.compile(change, fullgraph=True, backend="aot_eager")(torch.ones(4, 4))


@pytest.mark.slow
@pytest.mark.parametrize("strict", [False, True])
def test_export(strict):
    network, sizes = Network(), dict.fromkeys((0, 2, 3), torch.export.Dim.DYNAMIC)
    program = torch.export.export(
        network, (torch.randn(2, 8, 20, 24),), dynamic_shapes=[sizes], strict=strict
    )
    torch.export.save(program, saved := io.BytesIO())
    x = torch.randn(5, 8, 31, 18, requires_grad=True)
    assert_close(both_passes(torch.export.load(saved).module(), x), both_passes(network, x))


@pytest.mark.slow
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_dataloader_workers(start):
    x = torch.randn(2, 4, 1024, 1024)
    expected = (layer := Pool(window=2))(x)
    options = {"num_workers": 2, "multiprocessing_context": start, "timeout": 120}
    options["worker_init_fn"] = _use_two_threads if start == "fork" else None
    loader = torch.utils.data.DataLoader(x, batch_size=None, collate_fn=layer, **options)
    assert_close(torch.stack([*loader]), expected)


def _use_two_threads(_):
    """Only the layer's: PyTorch's own would hang after a fork."""
    torch.get_num_threads = lambda: 2


@pytest.mark.parametrize(
    ("x", "options", "cause"),
    [
        (torch.empty(4, 4, device="meta"), {}, "x is on meta. Move it with .cpu"),
        (torch.ones(4, 4), {"weights": torch.empty(4, device="meta")}, "weights is on meta"),
        (np.ones((4, 4)), {}, "must be a tensor"),
        (torch.ones(4, 4), {"kernel_size": 2}, "no option 'kernel_size'"),
        (torch.ones(4, 4), {"window": 5}, "No window fits"),
        (torch.ones(4, 4), {"footprint": nn.Parameter(torch.ones(2, 2))}, "Detach it"),
        (torch.ones(4), {}, "pools its last 2 axes"),
        (torch.ones(4, 4), {"reduction": "fractions"}, "fractions and classes go together"),
        (torch.ones(4, 4), {"return_indices": True}, "for max and min"),
        (torch.ones(4, 4).to(torch.float8_e5m2), {}, "float8_e5m2 cannot be pooled"),
    ],
)
def test_refusals(x, options, cause):
    with pytest.raises(k.PoolingError, match=cause):
        pool(x, **{"window": 2} | options)


def test_a_layer_leaves_the_state_as_it_is():
    layer = Pool("sum", window=2, weights=[[1.0], [3.0]])
    assert (layer.state_dict(), repr(layer)) == ({}, "Pool('sum', window=2)")
    assert (layer(torch.ones(2, 2)), layer(torch.ones(2, 2), torch.eye(2))) == (8, 2)


@pytest.mark.slow
def test_the_example_trains_to_the_same_losses():
    theirs, ours = runpy.run_path(str(Path(__file__).parents[2] / "examples/train.py"))["both"]()
    assert ours == pytest.approx(theirs, rel=1e-3)
    assert ours[-1] < ours[0] / 2


@pytest.mark.slow
def test_the_manual():
    exec(dict(blocks("docs/machine-learning.md"))["python"], {})


@pytest.mark.slow
def test_nothing_else_imports_pytorch():
    code = "import sys, xpool.cli.running, xpool.server.running; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
