"""Trains a small network with PyTorch's pooling layers, then with xpool's: python examples/train.py

The task is to tell which way made-up stripes run.
"""

import torch
from torch import nn

from xpool_kernels.torch import Pool


def stripes(count: int) -> tuple[torch.Tensor, torch.Tensor]:
    labels = torch.randint(4, (count,))
    angles, phases = (one[:, None, None] for one in (labels * torch.pi / 4, 7 * torch.rand(count)))
    rows, columns = torch.arange(24.0)[:, None], torch.arange(24.0)
    waves = torch.sin(rows * angles.cos() + columns * angles.sin() + phases)
    return (waves + torch.randn_like(waves))[:, None], labels


def train(first: nn.Module, second: nn.Module, last: nn.Module, steps: int = 60) -> list[float]:
    torch.manual_seed(0)
    network = nn.Sequential(
        *(nn.Conv2d(1, 8, 3, padding=1), first, nn.ReLU(inplace=True)),
        *(nn.Conv2d(8, 16, 3, padding=1), nn.ReLU(inplace=True), second),
        *(nn.Conv2d(16, 4, 1), last, nn.Flatten()),
    )
    optimiser, losses = torch.optim.Adam(network.parameters(), 0.01), []
    for _ in range(steps):
        images, labels = stripes(32)
        loss = nn.functional.cross_entropy(network(images), labels)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    return losses


def both() -> tuple[list[float], list[float]]:
    theirs = train(nn.MaxPool2d(3, 2, 1), nn.AvgPool2d(2), nn.AdaptiveAvgPool2d(1))
    ours = train(Pool("max", window=3, stride=2, padding=1), Pool(window=2), Pool(window="all"))
    return theirs, ours


if __name__ == "__main__":
    print("Step  PyTorch   xpool")
    for step, losses in [*enumerate(zip(*both(), strict=True), 1)][9::10]:
        print(f"{step:4}", *(f"{loss:8.5f}" for loss in losses))
