"""Real signals to the service, its workers and the command line."""

import os
import signal
import subprocess
import time

import numpy as np
import psutil
import pytest
import xarray as xr

import xpool
from tests.execution.parts import SLOW_JOB, SMALL_JOB, STEPS, assert_undisturbed, kill
from tests.harness import is_gone, python, serving, until
from tests.samples import assert_same_bits, leftovers, ocean
from xpool.results.journal import Journal

IN_FLIGHT = 3


@pytest.mark.slow
def test_a_killed_worker_and_a_killed_service_lose_only_the_blocks_in_flight(data, blocks):
    with serving(data, "--workers", 1, "--max-jobs", 1) as service:
        job = service.submit(**SLOW_JOB, target="out.zarr")
        until(lambda: len(blocks()) >= 5)
        os.kill(blocks()[0][1], signal.SIGKILL)
        until(lambda: len(blocks()) >= 20)
        progress = service.job(job)["progress"]
        waiting = service.submit(**SMALL_JOB)
        kill(service.process)
    assert not (data / "out.zarr").exists()

    with serving(data, "--workers", 2) as service:
        seen = []
        until(lambda: seen.append(service.job(job)["progress"]) or seen[-1] == 100)
        assert min(seen) >= progress > 0
        assert service.wait(waiting)["status"] == "successful"
        until(lambda: not leftovers(data))
    assert_undisturbed(xr.open_zarr(data / "out.zarr"))
    assert len(blocks()) <= STEPS + 2 * IN_FLIGHT


@pytest.mark.slow
def test_a_block_that_kills_its_worker_fails_its_own_job_alone(data, blocks):
    ocean().rename(sst="deadly").to_zarr(data / "deadly.zarr")
    with serving(data, "--workers", 1, stderr=subprocess.DEVNULL) as service:
        innocent = service.submit(**SLOW_JOB)
        guilty = service.wait(service.submit(**SLOW_JOB | {"source": "deadly.zarr"}))
        assert guilty["status"] == "failed"
        assert "keeps killing its worker" in guilty["message"]
        assert service.wait(innocent)["status"] == "successful"
        assert_undisturbed(service.open(innocent))


@pytest.mark.slow
def test_cancelling_stops_the_work_and_frees_the_target_at_once(data, blocks):
    with serving(data, "--workers", 2) as service:
        job = service.submit(**SLOW_JOB, target="out.zarr")
        until(lambda: len(blocks()) >= 3)
        service.http.post(f"/jobs/{job}/cancel").raise_for_status()
        at_cancel = len(blocks())
        service.run(**SMALL_JOB, target="out.zarr")
        until(lambda: not leftovers(data))
        time.sleep(1)
        assert len(blocks()) <= at_cancel + 2 * 2 * IN_FLIGHT
        assert leftovers(data) == []
    assert list(xr.open_zarr(data / "out.zarr")) == ["sst"]


@pytest.mark.slow
def test_what_a_killed_service_left_of_an_upload_is_removed(data):
    def body():
        yield b"x" * 2**20
        until(lambda: list(data.glob(".xpool/store/uploads/.*")))
        kill(service.process)
        yield b"x" * 2**24

    with serving(data, "--workers", 1) as service, pytest.raises(Exception, match=r"Errno|disconn"):
        service.http.post("/uploads", content=body())
    with serving(data, "--workers", 1):
        until(lambda: not list(data.glob(".xpool/store/uploads/*")))


@pytest.mark.parametrize(
    "number",
    [
        signal.SIGKILL,
        *(pytest.param(one, marks=pytest.mark.slow) for one in (signal.SIGINT, signal.SIGTERM)),
    ],
)
@pytest.mark.slow
def test_an_interrupted_command_carries_on(tmp_path, number):
    source = ocean(times=400)
    source.to_zarr(tmp_path / "in.zarr")
    flags = ("--window", 2, "--engine", "numpy", "--chunks", "time=1", "--workers", 1)
    command = ("-m", "xpool", "pool", "in.zarr", "out.zarr", *flags)

    def done():
        journals = [Journal.parse(path.read_bytes()) for path in tmp_path.glob(".xpool-*/journal")]
        return sum(one.count_done(range(400)) for one in journals if one)

    def as_in_a_terminal():
        signal.signal(signal.SIGINT, signal.default_int_handler)

    with python(*command, cwd=tmp_path, stderr=subprocess.PIPE, preexec_fn=as_in_a_terminal) as run:
        until(lambda: done() >= 20)
        processes = [psutil.Process(run.pid), *psutil.Process(run.pid).children(recursive=True)]
        run.send_signal(number)
        _, errors = run.communicate(timeout=20)
    assert run.returncode != 0
    assert all(map(is_gone, processes))
    assert "Traceback" not in errors
    assert ("carry on" in errors) == (number != signal.SIGKILL)
    assert not (tmp_path / "out.zarr").exists()

    (first,) = tmp_path.glob(".xpool-*/*/result/sst/c/0/0/0")
    written = first.stat().st_mtime_ns
    with python(*command, cwd=tmp_path) as run:
        assert run.wait(120) == 0
    assert (tmp_path / "out.zarr/sst/c/0/0/0").stat().st_mtime_ns == written
    expected = xpool.pool(source, window=2, engine="numpy").sst
    assert_same_bits(xr.open_zarr(tmp_path / "out.zarr", chunks=None).sst, expected)
    assert leftovers(tmp_path) == []


@pytest.mark.slow
def test_a_job_that_is_killed_while_it_merges_resumes_to_the_same_bits(data, blocks):
    values = np.random.default_rng(0).normal(size=(2000, 3, 4))
    source = xr.Dataset({"slow": (("time", "lat", "lon"), values)})
    source.to_zarr(data / "series.zarr")
    options = {"window": {"time": "all"}, "reduction": "std", "engine": "numpy"}
    inputs = {"source": "series.zarr", "chunks": {"time": 480, "lat": 1, "lon": 1}, **options}
    with serving(data, "--workers", 1) as service:
        plan = service.http.post("/plans", json={"inputs": inputs}).json()
        # Five blocks for each cell read the source, and the rest merge.
        reading = 5 * values[0].size
        assert plan["blocks"] >= reading + values[0].size
        job = service.submit(**inputs, target="out.zarr")
        until(lambda: len(blocks()) >= reading + 3)
        kill(service.process)
    assert len(blocks()) < plan["blocks"]
    assert not (data / "out.zarr").exists()

    with serving(data, "--workers", 2) as service:
        assert service.wait(job)["status"] == "successful"
    assert_same_bits(xr.open_zarr(data / "out.zarr").slow, xpool.pool(source, **options).slow)
    assert len(blocks()) <= plan["blocks"] + IN_FLIGHT
