"""Planning whole archives: python benchmarks/archives.py. Times are in seconds.

Each time is that of `xpool pool --plan`, from its start. As in real archives, no two files have
the same header: each has its own history, and its own size.
"""

import os
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import netCDF4
import numpy as np
import rasterio
from commands import run
from job_speed import median_times
from timing import row, table, times

COUNTS = (1000, 10_000)
SIDE = 64


def write_day(path: Path, day: int, format: str) -> None:
    with netCDF4.Dataset(path, "w", format=format) as file:
        file.setncatts({"Conventions": "CF-1.8", "title": "Daily SST", "history": f"Day {day}"})
        labels = {
            "time": ([day], "days since 1990-01-01"),
            "lat": (np.arange(SIDE) - 31.5, "degrees_north"),
            "lon": (np.arange(SIDE) + 0.5, "degrees_east"),
        }
        for name, (values, units) in labels.items():
            file.createDimension(name, None if name == "time" else SIDE)
            file.createVariable(name, "f8", (name,)).setncatts({"units": units, "long_name": name})
            file[name][:] = values
        sst = file.createVariable("sst", "i2", tuple(labels), zlib=True, fill_value=-999)
        sst.setncatts({"units": "degC", "long_name": "Temperature", "scale_factor": 0.01})
        sst[0] = np.random.default_rng(day).random((SIDE, SIDE))


def write_tile(path: Path, number: int) -> None:
    down, across = divmod(number, 100)
    place = rasterio.Affine(30, 0, 300000 + 30 * SIDE * across, 0, -30, 5100000 - 30 * SIDE * down)
    layout = {"width": SIDE, "height": SIDE, "count": 1, "dtype": "uint16", "compress": "deflate"}
    with rasterio.open(path, "w", crs="EPSG:32632", transform=place, nodata=0, **layout) as tile:
        tile.update_tags(TIFFTAG_DATETIME=f"2020:01:01 00:00:{number % 60:02}", TILE=number)
        tile.write(np.random.default_rng(number).integers(0, 999, (1, SIDE, SIDE), "uint16"))


ARCHIVES: dict[str, tuple[str, Callable[[Path, int], None]]] = {
    "Days in NetCDF4": ("nc4", partial(write_day, format="NETCDF4")),
    "Days in NetCDF3": ("nc", partial(write_day, format="NETCDF3_CLASSIC")),
    "Tiles in GeoTIFF": ("tif", write_tile),
}


def write_archive(data: Path, suffix: str, write: Callable[[Path, int], None]) -> None:
    """In folders of the smaller count, so that the first of them is the smaller archive."""
    for number in range(COUNTS[1]):
        path = data / suffix / str(number // COUNTS[0]) / f"{number}.{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.exists():
            write(path, number)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(os.environ.get("XPOOL_BENCH_DATA", scratch)).resolve()
        table("Archive", *(f"{count:,} files" for count in COUNTS), "Growth", "Peak MB")
        for label, (suffix, write) in ARCHIVES.items():
            write_archive(data, suffix, write)
            command = partial(run, data, "xpool", "pool", "--window=2", "--plan")
            sides = {one: partial(command, f"{suffix}/{one}/*", "out/a.zarr") for one in "0*"}
            few, many = median_times(data, sides).values()
            row(label, few, many, times(many / few), sides["*"]())
