"""A data root on a web server, which neither a name nor a redirect can leave."""

import pytest
import rasterio.shutil

from tests.fixtures import write_samples
from tests.formats.helpers import UTM, write_tiff
from tests.formats.layouts import noise
from tests.harness import refusal, serving
from tests.web import Handler, web_server
from xpool.server.settings import Settings

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("web")
    with web_server(folder / "www") as web, web_server(folder / "www") as other:
        for name in ("open", "opener"):
            write_samples(web.folder / name)
        root = f"{web.url.replace('//', '//me:secret@')}/open/"
        flags = ("--data", root, "--data", ".", "--data", f"{web.url}/opener/sst.zarr")
        with serving(write_samples(folder / "data"), "--workers", 1, *flags) as service:
            yield service, web, other


@pytest.fixture
def service(running):
    service, web, other = running
    web.behave = Handler.serve
    for record in (web.seen, web.logins, other.seen):
        record.clear()
    yield service
    assert not other.seen


@pytest.fixture
def web(running):
    return running[1]


@pytest.fixture
def other(running):
    return running[2]


def redirect(old, new):
    return lambda one: one.answer(302, {"Location": new + one.path.removeprefix(old)})


@pytest.mark.parametrize("name", ["sst.nc", "sst.zarr"])
def test_workers_read_with_the_root_s_login(service, web, name):
    expected = service.open(service.run(source=str(service.data / name), window=2, engine="numpy"))
    for source in (name, f"{web.url}/open/{name}"):
        job = service.run(source=source, window=2, engine="numpy")
        assert service.open(job).sst.identical(expected.sst)
    assert service.http.get(f"/jobs/{job}/preview").is_success
    assert web.logins == {"Basic bWU6c2VjcmV0"}


@pytest.mark.parametrize(
    "source",
    [
        "../opener/sst.nc",
        "{web}/opener/sst.nc?sig=secret",
        "{web}/open/../opener/sst.nc",
        "{web}/open/%2e%2E/opener/sst.nc",
        "{web}/open/..%2fopener/sst.nc",
        "{web}/open/%252e%252e/opener/sst.nc",
        "{web}/open/..\\opener/sst.nc",
        "{web}/open/..;/opener/sst.nc",
        "{web}/open%2fsst.nc",
        "{other}/open/sst.nc",
        "{web}@{host}/open/sst.nc",
        "{other}/?{web}/open/sst.nc",
    ],
)
def test_no_name_leaves_the_root(service, web, other, source):
    source = source.format(web=web.url, other=other.url, host=other.url.removeprefix("http://"))
    said = refusal(service.post(source=source, window=2), 403)
    assert "outside the data roots" in said
    assert "secret" not in said
    assert not web.seen


def test_a_redirect_is_followed_only_inside_the_roots(service, web, other):
    web.only("^/open/moved", redirect("/open/moved", "/open"))
    service.run(source="moved/sst.zarr", window=2, engine="numpy")
    for place in (f"{other.url}/open", "/opener", "/open/%2e%2e/opener"):
        web.only("^/open/", redirect("/open", place))
        assert "redirects" in refusal(service.post(source="sst.nc", window=2), 403)
    assert not any("opener" in path for path in web.seen)


def test_a_worker_follows_no_redirect_out(service, web, other):
    web.only("/sst/c/", redirect("", other.url))
    job = service.wait(service.submit(source="sst.zarr", window=2, engine="numpy"))
    assert job["status"] == "failed"
    assert "which is outside the data roots" in job["message"]


def test_a_vrt_s_tile_cannot_lead_out(service, web, other):
    tile, vrt = web.folder / "open/a.tif", service.data / "a.vrt"
    rasterio.shutil.copy(write_tiff(tile, noise(1, 8, 8), **UTM), vrt, driver="VRT")
    vrt.write_text(vrt.read_text().replace(str(web.folder), f"/vsicurl/{web.url}"))
    service.run(source=str(vrt), window=2, engine="numpy")
    web.behave = redirect("", other.url)
    assert "redirects" in refusal(service.post(source=str(vrt), window=2), 403)


def test_a_web_root_takes_no_target(service):
    response = service.post(source="sst.nc", target="out.nc", window=2)
    assert "a web server is only read" in refusal(response, 422)


def test_the_picker_says_that_there_is_no_listing(service, web):
    first, _, store = service.http.get("/folders").json()["entries"]
    assert (first["name"], first["kind"], store["kind"]) == (f"{web.url}/open", "folder", "store")
    assert "Type the URL" in refusal(service.http.get("/folders", params={"path": "."}), 422)
    assert service.http.get("/folders", params={"path": "sst.zarr"}).json()["is_store"]


def test_settings(monkeypatch):
    roots = ["http://127.0.0.1:81/a", ".", "https://me:1@[::1]:82", "https://a.test/?sig=b"]
    monkeypatch.setenv("XPOOL_DATA", ":".join(roots))
    assert Settings().data == roots
    with pytest.raises(ValueError, match="only read"):
        Settings(store=roots[0])
