"""The jobs' sources: a smooth field with noise, which zstd shrinks by about a fifth."""

import os
from pathlib import Path

import dask.array as da
import numpy as np
import rasterio
import xarray as xr
import zarr

DIMS = ("batch", "channel", "y", "x")
SHAPE = (16, 4, 2048, 2048)
PLANES = (1, 1, 2048, 2048)


def field(shape: tuple[int, ...], chunks: tuple[int, ...]) -> xr.Dataset:
    noise = da.random.default_rng(0).standard_normal(shape, dtype="float32", chunks=chunks)
    wave = 10 * da.sin(da.arange(shape[-1], dtype="float32", chunks=chunks[-1]) / 300)
    return xr.Dataset({"a": (DIMS, 280 + wave + noise)})


def write_zarr(path: Path, chunks: tuple[int, ...], shape: tuple[int, ...] = SHAPE) -> str:
    """With Zarr's default codec, zstd."""
    if not path.exists():
        tasks = PLANES if shape == SHAPE else chunks
        data, encoding = field(shape, tasks), {"a": {"chunks": chunks}}
        data.to_zarr(path, encoding=encoding, compute=False).compute(scheduler="threads")
    return path.name


def write_repeated(path: Path, source: Path, times: int) -> str:
    """The source's batches over and over. Its chunks are hard links, to spare the disk."""
    if not path.exists():
        shape = (times * SHAPE[0], *SHAPE[1:])
        field(shape, PLANES).to_zarr(path, compute=False)
        for batch, channel in np.ndindex(shape[:2]):
            chunk = path / f"a/c/{batch}/{channel}/0/0"
            chunk.parent.mkdir(parents=True)
            os.link(source / f"a/c/{batch % SHAPE[0]}/{channel}/0/0", chunk)
    return path.name


def write_empty(path: Path, shape: tuple[int, ...], chunks: tuple[int, ...]) -> str:
    group = zarr.create_group(path, overwrite=True)
    group.create_array("a", shape=shape, chunks=chunks, dtype="float32", dimension_names=DIMS)
    return path.name


def write_netcdf(path: Path) -> str:
    if not path.exists():
        encoding = {"zlib": True, "complevel": 1, "shuffle": True, "chunksizes": (1, 1, 512, 512)}
        writing = field(SHAPE, PLANES).to_netcdf(path, encoding={"a": encoding}, compute=False)
        writing.compute(scheduler="synchronous")
    return path.name


def write_geotiff(path: Path) -> str:
    if not path.exists():
        planes = field(SHAPE, PLANES).a.data.reshape(-1, *SHAPE[2:])
        count, height, width = planes.shape
        layout = {"tiled": True, "blockxsize": 512, "blockysize": 512, "interleave": "band"}
        grid = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 500000, 0, -10, 6000000)}
        codec = {"compress": "deflate", "zlevel": 1, "predictor": 3}
        with rasterio.open(
            path, "w", "GTiff", width, height, count, dtype="float32", **layout, **grid, **codec
        ) as raster:
            for band in range(count):
                raster.write(planes[band].compute(scheduler="synchronous"), band + 1)
    return path.name
