"""A service that is away, busy or not what it seems."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import pytest

import xpool
from tests.client.conftest import TOKEN
from tests.client.proxy import Handler, answering, proxy_to
from tests.harness import serving, until
from tests.samples import assert_same_bits, ocean

pytestmark = pytest.mark.slow


SMALL = {"window": 2, "engine": "numpy"}


def test_a_lost_answer_submits_nothing_twice(proxy):
    before = len(proxy.client.jobs())
    proxy.faults += [Handler.forward, answering(502)]
    job = proxy.client.submit(source="sst.nc", target="once.zarr", **SMALL).wait()
    assert proxy.seen.count("POST /prefix/jobs") == 3
    assert [one.id for one in proxy.client.jobs()][: -before or None] == [job.id]


def test_an_upload_is_sent_again_from_its_start(proxy):
    proxy.faults.append(Handler.forward)
    job = proxy.client.submit(source=proxy.client.upload(ocean()), **SMALL)
    assert_same_bits(job.wait().open().sst.load(), xpool.pool(ocean(), **SMALL).sst)


@pytest.mark.parametrize("when", [lambda: "1", lambda: formatdate(time.time() + 2, usegmt=True)])
def test_retry_after_is_honoured(proxy, when):
    began = time.monotonic()
    proxy.faults.append(answering(429, {"Retry-After": when()}))
    job = proxy.client.submit(source="sst.nc", **SMALL)
    assert time.monotonic() - began >= 1
    job.wait()


def test_a_wait_beyond_patience_raises_the_services_words(proxy):
    problem = b'{"title": "Too Many Requests", "status": 429, "detail": "The queue is full."}'
    proxy.faults.append(answering(429, {"Retry-After": "3600"}, problem))
    with pytest.raises(xpool.ServiceError, match=r"^The queue is full\.$") as refusal:
        proxy.client.submit(source="sst.nc", **SMALL)
    assert refusal.value.status == 429


def test_a_redirect_is_not_followed(proxy, guarded):
    with proxy_to(guarded.url) as other:
        proxy.faults.append(answering(307, {"Location": f"{other.url}/jobs"}))
        with pytest.raises(xpool.ServiceError, match=other.url):
            proxy.client.jobs()
        assert other.seen == []


def test_what_is_no_service(proxy):
    proxy.faults.append(answering(200, {}, b"<html>Sign in</html>"))
    with pytest.raises(xpool.ServiceError, match="does not answer as an xpool service"):
        proxy.client.jobs()
    with pytest.raises(xpool.ServiceError, match="speaks HTTPS"):
        xpool.Client(proxy.url.replace("http", "https")).jobs()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        client = xpool.Client(f"http://127.0.0.1:{closed.getsockname()[1]}", patience=0.2)
        with pytest.raises(xpool.ServiceError, match="Cannot reach"):
            client.jobs()


def test_it_rides_out_a_kill_and_a_restart(tmp_path, caplog):
    source = ocean(times=40)
    source.to_netcdf(tmp_path / "sst.nc")
    with ThreadPoolExecutor() as threads:
        with serving(tmp_path, "--workers", 1, token=TOKEN) as first:
            client = xpool.Client(first.url, TOKEN)
            running = client.submit(source="sst.nc", chunks={"time": 1, "lat": 10}, **SMALL)
            until(lambda: client.job(running.id).progress)
            first.process.kill()
        waiting = threads.submit(running.wait)
        submitting = threads.submit(client.submit, source="sst.nc", **SMALL)
        until(lambda: caplog.text.count("Trying again") == 2)
        with serving(tmp_path, "--workers", 1, "--port", first.url.split(":")[-1], token=TOKEN):
            for job in (waiting.result(), submitting.result().wait()):
                assert_same_bits(job.open().sst.load(), xpool.pool(source, **SMALL).sst)
            assert len(client.jobs()) == 2
