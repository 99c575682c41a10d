"""Jobs along time, on hourly maps of ERA5's size, beside only reading and xarray with flox."""

import os
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr
import zarr
from job_data import field
from job_scaling import bytes_read
from job_speed import BLOSC, median_times
from rig import Rig, peak_mib, rig
from timing import row, table, times

HOURS, MAP = 480, (721, 1440)
JOBS = {"Daily means": "1D", "Mean of all time": "all"}


def hourly(hours: int, chunks: tuple[int, ...]) -> xr.Dataset:
    values = field((1, hours, *MAP), (1, *chunks)).a.data[0]
    time = np.datetime64("2020-01-01", "ns") + np.arange(hours).astype("m8[h]")
    return xr.Dataset({"a": (("time", "lat", "lon"), values)}, {"time": time})


def write_hourly(path: Path, chunks: tuple[int, ...] = (1, *MAP)) -> str:
    if not path.exists():
        hourly(HOURS, chunks).to_zarr(path, compute=False).compute(scheduler="threads")
    return path.name


def write_tenfold(path: Path, source: Path) -> str:
    """Its chunks are hard links, to spare the disk."""
    if not path.exists():
        hourly(10 * HOURS, (1, *MAP)).to_zarr(path, compute=False)
        for hour in range(10 * HOURS):
            (chunk := path / f"a/c/{hour}/0/0").parent.mkdir(parents=True)
            os.link(source / f"a/c/{hour % HOURS}/0/0", chunk)
    return path.name


def along_time(data: Path) -> None:
    table("Job", "Only reading", "xpool", "xarray with flox", "xpool / reading", "xarray / xpool")
    name = write_hourly(data / "hourly.zarr")
    with rig(data) as on:
        # A day in each Dask chunk lets flox reduce block by block, which is its quickest way.
        source = xr.open_zarr(data / name, chunks={"time": 24})
        for label, window in JOBS.items():
            sides = {
                "read": partial(_only_read, on, data / name),
                "xpool": partial(on.run, source=name, target="out/a.zarr", window={"time": window}),
                "xarray": partial(_by_xarray, source, window, data / "out/a.zarr"),
            }
            read, ours, theirs = median_times(data, sides).values()
            shown = (f"{one:.2f}" for one in (read, ours, theirs))
            row(label, *shown, times(ours / read), times(theirs / ours))


def more_steps(data: Path) -> None:
    table(
        "Job",
        f"{HOURS} steps",
        "Worker, MiB",
        f"{10 * HOURS} steps",
        "Worker, MiB",
        "Time",
        "Memory",
    )
    short = write_hourly(data / "hourly.zarr")
    long = write_tenfold(data / "hourly-tenfold.zarr", data / short)
    for label, window in JOBS.items():
        figures = []
        for name in (short, long):
            with rig(data) as on:
                job = partial(on.run, source=name, target="out/a.zarr", window={"time": window})
                seconds = median_times(data, {"job": job}, patience=60)["job"]
                figures.append((seconds, max(map(peak_mib, on.workers()))))
        row(label, *figures[0], *figures[1], *(times(b / a) for a, b in zip(*figures, strict=True)))


def chunked_along_time(data: Path) -> None:
    table(f"Source in chunks of {HOURS}x48x48", "Seconds", "Read, planned", "Read, measured")
    name = write_hourly(data / "series.zarr", (HOURS, 48, 48))
    stored = sum(one.stat().st_size for one in (data / name).rglob("*") if one.is_file())
    with rig(data, memory_limit="1GiB") as on:
        for label, window in JOBS.items():
            inputs = {"source": name, "window": {"time": window}}
            seconds = median_times(data, {"job": partial(on.run, **inputs)}, rounds=2)["job"]
            before = bytes_read(on.workers())
            on.run(**inputs)
            ratios = (
                on.post("/plans", **inputs)["read_ratio"],
                (bytes_read(on.workers()) - before) / stored,
            )
            row(label, seconds, *map(times, ratios))


def _only_read(on: Rig, store: Path) -> None:
    array = zarr.open_array(store / "a", mode="r")

    def read(day: int) -> None:
        for hour in range(24 * day, 24 * (day + 1)):
            array[hour]

    on.dask.gather(on.dask.map(read, range(HOURS // 24), pure=False))


def _by_xarray(source: xr.Dataset, window: str, target: Path) -> None:
    import flox  # noqa: F401 (xarray would do without it, and say nothing)

    result = source.mean("time") if window == "all" else source.resample(time=window).mean()
    result.drop_encoding().to_zarr(target, encoding={"a": {"compressors": [BLOSC]}})
