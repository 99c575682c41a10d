"""A command imports only what its job needs."""

import subprocess
import sys

import pytest

from tests.labelled.helpers import globe

HEAVY = {"dask", "distributed", "fastapi", "numba", "scipy", "zarr", "rasterio", "h5py", "numpy"}
HEAVY |= {"upath", "tifffile"}


def imported(folder, line):
    command = [sys.executable, "-v", "-m", "xpool", *line.split()]
    said = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stderr
    return HEAVY & {one.split("'")[1] for one in said.splitlines() if one.startswith("import '")}


def test_help_imports_no_library_of_arrays(tmp_path):
    assert imported(tmp_path, "--help") == set()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "needed"), [("a.nc", set()), ("a.tif", {"rasterio"}), ("a.zarr", {"zarr"})]
)
def test_a_job_whose_kernel_is_cached_imports_only_its_formats(tmp_path, target, needed):
    globe().to_netcdf(tmp_path / "in.nc")
    line = f"pool in.nc {target} --window 2 --overwrite"
    imported(tmp_path, line)
    assert imported(tmp_path, line) == {"numpy", "h5py", *needed}
