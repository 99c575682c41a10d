"""Reading each format, beside its usual library. Figures are seconds of CPU.

python benchmarks/formats.py [PLANES]
"""

import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import rasterio
import xarray as xr
import zarr

from xpool.formats.detect import open_file
from xpool.sources.series import join_files

DIMS = ("band", "y", "x")
TILES = {"driver": "GTiff", "tiled": True, "interleave": "band", "compress": "deflate"}


def field(planes: int) -> np.ndarray:
    """Smooth, with noise in its last digits, as measurements are."""
    y, x = np.ogrid[:2048, :2048]
    noise = np.random.default_rng(0).standard_normal((planes, 2048, 2048), "float32")
    return (280 + 20 * np.sin(y / 99) * np.cos(x / 77)).astype("float32") + noise


def seconds(call: Callable[[], object]) -> float:
    def once() -> float:
        start = time.process_time()
        call()
        return time.process_time() - start

    return min(once(), once())


def report(case: str, ours: Callable[[], object], theirs: Callable[[], object]) -> None:
    mine, other = seconds(ours), seconds(theirs)
    print(f"| {case} | {mine:.2f} | {other:.2f} | {other / mine:.1f}x |", flush=True)


def report_reading(case: str, path: Path, theirs: Callable[[Path], object]) -> None:
    variable = open_file(path, None, case)["data"].variable
    report(f"Read {case}", lambda: variable[:].to_numpy(), partial(theirs, path))


def by_zarr(path: Path) -> object:
    return zarr.open_array(path)[...]


def by_gdal(path: Path) -> object:
    with rasterio.open(path) as raster:
        return raster.read()


def zarr_cases(folder: Path, values: np.ndarray) -> None:
    images = values.reshape(-1)[: len(values) * 1000 * 784].reshape(-1, 1, 28, 28)
    for case, data, layout in (
        ("whole planes", values, {"chunks": (1, 2048, 2048)}),
        ("256x256", values, {"chunks": (1, 256, 256)}),
        ("256x256 in shards", values, {"chunks": (1, 256, 256), "shards": (1, 2048, 2048)}),
        (f"{len(images)} of 28x28", images, {"chunks": (1, 1, 28, 28)}),
    ):
        zarr.create_array(folder / case, data=data, **layout)
        report_reading(f"zstd Zarr, {case}", folder / case, by_zarr)


def file_cases(folder: Path, values: np.ndarray) -> None:
    encoding = {"data": {"zlib": True, "complevel": 1, "chunksizes": (1, 1024, 1024)}}
    xr.Dataset({"data": (DIMS, values)}).to_netcdf(folder / "in.nc", encoding=encoding)
    report_reading("NetCDF4", folder / "in.nc", xr.load_dataset)
    profile = dict(zip(("count", "height", "width"), values.shape, strict=True)) | TILES
    with rasterio.open(folder / "in.tif", "w", dtype=values.dtype, predictor=3, **profile) as image:
        image.write(values)
    report_reading("GeoTIFF", folder / "in.tif", by_gdal)
    np.save(folder / "in.npy", values)
    report_reading(".npy", folder / "in.npy", np.load)


def series_case(folder: Path, count: int) -> None:
    paths = [folder / f"day{day}.nc" for day in range(count)]
    for day, path in enumerate(paths):
        coords = {"time": [day], "y": np.arange(9), "x": np.arange(9)}
        xr.Dataset({"v": (tuple(coords), np.ones((1, 9, 9)))}, coords).to_netcdf(path)
    report(
        f"Open a series of {count} NetCDF4 files",
        lambda: join_files([(path.name, open_file(path, None, path.name)) for path in paths]),
        lambda: xr.open_mfdataset(paths).close(),
    )


if __name__ == "__main__":
    planes = int(sys.argv[1]) if sys.argv[1:] else 16
    print(f"| {planes}x2048x2048 float32 | xpool | Library | Ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        zarr_cases(Path(name), field(planes))
        file_cases(Path(name), field(planes))
        series_case(Path(name), 64 * planes)
