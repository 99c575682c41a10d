"""xpool beside other libraries. Every peer's result is checked against xpool's."""

from functools import partial

import numpy as np
import xarray as xr
from peers import LAYOUTS, forward_peers, torch_gradient
from timing import Case, best_times, geometric_mean, random, row, table, times

CASES = [
    Case("mean", 2, 2, 0),
    Case("max", 2, 2, 0),
    Case("mean", 3, 2, 1),
    Case("mean", 3, 1, 1),
    Case("mean", 8, 8, 0),
    Case("max", 3, 2, 1, (16, 64, 112, 112)),
    Case("mean", 3, 1, 1, (64, 1024, 14, 14)),
    Case("mean", 31, 1, 15, (1, 4, 1024, 1024)),
    Case("max", 31, 1, 15, (1, 4, 1024, 1024)),
]


def forward() -> None:
    names = ["ONNX Runtime", "OpenCV", *LAYOUTS]
    table("Forward", "xpool", "Floor", *names, "Over floor", "Ahead of fastest")
    ratios = []
    for case in CASES:
        x = random(case.shape)
        ours, peers = case.forward(x), forward_peers(case, x)
        expected = ours()
        for name, peer in peers.items():
            edge = case.padding if name == "OpenCV" and case.reduction == "mean" else 0
            inner = (..., *[slice(edge, -edge or None)] * 2)
            np.testing.assert_allclose(np.asarray(peer())[inner], expected[inner], atol=1e-5)
        ms = best_times({"xpool": ours, "floor": case.floor(x), **peers})
        ratios.append(min(ms[name] for name in names) / ms["xpool"])
        row(case, *ms.values(), times(ms["xpool"] / ms["floor"]), times(ratios[-1]))
    print(f"\nGeometric mean {times(geometric_mean(ratios))}, least {times(min(ratios))}.")


def backward() -> None:
    table("Backward", "xpool", "Floor", *LAYOUTS, "Ahead of NCHW", "Ahead of faster")
    ratios = []
    for case in CASES[:7]:
        x, grad = random(case.shape), random(case.result_shape)
        # The gradient of max needs the indices that the forward pass finds.
        peers = {
            name: torch_gradient(case, x, grad, layout, with_forward=case.reduction == "max")
            for name, layout in LAYOUTS.items()
        }
        ours = case.backward(x, grad)
        for peer in peers.values():
            np.testing.assert_allclose(peer(), ours(), atol=1e-5)
        floor = partial(_backward_floor, x, grad)
        ms = best_times({"xpool": ours, "floor": floor, **peers})
        ratios.append(np.array([ms["PyTorch"], min(ms[name] for name in peers)]) / ms["xpool"])
        row(case, *ms.values(), *map(times, ratios[-1]))
    plain, faster = (times(geometric_mean(one)) for one in np.transpose(ratios))
    print(f"\nGeometric mean {plain} of NCHW, and {faster} of the faster layout.")


def _backward_floor(x: np.ndarray, grad: np.ndarray) -> object:
    """x must be read too, since any of its cells may be missing."""
    return x.max(), grad.max(), np.full(x.shape, 1, x.dtype)


def torch_alone() -> None:
    """The plainest comparison: NCHW, and PyTorch has its indices already."""
    table("Case", "Forward", "PyTorch", "Ahead", "Backward", "PyTorch", "Ahead")
    for case in (Case(name, *one) for name in ("mean", "max") for one in ((2, 2, 0), (3, 2, 1))):
        x, grad = random(case.shape), random(case.result_shape)
        theirs = torch_gradient(case, x, grad, LAYOUTS["PyTorch"], with_forward=False)
        pairs = [
            (case.forward(x), forward_peers(case, x)["PyTorch"]),
            (case.backward(x, grad), theirs),
        ]
        cells = []
        for ours, peer in pairs:
            np.testing.assert_allclose(peer(), ours(), atol=1e-5)
            own, other = best_times({"xpool": ours, "peer": peer}).values()
            cells += [own, other, times(other / own)]
        row(case, *cells)


def numpy_engine() -> None:
    table("NumPy engine", "xpool", "xarray", "Ahead")
    shape = (1, 4, 1024, 1024)
    x = random(shape)
    labelled = xr.DataArray(x, dims=("n", "c", "y", "x"))
    for name in ("mean", "max"):
        for case, windows in (
            (Case(name, 2, 2, 0, shape), labelled.coarsen(y=2, x=2)),
            (Case(name, 8, 8, 0, shape), labelled.coarsen(y=8, x=8)),
            (Case(name, 3, 1, 1, shape), labelled.rolling(y=3, x=3, center=True, min_periods=1)),
        ):
            ours, peer = case.forward(x, engine="numpy"), getattr(windows, name)
            np.testing.assert_allclose(peer(), ours(), atol=1e-5)
            own, other = best_times({"xpool": ours, "xarray": peer}).values()
            row(case, own, other, times(other / own))
