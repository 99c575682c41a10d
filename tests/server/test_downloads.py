"""Ranges and conditional requests, for a result on a disk and in an object store."""

import pytest
from fastapi import APIRouter, Request

from tests.harness import refusal
from tests.server.test_bodies import client_of
from xpool.server.downloads import file_response
from xpool.storage import open_store

CONTENT = b"0123456789"
PAST = "Sat, 01 Jan 2000 00:00:00 GMT"


@pytest.fixture
def get(folder):
    (file := folder / "result.nc").write_bytes(CONTENT)
    routes = APIRouter()

    @routes.get("/")
    def read(request: Request):
        return file_response(open_store(file), request, "application/x-netcdf")

    with client_of(routes) as client:
        yield lambda headers=None: client.get("/", headers=headers)


def test_a_range_is_sent_or_ignored(get):
    parts = {"bytes=2-4": b"234", "Bytes=8-": b"89", "bytes=-3": b"789", "bytes=9-99, 50-": b"9"}
    for wanted, part in parts.items():
        answer = get({"Range": wanted})
        assert (answer.status_code, answer.content) == (206, part), wanted
    for wanted in ("items=0-1", "bytes=4-2", "bytes=", "bytes=-", "bytes=0-1,x", "0-1"):
        answer = get({"Range": wanted})
        assert (answer.status_code, answer.content) == (200, CONTENT), wanted


def test_a_range_outside_the_file_is_a_problem(get):
    for wanted in ("bytes=10-", "bytes=-0", "bytes=20-30,40-", f"bytes={10**25}-"):
        answer = get({"Range": wanted})
        assert refusal(answer, 416) == "The file has 10 bytes."
        assert answer.headers["content-range"] == "bytes */10"


def test_conditions(get):
    etag, date = (get().headers[name] for name in ("etag", "last-modified"))
    for headers, status in [
        ({"If-None-Match": f'"other", W/{etag}'}, 304),
        ({"If-None-Match": "*", "Range": "bytes=99-"}, 304),
        ({"If-None-Match": '"other"', "If-Modified-Since": date}, 200),
        ({"If-Modified-Since": date}, 304),
        ({"If-Modified-Since": PAST}, 200),
        ({"If-Modified-Since": "soon"}, 200),
        ({"If-Match": etag, "If-Unmodified-Since": PAST}, 200),
        ({"If-Match": f"W/{etag}"}, 412),
        ({"If-Unmodified-Since": PAST}, 412),
        ({"If-Range": etag, "Range": "bytes=1-"}, 206),
        ({"If-Range": date, "Range": "bytes=1-"}, 206),
        ({"If-Range": '"other"', "Range": "bytes=99-"}, 200),
    ]:
        assert get(headers).status_code == status, headers


def test_another_content_has_another_tag(get, folder):
    etag = get().headers["etag"]
    (folder / "result.nc").write_bytes(b"new")
    assert get({"If-None-Match": etag}).content == b"new"
