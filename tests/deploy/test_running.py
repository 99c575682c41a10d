"""The deployment's settings, on real processes."""

import os
import re
import shutil
import socket
import ssl
import subprocess
import sys
from contextlib import ExitStack

import pytest
import yaml

import xpool
from tests.deploy.files import DEPLOY, ROOT, tool
from tests.samples import assert_same_bits, ocean
from tests.service.harness import python, serving, until

LOOPBACK = ("--host=127.0.0.1", "--dashboard-address=127.0.0.1:0")
pytestmark = pytest.mark.slow


def make_certificates(folder):
    """With the commands in the docs."""
    folder.mkdir()
    page = (ROOT / "docs/deployment.md").read_text()
    [commands] = re.findall(r"```sh\n(openssl req.*?)```", page, re.DOTALL)
    subprocess.run(["sh", "-ec", commands], cwd=folder, check=True)
    return folder


def greeting(port, ours, theirs):
    """What the scheduler says first to a caller who shows the certificate in ``theirs``."""
    context = ssl.create_default_context(cafile=ours / "ca.crt")
    context.check_hostname = False
    if theirs:
        context.load_cert_chain(theirs / "tls.crt", theirs / "tls.key")
    with socket.create_connection(("127.0.0.1", port), 60) as plain:
        try:
            with context.wrap_socket(plain) as secured:
                return secured.recv(1)
        except (ssl.SSLError, ConnectionError):
            return b""


@pytest.mark.skipif(not shutil.which("openssl"), reason="it needs openssl")
def test_mutual_tls(tmp_path, monkeypatch):
    ours, foreign = (make_certificates(tmp_path / name) for name in ("tls", "foreign"))
    for name, value in yaml.safe_load((DEPLOY / "compose.tls.yaml").read_text())["x-tls"].items():
        monkeypatch.setenv(name, value.replace("/tls", str(ours), 1))
    ocean().to_netcdf(tmp_path / "sst.nc")
    note = tmp_path / "scheduler.json"
    with ExitStack() as stack:
        flags = ("--port=0", f"--scheduler-file={note}", *LOOPBACK)
        stack.enter_context(python("-m", "dask", "scheduler", *flags))
        address = until(lambda: note.exists() and re.search(r'tls://[^"]+:(\d+)', note.read_text()))
        stack.enter_context(python("-m", "dask", "worker", address[0], "--nthreads=1", *LOOPBACK))
        service = stack.enter_context(serving(tmp_path, "--scheduler", address[0]))
        result = service.open(service.run(source="sst.nc", window=2))
        assert_same_bits(result.sst, xpool.pool(ocean(), window=2).sst)
        assert "bokeh" in service.http.get("/dashboard/status").text

        assert greeting(int(address[1]), ours, ours)
        assert not greeting(int(address[1]), ours, foreign)
        assert not greeting(int(address[1]), ours, None)


@pytest.mark.skipif(
    sys.platform != "linux" or os.geteuid() or not (tool("ip") and tool("docker-compose")),
    reason="it needs root, iproute2 and the tools of .ci/check-deploy",
)
@pytest.mark.timeout(900)
def test_jobs_outlast_a_broken_network():
    with python("-m", "tests.deploy.try_network", cwd=ROOT) as script:
        assert script.wait() == 0
