"""Downloads: ranges and conditions on each kind of storage, names, and conversion to NetCDF."""

from email.message import Message

import numpy as np
import pytest
import xarray as xr
from fastapi import APIRouter, Request

from tests.harness import refusal
from tests.samples import ocean
from tests.server.test_bodies import client_of
from xpool.server.downloads import file_response
from xpool.storage import open_store

CONTENT = b"0123456789"
JOB = {"window": 2, "engine": "numpy"}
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


def offered(service, job):
    """The names of the downloads, each of which its own headers must give too."""
    downloads = service.http.get(f"/jobs/{job}/downloads").raise_for_status().json()["downloads"]
    for one in downloads:
        header = Message()
        header["Content-Disposition"] = service.http.get(one["href"]).headers["content-disposition"]
        assert header.get_filename() == one["name"]
    return [one["name"] for one in downloads]


@pytest.mark.parametrize(
    ("file", "source", "stem"),
    [
        ("named/sst.v2.1.nc", None, "sst.v2.1"),
        ("named/sst_2020.nc", "named/sst_*.nc", "sst"),
        ("tiles/a.nc", "tiles/*.nc", "tiles"),
        ('named/été "1"\r\nX: y;.nc', None, "été _1___X_ y"),
    ],
)
def test_a_download_is_named_after_its_source(service, file, source, stem):
    (path := service.data / "downloads" / file).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes((service.data / "sst.nc").read_bytes())
    job = service.run(source=[f"downloads/{source or file}"], **JOB)
    assert offered(service, job) == [f"{stem}-pooled.nc", f"{stem}-pooled.zarr.zip"]


def test_an_upload_and_what_is_made_of_its_result_have_its_name(service):
    content = (service.data / "sst.nc").read_bytes()
    upload = service.http.post("/uploads?name=my sea.nc", content=content).json()["source"]
    first = service.run(source=upload, format="netcdf", **JOB)
    second = service.run(source=f"job:{first}", process="pyramid", levels=2, engine="numpy")
    assert offered(service, first) == ["my sea-pooled.nc"]
    assert offered(service, second) == ["my sea-pyramid.zarr.zip"]
    service.http.delete(f"/uploads/{upload}").raise_for_status()
    assert offered(service, first) == ["my sea-pooled.nc"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("values", "status", "reason"),
    [(np.ones((4, 4), complex), 422, "complex"), (np.ones((3000, 3000)), 409, "format netcdf")],
    ids=["complex", "large"],
)
def test_what_is_not_converted_comes_as_a_zip(service, values, status, reason):
    xr.Dataset({"v": (("y", "x"), values)}).to_zarr(service.data / f"unfit{status}.zarr")
    job = service.run(source=f"unfit{status}.zarr", window=1, engine="numpy")
    assert offered(service, job) == [f"unfit{status}-pooled.zarr.zip"]
    assert reason in refusal(service.http.get(f"/jobs/{job}/downloads/netcdf"), status)


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_the_netcdf_file_is_the_store(service, zarr_format):
    sea = ocean().assign(is_warm=lambda sea: sea.sst > 15, name=("time", ["a", "bé", ""]))
    sea["count"] = sea.is_warm.astype("uint8") * 255
    sea.sst.encoding = {"dtype": "int16", "scale_factor": 0.01, "_FillValue": -9999}
    sea.to_netcdf(service.data / (source := f"kinds{zarr_format}.nc"))
    job = service.run(source=source, reduction="max", zarr_format=zarr_format, **JOB)
    content = service.http.get(f"/jobs/{job}/downloads/netcdf").content
    xr.testing.assert_identical(xr.load_dataset(content, engine="netcdf4"), service.open(job))
