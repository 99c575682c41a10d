"""Integer means, modes and medians, beside the libraries that specialise in them."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import cv2
import numpy as np
import scipy.ndimage
import scipy.stats
import tensorstore
import tinybrain
from numpy.lib.stride_tricks import sliding_window_view
from timing import best_times, geometric_mean, random, row, table, times

from xpool_kernels import pool

PLANE, VOLUME, SMALL = (4096, 4096), (64, 512, 512), (256, 256)
ONE_THREAD = tensorstore.Context({"data_copy_concurrency": {"limit": 1}})
cv2.setNumThreads(1)

Sides = dict[str, Callable[[], Any]]


class Race(NamedTuple):
    label: str
    x: np.ndarray
    ours: Callable[[], np.ndarray]
    peers: Sides
    tolerance: float = 0
    border: int = 0
    """Of the result, which the peers pad in other ways."""


def labels(shape: tuple[int, ...]) -> np.ndarray:
    """Segments, and a tenth of stray cells. Each 2x2 has a majority: peers break ties otherwise."""
    cells = np.indices(shape, sparse=True)
    x = sum(cell // 32 * 1000**axis for axis, cell in enumerate(cells)).astype("uint32")
    corners = x[..., ::2, ::2]
    corners += (random(corners.shape, "uint8") < 100) * random(corners.shape, "uint8")
    return x


def blocks(x: np.ndarray, side: int) -> np.ndarray:
    """With a window's cells along the last axes."""
    return sliding_window_view(x, (side,) * x.ndim)[(slice(None, None, side),) * x.ndim]


def downsampling(reduction: str, x: np.ndarray, side: int, tolerance: float = 0) -> Race:
    window, inner = (side,) * x.ndim, tuple(range(-x.ndim, 0))
    stored = tensorstore.array(x, context=ONE_THREAD)
    peers: Sides = {
        "TensorStore": lambda: tensorstore.downsample(stored, window, reduction).read().result()
    }
    if side == 2:
        method = {"mean": "downsample_with_averaging", "mode": "downsample_segmentation"}[reduction]
        volume, factor = np.atleast_3d(x.T), (*window, 1)[:3]
        peers["tinybrain"] = lambda: getattr(tinybrain, method)(volume, factor)[0].squeeze().T
    if reduction == "mode":
        peers["SciPy"] = lambda: scipy.stats.mode(blocks(x, side), inner).mode
    else:
        peers["NumPy"] = lambda: getattr(np, reduction)(blocks(x, side), inner)
    if reduction == "mean" and x.ndim == 2:
        size = [n // side for n in x.shape]
        peers["OpenCV"] = partial(cv2.resize, x, size, interpolation=cv2.INTER_AREA)
    ours = partial(pool, x, reduction, window=window, dtype="same")
    return Race(f"{reduction} {'x'.join(map(str, window))}", x, ours, peers, tolerance)


def median_filter(x: np.ndarray, side: int) -> Race:
    peers: Sides = {}
    if side <= 5 or x.dtype == np.uint8:
        peers["OpenCV"] = partial(cv2.medianBlur, x, side)
    else:
        peers["SciPy"] = partial(scipy.ndimage.median_filter, x, side)
        windows = sliding_window_view(np.pad(x, side // 2), (side, side))
        peers["NumPy"] = lambda: [np.median(line, (1, 2)) for line in windows]
    ours = partial(pool, x, "median", window=side, stride=1, padding="same", dtype="same")
    return Race(f"median {side}x{side}, stride 1", x, ours, peers, border=side // 2)


def races() -> Iterator[Race]:
    # The peers round halves in their own ways, and TensorStore's median is the lower middle cell.
    yield downsampling("mean", random(PLANE, "uint8"), 2, 1)
    yield downsampling("mean", random(VOLUME, "uint16"), 2, 1)
    yield downsampling("mode", labels(PLANE), 2)
    yield downsampling("mode", labels(VOLUME), 2)
    yield downsampling("mode", labels(PLANE), 32)
    yield downsampling("median", random(PLANE), 256, 1e-3)
    yield median_filter(random((2048, 2048)), 3)
    yield median_filter(random(SMALL), 31)
    yield median_filter(random((1024, 1024), "uint8"), 31)
    x = random((2048, 2048))
    resized = partial(cv2.resize, x, (601, 601), interpolation=cv2.INTER_AREA)
    yield Race("mean to 601x601", x, partial(pool, x, size=601), {"OpenCV": resized}, 1e-3)


def specialists() -> None:
    table("Case", "Cells", "xpool", "Fastest peer", "Its time", "Ahead")
    ratios = []
    for label, x, ours, peers, tolerance, border in races():
        inner = (slice(border, -border or None),) * x.ndim
        for peer in peers.values():
            found = np.asarray(peer(), float)[inner]
            np.testing.assert_allclose(found, ours()[inner], rtol=0, atol=tolerance)
        ms = best_times({"xpool": ours, **peers})
        fastest = min(peers, key=ms.get)
        ratios.append(ms[fastest] / ms["xpool"])
        cells = f"{'x'.join(map(str, x.shape))} {x.dtype}"
        row(label, cells, ms["xpool"], fastest, ms[fastest], times(ratios[-1]))
    print(f"\nGeometric mean {times(geometric_mean(ratios))}, least {times(min(ratios))}.")
