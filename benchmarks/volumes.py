"""A 3-D pyramid of a 2 GiB volume, beside ngff-zarr: python benchmarks/volumes.py [SECTION...].

Both sides write five levels of OME-Zarr 0.5 in the same chunks and codec, and have started before.
xpool runs on two workers that are limited to 1 GiB, and ngff-zarr on two threads without a limit.
"""

import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import dask
import dask.array as da
import ngff_zarr
import numpy as np
import tifffile
import zarr
from job_speed import BLOSC, median_times
from rig import Rig, peak_mib, rig
from timing import row, table, times

SHAPE, CHUNKS, LEVELS = (1024, 1024, 1024), (64, 128, 128), 5
VOXEL = {"PhysicalSizeZ": 0.5, "PhysicalSizeY": 0.5, "PhysicalSizeX": 0.5}
# Its others smooth or sample, and so do more work or give no means.
METHODS = [ngff_zarr.Methods.DASK_BIN_SHRINK, ngff_zarr.Methods.ITKWASM_BIN_SHRINK]


def write_tiff(path: Path, planes: int) -> str:
    """Blobs, with a camera's noise."""
    if not path.exists():
        y, x = np.ogrid[: SHAPE[1], : SHAPE[2]]
        blobs = (900 + 800 * np.sin(y / 23) * np.cos(x / 31)).astype("uint16")
        noise = np.random.default_rng(0).integers(0, 32, (7, *SHAPE[1:]), "uint16")
        pages = (np.roll(blobs, z, 0) + noise[z % 7] for z in range(planes))
        layout = {"shape": (planes, *SHAPE[1:]), "dtype": "uint16", "bigtiff": True}
        tifffile.imwrite(path, pages, metadata={"axes": "ZYX", **VOXEL}, **layout)
    return path.name


def ours(on: Rig, source: str, target: str = "out/a.ome.zarr", levels: int = LEVELS) -> None:
    chunks = dict(zip("zyx", CHUNKS, strict=True))
    options = {"factor": dict.fromkeys("zyx", 2), "levels": levels, "target_chunks": chunks}
    on.run("pyramid", source=source, target=target, **options)


def theirs(source: Path, method: ngff_zarr.Methods) -> None:
    if source.is_dir():
        image = ngff_zarr.from_ngff_zarr(source).images[0]
    else:
        cells = da.from_array(tifffile.memmap(source, mode="r"), CHUNKS, name=False)
        image = ngff_zarr.to_ngff_image(cells, [*"zyx"], dict.fromkeys("zyx", 0.5))
    factors = [2**level for level in range(1, LEVELS)]
    with dask.config.set(scheduler="threads", num_workers=2):
        levels = ngff_zarr.to_multiscales(image, factors, method, CHUNKS, cache=False)
        ngff_zarr.to_ngff_zarr(source.parent / "out/a.ome.zarr", levels, "0.5", compressors=[BLOSC])


def speed(data: Path) -> None:
    table("Source", "xpool", *(one.value for one in METHODS), "Fastest / xpool", "Worker, MiB")
    tiff = write_tiff(data / "volume.ome.tif", SHAPE[0])
    with rig(data, memory_limit="1GiB") as on:
        if not (data / "volume.ome.zarr").exists():
            ours(on, tiff, "volume.ome.zarr", 1)
        for label, source in (("OME-TIFF", tiff), ("OME-Zarr", "volume.ome.zarr")):
            peers = {method: partial(theirs, data / source, method) for method in METHODS}
            own, *others = median_times(data, {"": partial(ours, on, source), **peers}, 3).values()
            written = zarr.open_array(data / "out/a.ome.zarr", path=_finest(data))
            assert (written.chunks, written.compressors[0].cname) == (CHUNKS, BLOSC.cname)
            shown = (f"{one:.1f}" for one in (own, *others))
            row(label, *shown, times(min(others) / own), max(map(peak_mib, on.workers())))


def _finest(data: Path) -> str:
    root = zarr.open_group(data / "out/a.ome.zarr", mode="r")
    return root.attrs["ome"]["multiscales"][0]["datasets"][0]["path"]


def more_planes(data: Path) -> None:
    table("Planes", "Seconds", "Worker, MiB")
    found = []
    for planes in (SHAPE[0] // 2, 5 * SHAPE[0]):
        source = write_tiff(data / f"{planes}.ome.tif", planes)
        with rig(data, memory_limit="1GiB") as on:
            (seconds,) = median_times(data, {"": partial(ours, on, source)}, 2, 90).values()
            found.append((seconds, max(map(peak_mib, on.workers()))))
        row(planes, *found[-1])
    row("Ratio", *map(times, np.divide(*found[::-1])))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or ("speed", "more_planes"):
            {"speed": speed, "more_planes": more_planes}[name](
                Path(os.environ.get("XPOOL_BENCH_DATA", scratch)).resolve()
            )
