"""The function and the module."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad

from xpool_kernels import checks
from xpool_kernels.errors import PoolingError
from xpool_kernels.moving import last_axes, parse_axes, result_axes
from xpool_kernels.torch import operators
from xpool_kernels.torch.calls import Layer, layer_text
from xpool_kernels.torch.derivatives import Pooled


def pool(
    x: Tensor,
    reduction: str = "mean",
    *,
    axes: int | Sequence[int] | None = None,
    weights: Any = None,
    return_indices: bool = False,
    **options: Any,
) -> Any:
    """`xpool_kernels.pool` for a tensor on the CPU, with gradients.

    Parameters
    ----------
    x : Tensor
        It is read in place. If its channels are stored last, so are the result's.
    reduction, axes, weights, return_indices, **options
        As for `xpool_kernels.pool`, but for ``out``. ``dtype`` may be PyTorch's.

    Returns
    -------
    Tensor, or with ``return_indices`` two of them

    Examples
    --------
    >>> x = torch.tensor([[1.0, 5.0, 3.0, 2.0]], requires_grad=True)
    >>> pool(x, "max", window=(1, 2)).sum().backward()
    >>> x.grad
    tensor([[0., 1., 1., 0.]])
    """
    layer = _layer(reduction, _count(axes), _as_constants(options))
    return _pool(x, layer, axes, _as_tensor(weights), return_indices)


class Pool(torch.nn.Module):
    """A layer that calls `pool` with these arguments. Weights become a buffer.

    Examples
    --------
    >>> Pool("max", window=3, stride=2, padding=1)(torch.zeros(8, 3, 32, 32)).shape
    torch.Size([8, 3, 16, 16])
    """

    def __init__(
        self,
        reduction: str = "mean",
        *,
        axes: int | Sequence[int] | None = None,
        weights: Any = None,
        return_indices: bool = False,
        **options: Any,
    ) -> None:
        super().__init__()
        self._axes, self._return_indices = axes, return_indices
        self._layer = Layer.parse(layer_text(reduction, _count(axes), options)).text
        given = options | {"axes": axes, "return_indices": return_indices or None}
        shown = (f"{name}={value!r}" for name, value in given.items() if value is not None)
        self._arguments = ", ".join([repr(reduction), *shown])
        # Not in the state, which so stays that of a network with PyTorch's layers.
        self.register_buffer("weights", _as_tensor(weights), persistent=False)

    def forward(self, x: Tensor, weights: Any = None) -> Any:
        """``weights``, such as a mask of this batch, replace the layer's own."""
        weights = self.weights if weights is None else _as_tensor(weights)
        return _pool(x, self._layer, self._axes, weights, self._return_indices)

    def extra_repr(self) -> str:
        return self._arguments


def _pool(x: Tensor, layer: str, axes: Any, weights: Tensor | None, return_indices: bool) -> Any:
    if not isinstance(x, Tensor):
        raise PoolingError("x must be a tensor. For an array, use xpool_kernels.pool.")
    for name, one in (("x", x), ("weights", weights)):
        if one is not None and one.device.type != "cpu":
            raise PoolingError(
                f"xpool runs on the CPU, and {name} is on {one.device}. Move it with .cpu()."
            )
    moved = [] if axes is None else parse_axes(axes, x.ndim)
    if moved:
        x = x.movedim(moved, last_axes(len(moved)))
        if weights is not None:
            weights = weights[(None,) * (x.ndim - weights.ndim)]
            weights = weights.movedim(moved, last_axes(len(moved)))
    results = [_pooled(x, weights, layer)]
    if return_indices:
        results.append(operators.indices(x.detach(), layer))
    if moved:
        places = result_axes(moved, results[0].ndim > x.ndim)
        results = [one.movedim(last_axes(len(places)), places) for one in results]
    return tuple(results) if return_indices else results[0]


def _pooled(x: Tensor, weights: Tensor | None, layer: str) -> Tensor:
    if not torch.compiler.is_compiling():
        return Pooled.apply(x, weights, layer)
    if any(
        forward_ad.unpack_dual(one).tangent is not None for one in (x, weights) if one is not None
    ):
        raise PoolingError(
            "Forward derivatives cannot be compiled. Take them outside torch.compile."
        )
    return operators.pool(x, weights, layer)


def _count(axes: Any) -> int:
    return 0 if axes is None else len(checks.as_sequence(axes) or [axes])


def _as_tensor(weights: Any) -> Tensor | None:
    """An array is copied, since a tensor can be neither reversed nor read-only."""
    if weights is None or isinstance(weights, Tensor):
        return weights
    return torch.from_numpy(np.array(weights, order="C"))


def _as_constants(value: Any) -> Any:
    """The compiler makes symbols of numbers that vary. It must compile anew for each instead."""
    if not torch.compiler.is_compiling():
        return value
    if isinstance(value, dict):
        return {name: _as_constants(one) for name, one in value.items()}
    if isinstance(value, list | tuple):
        return [_as_constants(one) for one in value]
    is_number = isinstance(value, (int, float, torch.SymInt, torch.SymFloat))
    return torch.fx.experimental.symbolic_shapes.guard_scalar(value) if is_number else value


@torch.compiler.assume_constant_result
def _layer(reduction: str, count: int, options: dict[str, Any]) -> str:
    return layer_text(reduction, count, options)
