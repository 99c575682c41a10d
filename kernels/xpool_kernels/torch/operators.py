"""The operators in ``torch.ops.xpool``. They pool a tensor's last axes, and read it in place."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from xpool_kernels.allocation import new_result
from xpool_kernels.dtypes import FLOAT32, INT64, Array, DType
from xpool_kernels.errors import PoolingError
from xpool_kernels.indices import check_has_indices
from xpool_kernels.torch.calls import Call, Layer, prepared

# The kernels read them as float32, and PyTorch converts them faster than NumPy would.
_HALVES = (torch.bfloat16, torch.float16)


@torch.library.custom_op("xpool::pool", mutates_args=(), device_types="cpu")
def pool(x: Tensor, weights: Tensor | None, layer: str) -> Tensor:
    call = _call(x, layer, weights)
    out = _new_array(x, call.layer, call.result_shape(x.shape), call.pooling.result_type)
    call.forward(torch.get_num_threads(), _cells(x), _cells(weights), out)
    return torch.from_numpy(out).to(_result_type(x, call.layer, out.dtype))


@torch.library.custom_op("xpool::pool_backward", mutates_args=(), device_types="cpu")
def pool_backward(x: Tensor, weights: Tensor | None, grad: Tensor, layer: str) -> Tensor:
    call = _call(x, layer, weights, backward=True)
    if grad.shape != (expected := call.result_shape(x.shape)):
        raise PoolingError(f"grad has shape {tuple(grad.shape)}, and the result {expected}.")
    out = _new_array(x, call.layer, x.shape, call.pooling.result_type)
    # That of a sum is one number, repeated. The kernels would copy it too, on one thread.
    grad = _in_layout_of(x, call.layer, grad)
    call.backward(torch.get_num_threads(), _cells(x), _cells(weights), _cells(grad), out)
    return torch.from_numpy(out).to(x.dtype)


@torch.library.custom_op("xpool::indices", mutates_args=(), device_types="cpu")
def indices(x: Tensor, layer: str) -> Tensor:
    check_has_indices(Layer.parse(layer).reduction)
    call = _call(x, layer, None, in_planes=True)
    out = _new_array(x, call.layer, call.result_shape(x.shape), INT64)
    call.indices(torch.get_num_threads(), _cells(x), out)
    return torch.from_numpy(out)


@pool.register_fake
def _(x: Tensor, weights: Tensor | None, text: str) -> Tensor:
    layer = Layer.parse(text)
    dtype = layer.result_type(_cell_type(x.dtype), weighted=weights is not None)
    return _new_tensor(x, layer, layer.result_shape(x.shape), _result_type(x, layer, dtype))


@pool_backward.register_fake
def _(x: Tensor, weights: Tensor | None, grad: Tensor, text: str) -> Tensor:
    return _new_tensor(x, Layer.parse(text), x.shape, x.dtype)


@indices.register_fake
def _(x: Tensor, text: str) -> Tensor:
    layer = Layer.parse(text)
    return _new_tensor(x, layer, layer.result_shape(x.shape), torch.int64)


@pool.register_vmap
def _(info: Any, dims: Any, x: Tensor, weights: Tensor | None, layer: str) -> tuple[Tensor, int]:
    x = _batched_input(x, dims[0], info.batch_size, layer)
    return pool(x, _batched_weights(weights, dims[1], x.ndim), layer), 0


@pool_backward.register_vmap
def _(
    info: Any, dims: Any, x: Tensor, weights: Tensor | None, grad: Tensor, layer: str
) -> tuple[Tensor, int]:
    x, grad = _batched(x, dims[0], info.batch_size), _batched(grad, dims[2], info.batch_size)
    return pool_backward(x, _batched_weights(weights, dims[1], x.ndim), grad, layer), 0


@indices.register_vmap
def _(info: Any, dims: Any, x: Tensor, layer: str) -> tuple[Tensor, int]:
    return indices(_batched_input(x, dims[0], info.batch_size, layer), layer), 0


def _batched_input(x: Tensor, dim: int | None, size: int, text: str) -> Tensor:
    """A sample with too few axes is refused, or the batch would be pooled."""
    if (x := _batched(x, dim, size)).ndim <= (layer := Layer.parse(text)).ndim:
        layer.options.axes(x.shape[1:])
    return x


def _batched(tensor: Tensor, dim: int | None, size: int) -> Tensor:
    return tensor.expand(size, *tensor.shape) if dim is None else tensor.movedim(dim, 0)


def _batched_weights(weights: Tensor | None, dim: int | None, ndim: int) -> Tensor | None:
    if weights is None or dim is None:
        return weights
    return weights.movedim(dim, 0)[(slice(None), *[None] * (ndim - weights.ndim))]


def _call(
    x: Tensor, text: str, weights: Tensor | None, *, backward: bool = False, in_planes: bool = False
) -> Call:
    ndim = (layer := Layer.parse(text)).ndim
    if x.dtype in _HALVES and isinstance(nodata := layer.options.nodata, int | float):
        # As the cells have it, which the kernels see as float32.
        text = layer.changed(nodata=torch.tensor(nodata, dtype=x.dtype).item()).text
    channels = x.shape[-ndim - 1] if _has_channels_last(x, ndim) and not in_planes else 0
    sample = tuple(x.shape[-ndim:])
    return prepared(text, sample, _cell_type(x.dtype), channels, weights is not None, backward)


def _has_channels_last(x: Tensor, ndim: int) -> bool:
    """Whether the axis before the pooled ones is stored last. A result is then stored alike."""
    return x.ndim > ndim and bool(
        x.shape[-ndim - 1] > 1 and x.stride(-ndim - 1) == 1 < x.stride(-1)
    )


def _stored_order(x: Tensor, layer: Layer, ndim: int) -> tuple[list[int], list[int]]:
    """For a result of so many axes, the order in which they are stored, and its inverse."""
    order = [*range(ndim)]
    if _has_channels_last(x, layer.ndim) and not layer.reduction.by_class:
        order.append(order.pop(-layer.ndim - 1))
    return order, [*map(order.index, range(ndim))]


def _new_array(x: Tensor, layer: Layer, shape: Sequence[int], dtype: DType) -> Array:
    """NumPy asks for huge pages, which are quicker to fill than PyTorch's memory."""
    order, back = _stored_order(x, layer, len(shape))
    return new_result(tuple(shape[axis] for axis in order), dtype).transpose(back)


def _new_tensor(x: Tensor, layer: Layer, shape: Sequence[Any], dtype: torch.dtype) -> Tensor:
    order, _ = _stored_order(x, layer, len(shape))
    return torch.empty_permuted(shape, order, dtype=dtype, device=x.device)


def _in_layout_of(x: Tensor, layer: Layer, grad: Tensor) -> Tensor:
    order, back = _stored_order(x, layer, grad.ndim)
    return grad.permute(order).contiguous().permute(back)


def _cells(tensor: Tensor | None) -> Any:
    if tensor is None:
        return None
    return (tensor.float() if tensor.dtype in _HALVES else tensor).numpy(force=True)


@cache
def _cell_type(dtype: torch.dtype) -> DType:
    if (name := str(dtype).removeprefix("torch.")) not in vars(np) and dtype not in _HALVES:
        raise PoolingError(f"{dtype} cannot be pooled. Convert it to torch.float32.")
    return FLOAT32 if dtype in _HALVES else np.dtype(name)


def _result_type(x: Tensor, layer: Layer, computed: DType) -> torch.dtype:
    if layer.half:
        return getattr(torch, layer.half)
    stays_half = (
        x.dtype in _HALVES and computed == FLOAT32 and layer.options.dtype in (None, "same")
    )
    return x.dtype if stays_half else getattr(torch, computed.name)
