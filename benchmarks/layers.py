"""Forward plus backward through autograd, beside PyTorch's layers: python benchmarks/layers.py.

Times are in ms, on two threads.
"""

from functools import partial

import torch
from timing import best_times, geometric_mean, row, table, times
from torch import nn

from xpool_kernels.torch import Pool

LAYOUTS = {"NCHW": torch.contiguous_format, "Channels last": torch.channels_last}
MAX, MEAN = (partial(Pool, name, skipna=False) for name in ("max", "mean"))
# Each with the input's shape, and the two layers.
CASES = {
    "ResNet's first, max 3/2/1": (
        (32, 64, 112, 112),
        MAX(window=3, stride=2, padding=1),
        nn.MaxPool2d(3, 2, 1),
    ),
    "VGG's third, max 2/2/0": ((16, 256, 56, 56), MAX(window=2), nn.MaxPool2d(2)),
    "VGG's last, max 2/2/0": ((32, 512, 14, 14), MAX(window=2), nn.MaxPool2d(2)),
    "U-Net's first, max 2/2/0": ((2, 64, 512, 512), MAX(window=2), nn.MaxPool2d(2)),
    "YOLO's pyramid, max 5/1/2": (
        (16, 256, 20, 20),
        MAX(window=5, stride=1, padding=2),
        nn.MaxPool2d(5, 1, 2),
    ),
    "LeNet's first, max 2/2/0": ((128, 20, 24, 24), MAX(window=2), nn.MaxPool2d(2)),
    "DenseNet's first, mean 2/2/0": ((32, 128, 56, 56), MEAN(window=2), nn.AvgPool2d(2)),
    "Inception's, mean 3/1/1": (
        (16, 288, 35, 35),
        MEAN(window=3, stride=1, padding=1, padding_mode="constant"),
        nn.AvgPool2d(3, 1, 1),
    ),
    "PSPNet's, mean to 6x6": (
        (4, 512, 60, 60),
        MEAN(size=6, overlap="touch"),
        nn.AdaptiveAvgPool2d(6),
    ),
    "ResNet's last, mean of all": ((32, 2048, 7, 7), MEAN(window="all"), nn.AdaptiveAvgPool2d(1)),
}


def both_passes(layer: nn.Module, x: torch.Tensor, grad: torch.Tensor) -> tuple[torch.Tensor, ...]:
    return (y := layer(x)), *torch.autograd.grad(y, x, grad)


def race(shape: tuple[int, ...], layout: torch.memory_format, *layers: nn.Module) -> list[float]:
    x = torch.randn(shape).contiguous(memory_format=layout).requires_grad_()
    grad = torch.randn_like(layers[1](x))
    sides = {repr(layer): partial(both_passes, layer, x, grad) for layer in layers}
    torch.testing.assert_close(*(side() for side in sides.values()))
    return [*best_times(sides).values()]


if __name__ == "__main__":
    torch.set_num_threads(2)
    table("Layer", "Input", *(one for name in LAYOUTS for one in (name, "PyTorch", "Ahead")))
    ratios: dict[str, list[float]] = {name: [] for name in LAYOUTS}
    for label, (shape, *layers) in CASES.items():
        cells = []
        for name, layout in LAYOUTS.items():
            ours, theirs = race(shape, layout, *layers)
            ratios[name].append(theirs / ours)
            cells += [ours, theirs, times(theirs / ours)]
        row(label, "x".join(map(str, shape)), *cells)
    print()
    for name, found in ratios.items():
        print(f"{name}: geometric mean {times(geometric_mean(found))}, least {times(min(found))}.")
