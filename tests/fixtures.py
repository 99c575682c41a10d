"""The services and the data that tests share."""

import pytest

from tests.harness import serving
from tests.samples import ocean


def write_samples(folder):
    folder.mkdir()
    ocean().to_netcdf(folder / "sst.nc")
    ocean().to_zarr(folder / "sst.zarr", encoding={"sst": {"chunks": (1, 10, 12)}})
    ocean(times=200, rows=100).to_zarr(folder / "long.zarr")
    return folder


@pytest.fixture
def data(tmp_path):
    return write_samples(tmp_path / "data")


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    """One service with two worker processes and two data roots, shared by the tests."""
    folder = tmp_path_factory.mktemp("service")
    (folder / "second").mkdir()
    flags = ("--workers", 2, "--data", ".", "--data", folder / "second")
    with serving(write_samples(folder / "data"), *flags) as running:
        yield running
