"""The same pooling in other libraries, each on one thread and in its quickest form."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
import onnxruntime
import torch
import torch.nn.functional as F
from onnx import TensorProto, helper
from timing import Case

torch.set_num_threads(1)
cv2.setNumThreads(1)

LAYOUTS = {"PyTorch": torch.contiguous_format, "PyTorch NHWC": torch.channels_last}


def forward_peers(case: Case, x: np.ndarray) -> dict[str, Callable[[], Any]]:
    peers = {"ONNX Runtime": _onnx(case, x), "OpenCV": _opencv(case, x)}
    for name, layout in LAYOUTS.items():
        tensor = torch.from_numpy(x).contiguous(memory_format=layout)
        peers[name] = lambda tensor=tensor: _torch_pool(case, tensor)
    return peers


def torch_gradient(
    case: Case, x: np.ndarray, grad: np.ndarray, layout: Any, *, with_forward: bool
) -> Callable[[], Any]:
    leaf = torch.from_numpy(x).contiguous(memory_format=layout).requires_grad_()
    incoming = torch.from_numpy(grad).contiguous(memory_format=layout)
    if with_forward:
        return lambda: torch.autograd.grad(_torch_pool(case, leaf), leaf, incoming)[0]
    pooled = _torch_pool(case, leaf)
    return lambda: torch.autograd.grad(pooled, leaf, incoming, retain_graph=True)[0]


def _torch_pool(case: Case, x: torch.Tensor) -> torch.Tensor:
    if case.reduction == "max":
        return F.max_pool2d(x, case.window, case.stride, case.padding)
    return F.avg_pool2d(x, case.window, case.stride, case.padding, count_include_pad=False)


def _onnx(case: Case, x: np.ndarray) -> Callable[[], Any]:
    node = helper.make_node(
        "MaxPool" if case.reduction == "max" else "AveragePool",
        ["x"],
        ["y"],
        kernel_shape=[case.window] * 2,
        strides=[case.stride] * 2,
        pads=[case.padding] * 4,
    )
    inputs, outputs = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)]
        for name, shape in (("x", x.shape), ("y", case.result_shape))
    )
    graph = helper.make_graph([node], "pool", inputs, outputs)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )
    return lambda: session.run(None, {"x": x})[0]


def _opencv(case: Case, x: np.ndarray) -> Callable[[], Any]:
    """Its mean has no clipped border; it is spared the correction."""
    size, shape = (case.window,) * 2, case.result_shape
    element = np.ones(size, np.uint8)
    centres = (slice(case.window // 2 - case.padding, None, case.stride),) * 2

    def filtered(plane: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        return (
            cv2.dilate(plane, element, out)
            if case.reduction == "max"
            else cv2.blur(plane, size, out)
        )

    def run() -> np.ndarray:
        result = np.empty(shape, x.dtype)
        for plane, out in zip(
            x.reshape(-1, *x.shape[2:]), result.reshape(-1, *shape[2:]), strict=True
        ):
            if case.reduction == "mean" and case.window == case.stride:
                cv2.resize(plane, out.shape[::-1], out, interpolation=cv2.INTER_AREA)
            elif case.stride == 1:
                filtered(plane, out)
            else:
                out[...] = filtered(plane)[centres]
        return result

    return run
