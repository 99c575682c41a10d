"""Finding jobs by their words, their uploads' names, and what became of their results."""

import sqlite3
from contextlib import closing
from unicodedata import normalize

import pytest

from tests.harness import until
from tests.jobs.test_keeping import SMALL_JOB, runner_in
from xpool.jobs import store as store_module
from xpool.jobs.model import EXPIRED, Outline
from xpool.jobs.schema import MIGRATIONS
from xpool.jobs.search import Search
from xpool.jobs.store import JobStore
from xpool.jobs.words import words_in
from xpool.schema.documents import FileOutcome, FileOutcomes
from xpool.schema.request import JobSpec

UPLOAD = f"upload:12345678-{'2020' * 8}"


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(store_module, "_SEARCHED_AT_ONCE", 2)
    with closing(JobStore(tmp_path / "jobs.sqlite")) as opened:
        yield opened


def add(store, owner="admin", **inputs):
    outline = Outline("zarr", inputs.get("target"))
    return store.add(JobSpec(inputs=SMALL_JOB | inputs), outline, None, owner=owner)


def finish(store, **inputs):
    job = store.claim(add(store, **inputs))
    store.begin_publishing(job), store.end(job.id, "successful", "Done")
    return store.get(job.id)


def found(store, query="", limit=99, **conditions):
    return [one.id for one in store.page(Search(words=words_in(query), **conditions), limit)]


@pytest.mark.parametrize(
    ("query", "places"),
    [
        ("wind", [0]),
        ("2020", [0]),
        ("era5/2020/", [0]),
        ('"era5/2020/wind.nc"', [0]),
        ("\ufeff WIND\u00a0era5\t\r\n", [0]),
        ("\u201cwind\u201d, \uff45\uff52\uff41\uff15", [0]),
        ("wind ice", []),
        ("strasse ete", [1]),
        (normalize("NFD", "ÉTÉ"), [1]),
        ("%", [1]),
        ("_", []),
        ('a\\b"c', [1]),
        ("l'eau", [2]),
        (UPLOAD, [2]),
        ("lsm<0.5 level 850", [3]),
        ("\0", []),
        (" ", [3, 2, 1, 0]),
    ],
)
def test_words(store, query, places):
    store.add_upload(UPLOAD, "digest", "admin", 1, "L'eau.nc")
    jobs = [
        add(store, source="era5/2020/wind.nc"),
        add(store, name='Straße été 5% a\\b"c', variables=["ice"]),
        add(store, source=UPLOAD),
        add(store, mask="lsm<0.5", select={"level": 850}),
    ]
    assert found(store, query) == [jobs[one].id for one in places]


def test_a_gradient_is_found_by_either_name(store):
    spec = JobSpec(process="backward", inputs=SMALL_JOB | {"grad": "g.nc"})
    job, _ = store.add(spec, Outline("zarr", None), None), add(store)
    assert found(store, "Gradient") == found(store, "backward") == [job.id]


def test_words_go_with_other_conditions_and_pages(store):
    jobs = [add(store, owner, name="night").id for owner in ("ann", "bob") * 4]
    assert found(store, "night", 3, owner="ann") == jobs[6:1:-2]
    assert found(store, "night", owner="ann", before=jobs[2]) == [jobs[0]]
    assert found(store, jobs[3][:8]) == [jobs[3]]


def test_naming_another_users_upload_tells_nothing_of_it(store):
    store.add_upload(UPLOAD, "digest", "ann", 1, "secret.nc")
    own, others, admins = (add(store, one, name=UPLOAD) for one in ("ann", "bob", "admin"))
    assert own.upload_names == admins.upload_names == {UPLOAD: "secret.nc"}
    assert (others.upload_names, found(store, "secret", owner="bob")) == ({}, [])


def test_an_upload_of_an_earlier_version_gets_its_name(data):
    (folder := data / "state/store/uploads" / UPLOAD.removeprefix("upload:")).mkdir(parents=True)
    (folder / "mine.nc").touch()
    with closing(sqlite3.connect(data / "state/jobs.sqlite")) as database, database:
        database.executescript(f"{''.join(MIGRATIONS[:5])} PRAGMA user_version = 5;")
        database.execute("INSERT INTO uploads VALUES (?, 'digest', 'admin', 1)", [UPLOAD])
    with runner_in(data) as (runner, store, _):
        job = add(store, source=UPLOAD)
        assert job.upload_names == {}
        with runner._housekeeper.running():
            until(lambda: store.get(job.id).upload_names == {UPLOAD: "mine.nc"})


def test_a_result_that_is_gone_is_told_from_a_job_that_never_had_one(store):
    gone = {
        "deleted": finish(store),
        "expired": finish(store),
        "dismissed": finish(store, target="/stays.zarr"),
        "replaced": finish(store, target="/out.zarr"),
    }
    kept, cancelled, failed = finish(store, target="/out.zarr"), add(store), add(store)
    store.cancel(cancelled.id), store.end(failed.id, "failed", "No")
    store.dismiss(gone["expired"].id, EXPIRED)
    for job in (gone["deleted"], gone["dismissed"], failed):
        store.dismiss(job.id, "Dismissed")
    for why, job in gone.items():
        assert store.get(job.id).result_gone == why
        assert store.get(job.id).updated > job.updated
    others = [failed.id, cancelled.id, kept.id]
    assert [store.get(one).result_gone for one in others] == [None] * 3
    assert found(store, result_gone=False) == others
    assert found(store, result_gone=True) == [one.id for one in reversed(gone.values())]


def test_a_job_with_a_result_for_each_file_replaces_too(store):
    earlier = finish(store, target="/a.zarr")
    files = [FileOutcome(source="a.nc", target="/a.zarr", status="written")]
    store.add_outcomes(add(store), FileOutcomes(target="/{stem}.zarr", files=files, warnings=[]))
    assert store.get(earlier.id).result_gone == "replaced"
    assert store.get(earlier.id).updated > earlier.updated
