"""Limits, targets that jobs would share, and how long results and uploads are kept."""

import io
import os
import shutil
import sqlite3
import zipfile
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from unittest.mock import Mock

import pytest
import xarray as xr

from tests.harness import LONG_JOB, refusal, until
from tests.s3 import open_uploads
from tests.samples import ocean
from xpool.errors import BusyError, TooLargeError, UnavailableError
from xpool.execution.threads import local_threads
from xpool.jobs.files import Files
from xpool.jobs.runner import Runner
from xpool.jobs.store import JobStore
from xpool.schema.limits import Limits
from xpool.schema.request import JobSpec
from xpool.storage import open_store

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
        with runner._housekeeper.running():
            until(lambda: len(list(data.glob("state/store/uploads/*"))) == 1)
        assert files.source(needed).exists()
        with Runner(store, files, runner._workers, Limits(), timedelta(seconds=0.4)).running(1):
            until(lambda: store.get(kept.id).message == "Expired" and store.get(own.id).has_ended)
            until(lambda: not list(data.glob("state/store/*/*")))
        assert store.get(own.id).status == "successful"
    assert xr.open_zarr(data / "out.zarr").sst.shape == (3, 10, 18)


def test_a_temporary_upload_goes_with_its_job_and_others_stay(data):
    def upload(temporary):
        with files.new_upload("sst.nc", temporary) as (source, file):
            file.write((data / "sst.nc").read_bytes())
        return source

    with runner_in(data) as (runner, _, files):
        used, unused, forgotten, lasting = map(upload, (True, True, True, False))
        for source in (forgotten, lasting):
            os.utime(files.source(source), (0, 0))
        for source in (used, lasting):
            runner.cancel(runner.submit(JobSpec(inputs=SMALL_JOB | {"source": source}), None))
        expired = {f"upload:{one}" for one in files.expired_uploads(None)}
        assert (expired, unused in expired) == ({used, forgotten}, False)


@pytest.mark.parametrize("kind", ["disk", "s3"])
def test_services_that_share_a_store_remove_only_their_own_uploads(tmp_path, request, kind):
    def service(name):
        jobs = stack.enter_context(closing(JobStore(tmp_path / name / "jobs.sqlite")))
        return partial(Files, [tmp_path], tmp_path / name, str(kept), jobs)

    def unfinished():
        return len(open_uploads(kept) if kind == "s3" else list(kept.glob("uploads/.*")))

    kept = request.getfixturevalue("s3") if kind == "s3" else tmp_path / "kept"
    with ExitStack() as stack:
        start_one, start_other = service("one"), service("other")
        one, other = start_one(), start_other()
        with one.new_upload("a") as (source, file):
            file.write(bytes(2**25))
            one.remove_debris(), other.remove_debris()
        assert one.source(source).stat().st_size == 2**25
        moment = timedelta(microseconds=1)
        assert [len(list(each.expired_uploads(moment))) for each in (one, other)] == [1, 0]

        with pytest.raises(KeyboardInterrupt), one.new_upload("b") as (_, file):
            file.write(bytes(2**25))
            assert unfinished() == 1
            start_one().remove_debris()  # As after a kill.
            assert unfinished() == 0
            raise KeyboardInterrupt


def test_a_service_lists_its_own_whole_uploads(tmp_path, folder):
    with ExitStack() as stack:
        stores = (stack.enter_context(closing(JobStore(tmp_path / name))) for name in "ab")
        own, other = (Files([tmp_path], tmp_path, str(folder), store) for store in stores)
        for files in (other, own):
            with files.new_upload("mer & thé.nc", temporary=True) as (source, file):
                file.write(b"12345")
        with own.new_upload("arriving"):
            (kept,) = own.uploads()
    assert (kept.source, kept.name, kept.size, kept.temporary) == (source, "mer _ thé.nc", 5, True)
    assert abs(datetime.now(UTC) - kept.created) < timedelta(minutes=1)


def test_a_user_is_charged_for_what_is_really_kept(data, folder):
    with runner_in(data) as (runner, store, _):
        files = Files([data], data / "state", str(folder), store)
        with (runner := Runner(store, files, runner._workers, Limits(), None)).running(1):
            job = runner.submit(JobSpec(inputs=SMALL_JOB), None, user="ann")
            until(lambda: store.get(job.id).has_ended)
        result = files.result(job)
        size = sum(len((result / key).read_bytes()) for key in open_store(result).files())
        with files.new_upload("a", owner="ann") as (source, file):
            file.write(b"12345")
        files.uncount_lost_uploads()
        assert store.kept_bytes("ann") == size + 5
        upload = files.source(source).parent
        if open_store(upload).is_remote:  # SeaweedFS goes on listing a folder that is emptied.
            files.remove_upload(upload.name)
        else:
            shutil.rmtree(upload)
        files.uncount_lost_uploads()
        assert store.kept_bytes("ann") == size


def test_uploads_and_kept_results_are_private(data):
    (data / "state/store/uploads").mkdir(0o755, parents=True)
    with runner_in(data):
        assert [one.stat().st_mode & 0o777 for one in data.glob("state/store/*")] == [0o700] * 2


def test_a_result_is_removed_though_the_database_cannot_record_it(data, monkeypatch):
    with runner_in(data) as (runner, store, files), runner.running(1):
        job = runner.submit(JobSpec(inputs=SMALL_JOB), None)
        until(lambda: store.get(job.id).has_ended)
        for name in ("dismiss", "cancel"):
            with monkeypatch.context() as patch, pytest.raises(UnavailableError, match="Free"):
                patch.setattr(store, name, Mock(side_effect=sqlite3.OperationalError("full")))
                getattr(runner, name)(job)
        assert not files.result(job).exists()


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
