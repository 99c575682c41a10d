"""Limits, targets that jobs would share, and how long results and uploads are kept."""

import io
import shutil
import zipfile
from contextlib import closing, contextmanager
from datetime import timedelta

import pytest
import xarray as xr

from tests.samples import ocean
from tests.service.harness import LONG_JOB, refusal, until
from xpool.errors import BusyError, TooLargeError
from xpool.jobs.files import Files
from xpool.jobs.runner import Runner
from xpool.jobs.store import JobStore
from xpool.pipeline.limits import Limits
from xpool.pipeline.threads import local_threads
from xpool.spec import JobSpec

SMALL_JOB = {"source": "sst.nc", "window": 2, "engine": "numpy"}


@contextmanager
def runner_in(data, retention=None, **limits):
    with closing(JobStore(data / "state/jobs.sqlite")) as store, local_threads(1) as workers:
        files = Files([str(data)], data / "state", str(data / "state/store"), store)
        yield Runner(store, files, workers, Limits(**limits), retention), store, files


@pytest.mark.parametrize(
    ("limits", "within", "beyond", "flag"),
    [
        ({"window": 5}, {"window": 3, "dilation": 2}, {"window": [1, 3], "dilation": 3}, "window"),
        ({"window": 5}, {"stride": 5}, {"stride": [1, 10**30]}, "window"),
        ({"padding": 3}, {"padding": 3}, {"padding": [0, [1, 4]]}, "padding"),
        ({"result": 2160}, {}, {"dtype": "float64"}, "result"),
        ({"blocks": 3}, {"chunks": {"time": 1}}, {"chunks": {"time": 1, "lat": 10}}, "blocks"),
        ({"blocks": 1}, {"target_chunks": {"lat": 1}}, {"target_chunks": {"lon": 1}}, "blocks"),
    ],
)
def test_limits(data, limits, within, beyond, flag):
    with runner_in(data, **limits) as (runner, _, _):
        assert runner.submit(JobSpec(inputs=SMALL_JOB | within), None).status == "accepted"
        with pytest.raises(TooLargeError, match=f"--max-{flag}"):
            runner.submit(JobSpec(inputs=SMALL_JOB | beyond), None)


def test_a_full_queue_still_knows_a_job_by_its_key(data):
    with runner_in(data, queue=1) as (runner, _, _):
        job = runner.submit(JobSpec(inputs=SMALL_JOB), "key")
        with pytest.raises(BusyError):
            runner.submit(JobSpec(inputs=SMALL_JOB), None)
        assert runner.submit(JobSpec(inputs=SMALL_JOB), "key").id == job.id


def test_kept_results_and_uploads_expire_but_not_targets_or_what_a_job_needs(data):
    def upload():
        with files.new_upload("sst.nc") as (source, file):
            file.write((data / "sst.nc").read_bytes())
        return source

    with runner_in(data, timedelta(seconds=0.4)) as (runner, store, files):
        needed = upload()
        upload()
        kept = runner.submit(JobSpec(inputs=SMALL_JOB | {"source": needed}), None)
        own = runner.submit(JobSpec(inputs=SMALL_JOB | {"target": "out.zarr"}), None)
        with runner.running(0):
            until(lambda: len(list(data.glob("state/store/uploads/*"))) == 1)
        assert files.source(needed).exists()
        with Runner(store, files, runner._workers, Limits(), timedelta(seconds=0.4)).running(1):
            until(lambda: store.get(kept.id).message == "Expired" and store.get(own.id).has_ended)
            until(lambda: not list(data.glob("state/store/*/*")))
        assert store.get(own.id).status == "successful"
    assert xr.open_zarr(data / "out.zarr").sst.shape == (3, 10, 18)


def test_jobs_cannot_share_a_target_or_lose_their_inputs(service):
    source = service.run(source="long.zarr", window=1, engine="numpy")
    job = service.submit(**LONG_JOB | {"source": f"job:{source}", "target": "busy/out.zarr"})
    for target in ("busy/out.zarr", "busy/../busy/out.zarr/inner.nc", "busy"):
        assert job in refusal(service.post(**SMALL_JOB, target=target), 409)
    service.run(**SMALL_JOB, target="busy/out.zarr.nc")
    assert job in refusal(service.http.delete(f"/jobs/{source}"), 409)
    (staged,) = service.data.glob("busy/.xpool-*/*/result")
    assert "unfinished" in refusal(service.post(source=str(staged), window=2), 403)
    service.http.delete(f"/jobs/{job}").raise_for_status()
    service.http.delete(f"/jobs/{source}").raise_for_status()


def test_a_replaced_or_partly_removed_result_never_reads_as_something_else(service):
    first = service.run(**SMALL_JOB, target="twice.zarr")
    second = service.run(**SMALL_JOB, target="twice.zarr", reduction="max", overwrite=True)
    refusal(service.http.get(f"/jobs/{first}/results"), 410)
    assert "replaced" in refusal(service.post(source=f"job:{first}", window=2), 422)
    opened = xr.open_zarr(service.href(second), chunks=None)
    shutil.rmtree(service.data / "twice.zarr/sst/c")
    with pytest.raises(Exception, match="410"):
        opened.sst.load()


def test_a_zarr_result_downloads_as_a_zip(service, tmp_path):
    job = service.run(source="sst.nc", window=1, engine="numpy")
    download = service.http.get(f"/jobs/{job}/results").json()["result"]["download"]
    zipfile.ZipFile(io.BytesIO(service.http.get(download).content)).extractall(tmp_path)
    xr.testing.assert_equal(xr.open_zarr(tmp_path), ocean())


def test_a_link_in_a_store_cannot_lead_out_of_the_roots(service, tmp_path):
    store = shutil.copytree(service.data / "sst.zarr", service.data / "linked.zarr")
    chunk = store / "sst/c/2/1/1"
    chunk.symlink_to(chunk.rename(tmp_path / "outside"))
    job = service.wait(service.submit(**SMALL_JOB | {"source": "linked.zarr"}))
    assert (job["status"], "outside the data roots" in job["message"]) == ("failed", True)


def test_a_result_that_lost_a_chunk_is_neither_zipped_nor_pooled(service):
    job = service.run(**SMALL_JOB, target="lost.zarr")
    (service.data / "lost.zarr/sst/c/0/0/0").unlink()
    assert "lost a chunk" in refusal(service.http.get(f"{service.href(job)}.zip"), 410)
    second = service.wait(service.submit(**SMALL_JOB | {"source": f"job:{job}"}))
    assert (second["status"], "lost a chunk" in second["message"]) == ("failed", True)


def test_steps_that_were_appended_to_a_result_may_omit_chunks(service):
    job = service.run(**SMALL_JOB, target="appended.zarr")
    (service.open(job) * float("nan")).to_zarr(service.data / "appended.zarr", append_dim="time")
    assert service.open(job).sst[3:].isnull().all()
    service.http.get(f"{service.href(job)}.zip").raise_for_status()
