"""Whole commands beside CDO's and GDAL's: python benchmarks/commands.py. Times are in seconds.

Every side starts afresh, has two threads, and writes the same type in deflate at level 1.
"""

import compileall
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import rasterio
import xarray as xr
from job_speed import median_times
from job_time import MAP, hourly
from pyramids import write_source
from timing import row, table, times

import xpool
import xpool_kernels

HOURS, SIDE = 240, 16384
GRID = "gridtype=lonlat\nxsize=240\nysize=120\nxfirst=0.75\nxinc=1.5\nyfirst=89.25\nyinc=-1.5\n"
CDO = "cdo -P 2 -z zip_1"
GDAL = "--config GDAL_NUM_THREADS 2 -co NUM_THREADS=2 -co COMPRESS=DEFLATE"
TILED = f"{GDAL} -co TILED=YES -co ZLEVEL=1"


class Race(NamedTuple):
    label: str
    ours: str
    theirs: str
    """Both without the source and the target."""
    source: str


RACES = [
    Race(
        "6x6 area means, `cdo gridboxmean`",
        "pool --window 6 --ceil-mode --weights area --dtype same",
        f"{CDO} gridboxmean,6,6",
        "era5.nc",
    ),
    Race(
        "To 1.5°, `cdo remapcon`",
        "pool --resolution 1.5 --weights area",
        f"{CDO} -b F64 remapcon,grid.txt",
        "era5.nc",
    ),
    Race(
        "The same, with `-daymean`",
        "pool --resolution 1.5 --weights area --window 1D",
        f"{CDO} -b F64 remapcon,grid.txt -daymean",
        "era5.nc",
    ),
    Race(
        "2x2 means, `gdal_translate -r average`",
        "pool --window 2 --dtype same",
        f"gdal_translate {TILED} -co PREDICTOR=2 -r average -outsize 50% 50%",
        "scene.tif",
    ),
    Race(
        "30 m to 100 m, `gdalwarp -r average`",
        "pool --resolution 100",
        f"gdalwarp {TILED} -co PREDICTOR=3 -multi -wo NUM_THREADS=2 -r average -tap -tr 100 100 "
        "-ot Float32",
        "scene.tif",
    ),
    Race(
        "Six levels, `gdal_translate -of COG`",
        "pyramid --levels 6",
        f"gdal_translate {GDAL} -of COG -co LEVEL=1 -co PREDICTOR=YES -co RESAMPLING=AVERAGE",
        "scene.tif",
    ),
]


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


def write_tiny(path: Path) -> None:
    lat = ("lat", np.arange(7.0), {"units": "degrees_north"})
    lon = ("lon", np.arange(7.0), {"units": "degrees_east"})
    xr.Dataset({"a": (("lat", "lon"), np.eye(7))}, {"lat": lat, "lon": lon}).to_netcdf(path)


def run(data: Path, *words: str) -> int:
    """Gives the command's peak memory in MB. GNU time starts it, or it would count ours too."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"cwd": data, "env": os.environ | {"PATH": path}, "capture_output": True}
    ended = subprocess.run(["time", "-f", "\n%M", *words], check=True, **options)
    return int(ended.stderr.split()[-1]) * 1024 // 10**6


def races(data: Path) -> None:
    table("Job and peer", "xpool", "Peer", "Peer / xpool", "Size / peer's", "Largest difference")
    for label, ours, theirs, source in RACES:
        target = data / "out" / source
        lines = f"xpool {ours} --workers 2", theirs
        sides = [partial(run, data, *line.split(), source, str(target)) for line in lines]
        own, other = median_times(data, dict(enumerate(sides))).values()
        (size, cells), (peer_size, peer_cells) = (_outcome(side, target) for side in sides)
        ratios = times(other / own), times(size / peer_size)
        row(label, f"{own:.2f}", f"{other:.2f}", *ratios, f"{abs(cells - peer_cells).max():.0e}")


def _outcome(side: partial, target: Path) -> tuple[int, np.ndarray]:
    """The file's size, and its inner cells. Of a COG, those of its first overview."""
    target.unlink(missing_ok=True)
    side()
    if target.suffix == ".nc":
        return target.stat().st_size, xr.load_dataset(target).a.to_numpy()
    with rasterio.open(target) as result:
        shape = tuple(side // (2 if result.overviews(1) else 1) for side in result.shape)
        return target.stat().st_size, result.read(1, out_shape=shape)[1:-1, 1:-1].astype(float)


def start_up(data: Path) -> None:
    table("Command", "Seconds", "Peak MB")
    opening = "import xarray; xarray.open_dataset('tiny.nc')"
    lines = {
        "`xpool --help`": ["xpool", "--help"],
        "`xpool pool` of a 7x7 file": "xpool pool tiny.nc out/a.nc --window 2".split(),  # noqa: SIM905
        "Only opening that file with xarray": ["python", "-c", opening],
    }
    sides = {label: partial(run, data, *words) for label, words in lines.items()}
    for label, seconds in median_times(data, sides).items():
        (data / "out/a.nc").unlink(missing_ok=True)
        row(label, f"{seconds:.2f}", sides[label]())


if __name__ == "__main__":
    for package in (xpool, xpool_kernels):  # As installing them does.
        compileall.compile_dir(package.__path__[0], quiet=1)
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(os.environ.get("XPOOL_BENCH_DATA", scratch)).resolve()
        (data / "grid.txt").write_text(GRID)
        writers = {"era5.nc": write_era5, "scene.tif": write_scene, "tiny.nc": write_tiny}
        for name, write in writers.items():
            if not (data / name).exists():
                write(data / name)
        start_up(data)
        races(data)
