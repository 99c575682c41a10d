"""Lists, fractions, footprints and percentiles: python benchmarks/many_statistics.py."""

import os
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr
from job_speed import median_times
from job_time import write_hourly
from rig import rig
from scipy import ndimage
from timing import best_times, random, row, table, times

import xpool
import xpool_kernels

LISTED, CLASSES = ["mean", "min", "max", "std"], list(range(16))
SLIDING = {"stride": 1, "padding": "same", "padding_mode": "symmetric"}


def lists(data: Path) -> None:
    table("Mean, min, max and std, s", "As a list", "Four jobs", "List / four")
    name = write_hourly(data / "hourly.zarr")
    with rig(data) as on:
        for label, window in {"Daily": {"time": "1D"}, "4x4": 4, "2x2": 2}.items():
            job = partial(on.run, source=name, target="out/a.zarr", window=window)
            sides = {str(one): partial(job, reduction=one) for one in (LISTED, *LISTED)}
            together, *apart = median_times(data, sides, rounds=3).values()
            row(label, f"{together:.2f}", f"{sum(apart):.2f}", times(together / sum(apart)))


def in_memory() -> None:
    x = random((1024, 1024))
    cover = np.random.default_rng(0).integers(16, size=(4096, 4096), dtype="uint8")
    cover, classes = xr.DataArray(cover, dims=("y", "x")), xr.DataArray(CLASSES, dims="data_class")
    down, across = np.ogrid[-15:16, -15:16]
    disc, grey = down**2 + across**2 <= 15**2, cover.to_numpy()[:512, :512] * np.uint8(15)
    cases = {
        "Fractions of 16 classes, 8x8 of 4096x4096; xarray's one-hot `coarsen`": (
            partial(xpool.pool, cover, "fractions", window=8, classes=CLASSES),
            lambda: (classes.astype("uint8") == cover).coarsen(y=8, x=8).mean(),
        ),
        "Disc mean of width 31, float32 1024x1024; `scipy.ndimage.convolve`": (
            partial(xpool_kernels.pool, x, window=31, footprint="disc", **SLIDING),
            partial(ndimage.convolve, x, disc / disc.sum()),
        ),
        "Sliding 31x31 median, uint8 512x512; `scipy.ndimage.median_filter`": (
            partial(xpool_kernels.pool, grey, "median", window=31, **SLIDING),
            partial(ndimage.median_filter, grey, 31),
        ),
        "p90 of 4x4, float32 1024x1024; `numpy.percentile`": (
            partial(xpool_kernels.pool, x, "p90", window=4),
            partial(np.percentile, x.reshape(256, 4, 256, 4), 90, (1, 3)),
        ),
        "p90 of the whole plane; `numpy.percentile`": (
            partial(xpool_kernels.pool, x, "p90", window="all"),
            partial(np.percentile, x, 90),
        ),
    }
    table("Case and peer, on one thread, ms", "xpool", "Peer", "Peer / xpool")
    for label, (ours, theirs) in cases.items():
        np.testing.assert_allclose(ours(), theirs(), 1e-5, 1e-5)
        own, other = best_times({"xpool": ours, "peer": theirs}).values()
        row(label, own, other, times(other / own))


if __name__ == "__main__":
    in_memory()
    with tempfile.TemporaryDirectory() as scratch:
        lists(Path(os.environ.get("XPOOL_BENCH_DATA", scratch)).resolve())
