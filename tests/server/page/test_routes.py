"""Browsing the data roots, the refusals of previews, and the page's files."""

import os
from contextlib import closing

import httpx
import pytest

from tests.harness import LONG_JOB, refusal
from xpool import PoolingError
from xpool.errors import NotAllowedError
from xpool.jobs.files import Files
from xpool.jobs.store import JobStore
from xpool.server.folders import list_folder
from xpool.sources.opening import Sources


@pytest.fixture
def files_in(tmp_path):
    """The state folder lies in the open, inside the first root."""
    (state := tmp_path / "data" / "state").mkdir(parents=True)
    with closing(JobStore(state / "jobs.sqlite")) as store:
        yield lambda *roots: Files([str(one) for one in roots], state, str(state / "store"), store)


def entries(files, path="", prefix=""):
    return [(one.path, one.kind) for one in list_folder(files, path, prefix).entries]


def test_only_what_a_job_may_read_is_listed(files_in, tmp_path):
    data = tmp_path / "data"
    for name in ("day10.nc", "Day2.nc", "job:1", ".hidden", "z/x.nc", "store/.zgroup", "../secret"):
        (data / name).parent.mkdir(exist_ok=True)
        (data / name).write_text("12345")
    for name, destination in {
        "in": "z",
        "out": "..",
        "own": "state",
        "gone": "nil",
        "loop": "loop",
    }.items():
        (data / name).symlink_to(destination)
    os.mkfifo(data / "pipe")
    files = files_in(data)
    assert entries(files) == [
        ("in", "folder"),
        ("z", "folder"),
        ("Day2.nc", "file"),
        ("day10.nc", "file"),
        ("./job:1", "file"),
        ("store", "store"),
    ]
    inner = list_folder(files, "z", "")
    assert (inner.parent, inner.entries[0].path, inner.entries[0].size) == (".", "z/x.nc", 5)
    assert list_folder(files, ".", "").parent is None
    for path in ("..", "out", "state", "own/store"):
        with pytest.raises(NotAllowedError):
            list_folder(files, path, "")
    for path in ("absent", "day10.nc"):
        with pytest.raises(PoolingError, match="There is no folder"):
            list_folder(files, path, "")


def test_several_roots(files_in, tmp_path):
    (second := tmp_path / "second").mkdir()
    (second / "a.nc").touch()
    files = files_in(tmp_path / "data", second)
    assert entries(files) == [(".", "folder"), (str(second), "folder")]
    assert entries(files, str(second)) == [(str(second / "a.nc"), "file")]
    assert list_folder(files, str(second), "").parent == ""


def test_a_huge_folder_is_cut_short_and_can_be_narrowed(files_in, tmp_path):
    for number in range(700):
        (tmp_path / "data" / f"{number}.nc").touch()
    files = files_in(tmp_path / "data")
    folder = list_folder(files, "", "")
    assert (len(folder.entries), folder.truncated) == (500, True)
    assert entries(files, prefix="699") == [("699.nc", "file")]
    assert not list_folder(files, "", "699").truncated


def test_a_root_in_an_object_store(files_in, s3):
    for name in ("a.nc", "deep/b.nc", "c.zarr/zarr.json", "plain/zarr.json"):
        (s3 / name).write_bytes(b"{}")
    files = files_in(s3)
    assert entries(files) == [
        ("deep", "folder"),
        ("plain", "folder"),
        ("a.nc", "file"),
        ("c.zarr", "store"),
    ]
    assert entries(files, "deep") == [("deep/b.nc", "file")]
    assert entries(files, prefix="A") == [("a.nc", "file")]
    assert list_folder(files, "deep", "").parent == "."
    assert list_folder(files, "plain", "").is_store


def test_files_that_share_a_suffix_are_offered_as_a_series(files_in, folder):
    for name in ("a1.nc", "A2.nc", "b.nc", "c.tif", "d.tif", "one.grib", "e.txt", "f.txt"):
        (folder / name).write_bytes(b"x")
    files = files_in(folder)

    def matches(prefix):
        found = list_folder(files, "", prefix).series
        return {one.pattern: len(Sources(files).expand(one.path)) for one in found}

    assert matches("") == {"*.nc": 3, "*.tif": 2}
    assert matches("a") == {"[Aa]*.nc": 2}
    assert matches("../") == {}
    assert not list_folder(files, "", "").has_slices
    (folder / "z").mkdir()
    for name in ("z9.tif", "Z10.TIF"):
        (folder / "z" / name).write_bytes(b"x")
    assert list_folder(files, "z", "").has_slices


@pytest.mark.slow
def test_a_name_is_found_in_any_case_past_an_object_stores_first_page(files_in, s3):
    names = [*(f"Era{number:04}.nc" for number in range(1100)), "ErazZ.nc"]
    s3.fs.pipe({f"{s3.path}/{name}": b"x" for name in names})
    assert entries(files_in(s3), prefix="erazz") == [("ErazZ.nc", "file")]
    assert list_folder(files_in(s3), "", "era").truncated


def test_only_a_successful_job_has_a_preview(guarded):
    job_id = guarded.submit(**LONG_JOB)
    refusal(guarded.http.get(f"/jobs/{job_id}/preview"), 409)
    guarded.http.delete(f"/jobs/{job_id}").raise_for_status()
    refusal(guarded.http.get(f"/jobs/{job_id}/preview"), 410)
    refusal(guarded.http.get("/jobs/none/preview"), 404)


def test_the_page_is_open_and_the_data_is_not(guarded):
    with httpx.Client(base_url=guarded.url, trust_env=False) as http:
        page = http.get("/", headers={"Accept": "text/html"})
        assert "default-src 'none'; script-src 'self';" in page.headers["Content-Security-Policy"]
        assert http.get("/static/main.js").headers["Content-Type"].startswith("text/javascript")
        refusal(http.get("/static/absent.js"), 404)
        for route in ("/folders", "/datasets?source=sst.nc", "/jobs/none/preview"):
            refusal(http.get(route), 401)
