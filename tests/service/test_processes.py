"""Starting, stopping, and joining a cluster."""

import json
import signal
import subprocess
import sys

import psutil
import pytest
import xarray as xr

import xpool
from tests.samples import assert_same_bits, leftovers, ocean
from tests.service.harness import LONG_JOB, is_gone, python, refusal, serving, until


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
    assert leftovers(data) == []

    with serving(data, "--workers", 1) as service:
        assert [service.wait(job)["status"] for job in (running, waiting)] == ["successful"] * 2
        assert_same_bits(service.open(done).sst, xpool.pool(ocean(), window=2, engine="numpy").sst)
        xr.testing.assert_equal(service.open(running), ocean(times=200, rows=100))


def test_joins_a_scheduler_and_waits_for_its_workers(data, tmp_path):
    file = tmp_path / "scheduler.json"
    loopback = ("--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0")
    dask = ("-m", "dask")
    with python(*dask, "scheduler", *loopback, "--port", 0, "--scheduler-file", file):
        until(lambda: file.exists() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]
        with serving(data, "--scheduler", address) as service:
            refusal(service.http.get("/ready"), 503)
            job = service.submit(source="sst.nc", window=2, engine="numpy")
            until(lambda: service.job(job)["message"] == "Waiting for a worker")
            with python(*dask, "worker", address, *loopback, "--no-nanny", "--nthreads", 2):
                assert service.wait(job)["status"] == "successful"
                flags = ("--window", 2, "--engine", "numpy", "--scheduler", address)
                with python("-m", "xpool", "pool", "sst.nc", "out.nc", *flags, cwd=data) as command:
                    assert command.wait(120) == 0
            assert_same_bits(xr.load_dataset(data / "out.nc").sst, service.open(job).sst)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--host", "0.0.0.0"], "loopback"),
        (["--data", "absent"], "--data (XPOOL_DATA) cannot be 'absent'"),
        (["--port", "0"], "another service is using it"),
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
