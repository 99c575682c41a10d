"""The Numba engine against PyTorch, on one thread: python benchmarks/kernels.py."""

import platform
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

import xpool_kernels as k

SHAPE = (4, 4, 1024, 1024)
CASES = [(name, *geometry) for name in ("mean", "max") for geometry in ((2, 2, 0), (3, 2, 1))]
ROUNDS = 9


def torch_pool(x: torch.Tensor, reduction: str, *geometry: int) -> torch.Tensor:
    if reduction == "max":
        return F.max_pool2d(x, *geometry)
    return F.avg_pool2d(x, *geometry, count_include_pad=False)


def best_times(*sides: Callable[[], Any]) -> list[float]:
    """Each side's least time in ms. They take turns, so that a busy moment hits them all."""
    times = np.empty((ROUNDS, len(sides)))
    for round_, side in np.ndindex(times.shape):
        start = time.perf_counter()
        sides[side]()
        times[round_, side] = time.perf_counter() - start
    return list(1000 * times.min(axis=0))


def compare(label: str, ours: Callable[[], Any], theirs: Callable[[], Any]) -> float:
    np.testing.assert_allclose(
        ours(), np.squeeze(theirs()[0] if "backward" in label else theirs()), atol=1e-5
    )
    own, other = best_times(ours, theirs)
    print(f"| {label} | {own:.1f} | {other:.1f} | {other / own:.1f}x |")
    return other / own


def main() -> None:
    torch.set_num_threads(1)
    rng = np.random.default_rng(0)
    x = rng.standard_normal(SHAPE, np.float32)
    print(f"{platform.machine()}, PyTorch {torch.__version__}, float32 {SHAPE}, times in ms\n")
    print("| Case (window/stride/padding) | xpool | PyTorch | Ratio |\n|---|---|---|---|")
    ratios = []
    for reduction, window, stride, padding in CASES:
        label = f"{reduction} {window}/{stride}/{padding}"
        options = {"window": window, "stride": stride, "padding": padding}
        forward = partial(torch_pool, torch.from_numpy(x), reduction, window, stride, padding)
        ratios.append(
            compare(f"{label} forward", partial(k.pool, x, reduction, **options), forward)
        )

        # PyTorch is given its forward pass, and with it the winners' indices, for free.
        leaf = torch.from_numpy(x).requires_grad_()
        pooled = torch_pool(leaf, reduction, window, stride, padding)
        grad = rng.standard_normal(pooled.shape, np.float32)
        ours = partial(k.pool_backward, x, grad, reduction, **options)
        theirs = partial(
            torch.autograd.grad, pooled, leaf, torch.from_numpy(grad), retain_graph=True
        )
        ratios.append(compare(f"{label} backward", ours, theirs))
    print(f"\nLeast ratio: {min(ratios):.2f}x")


if __name__ == "__main__":
    main()
