"""A job's life: its document, its progress, and how it ends."""

import shutil

import pytest
import xarray as xr

from tests.harness import LONG_JOB, refusal, until
from tests.samples import leftovers, names_below, ocean

SMALL_JOB = {"source": "sst.nc", "window": 2, "engine": "numpy"}


def test_document(service):
    response = service.post(**SMALL_JOB)
    accepted = response.json()
    assert response.headers["location"] == f"/jobs/{accepted['jobID']}"
    expected = {"type": "process", "processID": "pool", "status": "accepted", "progress": 0}
    assert accepted | expected == accepted
    assert accepted["inputs"] == SMALL_JOB

    done = service.wait(accepted["jobID"])
    assert (done["status"], done["progress"]) == ("successful", 100)
    assert done["created"] <= done["started"] <= done["finished"]
    assert "result" in service.http.get(done["links"][-1]["href"]).json()


def test_warnings_name_what_is_left_out(service):
    ocean().assign(zonal=lambda ds: ds.sst.mean("lon")).to_netcdf(service.data / "zonal.nc")
    (warning,) = service.job(service.run(**SMALL_JOB | {"source": "zonal.nc"}))["warnings"]
    assert "'zonal'" in warning


def test_progress_counts_blocks(service):
    inputs = LONG_JOB | {"chunks": {"time": 1}}
    assert service.post("/plans", **inputs).json()["blocks"] == 200
    job, seen = service.submit(**inputs), []
    until(lambda: seen.append(service.job(job)["progress"]) or seen[-1] == 100)
    assert seen == sorted(seen)
    assert len(set(seen) - {0, 100}) >= 2


def test_small_job_passes_a_long_one_which_is_then_cancelled(service):
    long = service.submit(**LONG_JOB, target="cancelled.zarr")
    service.wait_for_blocks(long)
    service.run(**SMALL_JOB)
    assert service.job(long)["status"] == "running"
    assert "running" in refusal(service.http.get(f"/jobs/{long}/results"), 404)
    (staged,) = service.data.glob(".xpool-*/*/result")
    with pytest.raises(FileNotFoundError):
        xr.open_zarr(staged)

    assert service.http.post(f"/jobs/{long}/cancel").json()["status"] == "dismissed"
    service.run(**SMALL_JOB)
    until(lambda: not leftovers(service.data))
    assert service.job(long)["status"] == "dismissed"
    assert not (service.data / "cancelled.zarr").exists()


def test_cancel_leaves_an_ended_job_alone(service):
    job = service.run(**SMALL_JOB)
    assert service.http.post(f"/jobs/{job}/cancel").json()["status"] == "successful"
    assert service.open(job).sst.shape == (3, 10, 18)


def test_dismissed_result_fails_to_read_instead_of_reading_as_missing(service):
    job = service.run(**SMALL_JOB)
    opened = xr.open_zarr(service.href(job), chunks=None)
    assert service.http.delete(f"/jobs/{job}").json()["status"] == "dismissed"
    assert names_below(service.data / ".xpool", job) == []
    refusal(service.http.get(f"/jobs/{job}/results"), 410)
    with pytest.raises(Exception, match="410"):
        opened.sst.load()


def test_dismiss_keeps_a_target(service):
    job = service.run(**SMALL_JOB, target="kept.nc")
    service.http.delete(f"/jobs/{job}").raise_for_status()
    assert xr.load_dataset(service.data / "kept.nc").sst.shape == (3, 10, 18)


@pytest.mark.parametrize("target", [None, "failed.zarr", "failed.nc"])
def test_failed_job_says_why_and_leaves_nothing(service, target):
    source = shutil.copytree(service.data / "sst.zarr", service.data / f"corrupt-{target}")
    (source / "sst/c/2/1/1").write_bytes(b"not a chunk")
    job = service.wait(service.submit(source=source.name, window=2, target=target))
    assert job["status"] == "failed"
    assert "Variable 'sst' cannot be read" in job["message"]
    answer = service.http.get(f"/jobs/{job['jobID']}/results")
    assert "cannot be read" in refusal(answer, 409)
    assert answer.json()["type"] == "urn:xpool:problem:invalid-input"
    until(lambda: not leftovers(service.data))
    until(lambda: not names_below(service.data, job["jobID"]))
    assert not list(service.data.glob("failed*"))


def test_list_is_paged_and_filtered(service):
    first, second, third = (service.run(**SMALL_JOB) for _ in range(3))
    service.http.delete(f"/jobs/{second}")
    page = service.http.get("/jobs", params={"status": "successful", "limit": 1}).json()
    following = service.http.get(
        next(k["href"] for k in page["links"] if k["rel"] == "next")
    ).json()
    assert [job["jobID"] for job in page["jobs"] + following["jobs"]] == [third, first]
    everything = service.http.get("/jobs").json()
    assert [job["jobID"] for job in everything["jobs"][:3]] == [third, second, first]
    assert [link["rel"] for link in everything["links"]] == ["self"]


def test_list_is_filtered_by_name_source_and_target(service):
    shutil.copy(service.data / "sst.nc", service.data / "found.nc")
    one = service.run(**SMALL_JOB | {"source": ["./found.nc"]}, name="50%, a_b", target="f/1.nc")
    two = service.run(**SMALL_JOB | {"source": f"job:{one}"}, name="50%, a_b é")
    assert service.job(one)["name"] == "50%, a_b"
    for query, expected in [
        ({"name": "50%, a_b"}, [one]),
        ({"name": ["50%, a_b", "50%, a_b é"]}, [two, one]),
        ({"name": ["%", "50%", "50%, a.b", "*", ""]}, []),
        ({"source": "found.nc", "f": "json"}, [one]),
        ({"source": [str(service.data / "found.nc"), f"job:{one}"]}, [two, one]),
        ({"target": "f/1.nc"}, [one]),
        ({"target": str(service.data / "f/1.nc")}, [one]),
        ({"target": "f/1.nc", "name": "50%, a_b é"}, []),
    ]:
        jobs = service.http.get("/jobs", params=query).json()["jobs"]
        assert [job["jobID"] for job in jobs] == expected, query


@pytest.mark.parametrize("route", ["/jobs", "/uploads"])
def test_a_list_refuses_a_filter_that_it_does_not_know(service, route):
    assert "Unknown parameter 'nmae'. Use 'f'" in refusal(service.http.get(f"{route}?nmae=a"), 422)


def test_plan_shows_blocks_and_halos_and_runs_nothing(service):
    before = service.http.get("/jobs").json()
    options = {"window": [3, 5], "stride": 2, "chunks": {"time": 1, "lat": 5, "lon": 12}}
    plan = service.post("/plans", source="sst.nc", **options).json()
    assert (plan["dims"], plan["blocks"]) == (["lat", "lon"], 27)
    variable = plan["variables"]["sst"]
    assert variable["sizes"] == {"time": 3, "lat": 9, "lon": 16}
    assert variable["block"] == {"time": 1, "lat": 3, "lon": 6}
    assert variable["halo"] == {"lat": 1, "lon": 3}
    assert variable["memory_per_block"] >= 4 * (7 * 15 + 3 * 6)
    assert service.http.get("/jobs").json() == before
