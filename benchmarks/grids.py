"""Pooling onto a grid, beside CDO, GDAL and OpenCV: python benchmarks/grids.py. In seconds.

xpool runs in this process, after a first run, so Python's start-up is left aside. The peers are
the commands `cdo` and `gdalwarp`. Every side has two threads, and writes the same format and codec.
"""

import os
import subprocess
import tempfile
from contextlib import redirect_stderr
from functools import partial
from io import StringIO
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import rasterio
import xarray as xr
from job_speed import median_times
from job_time import MAP, hourly
from pyramids import write_source
from timing import best_times, random, row, table, times

import xpool_kernels
from xpool.cli.running import run_here
from xpool.schema.request import JobSpec

HOURS, SIDE = 240, 16384
GRID = "gridtype=lonlat\nxsize=240\nysize=120\nxfirst=0.75\nxinc=1.5\nyfirst=89.25\nyinc=-1.5\n"


def write_era5(path: Path) -> None:
    lat = ("lat", np.linspace(90, -90, MAP[0]), {"units": "degrees_north"})
    lon = ("lon", np.arange(MAP[1]) / 4, {"units": "degrees_east"})
    packing = {"dtype": "int16", "scale_factor": 0.002, "add_offset": 280.0, "_FillValue": -32767}
    storage = {"zlib": True, "complevel": 1, "shuffle": True, "chunksizes": (1, *MAP)}
    source = hourly(HOURS, (1, *MAP)).assign_coords(lat=lat, lon=lon)
    encoding = {"a": packing | storage, "time": {"dtype": "int32"}}
    source.to_netcdf(path, encoding=encoding, compute=False).compute(scheduler="synchronous")


def write_scene(path: Path) -> None:
    write_source(path, SIDE, "uint16", "deflate")
    with rasterio.open(path, "r+") as scene:
        scene.transform = rasterio.Affine(30, 0, 300000, 0, -30, 5100000)


def xpool(source: Path, target: Path, **inputs: Any) -> None:
    spec = JobSpec(inputs={"source": str(source), "target": str(target), **inputs})
    with redirect_stderr(StringIO()):
        run_here(spec, plan_only=False, scheduler=None, threads=2)


def command(*words: object) -> None:
    subprocess.run(list(map(str, words)), check=True, capture_output=True)


def jobs(data: Path) -> None:
    era5, scene, grid = data / "era5.nc", data / "scene.tif", data / "grid.txt"
    grid.write_text(GRID)
    for path, write in ((era5, write_era5), (scene, write_scene)):
        if not path.exists():
            write(path)
    netcdf, geotiff = data / "out/a.nc", data / "out/a.tif"
    ours = partial(xpool, era5, netcdf, resolution=1.5, weights="area")
    cdo = partial(command, "cdo", "-P", 2, "-b", "F64", "-z", "zip_1", f"remapcon,{grid}")
    warping = ["-multi", "-wo", "NUM_THREADS=2", "-r", "average", "-tap", "-tr", 100, 100]
    writing = ["TILED=YES", "COMPRESS=DEFLATE", "ZLEVEL=1", "PREDICTOR=3", "NUM_THREADS=2"]
    warping += ["-ot", "Float32", *(word for one in writing for word in ("-co", one))]
    cases = {
        "To 1.5°, `cdo remapcon`": (ours, partial(cdo, era5, netcdf)),
        "Daily, with `-daymean`": (
            partial(ours, window="1D"),
            partial(cdo, "-daymean", era5, netcdf),
        ),
        "30 m to 100 m, `gdalwarp`": (
            partial(xpool, scene, geotiff, resolution=100),
            partial(command, "gdalwarp", *warping, scene, geotiff),
        ),
    }
    table("Job and peer", "xpool", "Peer", "Peer / xpool", "Largest difference")
    for label, sides in cases.items():
        own, other = median_times(data, dict(enumerate(sides))).values()
        results = [_inner_cells(side, geotiff if "gdal" in label else netcdf) for side in sides]
        difference = abs(results[0] - results[1]).max()
        row(label, f"{own:.2f}", f"{other:.2f}", times(other / own), f"{difference:.0e}")


def _inner_cells(side: partial, target: Path) -> np.ndarray:
    target.unlink(missing_ok=True)
    side()
    if target.suffix == ".nc":
        return xr.load_dataset(target).a.to_numpy()
    with rasterio.open(target) as result:
        return result.read(1)[1:-1, 1:-1]


def kernel() -> None:
    cv2.setNumThreads(1)
    x = random((2048, 2048))
    ours = partial(xpool_kernels.pool, x, size=601)
    theirs = partial(cv2.resize, x, (601, 601), interpolation=cv2.INTER_AREA)
    np.testing.assert_allclose(ours(), theirs(), atol=1e-3)
    table("One thread, ms", "xpool", "OpenCV", "OpenCV / xpool")
    own, other = best_times({"xpool": ours, "opencv": theirs}).values()
    row("float32, 2048x2048 to 601x601", own, other, times(other / own))


if __name__ == "__main__":
    kernel()
    with tempfile.TemporaryDirectory() as scratch:
        jobs(Path(os.environ.get("XPOOL_BENCH_DATA", scratch)).resolve())
