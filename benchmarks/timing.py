"""Timing several sides of a comparison in one run, and printing tables."""

import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

import xpool_kernels as k

ROUNDS = 7
# A turn's first run pays for memory that the side before it gave back to the system.
RUNS_PER_TURN = 3
# A side that has had this many seconds sits out the remaining rounds.
PATIENCE = 2.0
LARGE = (4, 4, 1024, 1024)


class Case(NamedTuple):
    reduction: str
    window: int
    stride: int
    padding: int
    shape: tuple[int, ...] = LARGE

    def __str__(self) -> str:
        shape = "" if self.shape == LARGE else ", " + "x".join(map(str, self.shape))
        return f"{self.reduction} {self.window}/{self.stride}/{self.padding}{shape}"

    @property
    def geometry(self) -> dict[str, int]:
        return {"window": self.window, "stride": self.stride, "padding": self.padding}

    @property
    def result_shape(self) -> tuple[int, ...]:
        return k.output_shape(self.shape, **self.geometry)

    def forward(self, x: np.ndarray, **options: Any) -> Callable[[], np.ndarray]:
        return lambda: k.pool(x, self.reduction, **self.geometry, **options)

    def backward(self, x: np.ndarray, grad: np.ndarray, **options: Any) -> Callable[[], np.ndarray]:
        return lambda: k.pool_backward(x, grad, self.reduction, **self.geometry, **options)

    def floor(self, x: np.ndarray) -> Callable[[], Any]:
        """One read of the input, and the filling of a fresh output."""
        shape = self.result_shape
        return lambda: (x.max(), np.full(shape, 1, x.dtype))


def random(shape: tuple[int, ...], dtype: str = "float32") -> np.ndarray:
    rng = np.random.default_rng(sum(shape))
    if np.dtype(dtype).kind == "f":
        return rng.standard_normal(shape, dtype)
    return rng.integers(0, np.iinfo(dtype).max, shape, dtype)


def best_times(sides: Mapping[str, Callable[[], Any]]) -> dict[str, float]:
    """Each side's least time in ms. They take turns, so that a busy moment hits them all."""
    times: dict[str, list[float]] = {name: [] for name in sides}
    for _ in range(ROUNDS):
        for name, side in sides.items():
            for _ in range(RUNS_PER_TURN):
                if sum(times[name]) > PATIENCE and len(times[name]) > 1:
                    break
                start = time.perf_counter()
                side()
                times[name].append(time.perf_counter() - start)
    return {name: 1000 * min(seconds) for name, seconds in times.items()}


def geometric_mean(ratios: Iterable[float]) -> float:
    return float(np.exp(np.mean(np.log(list(ratios)))))


def table(*headings: str) -> None:
    print()
    row(*headings)
    print("|---" * len(headings) + "|")


def row(*cells: object) -> None:
    shown = (f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {' | '.join(shown)} |", flush=True)


def times(ratio: float) -> str:
    return f"{ratio:.2f}x" if ratio < 10 else f"{ratio:.0f}x"
