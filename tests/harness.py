"""A real service in its own process, driven over its socket."""

import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import httpx
import psutil
import xarray as xr

# One block per row of a time step: thousands of tasks, so it is still running when looked at.
LONG_JOB = {"source": "long.zarr", "window": 1, "engine": "numpy", "chunks": {"time": 1, "lat": 1}}


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return result


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@contextmanager
def python(*arguments, under=(), **popen):
    """A process that ends with the block, as do all that it started."""
    command = [*under, sys.executable, *arguments]
    with subprocess.Popen(list(map(str, command)), text=True, **popen) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                children = psutil.Process(process.pid).children(recursive=True)
                process.terminate()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(30)
                for one in (process, *children):
                    with suppress(psutil.NoSuchProcess):
                        one.kill()


class Service:
    def __init__(self, process, data, token=None):
        self.process, self.data = process, data
        self.url, self.dashboard = (
            re.search(r"http://\S+", process.stdout.readline())[0] for _ in range(2)
        )
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self.http = httpx.Client(base_url=self.url, headers=headers, timeout=60, trust_env=False)

    def post(self, route="/jobs", process="pool", headers=None, **inputs):
        return self.http.post(route, json={"process": process, "inputs": inputs}, headers=headers)

    def submit(self, **inputs):
        response = self.post(**inputs)
        assert response.status_code == 201, response.text
        return response.json()["jobID"]

    def job(self, job_id):
        return self.http.get(f"/jobs/{job_id}").raise_for_status().json()

    def wait(self, job_id):
        until(lambda: self.job(job_id)["status"] not in ("accepted", "running"))
        return self.job(job_id)

    def run(self, **inputs):
        job = self.wait(self.submit(**inputs))
        assert job["status"] == "successful", job["message"]
        return job["jobID"]

    def href(self, job_id):
        return self.http.get(f"/jobs/{job_id}/results").raise_for_status().json()["result"]["href"]

    def open(self, job_id):
        return xr.open_zarr(self.href(job_id), chunks=None).load()

    def scheduler(self):
        """Dask fails to put it into JSON until the heartbeat after a worker's last task."""
        answers = iter(lambda: self.http.get("/dashboard/json/identity.json"), None)
        return until(lambda: (answer := next(answers)).is_success and answer.json())

    def wait_for_blocks(self, job_id):
        until(lambda: re.match(r"[1-9]\d* of", self.job(job_id)["message"]))


@contextmanager
def serving(data, *flags, token=None, variables=None, **popen):
    """Its state is the default: the folder .xpool inside its data root."""
    environment = {key: value for key, value in os.environ.items() if not key.startswith("XPOOL_")}
    environment |= {"XPOOL_TOKEN": token or "", "XPOOL_PORT": "0", **(variables or {})}
    arguments = ("-m", "xpool", "serve", *flags)
    with python(*arguments, cwd=data, env=environment, stdout=subprocess.PIPE, **popen) as process:
        service = Service(process, data, token)
        with service.http:
            yield service


def refusal(response, status):
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json()["status"] == status
    return response.json()["detail"]
