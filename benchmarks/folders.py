"""One result for each of 100 files of 4 MB, beside `xargs -P 2 cdo`: python benchmarks/folders.py.

Both sides start afresh, have two cores, and write NetCDF4 in deflate at level 1.
"""

import compileall
import os
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr
from commands import run
from job_speed import median_times
from job_time import MAP, hourly
from timing import row, table, times

import xpool
import xpool_kernels

FILES = 100
# Each with a file's hours, and the cells that it takes of a global map.
KINDS = {"maps": (1, slice(None), slice(None)), "days": (24, slice(100, 300), slice(0, 208))}
RACES = {
    "4x4 area means of one map, `gridboxmean`": (
        "maps",
        "--window 4 --ceil-mode --weights area --dtype same",
        "gridboxmean,4,4",
    ),
    "The mean of 24 hours, `daymean`": ("days", "--window 1D", "daymean"),
}


def write(folder: Path, hours: int, rows: slice, columns: slice) -> None:
    lat = ("lat", np.linspace(90, -90, MAP[0]), {"units": "degrees_north"})
    lon = ("lon", np.arange(MAP[1]) / 4, {"units": "degrees_east"})
    source = hourly(hours, (1, *MAP)).assign_coords(lat=lat, lon=lon)
    source = source.isel(lat=rows, lon=columns).load()
    folder.mkdir()
    for day in range(FILES):
        one = (source + day).assign_coords(time=source.time + np.timedelta64(day, "D"))
        one.to_netcdf(folder / f"{day:03}.nc", encoding={"time": {"dtype": "int32"}})


def race(data: Path, label: str, kind: str, flags: str, operator: str) -> None:
    ours = f"xpool pool '{kind}/*.nc' 'out/{{name}}' {flags} --workers 2"
    theirs = f"ls {kind} | xargs -P 2 -I @ cdo -s -z zip_1 {operator} {kind}/@ out/@"
    sides = [partial(run, data, "sh", "-c", line) for line in (ours, theirs)]
    own, other = median_times(data, dict(enumerate(sides))).values()
    cells, peer_cells = (_last_result(side, data / "out") for side in sides)
    difference = f"{abs(cells - peer_cells).max():.0e}"
    row(label, f"{own:.2f}", f"{other:.2f}", times(other / own), difference)


def _last_result(side: partial, folder: Path) -> np.ndarray:
    for file in folder.iterdir():
        file.unlink()
    side()
    return xr.load_dataset(folder / f"{FILES - 1:03}.nc").a.to_numpy()


if __name__ == "__main__":
    for package in (xpool, xpool_kernels):  # As installing them does.
        compileall.compile_dir(package.__path__[0], quiet=1)
    table("Job and CDO's operator", "xpool", "CDO", "CDO / xpool", "Largest difference")
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(os.environ.get("XPOOL_BENCH_DATA", scratch)).resolve()
        for name, kind in KINDS.items():
            if not (data / name).exists():
                write(data / name, *kind)
        for label, job in RACES.items():
            race(data, label, *job)
