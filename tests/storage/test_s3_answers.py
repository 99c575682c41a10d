"""Jobs on a real S3 server, some of whose answers are replaced by those that S3 documents."""

import http.client
import pickle
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import s3fs

import xpool
from tests.harness import python
from tests.running import After, job, load, run, run_once
from tests.s3 import open_uploads
from tests.samples import assert_same_bits, ocean
from xpool.errors import ConflictError, UnavailableError
from xpool.execution.watching import StoppedError
from xpool.results import locks, publishing
from xpool.results.staging import discard_staging, staged
from xpool.storage import objects
from xpool.storage.paths import locate

SOURCE = ocean(times=6, rows=4, columns=4)
POOLED = xpool.pool(SOURCE, window=2, engine="numpy").sst


class Relay(BaseHTTPRequestHandler):
    """``server.fault(request)`` gives a status and a code, or None to pass the request on."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if fault := self.server.fault(self):
            status, headers = fault[0], {}
            body = f"<Error><Code>{fault[1]}</Code></Error>".encode()
        else:
            status, headers, body = self.forward()
        self.send_response_only(status)
        for header in ({"Content-Length": len(body)} | headers).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def forward(self):
        upstream = http.client.HTTPConnection(self.server.upstream)
        upstream.request(self.command, self.path, self.body, dict(self.headers))
        answer = upstream.getresponse()
        headers = {key: one for key, one in answer.getheaders() if key != "Transfer-Encoding"}
        body = answer.read()
        upstream.close()
        return answer.status, headers, body

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay


@pytest.fixture
def source(tmp_path):
    SOURCE.to_netcdf(tmp_path / "in.nc")
    return tmp_path / "in.nc"


@pytest.fixture
def relay(s3, s3_endpoint, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as server:
        server.upstream, server.fault = s3_endpoint.removeprefix("http://"), lambda _: None
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        s3fs.S3FileSystem.clear_instance_cache()
        server.folder = locate(str(s3))
        yield server
        s3fs.S3FileSystem.clear_instance_cache()
        server.shutdown()


def failing_first_tries(status=500, code="InternalError"):
    seen = set()

    def fault(request):
        is_new = (request.command, request.path) not in seen
        seen.add((request.command, request.path))
        return (status, code) if is_new else None

    return fault


@pytest.mark.slow
def test_every_request_of_a_job_is_repeated(source, relay):
    (relay.folder / "in.nc").write_bytes(source.read_bytes())
    relay.fault = failing_first_tries()
    run_once(job(relay.folder / "in.nc", relay.folder / "out.zarr"))
    assert_same_bits(load(relay.folder / "out.zarr").sst, POOLED)


@pytest.mark.parametrize("answer", [(500, "InternalError"), (502, ""), (503, "ServiceUnavailable")])
def test_a_passing_failure_is_not_seen(relay, answer):
    relay.fault = failing_first_tries(*answer)
    (relay.folder / "a").write_bytes(b"a")
    assert (relay.folder / "a").read_bytes() == b"a"


@pytest.mark.slow
def test_nor_in_a_worker_that_only_unpickles_the_place(relay):
    (relay.folder / "a").write_bytes(b"a")
    relay.fault = failing_first_tries()
    script = f"import pickle; print(pickle.loads({pickle.dumps(relay.folder / 'a')}).read_text())"
    with python("-c", script, stdout=-1) as process:
        assert process.stdout.read() == "a\n"


@pytest.mark.parametrize("code", ["ExpiredToken", "InvalidToken", "TokenRefreshRequired"])
def test_expired_credentials_are_named(source, relay, tmp_path, code):
    relay.fault = lambda _: (400, code)
    for places in ((relay.folder / "in.nc", tmp_path / "a.nc"), (source, relay.folder / "a.nc")):
        with pytest.raises(xpool.PoolingError, match="credentials"):
            run(*places)


@pytest.mark.parametrize(
    "answer", [(412, "PreconditionFailed"), (409, "ConditionalRequestConflict")]
)
def test_a_lease_that_another_took_first(relay, answer):
    relay.fault = lambda request: request.headers["If-None-Match"] and answer
    with pytest.raises(ConflictError, match="Another job"), locks.locked(relay.folder, "me", "a"):
        pass


@pytest.mark.parametrize("status", [500, 501])
def test_a_lease_whose_answer_is_lost_or_whose_condition_is_unknown(relay, status):
    def fault(request):
        if request.headers["If-None-Match"]:
            relay.fault = lambda _: None
            return (501, "NotImplemented") if status == 501 else request.forward() and (500, "")
        return None

    relay.fault = fault
    with (
        locks.locked(relay.folder, "me", "a"),
        pytest.raises(ConflictError),
        locks.locked(relay.folder, "other", "a"),
    ):
        pass


def test_publishing_carries_on_where_it_stopped(source, s3, monkeypatch):
    copied, copy = [], objects.ObjectStore.copy

    def fail_once(result, target, keys):
        copied.extend(keys := list(keys))
        if "sst/c/5/0/0" in keys and copied.count("sst/c/5/0/0") == 1:
            raise UnavailableError("out of reach")
        copy(result, target, keys)

    monkeypatch.setattr(objects, "_PAGE", 3)
    monkeypatch.setattr(objects.ObjectStore, "copy", fail_once)
    spec = job(source, s3 / "out.zarr", chunks={"time": 1})
    with pytest.raises(UnavailableError):
        run_once(spec)
    run_once(spec)
    assert copied.count("sst/c/0/0/0") == 1
    assert_same_bits(load(s3 / "out.zarr").sst, POOLED)


def begin_upload(place):
    key = place.path.removeprefix("xpool/")
    place.fs.call_s3("create_multipart_upload", Bucket="xpool", Key=key)
    return key


@pytest.mark.parametrize("then", ["resumed", "discarded"])
@pytest.mark.parametrize("phase", ["filling", "publishing"])
def test_multipart_uploads_of_a_killed_job_are_aborted(source, s3, monkeypatch, phase, then):
    def kill(*_):
        raise StoppedError

    spec = job(source, target := s3 / "out.nc")
    with monkeypatch.context() as patch, pytest.raises(StoppedError):
        patch.setattr(publishing, "publish", kill)
        run_once(spec, After(0) if phase == "filling" else None)
    with staged(target, "job") as staging:
        begin_upload(staging.space.result if phase == "filling" else target)
    anothers = begin_upload(s3 / "out.nc.mine")
    if then == "resumed":
        run_once(spec)
    else:
        discard_staging(target, "job")
    assert open_uploads(s3) == [anothers]


def test_a_job_needs_no_right_to_list_uploads(source, relay):
    relay.fault = lambda request: "?uploads" in request.path and (403, "AccessDenied")
    assert_same_bits(run(source, relay.folder / "out.nc").sst, POOLED)
