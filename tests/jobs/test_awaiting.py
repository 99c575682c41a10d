"""Jobs that name the result of a job that has not ended."""

import pytest
import xarray as xr

import xpool
from tests.harness import LONG_JOB, refusal, until
from tests.jobs.test_keeping import SMALL_JOB, runner_in
from tests.samples import assert_same_bits, ocean
from xpool.schema.request import JobSpec

OPTIONS = {"window": 2, "engine": "numpy"}


def submit(runner, process="pool", **inputs):
    return runner.submit(JobSpec(process=process, inputs=SMALL_JOB | inputs), None)


def ended(store, *jobs):
    until(lambda: all(store.get(job.id).has_ended for job in jobs))
    return [store.get(job.id) for job in jobs]


def test_every_kind_of_input_waits_and_outlasts_a_restart(data):
    field = abs(ocean().sst[0].drop_vars("time").fillna(0))
    field.to_netcdf(data / "field.nc")
    with runner_in(data) as (runner, _, _):
        coarse, copy = submit(runner), submit(runner, source="field.nc", window=1)
        pooled, other = f"job:{coarse.id}", {"source": f"job:{copy.id}"}
        jobs = [
            submit(runner, source=pooled),
            submit(runner, "backward", grad=pooled),
            submit(runner, weights=other),
            submit(runner, mask=other | {"variable": "sst>15"}),
            submit(runner, window=1, then={"like": pooled}),
            submit(runner, "backward", grad=pooled, weights=other),
        ]
    awaited = [coarse.id, coarse.id, copy.id, copy.id, coarse.id, f"{coarse.id} and 1 more"]
    assert [job.message for job in jobs] == [f"Waiting for job {one}" for one in awaited]
    forward = xpool.pool(ocean(), **OPTIONS)
    expected = [
        xpool.pool(forward, **OPTIONS),
        xpool.pool_backward(ocean(), forward, **OPTIONS),
        xpool.pool(ocean(), weights=field, **OPTIONS),
        xpool.pool(ocean().where(field > 15), **OPTIONS),
        xpool.pool(ocean(), like=forward, engine="numpy"),
        xpool.pool_backward(ocean(), forward, weights=field, **OPTIONS),
    ]
    with runner_in(data) as (runner, store, files), runner.running(3):
        for job, values in zip(ended(store, *jobs), expected, strict=True):
            assert job.message == "Done"
            assert_same_bits(xr.load_dataset(files.result(job)).sst, values.sst)


def test_waiting_takes_no_thread_and_ends_with_a_cancellation(service):
    long = service.submit(**LONG_JOB)
    waiting = [service.submit(**SMALL_JOB | {"source": f"job:{long}"}) for _ in range(5)]
    service.run(**SMALL_JOB)
    assert {service.job(one)["status"] for one in waiting} == {"accepted"}
    assert "Wait for it" in refusal(service.post("/plans", source=f"job:{long}", window=2), 422)
    service.http.post(f"/jobs/{waiting.pop()}/cancel").raise_for_status()
    assert service.job(long)["status"] == "running"

    service.http.delete(f"/jobs/{long}").raise_for_status()
    message = f"It needs job {long}, which was dismissed: Cancelled"
    assert {(job["status"], job["message"]) for job in map(service.job, waiting)} == {
        ("failed", message)
    }
    answer = service.http.get(f"/jobs/{waiting[0]}/results").json()
    assert answer["type"] == "urn:xpool:problem:needed-job"
    assert "Submit it again" in refusal(service.post(source=f"job:{long}", window=2), 422)


def test_a_failure_runs_down_a_chain(data):
    with runner_in(data) as (runner, store, _):
        chain = [submit(runner, source="sst.zarr")]
        for _ in range(5):
            chain.append(submit(runner, source=f"job:{chain[-1].id}"))
        (data / "sst.zarr/sst/c/0/0/0").write_bytes(b"not a chunk")
        with runner.running(1):
            first, *_, before, last = ended(store, *chain)
    assert (first.status, last.status, last.started) == ("failed", "failed", None)
    assert last.message == (
        f"It needs job {before.id}, which failed: It needs job {first.id}, which failed: "
        f"{first.message}"
    )


def test_a_crash_between_two_failures_strands_no_job(data):
    with runner_in(data) as (runner, store, _):
        first = submit(runner)
        second = submit(runner, source=f"job:{first.id}")
        store.end(first.id, "failed", "Broken.")
    with runner_in(data) as (runner, store, _), runner.running(1):
        assert ended(store, second)[0].message.endswith("which failed: Broken.")


def test_what_only_the_plan_shows_comes_later(data):
    image = xr.DataArray(ocean().sst.values, dims=("c", "y", "x"))
    image.to_netcdf(data / "image.nc")
    ocean().assign(zonal=ocean().sst.mean("lon")).to_netcdf(data / "zonal.nc")

    def pyramid(**inputs):
        inputs |= {"levels": 2, "engine": "numpy"}
        return runner.submit(JobSpec(process="pyramid", inputs=inputs), None)

    with runner_in(data) as (runner, store, _):
        coarse, ome = submit(runner), pyramid(source="image.nc", format="ome-zarr")
        jobs = [
            submit(runner, source=f"job:{coarse.id}", variables="ice"),
            submit(runner, source="zonal.nc", window=None, like=f"job:{coarse.id}"),
            pyramid(source=f"job:{ome.id}"),
        ]
        with runner.running(1):
            mistaken, warned, again = ended(store, *jobs)
    assert (mistaken.status, "'ice'" in mistaken.message) == ("failed", True)
    assert (warned.status, "'zonal'" in warned.warnings[0]) == ("successful", True)
    assert (again.status, again.format) == ("successful", "ome-zarr")


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({"target": "sst.nc"}, "exists"),
        ({"target": "first.nc"}, "is to write"),
        ({"target": "../out.nc"}, "outside the data roots"),
        ({"target": "out.nc", "format": "zarr"}, "suffix"),
        ({"weights": {"source": "absent.nc"}}, "no file 'absent.nc'"),
        ({"like": "job:none"}, "no job 'none'"),
        ({"window": 10**6}, "--max-window"),
    ],
)
def test_what_needs_no_plan_is_refused_at_once(data, inputs, cause):
    with runner_in(data) as (runner, _, _):
        first = submit(runner, target="first.nc")
        with pytest.raises(xpool.PoolingError, match=cause):
            submit(runner, source=f"job:{first.id}", **inputs)
