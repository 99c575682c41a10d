"""Bodies and uploads that are too large, and uploads that go wrong."""

import errno
import json
import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import httpx
import psutil
import pytest
from fastapi import FastAPI, HTTPException
from fastapi.testclient import TestClient

from tests.harness import LONG_JOB, refusal, until
from tests.samples import ocean
from tests.server.guarded import BEARER, JOB, TOKEN
from xpool.errors import BusyError, TooLargeError, UnavailableError
from xpool.server import jobs, uploads
from xpool.server.problems import answer_errors_as_problems
from xpool.server.threads import STATUS

JSON = {"Content-Type": "application/json"}
LIMITS = [("/jobs", "--max-body"), ("/login", "--max-body"), ("/uploads", "--max-upload")]


def kept_uploads(service):
    """Unlike rglob, os.walk passes over a folder that the service removes meanwhile."""
    found = os.walk(service.data / ".xpool/store/uploads")
    return {(folder, name) for folder, _, names in found for name in names}


@contextmanager
def begun(service, path, length):
    """A connection on which only the head of a request has been sent."""
    with socket.create_connection(("127.0.0.1", httpx.URL(service.direct).port), 60) as client:
        head = f"Host: x\r\nAuthorization: Bearer {TOKEN}\r\nContent-Length: {length}"
        client.sendall(f"POST {path} HTTP/1.1\r\n{head}\r\n\r\n".encode())
        yield client


def client_of(router, **caller):
    app = FastAPI()
    answer_errors_as_problems(app)
    app.include_router(router)
    app.state.caller_for = lambda _: SimpleNamespace(**caller)

    async def signed_in(scope, receive, send):
        await app({**scope, "user": "ann"}, receive, send)

    return TestClient(signed_in)


@pytest.mark.parametrize(("path", "flag"), LIMITS)
def test_a_declared_size_is_refused_before_the_body_is_sent(guarded, path, flag):
    with begun(guarded, path, 10**15) as client:
        answer = client.makefile().read()
    assert answer.startswith("HTTP/1.1 413")
    assert flag in answer


@pytest.mark.parametrize(("path", "flag"), LIMITS)
def test_an_endless_body_is_cut_off(guarded, path, flag):
    before, pieces = kept_uploads(guarded), (b" " * 2**16 for _ in range(2**14))
    url = guarded.direct + path
    response = httpx.post(url, content=pieces, headers=BEARER | JSON, trust_env=False, timeout=60)
    assert flag in refusal(response, 413)
    assert next(pieces, None)
    assert kept_uploads(guarded) == before


@pytest.mark.parametrize("path", ["/jobs", "/plans", "/processes/pool/execution"])
@pytest.mark.parametrize(
    ("members", "name"),
    [('"window": 3', "window"), ('"reduction": {"sst": "max", "s\\u0073t": "min"}', "sst")],
)
def test_a_name_is_given_once(guarded, path, members, name):
    body = f'{{"inputs": {{"source": "sst.nc", "window": 2, {members}}}}}'
    response = guarded.http.post(path, content=body, headers=JSON)
    assert f"names '{name}' more than once" in refusal(response, 422)


def test_a_media_type_must_agree_with_the_format(guarded):
    outputs = {"result": {"format": {"mediaType": "application/x-netcdf"}}}
    body = {"inputs": JOB | {"format": "Zarr"}, "outputs": outputs}
    response = guarded.http.post("/processes/pool/execution", json=body)
    assert "but format is zarr" in refusal(response, 422)


def test_a_body_as_people_type_it(guarded):
    typed = {"source": " sst.nc ", "target": "typed.nc ", "window": [2.0, 3], "reduction": "MAX "}
    plain = {"source": "sst.nc", "target": "typed.nc", "window": [2, 3], "reduction": "max"}
    plan = guarded.http.post("/plans", json={"process": "Pool", "inputs": typed}).json()
    assert plan["format"] == "netcdf"
    assert plan == guarded.http.post("/plans", json={"inputs": plain}).json()


def test_bodies_at_the_limits_pass(guarded):
    body = json.dumps({"inputs": JOB}).ljust(2**20)
    assert guarded.http.post("/plans", content=body, headers=JSON).status_code == 200
    assert guarded.http.post("/uploads", content=bytes(2**21)).json()["size"] == 2**21


@pytest.mark.slow
@pytest.mark.parametrize(
    "value",
    ["[" * 100 + "]" * 100, "[" * 500_000, '{"a":' * 900 + "1" + "}" * 900, str([1] * 150_000)],
    ids=["deep", "open", "objects", "long"],
)
def test_json_that_would_swell_is_refused(service, value):
    body = f'{{"inputs": {{"window": 2, "source": {value}}}}}'
    assert "levels" in refusal(service.http.post("/jobs", content=body, headers=JSON), 413)


def test_brackets_in_text_are_not_levels(service):
    assert "no such variable" in refusal(service.post(**JOB, variables='\\"[{' * 50), 422)


def test_a_refusal_stays_short(service):
    response = service.post(**JOB, **{f"name{number}": 1 for number in range(20_000)})
    assert "Unknown name 'name0'" in refusal(response, 422)
    assert len(response.content) < 200_000


@pytest.mark.parametrize("body", [b'{"inputs": "\xff"}', b'{"inputs": %s}' % (b"9" * 5000)])
def test_json_that_python_cannot_read(service, body):
    assert "JSON" in refusal(service.http.post("/jobs", content=body, headers=JSON), 422)


def test_an_upload_is_removed(guarded):
    before = kept_uploads(guarded)
    content = bytes(ocean(times=100, rows=100).to_netcdf(engine="h5netcdf"))
    source = guarded.http.post("/uploads", content=content).json()["source"]
    route = f"/uploads/{source.removeprefix('upload:')}"
    job = guarded.submit(**LONG_JOB | {"source": source})
    assert job in refusal(guarded.http.delete(route), 409)
    guarded.http.delete(f"/jobs/{job}")
    assert guarded.http.delete(route).status_code == 204
    assert kept_uploads(guarded) == before
    refusal(guarded.http.delete(route), 404)
    assert "was removed" in refusal(guarded.post(**JOB | {"source": source}), 422)


def test_an_upload_that_breaks_off_leaves_nothing(guarded):
    before = kept_uploads(guarded)
    with begun(guarded, "/uploads", 1000) as client:
        client.sendall(b"half")
        until(lambda: kept_uploads(guarded) != before)
    until(lambda: kept_uploads(guarded) == before)


@pytest.mark.skipif(not hasattr(psutil.Process, "rlimit"), reason="needs Linux")
def test_an_upload_that_finds_no_room_leaves_nothing(guarded):
    process, before = psutil.Process(guarded.process.pid), kept_uploads(guarded)
    usual = process.rlimit(psutil.RLIMIT_FSIZE)
    process.rlimit(psutil.RLIMIT_FSIZE, (2**20, usual[1]))
    try:
        response = guarded.http.post(f"{guarded.direct}/uploads", content=bytes(2**21))
    finally:
        process.rlimit(psutil.RLIMIT_FSIZE, usual)
    assert "disk is full" in refusal(response, 503)
    assert kept_uploads(guarded) == before


@pytest.mark.parametrize("step", ["open", "write", "close"])
def test_a_full_disk_is_named_and_no_step_holds_up_the_event_loop(step):
    threads = []

    def reach(name):
        threads.append(threading.current_thread().name)
        if name == step:
            raise OSError(errno.ENOSPC, "No space left on device")

    @contextmanager
    def new_upload(name, temporary):
        reach("open")
        yield "upload:0", SimpleNamespace(write=lambda data: reach("write"), size=1)
        reach("close")

    client = client_of(uploads.router(), new_upload=new_upload, check_space=lambda _: None)
    assert "disk is full" in refusal(client.post("/uploads", content=b"x"), 503)
    assert set(threads) == {"AnyIO worker thread"}


@pytest.mark.parametrize(
    ("kind", "status", "retry"),
    [(TooLargeError, 422, None), (BusyError, 429, "5"), (UnavailableError, 503, "5")],
)
def test_each_refusal_has_its_status(kind, status, retry):
    def submit(spec, key):
        raise kind("The cause.")

    client = client_of(jobs.router(lambda: False), submit=submit)
    response = client.post("/jobs", json={"inputs": JOB})
    assert refusal(response, status) == "The cause."
    assert response.headers.get("retry-after") == retry


def test_status_is_answered_while_plans_hold_every_thread():
    entered, release = [], threading.Event()

    def plan(spec):
        entered.append(spec)
        release.wait()
        raise TooLargeError("Too large.")

    async def poll_job(job_id):
        await STATUS.run(int)
        raise HTTPException(404, job_id)

    client = client_of(jobs.router(lambda: False), dry_run=plan, poll_job=poll_job)
    with client, ThreadPoolExecutor(51) as pool:
        try:
            plans = [pool.submit(client.post, "/plans", json={"inputs": JOB}) for _ in range(50)]
            until(lambda: len(entered) >= 16)
            refusal(pool.submit(client.get, "/jobs/none").result(60), 404)
            assert len(entered) == 16
        finally:
            release.set()
        assert {one.result().status_code for one in plans} == {422}
