"""A service on separate `dask scheduler` and `dask worker` processes."""

import subprocess
import sys

import pytest
import xarray as xr
from distributed import Client

from tests.execution.parts import (
    SLOW_JOB,
    SMALL_JOB,
    STEPS,
    assert_undisturbed,
    free_port,
    kill,
    scheduler,
    worker,
)
from tests.fixtures import write_samples
from tests.harness import python, refusal, serving, until
from tests.samples import assert_same_bits

WITHOUT_XPOOL = ("--preload", "import sys; sys.modules['xpool'] = None")


def is_waiting(service, job):
    return service.job(job)["message"].startswith("Waiting for a worker")


@pytest.mark.slow
def test_workers_join_and_leave_and_the_scheduler_is_killed(data, blocks):
    port = free_port()
    with serving(data, "--scheduler", f"tcp://127.0.0.1:{port}") as service:
        refusal(service.http.get("/ready"), 503)
        job = service.submit(**SLOW_JOB)
        until(lambda: is_waiting(service, job))
        with scheduler(port) as first, worker(port) as leaving:
            until(lambda: len(blocks()) >= 3)
            leaving.terminate()
            until(lambda: is_waiting(service, job))
            with worker(port):
                until(lambda: len(blocks()) >= 25)
                kill(first)
                until(lambda: is_waiting(service, job))
        assert service.job(job)["progress"] >= 30
        with scheduler(port), worker(port), worker(port):
            assert service.wait(job)["status"] == "successful"
        assert_undisturbed(service.open(job))
    assert len({pid for _, pid in blocks()}) >= 3
    assert len(blocks()) <= STEPS + 6


@pytest.fixture(scope="module")
def joined(tmp_path_factory):
    """A service, and the port of its scheduler, which has no workers and no xpool."""
    port, data = free_port(), write_samples(tmp_path_factory.mktemp("cluster") / "data")
    with (
        scheduler(port, *WITHOUT_XPOOL),
        serving(data, "--scheduler", f"tcp://127.0.0.1:{port}") as service,
    ):
        yield service, port


@pytest.fixture
def cluster(joined):
    yield joined
    until(lambda: joined[0].http.get("/ready").status_code == 503)


@pytest.mark.slow
def test_a_job_waits_for_a_worker_and_leaves_the_scheduler_only_its_span(cluster):
    service, port = cluster
    job = service.submit(source="long.zarr", window=2, engine="numpy", chunks={"time": 4})
    until(lambda: is_waiting(service, job))
    address = f"tcp://127.0.0.1:{port}"
    with worker(port), Client(address, set_as_default=False) as client:
        held = []

        def ask(question):
            return client.run_on_scheduler(lambda dask_scheduler: question(dask_scheduler))

        until(
            lambda: held.append(ask(lambda s: len(s.tasks))) or service.job(job)["progress"] == 100
        )
        assert 0 < max(held) <= 2 * 3
        until(lambda: not ask(lambda s: len(s.tasks)))
        spans = ask(lambda s: list(s.extensions["spans"].spans_search_by_name))
        assert (f"job-{job}",) in spans
        assert "pool_block" in ask(lambda s: list(s.task_prefixes))

        flags = ("--window", 2, "--engine", "numpy", "--scheduler", address)
        with python("-m", "xpool", "pool", "long.zarr", "out.nc", *flags, cwd=service.data) as run:
            assert run.wait(120) == 0
    assert_same_bits(xr.load_dataset(service.data / "out.nc").sst, service.open(job).sst)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (WITHOUT_XPOOL, "cannot import xpool"),
        (("--preload", "import xpool; xpool.__version__ = '0.0.1'"), "has xpool 0.0.1"),
        (("--preload", "import xpool.results.build as b; b.BUILD = 'old'"), "another build"),
    ],
)
def test_a_worker_without_this_xpool_says_so(cluster, flags, cause):
    service, port = cluster
    with worker(port, *flags):
        job = service.wait(service.submit(**SMALL_JOB))
    assert job["status"] == "failed"
    assert cause in job["message"]
    assert "on every worker" in job["message"]


@pytest.mark.slow
@pytest.mark.parametrize("hidden", ["sst.zarr", ".xpool"])
def test_a_worker_that_cannot_see_the_files_says_so(cluster, hidden):
    service, port = cluster
    hide = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        'mount -t tmpfs none "$0" && exec "$@"',
        service.data / hidden,
    ]
    if sys.platform != "linux" or subprocess.run([*hide, "true"]).returncode:
        pytest.skip("needs the right to make a mount namespace")
    with worker(port, under=hide):
        job = service.wait(service.submit(**SMALL_JOB | {"source": "sst.zarr"}))
    assert job["status"] == "failed"
    assert f"cannot see {service.data / hidden}" in job["message"]
