"""A service, a scheduler and workers as separate processes on loopback."""

import os
import re
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import psutil
from distributed import Client

LOOPBACK = ("--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def start(*arguments: object, log: Any = subprocess.DEVNULL, **popen: Any) -> psutil.Popen:
    command = [sys.executable, "-m", *map(str, arguments)]
    return psutil.Popen(command, stdout=log, stderr=log, **popen)


def kill(process: psutil.Popen) -> None:
    with suppress(psutil.NoSuchProcess):
        for one in (*process.children(recursive=True), process):
            with suppress(psutil.NoSuchProcess):
                one.kill()
    process.wait()


def peak_mib(process: psutil.Process) -> int:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) // 1024


@dataclass
class Rig:
    http: httpx.Client
    dask: Client | None
    """The peers run on the very workers that the service uses. An embedded cluster admits none."""
    api: psutil.Process
    scheduler: psutil.Process

    @contextmanager
    def suspended(self) -> Iterator[None]:
        """Of an embedded rig. Even idle, it would take some of the cores from another rig."""
        processes = [self.api, *self.api.children()]
        for process in processes:
            process.suspend()
        try:
            yield
        finally:
            for process in processes:
                process.resume()

    def workers(self) -> list[psutil.Process]:
        return [psutil.Process(pid) for pid in sorted(self.dask.run(os.getpid).values())]

    def post(self, route: str, process: str = "pool", **inputs: Any) -> Any:
        answer = self.http.post(route, json={"process": process, "inputs": inputs})
        if answer.is_error:
            raise RuntimeError(answer.text)
        return answer.json()

    def run(self, process: str = "pool", **inputs: Any) -> None:
        """From POST until the job says that it is successful."""
        begun, job = time.monotonic(), self.post("/jobs", process, **inputs)
        while job["status"] in ("accepted", "running"):
            time.sleep(0.01 if time.monotonic() - begun < 0.2 else 0.05)
            job = self.http.get(f"/jobs/{job['jobID']}").json()
        if job["status"] != "successful":
            raise RuntimeError(job["message"])


@contextmanager
def rig(data: Path, workers: int = 2, memory_limit: str = "4GiB") -> Iterator[Rig]:
    port, web = free_port(), free_port()
    address = f"tcp://127.0.0.1:{port}"
    with ExitStack() as stack:
        state = stack.enter_context(TemporaryDirectory(dir=data))

        def started(*arguments: object) -> psutil.Popen:
            stack.callback(kill, process := start(*arguments, cwd=data))
            return process

        scheduler = started("dask", "scheduler", *LOOPBACK, "--port", port)
        sizes = ("--nworkers", workers, "--nthreads", 1, "--memory-limit", memory_limit)
        started("dask", "worker", address, *LOOPBACK, *sizes)
        api = started("xpool", "serve", "--port", web, "--scheduler", address, "--state", state)
        dask = stack.enter_context(Client(address, timeout=60))
        yield Rig(stack.enter_context(_when_ready(web, workers)), dask, api, scheduler)


@contextmanager
def embedded_rig(data: Path, workers: int) -> Iterator[Rig]:
    """As `xpool serve --workers N` runs, with the scheduler inside the service."""
    web = free_port()
    with ExitStack() as stack:
        state = stack.enter_context(TemporaryDirectory(dir=data))
        api = start(
            "xpool", "serve", "--port", web, "--workers", workers, "--state", state, cwd=data
        )
        stack.callback(kill, api)
        http = stack.enter_context(_when_ready(web, workers))
        yield Rig(http, None, api, api)


def _when_ready(port: int, workers: int) -> closing[httpx.Client]:
    http = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False)
    while _ready_workers(http) < workers:
        time.sleep(0.2)
    return closing(http)


def _ready_workers(http: httpx.Client) -> int:
    try:
        return http.get("/ready").json().get("workers", 0)
    except httpx.TransportError:
        return 0
