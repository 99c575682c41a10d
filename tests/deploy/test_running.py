"""The deployment's settings, on real processes."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack

import httpx
import pytest
import yaml

import xpool
from tests.deploy.files import DEPLOY, ROOT, tool
from tests.harness import python, serving, until
from tests.samples import assert_same_bits, ocean
from tests.server.strangers import greeting
from xpool.execution.cluster.keys import write_keys

LOOPBACK = ("--host=127.0.0.1", "--dashboard-address=127.0.0.1:0")


def make_certificates(folder):
    """With the commands in the docs."""
    folder.mkdir()
    page = (ROOT / "docs/deployment.md").read_text()
    [commands] = re.findall(r"```sh\n(openssl req.*?)```", page, re.DOTALL)
    subprocess.run(["sh", "-ec", commands], cwd=folder, check=True)
    return folder


def derive_keys(folder):
    """As each pod does, with the folder's name for a token."""
    folder.mkdir(parents=True)
    command = [sys.executable, "-m", "xpool.execution.cluster.keys", folder]
    subprocess.run(command, env=os.environ | {"XPOOL_TOKEN": folder.name}, check=True)
    return folder


def test_a_token_gives_one_key_and_no_token_a_lasting_one(tmp_path):
    def made(name, token):
        (folder := tmp_path / name).mkdir(exist_ok=True)
        write_keys(folder, token)
        assert (folder / "tls.key").stat().st_mode & 0o077 == 0
        return {path.name: path.read_text() for path in folder.iterdir()}

    assert made("a", "one") == made("b", "one") != made("b", "another")
    assert made("c", "") == made("c", "") != made("d", "")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("openssl"), reason="it needs openssl")
@pytest.mark.parametrize("make", [derive_keys, make_certificates])
def test_only_holders_of_the_key_reach_dask(tmp_path, monkeypatch, make):
    ours, foreign = (make(tmp_path / name) for name in ("tls", "foreign"))
    for name, value in yaml.safe_load((DEPLOY / "compose.yaml").read_text())["x-tls"].items():
        monkeypatch.setenv(name, value.replace("/tls", str(ours), 1))
    ocean().to_netcdf(tmp_path / "sst.nc")
    note, both = tmp_path / "scheduler.json", (*LOOPBACK, "--preload=xpool.execution.cluster.guard")
    with ExitStack() as stack:
        flags = ("--port=0", f"--scheduler-file={note}", *both)
        stack.enter_context(python("-m", "dask", "scheduler", *flags))
        address = until(lambda: note.exists() and re.search(r'tls://[^"]+:(\d+)', note.read_text()))
        stack.enter_context(python("-m", "dask", "worker", address[0], "--nthreads=1", *both))
        service = stack.enter_context(serving(tmp_path, "--scheduler", address[0]))
        result = service.open(service.run(source="sst.nc", window=2))
        assert_same_bits(result.sst, xpool.pool(ocean(), window=2).sst)
        assert "bokeh" in service.http.get("/dashboard/status").text

        assert greeting(int(address[1]), ours)
        assert not greeting(int(address[1]), foreign)
        assert not greeting(int(address[1]), None)
        scheduler = service.scheduler()
        for part in (scheduler, *scheduler["workers"].values()):
            url = f"http://127.0.0.1:{part['services']['dashboard']}"
            for path, status in {"/health": 200, "/status": 403, "/metrics": 403}.items():
                assert httpx.get(url + path, trust_env=False).status_code == status


@pytest.mark.slow
@pytest.mark.skipif(
    sys.platform != "linux" or os.geteuid() or not (tool("ip") and tool("docker-compose")),
    reason="it needs root, iproute2 and the tools of .ci/check-deploy",
)
@pytest.mark.timeout(900)
def test_jobs_outlast_a_broken_network():
    with python("-m", "tests.deploy.try_network", cwd=ROOT) as script:
        assert script.wait() == 0
