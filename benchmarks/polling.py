"""How long a status request takes while both workers are busy and many clients poll."""

import argparse
import asyncio
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import httpx
import numpy as np
import xarray as xr

TOKEN = uuid4().hex
JOB = {"source": "source.zarr", "reduction": "median", "window": 5, "stride": 1}


@contextmanager
def service(folder: Path, *flags: str) -> Iterator[httpx.Client]:
    command = [sys.executable, "-m", "xpool", "serve", "--port", "0", "--workers", "2", *flags]
    environment = os.environ | {"XPOOL_TOKEN": TOKEN}
    with subprocess.Popen(
        command,
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    ) as process:
        try:
            url = process.stdout.readline().split()[-1]
            headers = {"Authorization": f"Bearer {TOKEN}"}
            yield httpx.Client(base_url=url, headers=headers, timeout=120, trust_env=False)
        finally:
            process.terminate()


def write_source(folder: Path) -> None:
    values = np.random.default_rng(0).random((32, 1024, 1024), "float32")
    source = xr.Dataset({"field": (("time", "y", "x"), values)})
    source.to_zarr(folder / JOB["source"], encoding={"field": {"chunks": (1, 1024, 1024)}})


def submit(http: httpx.Client, inputs: dict = JOB) -> str:
    return http.post("/jobs", json={"inputs": inputs}).raise_for_status().json()["jobID"]


def seconds_for_a_job(http: httpx.Client, inputs: dict = JOB) -> float:
    start = time.perf_counter()
    http.get(f"/jobs/{submit(http, inputs)}/events").raise_for_status()
    return time.perf_counter() - start


async def poll(port: int, job: str, pause: float, seconds: float) -> list[float]:
    """On a bare socket, since an HTTP library would take more of the cores than the service."""
    request = f"GET /jobs/{job} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {TOKEN}\r\n\r\n"
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    times, end = [], time.perf_counter() + seconds
    await asyncio.sleep(random.uniform(0, pause))
    while (start := time.perf_counter()) < end:
        writer.write(request.encode())
        head = await reader.readuntil(b"\r\n\r\n")
        assert head.startswith(b"HTTP/1.1 200"), head
        await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
        times.append(1000 * (time.perf_counter() - start))
        await asyncio.sleep(pause)
    writer.close()
    return times


async def measure(name: str, port: int, jobs: list[str], given: argparse.Namespace) -> None:
    for pause in given.pauses:
        clients = [
            poll(port, random.choice(jobs), pause, given.seconds) for _ in range(given.clients)
        ]
        times = np.concatenate(await asyncio.gather(*clients))
        figures = " | ".join(f"{one:.1f}" for one in np.percentile(times, [50, 99, 100]))
        print(f"| {name} | {pause} s | {len(times) / given.seconds:.0f} | {figures} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=15, help="for each row")
    parser.add_argument("--clients", type=int, default=500)
    parser.add_argument("--pauses", type=float, nargs="+", default=[2, 1], help="between polls")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        write_source(Path(name))
        with service(Path(name)) as http:
            # The first job compiles the kernel.
            each = min(seconds_for_a_job(http) for _ in range(2))
            print("| Workers | Pause | Requests/s | Median, ms | 99th percentile | Longest |")
            print("|---" * 6 + "|")
            done = [job["jobID"] for job in http.get("/jobs").json()["jobs"]]
            asyncio.run(measure("idle", http.base_url.port, done, given))
            needed = int(4 * given.seconds * len(given.pauses) / each) + 8
            jobs = [submit(http) for _ in range(needed)]
            asyncio.run(measure("busy", http.base_url.port, jobs, given))
            assert http.get("/jobs?status=running").json()["jobs"], "The workers ran out of jobs."


if __name__ == "__main__":
    main()
