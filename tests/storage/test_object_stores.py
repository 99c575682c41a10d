"""What readers ask of an object store, and what they make of one that fails."""

import http.client
import pickle
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import numpy as np
import pytest
import rasterio
from numpy.testing import assert_array_equal
from upath import UPath

from tests.formats.helpers import opened, upload, write_tiff
from tests.formats.layouts import LAYOUTS, noise
from tests.s3 import SECRET
from xpool import PoolingError
from xpool.errors import UnavailableError
from xpool.formats.zarr.reader import is_store
from xpool.sources.series import join_files
from xpool.storage.faults import storage_faults
from xpool.storage.objects import ObjectStore

VALUES = noise(2, 256, 256)
KINDS = ["zarr3", "zarr2", "shards", "deflated zip", "netcdf4", "netcdf3", "tiles", "npy"]
FAULTS = {403: "denies access", 500: "failing or out of reach", None: "failing or out of reach"}


class Relay(BaseHTTPRequestHandler):
    """Stands before the S3 server, and fails the requests whose path has `server.failing`."""

    def do_GET(self):
        server = self.server
        if server.failing is not None and server.failing in self.path:
            return server.status and self.refuse(server.status)
        server.on_request()
        upstream = http.client.HTTPConnection(server.upstream)
        upstream.request(self.command, self.path, headers=dict(self.headers))
        answer = upstream.getresponse()
        body = answer.read()
        upstream.close()
        server.sizes.append(len(body))
        headers = {k: v for k, v in answer.getheaders() if k != "Transfer-Encoding"}
        return self.answer(answer.status, headers, body)

    do_HEAD = do_GET

    def refuse(self, status):
        code = {403: "AccessDenied", 500: "InternalError"}[status]
        self.answer(status, {}, f"<Error><Code>{code}</Code></Error>".encode())

    def answer(self, status, headers, body):
        self.send_response_only(status)
        for header in ({"Content-Length": len(body)} | headers).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 64

    def handle_error(self, *_):
        """Readers hang up on requests that they no longer need."""

    def serve(self, path):
        endpoint = f"http://127.0.0.1:{self.server_port}"
        once = {"retries": {"total_max_attempts": 1}}
        place = str(upload(path, self.folder))
        return UPath(place, endpoint_url=endpoint, use_listings_cache=False, config_kwargs=once)


@pytest.fixture(scope="module")
def running(s3_endpoint):
    with Server(("127.0.0.1", 0), Relay) as server:
        server.upstream = urlsplit(s3_endpoint).netloc
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def relay(running, s3, monkeypatch):
    # Only readers try once: a new server fails some of the first writes.
    monkeypatch.setattr(s3.fs, "retries", s3.fs.retries)
    monkeypatch.setattr(type(s3.fs), "retries", 1)
    running.folder, running.failing, running.sizes, running.on_request = s3, None, [], lambda: None
    return running


@pytest.mark.parametrize("layout", KINDS)
@pytest.mark.slow
def test_a_failing_store_is_never_damage_or_missing_data(tmp_path, relay, layout):
    place = relay.serve(LAYOUTS[layout](tmp_path / "in", VALUES, 64))
    variable = opened(place)["data"]
    assert SECRET.encode() not in pickle.dumps(variable)
    relay.failing = "/"
    for relay.status, message in FAULTS.items():
        for attempt in (lambda: opened(place), lambda: is_store(place), variable.to_numpy):
            with pytest.raises(PoolingError, match=message) as caught, storage_faults():
                attempt()
            assert isinstance(caught.value, UnavailableError) == (relay.status != 403)


@pytest.mark.parametrize(
    ("layout", "key"),
    [("zarr3", "c/1/1/1"), ("zarr2", ".zattrs"), ("shards", "c/1"), ("tiles", ".aux.xml")],
)
def test_one_denied_key_is_not_a_missing_one(tmp_path, relay, layout, key):
    (tmp_path / "in.aux.xml").write_text("<PAMDataset/>")
    relay.serve(tmp_path / "in.aux.xml")
    place = relay.serve(LAYOUTS[layout](tmp_path / "in", VALUES, 64))
    relay.failing, relay.status = key, 403
    with pytest.raises(PoolingError, match="denies access"), storage_faults():
        opened(place).load()


@pytest.mark.parametrize("layout", KINDS)
def test_a_source_that_vanishes_is_not_missing_data(tmp_path, s3, layout):
    variable = opened(upload(LAYOUTS[layout](tmp_path / "in", VALUES, 128), s3))["data"]
    s3.fs.rm(s3.path, recursive=True)
    with pytest.raises(FileNotFoundError):
        variable.to_numpy()


@pytest.mark.parametrize("layout", ["zarr3", "shards"])
def test_an_unwritten_chunk_is_fill_and_an_empty_one_an_error(tmp_path, s3, layout):
    place = upload(LAYOUTS[layout](tmp_path / "in", VALUES, 128, fill_value=7), s3)
    (place / "c/0/0/0").unlink()
    assert opened(place)["data"][0, 0, 0] == 7
    (place / "c/0/0/0").write_bytes(b"")
    with pytest.raises((ValueError, EOFError)):
        opened(place).load()


@pytest.mark.slow
@pytest.mark.parametrize("layout", [*KINDS, "zipped shards", "contiguous netcdf4", "strips"])
def test_a_box_fetches_little_more_than_itself_in_few_requests(tmp_path, relay, layout):
    values = noise(8, 1024, 1024)
    variable = opened(relay.serve(LAYOUTS[layout](tmp_path / "in", values, 256)))["data"]
    assert sum(relay.sizes) < values.nbytes / 16
    relay.sizes.clear()
    assert_array_equal(variable[5], values[5])
    assert sum(relay.sizes) < 2.5 * values[5].nbytes
    assert len(relay.sizes) < 30


@pytest.mark.parametrize("layout", ["zarr3", "shards", "npy", "netcdf3"])
def test_requests_overlap(tmp_path, relay, layout):
    values = noise(4, 512, 512)
    variable = opened(relay.serve(LAYOUTS[layout](tmp_path / "in", values, 256)))["data"]
    # It lets a request pass only together with another.
    relay.on_request = threading.Barrier(2, timeout=20).wait
    assert_array_equal(variable, values)


@pytest.mark.parametrize("layout", ["tiles", "deflated zip"])
def test_tiles_that_lie_apart_are_fetched_together(tmp_path, relay, monkeypatch, layout):
    values = noise(1, 1024, 1024)
    variable = opened(relay.serve(LAYOUTS[layout](tmp_path / "in", values, 256)))["data"]
    rounds, fetch = [], ObjectStore.read_ranges
    monkeypatch.setattr(
        ObjectStore, "read_ranges", lambda *given: rounds.append(1) or fetch(*given)
    )
    assert_array_equal(variable[:, :, 256:512], values[:, :, 256:512])
    assert len(rounds) <= 2


def test_a_series_on_s3(tmp_path, s3):
    places = [upload(write_tiff(tmp_path / f"{n}.tif", VALUES[n, None]), s3) for n in (0, 1)]
    series = join_files([(place.name, opened(place)) for place in places])
    assert_array_equal(pickle.loads(pickle.dumps(series))["data"][:, 0], VALUES)


@pytest.mark.parametrize("remote", [False, True])
def test_sidecars_are_read(tmp_path, request, remote):
    path = write_tiff(tmp_path / "in.tif", np.uint8([[[1, 2], [3, 4]]]))
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False), rasterio.open(path, "r+") as raster:
        raster.write_mask(np.array([[True, False], [True, True]]))
    (tmp_path / "in.TFW").write_text("10\n0\n0\n-10\n5\n95\n")
    (tmp_path / "in.tif.aux.xml").write_text("<PAMDataset><SRS>EPSG:32618</SRS></PAMDataset>")
    if remote:
        path = upload(tmp_path, request.getfixturevalue("s3")) / "in.tif"
    dataset = opened(path)
    assert_array_equal(dataset["data"], [[[1, np.nan], [3, 4]]])
    assert (dataset.y.values.tolist(), dataset.rio.crs.to_epsg()) == ([95, 85], 32618)
