"""The service within the machine's memory and its limit on open files."""

import resource
import socket
from contextlib import ExitStack

import httpx
import numpy as np
import pytest
from distributed import Client
from distributed.system import MEMORY_LIMIT

from tests.harness import python, refusal, serving, until
from tests.server.guarded import JOB
from tests.server.test_dashboard import LOOPBACK, scheduler
from xpool.execution.cluster.embedded import share_memory
from xpool_kernels import PoolingError

MIB = 2**20


@pytest.mark.parametrize(
    ("workers", "limit", "total", "cores", "expected"),
    [
        (None, "auto", 2048, 16, (3, 512)),
        (None, "auto", 512, 16, (1, 384)),
        (None, "auto", 8704, 2, (2, 4096)),
        (1, "auto", 8704, 16, (1, 8192)),
        (8, "auto", 8704, 2, (8, 1024)),
        (None, "2GiB", 8704, 16, (4, 2048)),
        (8, "2GiB", 8704, 2, (8, 2048)),
    ],
)
def test_workers_share_the_memory(workers, limit, total, cores, expected):
    count, each = share_memory(workers, limit, total * MIB, cores)
    assert (count, each / MIB) == expected


@pytest.mark.parametrize(("workers", "total"), [(None, 256), (16, 2048)])
def test_workers_that_could_not_live_are_not_started(workers, total):
    with pytest.raises(PoolingError, match="more memory"):
        share_memory(workers, "auto", total * MIB, 16)


def test_real_workers_get_their_share(service):
    workers = service.scheduler()["workers"].values()
    assert 0.7 < sum(one["memory_limit"] for one in workers) / MEMORY_LIMIT < 1


@pytest.mark.slow
def test_a_paused_worker_does_not_count(data, tmp_path):
    def pause_above(fraction, dask_worker):
        dask_worker.memory_manager.memory_pause_fraction = fraction

    with (
        scheduler(tmp_path) as address,
        python("-m", "dask", "worker", address, *LOOPBACK, "--no-nanny", "--nthreads", 1),
        serving(data, "--scheduler", address) as service,
        Client(address, set_as_default=False) as dask,
    ):
        until(lambda: service.http.get("/ready").is_success)
        dask.run(pause_above, 1e-6)
        until(lambda: service.http.get("/ready").is_error)
        assert "paused" in refusal(service.http.get("/ready"), 503)
        job = service.submit(**JOB)
        until(lambda: "paused" in service.job(job)["message"])
        dask.run(pause_above, 0.99)
        assert service.wait(job)["status"] == "successful"


@pytest.mark.slow
def test_slow_downloads_leave_jobs_their_files(data):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (128, 256))

    np.save(data / "large.npy", np.ones((2048, 2048), "f4"))
    with serving(data, "--workers", 1, preexec_fn=limit) as service, ExitStack() as readers:
        done = service.run(
            **JOB | {"source": "large.npy", "window": 1}, format="netcdf", codec="none"
        )
        request = f"GET /jobs/{done}/results/result.nc HTTP/1.1\r\nHost: localhost\r\n\r\n"
        for _ in range(200):
            reader = socket.create_connection(("127.0.0.1", service.http.base_url.port))
            readers.enter_context(reader).sendall(request.encode())
        assert reader.recv(12) == b"HTTP/1.1 503"
        service.run(**JOB)
        readers.close()
        until(lambda: httpx.get(f"{service.url}/jobs", trust_env=False).is_success)
