"""Submitting, watching and stopping jobs, and what can be a source."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import xpool
from tests.client.conftest import TOKEN
from tests.harness import LONG_JOB
from tests.samples import assert_same_bits, ocean

SMALL = {"window": 2, "engine": "numpy"}


def pooled(client, data, **options):
    return client.submit(source=client.upload(data), **SMALL, **options).wait().open().load()


def test_importing_xpool_loads_no_server_and_the_client_no_pipeline():
    code = """
import sys, xpool
assert not {"httpx", "fastapi", "distributed"} & {*sys.modules}
xpool.Client
assert not {"fastapi", "xpool.server", "xpool.execution", "distributed"} & {*sys.modules}
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_forward_then_backward(client, capsys):
    job = client.submit("pool", source="sst.nc", **SMALL)
    assert job.wait(progress=True) is job
    assert "100%" in capsys.readouterr().err
    assert (job.status, job.progress) == ("successful", 100)
    forward = xpool.pool(ocean(), **SMALL)
    assert_same_bits(job.open().sst.load(), forward.sst)

    gradient = client.submit("backward", source="sst.nc", grad=job, **SMALL).wait().open()
    assert_same_bits(gradient.sst.load(), xpool.pool_backward(ocean(), forward, **SMALL).sst)


def test_options_are_taken_as_the_library_takes_them(client):
    options = {"window": np.array([2, 3]), "padding": (np.int64(1), 0), "dtype": np.float64}
    options |= {"padding_mode": "constant", "padding_value": -np.inf, "engine": "numpy"}
    result = client.submit(source="sst.nc", **options).wait().open()
    assert_same_bits(result.sst.load(), xpool.pool(ocean(), **options).sst)


def test_plan(client):
    plan = client.plan(source="sst.nc", window=2)
    assert plan["variables"]["sst"]["sizes"] == {"time": 3, "lat": 10, "lon": 18}


@pytest.mark.parametrize("write", ["to_netcdf", "to_zarr"])
def test_upload_of_a_path(client, tmp_path, write):
    getattr(ocean(seed=1), write)(tmp_path / "mer & thé #1")
    result = pooled(client, tmp_path / "mer & thé #1")
    assert_same_bits(result.sst, xpool.pool(ocean(seed=1), **SMALL).sst)


def packed(dataset):
    dataset.sst.encoding = {"dtype": "int8", "scale_factor": 5.0, "_FillValue": -1, "zlib": True}
    dataset.sst.attrs["valid_range"] = np.int8([1, 4])
    return dataset


@pytest.mark.parametrize(
    "make",
    [
        lambda: ocean().chunk(lat=(3, 11, 6)),
        lambda: packed(ocean()),
        lambda: ocean().sst.rename(None),
        lambda: ocean().sst > 15,
        lambda: xr.DataArray(np.arange(24, dtype="uint8").reshape(4, 6), attrs={"_FillValue": 7}),
    ],
    ids=["uneven chunks", "unpacked by xarray", "unnamed", "boolean", "bare"],
)
def test_upload_of_an_object(client, make):
    data = make()
    [result] = pooled(client, data, reduction="max").values()
    expected = xpool.pool(data, "max", **SMALL)
    expected = expected.sst if isinstance(data, xr.Dataset) else expected
    np.testing.assert_array_equal(result, expected.where(expected != data.attrs.get("_FillValue")))
    assert result.dims == expected.dims
    xr.testing.assert_identical(data, make())


def test_upload_keeps_the_crs(client):
    import rioxarray  # noqa: F401 (adds the rio accessor)

    grid = ocean().rename(lat="y", lon="x").sst.rio.write_crs("EPSG:32633")
    result = pooled(client, grid, format="geotiff")
    assert result.rio.crs == "EPSG:32633"
    assert pooled(client, result, format="geotiff").rio.crs == "EPSG:32633"


def test_an_upload_is_listed_until_it_is_deleted(client):
    older, source = client.upload(ocean()), client.upload(ocean())
    assert [one["source"] for one in client.uploads()[:2]] == [source, older]
    client.delete_upload(source)
    assert client.uploads()[0]["source"] == older
    with pytest.raises(xpool.ServiceError, match="was removed"):
        client.submit(source=source, window=2)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda client: client.upload("absent.nc"), "no file or Zarr store at absent.nc"),
        (lambda client: client.upload(np.ones((2, 2))), "not ndarray"),
        (lambda client: client.upload(ocean().assign_attrs(a=object())), "cannot be saved"),
        (lambda client: client.submit(source=Path("sst.nc"), window=2), "client.upload"),
        (lambda client: client.submit(source="a", window=2, weights=ocean().sst), "client.upload"),
        (lambda client: client.job(".."), "is no ID"),
        (lambda client: client.submit(idempotency_key="a\r\nHost: b"), "printable ASCII"),
        (lambda client: client.submit(idempotency_key=""), "1 to 255"),
        (lambda client: client.job("a/b?c"), "There is no"),
        (lambda client: xpool.Client("localhost:8000"), "must be like http://"),
        (lambda client: xpool.Client("http://me:secret@127.0.0.1"), "no password"),
        (lambda client: xpool.Client("http://127.0.0.1", "sec\nret"), "line break"),
    ],
)
def test_mistakes_name_their_fix(client, call, cause):
    with pytest.raises(xpool.PoolingError, match=cause):
        call(client)


def test_a_refusal_has_the_services_words(client, guarded):
    with pytest.raises(xpool.ServiceError) as refusal:
        client.submit(source="sst.nc", windw=2)
    answer = guarded.post(source="sst.nc", windw=2).json()
    assert (str(refusal.value), refusal.value.status) == (answer["detail"], 422)


def test_the_token(guarded, monkeypatch):
    monkeypatch.setenv("XPOOL_TOKEN", f"{TOKEN}\n")
    assert xpool.Client(f"{guarded.url}/").plan(source="sst.nc", window=2)
    with pytest.raises(xpool.ServiceError) as refusal:
        xpool.Client(guarded.url, "wrong").upload(ocean(times=50, rows=200, columns=360))
    assert refusal.value.status == 401


def test_a_failed_job_raises_its_message(client):
    source = client.upload(ocean().assign(area=-xr.ones_like(ocean().sst[0].drop_vars("time"))))
    job = client.submit(source=source, weights="area", variables="sst", **SMALL)
    with pytest.raises(xpool.ServiceError, match=r"failed: .*negative") as failure:
        job.wait()
    assert job.message in str(failure.value)


def test_a_key_knows_an_object_that_is_uploaded_again(client):
    def submit(data):
        source = client.upload(data, temporary=True)
        return client.submit(source=source, idempotency_key="an object", **SMALL)

    first = submit(ocean()).wait()
    assert submit(ocean()).id == first.id
    with pytest.raises(xpool.ServiceError, match="other inputs"):
        submit(ocean(seed=1))


def test_warnings_are_issued(client):
    source = client.upload(ocean().assign(zonal=ocean().sst.mean("lon")))
    with pytest.warns(UserWarning, match="zonal"):
        client.submit(source=source, **SMALL).wait()


def test_timeout_cancel_and_list(client, monkeypatch):
    first, job = client.submit(source="sst.nc", **SMALL).wait(), client.submit(**LONG_JOB)
    with pytest.raises(TimeoutError):
        job.wait(0.05)
    assert [one.id for one in client.jobs(["accepted", "running"])] == [job.id]
    client.job(job.id).cancel()
    with pytest.raises(xpool.ServiceError, match="dismissed"):
        job.wait()
    everything = [one.id for one in client.jobs()]
    monkeypatch.setattr("xpool.client.service._PAGE", 1)
    assert [one.id for one in client.jobs()] == everything
    assert [one.id for one in client.jobs(limit=2)] == [job.id, first.id]
    assert client.jobs("successful", limit=1)[0].id == first.id
