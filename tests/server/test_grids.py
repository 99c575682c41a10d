"""Grids, through each way into a service."""

import pytest
import xarray as xr

import xpool
from tests.harness import refusal
from tests.samples import assert_same_bits, ocean, other_grid
from xpool.cli import make_app

JOB = {"source": "sst.nc", "engine": "numpy"}


def pooled(**options):
    return xpool.pool(ocean().sst, engine="numpy", **options)


def test_a_result_is_a_grid_for_the_client_and_as_an_ogc_link(service):
    with xpool.Client(service.url) as client:
        first = client.submit(**JOB, resolution=(20, 22.5), align="Centre")
        first.wait()
        assert client.plan(**JOB, like=first)["variables"]["sst"]["sizes"]["lon"] == 16
    expected = pooled(resolution=(20, 22.5), align="center")
    assert_same_bits(service.open(first.id).sst, expected)

    inputs = JOB | {"window": {"time": 1}, "then": {"like": {"href": service.href(first.id)}}}
    body = {"inputs": inputs, "response": "document"}
    job = service.http.post("/processes/pool/execution", json=body).json()["jobID"]
    assert service.wait(job)["inputs"]["then"] == {"like": f"job:{first.id}"}
    xr.testing.assert_allclose(service.open(job).sst, expected)
    preview = service.http.get(f"/jobs/{job}/preview").json()
    assert (preview["source"]["shape"], preview["result"]["shape"]) == ([20, 36], [9, 16])


def test_upload_sends_and_removes_like(service, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ocean().to_netcdf("mine.nc")
    pooled(like=other_grid()).to_netcdf("grid.nc")
    uploads = service.data / ".xpool" / "store" / "uploads"
    before = {*uploads.glob("*")}
    line = f"--engine numpy --like grid.nc --overwrite --upload --server {service.url}".split()
    for _ in range(2):
        make_app("pool")(["pool", "mine.nc", "out.nc", *line], standalone_mode=False)
    assert_same_bits(xr.load_dataset("out.nc").sst, pooled(like=other_grid()))
    assert {*uploads.glob("*")} <= before
    with pytest.raises(xpool.PoolingError, match="would change the input"):
        make_app("pool")(["pool", "mine.nc", "grid.nc", *line], standalone_mode=False)


def test_like_stays_inside_the_data_roots(service):
    other_grid().to_netcdf(service.data.parent / "grid.nc")
    outside = {"like": "../grid.nc"}
    for inputs in (outside, {"size": 4, "then": outside}):
        assert "outside the data roots" in refusal(service.post(**JOB, **inputs), 403)


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({"size": 10**12}, "--max-window"),
        ({"size": 2, "then": {"size": {"lat": 100_001}}}, "--max-window"),
        ({"size": {}}, "size is empty"),
        ({"resolution": 1e-9}, "taken in degrees"),
        ({"resolution": 1e-9, "bbox": [0, 0, 1, 1]}, "taken in degrees"),
        ({"resolution": "1.5deg"}, "leave the unit out"),
        ({"resolution": True}, "resolution cannot be True"),
        ({"size": 2, "min_coverage": 50}, "from 0 to 1"),
        ({"process": "pyramid", "resolution": 2}, "pyramid takes no resolution"),
    ],
)
def test_refusals(service, inputs, cause):
    assert cause in refusal(service.post(**JOB | inputs), 422)


def test_ogc_describes_a_step_without_a_window_and_a_bound_in_its_dialect(service):
    inputs = service.http.get("/processes/pool").json()["inputs"]
    assert {"required": ["resolution"]} in inputs["then"]["schema"]["anyOf"]
    number = inputs["resolution"]["schema"]["anyOf"][0]
    assert number == {"type": "number", "minimum": 0, "exclusiveMinimum": True}
