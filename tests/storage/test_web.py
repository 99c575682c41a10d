"""Sources on a web server give the bits of a disk, or an error that says why not."""

import gzip
import json
import logging
import os
import shutil
import ssl
import subprocess
import time
from base64 import b64encode
from email.utils import formatdate
from itertools import count

import numpy as np
import pytest
import rasterio.shutil
import xarray as xr

import xpool
from tests.formats.helpers import UTM, assert_same_bits, opened, run, write_tiff
from tests.formats.layouts import LAYOUTS, noise
from tests.running import After, job, load, run_once
from tests.samples import ocean
from tests.web import PAGE, Handler, answering, web_server
from xpool import PoolingError
from xpool.errors import UnavailableError
from xpool.storage import fetching, open_store
from xpool.storage.paths import locate

pytestmark = pytest.mark.slow


CHUNK = "/sst/c/1/0/0"


@pytest.fixture
def web(tmp_path):
    with web_server(tmp_path / "www") as server:
        yield server


@pytest.fixture
def sst(web, monkeypatch):
    """The same data as sst.nc, and as the stores sst.zarr, old (Zarr 2) and shards.zarr."""
    monkeypatch.setattr(fetching, "_FIRST_PAUSE", 0.001)
    data, chunks = ocean(rows=100, columns=120), {"chunks": (1, 50, 60)}
    data.to_netcdf(web.folder / "sst.nc")
    data.to_zarr(web.folder / "sst.zarr", encoding={"sst": chunks})
    data.to_zarr(web.folder / "old", encoding={"sst": chunks}, zarr_format=2)
    data.to_zarr(web.folder / "shards.zarr", encoding={"sst": chunks | {"shards": (3, 100, 120)}})
    return data


def check_same(web, name, **options):
    theirs = xpool.open(web.folder / name, **options).load()
    xr.testing.assert_identical(xpool.open(f"{web.url}/{name}", **options).load(), theirs)


def refusal(url, kind=PoolingError, **options):
    with pytest.raises(kind) as caught:
        xpool.open(url, **options).load()
    return str(caught.value)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_has_the_bits_of_the_disk(web, layout):
    path = LAYOUTS[layout](web.folder / "in", noise(2, 200, 260), 64)
    assert_same_bits(opened(locate(f"{web.url}/{path.name}")), opened(path))


@pytest.mark.parametrize(
    "name",
    [
        "era5-2mt-2019-03-uk.grib",
        "mitosis_v04.ome.zarr",
        "mitosis_v05.ome.zarr",
        "lc.tif",
    ],
)
def test_real_files(test_data, name):
    with web_server(test_data / "data") as web:
        check_same(web, name)


def test_a_list_is_a_series_and_a_pattern_is_refused(web, sst, tmp_path):
    for day in range(3):
        sst.isel(time=[day]).to_netcdf(web.folder / f"{day}.nc")
    urls = [f"{web.url}/{day}.nc" for day in (2, 0, 1)]
    ours = load(run(urls, tmp_path / "web.nc"))
    assert ours.sst.equals(load(run(web.folder / "sst.nc", tmp_path / "disk.nc")).sst)
    assert "Give each file's URL" in refusal(f"{web.url}/*.nc")
    assert "There is no file" in refusal(f"{web.url}/4.nc")


def test_files_that_differ_only_in_their_query_are_a_series(web, sst, tmp_path):
    def behave(handler):
        handler.file = web.folder / handler.path.partition("?file=")[2]
        handler.serve()

    for day in range(3):
        sst.isel(time=[day]).to_netcdf(web.folder / f"{day}.nc")
    web.behave, urls = behave, [f"{web.url}/download?file={day}.nc" for day in range(3)]
    ours = load(run(urls, tmp_path / "web.nc"))
    assert ours.sst.equals(load(run(web.folder / "sst.nc", tmp_path / "disk.nc")).sst)


def test_a_vrt_finds_its_tiles(web):
    write_tiff(web.folder / "a b.tif", noise(1, 40, 50), **UTM)
    rasterio.shutil.copy(web.folder / "a b.tif", web.folder / "all.vrt", driver="VRT")
    check_same(web, "all.vrt")


def test_a_url_is_no_target(web, sst):
    with pytest.raises(PoolingError, match=r"Cannot write http://127[^?]*out\.nc: a web server is"):
        run(web.folder / "sst.nc", f"{web.url}/out.nc?sig=secret")
    assert not web.seen


# What servers do


def in_pieces(handler):
    status, headers, body = handler.usual()
    framed = (b"%x\r\n%b\r\n" % (len(body), body) if body else b"") + b"0\r\n\r\n"
    handler.answer(
        status, headers | {"Content-Length": None, "Transfer-Encoding": "chunked"}, framed
    )


def with_short_ranges(handler):
    first, _, last = handler.headers["Range"].removeprefix("bytes=").partition("-")
    if first:
        handler.headers.replace_header(
            "Range", f"bytes={first}-{min(int(last or 1e9), int(first) + 2999)}"
        )
    handler.serve()


def without_suffix_ranges(handler):
    if "=-" in handler.headers["Range"]:
        del handler.headers["Range"]
    handler.serve()


def calling_everything_html(handler):
    status, headers, body = handler.usual()
    handler.answer(status, headers | {"Content-Type": "text/html"}, body)


def denying_what_it_lacks(handler):
    handler.serve() if handler.file.is_file() else handler.answer(403)


def with_a_page_for_what_it_lacks(handler):
    handler.serve() if handler.file.is_file() else send_page(handler)


def send_page(handler):
    handler.answer(200, {"Content-Type": "text/html"}, PAGE)


def without_ranges(handler):
    del handler.headers["Range"]
    handler.serve()


def storing_gzip(handler):
    """As an object store does, it cuts ranges from the compressed bytes."""
    if not handler.file.is_file():
        return handler.serve()
    status, headers, body = handler.usual(gzip.compress(handler.file.read_bytes(), mtime=0))
    return handler.answer(status, headers | {"Content-Encoding": "gzip"}, body)


@pytest.mark.parametrize(
    "behave",
    [
        in_pieces,
        with_short_ranges,
        without_suffix_ranges,
        calling_everything_html,
        denying_what_it_lacks,
        with_a_page_for_what_it_lacks,
    ],
)
def test_habits_that_change_nothing(web, sst, behave):
    web.behave = behave
    write_tiff(web.folder / "in.tif", noise(1, 40, 50), **UTM)
    for name in ("sst.nc", "sst.zarr", "old", "shards.zarr", "in.tif"):
        check_same(web, name)


@pytest.mark.parametrize("behave", [without_ranges, storing_gzip])
def test_only_unsharded_zarr_does_without_ranges(web, sst, behave):
    web.behave = behave
    check_same(web, "sst.zarr")
    check_same(web, "old")
    for name in ("sst.nc", "shards.zarr"):
        assert "does not answer range requests" in refusal(f"{web.url}/{name}")


def cut_short(handler):
    status, headers, body = handler.usual()
    handler.answer(status, headers | {"Content-Length": len(body)}, body[:-1])
    handler.close_connection = True


def cut_short_without_length(handler):
    status, headers, body = handler.usual()
    handler.answer(status, headers | {"Content-Length": None}, body[:-1])
    handler.close_connection = True


def hang_up(handler):
    handler.close_connection = True


@pytest.mark.parametrize(
    "fault", [answering(500), answering(429), cut_short, cut_short_without_length, hang_up]
)
def test_a_failure_is_tried_again_and_never_fills_a_chunk(web, sst, fault):
    faults = [fault] * 3
    web.only(CHUNK, lambda handler: (faults.pop() if faults else Handler.serve)(handler))
    check_same(web, "sst.zarr")
    assert web.seen.count(f"/sst.zarr{CHUNK}") == 4
    web.only(CHUNK, fault)
    assert "failing or out of reach" in refusal(f"{web.url}/sst.zarr", UnavailableError)


def test_retry_after_is_obeyed_within_reason(web, sst):
    faults, start = [answering(429, **{"Retry-After": 1})], time.monotonic()
    web.behave = lambda handler: (faults.pop() if faults else Handler.serve)(handler)
    assert open_store(locate(f"{web.url}/sst.nc")).size() == (web.folder / "sst.nc").stat().st_size
    assert time.monotonic() - start >= 1
    web.behave = answering(503, **{"Retry-After": formatdate(time.time() + 3600, usegmt=True)})
    assert "503 Service Unavailable" in refusal(f"{web.url}/sst.nc", UnavailableError)
    assert len(web.seen) == 3


def test_only_a_404_is_a_chunk_of_fill(web, sst):
    (web.folder / f"sst.zarr{CHUNK}").unlink()
    check_same(web, "sst.zarr")
    for behave, words in [
        (denying_what_it_lacks, "403 Forbidden"),
        (answering(410), "410 Gone"),
        (send_page, "HTML page"),
    ]:
        web.only(CHUNK, behave)
        assert words in refusal(f"{web.url}/sst.zarr")


def test_a_denied_document_is_not_taken_for_an_absent_one(web, sst):
    web.only(r"sst/\.zattrs$", answering(403))
    assert "403 Forbidden" in refusal(f"{web.url}/old/sst")


def test_what_is_no_data_says_so(web, sst):
    (web.folder / "empty.nc").touch()
    assert "it is empty" in refusal(f"{web.url}/empty.nc")
    web.behave = send_page
    for name in ("sst.nc", "sst.zarr", ""):
        assert "HTML page" in refusal(f"{web.url}/{name}")
    web.behave = lambda handler: handler.answer(302, {"Location": handler.path})
    assert "without end" in refusal(f"{web.url}/sst.nc")
    web.behave = answering(302, Location="file:///sst.nc")
    assert "to no web address" in refusal(f"{web.url}/sst.nc")


# Zarr without a listing


@pytest.mark.parametrize("version", [2, 3])
def test_without_consolidated_metadata_the_variables_are_named(web, version):
    data = ocean().assign_coords(crs=0, depth=5.0).assign(edges=(("lat", "two"), np.ones((20, 2))))
    data.lat.attrs["bounds"], data.sst.attrs["grid_mapping"] = "edges", "crs"
    for group in (None, "a/b"):
        name = f"{bool(group)}.zarr"
        data.to_zarr(web.folder / name, group=group, zarr_format=version, consolidated=False)
        assert "no consolidated metadata" in refusal(f"{web.url}/{name}", group=group)
        assert "none of 'salt'" in refusal(f"{web.url}/{name}", group=group, variables="salt")
        check_same(web, name, group=group, variables="sst")
        check_same(web, f"{name}/{group or '.'}/sst")


@pytest.mark.parametrize(
    ("process", "source", "options", "chunk"),
    [
        ("pool", "out.zarr", {}, "sst/c/0/0/0"),
        ("pool", "out.zarr/sst", {}, "sst/c/0/0/0"),
        ("pyramid", "out.zarr/1/sst", {"window": None, "levels": 2}, "1/sst/c/0/0/0"),
    ],
)
def test_a_result_s_lost_chunk_is_noticed(web, sst, process, source, options, chunk):
    spec = job(web.folder / "sst.nc", web.folder / "out.zarr", process, **options)
    run_once(spec)
    check_same(web, source)
    (web.folder / "out.zarr" / chunk).unlink()
    assert "lost a chunk" in refusal(f"{web.url}/{source}")


def test_a_pyramid_keeps_an_image_s_labels(test_data, tmp_path):
    with web_server(test_data / "data") as web:
        for name, base in (("web", web.url), ("disk", web.folder)):
            target = tmp_path / f"{name}.ome.zarr"
            run_once(job(f"{base}/mitosis_v05.ome.zarr", target, "pyramid", window=None, levels=2))
    with web_server(tmp_path) as web:
        for group in (None, "1", "labels/blobs"):
            ours = xpool.open(f"{web.url}/web.ome.zarr", group=group)
            xr.testing.assert_identical(ours, xpool.open(tmp_path / "disk.ome.zarr", group=group))


# Sources that change


def with_headers(**changes):
    def behave(handler):
        status, headers, body = handler.usual()
        own = {name.replace("_", "-"): change(headers) for name, change in changes.items()}
        handler.answer(status, headers | own if status == 206 else headers, body)

    return behave


def test_a_store_that_vanishes_is_not_read_as_fill(web, sst):
    found = xpool.open(f"{web.url}/old")
    shutil.rmtree(web.folder / "old")
    with pytest.raises(PoolingError, match="no longer there"):
        found.load()


def test_a_store_that_vanishes_fails_the_job(web, sst, tmp_path):
    spec = job(f"{web.url}/sst.zarr", tmp_path / "out.zarr", chunks={"time": 1, "lat": 50})
    with pytest.raises(PoolingError, match="vanished"):
        run_once(spec, After(1, lambda: shutil.rmtree(web.folder / "sst.zarr")))


def change_the_end(path):
    path.write_bytes(path.read_bytes()[:-4] + bytes(4))
    os.utime(path, (2e6, 2e6))


@pytest.mark.parametrize("tag", [lambda one: one.get("ETag"), lambda one: f"W/{one.get('ETag')}"])
def test_a_file_that_changes_fails_the_job(web, tmp_path, tag):
    np.save(web.folder / "in.npy", noise(4, 100, 100))
    web.behave = with_headers(ETag=tag, Last_Modified=lambda _: None)
    spec = job(f"{web.url}/in.npy", tmp_path / "out.zarr", chunks={"channel": 1})
    with pytest.raises(PoolingError, match="changed while the job ran"):
        run_once(spec, After(1, lambda: change_the_end(web.folder / "in.npy")))


def test_without_a_tag_the_date_shows_a_change(web):
    np.save(path := web.folder / "in.npy", noise(4, 100, 100))
    os.utime(path, (1e6, 1e6))
    web.behave, store = with_headers(ETag=lambda _: None), open_store(locate(f"{web.url}/in.npy"))
    before = store.stamp()
    assert store.stamp() == before
    change_the_end(path)
    assert store.stamp() != before


def test_headers_that_vary_by_themselves_are_no_change(web, sst):
    store, turns = open_store(locate(f"{web.url}/sst.nc")), count()
    for behave in (
        with_headers(ETag=lambda one: "W/" * (next(turns) % 2) + one["ETag"]),
        with_headers(Last_Modified=lambda _: formatdate(next(turns), usegmt=True)),
        with_headers(
            ETag=lambda _: None,
            Last_Modified=lambda _: formatdate(time.time() + next(turns), usegmt=True),
        ),
    ):
        web.behave = behave
        assert store.stamp() == store.stamp() is not None


# Sidecars, and the count of requests


def test_sidecars_are_read(web):
    write_tiff(web.folder / "plain.tif", noise(1, 40, 50))
    (web.folder / "plain.TFW").write_text("2\n0\n0\n-2\n101\n199\n")
    tags = '<PAMDataset><Metadata><MDI key="by">me</MDI></Metadata></PAMDataset>'
    (web.folder / "plain.tif.aux.xml").write_text(tags)
    check_same(web, "plain.tif")
    found = xpool.open(f"{web.url}/plain.tif")
    assert (found.x[0], found.data.by) == (101, "me")
    web.only(r"\.TFW$", answering(403))
    assert "403 Forbidden" in refusal(f"{web.url}/plain.tif")


def test_a_link_that_ignores_its_last_name_has_no_sidecars(web):
    def behave(handler):
        handler.file = web.folder / "in.tif"
        handler.serve()

    write_tiff(web.folder / "in.tif", noise(1, 40, 50), **UTM)
    web.behave = behave
    check_same(web, "in.tif")


@pytest.mark.parametrize(("name", "most"), [("in.tif", 20), ("sst.nc", 16), ("sst.zarr", 50)])
def test_a_small_job_takes_few_requests_and_fewer_connections(web, sst, tmp_path, name, most):
    write_tiff(web.folder / "in.tif", noise(1, 600, 600), "COG", **UTM)
    run(f"{web.url}/{name}", tmp_path / "out.nc")
    assert len(web.seen) <= most
    assert web.connections <= len(web.seen) / 2


# URLs


@pytest.mark.parametrize(
    ("name", "given", "sent"),
    [
        ("a b.nc", "a b.nc", "a%20b.nc"),
        ("a b.nc", "a%20b.nc#part", "a%20b.nc"),
        ("é+[1].nc", "é%2B[1].nc", "%C3%A9%2B[1].nc"),
        ("100%.nc", "100%.nc", "100%25.nc"),
        ("a.nc", "b/../a.nc?x=a%2Fb+c&y", "a.nc?x=a%2Fb+c&y"),
    ],
)
def test_spellings(web, name, given, sent):
    ocean().to_netcdf(web.folder / name)
    assert xpool.open(f"{web.url.upper()}/{given}").sst.equals(ocean().sst)
    assert {*web.seen} == {f"/{sent}"}


@pytest.mark.parametrize("name", ["sst.nc", "sst.zarr/", "old"])
def test_secrets_reach_the_server_and_nothing_else(web, sst, tmp_path, name, caplog):
    caplog.set_level(logging.DEBUG)
    url = f"{web.url.replace('//', '//me:secret%2F1@')}/{name}?sig=secret2"
    said = [repr(locate(url)), repr(load(run(url, tmp_path / "out.nc")).attrs)]
    assert web.logins == {f"Basic {b64encode(b'me:secret/1').decode()}"}
    assert all(path.endswith("?sig=secret2") for path in web.seen)
    for behave in (answering(401), answering(404), answering(500), send_page):
        web.behave = behave
        said.append(refusal(url))
    said.append(refusal(url.replace("%2F", "/")))
    assert "secret" not in "".join([*said, caplog.text]).replace(str(tmp_path), "")


def test_a_redirect_is_followed_without_the_login(web, sst, tmp_path):
    with web_server(tmp_path / "front") as front:
        front.behave = lambda one: one.answer(302, {"Location": f"{web.url}{one.path}?cdn=1"})
        for name in ("sst.nc", "shards.zarr"):
            assert xpool.open(f"{front.url.replace('//', '//a:b@')}/{name}").sst.equals(sst.sst)
    assert (front.logins, web.logins) == ({"Basic YTpi"}, {None})


def test_the_environment_names_a_proxy(web, sst, monkeypatch):
    """Only the proxy is asked for the name, which exists nowhere."""
    monkeypatch.setattr("xpool.storage.connections._is_this_machine", lambda host: False)
    monkeypatch.setenv("http_proxy", web.url)
    monkeypatch.setenv("no_proxy", "other.invalid")
    assert xpool.open("http://data.invalid/sst.nc").sst.equals(sst.sst)
    assert {*web.seen} == {"http://data.invalid/sst.nc"}


def test_certificates_are_verified(web, sst, tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    line = (
        "openssl req -x509 -newkey ed25519 -nodes -subj /CN=a -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run([*line.split(), "-keyout", key, "-out", certificate], check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with web_server(web.folder, tls) as unknown, web_server(web.folder, tls) as known:
        assert "name a private CA in SSL_CERT_FILE" in refusal(f"{unknown.url}/sst.nc")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "absent.pem"))
        assert "SSL_CERT_FILE are not usable" in refusal(f"{known.url}/sst.nc")
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        check_same(known, "sst.nc")
        known.behave = answering(302, Location=f"{web.url}/sst.nc")
        assert "not encrypted" in refusal(f"{known.url}/sst.nc")
    assert not unknown.seen + web.seen


# References to other files


@pytest.mark.parametrize(
    ("key", "content", "words"),
    [
        ("in", {"version": 1, "refs": {"a/0": ["a.nc", 0, 8]}}, "engine='kerchunk'"),
        ("in", {".zgroup": '{"zarr_format":2}'}, "engine='kerchunk'"),
        ("in/.zmetadata", {"metadata": {}, "record_size": 100}, "engine='kerchunk'"),
        ("in/refs/branch.main/ref.json", {"snapshot": "A"}, "icechunk.Repository.open"),
        ("in/repo", {}, "icechunk.Repository.open"),
    ],
)
def test_kerchunk_and_icechunk_are_shown_the_way(web, key, content, words):
    (web.folder / key).parent.mkdir(parents=True, exist_ok=True)
    (web.folder / key).write_text(json.dumps(content))
    for base in (web.folder, web.url):
        assert words in (said := refusal(f"{base}/in"))
        assert "xpool.pool(ds" in said


def test_other_json_is_not_called_kerchunk(web, sst):
    for key in ("old/.zmetadata", "sst.zarr/zarr.json"):
        assert "it is JSON. Give" in refusal(web.folder / key)
