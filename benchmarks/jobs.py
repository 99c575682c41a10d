"""The jobs' benchmark: python benchmarks/jobs.py [SECTION...]. Times are in seconds.

It needs Linux and 15 GB in the temporary folder, or in $XPOOL_BENCH_DATA, which keeps the sources.
"""

import os
import sys
import tempfile
import warnings
from importlib.metadata import version
from pathlib import Path

import job_scaling
import job_speed
import job_time

SECTIONS = [
    job_speed.forward,
    job_speed.backward,
    job_speed.files,
    job_time.along_time,
    job_time.more_steps,
    job_time.chunked_along_time,
    job_scaling.data_size,
    job_scaling.one_plane,
    job_scaling.workers,
    job_scaling.overheads,
]

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    names = ("xpool", "xarray", "zarr", "dask", "netCDF4", "rasterio")
    print(", ".join(f"{name} {version(name)}" for name in names))
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(os.environ.get("XPOOL_BENCH_DATA", scratch)).resolve()
        for section in SECTIONS:
            if section.__name__ in sys.argv[1:] or not sys.argv[1:]:
                section(data)
