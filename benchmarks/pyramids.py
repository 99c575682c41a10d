"""Pyramids of a 1 GiB source, beside ndpyramid, topozarr and GDAL's overviews.

    python benchmarks/pyramids.py [--size MIB] [--workers N] [--rounds N] [--folder PATH]

Every side gets the same file, levels, threads and codec, in a fresh process that has warmed up
on a small source. Only xpool syncs its files, so each side is also timed until they are on disk.
"""

import argparse
import multiprocessing
import os
import resource
import shutil
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr
from functools import partialmethod
from importlib.util import find_spec
from io import StringIO
from math import isqrt
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import dask
import dask.array as da
import numpy as np
import rasterio
import rasterio.shutil
import rioxarray  # noqa: F401 (adds the rio accessor)
import xarray as xr
import zarr
from rasterio.enums import Resampling
from timing import row, table, times

from xpool.cli.running import run_here
from xpool.formats.zarr.writer import compressors
from xpool.schema.request import JobSpec

TILE = 512
WARM_UP = 2048
CRS = "EPSG:32633"


class Task(NamedTuple):
    source: Path
    target: Path
    levels: int
    workers: int
    codec: str


class Timing(NamedTuple):
    seconds: float
    on_disk: float
    cpu: float
    memory: int


def xpool(task: Task) -> None:
    paths = {"source": str(task.source), "target": str(task.target)}
    spec = JobSpec(process="pyramid", inputs=paths | {"levels": task.levels, "codec": task.codec})
    with redirect_stderr(StringIO()):
        run_here(spec, plan_only=False, scheduler=None, threads=task.workers)


def ndpyramid(task: Task) -> None:
    from ndpyramid import pyramid_coarsen

    # With a task for each stored chunk, it is several times slower.
    source = xr.open_zarr(task.source, chunks={"y": 8 * TILE, "x": 8 * TILE})
    dtype = source["v"].dtype
    factors = [2**level for level in range(task.levels)]
    tree = pyramid_coarsen(source, factors=factors, dims=["y", "x"], boundary="pad")
    for name, level in tree.children.items():
        values = level["v"].astype(dtype).drop_encoding()
        values = values.chunk(max(values.chunks[0][0], TILE))
        values.encoding = {"chunks": (TILE, TILE), "compressors": compressors(task.codec, 3, dtype)}
        tree[f"{name}/v"] = values
    with dask.config.set(scheduler="threads", num_workers=task.workers):
        tree.to_zarr(task.target)


def topozarr(task: Task) -> None:
    from topozarr import create_pyramid

    source = xr.open_zarr(task.source, chunks=None).proj.assign_crs(spatial_ref=CRS)
    # It has no option for the codec.
    codec, create = compressors(task.codec, 3, source["v"].dtype), zarr.Group.create_array
    zarr.Group.create_array = partialmethod(create, compressors=codec)
    try:
        create_pyramid(source, task.levels).write(str(task.target), max_workers=task.workers)
    finally:
        zarr.Group.create_array = create


def gdal_cog(task: Task) -> None:
    """The same product as xpool's: the image and its overviews in a new file."""
    options = {"overview_count": task.levels - 1, "num_threads": task.workers}
    options |= {"level": 1, "predictor": "yes"}
    rasterio.shutil.copy(
        task.source, task.target, driver="COG", compress=task.codec, resampling="average", **options
    )


def gdal_overviews(task: Task) -> None:
    """What gdaladdo does. It compresses only the overviews, and the result is no COG."""
    shutil.copy(task.source, task.target)
    settings = {"GDAL_NUM_THREADS": task.workers, "ZLEVEL_OVERVIEW": 1}
    with rasterio.Env(**settings), rasterio.open(task.target, "r+") as image:
        image.build_overviews([2**level for level in range(1, task.levels)], Resampling.average)


def terrain(side: int, dtype: str) -> xr.Dataset:
    """Waves and noise, which compress about as measurements do. Floats have a gap."""
    y, x = (da.arange(side, chunks=4 * TILE, dtype="float32") for _ in range(2))
    noise = da.random.default_rng(0).normal(0, 2, (side, side), chunks=4 * TILE)
    values = 120 + 60 * da.sin(y / 700)[:, None] + 40 * da.cos(x / 300) + noise
    if dtype == "float32":
        values = da.where((y < side / 3)[:, None] & (x < side / 3), np.nan, values.round(2))
    coords = {"y": 5e6 - 10.0 * np.arange(side), "x": 3e5 + 10.0 * np.arange(side)}
    return xr.Dataset({"v": (("y", "x"), values.astype(dtype))}, coords)


def write_source(path: Path, side: int, dtype: str, codec: str) -> None:
    dataset = terrain(side, dtype)
    if path.suffix == ".zarr":
        encoding = {"chunks": (TILE, TILE), "compressors": compressors(codec, 3, np.dtype(dtype))}
        dataset.to_zarr(path, encoding={"v": encoding})
        return
    tiles = {"tiled": True, "blockxsize": TILE, "blockysize": TILE, "bigtiff": "if_safer"}
    packing = {"compress": codec, "predictor": 3 if dtype == "float32" else 2}
    dataset["v"].rio.write_crs(CRS).rio.to_raster(path, **tiles, **packing)


def timed(side: Callable[[Task], None], small: Task, task: Task) -> Timing:
    side(small)
    os.sync()
    start, cpu = time.perf_counter(), time.process_time()
    side(task)
    seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
    os.sync()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return Timing(seconds, time.perf_counter() - start, cpu, peak)


def apart(function: Callable, *arguments: object):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def compare(sides: list, suffix: str, dtype: str, codec: str, options: argparse.Namespace) -> None:
    side = isqrt(options.size * 2**20 // np.dtype(dtype).itemsize)
    levels = max(((side - 1) // 256).bit_length() + 1, 2)
    timings = {one: [] for one in sides}
    with TemporaryDirectory(dir=options.folder) as name:
        sources = [Path(name, f"{cells}{suffix}") for cells in (WARM_UP, side)]
        for path in dict.fromkeys(sources):
            apart(write_source, path, int(path.stem), dtype, codec)
        for one in sides * options.rounds:
            with TemporaryDirectory(dir=name) as results:
                tasks = [
                    Task(path, Path(results, f"{number}{suffix}"), levels, options.workers, codec)
                    for number, path in enumerate(sources)
                ]
                timings[one].append(apart(timed, one, *tasks))
    ours = min(timings[xpool])
    for one, best in ((one, min(found)) for one, found in timings.items()):
        case = f"{side}x{side} {dtype}, {suffix[1:]}, {codec}"
        ratios = (times(best.seconds / ours.seconds), times(best.on_disk / ours.on_disk))
        row(case, one.__name__, *best[:3], best.memory >> 20, *ratios)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=1024, help="of the source, in MiB")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--folder", type=Path, help="for the files; by default a temporary one")
    options = parser.parse_args()
    peers = [one for one in (ndpyramid, topozarr) if find_spec(one.__name__)]
    for absent in {ndpyramid, topozarr} - {*peers}:
        print(f"{absent.__name__} is not installed, and is left out.")
    table(
        "Source",
        "Side",
        "Seconds",
        "Until on disk",
        "CPU seconds",
        "Peak MiB",
        "Time over xpool's",
        "Until on disk",
    )
    for dtype, codec in (("float32", "lz4"), ("float32", "zstd"), ("uint8", "lz4")):
        compare([xpool, *peers], ".zarr", dtype, codec, options)
    compare([xpool, gdal_cog, gdal_overviews], ".tif", "uint8", "deflate", options)


if __name__ == "__main__":
    main()
