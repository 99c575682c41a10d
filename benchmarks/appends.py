"""Appending a day to an archive: python benchmarks/appends.py. Times are in seconds.

Each time is that of a whole `xpool pool --append time`, after the source has gained one more day.
"""

import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import xarray as xr
from archives import SIDE, write_day
from commands import run
from timing import row, table, times

LENGTHS = {"One year": 365, "Ten years": 3650}
NIGHTS = 7
JOBS = {"2x2 cells": "--window=2", "Monthly means": "--window=time=MS,lat=2,lon=2"}


def add_files(folder: Path, days: range) -> str:
    for day in days:
        write_day(folder / f"{day}.nc", day, "NETCDF4")
    return "*.nc"


def add_steps(folder: Path, days: range) -> str:
    """With a chunk for each day."""
    sst = np.random.default_rng(days.start).random((len(days), SIDE, SIDE), "float32")
    labels = {"lat": np.arange(SIDE) - 31.5, "lon": np.arange(SIDE) + 0.5}
    labels["time"] = np.datetime64("1990-01-01", "ns") + np.array(days, "m8[D]")
    steps = xr.Dataset({"sst": (("time", "lat", "lon"), sst)}, labels)
    if days.start:
        steps.to_zarr(folder / "sst.zarr", append_dim="time")
    else:
        steps.to_zarr(folder / "sst.zarr", encoding={"sst": {"chunks": (1, SIDE, SIDE)}})
    return "sst.zarr"


SOURCES: dict[str, Callable[[Path, range], str]] = {
    "Daily NetCDF4 files": add_files,
    "A Zarr store": add_steps,
}


def append(folder: Path, source: str, job: str) -> float:
    target = f"out/{[*JOBS].index(job)}.zarr"
    begun = time.perf_counter()
    run(folder, "xpool", "pool", source, target, JOBS[job], "--append=time")
    return time.perf_counter() - begun


def measure(data: Path, add: Callable[[Path, range], str]) -> dict[tuple[str, int], float]:
    """The archives take turns, so that a busy moment slows them alike."""
    seconds: dict[tuple[str, int], list[float]] = {}
    for night in range(NIGHTS + 1):
        for length in LENGTHS.values():
            (folder := data / str(length)).mkdir(exist_ok=True)
            source = add(folder, range(length + night - 1 if night else 0, length + night))
            for job in JOBS:
                seconds.setdefault((job, length), []).append(append(folder, source, job))
    # The first run makes the target.
    return {key: statistics.median(each[1:]) for key, each in seconds.items()}


if __name__ == "__main__":
    table("Source", "Job", *LENGTHS, "Growth")
    for label, add in SOURCES.items():
        with tempfile.TemporaryDirectory() as scratch:
            found = measure(Path(scratch), add)
        for job in JOBS:
            short, long = (found[job, length] for length in LENGTHS.values())
            row(label, job, f"{short:.2f}", f"{long:.2f}", times(long / short))
