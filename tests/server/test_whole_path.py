"""From a request on a socket, through worker processes, to xarray over HTTP."""

import shutil

import numpy as np
import pytest
import xarray as xr
from zarr.storage import LocalStore

import xpool
from tests.samples import assert_same_bits, leftovers, ocean

GEOMETRY = {"window": 3, "stride": 2, "padding": 1}


def test_real_file_forward_and_backward(service, test_data, engine):
    shutil.copyfile(test_data / "data/reduced.nc", service.data / "reduced.nc")
    options = {"source": "reduced.nc", "engine": engine, **GEOMETRY}
    pooled = service.open(service.run(**options))
    assert pooled.sst.shape == (1, 1, 45, 90)
    assert pooled.sst.isnull().sum() == 816
    assert float(pooled.sst.astype(float).mean()) == pytest.approx(12.7421034, rel=1e-6)

    xr.ones_like(pooled).to_zarr(service.data / f"ones-{engine}.zarr")
    job = service.run(process="backward", grad=f"ones-{engine}.zarr", **options)
    gradient = service.open(job).sst.astype(float)
    source = xr.load_dataset(service.data / "reduced.nc").sst
    assert float(gradient.sum()) == pytest.approx(3234, rel=1e-6)
    assert float((gradient * source).sum()) == pytest.approx(41207.962, rel=1e-6)


@pytest.mark.parametrize("reduction", ["mean", "max"])
def test_tiles_on_workers_equal_one_block(service, engine, reduction):
    options = {"reduction": reduction, "engine": engine, "padding_mode": ["reflect", "wrap"]}
    options |= {"window": [3, 5], "stride": 2, "padding": [1, 2]}
    tiles = {"source": "sst.zarr", "chunks": {"lat": 7, "lon": 13}}
    forward = service.run(**tiles, **options)
    expected = xpool.pool(ocean(), **options)
    assert_same_bits(service.open(forward).sst, expected.sst)

    backward = service.run(process="backward", grad=f"job:{forward}", **tiles, **options)
    gradient = xpool.pool_backward(ocean(), expected, **options)
    assert_same_bits(service.open(backward).sst, gradient.sst)


def test_netcdf_result_is_a_download_with_ranges(service, tmp_path):
    href = service.href(service.run(source="sst.zarr", format="netcdf", **GEOMETRY))
    response = service.http.get(href)
    assert response.headers["content-type"] == "application/x-netcdf"
    (tmp_path / "result.nc").write_bytes(response.content)
    assert_same_bits(
        xr.load_dataset(tmp_path / "result.nc").sst, xpool.pool(ocean(), **GEOMETRY).sst
    )
    assert service.http.get(href, headers={"Range": "bytes=1-3"}).content == b"HDF"


@pytest.mark.parametrize("version", [2, 3])
def test_target_is_written_and_served(service, version):
    name = f"new folder/résultat #{version}.zarr"
    job = service.run(source="sst.nc", target=name, zarr_format=version, **GEOMETRY)
    target = service.data / name
    assert service.http.get(f"/jobs/{job}/results").json()["target"] == str(target)
    assert (target / ".zgroup").exists() == (version == 2)
    # Newer Zarr releases take a bare path for a URL, and cut it at the #.
    xr.testing.assert_identical(xr.open_zarr(LocalStore(target)).load(), service.open(job))
    xr.testing.assert_equal(service.open(service.run(source=name, window=1)), service.open(job))
    assert leftovers(target.parent) == []


@pytest.mark.parametrize("name", ["sst.nc", "sst.zarr"])
def test_upload_is_a_source(service, tmp_path, name):
    path = service.data / name
    if path.is_dir():
        path = tmp_path / shutil.make_archive(tmp_path / "sst", "zip", service.data, name)
    response = service.http.post("/uploads", params={"name": "../x"}, content=path.read_bytes())
    assert (response.status_code, response.json()["size"]) == (201, path.stat().st_size)
    result = service.open(service.run(source=response.json()["source"], **GEOMETRY))
    assert_same_bits(result.sst, xpool.pool(ocean(), **GEOMETRY).sst)


@pytest.mark.slow
def test_many_netcdf_jobs_at_once(service):
    jobs = {
        size: service.submit(source="sst.nc", window=size, format="netcdf") for size in range(1, 9)
    }
    for size, job in jobs.items():
        assert service.wait(job)["status"] == "successful"
        copy = service.open(service.run(source=f"job:{job}", window=1))
        np.testing.assert_array_equal(copy.sst, xpool.pool(ocean(), window=size).sst)
