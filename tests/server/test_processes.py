"""Starting, stopping, and joining a cluster."""

import os
import signal
import subprocess
import sys

import psutil
import pytest
import xarray as xr

import xpool
from tests.harness import LONG_JOB, is_gone, serving, until
from tests.samples import assert_same_bits, ocean


@pytest.mark.slow
def test_jobs_outlast_the_service(data):
    with serving(data, "--workers", 1, "--max-jobs", 1) as service:
        done = service.run(source="sst.nc", window=2, engine="numpy")
        running = service.submit(**LONG_JOB | {"chunks": {"time": 1}})
        waiting = service.submit(source="sst.nc", window=3, engine="numpy")
        service.wait_for_blocks(running)
        assert service.job(waiting)["status"] == "accepted"
        children = psutil.Process(service.process.pid).children(recursive=True)
        service.process.send_signal(signal.SIGTERM)
        service.process.wait(60)
        until(lambda: all(map(is_gone, children)))

    with serving(data, "--workers", 1) as service:
        assert [service.wait(job)["status"] for job in (running, waiting)] == ["successful"] * 2
        assert_same_bits(service.open(done).sst, xpool.pool(ocean(), window=2, engine="numpy").sst)
        xr.testing.assert_equal(service.open(running), ocean(times=200, rows=100))


@pytest.mark.slow
def test_cancel_a_killed_worker_and_ctrl_c_are_taken_quietly(data, tmp_path, monkeypatch):
    def as_in_a_terminal():
        os.setsid()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    # As if the worker were slow to start again.
    monkeypatch.setenv("DASK_DISTRIBUTED__DEPLOY__LOST_WORKER_TIMEOUT", "0s")
    log = tmp_path / "log"
    with (
        log.open("w") as stderr,
        serving(data, "--workers", 1, stderr=stderr, preexec_fn=as_in_a_terminal) as service,
    ):
        cancelled, job = service.submit(**LONG_JOB), service.submit(**LONG_JOB)
        service.wait_for_blocks(cancelled)
        service.http.delete(f"/jobs/{cancelled}").raise_for_status()
        process = psutil.Process(service.process.pid)
        (worker,) = (one for one in process.children() if "spawn_main" in str(one.cmdline()))
        worker.kill()
        service.run(source="sst.nc", window=2, engine="numpy")
        assert service.job(job)["status"] == "running"

        children = process.children(recursive=True)
        os.killpg(process.pid, signal.SIGINT)
        service.process.wait(60)
        until(lambda: all(map(is_gone, children)))
    assert "Traceback" not in log.read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--host", "0.0.0.0"], "loopback"),
        (["--data", "absent"], "--data (XPOOL_DATA) cannot be 'absent'"),
        (["--port", "0"], "another service is using it"),
        (["--port", "0", "--state", "other", "--store", "sst.nc"], "Choose another --store"),
        (["--port", "PORT"], "Choose another --port"),
    ],
)
def test_start_is_refused(service, flags, cause):
    flags = [flag.replace("PORT", service.url.rpartition(":")[2]) for flag in flags]
    command = [sys.executable, "-m", "xpool", "serve", *flags]
    ended = subprocess.run(command, cwd=service.data, capture_output=True, text=True, timeout=60)
    assert ended.returncode == 1
    assert ended.stderr.startswith("Error: ")
    assert cause in ended.stderr
