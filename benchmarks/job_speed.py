"""Whole jobs beside their floors and their peers, all on the same two workers."""

import os
import shutil
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import rasterio
import rioxarray
import xarray as xr
import zarr
from job_data import PLANES, SHAPE, write_geotiff, write_netcdf, write_zarr
from rig import Rig, rig
from timing import row, table, times

# A side that has had this many seconds sits out the remaining rounds.
PATIENCE = 30
BLOSC = zarr.codecs.BloscCodec(cname="lz4", clevel=5, shuffle="shuffle")
WHOLE_PLANES = {"batch": 1, "channel": 1, "y": -1, "x": -1}
OVERLAP = {"window": 3, "stride": 2}
CHUNKINGS = {"whole planes": PLANES, "256x256": (1, 1, 256, 256)}


def median_times(
    data: Path, sides: Mapping[Any, Callable[[], Any]], rounds: int = 5, patience: float = PATIENCE
) -> dict[Any, float]:
    """Sides take turns after a round to warm up, and write into an empty folder `out`."""
    seconds: dict[Any, list[float]] = {name: [] for name in sides}
    for _ in range(1 + rounds):
        for name, side in sides.items():
            if sum(seconds[name]) < patience:
                shutil.rmtree(data / "out", ignore_errors=True)
                (data / "out").mkdir()
                os.sync()
                start = time.perf_counter()
                side()
                seconds[name].append(time.perf_counter() - start)
    return {name: median(found[1:] or found) for name, found in seconds.items()}


def forward(data: Path) -> None:
    table(
        "Source chunks",
        "Job",
        "Only reading",
        "xpool",
        "Tuned xarray",
        "Plain xarray",
        "xpool / reading",
        "Tuned / xpool",
    )
    with rig(data) as on:
        for label, chunks in CHUNKINGS.items():
            name = write_zarr(data / f"{chunks[-1]}.zarr", chunks)
            jobs = [("2x2", {"window": 2}, _coarsen), ("3x3, stride 2", OVERLAP, _rolling)]
            for job, options, peer in jobs:
                sides = {
                    "read": partial(only_read, on, data / name),
                    "xpool": partial(on.run, source=name, target="out/a.zarr", **options),
                    "tuned": partial(
                        _tuned, data, xr.open_zarr(data / name, chunks=WHOLE_PLANES), peer
                    ),
                }
                if peer is _coarsen:
                    sides["plain"] = partial(_plain, data, xr.open_zarr(data / name))
                found = median_times(data, sides)
                ratios = found["xpool"] / found["read"], found["tuned"] / found["xpool"]
                shown = (
                    f"{found[side]:.2f}" if side in found else ""
                    for side in ("read", "xpool", "tuned", "plain")
                )
                row(label, job, *shown, *map(times, ratios))


def backward(data: Path) -> None:
    table("Backward of", "Only reading and writing", "xpool", "xpool / floor")
    name = write_zarr(data / "2048.zarr", PLANES)
    with rig(data) as on:
        for job, options in {"2x2": {"window": 2}, "3x3, stride 2": OVERLAP}.items():
            on.run(source=name, target="grad.zarr", overwrite=True, **options)

            def floor() -> None:
                zarr.create_array(
                    data / "out/a", shape=SHAPE, chunks=PLANES, dtype="f4", compressors=BLOSC
                )
                _each_plane(on, _copy(data / name, data / "grad.zarr", data / "out/a"))

            inputs = {"source": name, "grad": "grad.zarr", "target": "out/a.zarr", **options}
            found = median_times(
                data, {"floor": floor, "xpool": partial(on.run, "backward", **inputs)}
            )
            row(
                job,
                *(f"{one:.2f}" for one in found.values()),
                times(found["xpool"] / found["floor"]),
            )


def files(data: Path) -> None:
    table("2x2 mean", "xpool", "Tuned xarray", "GDAL", "Best peer / xpool")
    netcdf, geotiff = write_netcdf(data / "a.nc"), write_geotiff(data / "a.tif")
    with rig(data) as on:
        opened = xr.open_dataset(data / netcdf, chunks=WHOLE_PLANES)
        raster = rioxarray.open_rasterio(data / geotiff, chunks=(1, -1, -1), lock=False)
        bands = xr.Dataset({"a": raster.variable})
        cases = [
            ("NetCDF4 to Zarr", netcdf, "zarr", partial(_tuned, data, opened, _coarsen), None),
            ("GeoTIFF to Zarr", geotiff, "zarr", partial(_tuned, data, bands, _coarsen), None),
            ("NetCDF4 to NetCDF4", netcdf, "nc", partial(_to_netcdf, data, opened), None),
            ("GeoTIFF to GeoTIFF", geotiff, "tif", None, partial(_gdal, data, data / geotiff)),
        ]
        for label, source, suffix, by_xarray, by_gdal in cases:
            ours = partial(on.run, source=source, target=f"out/a.{suffix}", window=2)
            sides = {"xpool": ours, "xarray": by_xarray, "gdal": by_gdal}
            found = median_times(data, {name: side for name, side in sides.items() if side})
            best = min(seconds for name, seconds in found.items() if name != "xpool")
            shown = (f"{found[side]:.2f}" if side in found else "" for side in sides)
            row(label, *shown, times(best / found["xpool"]))


def _each_plane(on: Rig, task: Callable[[tuple[int, ...]], None]) -> None:
    on.dask.gather(on.dask.map(task, list(np.ndindex(SHAPE[:2])), pure=False))


def only_read(on: Rig, store: Path) -> None:
    array = zarr.open_array(store / "a", mode="r")

    def read(plane: tuple[int, ...]) -> None:
        array[plane]

    _each_plane(on, read)


def _copy(source: Path, grad: Path, target: Path) -> Callable[[tuple[int, ...]], None]:
    """It writes the gradient's values repeated, which compress as a real result does."""
    x, incoming = (zarr.open_array(store / "a", mode="r") for store in (source, grad))
    out = zarr.open_array(target, mode="r+")

    def copy(plane: tuple[int, ...]) -> None:
        values, shares = x[plane], incoming[plane]
        rows, columns = shares.shape
        values[: 2 * rows, : 2 * columns] = shares.repeat(2, 0).repeat(2, 1)
        out[plane] = values

    return copy


def _coarsen(dataset: xr.Dataset) -> xr.Dataset:
    return dataset.coarsen(y=2, x=2).mean()


def _rolling(dataset: xr.Dataset) -> xr.Dataset:
    return dataset.rolling(y=3, x=3).construct(y="v", x="u", stride=2).mean(["v", "u"])


def _tuned(data: Path, dataset: xr.Dataset, pool: Callable[[xr.Dataset], xr.Dataset]) -> None:
    """Whole planes as Dask chunks, and Blosc for the result."""
    result = pool(dataset).drop_encoding()
    result.to_zarr(data / "out/a.zarr", encoding={"a": {"compressors": [BLOSC]}})


def _plain(data: Path, dataset: xr.Dataset) -> None:
    _coarsen(dataset).drop_encoding().to_zarr(data / "out/a.zarr")


def _to_netcdf(data: Path, dataset: xr.Dataset) -> None:
    encoding = {"zlib": True, "complevel": 1, "shuffle": True, "chunksizes": (1, 1, 1024, 1024)}
    _coarsen(dataset).to_netcdf(data / "out/a.nc", encoding={"a": encoding})


def _gdal(data: Path, source: Path) -> None:
    """As gdal_translate -r average -outsize 50% 50%, with two threads and the source's codec."""
    with rasterio.Env(GDAL_NUM_THREADS=2), rasterio.open(source) as raster:
        half = {"height": raster.height // 2, "width": raster.width // 2}
        profile = raster.profile | half | {"zlevel": 1, "predictor": 3}
        with rasterio.open(data / "out/a.tif", "w", **profile) as result:
            for band in raster.indexes:
                average = rasterio.enums.Resampling.average
                result.write(
                    raster.read(band, out_shape=tuple(half.values()), resampling=average), band
                )
