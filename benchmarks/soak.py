"""Mixed jobs while processes are killed at random: python benchmarks/soak.py [SEED [JOBS]].

It exits with a failure if any job is lost or wrong, or leaves staging behind.
"""

import random
import shutil
import sys
import tempfile
import threading
import time
import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import rasterio
import xarray as xr
from rig import LOOPBACK, free_port, kill, start

import xpool
from xpool.cli.running import run_here
from xpool.schema.request import JobSpec

AT_ONCE = 6
SECONDS_BETWEEN_KILLS = (0.5, 5)
SUFFIXES = {"zarr": ".zarr", "netcdf": ".nc", "geotiff": ".tif"}


class Processes:
    """Restarts whichever has ended, as a container's restart policy does."""

    def __init__(self, data: Path, log: Any) -> None:
        port, web = free_port(), free_port()
        address = f"tcp://127.0.0.1:{port}"
        worker = ("dask", "worker", address, *LOOPBACK, "--nthreads", 1, "--no-nanny")
        self._commands = {
            "service": ("xpool", "serve", "--port", web, "--scheduler", address),
            "scheduler": ("dask", "scheduler", *LOOPBACK, "--port", port),
            "worker 1": worker,
            "worker 2": worker,
        }
        self._options = {"cwd": data, "log": log}
        self._running: dict[str, Any] = {}
        self.http = httpx.Client(base_url=f"http://127.0.0.1:{web}", timeout=30, trust_env=False)
        self.kills: Counter[str] = Counter()

    def restart_ended(self) -> None:
        for name, command in self._commands.items():
            if name not in self._running or self._running[name].poll() is not None:
                self._running[name] = start(*command, **self._options)

    def torment(self, rng: random.Random, done: threading.Event) -> None:
        """Each kill comes a random while after blocks have begun to finish again."""
        while not done.is_set():
            blocks = self._blocks()
            while self._blocks() <= blocks and not done.wait(0.2):
                self.restart_ended()
                blocks = min(blocks, self._blocks())
            if not done.wait(rng.uniform(*SECONDS_BETWEEN_KILLS)):
                name = rng.choice(["service", "scheduler", rng.choice(["worker 1", "worker 2"])])
                kill(self._running[name])
                self.kills[name.split()[0]] += 1
            self.restart_ended()

    def ask(self, method: str, route: str, **options: Any) -> Any:
        while True:
            try:
                return self.http.request(method, route, **options).raise_for_status().json()
            except httpx.TransportError:
                time.sleep(0.3)

    def stop(self) -> None:
        for process in self._running.values():
            kill(process)

    def _blocks(self) -> float:
        try:
            lines = self.http.get("/metrics").text.splitlines()
        except httpx.TransportError:
            return 0
        return next(float(one.split()[1]) for one in lines if one.startswith("xpool_blocks_total"))


def write_sources(data: Path) -> xr.Dataset:
    values = np.random.default_rng(0).normal(15, 8, (12, 240, 300)).astype("float32")
    values[:, values[0] > 20] = np.nan
    coords = {"lat": np.arange(240) / 2 - 60, "lon": np.arange(300) / 2}
    source = xr.Dataset({"sst": (("time", "lat", "lon"), values)}, coords)
    source.to_zarr(data / "in.zarr", encoding={"sst": {"chunks": (1, 100, 100)}})
    source.to_netcdf(data / "in.nc")
    return source


def draw_job(rng: random.Random, number: int, data: Path, source: xr.Dataset) -> tuple[Any, Any]:
    """A request, and the values that the library gives for it in one block."""
    process = rng.choice(["pool", "pool", "backward", "pyramid"])
    options: dict[str, Any] = {"reduction": rng.choice(["mean", "max", "std", "sum"])}
    options["engine"] = rng.choice(["numba", "numpy"])
    inputs = {
        "source": rng.choice(["in.zarr", "in.nc"]),
        "format": "zarr" if process == "pyramid" else rng.choice(["zarr", *SUFFIXES]),
        "chunks": {
            "time": rng.randint(1, 2),
            "lat": rng.randint(40, 120),
            "lon": rng.randint(60, 300),
        },
    }
    if process == "pyramid":
        options["levels"] = 3
        expected = xpool.pyramid(source, **options)["2"].sst
    else:
        options |= {"window": rng.randint(2, 3), "stride": 2, "padding": rng.randint(0, 1)}
        options["padding_mode"] = rng.choice(["clipped", "wrap", "reflect"])
        expected = xpool.pool(source, **options).sst
    if process == "backward":
        expected.to_zarr(data / f"grad-{number}.zarr")
        inputs["grad"] = f"grad-{number}.zarr"
        expected = xpool.pool_backward(source, expected.to_dataset(), **options).sst
    if rng.random() < 0.6:
        inputs["target"] = f"out/{number}{SUFFIXES[inputs['format']]}"
    if "target" in inputs and inputs["format"] == "zarr" and rng.random() < 0.5:
        old = {"source": str(data / "in.nc"), "target": str(data / inputs["target"]), "window": 20}
        run_here(JobSpec(inputs=old), plan_only=False, scheduler=None, threads=1)
        inputs["overwrite"] = True
    return {"process": process, "inputs": inputs | options}, expected.to_numpy()


def run_job(processes: Processes, number: int, request: Any) -> Any:
    job = processes.ask("POST", "/jobs", json=request, headers={"Idempotency-Key": str(number)})
    while job["status"] in ("accepted", "running"):
        time.sleep(0.3)
        job, before = processes.ask("GET", f"/jobs/{job['jobID']}"), job
        if job["progress"] < before["progress"]:
            return job | {"status": "went back"}
    return job


def is_right(data: Path, job: Any, expected: Any) -> bool:
    inputs = job["inputs"]
    kept = f".xpool/store/results/{job['jobID']}/result{SUFFIXES[inputs['format']]}"
    path = data / inputs.get("target", kept)
    if inputs["format"] == "geotiff":
        with rasterio.open(path) as raster:
            found = raster.read()
    else:
        found = xr.load_dataset(path, group="2" if "levels" in inputs else None).sst.to_numpy()
    return np.nan_to_num(found, nan=-1e9).tobytes() == np.nan_to_num(expected, nan=-1e9).tobytes()


def soak(data: Path, seed: int, count: int) -> bool:
    rng, source, done = random.Random(seed), write_sources(data), threading.Event()
    requests, expected = zip(*(draw_job(rng, n, data, source) for n in range(count)), strict=True)
    begun = time.monotonic()
    with ExitStack() as stack:
        processes = Processes(data, stack.enter_context((data / "log").open("w")))
        stack.callback(processes.stop)
        pool = stack.enter_context(ThreadPoolExecutor(1 + AT_ONCE))
        stack.callback(done.set)
        tormenting = pool.submit(processes.torment, rng, done)
        jobs = list(pool.map(run_job, [processes] * count, range(count), requests))
        done.set()
        tormenting.result()
        stored = processes.ask("GET", "/jobs", params={"limit": 1000})["jobs"]
        time.sleep(3)  # For the last job to be cleared away.
    seconds = time.monotonic() - begun
    lost = [job for job in jobs if job["status"] != "successful"]
    pairs = zip(jobs, expected, strict=True)
    wrong = [job for job, values in pairs if job not in lost and not is_right(data, job, values)]
    staging = [*data.rglob(".xpool-*"), *data.rglob(".removed-*")]
    print(*lost, *wrong, *staging, sep="\n")
    print(f"Seed {seed}: {dict(Counter(job['processID'] for job in stored))}")
    print(f"{processes.kills.total()} kills {dict(processes.kills)} in {seconds:.0f} s")
    print(
        f"{len(lost)} lost, {len(wrong)} wrong, {len(stored) - count} twice,",
        f"{len(staging)} staging folders left",
    )
    return not (lost or wrong or staging) and len(stored) == count


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    seed, count = (*map(int, sys.argv[1:]), *(0, 200)[len(sys.argv) - 1 :])
    folder = Path(tempfile.mkdtemp(prefix="xpool-soak-"))
    if not soak(folder, seed, count):
        sys.exit(f"The files and the log are in {folder}.")
    shutil.rmtree(folder)
