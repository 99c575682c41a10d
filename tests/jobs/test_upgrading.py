"""Jobs that an earlier version left unfinished."""

import json
import sqlite3
from contextlib import closing

import pytest

import xpool
from tests.harness import until
from tests.jobs.test_keeping import SMALL_JOB, runner_in
from tests.running import After, job, load, run_once
from tests.samples import assert_same_bits, ocean
from xpool.execution.watching import StoppedError
from xpool.formats.zarr.marker import MARKER
from xpool.jobs.schema import MIGRATIONS
from xpool.results import journal, publishing
from xpool.results.staging import staging_folder
from xpool.results.targets import INCOMPLETE
from xpool.storage import open_store

SOURCE = ocean(times=12, rows=8, columns=10)
MEANS, MAXIMA = (xpool.pool(SOURCE, one, window=2, engine="numpy").sst for one in ("mean", "max"))


@pytest.fixture(params=["disk", "s3"])
def target(request, tmp_path):
    SOURCE.to_netcdf(tmp_path / "in.nc")
    return (request.getfixturevalue("s3") if request.param == "s3" else tmp_path) / "out.zarr"


def as_first_release(target):
    """Puts the journal in the form that the first release wrote."""
    file = staging_folder(target) / "journal"
    now = json.loads(file.read_bytes())
    kept = {key: now[key] for key in ("job", "format", "folder", "phase", "done")}
    digests = dict.fromkeys(("request", "sources", "layout"), "0" * 32)
    capacity = {"threads": 1, "memory": 2**30}
    file.write_bytes(json.dumps(kept | digests | {"capacity": capacity}).encode())


def specs(tmp_path, target):
    """Another reduction stands for what an earlier version computed for the same job."""
    options = {"chunks": {"time": 1}}
    return (job(tmp_path / "in.nc", target, reduction=one, **options) for one in ("max", "mean"))


@pytest.mark.parametrize("job_id", ["job", None])
def test_blocks_of_the_first_release_are_done_again(tmp_path, target, job_id):
    old, new = specs(tmp_path, target)
    with pytest.raises(StoppedError):
        run_once(old, After(6), job_id)
    as_first_release(target)
    run_once(new, job_id=job_id)
    assert_same_bits(load(target).sst, MEANS)


def test_so_are_those_of_other_code_with_the_same_version(tmp_path, target, monkeypatch):
    _, spec = specs(tmp_path, target)
    with pytest.raises(StoppedError):
        run_once(spec, After(6))
    monkeypatch.setattr(journal, "BUILD", "another")
    run_once(spec, watcher := After(99))
    assert watcher.reports[0] == 0


@pytest.mark.parametrize("published", [False, True])
def test_a_whole_result_is_published_without_its_source(tmp_path, target, monkeypatch, published):
    def crash(result, target, *_):
        if not isinstance(target, type(tmp_path)):
            open_store(target / INCOMPLETE).write(b"")
        raise StoppedError

    old, new = specs(tmp_path, target)
    if published:
        run_once(old)
    else:
        with monkeypatch.context() as patch, pytest.raises(StoppedError):
            patch.setattr(publishing, "publish", crash)
            run_once(old)
    as_first_release(target)
    (tmp_path / "in.nc").unlink()
    run_once(new)
    assert_same_bits(load(target).sst, MAXIMA)
    assert open_store(target / MARKER).is_file()


def test_the_jobs_of_a_version_2_database_end(data):
    inputs = {
        "queued": {},
        "idle value": {"padding": 1, "padding_value": "-Infinity"},
        "value": {"padding": 1, "padding_mode": ["edge", "constant"], "padding_value": 2.5},
        "running": {"padding_value": 5, "padding_mode": "edge"},
    }
    (data / "state").mkdir()
    with closing(sqlite3.connect(data / "state/jobs.sqlite")) as database, database:
        database.executescript(f"{MIGRATIONS[0]} {MIGRATIONS[1]} PRAGMA user_version = 2;")
        for name, more in inputs.items():
            database.execute(
                """INSERT INTO jobs (id, spec, status, format, progress, message, warnings, created,
                                     updated) VALUES (?, ?, ?, 'zarr', 0, '', '[]', ?, ?)""",
                [
                    name,
                    json.dumps({"inputs": SMALL_JOB | more}),
                    "running" if name == "running" else "accepted",
                    *["2026-01-01T00:00:00+00:00"] * 2,
                ],
            )
    with runner_in(data) as (runner, store, _), runner.running(1):
        until(lambda: all(store.get(name).has_ended for name in inputs))
        jobs = [store.get(name) for name in inputs]
    assert [one.message for one in jobs] == ["Done"] * 4
    assert [one.spec.inputs.padding_value for one in jobs] == [0, 0, 2.5, 0]
