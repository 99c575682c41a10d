"""Whose a job is, when it starts, and what it may write once it does."""

import json
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest

from tests.harness import until
from tests.jobs.test_keeping import SMALL_JOB, runner_in
from xpool.errors import ConflictError, NotAllowedError
from xpool.jobs.files import Files
from xpool.jobs.runner import Runner
from xpool.jobs.schema import MIGRATIONS
from xpool.jobs.search import Search
from xpool.jobs.turns import next_to_start
from xpool.jobs.view import UserView
from xpool.schema.limits import Limits
from xpool.schema.request import JobSpec


def submit(runner, user, **inputs):
    return runner.submit(JobSpec(inputs=SMALL_JOB | inputs), None, user=user)


def ended(store, job_id):
    until(lambda: store.get(job_id).has_ended)
    return store.get(job_id)


@pytest.mark.parametrize(
    ("most", "running", "waiting", "starts"),
    [
        (4, "AAB", "AB", "B"),
        (4, "AB", "BA", "B"),
        (2, "AA", "AB", "B"),
        (2, "AB", "AB", None),
        (2, "AA", "Aa", "a"),
        (2, "AAa", "Aa", None),
        (1, "A", "a", None),
        (1, "A", "aB", "B"),
    ],
)
def test_which_job_starts(most, running, waiting, starts):
    """A letter is a user's job, and a small letter a small job."""

    def jobs(letters):
        return [SimpleNamespace(owner=one.upper(), is_small=one.islower()) for one in letters]

    assert next_to_start(jobs(waiting), jobs(running), most) == (starts and jobs(starts)[0])


@pytest.mark.parametrize("bobs_target", ["out/sst.nc", "out/{stem}.nc"])
def test_of_two_queued_jobs_for_one_file_only_one_writes_it(data, bobs_target):
    with runner_in(data) as (runner, store, _):
        jobs = [submit(runner, "ann", target="out/{name}", overwrite=True)]
        jobs.append(submit(runner, "bob", target=bobs_target, overwrite=True))
        with runner.running(1):
            failed, written = sorted((ended(store, one.id) for one in jobs), key=lambda x: x.status)
    assert (failed.cause, written.status) == ("conflict", "successful")
    assert "another user's" in failed.message


@pytest.mark.parametrize("target", ["out/new.nc", "out/{stem}.nc"])
def test_a_queued_job_spares_a_root_that_has_become_read_only(data, target):
    with runner_in(data) as (runner, store, _):
        job = submit(runner, "ann", target=target)
        files = Files([data], data / "state", str(data / "state/store"), store, [f"{data}/out"])
        with Runner(store, files, runner._workers, Limits(), None).running(1):
            assert "read-only" in ended(store, job.id).message
    assert not (data / "out").exists()


def test_a_users_file_stays_hidden_when_its_link_is_swapped(data):
    for version in ("old", "new"):
        (data / "secret" / version).mkdir(parents=True)
    (link := data / "secret/users").symlink_to("old/users")
    with runner_in(data) as (_, store, _):
        files = Files([data], data / "state", str(data / "state/store"), store, users_file=link)
    with pytest.raises(NotAllowedError, match="service's own"):
        files.source("secret/new/users")


@pytest.mark.parametrize("version", [1, 2])
def test_all_in_an_older_store_is_the_administrators(data, version):
    upload = data / "state/store/uploads" / ("a" * 32)
    upload.mkdir(parents=True)
    (upload / "sst.nc").write_bytes((data / "sst.nc").read_bytes())
    (data / "old.nc").write_bytes(b"an earlier result")
    source, when = f"upload:{upload.name}", "2026-01-01T00:00:00+00:00"
    rows = [
        ("done", {"target": "old.nc"}, "successful", str(data / "old.nc"), when),
        ("queued", {"source": source}, "accepted", None, None),
        ("running", {}, "running", None, None),
    ]
    with closing(sqlite3.connect(data / "state/jobs.sqlite")) as database, database:
        database.executescript(f"{''.join(MIGRATIONS[:version])} PRAGMA user_version = {version};")
        for name, inputs, *others in rows:
            database.execute(
                """INSERT INTO jobs (id, idempotency_key, spec, status, target, finished, created,
                                     updated, format, progress, message, warnings)
                   VALUES (?1, ?1, ?2, ?3, ?4, ?5, ?6, ?6, 'zarr', 0, '', '[]')""",
                [name, json.dumps({"inputs": SMALL_JOB | inputs}), *others, when],
            )
    with runner_in(data) as (runner, store, files):
        admin, ann = (UserView(one, store, files, Limits()) for one in ("admin", "ann"))
        assert [one.id for one in admin.jobs(Search(), 9)] == ["running", "queued", "done"]
        assert [one.id for one in admin.jobs(Search(texts=["old.nc"]), 9)] == ["done"]
        assert [(one.source, one.owner) for one in admin.uploads()] == [(source, "admin")]
        assert ann.jobs(Search(), 9) == ann.uploads() == []
        assert (store.with_key("done").id, store.with_key("done", "ann")) == ("done", None)
        with pytest.raises(ConflictError, match="another user's"):
            submit(runner, "ann", target="old.nc", overwrite=True)
        with pytest.raises(ConflictError, match="Job queued needs"):
            admin.remove_upload(upload.name)
        with runner.running(1):
            assert [ended(store, one).message for one in ("queued", "running")] == ["Done"] * 2
        assert store.count_by_status() == {"accepted": 0, "running": 0, "successful": 3}
