"""A block's real peak memory, as the system counts it, against the plan's figure."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from tests.harness import python
from tests.running import job
from xpool_kernels import output_shape

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's /proc")

SIDE = 5000
OVERLAP = {"window": 3, "stride": 2, "padding": 1}
WHOLE = {"window": {"time": "all"}, "stride": None, "padding": 0}
GRID = {"window": None, "size": 1501, "stride": None, "padding": 0}
slow = pytest.mark.slow


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("memory")
    values = np.random.default_rng(0).random((SIDE, SIDE), "float32")
    values[::7, ::5] = np.nan
    plane = ("y", "x")

    def write(name, dims, data, attrs=None, chunks=None):
        encoding = {"a": {"chunks": chunks or (1000, 1000), "compressors": None}}
        xr.Dataset({"a": (dims, data, attrs)}).to_zarr(folder / f"{name}.zarr", encoding=encoding)

    write("plain", plane, values)
    write("weights", plane, np.ones_like(values))
    write("grad", plane, np.ones(output_shape(values.shape, **OVERLAP), "float32"))
    packing = {"scale_factor": 0.5, "_FillValue": 0}
    write("packed", plane, np.nan_to_num(values * 999).astype("int16"), packing)
    write("bytes", plane, np.nan_to_num(values * 200).astype("uint8"), {"_FillValue": 0})
    write("last", (*plane, "band"), values.reshape(2500, 2500, 4), chunks=(500, 500, 4))
    write("hours", ("time", *plane), values.reshape(100, 500, 500), chunks=(1, 500, 500))
    write("mean", ("time", *plane), np.ones((1, 500, 500), "float32"))
    xr.Dataset({"a": (plane, values)}).to_netcdf(folder / "plain.nc")
    return folder


@pytest.fixture(scope="module")
def measure(files):
    script = Path(__file__).with_name("measure_block.py")
    with python(script, cwd=files, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:

        def ask(source, **options):
            process_name = "backward" if "grad" in options else "pool"
            spec = job(
                source, "out.zarr", process_name, **{"engine": "numba", **OVERLAP, **options}
            )
            print(spec.model_dump_json(exclude_unset=True), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield ask


@pytest.mark.parametrize(
    ("source", "options"),
    [
        ("plain.zarr", {}),
        ("plain.zarr", {"grad": "grad.zarr"}),
        *(
            pytest.param(*case, marks=slow)
            for case in [
                ("plain.nc", {}),
                ("plain.zarr", WHOLE | {"window": "all"}),
                ("plain.zarr", GRID),
                ("packed.zarr", GRID),
                ("packed.zarr", WHOLE | {"window": 2}),
                ("plain.zarr", GRID | {"size": 7000}),
                ("plain.zarr", GRID | {"engine": "numpy", "min_coverage": 0.5}),
                ("bytes.zarr", GRID | {"reduction": "mode"}),
                ("plain.zarr", GRID | {"size": 2500, "grad": "grad.zarr"}),
                ("hours.zarr", GRID | WHOLE | {"size": 77}),
                ("hours.zarr", WHOLE),
                ("hours.zarr", WHOLE | {"engine": "numpy"}),
                ("hours.zarr", WHOLE | {"reduction": "std"}),
                ("hours.zarr", WHOLE | {"reduction": "median"}),
                ("hours.zarr", WHOLE | {"reduction": "max", "grad": "mean.zarr"}),
                ("hours.zarr", WHOLE | {"window": {"time": 24}}),
                ("hours.zarr", {"window": {"time": 9}}),
                ("hours.zarr", {"window": [3, 3, 3]}),
                ("plain.zarr", {"reduction": ["mean", "max", "std"]}),
                ("plain.zarr", {"reduction": "range"}),
                ("plain.zarr", {"reduction": "range", "grad": "grad.zarr"}),
                ("plain.zarr", {"footprint": "disc"}),
                ("plain.zarr", {"footprint": "disc", "grad": "grad.zarr"}),
                ("plain.zarr", {"reduction": "p90", "window": 1500, "stride": 1000}),
                ("bytes.zarr", {"reduction": "p90", "window": 15}),
                ("bytes.zarr", {"reduction": "fractions", "classes": [1, 2, 3, 4]}),
                (
                    "bytes.zarr",
                    WHOLE | {"window": 4, "reduction": "fractions", "classes": [*range(1, 17)]},
                ),
                ("last.zarr", {"dims": ["y", "x"]}),
                ("packed.zarr", {"reduction": "max"}),
                ("packed.zarr", {"reduction": "std", "grad": "grad.zarr"}),
                ("bytes.zarr", {"dtype": "same"}),
                ("bytes.zarr", {"reduction": "mode"}),
                ("bytes.zarr", {"reduction": "sum", "dtype": "int16"}),
                ("plain.zarr", {"reduction": "circmean"}),
                ("plain.zarr", {"reduction": "circmean", "stride": 1}),
                ("plain.zarr", {"reduction": "dbmean"}),
                ("plain.zarr", {"reduction": "dbmean", "grad": "grad.zarr"}),
                ("plain.zarr", {"engine": "numpy"}),
                ("plain.zarr", {"engine": "numpy", "reduction": "max", "grad": "grad.zarr"}),
                ("plain.zarr", {"weights": {"source": "weights.zarr"}}),
                ("plain.zarr", {"window": 101, "stride": 1, "padding": 50}),
                ("plain.zarr", {"padding_mode": "wrap", "chunks": {"y": 2600}}),
                (
                    "plain.zarr",
                    {"padding_mode": "wrap", "chunks": {"y": 2600}, "grad": "grad.zarr"},
                ),
            ]
        ),
    ],
)
def test_a_block_stays_within_its_plan(measure, source, options):
    planned, real = measure(source, **options)
    print(f"planned {planned >> 20} MiB, real {real >> 20} MiB")
    assert planned / 4 < real <= planned
