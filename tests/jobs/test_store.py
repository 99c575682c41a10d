"""The job database and the settings, without a service around them."""

import os
import resource
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from unittest.mock import DEFAULT, Mock

import pytest

from tests.harness import until
from xpool import PoolingError
from xpool.execution.threads import local_threads
from xpool.jobs import runner
from xpool.jobs.files import Files
from xpool.jobs.model import Outline
from xpool.jobs.schema import MIGRATIONS
from xpool.jobs.store import JobStore
from xpool.schema.limits import Limits
from xpool.schema.request import JobSpec
from xpool.server.settings import Settings

PADDING = {"padding": 1, "padding_mode": "constant", "padding_value": float("-inf")}
SPEC = JobSpec(inputs={"source": "a.nc", "window": [2, 3], **PADDING})
KEPT = Outline("zarr", None)


@pytest.fixture
def store(tmp_path):
    with closing(JobStore(tmp_path / "jobs.sqlite")) as opened:
        yield opened


def test_each_job_is_claimed_once_and_comes_back_whole(store):
    added = [store.add(SPEC, KEPT, None) for _ in range(20)]
    with ThreadPoolExecutor(8) as pool:
        claimed = list(filter(None, pool.map(store.claim, added * 2)))
    assert sorted(job.id for job in claimed) == sorted(job.id for job in added)
    assert claimed[0].spec == SPEC


def test_an_ended_job_stays_ended(store):
    job = store.add(SPEC, KEPT, None)
    store.claim(job)
    store.end(job.id, "dismissed", "Cancelled")
    ended = store.get(job.id)
    store.report(job.id, 50, "late")
    store.end(job.id, "successful", "late")
    assert store.interrupted() == []
    assert store.get(job.id) == ended


@pytest.mark.parametrize(("target", "progress"), [("out.nc", 25), ("{stem}.zarr", 75)])
def test_only_a_job_that_starts_afresh_loses_progress(store, target, progress):
    job = store.claim(
        store.add(JobSpec(inputs={"source": "a.nc", "window": 2, "target": target}), KEPT, None)
    )
    store.report(job.id, 75, ""), store.report(job.id, 25, "")
    assert store.get(job.id).progress == progress


def test_a_full_disk_strands_no_job(store, tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "_RETRY_SECONDS", 0)
    for name in ("claim", "end"):
        outcomes = [sqlite3.OperationalError("database or disk is full"), *[DEFAULT] * 9]
        monkeypatch.setattr(store, name, Mock(wraps=getattr(store, name), side_effect=outcomes))
    job = store.add(SPEC, KEPT, None)
    files = Files([tmp_path], tmp_path, str(tmp_path / "store"), store)
    with (
        local_threads(1) as workers,
        runner.Runner(store, files, workers, Limits(), None).running(1),
    ):
        until(lambda: store.get(job.id).has_ended)
    assert "no file 'a.nc'" in store.get(job.id).message


@pytest.mark.skipif(sys.platform != "linux", reason="limits a file's size as Linux does")
def test_jobs_end_while_the_database_cannot_grow(store, tmp_path):
    jobs = [store.add(SPEC, KEPT, None).id for _ in range(40)]
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    most = max(one.stat().st_size for one in tmp_path.iterdir())
    resource.setrlimit(resource.RLIMIT_FSIZE, (most, usual[1]))
    try:
        cancelled = [store.cancel(one) for one in jobs]
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert all(cancelled)


def test_no_statement_needs_sqlite_3_35(store):
    statements = []
    store._db.set_trace_callback(statements.append)
    job = store.add(SPEC, KEPT, "key")
    assert store.add(SPEC, KEPT, "key") == job
    store.claim(job), store.interrupted(), store.begin_publishing(job), store.cancel(job.id)
    assert statements
    assert not [one for one in statements if "RETURNING" in one.upper()]


def test_a_failure_may_name_a_file_that_is_not_utf8(store):
    job = store.add(SPEC, KEPT, None)
    store.end(job.id, "failed", "Cannot read caf\udce9.nc")
    assert store.get(job.id).status == "failed"


@pytest.mark.parametrize("version", range(1, len(MIGRATIONS)))
def test_an_older_store_opens_whole_and_as_a_new_one_is(tmp_path, version):
    def tables(name):
        with closing(sqlite3.connect(tmp_path / name)) as database:
            return database.execute("SELECT sql FROM sqlite_master ORDER BY name").fetchall()

    when = "2026-01-01T00:00:00+00:00"
    row = ["a", "key", SPEC.model_dump_json(exclude_unset=True), "netcdf", "/out.nc", "running", 40]
    with closing(sqlite3.connect(tmp_path / "old")) as database, database:
        database.executescript(MIGRATIONS[0])
        values = [1, *row, "4 of 10", '["mind"]', when, when, None, when]
        database.execute(f"INSERT INTO jobs VALUES ({', '.join('?' * 14)})", values)
        database.executescript(f"{''.join(MIGRATIONS[1:version])} PRAGMA user_version = {version};")
    with closing(JobStore(tmp_path / "old")) as store, closing(JobStore(tmp_path / "new")):
        (job,) = store.interrupted()
        assert store.with_key("key") == job
    assert (job.id, job.spec, job.target, job.progress) == ("a", SPEC, "/out.nc", 40)
    assert (job.warnings, job.raw, job.publishing) == (["mind"], False, False)
    assert (job.awaited, job.cause, job.subscriber) == ([], None, None)
    assert job.owner == "admin"
    assert tables("old") == tables("new")


def test_a_job_is_either_cancelled_or_published(store):
    cancelled, published = (store.add(SPEC, KEPT, None) for _ in range(2))
    store.claim(cancelled), store.claim(published)
    assert (store.cancel(cancelled.id), store.begin_publishing(cancelled)) == (True, False)
    assert (store.begin_publishing(published), store.cancel(published.id)) == (True, False)


def test_a_newer_store_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "jobs.sqlite")) as database:
        database.execute("PRAGMA user_version = 999")
    with pytest.raises(PoolingError, match="newer xpool"):
        JobStore(tmp_path / "jobs.sqlite")


def test_flags_win_over_variables(monkeypatch, tmp_path):
    monkeypatch.setenv("XPOOL_PORT", "8123")
    monkeypatch.setenv("XPOOL_WORKERS", "5")
    monkeypatch.setenv("XPOOL_DATA", f"{tmp_path}{os.pathsep}{tmp_path.parent}")
    settings = Settings(workers=3)
    assert (settings.port, settings.workers) == (8123, 3)
    assert settings.data == [str(tmp_path), str(tmp_path.parent)]
