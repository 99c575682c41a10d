"""The Dask dashboard, through the service."""

import base64
import json
import re
import zlib
from contextlib import ExitStack, contextmanager

import httpx
import pytest
from distributed.dashboard.scheduler import applications

from tests.fixtures import write_samples
from tests.harness import LONG_JOB, python, refusal, serving, until
from tests.server.guarded import PREFIX, TOKEN
from tests.server.proxy import reverse_proxy
from xpool.execution.cluster.guard import PASSWORD_HEADER
from xpool.server.dashboard import _PAGES

LOOPBACK = ("--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0")
IS_LIVE = "window.Bokeh?.documents[0]?.is_idle"
# Told apart by key, since the plot drops old tasks.
NEW_TASKS = """
    Bokeh.documents[0].get_model_by_name("task_stream").renderers
        .flatMap(renderer => Array.from(renderer.data_source.data.key ?? []))
        .filter(key => key.includes("pool") && !window.earlier?.includes(key))
"""


@contextmanager
def scheduler(folder, *flags):
    file = folder / "scheduler.json"
    with python(
        "-m", "dask", "scheduler", *LOOPBACK, "--port", 0, "--scheduler-file", file, *flags
    ):
        until(lambda: file.exists() and file.read_text().endswith("}"))
        yield json.loads(file.read_text())["address"]


def see_the_task_stream_fill(chromium, service):
    with chromium.new_context() as context:
        page, answers = context.new_page(), []
        page.set_default_timeout(120_000)
        context.request.post(f"{service.url}/login", data={"token": TOKEN})
        page.on("response", lambda one: answers.append((one.status, one.url)))
        page.goto(f"{service.url}/dashboard/")
        page.wait_for_function(IS_LIVE)
        page.evaluate(f"window.earlier = {NEW_TASKS}")
        job = service.submit(**LONG_JOB)
        page.wait_for_function(f"{NEW_TASKS}.length >= 10")
        service.http.delete(f"/jobs/{job}")
        page.get_by_role("link", name="Info").click()
        page.get_by_role("link", name="://127.0.0.1").first.click()
        page.get_by_role("link", name="Logs").wait_for()
    assert not [url for status, url in answers if status >= 400 or service.url not in url]


@pytest.mark.slow
def test_the_task_stream_fills(browser, guarded):
    see_the_task_stream_fill(browser, guarded)


@pytest.mark.slow
@pytest.mark.parametrize("flags", [(), ("--dashboard-prefix", "/its/own")])
def test_an_external_schedulers_task_stream_fills(browser, tmp_path, flags):
    data = write_samples(tmp_path / "data")
    with (
        scheduler(tmp_path, *flags) as address,
        python("-m", "dask", "worker", address, *LOOPBACK, "--no-nanny", "--nthreads", 1),
        serving(data, "--scheduler", address, "--root-path", PREFIX, token=TOKEN) as service,
        reverse_proxy(httpx.URL(service.url).port, PREFIX) as service.url,
    ):
        see_the_task_stream_fill(browser, service)


@pytest.mark.slow
def test_the_dashboard_is_found_again_after_a_restart(tmp_path):
    data = write_samples(tmp_path / "data")
    with ExitStack() as stack:
        with scheduler(tmp_path, "--no-dashboard") as address:
            service = stack.enter_context(serving(data, "--scheduler", address))
            assert "no dashboard" in refusal(service.http.get("/dashboard/status"), 503)
        refusal(service.http.get("/dashboard/status"), 503)
        with scheduler(tmp_path, "--port", address.rpartition(":")[2]):
            until(lambda: service.http.get("/dashboard/status").is_success)


def test_the_scheduler_never_sees_the_token_or_the_cookie(guarded):
    page = guarded.http.get("/dashboard/status", headers={"Cookie": f"any={TOKEN}"}).text
    session = json.loads(base64.urlsafe_b64decode(re.search(r'"token":"([^"]+)"', page)[1] + "=="))
    request = zlib.decompress(base64.urlsafe_b64decode(session["__bk__zlib_"] + "==")).decode()
    assert "Host" in request
    assert TOKEN not in request
    assert PASSWORD_HEADER.lower() not in request.lower()


@pytest.mark.parametrize(
    "path",
    [
        "proxy/1/127.0.0.1/status",
        "jupyter/api",
        "api/v1/get_workers",
        "hardware",
        "statics/%2e%2e/hardware",
        "info/..%2fhardware",
        "/127.0.0.1:1/status",
    ],
)
def test_only_pages_that_show_state_are_relayed(service, path):
    assert "does not relay" in refusal(service.http.get(f"/dashboard/{path}"), 404)


def test_every_page_in_the_menu_is_relayed(service):
    assert [path for path in applications if not _PAGES.fullmatch(path[1:])] == ["/hardware"]
    assert service.http.get("/dashboard/json/counts.json").json()["workers"] == 2
    refusal(service.http.post("/dashboard/status"), 405)
