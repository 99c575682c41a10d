"""Events, logs, and the links that lead to them from behind a reverse proxy."""

import json
import logging
import signal
import sys

import pytest
import xarray as xr

from tests.fixtures import write_samples
from tests.harness import LONG_JOB, refusal, serving, until
from tests.server.guarded import BEARER, JOB, PREFIX, log_entries
from xpool.server.logs import Formatter, redact


def documents(response):
    assert response.headers["content-type"].startswith("text/event-stream")
    return (json.loads(line[5:]) for line in response.iter_lines() if line.startswith("data:"))


def test_events_follow_a_job_to_its_end(guarded):
    job = guarded.submit(**LONG_JOB)
    with guarded.http.stream("GET", f"/jobs/{job}/events") as response:
        events = documents(response)
        assert next(events)["status"] in ("accepted", "running")
        changes = [next(events) for _ in range(3)]
        guarded.http.post(f"/jobs/{job}/cancel")
        *_, last = events
    assert len({one["updated"] for one in changes}) == 3
    assert last == guarded.job(job)
    assert last["status"] == "dismissed"
    assert list(documents(guarded.http.get(f"/jobs/{job}/events"))) == [last]
    refusal(guarded.http.get("/jobs/none/events"), 404)


@pytest.mark.slow
def test_watchers_hold_no_thread_and_end_cleanly_with_the_service(tmp_path):
    log = tmp_path / "log"
    with (
        log.open("w") as stderr,
        serving(write_samples(tmp_path / "data"), "--workers", 1, stderr=stderr) as service,
    ):
        request = service.http.build_request("GET", f"/jobs/{service.submit(**LONG_JOB)}/events")
        streams = [documents(service.http.send(request, stream=True)) for _ in range(80)]
        assert all(next(one) for one in streams)
        service.process.send_signal(signal.SIGTERM)
        # A stream that is cut, and not ended, raises here.
        assert {event["status"] for one in streams for event in one} <= {"accepted", "running"}
        service.process.wait(60)
    assert "ERROR" not in log.read_text()


def test_every_link_leads_through_the_proxy(guarded):
    response = guarded.post(**JOB)
    job = guarded.wait(response.json()["jobID"])
    assert response.headers["location"] == f"{PREFIX}/jobs/{job['jobID']}"
    guarded.run(**JOB)
    pages = [guarded.http.get(path).json() for path in ("/", "/jobs?limit=1", "/processes?limit=1")]
    for link in (link for page in (job, *pages) for link in page["links"]):
        assert link["href"].startswith(f"{guarded.url}/")
        answer = guarded.http.get(link["href"], headers={"Accept": link["type"]})
        assert answer.status_code == 200, link
    href = guarded.href(job["jobID"])
    assert href.startswith(guarded.url)
    assert xr.open_zarr(href, storage_options={"headers": BEARER}).sst.shape == (3, 10, 18)


@pytest.mark.parametrize("path", ["/jobs/", "/dashboard", "/dashboard/", "/dashboard/info"])
def test_redirects_stay_under_the_prefix(guarded, path):
    answer = guarded.http.get(path, follow_redirects=True).raise_for_status()
    assert answer.history
    assert str(answer.url).startswith(guarded.url + path.rstrip("/"))


def test_a_proxy_may_leave_the_prefix_on_and_end_tls(guarded):
    headers = {"X-Forwarded-Proto": "https", "X-Forwarded-Host": "pool.test, inner.test"}
    links = guarded.http.get(f"{guarded.direct}/jobs", headers=headers).json()["links"]
    assert links[0]["href"] == f"https://pool.test{PREFIX}/jobs"


def test_the_log_is_json_and_names_the_job(guarded):
    job = guarded.run(**JOB)
    entries = until(lambda: [one for one in log_entries(guarded) if one.get("job") == job])
    assert entries[0].keys() == {"time", "level", "logger", "message", "job", "user"}


@pytest.mark.slow
def test_workers_log_as_the_service_does(tmp_path):
    (tmp_path / "noisy.py").write_text(
        "import logging\nfrom functools import partial\n"
        "from tornado.ioloop import PeriodicCallback\n"
        "def dask_setup(worker):\n"
        "    log = partial(logging.getLogger('distributed.worker').error, 'A\\nB')\n"
        "    worker.periodic_callbacks['noise'] = PeriodicCallback(log, 500)\n"
    )
    preload = {"DASK_DISTRIBUTED__WORKER__PRELOAD": json.dumps([str(tmp_path / "noisy.py")])}
    flags, log = ("--workers", 1, "--log-format", "json"), tmp_path / "log"
    with (
        log.open("w") as file,
        serving(tmp_path, *flags, variables=preload, stderr=file) as service,
    ):
        service.log = log
        until(lambda: "A\nB" in [one["message"] for one in log_entries(service)])


def test_text_entries_name_the_job_and_hide_secrets():
    try:
        raise OSError("Cannot read s3://bucket/a.nc?signature=hunter2")
    except OSError:
        fields = {"msg": "No file 'a\nb' in s3://key:hunter2@bucket", "exc_info": sys.exc_info()}
    record = logging.makeLogRecord(fields | {"name": "xpool", "levelname": "ERROR", "job": "42"})
    first, *rest = Formatter(as_json=False).format(record).splitlines()
    assert first.endswith("ERROR xpool job=42 No file 'a")
    assert rest[0] == "  b' in s3://***@bucket"
    assert rest[-1] == "  OSError: Cannot read s3://bucket/a.nc?***"


def test_urls_without_secrets_are_shown_whole():
    text = "tcp://[::1]:8786, http://pool.test:8000/user/me@home/, s3://bucket: a, s3://b/a?:c.nc"
    assert redact(text) == text
