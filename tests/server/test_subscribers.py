"""OGC's callbacks, to a listener on loopback."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from tests.fixtures import write_samples
from tests.harness import LONG_JOB, refusal, serving, until
from tests.jobs.test_keeping import runner_in
from tests.server.guarded import JOB, TOKEN
from tests.server.test_ogc import execute
from xpool.jobs.model import Delivery, Subscriber
from xpool.schema.request import JobSpec
from xpool.server.callable_urls import prefix_of
from xpool.server.ogc.subscribers import calling_subscribers

pytestmark = pytest.mark.slow


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.calls.append(SimpleNamespace(path=self.path, headers=self.headers, body=body))
        if self.path.endswith("/slow"):
            self.server.released.wait()
        self.send_response(self.server.statuses.pop(0) if self.server.statuses else 202)
        self.send_header("Location", "/hooks/moved")
        self.send_header("Set-Cookie", "a=b")
        self.end_headers()

    def log_message(self, *arguments):
        pass


@contextmanager
def listening(port=0):
    """It answers with each of its ``statuses`` in turn, and then with 202."""
    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/hooks"
        server.calls, server.statuses, server.released = [], [], threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.released.set()
            server.shutdown()


@pytest.fixture(scope="module")
def shared_listener():
    with listening() as server:
        yield server


@pytest.fixture
def listener(shared_listener):
    shared_listener.calls.clear()
    return shared_listener


@pytest.fixture(scope="module")
def calling(tmp_path_factory, shared_listener):
    data = write_samples(tmp_path_factory.mktemp("calling") / "data")
    flags = ("--workers", 1, "--allow-subscriber", shared_listener.url)
    with serving(data, *flags, token=TOKEN) as service:
        yield service


def subscribed(service, listener, inputs):
    urls = {f"{one}Uri": f"{listener.url}/{one}?n=1" for one in ("inProgress", "success", "failed")}
    answer = execute(service, inputs, subscriber=urls, response="document")
    return answer.raise_for_status().json()["jobID"]


def cancelled(runner, url):
    delivery = Delivery(subscriber=Subscriber("http://service/", on_failure=url))
    runner.cancel(runner.submit(JobSpec(inputs=JOB), None, delivery))


def test_the_start_and_the_results_are_told_without_the_token(calling, listener):
    job = subscribed(calling, listener, JOB)
    start, end = until(lambda: listener.calls[1:] and listener.calls)
    assert (start.path, end.path) == ("/hooks/inProgress?n=1", "/hooks/success?n=1")
    assert (start.body["jobID"], start.body["status"]) == (job, "running")
    assert end.body == calling.http.get(f"/jobs/{job}/results").json()
    assert {*end.headers} == {"Host", "Content-Type", "Content-Length"}
    assert "hooks" not in calling.http.get("/jobs").text
    assert calling.http.get("/conformance").json()["conformsTo"][-1].endswith("/conf/callback")


def test_a_cancellation_and_the_failure_that_follows_are_told(calling, listener):
    long = subscribed(calling, listener, LONG_JOB)
    waiting = subscribed(calling, listener, JOB | {"source": f"job:{long}"})
    until(lambda: listener.calls)
    calling.http.post(f"/jobs/{long}/cancel")
    ends = until(lambda: listener.calls[2:] and listener.calls[1:])
    assert {one.path for one in ends} == {"/hooks/failed?n=1"}
    assert {one.body["instance"]: one.body["type"] for one in ends} == {
        f"{calling.url}/jobs/{long}": "urn:xpool:problem:dismissed",
        f"{calling.url}/jobs/{waiting}": "urn:xpool:problem:needed-job",
    }


def test_a_url_outside_the_setting_is_refused(calling, listener):
    urls = {"successUri": listener.url, "failedUri": f"{listener.url}/../other"}
    assert "failedUri" in refusal(execute(calling, JOB, subscriber=urls), 403)


def test_by_default_nothing_is_called_and_the_job_says_so(service, listener):
    job = service.wait(subscribed(service, listener, JOB))
    assert (job["status"], listener.calls) == ("successful", [])
    assert "--allow-subscriber" in job["warnings"][0]
    assert "callback" not in service.http.get("/conformance").text


@pytest.mark.parametrize(
    ("url", "is_allowed"),
    [
        ("https://a.example/hooks", True),
        ("https://A.example:443/hooks/a%20b?up=../%25", True),
        ("http://b.example:81/any/path", True),
        ("http://a.example/hooks", False),
        ("https://a.example:444/hooks", False),
        ("https://a.example.org/hooks", False),
        ("https://a.example@c.example/hooks", False),
        ("https://me:secret@a.example/hooks", False),
        ("https://a.example/hooks2", False),
        ("https://a.example/hooks/../x", False),
        ("https://a.example/hooks/%2e%2e%2fx", False),
        ("https://a.example/hooks/%252e%252e/x", False),
        ("https://a.example/hooks/\r\nHost: c", False),
        ("http://b.example:810", False),
        ("/hooks", False),
    ],
)
def test_what_lies_under_a_prefix(url, is_allowed):
    assert bool(prefix_of(url, ["https://a.example/hooks/", "http://b.example:81"])) == is_allowed


@pytest.mark.parametrize(("status", "calls"), [(503, 2), (307, 1), (404, 1)])
def test_only_a_fault_that_may_pass_is_tried_again(data, listener, status, calls):
    listener.statuses.append(status)
    with runner_in(data) as (runner, store, _), calling_subscribers(store, [listener.url]):
        cancelled(runner, listener.url)
        until(lambda: not store.with_call_due())
    assert [one.path for one in listener.calls] == ["/hooks"] * calls


def test_a_slow_subscriber_holds_up_neither_others_nor_the_end(data, listener):
    with runner_in(data) as (runner, store, _):
        with calling_subscribers(store, [listener.url]):
            cancelled(runner, f"{listener.url}/slow")
            (slow,) = until(lambda: listener.calls and store.with_call_due())
            cancelled(runner, listener.url)
            until(lambda: store.with_call_due() == [slow], seconds=5)
        assert (len(listener.calls), store.with_call_due()) == (2, [slow])


def test_a_due_call_outlasts_a_restart_if_it_is_still_allowed(data, caplog):
    with listening() as gone:
        url, port = gone.url, gone.server_port
    with runner_in(data) as (runner, store, _), calling_subscribers(store, [url]):
        cancelled(runner, f"{url}/kept?secret=hunter2")
        cancelled(runner, f"{url}/dropped")
        until(lambda: "answered nothing" in caplog.text)
    with (
        listening(port) as listener,
        runner_in(data) as (_, store, _),
        calling_subscribers(store, [f"{url}/kept"]),
    ):
        until(lambda: not store.with_call_due())
    assert [one.path for one in listener.calls] == ["/hooks/kept?secret=hunter2"]
    assert "hunter2" not in caplog.text
