"""The machine's other users get nothing."""

import os
import re
import socket
import stat
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import psutil
import pytest

from tests.fixtures import write_samples
from tests.harness import Service, python, refusal, serving
from tests.server.guarded import JOB
from tests.server.strangers import as_nobody, greeting, needs_second_account, status_for_nobody
from xpool.execution.cluster.embedded import _private_scratch
from xpool.execution.cluster.keys import write_keys
from xpool.jobs.files import Files
from xpool.server.accounts import is_own_account, tells_accounts
from xpool.server.privacy import create_state, make_private
from xpool.server.settings import Settings

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux names a socket's owner")
UPGRADE = ["Connection: Upgrade", "Upgrade: websocket", "Sec-WebSocket-Version: 13"]
UPGRADE += ["Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA=="]
ON_ANOTHER_SYSTEM = """
from xpool.cli import main
from xpool.server import accounts
accounts._owner = lambda *ends: None
main()
"""


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def listening(host):
    try:
        return socket.create_server((host, 0), family=socket.getaddrinfo(host, 0)[0][0])
    except OSError:
        pytest.skip(f"this machine has no {host}")


@contextmanager
def serving_with_a_link(data):
    """As on a system that cannot tell who calls."""
    arguments = ("-c", ON_ANOTHER_SYSTEM, "serve", "--port", 0, "--workers", 1)
    variables = os.environ | {"XPOOL_TOKEN": ""}
    with python(*arguments, cwd=data, env=variables, stdout=subprocess.PIPE) as process:
        service = Service(process, data)
        service.link = process.stdout.readline().split()[-1]
        service.token = process.stdout.readline().strip().partition("XPOOL_TOKEN=")[2]
        with service.http:
            yield service


def check_nobody_is_refused(service):
    url, job = service.url, service.run(**JOB)
    result = f"/jobs/{job}/results/result.zarr/zarr.json"
    for path in ("/jobs", "/folders", "/metrics", "/docs", "/dashboard/status", result):
        assert service.http.get(path).is_success
        assert status_for_nobody(url + path, "-H", "X-Forwarded-For: 127.0.0.1") == 403
    assert status_for_nobody(f"{url}/uploads", "-d", "x") == 403
    assert status_for_nobody(f"{url}/jobs", "-H", "Authorization: Bearer any") == 403
    page = service.http.get("/dashboard/status").text
    session = re.search(r'"token":"([^"]+)"', page)[1]
    upgrade = [f"-H{one}" for one in (*UPGRADE, f"Sec-WebSocket-Protocol: bokeh, {session}")]
    assert status_for_nobody(f"{url}/dashboard/status/ws", *upgrade) == 403
    assert status_for_nobody(f"{url}/health") == 200
    token = service.http.get(f"/jobs/{job}/read-token").json()["token"]
    assert status_for_nobody(url + result, "-H", f"Authorization: Bearer {token}") == 200


@needs_second_account
def test_without_a_token_another_account_is_refused(service):
    check_nobody_is_refused(service)


@pytest.mark.slow
@needs_second_account
def test_over_ipv6_and_with_an_older_open_state_folder():
    listening("::1").close()
    with TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        data = write_samples(Path(folder, "data"))
        (data / ".xpool/store/uploads").mkdir(parents=True)
        assert as_nobody("ls", data / ".xpool").returncode == 0
        with serving(data, "--host", "::1", "--workers", 1, umask=0o022) as service:
            check_nobody_is_refused(service)
            service.run(**JOB, target="out.nc")
        assert as_nobody("ls", data / ".xpool").returncode
        assert as_nobody("head", "-c0", data / "out.nc").returncode == 0


@on_linux
@pytest.mark.parametrize(
    ("host", "called"), [("127.0.0.1",) * 2, ("::1",) * 2, ("127.0.0.1", "::ffff:127.0.0.1")]
)
def test_only_a_socket_that_is_still_held_has_an_owner(host, called):
    listening("::1" if ":" in called else host).close()
    with listening(host) as listener:
        assert tells_accounts(host)
        caller = socket.create_connection((called, listener.getsockname()[1]))
        with caller, listener.accept()[0] as accepted:
            ends = accepted.getpeername(), accepted.getsockname()
            caller.shutdown(socket.SHUT_WR)
            assert is_own_account(*ends)
            caller.close()
            assert not is_own_account(*ends)
        assert not is_own_account(listener.getsockname(), (host, 1))
        assert not is_own_account(None, listener.getsockname())


@pytest.mark.slow
def test_where_the_system_cannot_tell_a_link_signs_in(data, browser):
    with serving_with_a_link(data) as first, browser.new_context() as context:
        refusal(first.http.get("/jobs"), 401)
        assert "printed" in refusal(first.http.get(f"{first.link}0"), 401)
        page = context.new_page()
        page.goto(first.link)
        page.get_by_role("button", name="Sign out").wait_for()
        assert page.url == f"{first.url}/"
    with serving_with_a_link(data) as second:
        bearer = {"Authorization": f"Bearer {first.token}"}
        assert second.http.get("/jobs", headers=bearer).is_success
        refusal(second.http.get("/jobs", headers=bearer | {"Host": "elsewhere.test"}), 403)


def test_every_port_of_the_embedded_cluster_is_guarded(service, tmp_path):
    service.run(**JOB)
    scheduler = service.scheduler()
    dashboard, process = scheduler["services"]["dashboard"], psutil.Process(service.process.pid)
    ports = {
        one.laddr.port
        for part in (process, *process.children(recursive=True))
        for one in part.net_connections()
        if one.status == psutil.CONN_LISTEN
    }
    ports -= {service.http.base_url.port, dashboard}
    assert len(ports) == 1 + 2 * len(scheduler["workers"])
    write_keys(tmp_path, "")
    for port in ports:
        assert not greeting(port, None) and not greeting(port, tmp_path)
        with pytest.raises(httpx.TransportError):
            httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False)
    with httpx.Client(base_url=f"http://127.0.0.1:{dashboard}", trust_env=False) as http:
        for path in ("/", "/health", "/status", "/status/ws", "/json/identity.json"):
            assert http.get(path).status_code == 403
    for worker in scheduler["workers"].values():
        assert mode(Path(worker["local_directory"]).parents[1]) == 0o700


def test_a_scratch_folder_that_others_can_write_in_is_not_used(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with _private_scratch() as usual:
        Path(usual).chmod(0o777)
    with _private_scratch() as other:
        assert other != usual and mode(Path(other)) == 0o700


def test_the_state_is_private(service):
    state = service.data / ".xpool"
    for path in (state, *state.glob("jobs.*"), state / "access", *state.glob("store/*")):
        assert not mode(path) & 0o077, path


@pytest.mark.parametrize("holds_data", [False, True])
def test_an_existing_state_and_store_are_closed_but_no_data_root(tmp_path, holds_data):
    state, store = tmp_path / "state", tmp_path / "store"
    root = state / "data" if holds_data else tmp_path
    own = [state / "jobs.sqlite", store / "uploads", store / "results"]
    for path in (state, store, root, *own):
        path.touch() if path.suffix else path.mkdir(exist_ok=True)
        path.chmod(0o755)
    create_state(state)
    Files([str(root)], state, str(store), None)
    make_private(Settings(state=state, store=str(store), data=[str(root)]))
    assert {mode(path) for path in own} == {0o700}
    assert (mode(root), mode(state)) == (0o755, 0o755 if holds_data else 0o700)
