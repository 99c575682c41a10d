"""Daily means of GRIB beside CDO's and cfgrib's: python benchmarks/grib.py. Times are in seconds.

Every side starts afresh, has two threads, and writes float32 NetCDF in deflate at level 1.
"""

import compileall
import os
import tempfile
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

import eccodes
import numpy as np
import xarray as xr
from commands import CDO, run
from job_speed import median_times
from job_time import MAP, hourly
from timing import row, table, times

import xpool
import xpool_kernels

HOURS = (240, 744)
REAL = "data/era5-2mt-2019-03-uk.grib"
TARGET = "out/daily.nc"
CFGRIB = """
import sys, dask, xarray
dask.config.set(num_workers=2)
source = xarray.open_dataset(sys.argv[1], engine="cfgrib", chunks={"time": 24}, indexpath="")
daily = source.resample(time="1D").mean()
daily.to_netcdf(sys.argv[2], encoding={"t2m": {"zlib": True, "complevel": 1}})
"""
SIDES = {
    "xpool": ["xpool", "pool", "--window", "1D", "--workers", "2"],
    "CDO": [*CDO.split(), "-f", "nc4", "-b", "F32", "daymean"],
    "cfgrib": ["python", "-c", CFGRIB],
}


def write_era5(path: Path, hours: int) -> None:
    """As the Climate Data Store gives it: GRIB 1, simply packed in 16 bits."""
    message = eccodes.codes_grib_new_from_samples("regular_ll_sfc_grib1")
    keys = {"paramId": 167, "bitsPerValue": 16, "Nj": MAP[0], "Ni": MAP[1]}
    for axis, angle, first, last in (("j", "latitude", 90, -90), ("i", "longitude", 0, 359.75)):
        keys[f"{angle}OfFirstGridPointInDegrees"] = first
        keys[f"{angle}OfLastGridPointInDegrees"] = last
        keys[f"{axis}DirectionIncrementInDegrees"] = 0.25
    for key, value in keys.items():
        eccodes.codes_set(message, key, value)
    maps = hourly(hours, (1, *MAP)).a.data
    with path.open("wb") as file:
        for hour in range(hours):
            date = datetime(2020, 1, 1) + timedelta(hours=hour)
            eccodes.codes_set(message, "dataDate", int(f"{date:%Y%m%d}"))
            eccodes.codes_set(message, "dataTime", 100 * date.hour)
            eccodes.codes_set_values(message, maps[hour].compute().ravel())
            eccodes.codes_write(message, file)
    eccodes.codes_release(message)


def race(data: Path, label: str, source: Path) -> None:
    sides = {name: partial(run, data, *words, str(source), TARGET) for name, words in SIDES.items()}
    own, *others = median_times(data, sides).values()
    cells, *peers = (_means(side, data / TARGET) for side in sides.values())
    seconds = (f"{one:.2f}" for one in (own, *others))
    difference = max(abs(cells - peer).max() for peer in peers)
    row(label, *seconds, *(times(one / own) for one in others), f"{difference:.0e}")


def _means(side: partial, target: Path) -> np.ndarray:
    """CDO has its own name for the variable."""
    target.unlink(missing_ok=True)
    side()
    return max(xr.load_dataset(target).values(), key=np.size).to_numpy()


if __name__ == "__main__":
    for package in (xpool, xpool_kernels):  # As installing them does.
        compileall.compile_dir(package.__path__[0], quiet=1)
    table("Source", *SIDES, "CDO / xpool", "cfgrib / xpool", "Largest difference")
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(os.environ.get("XPOOL_BENCH_DATA", scratch)).resolve()
        for hours in HOURS:
            if not (source := data / f"era5-{hours}.grib").exists():
                write_era5(source, hours)
            race(data, f"{hours} hours of {MAP[0]}x{MAP[1]}", source)
        if folder := os.environ.get("XPOOL_TEST_DATA"):
            race(data, "744 hours of 33x49, from ERA5", Path(folder, REAL).resolve())
