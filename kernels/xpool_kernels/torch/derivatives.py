"""The operators' derivatives. One that is not known raises, and is never taken for zero."""

import inspect
from math import inf, nan
from typing import Any

import torch
from torch import Tensor

from xpool_kernels.errors import PoolingError
from xpool_kernels.torch import operators
from xpool_kernels.torch.calls import Layer


class Pooled(torch.autograd.Function):
    """PyTorch gives an operator a backward pass only: under ``torch.func`` it would fail, and its
    forward derivative would be zero."""

    generate_vmap_rule = True

    @staticmethod
    def forward(x: Tensor, weights: Tensor | None, layer: str) -> Tensor:
        return operators.pool(x, weights, layer)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Tensor) -> None:
        x, weights, *_, ctx.layer = inputs
        ctx.save_for_backward(x, weights)
        ctx.save_for_forward(x, weights)
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None) -> tuple[Tensor | None, None, None]:
        _check_constant(ctx.needs_input_grad[1])
        return (
            grad if grad is None else _Spread.apply(*ctx.saved_tensors, grad, ctx.layer),
            None,
            None,
        )

    @staticmethod
    def jvp(ctx: Any, change: Tensor, of_weights: Tensor | None, _: None) -> Tensor:
        _check_constant(of_weights is not None)
        return _change_of_result(ctx, change)


class _Spread(torch.autograd.Function):
    """The backward pass. It is linear in the gradient, and where it is known, constant in x."""

    generate_vmap_rule = True
    setup_context = Pooled.setup_context

    @staticmethod
    def forward(x: Tensor, weights: Tensor | None, grad: Tensor, layer: str) -> Tensor:
        return operators.pool_backward(x, weights, grad, layer)

    @staticmethod
    def backward(ctx: Any, change: Tensor | None) -> tuple[None, None, Tensor | None, None]:
        _check_constant(ctx.needs_input_grad[1])
        if change is not None:
            change = _change_of_result(ctx, change)
        return None, None, change, None

    @staticmethod
    def jvp(ctx: Any, _: Any, of_weights: Any, change: Tensor | None, __: None) -> Tensor:
        _check_constant(of_weights is not None)
        _check_flat(Layer.parse(ctx.layer))
        x, weights = ctx.saved_tensors
        return (
            torch.zeros_like(x) if change is None else _Spread.apply(x, weights, change, ctx.layer)
        )


# PyTorch would work them out anew for each call.
for _forward in (Pooled.forward, _Spread.forward):
    _forward.__signature__ = inspect.signature(_forward)  # type: ignore[union-attr]
operators.pool.register_autograd(Pooled.backward, setup_context=Pooled.setup_context)
operators.pool_backward.register_autograd(_Spread.backward, setup_context=Pooled.setup_context)


def _change_of_result(ctx: Any, change: Tensor) -> Tensor:
    """To first order, for such a change of x. It can be differentiated in turn."""
    _check_flat(layer := Layer.parse(ctx.layer))
    x, weights = ctx.saved_tensors
    x, change = x.detach(), change.to(x.dtype)
    if layer.reduction.is_linear:
        return _of_linear(x, weights, change, layer)
    if layer.reduction.selects:
        return _of_winners(x, change, layer)
    high, low = (_of_winners(x, change, layer.changed(one)) for one in ("max", "min"))
    return high - low


def _of_linear(x: Tensor, weights: Tensor | None, change: Tensor, layer: Layer) -> Tensor:
    """The change is pooled with the missing cells of x, and padding that does not change."""
    options = layer.options
    is_valid = _is_valid(x, layer) if options.skipna else torch.ones_like(x, dtype=torch.bool)
    value = options.padding_value
    lacks_padding = options.skipna and (value != value or value == options.nodata)
    is_constant = "constant" in str(options.padding_mode).lower()
    padding = nan if lacks_padding and is_constant else 0
    text = layer.changed(nodata=None, padding_value=padding).text
    zeros = operators.pool(torch.where(is_valid, torch.zeros_like(x), nan), weights, text)
    # A NaN of the change itself must not be skipped.
    cells = torch.where(is_valid, torch.where(change.isnan(), inf, change), nan)
    return torch.where(zeros.isnan(), 0, Pooled.apply(cells, weights, text))


def _of_winners(x: Tensor, change: Tensor, layer: Layer) -> Tensor:
    winners = operators.indices(x, layer.text)
    cells = torch.where(_is_valid(x, layer), change, 0).flatten(-layer.ndim)
    found = cells.gather(-1, winners.flatten(-layer.ndim).clamp(min=0)).reshape(winners.shape)
    return torch.where(winners < 0, 0, found)


def _is_valid(x: Tensor, layer: Layer) -> Tensor:
    nodata = layer.options.nodata
    return x == x if nodata is None else (x == x) & (x != nodata)


def _check_flat(layer: Layer) -> None:
    reduction = layer.reduction
    if not (reduction.is_linear or reduction.statistic.gradient == "winner"):
        raise PoolingError(
            f"{reduction.name} has no second or forward derivative. Make it of means, which do."
        )


def _check_constant(varies: bool) -> None:
    if varies:
        raise PoolingError("There is no derivative with respect to weights. Detach them.")
