"""Calendar windows, subsets, masks and steps, through each way into a service."""

from datetime import date

import numpy as np
import pytest
import xarray as xr

import xpool
from tests.harness import refusal
from tests.samples import assert_same_bits, ocean
from xpool.cli import make_app

pytestmark = pytest.mark.filterwarnings("ignore:.*covers only part")

JOB = {"source": "sst.nc", "engine": "numpy"}
FIRST, SECOND = {"window": {"time": "2D"}, "reduction": "max"}, {"window": 2, "weights": "area"}
KEPT = (ocean().sst[0].drop_vars("time") > 10).astype("int8").rename("kept")


def test_steps_give_the_bits_of_two_jobs(service):
    first = service.run(**JOB, **FIRST)
    later = JOB | SECOND | {"source": f"job:{first}"}
    second, both = service.run(**later), service.run(**JOB, **FIRST, then=SECOND)
    assert_same_bits(service.open(both).sst, service.open(second).sst)
    assert service.job(both)["inputs"] == JOB | FIRST | {"then": SECOND}

    inner = service.run(process="backward", grad=f"job:{second}", **later)
    outer = service.run(process="backward", grad=f"job:{inner}", **JOB, **FIRST)
    through = service.run(process="backward", grad=f"job:{both}", **JOB, **FIRST, then=SECOND)
    assert_same_bits(service.open(through).sst, service.open(outer).sst)


def test_ogc_takes_a_box_and_links_for_a_mask_and_a_step_s_weights(service):
    KEPT.to_netcdf(service.data / "kept-cells.nc")
    link = {"href": "kept-cells.nc"}
    inputs = JOB | FIRST | {"mask": link, "bbox": {"bbox": [0, 0, 180, 90]}}
    inputs["then"] = {"window": "all", "weights": link}
    body = {"inputs": inputs, "response": "document"}
    job = service.http.post("/processes/pool/execution", json=body).json()["jobID"]
    assert service.wait(job)["status"] == "successful"
    part = {"lat": slice(0, 90), "lon": slice(0, 180)}
    first = xpool.pool(ocean().sst.where(KEPT).sel(part), engine="numpy", **FIRST)
    expected = xpool.pool(first, window="all", weights=KEPT.sel(part), engine="numpy")
    assert_same_bits(service.open(job).sst, expected)
    assert service.http.get(f"/jobs/{job}/preview?index=1").json()["result"]["axis"] == "time"

    inputs["bbox"]["crs"] = "http://www.opengis.net/def/crs/OGC/1.3/CRS84"
    answer = service.http.post("/processes/pool/execution", json=body)
    assert "Leave crs out" in refusal(answer, 422)


@pytest.mark.parametrize(
    "labels", [slice(date(2020, 1, 2), None), ocean().time.values[1:], "2020-01-02.."]
)
def test_the_client_selects_dates(service, labels):
    with xpool.Client(service.url) as client:
        plan = client.plan(**JOB, window=2, select={"time": labels}, bbox=np.array([0, 0, 40, 90]))
    assert plan["variables"]["sst"]["sizes"] == {"time": 2, "lat": 5, "lon": 2}


def test_upload_sends_and_removes_the_files_of_a_mask_and_a_step(service, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ocean().to_netcdf("mine.nc")
    KEPT.to_netcdf("mask.nc")
    (KEPT + 1).to_netcdf("weights.nc")
    uploads = service.data / ".xpool" / "store" / "uploads"
    before = {*uploads.glob("*")}
    line = "pool mine.nc out.nc --engine numpy --window 1D --mask-source mask.nc --then --window 2"
    line += f" --weights-source weights.nc --upload --server {service.url}"
    make_app(line.split()[0])(line.split(), standalone_mode=False)
    expected = xpool.pool(ocean().sst.where(KEPT), window=2, weights=KEPT + 1, engine="numpy")
    assert_same_bits(xr.load_dataset("out.nc").sst, expected)
    assert uploads.is_dir()
    assert {*uploads.glob("*")} <= before


@pytest.mark.parametrize(
    ("change", "field", "cause"),
    [
        ({"window": "3"}, "window", "window cannot be '3'"),
        ({"window": {"time": "24"}}, "window", "window cannot be"),
        ({"bbox": [0, 0, True, 9]}, "bbox", "four numbers"),
        ({"select": {"time": []}}, "select", "FIRST..LAST"),
        ({"then": [SECOND]}, "then", "an object with window"),
        ({"then": {}}, "then.window", "In step 2: window is required"),
        ({"then": SECOND | {"mask": "a"}}, "then.mask", "mask is for the whole job"),
        ({"then": SECOND | {"then": {"side": 2}}}, "then.then.side", "In step 3: Unknown name"),
        ({"process": "pyramid", "window": None, "then": SECOND}, "then", "pyramid takes no then"),
    ],
)
def test_a_refusal_names_its_field(service, change, field, cause):
    answer = service.post(**JOB | {"window": 2} | change)
    assert cause in refusal(answer, 422)
    assert list(answer.json()["errors"]) == [field]


def test_other_files_stay_inside_the_data_roots(service):
    KEPT.to_netcdf(service.data.parent / "beside.nc")
    outside = {"source": "../beside.nc"}
    for change in ({"mask": outside}, {"then": {"window": 2, "weights": outside}}):
        assert "outside the data roots" in refusal(service.post(**JOB, **FIRST, **change), 403)
