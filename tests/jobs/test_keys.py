"""Idempotency keys: when a request gets its earlier job, and when it runs again."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import xarray as xr

import xpool
from tests.harness import refusal, until
from tests.jobs.test_keeping import SMALL_JOB, runner_in
from tests.samples import assert_same_bits, ocean
from xpool.schema.request import JobSpec


def keyed(key, **inputs):
    return {"headers": {"Idempotency-Key": key}, **SMALL_JOB, **inputs}


def test_a_key_stands_for_its_job_and_its_inputs(service):
    inputs = keyed("'; once", target="once.zarr")
    assert service.run(**inputs) == service.submit(**inputs)
    assert "new key" in refusal(service.post(**inputs | {"window": 3}), 409)


def test_a_failed_job_runs_again_once_however_many_ask(service):
    def write(weight):
        area = xr.full_like(ocean().sst[0], weight).drop_vars("time")
        ocean().assign(area=area).to_netcdf(service.data / "mended.nc")

    inputs = keyed("mended", source="mended.nc", weights="area", variables="sst", target="m.nc")
    write(-1)
    failed = service.wait(service.submit(**inputs))
    write(1)
    with ThreadPoolExecutor() as pool:
        (again,) = set(pool.map(lambda _: service.run(**inputs), range(4)))
    assert (failed["status"], service.job(failed["jobID"])) == ("failed", failed)
    assert service.submit(**inputs) == again


@pytest.mark.parametrize("loss", ["deleted", "replaced", "removed"])
def test_a_job_that_lost_its_result_runs_again(service, loss):
    target = service.data / f"{loss}.nc"
    inputs = keyed(loss, target=target.name, overwrite=True)
    first = service.run(**inputs)
    if loss == "deleted":
        service.http.delete(f"/jobs/{first}")
    elif loss == "replaced":
        service.run(**SMALL_JOB, reduction="max", target=target.name, overwrite=True)
    else:
        target.unlink()
    assert service.run(**inputs) != first
    assert_same_bits(xr.load_dataset(target).sst, xpool.pool(ocean(), window=2, engine="numpy").sst)


def test_the_key_of_a_cancelled_or_expired_job_is_free_for_any_inputs(data):
    spec = JobSpec(inputs=SMALL_JOB)
    with runner_in(data, timedelta(seconds=0.2)) as (runner, store, _):
        runner.cancel(runner.submit(JobSpec(inputs=SMALL_JOB | {"window": 3}), "key"))
        job = runner.submit(spec, "key")
        with runner.running(1):
            until(lambda: store.get(job.id).message == "Expired")
        assert runner.submit(spec, "key").status == "accepted"
